//! Compile time and memory must grow in step with one function's size, whatever its shape. Its frame and code must stay
//! within a small multiple of -O0's.

mod shapes;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use self::shapes::{HEAD, SHAPES, Shape};
use crate::Bench;
use crate::measure::{self, Job, megabytes, milliseconds};

const REPEATS: [usize; 2] = [4_000, 40_000];
/// How many builds of each size are timed as one. A shorter job would more often fit between a machine's busy spells.
const BATCHES: [usize; 2] = [REPEATS[1] / REPEATS[0], 1];
const MOST_GROWTH: f64 = 15.0;
const MOST_TIMES_O0: f64 = 3.0;
/// Saved registers and a fixed number of spills are no growth.
const SMALL_FRAME: u64 = 1024;

struct Outcome {
    result: String,
    frame_bytes: u64,
    file_bytes: u64,
}

pub fn run(bench: &Bench, names: &[String]) -> Result<()> {
    let known: Vec<_> = SHAPES.iter().map(|shape| shape.name).collect();
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the shapes are {}", known.join(", "));
    let sizes = format!("{} to {}", REPEATS[0], REPEATS[1]);
    println!("\n{sizes:<22}{:>28}{:>28}{:>13}{:>13}", "CPU ms", "peak MB", "frame / -O0", "code / -O0");
    let mut failures = Vec::new();
    for shape in SHAPES.iter().filter(|shape| names.is_empty() || names.iter().any(|name| name == shape.name)) {
        let sources = [write_source(bench, shape, REPEATS[0])?, write_source(bench, shape, REPEATS[1])?];
        let program = bench.path("grown");
        bench.build(&sources[1..], &["-O0", "-s"], &program).run()?;
        let plain = Outcome::of(&program)?;
        for level in &bench.levels {
            let schedule = (shape.name == "checks").then_some("--checks=schedule");
            let build =
                |size: usize| bench.build(&sources[size..=size], &[level, "-j1", "-s"], &program).args(schedule);
            let jobs = [0, 1].map(|size| build(size).repeat(BATCHES[size]));
            let costs = measure::least(bench.rounds, &jobs)?;
            let outcome = Outcome::of(&program)?;
            ensure!(outcome.result == plain.result, "{}: the result at {level} differs", shape.name);

            print!("  {:<16}{level:<4}", shape.name);
            let times = [0, 1].map(|size| milliseconds(costs[size].cpu) / BATCHES[size] as f64);
            let peaks = [0, 1].map(|size| megabytes(costs[size].peak_bytes));
            for (what, [small, large]) in [("time", times), ("memory", peaks)] {
                print!("{small:11.1}{large:9.1}{:7.1}x", large / small);
                if large / small > MOST_GROWTH {
                    failures.push(format!("{what} for {} at {level}", shape.name));
                }
            }
            let frames = [&outcome, &plain].map(|it| it.frame_bytes.max(SMALL_FRAME));
            for (what, [own, plain]) in [("frame", frames), ("code", [outcome.file_bytes, plain.file_bytes])] {
                let ratio = own as f64 / plain as f64;
                print!("{ratio:12.1}x");
                if ratio > MOST_TIMES_O0 {
                    failures.push(format!("{what} for {} at {level}", shape.name));
                }
            }
            println!();
        }
    }
    ensure!(failures.is_empty(), "too much growth in {}", failures.join(", "));
    Ok(())
}

impl Outcome {
    fn of(program: &Path) -> Result<Self> {
        let printed = String::from_utf8(Job::new(program).run()?.printed)?;
        let (result, frame) = printed.trim_end().split_once('\n').context("the program printed too little")?;
        Ok(Self { result: result.into(), frame_bytes: frame.parse()?, file_bytes: fs::metadata(program)?.len() })
    }
}

fn write_source(bench: &Bench, shape: &Shape, repeats: usize) -> Result<PathBuf> {
    let fill = |text: &str, index: usize| {
        let fields = [
            ("{i}", index),
            ("{next}", index + 1),
            ("{back}", repeats - 1 - index),
            ("{cell}", index % 8 * 8),
            ("{far}", (index * 7919 + 13) % repeats),
            ("{other}", index * 104_729 % repeats),
        ];
        fields.iter().fold(text.to_owned(), |text, (field, value)| text.replace(field, &value.to_string()))
    };
    let path = bench.path(&format!("{}-{repeats}.ssa", shape.name));
    let mut file = BufWriter::new(File::create(&path)?);
    file.write_all(HEAD.as_bytes())?;
    writeln!(file, "{}", shape.start)?;
    for part in shape.parts {
        let part = part.lines().map(str::trim).collect::<Vec<_>>().join("\n");
        (0..repeats).try_for_each(|index| writeln!(file, "{}", fill(&part, index)))?;
    }
    writeln!(file, "{}\nret %x\n}}", fill(shape.end, repeats - 1))?;
    file.flush()?;
    Ok(path)
}
