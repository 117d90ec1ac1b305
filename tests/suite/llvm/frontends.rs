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

/// The program prints the same under clang's own backend, at each of elfsmith's levels, and in the interpreter.
fn agrees_with_clang(name: &str, flags: &[&str]) {
    let (sandbox, source) = (Sandbox::new(), program(&format!("frontends/{name}")));
    for (clang_level, form, input) in [("-O0", "-S", "a.ll"), ("-O2", "-c", "a.bc")] {
        for extra in ["-DNATIVE", "-DINTERPRETED"] {
            sandbox
                .run("clang-19", &[flags, &[clang_level, extra, "-emit-llvm", form, &source, "-o", input]].concat())
                .succeeds();
            sandbox.run("clang-19", &[input, "-lm", "-o", "expected"]).succeeds();
            let expected = sandbox.run("./expected", &[]).succeeds().stdout;
            let check = |printed: String| {
                printed
                    .lines()
                    .zip(expected.lines())
                    .for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{input} {extra}"));
                assert!(printed == expected && !expected.is_empty());
            };
            match extra {
                "-DNATIVE" => LEVELS.into_iter().for_each(|level| {
                    check(sandbox.build_and_run(&[input, "-lm", "--verify", level]).succeeds().stdout);
                }),
                _ => check(sandbox.elfsmith(&["run", input]).succeeds().stdout),
            }
        }
    }
}

#[test]
#[ignore = "needs clang-19"]
fn constrained_floats_follow_the_mode_and_raise_their_exceptions() {
    agrees_with_clang("strict.c", &["-ffp-model=strict", "-fno-math-errno"]);
}

#[test]
#[ignore = "needs clang-19"]
fn floats_of_16_and_128_bits_agree_with_llvm() {
    agrees_with_clang(
        "soft.c",
        &["-ffp-contract=off", "-fno-math-errno", "-Xclang", "-ffloat16-excess-precision=none"],
    );
}

#[test]
#[ignore = "needs clang-19"]
fn atomics_of_16_bytes_agree_with_llvm() {
    agrees_with_clang("atomics.c", &["-mcx16"]);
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
