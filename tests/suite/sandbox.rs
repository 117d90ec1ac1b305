//! Seccomp profiles and `--confine`: they allow all that a program does, and little else.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::programs::check_all;
use crate::support::{LEVELS, MUSL, Sandbox, project_path};

const SIGSYS: i32 = 31;

/// Installs the filter in its first argument, and runs the rest.
const LAUNCHER: &str = r#"
    #include <fcntl.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <unistd.h>
    int main(int count, char **arguments) {
        static struct sock_filter filter[4096];
        struct sock_fprog program = { read(open(arguments[1], O_RDONLY), filter, sizeof filter) / 8, filter };
        if (!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) && !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
            execv(arguments[2], arguments + 2);
        return 99;
    }
"#;

/// Threads, a cancelled one too, streams, and a call that libc repeats on every thread.
const ORDINARY: &str = r#"
    #include <pthread.h>
    #include <stdio.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    static void *idle(void *name) { fclose(fopen(name, "r")); for (;;) pause(); }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, 0, idle, "/dev/null");
        if (setgid(getgid()) || pthread_cancel(thread) || pthread_join(thread, 0)) return 1;
        return getchar() != EOF || printf("%d\n", syscall(SYS_getppid) > 0) < 0;
    }
"#;

fn with_launcher() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("launch.c", LAUNCHER).run("cc", &["launch.c", "-o", "launch"]).succeeds();
    sandbox
}

/// `body` is that of `main(w %count)`, with `;` for a new line.
fn program(body: &str) -> String {
    format!("export function w $main(w %count) {{;@start;{body};ret 0;}};").replace(';', "\n")
}

fn write_filter(sandbox: &Sandbox, arguments: &[&str]) {
    let mut command = sandbox.command(crate::support::ELFSMITH, &[&["reach", "--seccomp=bpf"], arguments].concat());
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    sandbox.write("filter", output.stdout);
}

fn allowed(sandbox: &Sandbox, arguments: &[&str]) -> BTreeSet<String> {
    let profile = sandbox.elfsmith(&[&["reach", "--seccomp=oci"], arguments].concat()).succeeds().stdout;
    serde_json::from_value(serde_json::from_str::<Value>(&profile).unwrap()["syscalls"][0]["names"].take()).unwrap()
}

#[test]
fn each_format_has_the_same_calls() {
    let sandbox = Sandbox::new();
    sandbox.write("a.ssa", program("syscall 110;syscall 35, 0, 0"));
    let oci = sandbox.elfsmith(&["reach", "a.ssa", "--seccomp", "oci"]).succeeds();
    let names = ["execve", "exit_group", "getppid", "nanosleep", "restart_syscall"];
    let profile: Value = serde_json::from_str(&oci.stdout).unwrap();
    assert_eq!((&profile["defaultAction"], &*oci.stderr), (&json!("SCMP_ACT_KILL_PROCESS"), ""));
    assert_eq!(profile["syscalls"][0], json!({ "names": names, "action": "SCMP_ACT_ALLOW" }));
    assert_eq!(profile["syscalls"][1]["action"], "SCMP_ACT_LOG");
    let part = sandbox.elfsmith(&["reach", "a.ssa", "--seccomp", "oci", "--from", "main"]).succeeds().stdout;
    assert!(part.contains("getppid") && !part.contains("execve") && !part.contains("SCMP_ACT_LOG"), "{part}");
    let unit = format!("[Service]\nSystemCallArchitectures=native\nSystemCallFilter={}\n", names.join(" "));
    sandbox.elfsmith(&["reach", "a.ssa", "--seccomp", "systemd"]).succeeds().prints(&unit);
    sandbox.elfsmith(&["reach", "a.ssa", "--seccomp", "oci", "--deny", "getppid"]).exits(1).prints("");
}

#[test]
fn an_unknown_number_needs_naming() {
    let sandbox = with_launcher();
    sandbox
        .write("a.ssa", program("%n =l extsw %count;%n =l add %n, 109;syscall %n"))
        .elfsmith(&["build", "a.ssa"])
        .succeeds();
    sandbox.elfsmith(&["reach", "a.out", "--seccomp=oci"]).exits(1).prints("").complains("main").complains("--allow");
    sandbox.elfsmith(&["reach", "a.out", "--seccomp=oci", "--allow", "getpipd"]).exits(2);
    write_filter(&sandbox, &["a.out", "--allow", "getppid,112,113"]);
    for count in 1..=5 {
        let ran = sandbox.run("./launch", &[&["filter", "a.out"][..], &vec![""; count - 1]].concat());
        _ = if [2, 5].contains(&count) { ran.dies_of(SIGSYS) } else { ran.succeeds() };
    }
}

fn check_ordinary(compiler: &str, flags: &[&str]) {
    let sandbox = with_launcher();
    sandbox.write("a.c", ORDINARY).run(compiler, &[&["a.c", "-O2", "-pthread"], flags].concat()).succeeds();
    let names = allowed(&sandbox, &["a.out"]);
    assert!(names.len() < 100 && !names.contains("ptrace") && !names.contains("unlink"), "{names:?}");
    write_filter(&sandbox, &["a.out"]);
    sandbox.run("./launch", &["filter", "a.out"]).succeeds().prints("1\n");
}

#[test]
fn a_stripped_glibc_program_runs_under_its_filter() {
    check_ordinary("cc", &["-s"]);
    check_ordinary("cc", &["-s", "-static"]);
}

#[test]
#[ignore = "needs musl"]
fn a_stripped_musl_program_runs_under_its_filter() {
    check_ordinary("musl-gcc", &["-s"]);
    check_ordinary("musl-gcc", &["-s", "-static"]);
}

/// With each test program: `reach` lists all that strace sees, and each entry that `scan` finds in a program without
/// libc, where the linker has left nothing that cannot run.
fn check_coverage(flags: &[&str]) {
    let files = fs::read_dir(project_path("tests/programs")).unwrap().map(|entry| entry.unwrap().path());
    for path in files.filter(|path| path.is_file()) {
        let (text, expect) = (fs::read_to_string(&path).unwrap(), project_path("tests/programs/support/expect.ssa"));
        let own = text.lines().filter_map(|line| line.strip_prefix("# flags: ")).flat_map(str::split_whitespace);
        let arguments: Vec<_> =
            [path.to_str().unwrap(), &expect].into_iter().chain(own).chain(flags.iter().copied()).collect();
        let sandbox = Sandbox::new();
        let json =
            |command: &[&str]| serde_json::from_str::<Value>(&sandbox.elfsmith(command).succeeds().stdout).unwrap();
        let reached = json(&[&["reach", "--json", "--from", "_start"], &arguments[..]].concat());
        if reached["any_syscall"] == true {
            assert!(text.contains("syscall %"), "{path:?} {flags:?} has only constant numbers");
            continue;
        }

        sandbox.elfsmith(&[&["build"], &arguments[..]].concat()).succeeds();
        // What another program does once it has been started is not this one's doing.
        sandbox.run("strace", &["--follow-forks", "--detach-on=execve", "-qq", "-o", "trace", "./a.out"]);
        let trace = String::from_utf8_lossy(&sandbox.read("trace")).into_owned();
        let calls = trace.lines().skip(1).filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
        let mut made: BTreeSet<_> =
            calls.map(|(name, _)| name).filter(|name| *name != "restart_syscall").map(String::from).collect();
        assert!(!made.is_empty() || text.contains("# dies"), "{path:?}: {trace}");
        let scanned = json(&["scan", "--json", "a.out"]);
        let sites = scanned["files"][0]["sites"].as_array().unwrap().iter();
        made.extend(
            sites.flat_map(|site| site["syscalls"].as_array().unwrap()).map(|name| name.as_str().unwrap().into()),
        );

        let listed = |name: &String| match name.strip_prefix("syscall_0x") {
            Some(digits) => format!("syscall_{}", u64::from_str_radix(digits, 16).unwrap() as u32),
            None => name.clone(),
        };
        made.retain(|name| !reached["syscalls"].as_array().unwrap().contains(&listed(name).into()));
        assert!(made.is_empty(), "{path:?} {flags:?}: reach omits {made:?}");
    }
}

#[test]
#[ignore = "needs strace"]
fn reach_covers_every_program_raw() {
    check_coverage(&["-O0"]);
    check_coverage(&["-O2", "--pie", "-s"]);
}

#[test]
#[ignore = "needs strace"]
fn reach_covers_every_program_through_libc() {
    check_coverage(&["-O1", "--rtl-libc=named"]);
}

#[test]
fn confined_programs_run_as_before() {
    for prefix in ["runtime_heap", "runtime_thread", "runtime_signals", "runtime_files", "runtime_init"] {
        check_all(prefix, &["--confine", "-O2"]);
    }
}

/// Runs some bytes of machine code that no analysis of the file can see.
fn stray(code: u64) -> String {
    format!("%page =l syscall 9, 0, 4096, 7, 34, -1, 0;storel {code}, %page;call %page()")
}

#[test]
fn the_filter_kills_on_anything_else() {
    let by_syscall = |number: u64| stray(0xc3_05_0f << 40 | number << 8 | 0xb8);
    let by_int_80 = |number: u64| stray(0xc3_80_cd << 40 | number << 8 | 0xb8);
    let sandbox = Sandbox::new();
    let run = |body: &str, flags: &[&str]| {
        sandbox
            .write("a.ssa", program(&format!("syscall 24;{body}")))
            .build_and_run(&[&["a.ssa", "--confine"], flags].concat())
    };
    for flags in LEVELS.map(|level| vec![level]).into_iter().chain([vec!["--pie", "-s"], vec!["-g"]]) {
        run(&by_syscall(24), &flags).succeeds();
        run(&by_syscall(110), &flags).dies_of(SIGSYS);
    }
    // The installer's own calls, and an allowed number under x32.
    for number in [157, 317, 1, 1 << 30 | 24] {
        run(&by_syscall(number), &[]).dies_of(SIGSYS);
    }
    // A kernel without the 32-bit entry faults instead. 24 is i386's getuid.
    assert!(run(&by_int_80(24), &[]).status.code().is_none());
}

#[test]
fn the_filter_covers_constructors_and_threads() {
    let function = format!("function $stray() {{;@start;{};ret;}};", stray(0xc3050f0000006eb8)).replace(';', "\n");
    let first = "section \".preinit_array\" data $first = { l $stray }";
    for text in [program("") + first, program("%thread =l call $rtl_spawn(l $stray, l 0);call $rtl_join(l %thread)")] {
        let sandbox = Sandbox::new();
        sandbox.write("a.ssa", function.clone() + &text).build_and_run(&["a.ssa"]).succeeds();
        sandbox.build_and_run(&["a.ssa", "--confine"]).dies_of(SIGSYS);
    }
}

#[test]
fn a_program_that_cannot_install_its_filter_does_not_run() {
    let sandbox = with_launcher();
    sandbox
        .write("a.ssa", program("call $rtl_print_int(l 1)"))
        .build_and_run(&["a.ssa", "--confine"])
        .succeeds()
        .prints("1");
    let instruction =
        |code: u16, skips: [u8; 2], value: u32| [&code.to_le_bytes()[..], &skips, &value.to_le_bytes()].concat();
    // Load the number; seccomp fails with ENOSYS; all else is allowed.
    let filter = [(0x20, [0, 0], 0), (0x15, [0, 1], 317), (6, [0, 0], 0x5_0026), (6, [0, 0], 0x7fff_0000)];
    sandbox.write("filter", filter.map(|(code, skips, value)| instruction(code, skips, value)).concat());
    sandbox.run("./launch", &["filter", "a.out"]).exits(127).prints("").complains("cannot install the seccomp filter");
}

#[test]
fn what_cannot_be_confined_is_refused() {
    let refuses = |body: &str, flags: &[&str], reason: &str| {
        let sandbox = Sandbox::new();
        let arguments = [&["build", "a.ssa", "--confine", "-o", "out"], flags].concat();
        sandbox
            .write("a.ssa", program(body))
            .elfsmith(&arguments)
            .exits(1)
            .complains("cannot confine")
            .complains(reason);
        assert!(!sandbox.path("out").exists());
    };
    refuses("call $getpid()", &[], "it is dynamic");
    refuses("call $rtl_exec(l 0, l 0)", &[], "calls rtl_exec");
    refuses("%n =l extsw %count;syscall %n", &[], "any syscall");
    refuses("", &["-c"], "only an executable");
    refuses("", &["--shared"], "only an executable");
}

#[test]
#[ignore = "needs musl"]
fn a_program_with_a_static_libc_can_be_confined() {
    for mode in ["--rtl-libc", "--rtl-libc=named"] {
        check_all("runtime_thread", &["--confine", mode, MUSL, "-l:libc.a"]);
    }
}

#[test]
fn the_linker_confines_a_c_program() {
    let sandbox = Sandbox::new();
    let text = "#include <stdio.h>\n#include <sys/mman.h>\nint main(int count) { long *page = mmap(0, 8, 7, 34, -1, 0);
        *page = 0xc3050f0000006eb8; if (count > 1) ((void (*)(void))page)(); return puts(\"held\") < 0; }";
    fs::create_dir(sandbox.path("bin"))
        .and_then(|()| std::os::unix::fs::symlink(crate::support::ELFSMITH, sandbox.path("bin/ld")))
        .unwrap();
    sandbox.write("a.c", text).run("cc", &["-Bbin", "-static", "-Wl,--confine", "a.c"]).succeeds();
    sandbox.run("./a.out", &[]).succeeds().prints("held\n");
    sandbox.run("./a.out", &["stray"]).dies_of(SIGSYS);
}

#[test]
fn a_member_that_cannot_be_read_fails_an_audit() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.ssa", program("call $helper()"))
        .write("b.ssa", "export function $helper() {\n@start\nnonsense\nret\n}");
    sandbox.run("ar", &["rc", "lib.a", "b.ssa"]).succeeds();
    sandbox.elfsmith(&["reach", "a.ssa", "lib.a", "--deny", "getpid"]).exits(1).prints("").complains("lib.a(b.ssa)");
}

#[test]
fn a_program_that_loads_code_cannot_be_confined() {
    for function in ["dlopen", "getpwnam"] {
        let text = format!("export function w $main() {{\n@start\ncall ${function}(l 0, w 1)\nret 0\n}}");
        let refused = Sandbox::new().write("a.ssa", text).elfsmith(&["build", "-static", "--confine", "a.ssa"]);
        refused.exits(1).complains("it can load code");
    }
}
