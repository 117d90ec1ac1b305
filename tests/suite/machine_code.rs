//! Each file of `tests/code` is about one thing that makes the generated code fast. A snapshot holds the instructions of
//! the functions before the first `data`, and `$main` then checks what they compute. It is compiled apart, so that it folds
//! nothing away.
//!
//! A file's comments say what its point is, so that accepting a new snapshot cannot lose that:
//!
//! ```text
//! # holds: text that is in the code, after that of the `holds` before
//! # lacks: text that is nowhere in it
//! # flags: -march=x86-64-v3
//! # needs: what the processor must have to run it
//! ```

use std::fs;

use crate::support::{Sandbox, project_path};

/// Without directives, the labels that nothing names, and the hash that keeps a file's labels apart from another's.
fn instructions(assembly: &str) -> String {
    let is_used = |label: &str| !label.starts_with(".L") || assembly.contains(&format!(" {label}\n"));
    let is_shown = |line: &&str| line.strip_suffix(':').map_or(!line.trim_start().starts_with('.'), is_used);
    let code: String = assembly.lines().filter(is_shown).flat_map(|line| [line, "\n"]).collect();
    let hash = code.split_once(".L").and_then(|(_, rest)| rest.split_inclusive('.').next());
    hash.map_or(code.clone(), |hash| code.replace(hash, ""))
}

#[test]
fn is_what_each_file_says() {
    check(false);
}

#[test]
#[ignore = "needs a processor of x86-64-v3"]
fn is_so_with_extensions() {
    check(true);
}

fn check(with_extensions: bool) {
    insta::glob!("../code", "*.ssa", |path| {
        let text = fs::read_to_string(path).unwrap();
        let header = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
        if header("# needs: ").next().is_some() != with_extensions {
            return;
        }
        let flags: Vec<_> = header("# flags: ").chain(["-O2", "--verify"]).collect();
        let (subject, driver) = text.split_at(text.find("\ndata ").or(text.find("\nexport function w $main")).unwrap());
        let sandbox = Sandbox::new();
        sandbox.write("subject.ssa", subject).write("main.ssa", driver);
        for [stage, output] in [["-S", "subject.s"], ["-c", "subject.o"]] {
            sandbox.elfsmith(&[&["build", "subject.ssa", stage, "-o", output], &flags[..]].concat()).succeeds();
        }
        let expect = project_path("tests/programs/support/expect.ssa");
        sandbox.build_and_run(&[&["subject.o", "main.ssa", &expect], &flags[..]].concat()).succeeds();

        let code = instructions(&String::from_utf8(sandbox.read("subject.s")).unwrap());
        let mut rest = &code[..];
        for wanted in header("# holds: ") {
            rest = rest.split_once(wanted).unwrap_or_else(|| panic!("{} lacks `{wanted}`:\n{code}", path.display())).1;
        }
        header("# lacks: ").for_each(|text| assert!(!code.contains(text), "{} has `{text}`:\n{code}", path.display()));
        insta::with_settings!({ snapshot_path => "../code", prepend_module_to_snapshot => false }, {
            insta::assert_snapshot!("code", code);
        });
    });
}
