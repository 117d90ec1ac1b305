//! What clang and rustc really write, against what their own backend and the system's C compiler make of the source.

use super::program;
use crate::support::{LEVELS, Sandbox};

#[test]
#[ignore = "needs clang-19"]
fn c_agrees_with_the_system_compiler_across_calls() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/calls.c"));
    sandbox.run("cc", &["-O1", &source, "-DCALLER", "-DCALLEE", "-o", "expected"]).succeeds();
    let expected = sandbox.run("./expected", &[]).succeeds().stdout;
    for (ours, theirs) in [("-DCALLER", "-DCALLEE"), ("-DCALLEE", "-DCALLER")] {
        sandbox.run("cc", &["-O1", "-c", &source, theirs, "-o", "theirs.o"]).succeeds();
        for clang_level in ["-O0", "-O2"] {
            sandbox
                .run("clang-19", &[clang_level, "-g", "-S", "-emit-llvm", &source, ours, "-o", "ours.ll"])
                .succeeds();
            for level in LEVELS {
                sandbox.build_and_run(&["ours.ll", "theirs.o", "--verify", "-g", level]).succeeds().prints(&expected);
            }
        }
    }
}

#[test]
#[ignore = "needs a rustc that writes the IR of LLVM 22, as 1.95 does"]
fn a_rust_program_runs_with_its_standard_library() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/threads.rs"));
    let flags = ["--edition=2024", "-O", "-Clto=fat", "-Cpanic=abort", "-Ccodegen-units=1", "--emit=llvm-ir,link"];
    sandbox.run("rustc", &[&flags[..], &[&source]].concat()).succeeds();
    let expected = sandbox.run("./threads", &[]).succeeds().stdout;
    for level in LEVELS {
        sandbox.build_and_run(&["threads.ll", "-lm", "--verify", level]).succeeds().prints(&expected);
    }
}
