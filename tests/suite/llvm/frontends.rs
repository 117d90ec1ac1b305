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
#[ignore = "needs clang-19 and g++"]
fn exceptions_cross_the_frames_of_other_compilers() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/exceptions.cc"));
    let compile = |compiler, flags: &[&str]| {
        sandbox.run(compiler, &[&["-std=c++14", "-w", &source], flags].concat()).succeeds();
    };
    compile("g++", &["-DEVEN", "-DODD", "-o", "expected"]);
    let expected = sandbox.run("./expected", &[]).succeeds().stdout;
    assert!(expected.ends_with("terminated\n"), "{expected}");
    for (ours, theirs, compiler, clang_level) in
        [("-DEVEN", "-DODD", "g++", "-O2"), ("-DODD", "-DEVEN", "clang++-19", "-O0")]
    {
        compile(compiler, &["-O1", "-c", theirs, "-o", "theirs.o"]);
        compile(
            "clang++-19",
            &[clang_level, "-Xclang", "-disable-O0-optnone", "-S", "-emit-llvm", ours, "-o", "ours.ll"],
        );
        for level in LEVELS {
            let arguments = ["ours.ll", "theirs.o", "-lstdc++", "--verify", level];
            sandbox.build_and_run(&arguments).succeeds().prints(&expected);
        }
        sandbox.elfsmith(&["link", "ours.ll", "-o", "ours.ssa"]).succeeds();
        for (flag, output) in [("-c", "ours.o"), ("-S", "ours.s")] {
            sandbox.elfsmith(&["build", "ours.ssa", "-O2", "-fPIC", flag, "-o", output]).succeeds();
            sandbox.run("g++", &[output, "theirs.o"]).succeeds();
            sandbox.run("./a.out", &[]).succeeds().prints(&expected);
        }
    }
}

#[test]
#[ignore = "needs a rustc that writes the IR of LLVM 22, as 1.95 does"]
fn a_rust_program_runs_with_its_standard_library() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/threads.rs"));
    let flags = ["--edition=2024", "-O", "-Clto=fat", "-Ccodegen-units=1", "--emit=llvm-ir,link"];
    sandbox.run("rustc", &[&flags[..], &[&source]].concat()).succeeds();
    let expected = sandbox.run("./threads", &[]).succeeds().stdout;
    for level in LEVELS {
        sandbox.build_and_run(&["threads.ll", "-lm", "--verify", level]).succeeds().prints(&expected);
    }
}
