//! Line tables, subprograms and unwind tables, as binutils, libgcc and gdb read them.

use object::{Object, ObjectSymbol};

use crate::routes::{ROUTES, Route};
use crate::support::{Finished, LEVELS, Sandbox, project_path};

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

/// Every statement for debug information. `twice` is inlined by the frontend, and `norm` by the optimizer.
const DESCRIBED: &str = r#"dbg !unit = compile_unit { name "a.lang", language C11 }
dbg !int = base_type { name "int", encoding signed, byte_size 4 }
dbg !link = pointer_type { type !point }
dbg !point = structure_type { name "point", byte_size 8 }
dbg !point.x = member in !point { name "x", type !int, data_member_location 0 }
dbg !point.y = member in !point { name "y", type !int, data_member_location 4 }
dbg !origin = variable { name "origin", type !point, external }
dbg !count = variable { name "count", type !int }
dbg !twice = subprogram { name "twice", type !int }
dbg !n = formal_parameter in !twice { name "n", type !int }
dbg !norm = subprogram { name "norm", type !int }
dbg !p = formal_parameter in !norm { name "p", type !link }
dbg !sum = variable in !norm { name "sum", type !int }
dbg !main = subprogram { name "start", type !int, decl_file "a.lang", decl_line 20 }
dbg !corner = variable in !main { name "corner", type !point }
dbg !inner = lexical_block in !main { }
dbg !split = variable in !inner { name "split", type !point }

export data $origin = { w 3 4 }
dbgvar !origin, $origin
thread data $count = { w 7 }
dbgvar !count, $count

dbgfile "a.lang"
function w $norm(l %p) {
@start
	dbgloc 10
	dbgvar !p, %p
	dbgvar !sum, %sum
	dbgloc 11
	%sum =w loadw %p
	dbgloc 12
	dbgcall 1, !norm
	dbgscope !twice in 1
	dbgloc 2
	%x =w volatile loadw %p
	dbgvalue !n in 1, %x
	dbgloc 3
	%seen =w call $abs(w %x)
	%sum =w add %x, %seen
	dbgscope !norm
	dbgloc 13
	call $sched_yield()
	ret %sum
}
export function w $main() {
@start
	dbgloc 20
	%corner =l alloc4 8
	dbgvar !corner, [%corner]
	dbgloc 21
	blit $origin, %corner, 8
	%y =w volatile loadw thread $count
	dbgscope !inner
	dbgvalue !split, -1, 0, 4
	dbgvalue !split, %y + 2, 4, 4
	dbgloc 22
	%norm =w call $norm(l %corner)
	dbgscope !main
	dbgloc 23
	%status =w add %norm, %y
	ret %status
}
"#;

#[test]
fn descriptions_print_as_they_read_and_cost_nothing_without_g() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", DESCRIBED).elfsmith(&["link", "a.ssa", "-o", "once.ssa"]).succeeds();
    sandbox.elfsmith(&["link", "once.ssa", "-o", "twice.ssa"]).succeeds();
    let lines =
        |name| String::from_utf8(sandbox.read(name)).unwrap().lines().filter(|line| line.starts_with("dbg ")).count();
    assert_eq!([lines("once.ssa"), lines("twice.ssa")], [17; 2]);
    for level in LEVELS {
        let code = |input, flags: &[&str]| {
            Route::Object.run(&sandbox, &[&[input, level, "--verify"], flags].concat()).exits(13);
            sandbox.run("objdump", &["-dr", "unit.o"]).succeeds().stdout
        };
        assert_eq!(code("a.ssa", &["-g"]), code("a.ssa", &[]));
        assert!(!sandbox.run("readelf", &["-S", "unit.o"]).stdout.contains(".debug"));
        code("twice.ssa", &["-g"]);
        let dump = sandbox.run("readelf", &["--debug-dump", "a.out"]).succeeds().mentions("DW_TAG_inlined_subroutine");
        assert_eq!(dump.mentions("corner").mentions("DW_OP_piece").stderr, "");
    }
}

#[test]
#[ignore = "needs gdb and llvm-19"]
fn gdb_shows_what_the_il_describes() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", DESCRIBED).elfsmith(&["link", "a.ssa", "-o", "printed.ssa"]).succeeds();
    let builds = ROUTES.map(|route| (route, "a.ssa")).into_iter().chain([(Route::Object, "printed.ssa")]);
    for ((route, input), level) in builds.flat_map(|build| LEVELS.map(|level| (build, level))) {
        route.run(&sandbox, &[input, "-g", level]).exits(13);
        sandbox.run("llvm-dwarfdump-19", &["--verify", "a.out"]).succeeds();
        let commands = ["break a.lang:3", "run", "backtrace", "print origin", "up 2", "info locals", "break a.lang:13"];
        let session = gdb(&sandbox, &[&commands[..], &["continue", "print sum", "info address count"]].concat())
            .mentions("#0  twice (n=3) at a.lang:3")
            .mentions(" at a.lang:12\n#2 ")
            .mentions("start () at a.lang:22")
            .mentions("$1 = {x = 3, y = 4}")
            .mentions("split = {x = -1, y = 9}\ncorner = {x = 3, y = 4}")
            .mentions("$2 = 6")
            .mentions("thread-local variable at offset 0x");
        assert!(level != "-O0" || session.stdout.contains("norm (p=0x"), "{}", session.stdout);
    }
}

#[test]
fn errors_give_the_frontends_line() {
    let sandbox = Sandbox::new();
    let build = |name, text: &str, flags: &[&str]| {
        sandbox.write(name, text).elfsmith(&[&["build", name], flags].concat()).exits(1)
    };
    let note = "this was compiled from source/greet.lang:12:3";
    build("a.ssa", &PROGRAM.replace("$putchar(w 10)", "$putchar(w 10"), &[]).complains(note);
    build("a.ssa", &PROGRAM.replace("w 10", "w %missing"), &[]).complains(note);
    for flags in [&[][..], &["-g", "-O2"]] {
        build("a.ssa", &PROGRAM.replace("$putchar(w 10)", "$missing()"), flags).complains(note);
    }
    let llvm = "define i32 @main() !dbg !1 {\n  %x = add i32 1, 2\n  ret i64 %x, !dbg !2\n}\n\
        !0 = !DIFile(filename: \"greet.lang\", directory: \"source\")\n\
        !1 = distinct !DISubprogram(name: \"main\", file: !0, line: 10)\n\
        !2 = !DILocation(line: 12, column: 3, scope: !1)\n";
    build("a.ll", llvm, &[]).complains(note);
}

#[test]
fn a_variable_keeps_an_address_that_its_accesses_have_taken() {
    let text = std::fs::read_to_string(project_path("tests/llvm/locations.ll")).unwrap();
    let function = "declare void @use(ptr)
define void @main(ptr %record) !dbg !3 {
  %slot = alloca i32
  %field = getelementptr i8, ptr %record, i64 40
    #dbg_value(ptr %field, !9, !DIExpression(), !5)
  store i32 5, ptr %field, !dbg !5
  call void @use(ptr %slot), !dbg !5
  call void @use(ptr %record), !dbg !5
  ret void, !dbg !5
}
";
    let metadata = text[text.find("!llvm.dbg.cu").unwrap()..].replace("size: 32", "size: 64");
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", function.to_owned() + &metadata);
    sandbox.elfsmith(&["build", "a.ll", "-O1", "-g", "-c", "-o", "a.o"]).succeeds();
    sandbox.run("readelf", &["--debug-dump=info,loc", "a.o"]).succeeds().mentions("): 40; DW_OP_stack_value");
}
