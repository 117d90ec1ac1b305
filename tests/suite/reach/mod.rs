//! `elfsmith reach`: its reports and exit statuses.

mod il;
mod linked;
mod objects;

use serde_json::{Value, json};

use crate::support::Sandbox;

const PROGRAM: &str = r#"
data $handlers = { l $greet }
data $text = { b "hi", b 0 }
function $greet() {
@start
	syscall 1, 1, $text, 2
	ret
}
function $unused() {
@start
	syscall 59, 0, 0, 0
	ret
}
export function w $main() {
@start
	%handler =l loadl $handlers
	call %handler()
	%root =d call $cbrt(d d_8)
	call $puts(l $text)
	call $elsewhere()
	ret 0
}
"#;

fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_str(&sandbox.elfsmith(&[&["reach", "--json"], arguments].concat()).succeeds().stdout).unwrap()
}

/// The syscalls in order of name, and then `any` if a number is unknown.
fn syscalls(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let report = report(sandbox, arguments);
    let names = report["syscalls"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    names.chain((report["any_syscall"] == true).then_some("any")).collect::<Vec<_>>().join(" ")
}

fn with(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", text);
    sandbox
}

#[test]
fn lists_syscalls_and_imports_by_library() {
    insta::assert_snapshot!(with(PROGRAM).elfsmith(&["reach", "a.ssa", "-lm"]).succeeds().stdout, @r"
    from main

    syscalls:
      write

    imports that no library given defines:
      elsewhere

    imports from libc.so.6:
      puts

    imports from libm.so.6:
      cbrt

    Imported code is not looked into: it can make syscalls that are not listed here.
    ");
}

#[test]
fn explains_a_path() {
    let sandbox = with(PROGRAM);
    insta::assert_snapshot!(sandbox.elfsmith(&["reach", "a.ssa", "--why", "write"]).succeeds().stdout, @r"
    main  (a.ssa)
      holds the address of handlers  (a.ssa)
      holds the address of greet  (a.ssa)
      makes the syscall write
    ");
    sandbox.elfsmith(&["reach", "a.ssa", "--why", "execve"]).succeeds().mentions("execve is not reached");
    sandbox.elfsmith(&["reach", "a.ssa", "--why", "puts"]).succeeds().mentions("calls puts  (libc.so.6)");
}

#[test]
fn starts_from_each_symbol_given() {
    let sandbox = with(PROGRAM);
    assert_eq!(syscalls(&sandbox, &["a.ssa", "--from", "unused"]), "execve");
    assert_eq!(syscalls(&sandbox, &["a.ssa", "--from", "unused", "--from", "handlers"]), "execve write");
    sandbox.elfsmith(&["reach", "a.ssa", "--from", "absent"]).exits(1).prints("").complains("no `absent`");
    sandbox.elfsmith(&["reach", "a.ssa", "--from", "puts"]).exits(1).complains("not looked into");
}

#[test]
fn denies_syscalls_imports_and_functions() {
    let sandbox = with(PROGRAM);
    for name in ["write", "puts", "greet"] {
        sandbox
            .elfsmith(&["reach", "a.ssa", "--deny", "execve", "--deny", name])
            .exits(1)
            .complains(name)
            .complains("main");
    }
    sandbox.elfsmith(&["reach", "a.ssa", "--deny", "execve", "--deny", "system", "--deny", "unused"]).succeeds();
    sandbox.elfsmith(&["reach", "a.ssa", "--from", "greet", "--deny", "system"]).succeeds();
    for flag in ["--deny", "--why"] {
        sandbox
            .elfsmith(&["reach", "a.ssa", flag, "exceve"])
            .exits(2)
            .prints("")
            .complains("`exceve` is not a syscall");
    }
}

#[test]
fn an_unknown_number_fails_every_denied_syscall() {
    let sandbox = with("export function w $main(l %count) {\n@start\nsyscall %count\nret 0\n}");
    sandbox.elfsmith(&["reach", "a.ssa"]).succeeds().mentions("any syscall: the number is unknown in main");
    sandbox.elfsmith(&["reach", "a.ssa", "--deny", "reboot"]).exits(1).complains("can make any syscall");
    sandbox.elfsmith(&["reach", "a.ssa", "--deny", "system"]).succeeds();
}

#[test]
fn json_holds_everything() {
    let sandbox = with(PROGRAM);
    let output = sandbox
        .elfsmith(&["reach", "a.ssa", "--json", "--from", "handlers", "--why", "write", "--deny", "write"])
        .exits(1);
    let node = |name, kind, file: Option<&str>| json!({ "name": name, "kind": kind, "file": file });
    let edge = |from, to, kind| json!({ "from": from, "to": to, "kind": kind });
    let file = Some("a.ssa");
    let expected = json!({
        "syscalls": ["write"], "any_syscall": false, "imports": [], "open": [], "denied": ["write"], "why": [0, 1, 3], "roots": [0],
        "note": "Imported code is not looked into: it can make syscalls that are not listed here.",
        "nodes": [node("handlers", "data", file), node("greet", "function", file), node("text", "data", file), node("write", "syscall", None)],
        "edges": [edge(0, 1, "address"), edge(1, 2, "address"), edge(1, 3, "syscall")],
    });
    assert_eq!(serde_json::from_str::<Value>(&output.stdout).unwrap(), expected);
    assert_eq!(report(&sandbox, &["a.ssa"])["imports"][2], json!({ "name": "puts", "library": "libc.so.6" }));
}

const ODD_NAME: &str = "a\"]; n9 [x=\"\\N&lt;";

fn with_odd_name() -> Sandbox {
    let name = format!("$\"{}\"", ODD_NAME.replace('\\', "\\\\").replace('"', "\\\""));
    with(&format!(
        "function {name}() {{\n@start\nsyscall 39\nret\n}}\nexport function $main() {{\n@start\ncall {name}()\nret\n}}"
    ))
}

#[test]
fn names_stay_text() {
    let sandbox = with_odd_name();
    assert_eq!(report(&sandbox, &["a.ssa"])["nodes"][1]["name"], ODD_NAME);
    sandbox.elfsmith(&["reach", "a.ssa", "--dot"]).succeeds().mentions(r#"n1 [label="a\"]; n9 [x=\"\\N&amp;lt;"];"#);
}

#[test]
#[ignore = "needs graphviz"]
fn graphviz_draws_the_graph() {
    let sandbox = with_odd_name();
    sandbox.write("a.dot", sandbox.elfsmith(&["reach", "a.ssa", "--dot"]).succeeds().stdout);
    let drawing: Value = serde_json::from_str(&sandbox.run("dot", &["-Tjson", "a.dot"]).succeeds().stdout).unwrap();
    let text = |node: &Value| node["_ldraw_"].as_array().unwrap().last().unwrap()["text"].clone();
    assert_eq!(
        drawing["objects"].as_array().unwrap().iter().map(text).collect::<Vec<_>>(),
        ["main", ODD_NAME, "getpid"]
    );
}
