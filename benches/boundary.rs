//! What `--rtl-libc` costs: the time of a syscall through the thunk, the thunk's size as call sites multiply, and the
//! clock in each mode beside C's.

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
    clocks(bench)
}

fn clocks(bench: &Bench) -> Result<()> {
    let (source, in_c) = ([bench.path("clock.ssa")], bench.path("clock.c"));
    let again = format!("%left =w copy {CALLS}\n@again\n%now =l call $rtl_clock(w 1)\n%left =w sub %left, 1");
    fs::write(
        &source[0],
        format!("export function w $main() {{\n@start\n{again}\njnz %left, @again, @done\n@done\nret 0\n}}"),
    )?;
    let again = format!("for (int i = 0; i < {CALLS}; i++) clock_gettime(CLOCK_MONOTONIC, &now);");
    fs::write(&in_c, format!("#include <time.h>\nint main(void) {{ struct timespec now; {again} }}"))?;
    let modes = [("raw", &[][..]), ("--rtl-libc", &["--rtl-libc"]), ("--rtl-libc=named", &["--rtl-libc=named"])];
    let programs = ["clock-c", "clock-raw", "clock-thunk", "clock-named"].map(|name| bench.path(name));
    Job::new("cc").arg("-O2").arg(&in_c).arg("-o").arg(&programs[0]).run()?;
    for ((_, flags), program) in modes.iter().zip(&programs[1..]) {
        bench.build(&source, flags, program).run()?;
    }
    let costs = measure::least(bench.rounds, &programs.map(Job::new))?;
    println!("\n{:24}{:>8}{:>12}", "the clock", "ns", "times C's");
    for (title, cost) in ["C"].into_iter().chain(modes.map(|mode| mode.0)).zip(&costs) {
        let seconds = cost.cpu.as_secs_f64();
        println!("  {title:22}{:8.1}{:11.2}x", seconds * 1e9 / f64::from(CALLS), seconds / costs[0].cpu.as_secs_f64());
    }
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
