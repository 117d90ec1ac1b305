//! What `--checks=schedule` saves in a loop that checks every byte it parses, beside the same loop with no checks.

use std::fs;

use anyhow::Result;

use crate::Bench;
use crate::compare::{Contender, Goal, compare};

const PARSER: &str = include_str!("programs/records.ssa");

pub fn run(bench: &Bench) -> Result<()> {
    let (checked, unchecked) = ([bench.path("checked.ssa")], [bench.path("unchecked.ssa")]);
    fs::write(&checked[0], PARSER)?;
    let without_checks: Vec<_> = PARSER.lines().filter(|line| !line.trim_start().starts_with("check ")).collect();
    fs::write(&unchecked[0], without_checks.join("\n"))?;
    for level in &bench.levels {
        let contender = |name: &str, source: &[_], flags: &[&str]| {
            let output = bench.path(name);
            Contender { name: name.into(), build: bench.build(source, flags, &output), outputs: vec![output] }
        };
        let contenders = [
            contender("every check", &checked, &[level]),
            contender("--checks=schedule", &checked, &[level, "--checks=schedule"]),
            contender("no checks", &unchecked, &[level]),
        ];
        compare(bench, &format!("parsing at {level}"), &contenders, &Goal::Run { arguments: Vec::new() })?;
    }
    Ok(())
}
