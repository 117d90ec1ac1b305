//! Many inputs make one program: local names, weak and common symbols, archives, and the `link` command.

use crate::support::{LEVELS, Sandbox, project_path};

/// A function that gives `value` plus the results of `callees`.
fn function(linkage: &str, name: &str, value: u32, callees: &[&str]) -> String {
    let calls: String = callees.iter().map(|it| format!("\t%r =w call ${it}()\n\t%sum =w add %sum, %r\n")).collect();
    format!("{linkage} function w ${name}() {{\n@start\n\t%sum =w copy {value}\n{calls}\tret %sum\n}}\n")
}

fn export(name: &str, value: u32, callees: &[&str]) -> String {
    function("export", name, value, callees)
}

fn compile_c(sandbox: &Sandbox, name: &str, source: &str) {
    sandbox.write("unit.c", source).run("cc", &["-c", "-fcommon", "unit.c", "-o", name]).succeeds();
}

/// Two files that each have their own `$helper` and `:pair`. The program exits with 42.
fn with_colliding_locals() -> Sandbox {
    let unit = |fields: &str, load: &str, name: &str, callees: &[&str]| {
        let helper = "function w $helper() {\n@start\n\t%r =w call $first(:pair $value)\n\tret %r\n}\n";
        let first = format!("function w $first(:pair %p) {{\n@start\n{load}\n\tret %r\n}}\n");
        format!("{fields}\n{first}{helper}{}", export(name, 0, callees))
    };
    let words = "type :pair = { w, w }\ndata $value = { w 2 0 }";
    let doubles = "type :pair = { d, d }\ndata $value = { d d_40 d_0 }";
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", unit(words, "\t%r =w loadw %p", "main", &["helper", "other"]));
    sandbox.write("other.ssa", unit(doubles, "\t%d =d loadd %p\n\t%r =w dtosi %d", "other", &["helper"]));
    sandbox
}

#[test]
fn each_file_has_its_own_local_names() {
    let sandbox = with_colliding_locals();
    for level in LEVELS {
        sandbox.build_and_run(&["main.ssa", "other.ssa", level, "--verify"]).exits(42);
    }
}

#[test]
fn link_renames_what_collides_and_keeps_what_is_unused() {
    let sandbox = with_colliding_locals();
    sandbox.write("third.ssa", export("helper", 7, &["elsewhere"]));
    sandbox.elfsmith(&["link", "main.ssa", "other.ssa", "third.ssa", "-o", "all.ssa"]).succeeds();
    sandbox.build_and_run(&["all.ssa"]).exits(42);
    assert!(String::from_utf8(sandbox.read("all.ssa")).unwrap().contains("export function w $helper("));
}

#[test]
fn a_duplicate_is_shown_at_both_ends() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", export("main", 0, &[])).write("b.ssa", format!("\n\n{}", export("main", 1, &[])));
    for command in ["build", "link"] {
        let failed = sandbox.elfsmith(&[command, "a.ssa", "b.ssa"]).exits(1);
        failed.complains("`$main` is defined twice").complains("a.ssa:1:").complains("b.ssa:3:");
    }
}

#[test]
fn an_undefined_symbol_is_shown_where_the_program_uses_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", export("main", 0, &["absent"]));
    for level in LEVELS {
        sandbox.elfsmith(&["build", level, "a.ssa"]).exits(1).complains("absent`").complains("a.ssa:4:13");
    }
}

#[test]
fn a_missing_or_local_main_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.ssa", "").write("local.ssa", function("", "main", 0, &[]));
    sandbox.elfsmith(&["build", "empty.ssa"]).exits(1).complains("no `main`");
    sandbox.elfsmith(&["build", "local.ssa"]).exits(1).complains("local.ssa:1:").complains("write `export`");
}

#[test]
fn a_thread_local_must_be_one_in_every_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", "export function w $main() {\n@start\n\t%r =w loadw $x\n\tret %r\n}\n");
    sandbox.write("b.ssa", "export thread data $x = { w 1 }\n");
    sandbox.elfsmith(&["build", "a.ssa", "b.ssa"]).exits(1).complains("a.ssa:3:").complains("b.ssa:1:");
}

#[test]
fn a_strong_definition_beats_weak_ones_wherever_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", export("main", 0, &["value"]) + &function("export weak", "value", 1, &[]));
    sandbox.write("weak.ssa", function("export weak", "value", 2, &[])).write("strong.ssa", export("value", 3, &[]));
    compile_c(&sandbox, "strong.o", "int value(void) { return 4; }");
    for level in LEVELS {
        sandbox.build_and_run(&[level, "main.ssa", "weak.ssa"]).exits(1);
        sandbox.build_and_run(&[level, "main.ssa", "strong.ssa", "weak.ssa"]).exits(3);
        sandbox.build_and_run(&[level, "main.ssa", "strong.o"]).exits(4);
    }
}

#[test]
fn an_alias_keeps_the_weak_definition_that_lost() {
    let sandbox = Sandbox::new();
    let weak = "@original = alias i32 (), ptr @value\ndefine weak i32 @value() {\n  ret i32 1\n}\n";
    sandbox
        .write("weak.ll", weak)
        .write("main.ssa", export("main", 0, &["value", "original"]) + &export("value", 10, &[]));
    sandbox.build_and_run(&["weak.ll", "main.ssa"]).exits(11);
    sandbox.build_and_run(&["main.ssa", "weak.ll"]).exits(11);
}

#[test]
fn common_data_takes_the_largest_size_or_a_real_definition() {
    let sandbox = Sandbox::new();
    let main = "export common data $shared = { z 4 }\nexport function w $main() {\n@start\n\
        \t%last =l add $shared, 999999\n\tstoreb 1, %last\n\t%r =w loadw $shared\n\tret %r\n}\n";
    sandbox.write("main.ssa", main).write("large.ssa", "export common data $shared = { z 1000000 }\n");
    sandbox.write("real.ssa", "export data $shared = { w 5, z 999996 }\n");
    compile_c(&sandbox, "large.o", "char shared[1000000];");
    sandbox.build_and_run(&["main.ssa", "large.ssa"]).succeeds();
    sandbox.build_and_run(&["main.ssa", "large.o"]).succeeds();
    sandbox.build_and_run(&["main.ssa", "real.ssa", "large.ssa"]).exits(5);
}

#[test]
fn what_is_not_reached_is_dropped_with_its_imports() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", export("main", 3, &[]) + &export("unused", 0, &["getpid", "absent"]));
    sandbox.build_and_run(&["a.ssa", "-O0"]).exits(3);
    assert!(!sandbox.run("nm", &["a.out"]).mentions(" main").stdout.contains("unused"));
    sandbox.run("readelf", &["-d", "a.out"]).mentions("no dynamic section");
}

#[test]
fn a_shared_library_can_call_back_into_il() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.c", "int callback(void); int outer(void) { return callback() + 1; }");
    sandbox.run("cc", &["-shared", "-fPIC", "unit.c", "-o", "libouter.so"]).succeeds();
    sandbox.write("main.ssa", export("main", 0, &["outer"])).write("callback.ssa", export("callback", 8, &[]));
    sandbox.run("ar", &["rc", "libcallback.a", "callback.ssa"]).succeeds();
    for callback in ["callback.ssa", "libcallback.a"] {
        sandbox.build_and_run(&["-O2", "main.ssa", callback, "./libouter.so"]).exits(9);
    }
}

#[test]
fn a_link_error_has_a_name_for_the_object_that_il_becomes() {
    let text = format!("export section \".text\" data $table = {{ l $entry }}\n{}", export("entry", 0, &[]));
    let sandbox = Sandbox::new();
    let finished = sandbox.write("a.ssa", text).elfsmith(&["build", "--shared", "a.ssa"]);
    finished.exits(1).complains("`entry` is defined in the compiled code");
}

const LONG_NAME: &str = "a_member_with_a_rather_long_name.ssa";
const MEMBERS: [&str; 5] = ["unneeded.ssa", "last.ssa", "native.o", "llvm.ll", LONG_NAME];

/// A chain of calls that goes backwards through members of each kind, and into the runtime. It exits with 31.
fn with_members() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", export("main", 1, &["first"])).write(LONG_NAME, export("first", 2, &["second"]));
    let llvm = "declare i32 @third()\ndefine i32 @second() {\n  %a = call i32 @third()\n  %b = add i32 %a, 4\n  ret i32 %b\n}\n";
    sandbox.write("llvm.ll", llvm).write("last.ssa", export("last", 16, &[]));
    let native =
        "int last(void); void rtl_print(char *); int third(void) { rtl_print(\"native\"); return last() + 8; }";
    compile_c(&sandbox, "native.o", native);
    sandbox.write("unneeded.ssa", export("main", 0, &["absent"]));
    sandbox
}

#[test]
fn members_of_every_kind_resolve_against_one_another() {
    let sandbox = with_members();
    for (operation, archive) in [("rcs", "libindexed.a"), ("rcS", "libplain.a")] {
        sandbox.run("ar", &[&[operation, archive], &MEMBERS[..]].concat()).succeeds();
        sandbox.build_and_run(&[archive, "main.ssa", "-O2"]).exits(31).prints("native");
    }
    sandbox.build_and_run(&["main.ssa", "-L.", "-lplain"]).exits(31);
    sandbox.write("script", "GROUP ( libplain.a )").build_and_run(&["main.ssa", "script"]).exits(31);
    sandbox.run("readelf", &["-d", "a.out"]).mentions("no dynamic section");
}

#[test]
fn an_archive_may_be_in_bsd_form() {
    let sandbox = with_members();
    let mut archive = b"!<arch>\n".to_vec();
    for name in MEMBERS {
        let body = [name.as_bytes(), &sandbox.read(name)].concat();
        archive
            .extend(format!("#1/{:<13}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", name.len(), 0, 0, 0, 644, body.len()).bytes());
        archive.extend(body);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    sandbox.write("bsd.a", archive).build_and_run(&["main.ssa", "bsd.a"]).exits(31).prints("native");
}

#[test]
fn a_member_that_cannot_be_read_is_reported_with_its_place() {
    let sandbox = Sandbox::new();
    sandbox.write("main.ssa", export("main", 0, &["good"])).write("good.ssa", export("good", 6, &[]));
    sandbox.write("bad.ssa", "\nnonsense\n").run("ar", &["rc", "lib.a", "bad.ssa", "good.ssa"]).succeeds();
    sandbox.elfsmith(&["build", "main.ssa", "lib.a"]).succeeds().complains("warning").complains("lib.a(bad.ssa):2:1");
    sandbox.run("./a.out", &[]).exits(6);
}

#[test]
fn link_takes_the_needed_members_or_all_of_a_lone_archive() {
    let sandbox = with_members();
    sandbox.write("spare.ssa", export("spare", 0, &[]));
    sandbox.run("ar", &["rc", "lib.a", LONG_NAME, "llvm.ll", "spare.ssa"]).succeeds();
    sandbox.elfsmith(&["link", "lib.a"]).succeeds().mentions("$spare");
    let merged = sandbox.elfsmith(&["link", "main.ssa", "lib.a"]).succeeds().stdout;
    assert!(!merged.contains("$spare"));
    sandbox.write("all.ssa", merged).build_and_run(&["all.ssa", "native.o", "last.ssa"]).exits(31);
    sandbox.elfsmith(&["link", "main.ssa", "native.o"]).exits(1).complains("native.o is machine code");
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let sandbox = Sandbox::new();
    let chain = |first: u32| (first..first + 3000).map(|n| export(&format!("f{n}"), n % 2, &[&format!("f{}", n + 1)]));
    sandbox.write("a.ssa", chain(0).collect::<String>()).write("b.ssa", chain(3000).collect::<String>());
    sandbox.write("main.ssa", export("main", 0, &["f0"]) + &export("f6000", 0, &[]));
    let outputs = ["-j1", "-j4"].map(|threads| {
        sandbox.elfsmith_with_budgets("tiny", &["build", "-O2", "a.ssa", "b.ssa", "main.ssa", threads]).succeeds();
        sandbox.run("./a.out", &[]).exits(3000 % 256);
        sandbox.read("a.out")
    });
    assert!(outputs[0] == outputs[1]);
}

#[test]
fn the_helpers_that_c_compilers_call_need_no_flag() {
    let sandbox = Sandbox::new();
    compile_c(
        &sandbox,
        "wide.o",
        "__int128 a = (__int128)21 << 70, b = (__int128)1 << 70; int main() { return a / b; }",
    );
    sandbox.run("nm", &["wide.o"]).mentions("U __divti3");
    sandbox.build_and_run(&["wide.o"]).exits(21);
}

#[test]
fn an_undefined_name_comes_with_advice() {
    let sandbox = Sandbox::new();
    let function = |linkage, name, body: &str| format!("{linkage} function ${name}() {{\n@start\n{body}\nret\n}}\n");
    sandbox.write("other.ssa", function("", "secret", "") + &function("export", "shared", ""));
    for (name, advice) in [
        ("sin", "add `-lm`"),
        ("secret", "write `export`"),
        ("helpr", "did you mean `helper`?"),
        ("shard", "did you mean `shared`?"),
        ("prinntf", "did you mean `printf`?"),
        ("rtl_prnt", "did you mean `rtl_print`?"),
    ] {
        sandbox.write("a.ssa", function("", "helper", "") + &function("export", "main", &format!("call ${name}()")));
        sandbox.elfsmith(&["build", "a.ssa", "other.ssa"]).exits(1).complains(advice);
    }
}

#[test]
fn a_start_of_ones_own_cannot_ask_for_what_start_up_finds() {
    let start = "export function $_start() {\n@start\n%n =w call $rtl_argument_count()\ncall $rtl_exit(w %n)\nhlt\n}\n";
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", start).elfsmith(&["build", "a.ssa"]).exits(1).complains("`rtl_argument_count` needs");
    sandbox.write("a.ssa", start.replace("call $rtl_argument_count()", "copy 7")).build_and_run(&["a.ssa"]).exits(7);
}

/// The readers have a short cut for lines that are spaced as usual, and a carriage return keeps a line from it.
#[test]
fn line_ends_change_no_code() {
    let sandbox = Sandbox::new();
    let folders = ["tests/programs", "tests/llvm"].map(|folder| std::fs::read_dir(project_path(folder)).unwrap());
    let mut compared = 0;
    for path in folders.into_iter().flatten().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        let (text, name) = (std::fs::read_to_string(&path).unwrap(), path.file_name().unwrap().to_str().unwrap());
        let [plain, windows] = [text.clone(), text.replace('\n', "\r\n")].map(|text| {
            sandbox.write(name, text).elfsmith(&["build", name, "-c", "-o", "unit.o"]).succeeds();
            sandbox.read("unit.o")
        });
        assert!(plain == windows, "{name}");
        compared += 1;
    }
    assert!(compared > 50);
}
