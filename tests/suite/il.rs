//! The IL reader: its errors, the forms of text that it takes, and inputs that are large in one direction.

use std::fmt::Write;
use std::fs;

use crate::support::{ELFSMITH, LEVELS, Sandbox, project_path};

/// The `file:line:column` of an error.
fn place(stderr: &str) -> &str {
    let line = stderr.lines().find_map(|line| line.trim_start().strip_prefix("--> "));
    line.unwrap_or_else(|| panic!("the error has no place:\n{stderr}"))
}

/// Each paragraph of a file in `tests/errors` must be refused, and in the same words with CRLF and a byte-order mark.
#[test]
fn each_mistake_is_explained_at_its_place() {
    insta::glob!("../errors", "*.ssa", |path| {
        let (sandbox, mut shown) = (Sandbox::new(), String::new());
        for case in fs::read_to_string(path).unwrap().split("\n\n").skip(1) {
            let case = format!("{}\n", case.trim_end());
            let [plain, windows] = [case.clone(), format!("\u{feff}{}", case.replace('\n', "\r\n"))].map(|text| {
                sandbox.write("a.ssa", text).elfsmith(&["build", "-c", "a.ssa"]).exits(1).prints("").stderr
            });
            assert!(place(&plain).starts_with("a.ssa:") && !sandbox.path("a.o").exists(), "{plain}");
            assert_eq!(plain, windows);
            writeln!(shown, "{plain}").unwrap();
        }
        insta::with_settings!({ snapshot_path => "../errors", prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!("errors", shown);
        });
    });
}

#[test]
fn the_first_error_is_the_same_for_any_number_of_threads() {
    let function = |index| {
        let target = if index % 1000 == 999 { "absent" } else { "end" };
        format!("export function $f{index}() {{\n@start\n\tjmp @{target}\n@end\n\tret\n}}\n")
    };
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", (0..8000).map(function).collect::<String>() + "nonsense");
    for threads in ["-j1", "-j4"] {
        assert_eq!(
            place(&sandbox.elfsmith_with_budgets("tiny", &["build", "-c", threads, "a.ssa"]).exits(1).stderr),
            "a.ssa:5997:6"
        );
    }
}

#[test]
fn line_ends_and_a_byte_order_mark_do_not_change_the_output() {
    let clean = fs::read_to_string(project_path("tests/programs/spellings.ssa")).unwrap();
    let expect = project_path("tests/programs/support/expect.ssa");
    let crlf = clean.replace('\n', "\r\n");
    let sandbox = Sandbox::new();
    let build = |text: &str| {
        sandbox.write("a.ssa", text).build_and_run(&["a.ssa", &expect, "-g"]).succeeds();
        sandbox.read("a.out")
    };
    let wanted = build(&clean);
    for text in [&crlf, crlf.trim_end(), clean.trim_end(), &format!("\u{feff}{crlf}"), &format!("{clean}# last")] {
        assert!(build(text) == wanted);
    }
}

#[test]
fn a_file_that_is_not_il_is_named_for_what_it_is() {
    let text = "# A comment.\nexport data $x = { w 1 }\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<u8>>();
    let marked = format!("\u{feff}{text}");
    let cases = [
        (utf16(&marked, u16::to_le_bytes), "UTF-16"),
        (utf16(&marked, u16::to_be_bytes), "UTF-16"),
        (utf16(text, u16::to_le_bytes), "UTF-16"),
        (utf16("# Only a comment.", u16::to_le_bytes), "UTF-16"),
        (utf16(text, u16::to_be_bytes), "UTF-16"),
        (marked.chars().flat_map(|character| u32::from(character).to_le_bytes()).collect(), "UTF-32"),
        (text.replace('\n', "\r").into(), "bare carriage return"),
        (b"\x1f\x8b\x08\x08compressed".to_vec(), "gzip"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".to_vec(), "a binary file"),
        (b"; Made by hand.\ndefine void @f() {".to_vec(), "LLVM IR"),
        (fs::read(ELFSMITH).unwrap(), "executable"),
    ];
    let sandbox = Sandbox::new();
    for (bytes, cause) in cases {
        sandbox.write("a.ssa", bytes).elfsmith(&["build", "-c", "a.ssa"]).exits(1).complains("a.ssa").complains(cause);
    }
}

/// Runs elfsmith on one thread with a stack of 512 KiB, half of it for an unoptimized clap, and 1 GiB of address space.
fn constrained(sandbox: &Sandbox, arguments: &[&str]) -> crate::support::Finished {
    let script = "ulimit -s 512 && ulimit -v 1048576 && exec \"$0\" \"$@\"";
    sandbox.run("sh", &[&["-c", script, ELFSMITH], arguments].concat())
}

#[test]
fn a_limit_is_refused_without_the_memory_that_it_asks_for() {
    let sandbox = Sandbox::new();
    for case in fs::read_to_string(project_path("tests/errors/limits.ssa")).unwrap().split("\n\n").skip(1) {
        sandbox.write("a.ssa", case);
        for level in LEVELS {
            constrained(&sandbox, &["build", "-c", "-j1", level, "a.ssa"]).exits(1).complains("a.ssa:");
        }
    }
}

#[test]
fn what_is_just_within_a_limit_compiles() {
    let text = "type :most = { b 1099511627776 }\nexport data $zeros = { z 1099511627776 }\n\
        export function $f(l %from) {\n@start\n\t%slot =l alloc16 1073000000\n\tblit %from, %slot, 1073000000\n\
        \t%aligned =l alloc4096 0\n\tblit %from, %aligned, 2147483647\n\tret\n}\n";
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", text);
    for level in LEVELS {
        constrained(&sandbox, &["build", "-c", "-j1", level, "a.ssa"]).succeeds();
        sandbox.run("nm", &["-S", "a.o"]).mentions("0000010000000000 B zeros");
    }
}

/// Each shape is a chain that a recursive walk would follow to its end. The other half leaves it under 90 bytes a link.
#[test]
fn nothing_recurses_on_the_size_of_the_input() {
    const LINKS: usize = 3000;
    let chain = |link: &dyn Fn(usize, usize) -> String| (0..LINKS).map(|n| link(n, n + 1)).collect::<String>();
    let main = |body: String| format!("export function w $main(w %v0) {{\n@start\n{body}\tret %r\n}}\n");
    let shapes = [
        "type :t0 = { w }\ndata $value = { w 1 }\n".to_owned()
            + &chain(&|n, next| format!("type :t{next} = {{ :t{n} }}\n"))
            + &format!("function w $f(:t{LINKS} %p) {{\n@start\n\t%r =w loadw %p\n\tret %r\n}}\n")
            + &main(format!("\t%r =w call $f(:t{LINKS} $value)\n")),
        chain(&|n, next| format!("alias $a{n} = $a{next}\ndata $d{n} = {{ l $d{next} }}\n"))
            + &format!("data $a{LINKS} = {{ w 1, l $d0 }}\ndata $d{LINKS} = {{ l 0 }}\n")
            + &main("\t%r =w loadw $a0\n".into()),
        chain(&|n, next| format!("function w $f{n}() {{\n@start\n\t%r =w call $f{next}()\n\tret %r\n}}\n"))
            + &format!("function w $f{LINKS}() {{\n@start\n\tret 1\n}}\n")
            + &main("\t%r =w call $f0()\n".into()),
        main(chain(&|n, next| format!("\t%v{next} =w mul %v{n}, %v0\n")) + &format!("\t%r =w copy %v{LINKS}\n")),
        main(
            "\t%r =w copy 1\n".to_owned()
                + &chain(&|n, next| format!("@b{n}\n\tjnz %v0, @b{next}, @c{n}\n@c{n}\n\t%r =w add %r, {n}\n"))
                + &format!("@b{LINKS}\n"),
        ),
        main(
            "\t%r =w copy %v0\n".to_owned()
                + &chain(&|n, _| format!("@in{n}\n\t%r =w mul %r, %v0\n"))
                + &chain(&|n, next| format!("\t%c =w cnew %r, 1\n\tjnz %c, @in{}, @out{n}\n@out{n}\n", LINKS - next)),
        ),
    ];
    let sandbox = Sandbox::new();
    for shape in shapes {
        sandbox.write("a.ssa", shape);
        constrained(&sandbox, &["link", "a.ssa"]).succeeds().mentions("$main");
        for level in LEVELS {
            constrained(&sandbox, &["build", "-j1", level, "a.ssa"]).succeeds();
            sandbox.run("./a.out", &[]).exits(1);
        }
    }
}

#[test]
fn a_huge_token_gets_a_short_message() {
    let long = "x".repeat(1 << 20);
    let body = |line: String| format!("function $f() {{\n@start\n\t{line}\n\tret\n}}\n");
    let cases = [
        long.clone(),
        "{".repeat(1 << 20),
        format!("data $x = {{ d d_{long} }}"),
        format!("data ${long} = {{ }}\ndata ${long} = {{ }}"),
        format!("type :t = {{ :{long} }}"),
        body(long.clone()),
        body(format!("{long}:")),
        body(format!("storew %{long}, 0")),
        body(format!("jmp @{long}\n@next")),
    ];
    let sandbox = Sandbox::new();
    for case in cases {
        let refused = sandbox.write("a.ssa", case).elfsmith(&["build", "-c", "a.ssa"]).exits(1).complains("a.ssa:");
        assert!(refused.stderr.len() < 4000, "{}", &refused.stderr[..200]);
    }
}

/// `link` prints what it reads, so this also holds the printer to each program's meaning.
#[test]
fn each_program_does_the_same_once_it_is_printed() {
    let expect = project_path("tests/programs/support/expect.ssa");
    let sandbox = Sandbox::new();
    for name in ["spellings", "additions", "aggregates_at_the_edges", "data_and_addresses", "fold_floats", "slots"] {
        let path = project_path(&format!("tests/programs/{name}.ssa"));
        let wanted = sandbox.build_and_run(&[&path, &expect]).succeeds().stdout;
        sandbox.elfsmith(&["link", &path, &expect, "-o", "printed.ssa"]).succeeds();
        sandbox.build_and_run(&["printed.ssa", "--verify"]).succeeds().prints(&wanted);
    }
}

#[test]
fn one_run_reports_several_errors_but_not_without_end() {
    let function = |index| format!("function $f{index}() {{\n@start\n\tjmp @absent{index}\n}}\n");
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", (0..3).map(function).collect::<String>() + "nonsense");
    let errors = |name| sandbox.elfsmith(&["build", "-c", name]).exits(1).stderr;
    let shown = errors("a.ssa");
    let places: Vec<_> = shown.split("\n\n").map(place).collect();
    assert_eq!(places, ["a.ssa:3:6", "a.ssa:7:6", "a.ssa:11:6", "a.ssa:13:1"]);

    sandbox.write("a.ssa", (0..100).map(function).collect::<String>());
    let shown = errors("a.ssa");
    assert!(shown.matches("undefined label").count() == 20 && shown.contains("more errors"), "{shown}");

    sandbox.write("a.ll", "define i32 @f() {\n ret i32 %a\n}\ndefine i32 @g() {\n ret i32 %b\n}\n");
    assert_eq!(errors("a.ll").split("\n\n").map(place).collect::<Vec<_>>(), ["a.ll:2:10", "a.ll:5:10"]);
}

#[test]
fn each_faulty_line_of_a_function_is_reported_once() {
    let text =
        "function $f() {\n@start\n\t%a =w ad 1, 2\n\t%b =w add %a\n\tjnz %b\n@next\n\t%c =w add %a, %b\n\trett\n}\n";
    let shown = Sandbox::new().write("a.ssa", text).elfsmith(&["build", "-c", "a.ssa"]).exits(1).stderr;
    assert_eq!(
        shown.split("\n\n").map(place).collect::<Vec<_>>(),
        ["a.ssa:3:8", "a.ssa:4:14", "a.ssa:5:8", "a.ssa:8:2"]
    );
}

#[test]
fn a_mistyped_name_gets_the_near_one() {
    let body = |lines: &str| format!("function $f(w %total) {{\n@start\n{lines}\n@finish\n\tret\n}}\n");
    for (name, text, near) in [
        ("a.ssa", body("storew %totl, 0"), "%total"),
        ("a.ssa", body("jmp @finsh"), "@finish"),
        ("a.ssa", "type :point = { w }\nfunction $f(:piont %p) {\n@start\nret\n}\n".into(), ":point"),
        ("a.ll", "define i32 @f(i32 %total) {\n ret i32 %totl\n}\n".into(), "%total"),
        ("a.ll", "@count = global ptr @cuont\n".into(), "@count"),
    ] {
        let advice = format!("did you mean `{near}`?");
        Sandbox::new().write(name, text).elfsmith(&["build", "-c", name]).exits(1).complains(&advice);
    }
}

#[test]
fn a_function_that_reads_below_its_arguments_keeps_its_frame() {
    let text = "type :nothing = align 1 { 0 }
        data $seen = { l 0 }
        function w $is_new_caller(:nothing %arguments) noinline {\n@start
            %below =l sub %arguments, 8\n%own =l loadl %below\n%earlier =l loadl $seen\nstorel %own, $seen
            jnz %earlier, @compare, @again
        @again\n%answer =w call $is_new_caller()\nret %answer
        @compare\n%differs =w cnel %own, %earlier\nret %differs\n}
        export function w $main() {\n@start\n%status =w call $is_new_caller()\nret %status\n}";
    Sandbox::new().write("a.ssa", text).build_and_run(&["a.ssa", "-O2"]).exits(1);
}
