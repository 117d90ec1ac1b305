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
/// The load is volatile, so that no level can inline the call.
const THROUGH_POINTER: &str = "%function =l volatile loadl $pointer\n%parent =l call %function()";

pub fn run(bench: &Bench) -> Result<()> {
    // Where the kernel disturbs the prediction of returns, the first return after a syscall is slow. Going through libc
    // always has one. Raw code has one unless it repeats the syscall without leaving its function.
    println!("\n{:24}{:>8}{:>12}{:>8}", "getppid, ns", "raw", "--rtl-libc", "ratio");
    for (title, call) in [("in a function", THROUGH_POINTER.into()), ("in a bare loop", inline_calls(1))] {
        let costs = measure::least(bench.rounds, &build_both(bench, &call, 1)?.map(Job::new))?;
        let [raw, through_libc] = [0, 1].map(|mode| costs[mode].cpu.as_secs_f64() * 1e9 / f64::from(CALLS));
        println!("  {title:22}{raw:8.1}{through_libc:12.1}{:7.2}x", through_libc / raw);
    }

    println!("\n  call sites  thunk bytes  code bytes, raw  --rtl-libc");
    let mut sizes = Vec::new();
    for sites in [1, 100, 10_000] {
        let [raw, through_libc] = build_both(bench, &inline_calls(sites), sites)?;
        let find = |file: &object::File<'_>| file.symbol_by_name(THUNK).map(|symbol| symbol.size());
        let size = measure::inspect(&through_libc, find)?.context("the program has no thunk")?;
        println!("{sites:12}{size:13}{:17}{:12}", measure::code_size(&raw)?, measure::code_size(&through_libc)?);
        sizes.push(size);
    }
    ensure!(sizes.iter().all(|&size| size == sizes[0]), "the thunk grows with its call sites");
    Ok(())
}

fn inline_calls(sites: u32) -> String {
    format!("%parent =l syscall {GETPPID}\n").repeat(sites as usize)
}

/// A program that makes [`CALLS`] calls from the sites in `calls`, raw and then through libc. It fails if the last
/// call does.
fn build_both(bench: &Bench, calls: &str, sites: u32) -> Result<[PathBuf; 2]> {
    let source = [bench.path("getppid.ssa")];
    let text = format!(
        "function l $parent() {{
        @start
            %parent =l syscall {GETPPID}
            ret %parent
        }}
        data $pointer = {{ l $parent }}
        export function w $main() {{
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
