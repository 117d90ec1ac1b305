//! The libraries, called from C and from Python, and the header that they are called through.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Cargo puts the libraries beside the test.
fn library(name: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(name)
}

#[track_caller]
fn exits(command: &mut Command, status: i32) {
    let output = command.current_dir(ROOT).output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_header_is_what_the_source_generates() {
    let (root, mut generated) = (Path::new(ROOT), Vec::new());
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    builder.generate().unwrap().write(&mut generated);
    let path = root.join("include/elfsmith.h");
    if env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(path).unwrap() == generated, "run this test with UPDATE_HEADER=1");
}

#[test]
fn c_builds_a_program_through_either_library() {
    for name in ["libelfsmith_c.so", "libelfsmith_c.a"] {
        let folder = tempfile::tempdir().unwrap();
        let [caller, program] = ["caller", "program"].map(|name| folder.path().join(name));
        let flags = ["-std=c99", "-Wall", "-Werror", "-Iinclude", "tests/use.c"];
        exits(Command::new("cc").args(flags).arg(library(name)).args(["-lm", "-o"]).arg(&caller), 0);
        exits(Command::new(caller).arg(&program), 0);
        exits(Command::new("chmod").arg("+x").arg(&program), 0);
        exits(&mut Command::new(program), 42);
    }
}

#[test]
#[ignore = "needs python3"]
fn python_builds_a_library_and_calls_it() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = [library("libelfsmith_c.so"), folder.path().join("libtriple.so")];
    exits(Command::new("python3").arg("tests/use.py").args(arguments), 0);
}
