//! One symbol table: groups, visibility and order mean the same in IL, in objects, and in what `-c` and `-S` write.

use super::cc;
use crate::support::{LEVELS, Sandbox};

const SIGSEGV: i32 = 11;

/// A group with a function that has a jump table, a variable, and a constructor that adds `step` to that.
fn group(step: u32) -> String {
    let cases: String = (0..9).map(|case| format!("@c{case}\ncall $other(w {case})\nret {case}\n")).collect();
    let keys: String = (0..9).map(|case| format!(", {case} @c{case}")).collect();
    format!(
        "export comdat \"g\" data $runs = {{ w 0 }}\ncomdat \"g\" section \".init_array\" data $entry = {{ l $count }}\n\
        comdat \"g\" function $count() {{\n@start\n%n =w loadw $runs\n%n =w add %n, {step}\nstorew %n, $runs\nret\n}}\n\
        export comdat \"g\" function w $pick(w %n) {{\n@start\nswitchw %n, @c0{keys}\n{cases}}}\n"
    )
}

#[test]
fn the_first_group_is_kept_whole_in_every_form() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", group(10)).write("b.ssa", group(20));
    cc(
        &sandbox,
        "main.o",
        &[],
        "extern int runs; int pick(int); void other(int n) {} int main() { return runs + pick(3); }",
    );
    for (flag, input) in [("-c", "a.ssa"), ("-c", "b.ssa"), ("-S", "a.ssa"), ("-S", "b.ssa")] {
        sandbox.elfsmith(&["build", flag, input]).succeeds();
    }
    for [first, second] in [["a.ssa", "b.ssa"], ["a.o", "b.ssa"], ["a.ssa", "b.o"], ["a.o", "b.o"]] {
        sandbox.build_and_run(&["main.o", first, second]).exits(13);
        sandbox.build_and_run(&["-O2", second, first, "main.o"]).exits(23);
    }
    for inputs in [["main.o", "a.o", "b.o"], ["main.o", "a.s", "b.s"]] {
        sandbox.run("cc", &inputs).succeeds();
        sandbox.run("./a.out", &[]).exits(13);
    }
    sandbox.elfsmith(&["link", "b.ssa", "a.ssa", "-o", "all.ssa"]).succeeds();
    sandbox.build_and_run(&["all.ssa", "a.o", "main.o"]).exits(23);
}

#[test]
fn a_protected_definition_is_not_replaced() {
    let sandbox = Sandbox::new();
    let library = "protected function w $base() {\n@start\nret 1\n}\n\
        export function w $total() {\n@start\n%n =w call $base()\nret %n\n}\n";
    sandbox.write("lib.ssa", library).elfsmith(&["build", "-O0", "--shared", "lib.ssa", "-o", "lib.so"]).succeeds();
    sandbox.run("readelf", &["--dyn-syms", "lib.so"]).mentions("PROTECTED");
    cc(&sandbox, "main.o", &[], "int total(void); int base(void) { return 2; } int main(void) { return total(); }");
    sandbox.build_and_run(&["main.o", "./lib.so"]).exits(1);
}

#[test]
fn a_member_that_is_needed_and_cannot_be_read_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", "export function w $main() {\n@start\n%n =w call $rand()\nret %n\n}\n");
    sandbox.write("own.ssa", "export function w $rand() {\n@start\nnonsense\n}\n");
    sandbox.write("own.ll", "define i32 @rand() {\n  nonsense\n}\n");
    cc(&sandbox, "own.o", &[], "int rand(void) { return 1; }");
    let whole = sandbox.read("own.o");
    sandbox.write("own.o", &whole[..whole.len() - 1]);
    for member in ["own.ssa", "own.ll", "own.o"] {
        let archive = format!("{member}.a");
        sandbox.run("ar", &["rcS", &archive, member]).succeeds();
        for command in ["build", "reach"] {
            sandbox
                .elfsmith(&[command, "main.ssa", &archive])
                .exits(1)
                .complains(&format!("needs {archive}({member})"));
        }
    }
}

#[test]
fn large_data_leaves_small_data_within_reach() {
    let sandbox = Sandbox::new();
    let main = "data $vast = { z 3221225472 }\ndata $more = { z 3221225472 }\ndata $small = { z 4 }\n\
        export function w $main() {\n@start\nstorew 1, $vast\nstorew 2, $more\nstorew 3, $small\n%n =w loadw $more\nret %n\n}\n";
    sandbox.write("main.ssa", main);
    LEVELS.into_iter().for_each(|level| _ = sandbox.build_and_run(&["main.ssa", level]).exits(2));
}

#[test]
fn a_static_program_protects_what_it_has_relocated() {
    let sandbox = Sandbox::new();
    let main = "section \".rodata\" data $table = { l $main }\nexport function w $main() {\n@start\nstorel 0, $table\nret 0\n}\n";
    sandbox.write("main.ssa", main).build_and_run(&["main.ssa", "--pie", "-O0"]).dies_of(SIGSEGV);
}

#[test]
fn a_common_thread_local_gets_a_thread_pointer() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "common.o", &[], ".tls_common tally, 4, 4\n");
    cc(&sandbox, "main.o", &[], "extern __thread int tally; int main(void) { return tally += 2; }");
    sandbox.build_and_run(&["main.o", "common.o"]).exits(2);
}

#[test]
fn a_linked_order_table_follows_the_live_code() {
    let sandbox = Sandbox::new();
    let function = |name: &str| format!(".section .text.{name},\"ax\"\n.globl {name}\n{name}: ret\n");
    let entry =
        |(name, id): (&str, u32)| format!(".section places,\"awo\",@progbits,{name},unique,{id}\n.quad {name}\n");
    let table = ["a", "dead", "b"].map(function).concat() + &[("b", 1), ("dead", 2), ("a", 3)].map(entry).concat();
    cc(&sandbox, "table.o", &[], &table);
    let main = "extern void *__start_places[], *__stop_places[]; void a(void), b(void);
        int main(void) { return __stop_places - __start_places == 2 && __start_places[0] == a && __start_places[1] == b; }";
    cc(&sandbox, "main.o", &[], main);
    sandbox.build_and_run(&["main.o", "table.o"]).exits(1);
}

#[test]
fn a_library_may_have_its_own_end() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "lib.so", &[], "int end(void) { return 4; } int twice(void) { return 2 * end(); }");
    cc(&sandbox, "main.o", &[], "int twice(void); int main(void) { return twice(); }");
    sandbox.build_and_run(&["main.o", "./lib.so"]).exits(8);
}

#[test]
#[ignore = "needs glibc's static libraries"]
fn static_finds_the_archives_of_libc_and_libgcc() {
    let sandbox = Sandbox::new();
    let main = "int printf(const char *, ...); int main(void) { printf(\"%d\", !!__builtin_cpu_supports(\"sse2\")); }";
    cc(&sandbox, "main.o", &[], main);
    sandbox.write("flags", "main.o -static");
    for flags in [&["@flags"][..], &["main.o", "-static-pie"]] {
        sandbox.build_and_run(flags).succeeds().prints("1");
        assert!(!super::readelf(&sandbox, "-l", "a.out").contains("INTERP"));
    }
}
