//! Looking inside a build, and the manual page.

use crate::support::Sandbox;

const PROGRAM: &str = r#"
function w $"odd \"&\\name"(w %n) {
@start
	jnz %n, @triple, @done
@triple
	%n =w mul %n, 12345
@done
	ret %n
}
export function w $main(w %count) {
@start
	%r =w call $"odd \"&\\name"(w %count)
	%r =w and %r, 63
	ret %r
}
"#;

const ODD: &str = "odd \"&\\name";

/// What the build prints. The program must still be right.
fn dump(flags: &[&str]) -> String {
    let sandbox = Sandbox::new();
    let built = sandbox.write("a.ssa", PROGRAM).elfsmith(&[&["build", "a.ssa"], flags].concat()).succeeds();
    sandbox.run("./a.out", &[]).exits(12345 & 63);
    built.stderr
}

#[test]
fn one_function_is_shown_after_any_pass_and_as_machine_code() {
    let shown = dump(&["--dump-after", "read,simplify,allocate,generate", "--dump-function", ODD]);
    let parts: Vec<_> = shown.split("# after ").skip(1).collect();
    assert_eq!(parts.len(), 4, "{shown}");
    for (part, words) in parts.into_iter().zip(["storew", "phi", "=rdi", "imull $12345"]) {
        assert!(part.contains(words) && part.contains("12345") && !part.contains("main"), "{part}");
    }
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", PROGRAM);
    sandbox.elfsmith(&["build", "a.ssa", "--dump-after=read", "--dump-function=mian"]).exits(1).complains("`main`?");
}

#[test]
#[ignore = "needs Graphviz"]
fn control_flow_is_a_graph() {
    let sandbox = Sandbox::new();
    sandbox.write("flow.dot", dump(&["--dump-after", "read", "--dump-function", ODD, "--dump-dot"]));
    let plain = sandbox.run("dot", &["-Tplain", "flow.dot"]).succeeds().stdout;
    let count = |word| plain.lines().filter(|line| line.starts_with(word)).count();
    assert_eq!((count("node"), count("edge")), (3, 3), "{plain}");
    sandbox.run("dot", &["-Tsvg", "flow.dot"]).mentions("mul %v").mentions(r"odd \&quot;&amp;\\name");
}

#[test]
fn verifying_warns_of_a_call_that_disagrees_with_its_callee() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", PROGRAM.replace("(w %count)\n\t%r", "(w %count, d d_1)\n\t%r"));
    assert_eq!(sandbox.elfsmith(&["build", "a.ssa"]).succeeds().stderr, "");
    sandbox
        .elfsmith(&["build", "a.ssa", "--verify"])
        .succeeds()
        .complains("arguments is 2, not 1")
        .complains("a.ssa:12:");
}

#[test]
#[ignore = "needs groff"]
fn the_manual_page_has_each_command_and_its_flags() {
    let sandbox = Sandbox::new();
    sandbox.write("elfsmith.1", sandbox.elfsmith(&["man"]).succeeds().stdout);
    let page = sandbox.run("groff", &["-man", "-Tascii", "-P-cbou", "-rLL=200n", "-ww", "elfsmith.1"]).succeeds();
    assert_eq!(page.stderr, "");
    for words in ["elfsmith build", "--rtl-libc", "elfsmith run", "--preload", "--seccomp", "EXIT STATUS"] {
        assert!(page.stdout.contains(words), "{words}\n{}", page.stdout);
    }
}
