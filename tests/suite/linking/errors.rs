//! What cannot be linked is an error that names the file and the cause, and leaves no output.

use super::{cc, cc_file};
use crate::support::{Finished, Sandbox};

const MAIN: &str = "int main(void) { return 0; }";

#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &[&str]) -> Finished {
    let failed = sandbox.elfsmith(&[&["build", "-o", "output"], arguments].concat()).exits(1);
    assert!(!sandbox.path("output").exists() && !failed.stderr.contains("a bug in elfsmith"), "{}", failed.stderr);
    failed
}

#[test]
fn a_duplicate_names_both_definitions() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "first.o", &[], "int other(void); int twice = 1; int main(void) { return other(); }");
    cc(&sandbox, "second.o", &[], "int twice = 2; int other(void) { return 0; }");
    sandbox.run("ar", &["rc", "lib.a", "second.o"]).succeeds();
    refused(&sandbox, &["first.o", "lib.a"])
        .complains("`twice` is defined twice")
        .complains("first in first.o")
        .complains("again in lib.a(second.o)");
    sandbox.write("third.ssa", "\nexport data $twice = { w 3 }\n");
    refused(&sandbox, &["first.o", "third.ssa"]).complains("first in first.o").complains("third.ssa:2:");
}

#[test]
fn each_undefined_symbol_is_named_with_its_user() {
    let sandbox = Sandbox::new();
    let source = "extern int gone; int lost(void); int *holder = &gone; int main(void) { return lost() + *holder; }";
    cc(&sandbox, "main.o", &[], source);
    refused(&sandbox, &["main.o"])
        .complains("undefined symbol `lost`, used by `main` in main.o")
        .complains("undefined symbol `gone`, used by `holder` in main.o");
}

#[test]
fn each_undefined_symbol_gets_its_advice() {
    let sandbox = Sandbox::new();
    let source = "int prinntf(void); double cbrt(double); int main(int n) { prinntf(); return cbrt(n); }";
    cc(&sandbox, "main.o", &[], source);
    refused(&sandbox, &["main.o"]).complains("did you mean `printf`?").complains("`cbrt`, libm defines it: add `-lm`");
}

#[test]
fn code_for_a_fixed_address_cannot_move() {
    let sandbox = Sandbox::new();
    let source = "int puts(const char *); int cells[9]; int main(int count) { return puts(\"\") + cells[count]; }";
    cc(&sandbox, "main.o", &["-fno-pic", "-w"], source);
    refused(&sandbox, &["main.o"]).complains("`main` in main.o").complains("`--no-pie`");
    refused(&sandbox, &["main.o", "--shared"]).complains("`main` in main.o").complains("`-fPIC`");
    cc(&sandbox, "tls.o", &["-fPIE"], "static __thread int own; int next(void) { return ++own; }");
    refused(&sandbox, &["tls.o", "--shared"]).complains("`next` in tls.o").complains("`-fPIC`");
}

#[test]
fn a_thread_local_must_be_one_at_both_ends() {
    let sandbox = Sandbox::new();
    for (user, owner) in [("__thread", ""), ("", "__thread")] {
        cc(&sandbox, "main.o", &[], &format!("extern {user} int value; int main(void) {{ return value; }}"));
        for name in ["owner.o", "./owner.so"] {
            cc(&sandbox, name, &[], &format!("{owner} int value = 1;"));
            refused(&sandbox, &["main.o", name])
                .complains("`main` in main.o")
                .complains(name)
                .complains("thread-local");
        }
    }
}

#[test]
fn a_displacement_that_does_not_fit_is_not_truncated() {
    let sandbox = Sandbox::new();
    let source = "char first[3L << 30], second[3L << 30]; int main(void) { return first[0] + second[0]; }";
    cc(&sandbox, "main.o", &[], source);
    refused(&sandbox, &["main.o"]).complains("`main` in main.o").complains("does not fit");
}

#[test]
fn a_protected_variable_is_not_copied() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "lib.so", &[], "__attribute__((visibility(\"protected\"))) int value = 1;");
    cc(&sandbox, "main.o", &["-fno-pic"], "extern int value; int main(void) { return value; }");
    refused(&sandbox, &["main.o", "lib.so", "--no-pie"]).complains("`value`").complains("protected");
}

#[test]
fn an_unsupported_feature_is_named_with_its_file() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "main.o", &[], MAIN);
    for (flags, source, feature) in [
        (&[][..], ".section .note.GNU-stack,\"x\"\n", "an executable stack"),
        (&[], ".section .patched,\"awx\"\nret\n", "writable code"),
        (&[], ".section .ctors,\"aw\"\n.quad main\n", "the old form of constructors"),
        (&[], ".section .odd,\"a\",@0x6fff1234\n.byte 0\n", "the section type 0x6fff1234"),
        (&[], ".section .kept,\"aR\"\n.reloc ., R_X86_64_COPY, main\n.quad 0\n", "kind of relocation"),
        (&["-m32"], ".text\nret\n", "32-bit ELF"),
        (&["-Wa,--compress-debug-sections=zlib-gnu"], ".section .debug_str\n.zero 999\n", "the old form of compressed"),
    ] {
        cc(&sandbox, "odd.o", flags, source);
        refused(&sandbox, &["main.o", "odd.o"]).complains("odd.o").complains(feature).complains("not supported");
    }
    sandbox.write("script", "/* */ SECTIONS { }");
    refused(&sandbox, &["main.o", "script"]).complains("script: the linker script command `SECTIONS`");
    for placement in ["-pie", "-no-pie"] {
        sandbox.run("cc", &["main.o", placement, "-o", "program"]).succeeds();
        refused(&sandbox, &["main.o", "program"]).complains("program: an executable as input");
    }
}

#[test]
#[ignore = "needs gcc"]
fn link_time_bytecode_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", MAIN).run("gcc", &["-c", "-flto", "main.c"]).succeeds();
    refused(&sandbox, &["main.o"]).complains("main.o").complains("`-flto`");
    sandbox.run("gcc", &["-c", "-flto", "-ffat-lto-objects", "main.c"]).succeeds();
    sandbox.build_and_run(&["main.o"]).succeeds();
}

#[test]
#[ignore = "needs glibc's static libraries"]
fn a_static_libc_does_not_mix_with_shared_libraries() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "lib.so", &[], "int value(void) { return 1; }");
    cc(&sandbox, "main.o", &[], "int value(void); int main(void) { return value(); }");
    let [libc, libgcc, unwinder] = ["libc.a", "libgcc.a", "libgcc_eh.a"].map(|name| cc_file(&sandbox, name));
    refused(&sandbox, &["main.o", "lib.so", &libc, &libgcc, &unwinder]).complains("lib.so").complains("static libc");
    cc(&sandbox, "main.o", &[], MAIN);
    refused(&sandbox, &["-static", "main.o", "./lib.so"]).complains("lib.so is a shared library");
}

/// One byte of a small object is changed at a time.
#[test]
fn a_damaged_object_is_an_error_or_links() {
    let sandbox = Sandbox::new();
    cc(&sandbox, "whole.o", &["-O1", "-fPIC"], "__thread int own = 1; int *get(void) { return &own; }");
    let whole = sandbox.read("whole.o");
    let mut random = fastrand::Rng::with_seed(1);
    let mut refusals = 0;
    for _ in 0..300 {
        let mut bytes = whole.clone();
        bytes[random.usize(4..whole.len())] = *random.choice(&[0, 1, 2, 8, 0x7f, 0x80, 0xff]).unwrap();
        let built = sandbox.write("odd.o", bytes).elfsmith(&["build", "--shared", "odd.o"]);
        assert!(matches!(built.status.code(), Some(0 | 1)) && !built.stderr.contains("a bug in"), "{built:?}");
        refusals += usize::from(!built.status.success());
    }
    assert!(refusals > 10);
    sandbox.write("short.o", &whole[..whole.len() - 1]);
    refused(&sandbox, &["--shared", "short.o"]).complains("short.o is damaged");
}
