//! `scan` and `reach` on the system's libc, beside the objdump runs that answer the same questions.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::measure::{self, Job, milliseconds};

pub fn run(bench: &Bench) -> Result<()> {
    let (shared, archive) = (system_library("libc.so.6")?, system_library("libc.a")?);
    let listing = output("objdump", &["-d", "--no-show-raw-insn", &shared])?;
    let count = listing.lines().filter(|line| line.trim_end().ends_with(":\tsyscall")).count().to_string();
    let rows = [
        ("scan libc.so.6", vec!["scan", &shared, "--expect", &count], ["-d", &shared]),
        ("reach libc.a", vec!["reach", &archive, "--from", "puts", "--why", "write"], ["-dr", &archive]),
    ];
    println!("\n{:16}{:>12}{:>12}{:>10}", "", "CPU ms", "objdump", "faster");
    for (title, ours, theirs) in rows {
        let jobs = [Job::new(&bench.compiler).args(ours), Job::new("objdump").args(theirs)];
        let costs = measure::least(bench.rounds, &jobs)?;
        let [ours, theirs] = [0, 1].map(|job| milliseconds(costs[job].cpu));
        println!("{title:16}{ours:12.1}{theirs:12.1}{:9.1}x", theirs / ours);
    }
    Ok(())
}

fn system_library(name: &str) -> Result<String> {
    Ok(output("cc", &[&format!("-print-file-name={name}")])?.trim().into())
}

fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let output = Command::new(program).args(arguments).output()?;
    ensure!(output.status.success(), "{program} {} failed", arguments.join(" "));
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
