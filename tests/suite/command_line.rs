//! The command line's manners.

use std::fs;

use crate::support::{ELFSMITH, Finished, Sandbox, project_path};

const HELLO: &str = "Hello, world!\n";

#[test]
fn a_wrong_call_exits_2() {
    let sandbox = Sandbox::new();
    sandbox.elfsmith(&[]).exits(2).complains("Usage:");
    sandbox.elfsmith(&["bild"]).exits(2).complains("bild");
}

#[test]
fn each_commands_help_starts_with_its_summary() {
    let sandbox = Sandbox::new();
    let help = sandbox.elfsmith(&["--help"]).succeeds().stdout;
    for name in ["build", "run", "scan", "reach", "link", "qbe", "completions", "man"] {
        let summary = help.lines().find_map(|line| line.strip_prefix(&format!("  {name} "))).unwrap().trim();
        assert_eq!(sandbox.elfsmith(&[name, "--help"]).succeeds().stdout.lines().next(), Some(summary));
    }
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().elfsmith(&["completions", shell]).succeeds().mentions("completions");
    }
}

fn with_hello() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("hello.ssa", fs::read(project_path("examples/hello.ssa")).unwrap());
    sandbox
}

/// Runs a shell command in which `$0` is elfsmith.
fn shell(sandbox: &Sandbox, script: &str) -> Finished {
    sandbox.run("sh", &["-c", script, ELFSMITH])
}

fn file_names(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("ls", &["-A"]).succeeds().stdout.lines().map(String::from).collect()
}

#[test]
fn hello_builds_with_an_empty_environment() {
    let sandbox = with_hello();
    sandbox.finish(sandbox.command(ELFSMITH, &["build", "hello.ssa"]).env_clear()).succeeds();
    sandbox.run("./a.out", &[]).succeeds().prints(HELLO);
}

#[test]
fn flags_that_contradict_or_overwrite_an_input_are_a_wrong_call() {
    let sandbox = with_hello();
    for flags in [&["-c", "-S"][..], &["-O7"], &["-j0"], &["--shared", "--pie"], &["--dump-after=nothing"]] {
        sandbox.elfsmith(&[&["build", "hello.ssa"], flags].concat()).exits(2);
    }
    for command in ["build", "link", "qbe"] {
        sandbox.elfsmith(&[command, "hello.ssa", "-o", "./hello.ssa"]).exits(2).complains("would overwrite an input");
    }
    for flag in ["-pthread", "-coverage", "-fno-plt"] {
        sandbox.elfsmith(&["build", "hello.ssa", flag]).exits(2).complains(flag);
    }
    sandbox.build_and_run(&["hello.ssa"]).prints(HELLO);
}

#[test]
fn flags_follow_the_habits_of_cc() {
    let sandbox = with_hello();
    sandbox.elfsmith(&["build", "-O0", "-O2", "hello.ssa", "-olast"]).succeeds();
    sandbox.build_and_run(&["-O", "-lm", "-L.", "-j1", "-pie", "-no-pie", "-O3", "hello.ssa"]).prints(HELLO);
    assert_eq!(sandbox.read("last"), sandbox.read("a.out"));

    sandbox.elfsmith(&["build", "-shared", "-soname", "libhello.so.1", "hello.ssa"]).succeeds();
    sandbox.run("readelf", &["-d", "a.out"]).mentions("[libhello.so.1]");
    fs::copy(sandbox.path("hello.ssa"), sandbox.path("-shared")).unwrap();
    sandbox.build_and_run(&["--", "-shared"]).prints(HELLO);

    sandbox.elfsmith(&["build", "-c", "hello.ssa", "-lm"]).succeeds();
    sandbox.elfsmith(&["build", "-S", "hello.ssa"]).succeeds();
    for unit in ["hello.o", "hello.s"] {
        sandbox.run("cc", &[unit, "-o", "linked"]).succeeds();
        sandbox.run("./linked", &[]).succeeds().prints(HELLO);
    }
}

#[test]
fn input_and_output_may_be_streams() {
    let sandbox = with_hello();
    sandbox.build_and_run(&["hello.ssa"]).prints(HELLO);
    for script in [
        "\"$0\" build - -o - < hello.ssa > copy",
        "cat hello.ssa | \"$0\" build /dev/stdin -o /dev/stdout | cat > copy",
        "\"$0\" build hello.ssa -o /dev/fd/3 3> copy",
    ] {
        shell(&sandbox, script).succeeds();
        assert_eq!(sandbox.read("copy"), sandbox.read("a.out"), "{script}");
    }
}

#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    let sandbox = with_hello();
    shell(&sandbox, "mkfifo pipe && { cat pipe > copy & \"$0\" build hello.ssa -o pipe; wait; test -p pipe; }")
        .succeeds();
    sandbox.build_and_run(&["hello.ssa"]).prints(HELLO);
    assert_eq!(sandbox.read("copy"), sandbox.read("a.out"));
}

#[test]
fn a_failed_build_leaves_the_old_file_and_no_other() {
    let sandbox = with_hello();
    sandbox.write("bad.ssa", "export function w $main() {\n@start\n\tret %nothing %more\n}\n");
    sandbox.build_and_run(&["hello.ssa"]).prints(HELLO);
    let failed = sandbox.elfsmith(&["build", "bad.ssa"]).exits(1).complains("bad.ssa:3:");
    assert!(!failed.stderr.contains('\x1b'), "colour is for terminals");
    shell(&sandbox, "trap '' XFSZ; ulimit -f 1; \"$0\" build hello.ssa").exits(1).complains("cannot write a.out");
    sandbox.run("./a.out", &[]).succeeds().prints(HELLO);
    assert_eq!(file_names(&sandbox), ["a.out", "bad.ssa", "hello.ssa"]);
}

#[test]
fn a_file_that_cannot_be_read_or_written_is_named() {
    let sandbox = with_hello();
    sandbox.elfsmith(&["build", "absent.ssa"]).exits(1).complains("cannot read absent.ssa");
    sandbox.elfsmith(&["build", "."]).exits(1).complains("cannot read .");
    sandbox.elfsmith(&["build", "hello.ssa", "-labsent"]).exits(1).complains("-labsent");
    sandbox.elfsmith(&["build", "hello.ssa", "-o", "absent/hello"]).exits(1).complains("cannot write absent/hello");
    shell(&sandbox, "\"$0\" qbe hello.ssa > /dev/full").exits(1).complains("No space left");
}

#[test]
fn source_for_another_tool_is_sent_there() {
    let sandbox = Sandbox::new();
    for (name, text) in [("main.c", "/* A comment. */ int main() {}"), ("start.s", ".text")] {
        sandbox.write(name, text).elfsmith(&["build", name]).exits(1).complains(name).complains("`cc -c`");
    }
}

#[test]
fn a_closed_pipe_is_an_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = with_hello();
    let output = sandbox.command(ELFSMITH, &["qbe", "hello.ssa"]).stdout(writer).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
}

#[test]
fn a_dump_is_a_program_and_times_are_a_table() {
    let sandbox = with_hello();
    let dumped = sandbox.elfsmith(&["build", "-c", "hello.ssa", "--dump-after", "read"]).succeeds();
    sandbox.write("dump.ssa", dumped.stderr).build_and_run(&["dump.ssa"]).prints(HELLO);

    let timed = sandbox.elfsmith(&["build", "hello.ssa", "--time"]).succeeds();
    let rows: Vec<_> = timed.stderr.lines().map(|row| row.split_once(' ').unwrap()).collect();
    assert!(rows.iter().all(|(_, time)| time.trim().parse::<f64>().is_ok()));
    let names: Vec<_> = rows.iter().map(|&(name, _)| name).collect();
    assert_eq!(names[..5], ["read", "optimize", "generate", "link", "write"]);
    assert!(names[5].starts_with("optimize/"));
}

#[test]
fn under_the_name_qbe_it_is_qbe() {
    let sandbox = with_hello();
    std::os::unix::fs::symlink(ELFSMITH, sandbox.path("qbe")).unwrap();
    shell(&sandbox, "./qbe -t amd64_sysv < hello.ssa | cc -x assembler - && ./a.out").succeeds().prints(HELLO);
    sandbox.run("./qbe", &["-t", "?"]).succeeds().prints("amd64_sysv\n");
    sandbox.run("./qbe", &["-t", "arm64", "hello.ssa"]).exits(2).complains("unsupported target");
}

#[test]
fn an_error_quotes_a_flag_as_it_was_typed() {
    let sandbox = with_hello();
    for flags in [&["-Tscript.ld"][..], &["-std=c99"], &["-Wl,-z,now"], &["-shared", "-pie"], &["-soname"]] {
        let failed = sandbox.elfsmith(&[&["build", "hello.ssa"], flags].concat()).exits(2);
        let message = failed.stderr.split("Usage:").next().unwrap();
        assert!(flags.iter().all(|flag| message.contains(&format!("'{flag}'"))), "{message}");
    }
}

#[test]
fn a_missing_folder_is_named() {
    for command in ["build", "link", "qbe"] {
        with_hello().elfsmith(&[command, "hello.ssa", "-o", "absent/a"]).exits(1).complains("no such folder: absent");
    }
}

#[test]
fn qbe_writes_through_links() {
    let sandbox = with_hello();
    shell(&sandbox, "echo > file; ln file hard; ln -s file soft; \"$0\" qbe -o soft hello.ssa; test -L soft")
        .succeeds();
    shell(&sandbox, "cc -x assembler hard && ./a.out").succeeds().prints(HELLO);
}

#[test]
fn a_signal_during_the_write_leaves_no_temporary_file() {
    let sandbox = with_hello();
    shell(&sandbox, "ulimit -c 0; ulimit -f 1; exec \"$0\" build hello.ssa").dies_of(libc::SIGXFSZ);
    assert_eq!(file_names(&sandbox), ["hello.ssa"]);
}

#[test]
fn running_out_of_memory_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("big.ssa", "export data $big = { w 1, z 1500000000 }");
    shell(&sandbox, "ulimit -v 1000000; \"$0\" build -c big.ssa").exits(1).complains("out of memory");
}

#[test]
fn an_input_that_is_cut_short_is_an_error() {
    let sandbox = with_hello();
    sandbox.write("long.ssa", "# Enough to be mapped.\n".repeat(10_000));
    // The build has opened the first input once it opens the second, and reads neither until that ends.
    let script = "mkfifo pipe; { : > long.ssa; cat hello.ssa; } > pipe & \"$0\" build long.ssa pipe";
    shell(&sandbox, script).exits(1).complains("long.ssa changed while it was being read");
}

#[test]
fn threads_that_all_lose_their_input_give_one_error() {
    let sandbox = with_hello();
    // Each line of `yes` is a comment, and each file is worth a thread.
    let script = "rm -f pipe; mkfifo pipe; for i in 1 2 3 4 5 6; do yes '#' | head -c 400000 > long$i.ssa; done
        { truncate -s 4096 long?.ssa; cat hello.ssa; } > pipe & \"$0\" build -j6 long?.ssa pipe";
    for _ in 0..30 {
        assert_eq!(shell(&sandbox, script).exits(1).stderr.matches("changed while it was being read").count(), 1);
    }
}
