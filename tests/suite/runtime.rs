//! The runtime in each setting that it can run in, and the line between a program and the kernel.
//! What its functions do is checked by the `runtime_` files of `tests/programs`.

use std::ops::Range;

use crate::debug_info::gdb;
use crate::programs::check_all;
use crate::support::{LEVELS, MODES, Sandbox};

const ECHO: &str = r#"
data $name = { b "GREETING", b 0 }
data $prefix = { b "GREET", b 0 }
data $bar = { b "|", b 0 }
export function w $main() {
@start
	%index =w copy 1
@next
	%text =l call $rtl_argument(w %index)
	%exists =w cnel %text, 0
	jnz %exists, @print, @done
@print
	call $rtl_print(l %text)
	call $rtl_print(l $bar)
	%index =w add %index, 1
	jmp @next
@done
	%value =l call $rtl_getenv(l $name)
	call $rtl_print(l %value)
	%absent =l call $rtl_getenv(l $prefix)
	call $rtl_print_int(l %absent)
	%count =w call $rtl_argument_count()
	ret %count
}
"#;

/// Uses a thread, a signal and the heap, and prints 10.
const BUSY: &str = r#"
data $seen = { l 0 }
function $on_signal(w %number) {
@start
	storew %number, $seen
	syscall 110
	ret
}
function l $work(l %size) {
@start
	%block =l call $rtl_alloc(l %size)
	%process =l syscall 39
	%thread =l syscall 186
	syscall 234, %process, %thread, 10
	call $rtl_free(l %block)
	%seen =l loadl $seen
	ret %seen
}
export function w $main() {
@start
	call $rtl_signal(w 10, l $on_signal)
	%thread =l call $rtl_spawn(l $work, l 100)
	%seen =l call $rtl_join(l %thread)
	call $rtl_print_int(l %seen)
	ret 0
}
"#;

fn main_with(body: &str) -> String {
    format!("export function w $main(w %argc) {{\n@start\n{body}\n\tret 0\n}}\n")
}

fn is_static(sandbox: &Sandbox) -> bool {
    !sandbox.run("readelf", &["-d", "a.out"]).succeeds().stdout.contains("NEEDED")
}

fn expect_echo(sandbox: &Sandbox) {
    let mut command = sandbox.command("./a.out", &["one", "", "three"]);
    sandbox.finish(command.env_clear().env("GREETING", "a=b")).exits(4).prints("one||three|a=b0");
}

#[test]
fn arguments_and_environment_arrive_however_the_program_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("echo.ssa", ECHO);
    for flags in [&[][..], &["--pie"], &["--rtl-libc"], &["--rtl-libc", "--no-pie"]] {
        sandbox.elfsmith(&[&["build", "echo.ssa"], flags].concat()).succeeds();
        expect_echo(&sandbox);
    }
    sandbox.elfsmith(&["build", "-c", "echo.ssa"]).succeeds();
    sandbox.run("cc", &["echo.o"]).succeeds();
    expect_echo(&sandbox);
    sandbox.elfsmith(&["build", "echo.o"]).succeeds();
    expect_echo(&sandbox);
}

#[test]
fn the_runtime_works_in_a_static_pie() {
    check_all("runtime_", &["--pie"]);
}

#[test]
#[ignore = "needs musl-tools"]
fn the_runtime_works_on_musl() {
    let musl = ["--rtl-libc", "-L/usr/lib/x86_64-linux-musl", "--dynamic-linker=/lib/ld-musl-x86_64.so.1"];
    check_all("runtime_", &musl);
    check_all("syscall_", &musl);
    ["runtime_", "syscall_"].iter().for_each(|prefix| check_all(prefix, &["--rtl-libc=named", musl[1]]));
    let sandbox = Sandbox::new();
    sandbox.write("busy.ssa", BUSY).build_and_run(&[&["busy.ssa"], &musl[..]].concat()).succeeds().prints("10");
    sandbox.run("readelf", &["-l", "a.out"]).mentions("ld-musl");
    sandbox.elfsmith(&["scan", "a.out", "--expect", "0"]).succeeds();
}

#[test]
fn glibc_needs_no_development_package() {
    let sandbox = Sandbox::new();
    let libc = sandbox.run("cc", &["-print-file-name=libc.so.6"]).succeeds().stdout;
    std::os::unix::fs::symlink(libc.trim(), sandbox.path("libc.so")).unwrap();
    let folder = format!("-L{}", sandbox.path("").display());
    check_all("libc_imports", &[&folder]);
    check_all("runtime_fork", &[&folder, "--rtl-libc"]);
}

#[test]
fn only_an_import_loads_libc() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.ssa", BUSY).build_and_run(&["busy.ssa", "-lm"]).succeeds().prints("10");
    assert!(is_static(&sandbox));
    let copy = "\t%to =l alloc8 8\n\t%size =l extsw %argc\n\tcall $memcpy(l %to, l $main, l %size)";
    sandbox.write("copy.ssa", main_with(copy)).build_and_run(&["copy.ssa"]).succeeds();
    assert!(is_static(&sandbox));
    sandbox
        .write("both.ssa", main_with(&format!("{copy}\n\tcall $getpid()")))
        .build_and_run(&["both.ssa", "-O0"])
        .succeeds();
    sandbox.run("nm", &["-D", "a.out"]).mentions("U memcpy");
}

#[test]
fn a_program_may_have_its_own_entry() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", "export function $_start() {\n@start\n\tcall $rtl_exit(w 7)\n\thlt\n}\n");
    sandbox.build_and_run(&["a.ssa"]).exits(7);
}

#[test]
fn objects_share_one_runtime_under_either_linker() {
    let sandbox = Sandbox::new();
    let recycle = "export function l $recycle() {\n@start\n\t%block =l call $rtl_alloc(l 50)\n\
        \tcall $rtl_free(l %block)\n\tsyscall 39\n\tret %block\n}\n";
    let main = "\t%old =l call $recycle()\n\t%new =l call $rtl_alloc(l 50)\n\t%same =l ceql %old, %new\n\
        \t%child =l call $rtl_fork()\n\tjnz %child, @parent, @done\n@parent\n\tcall $rtl_print_int(l %same)\n@done";
    sandbox.write("recycle.ssa", recycle).write("main.ssa", main_with(main));
    for mode in MODES {
        for unit in ["recycle.ssa", "main.ssa"] {
            sandbox.elfsmith(&[&["build", "-c", unit], mode].concat()).succeeds();
        }
        sandbox.run("cc", &["main.o", "recycle.o", "-o", "by_cc"]).succeeds();
        sandbox.run("./by_cc", &[]).succeeds().prints("1");
        sandbox.build_and_run(&["main.o", "recycle.o"]).succeeds().prints("1");
        assert_eq!(is_static(&sandbox), mode.is_empty());
        for program in ["a.out", "by_cc"] {
            sandbox.elfsmith(&["scan", program, "--expect", "0"]).exits(mode.is_empty().into());
            let symbols = sandbox.run("nm", &[program]).succeeds().stdout;
            assert_eq!(symbols.matches("__rtl_syscall").count(), mode.len());
        }
    }
}

#[test]
fn a_shared_library_has_a_private_runtime() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.ssa", BUSY.replace("$main", "$busy")).write("main.c", "int busy(void); int main() { busy(); }");
    for mode in MODES {
        sandbox.elfsmith(&[&["build", "--shared", "busy.ssa", "-o", "libbusy.so"], mode].concat()).succeeds();
        sandbox.run("cc", &["main.c", "./libbusy.so"]).succeeds();
        sandbox.run("./a.out", &[]).succeeds().prints("10");
        assert!(!sandbox.run("nm", &["-D", "libbusy.so"]).mentions("T busy").stdout.contains("rtl_"));
    }
}

#[test]
fn a_call_that_cannot_go_through_libc_is_refused_at_every_level() {
    let sandbox = Sandbox::new();
    for (number, name) in [(15, "rt_sigreturn"), (56, "clone"), (58, "vfork"), (435, "clone3")] {
        let direct = format!("\tsyscall {number}");
        let copied = format!("\t%w =w copy {number}\n\t%n =l extsw %w\n@next\n\tsyscall %n");
        let chosen =
            format!("\t%n =l copy 39\n\tjnz %argc, @other, @call\n@other\n\t%n =l copy {number}\n@call\n\tsyscall %n");
        for (body, level) in [direct, copied, chosen].iter().zip(LEVELS) {
            let place = format!("a.ssa:{}:2", body.lines().count() + 2);
            let refused = sandbox.write("a.ssa", main_with(body)).elfsmith(&["build", "--rtl-libc", level, "a.ssa"]);
            let message = format!("`syscall {number}` ({name}) cannot go through libc");
            refused.exits(1).complains(&message).complains(&place).complains("write `syscall_raw`");
            sandbox.elfsmith(&["build", level, "a.ssa"]).succeeds();
        }
    }
    sandbox.write("a.ssa", main_with("\tsyscall_raw 15")).elfsmith(&["build", "--rtl-libc", "a.ssa"]).succeeds();
}

#[test]
fn a_call_behind_the_back_of_a_loaded_libc_is_a_warning() {
    let sandbox = Sandbox::new();
    let warnings = |body: &str, flags: &[&str]| {
        let built = sandbox.write("a.ssa", main_with(body)).elfsmith(&[&["build", "a.ssa"], flags].concat());
        built.succeeds().stderr
    };
    assert_eq!(warnings("\tsyscall 12, 0", &[]), "");
    assert!(warnings("\tsyscall 12, 0", &["--rtl-libc"]).starts_with("warning: `syscall 12` (brk)"));
    assert!(warnings("\tcall $getpid()\n\tsyscall_raw 57", &[]).contains("call `rtl_fork`"));
    assert!(warnings("\tsyscall 158, 4098, 0", &["--rtl-libc"]).contains("arch_prctl"));
    assert_eq!(warnings("\tsyscall 158, 4099, 0", &["--rtl-libc"]), "", "ARCH_GET_FS is harmless");
}

#[test]
fn the_thunk_does_not_call_a_programs_own_syscall_function() {
    let sandbox = Sandbox::new();
    let wrapper = "function l $syscall(l %n) {\n@start\n\t%r =l syscall %n\n\tret %r\n}\n";
    let main = main_with("\tcall $syscall(l 39)");
    sandbox.write("a.ssa", format!("{wrapper}{main}")).build_and_run(&["a.ssa", "--rtl-libc"]).succeeds();
    sandbox.write("a.ssa", format!("export {wrapper}{main}"));
    sandbox.elfsmith(&["build", "a.ssa", "--rtl-libc"]).exits(1).complains("hides libc's definition");
}

#[test]
fn a_preloaded_library_sees_the_calls_only_through_libc() {
    let interposer = r#"
        #include <dlfcn.h>
        #include <stdio.h>
        long syscall(long number, long a, long b, long c, long d, long e, long f) {
            long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
            fprintf(stderr, "<%ld>", number);
            return real(number, a, b, c, d, e, f);
        }"#;
    let sandbox = Sandbox::new();
    sandbox.write("spy.c", interposer).write("busy.ssa", BUSY.replace("\tret 0", "\tcall $sched_yield()\n\tret 0"));
    sandbox.run("cc", &["-shared", "-fPIC", "-D_GNU_SOURCE", "spy.c", "-o", "spy.so"]).succeeds();
    for (mode, seen) in MODES.into_iter().zip(["", "<9><39><186><234><110><1>"]) {
        sandbox.elfsmith(&[&["build", "busy.ssa"], mode].concat()).succeeds();
        let ran = sandbox.finish(sandbox.command("./a.out", &[""; 0]).env("LD_PRELOAD", sandbox.path("spy.so")));
        assert_eq!(ran.succeeds().prints("10").stderr, seen);
    }
}

/// The addresses of the executable segment of a program that is linked at a fixed address.
fn code_addresses(sandbox: &Sandbox) -> Range<u64> {
    let headers = sandbox.run("readelf", &["-lW", "a.out"]).succeeds().stdout;
    let segment = headers.lines().find(|line| line.contains("LOAD") && line.contains("R E")).unwrap();
    let field = |index| u64::from_str_radix(&segment.split_whitespace().nth(index).unwrap()[2..], 16).unwrap();
    field(2)..field(2) + field(5)
}

#[test]
#[ignore = "needs strace"]
fn strace_sees_no_entry_from_the_program_only_through_libc() {
    let sandbox = Sandbox::new();
    sandbox.write("busy.ssa", BUSY);
    let [raw, through_libc] = MODES.map(|mode| {
        sandbox.elfsmith(&[&["build", "busy.ssa", "--no-pie"], mode].concat()).succeeds();
        sandbox.run("strace", &["-f", "-i", "-o", "trace", "./a.out"]).succeeds().prints("10");
        let trace = String::from_utf8(sandbox.read("trace")).unwrap();
        assert!(trace.contains("clone") && trace.contains("rt_sigreturn"), "{trace}");
        let code = code_addresses(&sandbox);
        let own_call = |line: &str| {
            let (address, rest) = line.split_once('[')?.1.split_once("] ")?;
            code.contains(&u64::from_str_radix(address, 16).ok()?).then_some(rest.split_once('(')?.0.to_owned())
        };
        trace.lines().filter_map(own_call).collect::<Vec<_>>()
    });
    for call in ["clone", "rt_sigaction", "rt_sigreturn", "mmap", "write", "exit_group"] {
        assert!(raw.iter().any(|seen| seen == call), "{call} is not among {raw:?}");
    }
    assert_eq!(through_libc, [""; 0]);
}

#[test]
#[ignore = "needs gdb"]
fn gdb_backtraces_from_a_signal_handler_into_the_thread() {
    let sandbox = Sandbox::new();
    for (mode, level) in MODES.into_iter().flat_map(|mode| LEVELS.map(|level| (mode, level))) {
        sandbox.write("busy.ssa", BUSY).build_and_run(&[&["busy.ssa", "-g", level], mode].concat()).prints("10");
        gdb(&sandbox, &["handle SIGUSR1 nostop", "break on_signal", "run", "backtrace"])
            .mentions("#1  <signal handler called>")
            .mentions(" work () at ");
    }
}
