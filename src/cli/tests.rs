//! What a command does when the compiler itself fails.

use std::fs;

use super::*;
use crate::base::{Diagnostic, ErrorKind, Severity, Style};
use crate::opt;

#[test]
fn a_fault_names_the_function_and_the_pass_and_leaves_no_output() {
    for phase in opt::pass_names().into_iter().chain(["code generation"]) {
        let folder = tempfile::tempdir().unwrap();
        let [input, old, new] = ["input.ssa", "old", "new"].map(|name| folder.path().join(name));
        let function = |name: &str| format!("export function w ${name}() alwaysinline {{\n@start\n\tret 0\n}}\n");
        fs::write(&input, function("main") + &function(&format!("\"elfsmith, fail in {phase}\""))).unwrap();
        fs::write(&old, "old").unwrap();
        for output in [&old, &new] {
            let words = ["elfsmith", "build", "-c", "-O2", "--checks=schedule", "-o"].map(OsString::from);
            let command = Command::from_arguments([&words[..], &[output.into(), input.clone().into()]].concat());
            let mut sources = Sources::default();
            let error: Diagnostic = command.run(&mut sources).unwrap_err().downcast().unwrap();
            assert_eq!(error.kind, ErrorKind::Internal);
            let shown = error.render(&sources, Severity::Error, Style::Plain);
            for part in [&format!("failed in {phase} on `$elfsmith, fail in {phase}`"), "input.ssa:5:", "as asked"] {
                assert!(shown.contains(part), "{shown}");
            }
        }
        assert_eq!(fs::read(&old).unwrap(), b"old");
        assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    }
}
