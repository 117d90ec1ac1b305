//! A project's `cargo build`, as it usually is and with elfsmith as the code generator and linker.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::Bench;
use crate::measure::Job;

const STAGES: [&str; 3] = ["clean", "clean, cache kept", "after an edit"];

/// `source` is the file of the project that gets the edit. All is done in a copy.
pub fn run(bench: &Bench, project: &Path, source: &Path) -> Result<()> {
    let (copy, target, cache, linker) = ["project", "target", "cache", "elfsmith-ld"].map(|it| bench.path(it)).into();
    Job::new("cp").arg("-rL").arg(project).arg(&copy).run()?;
    std::os::unix::fs::symlink(fs::canonicalize(&bench.compiler)?, &linker)?;
    let source = copy.join(source);
    let original = fs::read_to_string(&source).with_context(|| source.display().to_string())?;
    let build = |flags: &str| {
        let environment = [format!("RUSTFLAGS={flags}"), format!("ELFSMITH_CACHE={}", cache.display())];
        let job = Job::new("env").args(environment).args(["cargo", "build", "--quiet", "--target-dir"]).arg(&target);
        job.arg("--manifest-path").arg(copy.join("Cargo.toml"))
    };
    let ways = [build(""), build(&format!("-C linker-plugin-lto -C linker={}", linker.display()))];

    let mut least = [[Duration::MAX; STAGES.len()]; 2];
    for _ in 0..bench.rounds {
        for (job, least) in ways.iter().zip(&mut least) {
            fs::write(&source, &original)?;
            for (stage, removed) in [&[&target, &cache][..], &[&target], &[]].into_iter().enumerate() {
                removed.iter().filter(|folder| folder.exists()).try_for_each(fs::remove_dir_all)?;
                if removed.is_empty() {
                    fs::write(&source, format!("{original}\n#[used] static EDIT: fn() -> u8 = || 1;\n"))?;
                }
                least[stage] = least[stage].min(job.run()?.cpu);
            }
        }
    }
    println!("\n{:<24}   usual s   elfsmith s   speed", "cargo build, CPU");
    for (stage, name) in STAGES.iter().enumerate() {
        let [usual, ours] = least.map(|times| times[stage].as_secs_f64());
        println!("  {name:<22}{usual:10.2}{ours:13.2}{:7.2}x", usual / ours);
    }
    Ok(())
}
