//! Line tables, subprograms and unwind tables, as binutils, libgcc and gdb read them.

use object::{Object, ObjectSymbol};

use crate::routes::{ROUTES, Route};
use crate::support::{Finished, LEVELS, Sandbox};

/// `main` has the frontend's lines, and `unmarked`, at line 27, has none.
const PROGRAM: &str = r#"dbgfile "source/greet.lang"
export function w $inner(w %letter) {
@start
	dbgloc 11, 3
	call $putchar(w %letter)
	dbgloc 12, 3
	call $putchar(w 10)
	dbgloc 13, 3
	%flushed =w call $fflush(l 0)
	%flushed =w add %flushed, 1
	ret %flushed
}
export function w $main() {
@start
	dbgloc 21
	%room =l alloc16 64
	%printed =w call $inner(w 65)
	dbgloc 22
	%callee =l volatile loadl $never_inlined
	call %callee(l %room)
	dbgloc 23
	ret 0
}

data $never_inlined = { l $unmarked }

export function $unmarked(l %room) {
@start
	call $sched_yield()
	call $time(l %room)
	ret
}
"#;

fn built(route: Route, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("greet.ssa", PROGRAM);
    route.run(&sandbox, &[&["greet.ssa"], flags].concat()).succeeds().prints("A\n");
    sandbox
}

/// The lines that addr2line gives for the bytes of a function, without repeats. It must name the function for each.
fn lines_of(sandbox: &Sandbox, function: &str) -> Vec<String> {
    let bytes = sandbox.read("a.out");
    let file = object::File::parse(&*bytes).unwrap();
    let symbol = file.symbol_by_name(function).unwrap();
    let mut arguments = vec!["-fse".into(), "a.out".into()];
    arguments.extend((0..symbol.size()).map(|offset| format!("{:x}", symbol.address() + offset)));
    let answers = sandbox.finish(&mut sandbox.command("addr2line", &arguments)).succeeds().stdout;
    assert!(answers.lines().step_by(2).all(|name| name == function), "{answers}");
    let mut lines: Vec<String> = answers.lines().skip(1).step_by(2).map(String::from).collect();
    lines.dedup();
    lines
}

#[test]
fn every_byte_has_the_frontends_line_or_else_the_ils() {
    for (route, level) in ROUTES.into_iter().flat_map(|route| ["-O0", "-O1"].map(|level| (route, level))) {
        let sandbox = built(route, &["-g", level]);
        assert_eq!(
            lines_of(&sandbox, "inner"),
            ["greet.lang:11", "greet.lang:12", "greet.lang:13"],
            "{route:?} {level}"
        );
        let unmarked = lines_of(&sandbox, "unmarked");
        assert_eq!(unmarked, [27, 29, 30, 31].map(|line| format!("greet.ssa:{line}")), "{route:?} {level}");
    }
}

#[test]
fn only_assembly_has_the_frontends_lines_without_asking() {
    assert_eq!(lines_of(&built(Route::Assembly, &[]), "inner")[0], "greet.lang:11");
    let sections = built(Route::Object, &[]).run("readelf", &["-S", "unit.o"]).mentions(".eh_frame").stdout;
    assert!(!sections.contains(".debug"));
}

/// Hare's reader of line tables takes no row from a special opcode.
#[test]
fn as_qbe_every_line_has_a_row_made_by_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("greet.ssa", PROGRAM).elfsmith(&["qbe", "greet.ssa", "-o", "greet.s"]).succeeds();
    sandbox.run("cc", &["greet.s"]).succeeds();
    sandbox.run("./a.out", &[]).succeeds().prints("A\n");
    assert_eq!(lines_of(&sandbox, "inner"), ["greet.lang:11", "greet.lang:12", "greet.lang:13"]);
    let program = sandbox.run("readelf", &["--debug-dump=rawline", "a.out"]).succeeds().stdout;
    let steps: Vec<_> =
        program.lines().filter(|step| step.contains("Special opcode") || step.contains("Copy")).collect();
    assert!(steps.len() >= 12 && steps.chunks(2).all(|pair| pair[1].contains("Copy")), "{program}");
}

#[test]
fn debug_information_changes_no_code_and_names_no_folder() {
    let [with, elsewhere, without] = [&["-g"][..], &["-g", "-j1"], &[]].map(|flags| built(Route::Object, flags));
    assert!(with.read("unit.o") == elsewhere.read("unit.o"));
    let code = |sandbox: &Sandbox| sandbox.run("objdump", &["-dr", "unit.o"]).succeeds().stdout;
    assert_eq!(code(&with), code(&without));
    let dump = with.run("readelf", &["--debug-dump", "a.out"]).succeeds().mentions("DW_TAG_subprogram");
    assert_eq!(dump.stderr, "");
}

pub fn gdb(sandbox: &Sandbox, commands: &[&str]) -> Finished {
    let mut arguments = vec!["-batch", "-nx", "-iex", "set debuginfod enabled off", "a.out"];
    arguments.extend(commands.iter().flat_map(|command| ["-ex", command]));
    sandbox.run("gdb", &arguments).succeeds()
}

#[test]
#[ignore = "needs gdb"]
fn gdb_breaks_on_a_line_steps_and_backtraces() {
    for (route, level) in ROUTES.into_iter().flat_map(|route| ["-O0", "-O1"].map(|level| (route, level))) {
        let commands =
            ["break greet.lang:12", "run", "backtrace", "next", "frame", "break unmarked", "continue", "next", "frame"];
        gdb(&built(route, &["-g", level]), &commands)
            .mentions("#0  inner () at source/greet.lang:12")
            .mentions("in main () at source/greet.lang:21")
            .mentions("#0  inner () at source/greet.lang:13")
            .mentions("unmarked () at greet.ssa:29")
            .mentions("#0  unmarked () at greet.ssa:30");
    }
}

#[test]
#[ignore = "needs gdb"]
fn gdb_finds_the_caller_at_every_instruction() {
    let script = "break *unmarked\nrun\nwhile $_caller_is(\"unmarked\", 0)\nbacktrace\nnexti\nend\n";
    for (route, level) in ROUTES.into_iter().flat_map(|route| LEVELS.map(|level| (route, level))) {
        let sandbox = built(route, &["-g", level]);
        let session = gdb(sandbox.write("walk.gdb", script), &["source walk.gdb"]).stdout;
        let callers: Vec<_> = session.lines().filter(|line| line.starts_with("#1 ")).collect();
        assert!(callers.len() > 3 && callers.iter().all(|line| line.contains(" in main ")), "{session}");
    }
}
