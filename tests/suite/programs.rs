//! Runs each file of `tests/programs` at every level and in both modes, with the verifier and the checker on.
//!
//! A program is linked with `support/expect.ssa`. It must exit with 0 and print nothing, unless its comments say:
//!
//! ```text
//! # prints: a line of its output
//! # complains: a line of its standard error
//! # warns: part of a warning that a build may give
//! # exits: 3
//! # dies: SIGILL
//! # flags: -lm
//! # budgets: usual
//! ```

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, project_path};

const SIGNALS: [(&str, i32); 5] = [("SIGILL", 4), ("SIGABRT", 6), ("SIGFPE", 8), ("SIGSEGV", 11), ("SIGTERM", 15)];

fn check(path: &Path, budgets: &str, flags: &[&str]) -> Result<(), String> {
    let text = fs::read_to_string(path).unwrap();
    let header = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
    let expect = project_path("tests/programs/support/expect.ssa");
    let mut arguments = [&["build", "--verify", path.to_str().unwrap(), &expect], flags].concat();
    arguments.extend(header("# flags: ").flat_map(str::split_whitespace));

    let sandbox = Sandbox::new();
    let built = sandbox.elfsmith_with_budgets(header("# budgets: ").next().unwrap_or(budgets), &arguments);
    let mut warnings = built.stderr.lines().filter(|line| line.starts_with("warning"));
    // The programs also try calls whose types are not the callee's.
    let warns_right = warnings
        .all(|line| header("# warns: ").chain(["disagrees with its definition"]).any(|allowed| line.contains(allowed)));
    if !built.status.success() || !warns_right {
        return Err(built.stderr);
    }
    let ran = sandbox.run("./a.out", &[]);
    let ends_right = match header("# dies: ").next() {
        Some(name) => ran.status.signal() == Some(SIGNALS.iter().find(|(known, _)| *known == name).unwrap().1),
        None => ran.status.code() == Some(header("# exits: ").next().map_or(0, |status| status.parse().unwrap())),
    };
    if ends_right && ran.stderr.lines().eq(header("# complains: ")) && ran.stdout.lines().eq(header("# prints: ")) {
        return Ok(());
    }
    Err(format!("{}\n{}{}", ran.status, ran.stdout, ran.stderr))
}

/// Checks the programs whose names start with `prefix`, and reports all that fail.
pub fn check_all(prefix: &str, flags: &[&str]) {
    check_all_with_budgets("usual", prefix, flags);
}

fn check_all_with_budgets(budgets: &str, prefix: &str, flags: &[&str]) {
    let entries = fs::read_dir(project_path("tests/programs")).unwrap().map(Result::unwrap);
    let chosen = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<PathBuf> = chosen.map(|entry| entry.path()).filter(|path| path.is_file()).collect();
    paths.sort();
    assert!(!paths.is_empty());
    let failure =
        |path: &PathBuf| check(path, budgets, flags).err().map(|why| format!("{} {flags:?}: {why}", path.display()));
    let failures: Vec<_> = paths.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

#[test]
fn raw_at_o0() {
    check_all("", &["-O0"]);
}

#[test]
fn raw_at_o1() {
    check_all("", &["-O1"]);
}

#[test]
fn raw_at_o2() {
    check_all("", &["-O2"]);
}

#[test]
fn through_libc_at_o0() {
    check_all("", &["-O0", "--rtl-libc"]);
}

#[test]
fn through_libc_at_o1() {
    check_all("", &["-O1", "--rtl-libc"]);
}

#[test]
fn through_libc_at_o2() {
    check_all("", &["-O2", "--rtl-libc"]);
}

#[test]
fn by_libcs_names() {
    check_all("", &["-O0", "--rtl-libc=named"]);
    check_all("", &["-O2", "--rtl-libc=named"]);
}

#[test]
fn with_tiny_budgets() {
    check_all_with_budgets("tiny", "", &["-O2", "-j3"]);
}

#[test]
fn with_huge_budgets() {
    check_all_with_budgets("huge", "", &["-O2"]);
}
