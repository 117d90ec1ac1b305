//! `run` with the archive that `tools/musl/build` makes, beside the same program compiled with musl itself.

use crate::support::{Sandbox, project_path};

#[test]
#[ignore = "needs clang, musl-gcc, and MUSL_IR to name the folder that tools/musl/build wrote"]
fn a_program_runs_on_a_real_c_library() {
    let folder = std::env::var("MUSL_IR").expect("MUSL_IR is set");
    let (sandbox, source) = (Sandbox::new(), project_path("tests/suite/interpreter/libc.c"));
    sandbox.run("musl-gcc", &["-static", &source]).succeeds();
    let native = sandbox.run("./a.out", &[]).exits(3).mentions("goodbye");
    let headers = format!("-isystem{folder}/include");
    sandbox.run("clang-19", &["-g", "-c", "-emit-llvm", "-nostdinc", &headers, &source]).succeeds();

    let run = ["run", "libc.bc", "--preload", &format!("{folder}/libc.a")];
    assert_eq!(sandbox.elfsmith(&run).exits(3).prints(&native.stdout).stderr, "");
    let overrun = sandbox.elfsmith(&[&run[..], &["--", "four"]].concat()).exits(1);
    overrun.complains("offset 4 of a heap block of 4 bytes").complains("$strcpy").complains("libc.c:22");
}
