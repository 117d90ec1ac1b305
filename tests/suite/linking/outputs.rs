//! What is kept and dropped, what the loader is told, and shared libraries at run time.

use super::{cc, cc_file, readelf};
use crate::support::Sandbox;

const SIGSEGV: i32 = 11;

#[test]
fn unused_sections_and_members_are_dropped_with_what_only_they_need() {
    let sandbox = Sandbox::new();
    let main = "int member(void), absent(void); int unused_data = 1;
        int unused_code(void) { return absent(); }
        __attribute__((used, retain)) static int retained = 2;
        int main(void) { return member(); }";
    cc(&sandbox, "main.o", &["-ffunction-sections", "-fdata-sections", "-g"], main);
    cc(&sandbox, "member.o", &[], "int member(void) { return 6; }");
    cc(&sandbox, "spare.o", &[], "__attribute__((constructor)) void unused_member(void) { __builtin_trap(); }");
    sandbox.run("ar", &["rc", "lib.a", "spare.o", "member.o"]).succeeds();
    sandbox.build_and_run(&["main.o", "lib.a"]).exits(6);
    let symbols = readelf(&sandbox, "-s", "a.out");
    assert!(symbols.contains("retained") && !symbols.contains("unused") && !symbols.contains("absent"), "{symbols}");
}

#[test]
fn a_common_symbol_takes_the_largest_size_and_beats_only_a_weak_one() {
    let sandbox = Sandbox::new();
    let main = "int value; int main(void) { volatile char *end = (char *)&value + 999999; *end = 1; return value; }";
    cc(&sandbox, "main.o", &["-fcommon"], main);
    cc(&sandbox, "large.o", &["-fcommon"], "char value[1000000];");
    cc(&sandbox, "weak.o", &[], "__attribute__((weak)) int value = 3;");
    cc(&sandbox, "strong.o", &[], "int value[250000] = {4};");
    sandbox.build_and_run(&["weak.o", "main.o", "large.o"]).exits(0);
    sandbox.build_and_run(&["main.o", "large.o", "strong.o", "weak.o"]).exits(4);
}

#[test]
fn constructors_run_in_the_order_of_the_inputs() {
    let sandbox = Sandbox::new();
    for name in ["a", "c"] {
        let source = format!(
            "void rtl_print(char *); __attribute__((constructor)) static void f(void) {{ rtl_print(\"{name}\"); }}"
        );
        cc(&sandbox, &format!("{name}.o"), &[], &source);
    }
    let il = "data $b = { b \"b\", b 0 }\nfunction $f() {\n@start\ncall $rtl_print(l $b)\nret\n}\n\
        section \".init_array\" data $entry = { l $f }\nexport function w $main() {\n@start\nret 0\n}\n";
    sandbox.write("b.ssa", il);
    for flags in [&[][..], &["--pie"], &["--rtl-libc"]] {
        sandbox.build_and_run(&[&["a.o", "b.ssa", "c.o"], flags].concat()).succeeds().prints("abc");
    }
    sandbox.write("first.ssa", "");
    sandbox.build_and_run(&["first.ssa", "c.o", "b.ssa", "a.o"]).succeeds().prints("cba");
}

#[test]
fn what_start_up_fills_in_is_then_read_only() {
    let sandbox = Sandbox::new();
    let source = "#include <stdio.h>
        int (*const table[])(const char *) = {puts};
        int main(void) { table[0](\"before\"); fflush(stdout); *(void *volatile *)table = 0; }";
    cc(&sandbox, "main.o", &["-fPIC"], source);
    for placement in ["--pie", "--no-pie"] {
        sandbox.build_and_run(&["main.o", placement]).dies_of(SIGSEGV).prints("before\n");
        let headers = readelf(&sandbox, "-l", "a.out");
        assert!(headers.contains("GNU_STACK") && !headers.contains("RWE"), "{headers}");
    }
}

#[test]
fn stripping_leaves_the_program_and_its_unwind_tables() {
    let sandbox = Sandbox::new();
    let source = "#include <execinfo.h>
        __attribute__((noinline)) int depth(void) { void *frames[9]; return backtrace(frames, 9); }
        int main(void) { return depth() > 3; }";
    cc(&sandbox, "main.o", &["-g", "-O2", "-fomit-frame-pointer"], source);
    sandbox.build_and_run(&["main.o"]).exits(1);
    let address = sandbox.run("nm", &["a.out"]).succeeds().stdout;
    let address = address.lines().find_map(|line| line.strip_suffix(" T main")).unwrap();
    sandbox.run("addr2line", &["-fse", "a.out", address]).prints("main\nunit.c:3\n");
    sandbox.build_and_run(&["main.o", "-s"]).exits(1);
    let sections = readelf(&sandbox, "-S", "a.out");
    assert!(!sections.contains(".symtab") && !sections.contains(".debug"), "{sections}");
}

#[test]
fn only_the_libraries_that_give_something_are_recorded() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "libinner.so", &[], "int inner(void) { return 8; }");
    cc(&sandbox, "libouter.so", &[], "int inner(void); int outer(void) { return inner() + 1; }");
    cc(&sandbox, "libspare.so", &[], "int spare(void) { return 0; }");
    cc(&sandbox, "main.o", &[], "int outer(void); int main(void) { return outer(); }");
    sandbox.write("libboth.so", "/* Two libraries. */\nGROUP ( libouter.so AS_NEEDED ( -linner -lspare ) )\n");
    sandbox.build_and_run(&["main.o", "-L.", "-lboth", "--rpath", "$ORIGIN"]).exits(9);
    let needed = readelf(&sandbox, "-d", "a.out");
    assert!(needed.contains("[libinner.so]") && !needed.contains("spare"), "{needed}");
}

#[test]
fn an_object_may_ask_for_an_older_version_of_an_import() {
    let sandbox = Sandbox::new();
    let source = "#include <stdlib.h>
        __asm__(\".symver realpath, realpath@GLIBC_2.2.5\");
        int main(void) { return realpath(\"/\", 0) == 0 ? 5 : 6; }";
    cc(&sandbox, "main.o", &[], source);
    sandbox.build_and_run(&["main.o"]).exits(5);
}

#[test]
fn the_start_files_of_cc_may_be_given() {
    let sandbox = Sandbox::new();
    let source = "#include <stdio.h>
        __attribute__((destructor)) static void last(void) { puts(\"last\"); }
        __attribute__((used)) static void first(void) { puts(\"first\"); }
        __asm__(\".pushsection .init; call first; .popsection\");
        int main(void) { return 3; }";
    cc(&sandbox, "main.o", &[], source);
    let [start, open, begin, end, close] =
        ["Scrt1.o", "crti.o", "crtbeginS.o", "crtendS.o", "crtn.o"].map(|name| cc_file(&sandbox, name));
    sandbox.build_and_run(&[&start, &open, &begin, "main.o", &end, &close]).exits(3).prints("first\nlast\n");
    sandbox.elfsmith(&["build", "main.o"]).exits(1).complains("main.o").complains("`.init`").complains("crti.o");
    sandbox.elfsmith(&["build", &open, "main.o", &close]).exits(1).complains("Scrt1.o");
}

const PLUGIN: &str = r#"
export data $calls = { w 0 }
export thread data $per_thread = { w 30 }
data $text = { b "loaded", b 0 }
function $on_load() {
@start
	call $puts(l $text)
	ret
}
section ".init_array" data $constructor = { l $on_load }
export function w $answer() {
@start
	storew 1, $calls
	%own =w loadw thread $per_thread
	%theirs =w call $from_host()
	%sum =w add %own, %theirs
	ret %sum
}
"#;

const HOST: &str = r#"
#include <dlfcn.h>
#include <stdio.h>
int from_host(void) { return 11; }
int main(void) {
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    if (!plugin)
        return puts(dlerror()), 1;
    int answer = ((int (*)(void))dlsym(plugin, "answer"))();
    answer += *(int *)dlsym(plugin, "calls");
    return dlsym(plugin, "on_load") || dlclose(plugin) ? 2 : answer;
}"#;

#[test]
fn a_shared_library_loads_with_dlopen_and_finds_what_the_program_exports() {
    let sandbox = Sandbox::new();
    sandbox.write("plugin.ssa", PLUGIN).elfsmith(&["build", "--shared", "plugin.ssa", "-o", "plugin.so"]).succeeds();
    cc(&sandbox, "host.o", &["-ffunction-sections"], HOST);
    sandbox.run("cc", &["host.o", "-rdynamic", "-ldl"]).succeeds();
    sandbox.run("./a.out", &[]).exits(42).prints("loaded\n");
    sandbox.build_and_run(&["host.o", "--export-dynamic"]).exits(42).prints("loaded\n");
    sandbox.build_and_run(&["host.o"]).exits(1).mentions("undefined symbol: from_host");

    cc(&sandbox, "host.o", &[], &HOST.replace("int from_host(void) { return 11; }", ""));
    sandbox.write("host.ssa", "export function w $from_host() {\n@start\nret 12\n}\n");
    sandbox.build_and_run(&["host.o", "host.ssa", "-O2", "-rdynamic"]).exits(43);
}

#[test]
fn a_program_asks_for_a_library_by_its_soname_and_may_replace_its_exports() {
    let sandbox = Sandbox::new();
    let library = "export function w $base() {\n@start\nret 1\n}\n\
        export function w $total() {\n@start\n%base =w call $base()\n%sum =w add %base, 10\nret %sum\n}\n";
    sandbox.write("sum.ssa", library).write("folder/.keep", "");
    sandbox.elfsmith(&["build", "-O2", "--shared", "--soname=libsum.so.1", "sum.ssa", "-o", "libsum.so"]).succeeds();
    std::fs::copy(sandbox.path("libsum.so"), sandbox.path("folder/libsum.so.1")).unwrap();
    cc(&sandbox, "main.o", &[], "int total(void); int base(void) { return 5; } int main(void) { return total(); }");
    sandbox.build_and_run(&["main.o", "-L.", "-lsum", "--rpath=/absent", "--rpath=$ORIGIN/folder"]).exits(15);
}

#[test]
fn a_common_symbol_gives_way_to_a_variable_in_an_archive_or_a_library() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "main.o", &["-fcommon"], "int value; int main(void) { return value; }");
    let main = "export function w $main() {\n@start\n\t%value =w loadw $value\n\tret %value\n}\n";
    sandbox.write("main.ssa", format!("export common data $value = {{ z 4 }}\n{main}"));
    cc(&sandbox, "common.o", &["-fcommon"], "int value; int main(void) { return 1; }");
    cc(&sandbox, "real.o", &[], "int value = 42;");
    cc(&sandbox, "own.o", &[], "int value = 7;");
    cc(&sandbox, "real.so", &[], "int value = 43;");
    cc(&sandbox, "function.so", &[], "int value(void) { return 1; }");
    sandbox.run("ar", &["rc", "real.a", "common.o", "real.o"]).succeeds();
    for main in ["main.o", "main.ssa"] {
        sandbox.build_and_run(&[main, "real.a"]).exits(42);
        sandbox.build_and_run(&[main, "real.a", "own.o"]).exits(7);
        sandbox.build_and_run(&[main, "./real.so"]).exits(43);
        sandbox.build_and_run(&[main, "./function.so"]).exits(0);
    }
}

#[test]
fn a_stack_protector_works_without_libc() {
    let sandbox = Sandbox::new();
    let main = r#"void __stack_chk_fail(void) { __builtin_trap(); }
        int main(void) { long canary; __asm__("mov %%fs:40, %0" : "=r"(canary)); return canary ? 3 : 1; }"#;
    cc(&sandbox, "main.o", &["-fstack-protector-all"], main);
    sandbox.build_and_run(&["main.o"]).exits(3);
}

#[test]
fn another_librarys_function_is_not_taken_for_libcs() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "own.so", &["-fno-builtin"], "double sqrt(double x) { return x + 3; }");
    let main = "export function w $main() {\n@start\n\t%x =d call $sqrt(d d_4)\n\t%n =w dtosi %x\n\tret %n\n}\n";
    sandbox.write("main.ssa", main).build_and_run(&["-O2", "main.ssa", "./own.so"]).exits(7);
}

#[test]
fn the_first_weak_definition_prevails_whatever_its_format() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "b.o", &[], "__attribute__((weak)) int main(void) { return 1; }");
    sandbox.write("a.ssa", "").write("c.ssa", "export weak function w $main() {\n@start\nret 2\n}\n");
    sandbox.build_and_run(&["b.o", "a.ssa", "c.ssa"]).exits(1);
    sandbox.build_and_run(&["a.ssa", "b.o", "c.ssa"]).exits(1);
    sandbox.build_and_run(&["c.ssa", "b.o"]).exits(2);
}

#[test]
fn a_librarys_exit_handlers_run_before_what_it_uses_is_destroyed() {
    let sandbox = Sandbox::new();
    let inner = "#include <stdio.h>\nvoid say(void) { puts(\"handler\"); }
        __attribute__((destructor)) static void end(void) { puts(\"inner\"); }";
    let outer = "#include <stdlib.h>\nvoid say(void);
        __attribute__((constructor)) static void start(void) { atexit(say); }";
    cc(&sandbox, "inner.so", &[], inner);
    cc(&sandbox, "outer.o", &["-fPIC"], outer);
    sandbox.elfsmith(&["build", "--shared", "outer.o", "./inner.so", "-o", "outer.so"]).succeeds();
    sandbox
        .write("main.c", "int main(void) {}")
        .run("cc", &["main.c", "-Wl,--no-as-needed", "./outer.so", "./inner.so"])
        .succeeds();
    sandbox.run("./a.out", &[]).succeeds().prints("handler\ninner\n");
}
