//! What `--rtl-libc` costs: the time of a syscall through the thunk, and the thunk's size as call sites multiply.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol};

use crate::Bench;
use crate::measure::{self, Job};

const THUNK: &str = "__rtl_syscall";
const GETPPID: u32 = 110;
const CALLS: u32 = 2_000_000;

pub fn run(bench: &Bench) -> Result<()> {
    let [raw, through_libc] = build_both(bench, 1)?;
    let costs = measure::least(bench.rounds, &[Job::new(raw), Job::new(through_libc)])?;
    let [raw, through_libc] = [0, 1].map(|mode| costs[mode].cpu.as_secs_f64() * 1e9 / f64::from(CALLS));
    println!("\ngetppid: {raw:.1} ns raw, {through_libc:.1} ns through the thunk, {:.2}x", through_libc / raw);

    println!("\n  call sites  thunk bytes  code bytes, raw  --rtl-libc");
    let mut sizes = Vec::new();
    for sites in [1, 100, 10_000] {
        let [raw, through_libc] = build_both(bench, sites)?;
        let find = |file: &object::File<'_>| file.symbol_by_name(THUNK).map(|symbol| symbol.size());
        let size = measure::inspect(&through_libc, find)?.context("the program has no thunk")?;
        println!("{sites:12}{size:13}{:17}{:12}", measure::code_size(&raw)?, measure::code_size(&through_libc)?);
        sizes.push(size);
    }
    ensure!(sizes.iter().all(|&size| size == sizes[0]), "the thunk grows with its call sites");
    Ok(())
}

/// A program that makes [`CALLS`] calls from so many sites, raw and then through libc. It fails if the last call does.
fn build_both(bench: &Bench, sites: u32) -> Result<[PathBuf; 2]> {
    let calls = format!("%parent =l syscall {GETPPID}\n").repeat(sites as usize);
    let source = [bench.path("getppid.ssa")];
    let text = format!(
        "export function w $main() {{
        @start
            %left =w copy {CALLS}
        @again
            {calls}
            %left =w sub %left, {sites}
            jnz %left, @again, @done
        @done
            %failed =w csltl %parent, 0
            ret %failed
        }}"
    );
    fs::write(&source[0], text)?;
    let programs = [bench.path("raw"), bench.path("through-libc")];
    bench.build(&source, &[], &programs[0]).run()?;
    bench.build(&source, &["--rtl-libc"], &programs[1]).run()?;
    Ok(programs)
}
