//! Builds one program in several ways, checks that all of them print the same, and tabulates both clocks.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use indexmap::IndexMap;

use crate::Bench;
use crate::measure::{self, Job, megabytes, milliseconds};
use crate::summary::Speeds;

/// One way to build the program.
pub struct Contender {
    pub name: String,
    pub build: Job,
    /// One executable, or objects.
    pub outputs: Vec<PathBuf>,
}

/// What to do with the outputs.
pub enum Goal {
    Compile,
    Run { arguments: Vec<PathBuf> },
}

pub fn compare(bench: &Bench, title: &str, contenders: &[Contender], goal: &Goal) -> Result<Vec<(String, Speeds)>> {
    let builds = measure::least(bench.rounds, contenders.iter().map(|contender| &contender.build))?;
    // Builds that differ only in their threads give the same bytes, which are run once.
    let (mut programs, mut program_of) = (IndexMap::new(), Vec::new());
    if let Goal::Run { arguments } = goal {
        for Contender { outputs, .. } in contenders {
            let digest = twox_hash::XxHash64::oneshot(0, &std::fs::read(&outputs[0])?);
            program_of.push(programs.insert_full(digest, Job::new(&outputs[0]).args(arguments)).0);
        }
    }
    let distinct = measure::least(bench.rounds, programs.values())?;
    let runs: Vec<_> = program_of.into_iter().map(|index| &distinct[index]).collect();
    for (contender, run) in contenders.iter().zip(&runs) {
        ensure!(run.printed == runs[0].printed, "{title}: {} and {} disagree", contender.name, contenders[0].name);
    }

    println!("\n{title:<28}  CPU ms   speed   wall ms  peak MB  code bytes    run ms   speed");
    let mut ratios = Vec::new();
    for (index, (Contender { name, outputs, .. }, build)) in contenders.iter().zip(&builds).enumerate() {
        let code = outputs.iter().map(|output| measure::code_size(output)).sum::<Result<u64>>()?;
        let compile = builds[0].cpu.div_duration_f64(build.cpu);
        let (cpu, wall, peak) = (milliseconds(build.cpu), milliseconds(build.wall), megabytes(build.peak_bytes));
        print!("  {name:<25}{cpu:9.1}{compile:7.2}x{wall:10.1}{peak:9.1}{code:12}");
        let run = runs.get(index).map(|run| runs[0].cpu.div_duration_f64(run.cpu));
        match run {
            Some(speed) => println!("{:10.1}{speed:7.2}x", milliseconds(runs[index].cpu)),
            None => println!(),
        }
        ratios.push((name.clone(), Speeds { compile, run }));
    }
    Ok(ratios)
}
