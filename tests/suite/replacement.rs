//! A definition that something outside the module can replace is neither inlined nor trusted.

use crate::support::{LEVELS, Sandbox};

/// `$sum` gives 4 with these definitions, if it ends at all, and 42 with [`REPLACEMENTS`].
const REPLACEABLE: &str = r#"
LINKAGE function w $answer() {
@start
	ret 1
}
LINKAGE function $touch(l %cell) {
@start
	ret
}
LINKAGE function $stop() {
@start
	hlt
}
LINKAGE section ".rodata" data $constant = { w 1 }
export function w $sum() {
@start
	%cell =l alloc4 4
	storew 2, %cell
	call $touch(l %cell)
	call $stop()
	%sum =w call $answer()
	%part =w loadw %cell
	%sum =w add %sum, %part
	%part =w loadw $constant
	%sum =w add %sum, %part
	ret %sum
}
"#;

const REPLACEMENTS: &str = "
const int constant = 12;
int answer(void) { return 10; }
void touch(int *cell) { *cell = 20; }
void stop(void) {}
int sum(void);
int main(void) { return sum(); }
";

fn sandbox(linkage: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("sum.ssa", REPLACEABLE.replace("LINKAGE", linkage)).write("main.c", REPLACEMENTS);
    sandbox.run("cc", &["-c", "main.c"]).succeeds();
    sandbox
}

#[test]
fn an_object_replaces_weak_definitions() {
    let sandbox = sandbox("export weak");
    for level in LEVELS {
        sandbox.build_and_run(&[level, "sum.ssa", "main.o"]).exits(42);
        sandbox.elfsmith(&["build", level, "-c", "sum.ssa"]).succeeds();
        sandbox.run("cc", &["sum.o", "main.o"]).succeeds();
        sandbox.run("./a.out", &[]).exits(42);
    }
}

#[test]
fn a_program_replaces_what_a_shared_library_exports() {
    let sandbox = sandbox("export");
    for level in LEVELS {
        sandbox.elfsmith(&["build", level, "--shared", "sum.ssa", "-o", "libsum.so"]).succeeds();
        sandbox.run("cc", &["main.o", "./libsum.so"]).succeeds();
        sandbox.run("./a.out", &[]).exits(42);
    }
}

#[test]
fn another_file_may_give_a_standard_name_its_own_meaning() {
    let sandbox = Sandbox::new();
    let own = "export function d $sqrt(d %x) {\n@start\nret d_9\n}\n\
               export function l $memset(l %a, w %b, l %c) {\n@start\nret 30\n}\n\
               export function w $_Exit(w %status) {\n@start\nret %status\n}\n";
    let user = "export function w $main() {\n@start\n%room =l alloc8 8\n%root =d call $sqrt(d d_16)\n%a =w dtosi %root\n\
                %b =l call $memset(l %room, w 0, l 8)\n%c =w call $_Exit(w 3)\n%a =w add %a, %b\n%a =w add %a, %c\n\
                ret %a\n}\n";
    sandbox.write("own.ssa", own).write("main.ssa", user).elfsmith(&["build", "-c", "own.ssa"]).succeeds();
    for level in LEVELS {
        sandbox.elfsmith(&["build", level, "-c", "main.ssa"]).succeeds();
        sandbox.build_and_run(&["main.o", "own.o"]).exits(42);
        sandbox.elfsmith(&["qbe", level, "main.ssa", "-o", "main.s"]).succeeds();
        sandbox.run("cc", &["main.s", "own.o"]).succeeds();
        sandbox.run("./a.out", &[]).exits(42);
    }
}
