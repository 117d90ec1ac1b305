//! Bitcode means what its text means.

use super::{program, programs};
use crate::support::{LEVELS, Sandbox};

/// The definitions in the IL that an input becomes. The two forms order functions and aliases differently.
fn as_il(sandbox: &Sandbox, input: &str) -> Vec<String> {
    sandbox.elfsmith(&["link", input, "-o", "out.ssa"]).succeeds();
    let mut definitions = Vec::<String>::new();
    for line in String::from_utf8(sandbox.read("out.ssa")).unwrap().lines().filter(|line| !line.is_empty()) {
        match definitions.last_mut() {
            Some(function) if line.starts_with(['\t', '@', '}']) => *function += &format!("\n{line}"),
            _ => definitions.push(line.into()),
        }
    }
    definitions.sort();
    definitions
}

fn assert_same_as_text(sandbox: &Sandbox, bitcode: &str, text: &str) {
    let (ours, wanted) = (as_il(sandbox, bitcode), as_il(sandbox, text));
    for (ours, wanted) in ours.iter().zip(&wanted) {
        let difference = ours.lines().zip(wanted.lines()).find(|(ours, wanted)| ours != wanted);
        assert!(ours == wanted, "{difference:?} in {:?}", ours.lines().next());
    }
    assert_eq!(ours.len(), wanted.len());
}

fn assert_same_debug_info(sandbox: &Sandbox, stem: &str) {
    let [ours, wanted] = ["bc", "ll"].map(|extension| {
        sandbox.elfsmith(&["build", "-c", "-g", &format!("{stem}.{extension}"), "-o", "out.o"]).succeeds();
        sandbox.run("objdump", &["--dwarf=info,loc,decodedline", "out.o"]).succeeds().stdout
    });
    assert!(wanted.contains("DW_TAG_variable"));
    ours.lines().zip(wanted.lines()).for_each(|(ours, wanted)| assert_eq!(ours, wanted));
    assert_eq!(ours.len(), wanted.len());
}

fn assembled(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.ll", text).run("llvm-as-19", &["a.ll"]).succeeds();
    sandbox
}

#[test]
#[ignore = "needs llvm-19"]
fn programs_are_the_same_as_text_and_as_bitcode() {
    for path in programs() {
        let sandbox = assembled(&std::fs::read_to_string(&path).unwrap());
        sandbox.build_and_run(&["a.bc", &program("support/expect.ll"), "-lm", "--verify", "-g"]).prints("").succeeds();
        sandbox.run("llvm-dis-19", &["a.bc", "-o", "b.ll"]).succeeds();
        assert_same_as_text(&sandbox, "a.bc", "b.ll");
    }
}

#[test]
#[ignore = "needs clang-19"]
fn clang_writes_the_same_program_in_both_forms() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/calls.c"));
    for level in ["-O0", "-O2"] {
        for (form, output) in [("-S", "a.ll"), ("-c", "a.bc")] {
            let flags = [level, "-g", "-DCALLER", "-DCALLEE", "-emit-llvm", form, &source, "-o", output];
            sandbox.run("clang-19", &flags).succeeds();
        }
        assert_same_as_text(&sandbox, "a.bc", "a.ll");
        assert_same_debug_info(&sandbox, "a");
    }
}

#[test]
#[ignore = "needs a rustc that writes the IR of LLVM 22, as 1.95 does"]
fn rustc_writes_the_same_program_in_both_forms() {
    let (sandbox, source) = (Sandbox::new(), program("frontends/threads.rs"));
    let flags = ["--edition=2024", "-O", "-Clto=fat", "-Ccodegen-units=1", "--emit=llvm-ir,llvm-bc,link"];
    sandbox.run("rustc", &[&flags[..], &[&source]].concat()).succeeds();
    assert_same_as_text(&sandbox, "threads.bc", "threads.ll");
    let expected = sandbox.run("./threads", &[]).succeeds().stdout;
    sandbox.build_and_run(&["threads.bc", "-lm", "--verify"]).succeeds().prints(&expected);
}

#[test]
#[ignore = "needs llvm-19"]
fn it_works_in_every_command_and_in_archives() {
    let sandbox = assembled(super::SQUARE);
    sandbox.write("main.ssa", super::CALLER).write("square.o", sandbox.read("a.bc"));
    sandbox.run("llvm-ar-19", &["rcs", "indexed.a", "square.o"]).succeeds();
    sandbox.run("llvm-ar-19", &["rcS", "plain.a", "square.o"]).succeeds();
    for input in ["a.bc", "square.o", "indexed.a", "plain.a"] {
        sandbox.build_and_run(&["main.ssa", input]).exits(49);
        sandbox.elfsmith(&["run", "main.ssa", input]).exits(49);
    }
    assembled(&super::with_syscall(231)).elfsmith(&["reach", "a.bc"]).succeeds().mentions("exit_group");
}

#[test]
#[ignore = "needs llvm-19"]
fn constructors_run_in_the_order_of_their_list() {
    let entries = (0..40).map(|index| format!("{{ i32, ptr, ptr }} {{ i32 65535, ptr @f{index}, ptr null }}"));
    let mut text = format!(
        "@x = global i32 0\ndefine i32 @main() {{ %x = load i32, ptr @x ret i32 %x }}\n\
         @llvm.global_ctors = appending global [40 x {{ i32, ptr, ptr }}] [{}]\n",
        entries.collect::<Vec<_>>().join(", ")
    );
    for index in (0..40).rev() {
        let step = format!("cmpxchg ptr @x, i32 {index}, i32 {} seq_cst seq_cst", index + 1);
        text += &format!("define void @f{index}() {{ {step} ret void }}\n");
    }
    let sandbox = assembled(&text);
    LEVELS.into_iter().for_each(|level| _ = sandbox.build_and_run(&["a.bc", level]).exits(40));
    sandbox.elfsmith(&["run", "a.bc"]).exits(40);
}

#[test]
#[ignore = "needs llvm-19"]
fn an_error_names_the_byte_and_the_function() {
    let sandbox =
        assembled("define i32 @main(ptr %p) { %old = atomicrmw uinc_wrap ptr %p, i32 1 seq_cst ret i32 %old }");
    let finished = sandbox.elfsmith(&["build", "a.bc"]).exits(1).complains("`atomicrmw uinc_wrap` is not supported");
    finished.complains("a.bc, byte ").complains(", in `@main`");
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let sandbox = Sandbox::new();
    let finished = sandbox.write("a.bc", b"BC\xc0\xde\x35\x14\0\0").elfsmith(&["build", "a.bc"]);
    finished.exits(1).complains("the bitcode is damaged: it is cut short").complains("a.bc, byte 8");
}
