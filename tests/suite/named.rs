//! `--rtl-libc=named`: each function against its syscall, and what an interposer sees.

use std::collections::BTreeSet;
use std::fmt::Write;

use syscalls::x86_64::Sysno;

use crate::support::{Finished, LEVELS, MUSL, Sandbox, project_path};

const NAMED: &str = "--rtl-libc=named";

/// Says `thunk ` before each call of libc's `syscall`, and `NAME ` before each of a few others.
const SPY: &str = r#"
    #define _GNU_SOURCE
    #include <dlfcn.h>
    typedef long function(long, long, long, long, long, long, long);
    #define SPY(name, word) long name(long a, long b, long c, long d, long e, long f, long g) { \
        ((function *)dlsym(RTLD_NEXT, "write"))(1, (long)word " ", sizeof word, 0, 0, 0, 0); \
        return ((function *)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f, g); }
    SPY(syscall, "thunk")
    #ifdef OTHERS
    SPY(getppid, "getppid") SPY(close, "close") SPY(clock_gettime, "clock_gettime")
    #endif
"#;

fn spied(sandbox: &Sandbox, flags: &[&str]) -> Finished {
    sandbox
        .write("spy.c", SPY)
        .run("cc", &[&["-w", "-shared", "-fPIC", "spy.c", "-o", "spy.so"], flags].concat())
        .succeeds();
    sandbox.finish(sandbox.command("./a.out", &[""; 0]).env("LD_PRELOAD", sandbox.path("spy.so"))).succeeds()
}

/// A line of `calls.txt`.
struct Call {
    line: &'static str,
    mark: char,
    is_guarded: bool,
    name: &'static str,
}

/// The calls, and a program that makes them with one kind of instruction and prints a line for each.
fn program(instruction: &str) -> (Vec<Call>, String) {
    let (mut calls, mut data) = (Vec::new(), String::new());
    let mut text =
        String::from("export function w $main() {\n@start\n%errno =l call $__errno_location()\nstorew 77, %errno\n");
    for line in include_str!("../named/calls.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if line.starts_with('\t') {
            _ = writeln!(text, "{line}");
            continue;
        }
        let (call, result) = line.split_once(" > ").unwrap_or((line, "%result"));
        let mut words = Vec::new();
        for (part, index) in call.split('"').zip(0..) {
            if index % 2 == 0 {
                words.extend(part.split_whitespace().map(String::from));
            } else {
                words.push(format!("$text{}", data.len()));
                _ = writeln!(data, "data $text{} = {{ b \"{part}\", b 0 }}", data.len());
            }
        }
        let (mark, name) = (line.chars().next().unwrap(), line.split(' ').nth(1).unwrap());
        words[1] = name.parse::<Sysno>().unwrap().id().to_string();
        let operands = words[1..].join(", ");
        _ = writeln!(text, "{result} =l {instruction} {operands}\n%shown =l copy {result}");
        if mark == '=' {
            _ = writeln!(text, "%raw =l syscall_raw {operands}\n%shown =l sub %shown, %raw");
        }
        _ = writeln!(text, "call $report(l %shown, w {})", u8::from(mark != '~'));
        calls.push(Call { line, mark, is_guarded: words[0].ends_with('!'), name });
    }
    let last = format!("%result =l {instruction} 59, $true, $arguments, $zeros\nret 1\n}}\n");
    (calls, text + &last + &data + "data $true = { b \"/bin/true\", b 0 }\ndata $arguments = { l $true, l 0 }\n")
}

fn built(instruction: &str, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let inputs = ["build", "--verify", "a.ssa", &project_path("tests/named/support.ssa")];
    sandbox.write("a.ssa", program(instruction).1).elfsmith(&[&inputs, flags].concat()).succeeds();
    sandbox
}

/// `thunk` is what the program prints before a call that a guard sends there.
#[track_caller]
fn assert_as_raw(named: &Finished, thunk: &str) {
    let calls = program("syscall").0;
    let raw = built("syscall_raw", &[]).run("./a.out", &[]).succeeds();
    assert_eq!([raw.stdout.lines().count(), named.stdout.lines().count()], [calls.len(); 2]);
    for (call, (raw, named)) in calls.iter().zip(raw.stdout.lines().zip(named.stdout.lines())) {
        assert!(call.mark == '?' || raw.starts_with('-') == (call.mark == '-'), "`{}` gives {raw}", call.line);
        assert_eq!(named, [if call.is_guarded { thunk } else { "" }, raw].concat(), "{}", call.line);
    }
}

#[test]
fn each_listed_call_is_tried_failing_and_succeeding() {
    let manual = include_str!("../../docs/kernel-boundary.md");
    let rows = manual
        .lines()
        .filter_map(|line| line.strip_prefix("| glibc and musl |").or(line.strip_prefix("| glibc only |")));
    let listed: BTreeSet<_> = rows.flat_map(|row| row.trim_matches([' ', '|']).split(", ")).collect();
    let calls = program("syscall").0;
    let untried = |is_wanted: fn(char) -> bool| {
        let names = listed.iter().filter(|&&name| !calls.iter().any(|call| call.name == name && is_wanted(call.mark)));
        names.copied().collect::<Vec<_>>().join(" ")
    };
    let never_fail = "alarm getegid geteuid getgid getpid getppid gettid getuid sched_yield umask";
    assert_eq!(untried(|mark| mark == '-'), never_fail);
    // The program ends with an execve that succeeds.
    assert_eq!(untried(|mark| mark != '-'), "execve pause");
}

#[test]
fn glibcs_functions_do_as_their_syscalls() {
    assert_as_raw(&spied(&built("syscall", &[NAMED]), &[]), "thunk ");
    assert_as_raw(&built("syscall", &[NAMED, "-O0", "-static"]).run("./a.out", &[]).succeeds(), "");
}

#[test]
#[ignore = "needs musl"]
fn musls_functions_do_as_their_syscalls() {
    for flags in [&[NAMED, MUSL][..], &[NAMED, MUSL, "-l:libc.a"]] {
        assert_as_raw(&built("syscall", flags).run("./a.out", &[]).succeeds(), "");
    }
}

/// Builds `main(l %count)` and some other definitions at each level, with `;` for a new line.
#[track_caller]
fn assert_seen(body: &str, others: &str, levels: &[&str], seen: &str) {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.ssa",
        format!("export function w $main(l %count) {{;@start;{body};ret 0;}};{others}").replace(';', "\n"),
    );
    for level in levels {
        sandbox.elfsmith(&["build", "--verify", NAMED, "a.ssa", level]).succeeds();
        sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).succeeds();
        spied(&sandbox, &["-DOTHERS"]).prints(seen);
    }
}

#[test]
fn the_runtime_goes_by_name() {
    assert_seen("call $rtl_clock(w 1);call $rtl_close(w 99)", "", &LEVELS, "clock_gettime close ");
}

#[test]
fn a_wrappers_numbers_count() {
    let wrapper = "function $ask(l %n, l %a) {;@start;%s =l alloc8 8;storel %n, %s;%m =l loadl %s;syscall %m, %a;ret;}";
    assert_seen(
        "call $ask(l 110, l 0);call $ask(l 3, l 99);call $ask(l 9999, l 0)",
        wrapper,
        &LEVELS,
        "getppid close thunk ",
    );
    let adder = "function $ask(l %n) {;@start;%n =l add %n, 100;syscall %n;ret;}";
    assert_seen("call $ask(l 10)", adder, &["-O2"], "getppid ");
}

#[test]
fn other_numbers_take_the_thunk() {
    assert_seen("%n =l add %count, 109;syscall %n;syscall 79, 0, 0", "", &LEVELS, "thunk thunk ");
}

#[test]
fn a_programs_own_function_is_not_taken_for_libcs() {
    assert_seen("syscall 3, 99", "export function $close() {;@start;hlt;}", &LEVELS, "thunk ");
    assert_seen(
        "syscall 3, 99;jnz %count, @done, @own;@own;call $close();@done",
        "function $close() {;@start;hlt;}",
        &LEVELS,
        "close ",
    );
}

#[test]
fn an_object_goes_by_name_under_any_linker() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.ssa",
        "export function w $main() {\n@start\nsyscall 110\nsyscall 186\ncall $rtl_clock(w 1)\nret 0\n}",
    );
    sandbox.elfsmith(&["build", "-c", NAMED, "a.ssa"]).succeeds();
    sandbox.run("cc", &["a.o"]).succeeds();
    spied(&sandbox, &["-DOTHERS"]).prints("getppid clock_gettime ");
    sandbox.elfsmith(&["build", "a.o"]).succeeds();
    spied(&sandbox, &["-DOTHERS"]).prints("getppid clock_gettime ");
}

#[test]
fn a_cancelled_thread_gets_through_a_syscall() {
    let text = "export function w $main() {;@start;%self =l call $pthread_self();call $pthread_cancel(l %self)
        syscall 1, 1, $text, 5;call $_exit(w 0);ret 1;};data $text = { b \"still\" }";
    Sandbox::new().write("a.ssa", text.replace(';', "\n")).build_and_run(&[NAMED, "a.ssa"]).succeeds().prints("still");
}

#[test]
#[ignore = "needs fakeroot"]
fn fakeroot_fakes_a_chown() {
    let sandbox = Sandbox::new();
    let text = "export function w $main() {;@start;%r =w syscall 92, $path, 1234, 5678;ret %r;};data $path = { b \"file\", b 0 }";
    sandbox.write("a.ssa", text.replace(';', "\n")).write("file", "").elfsmith(&["build", NAMED, "a.ssa"]).succeeds();
    // Unless told not to, fakeroot also tries the real call, which root may make.
    let script = "FAKEROOTDONTTRYCHOWN=1 ./a.out && stat -c %u:%g file";
    sandbox.run("fakeroot", &["sh", "-c", script]).succeeds().prints("1234:5678\n");
    assert_ne!(sandbox.run("stat", &["-c", "%u:%g", "file"]).succeeds().stdout, "1234:5678\n");
}

#[test]
fn a_static_libc_is_called_by_name_too() {
    let sandbox = Sandbox::new();
    let ask = "function $ask(l %n) {;@start;syscall %n;ret;}";
    sandbox.write(
        "a.ssa",
        format!("export function w $main() {{;@start;call $ask(l 110);syscall 186;ret 0;}};{ask}").replace(';', "\n"),
    );
    sandbox.build_and_run(&[NAMED, "-static", "a.ssa"]).succeeds();
    sandbox.run("nm", &["a.out"]).succeeds().mentions(" getppid\n").mentions(" gettid\n");
}

#[test]
fn a_link_names_the_code_that_enters_the_kernel_itself() {
    let sandbox = Sandbox::new();
    let function = |name: &str| format!(".section .text.{name}; .globl {name}; {name}: mov $39, %eax; syscall; ret\n");
    sandbox.write("own.s", function("used") + &function("dropped")).run("as", &["own.s", "-o", "own.o"]).succeeds();
    sandbox
        .write("raw.ssa", "export function $asked() {\n@start\nsyscall_raw 39\nret\n}")
        .elfsmith(&["build", "-c", "--rtl-libc", "raw.ssa"])
        .succeeds();
    let main =
        |more| format!("export function w $main() {{\n@start\ncall $asked()\nsyscall_raw 39\n{more}\nret 0\n}}\n");
    sandbox
        .write("quiet.ssa", main(""))
        .write("a.ssa", main("call $used()\ncall $bytes()") + "section \".text\" data $bytes = { b 15 5 195 }");
    for mode in ["--rtl-libc", NAMED] {
        let built = sandbox.elfsmith(&["build", mode, "a.ssa", "own.o", "raw.o"]).succeeds();
        let warning = built.complains("in own.o: used\n").complains("in a.ssa: bytes\n").stderr;
        assert!(!warning.contains("raw.o") && !warning.contains("main"), "{warning}");
        assert_eq!(sandbox.elfsmith(&["build", mode, "-static", "quiet.ssa", "own.o", "raw.o"]).succeeds().stderr, "");
    }
}
