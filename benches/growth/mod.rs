//! Compile time and memory must grow in step with one function's size, whatever its shape.

mod shapes;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::shapes::{HEAD, SHAPES, Shape};
use crate::Bench;
use crate::measure::{self, Job, megabytes, milliseconds};

const REPEATS: [usize; 2] = [4_000, 40_000];
/// How many builds of each size are timed as one. A shorter job would more often fit between a machine's busy spells.
const BATCHES: [usize; 2] = [REPEATS[1] / REPEATS[0], 1];
const MOST_GROWTH: f64 = 15.0;

pub fn run(bench: &Bench, names: &[String]) -> Result<()> {
    let known: Vec<_> = SHAPES.iter().map(|shape| shape.name).collect();
    ensure!(names.iter().all(|name| known.contains(&name.as_str())), "the shapes are {}", known.join(", "));
    println!("\n{:<22}{:>28}{:>28}", format!("{} to {}", REPEATS[0], REPEATS[1]), "CPU ms", "peak MB");
    let mut failures = Vec::new();
    for shape in SHAPES.iter().filter(|shape| names.is_empty() || names.iter().any(|name| name == shape.name)) {
        let sources = [write_source(bench, shape, REPEATS[0])?, write_source(bench, shape, REPEATS[1])?];
        let mut results = Vec::new();
        for level in &bench.levels {
            let program = bench.path("grown");
            let schedule = (shape.name == "checks").then_some("--checks=schedule");
            let build = |size: usize| bench.build(&sources[size..=size], &[level, "-j1"], &program).args(schedule);
            let jobs = [0, 1].map(|size| build(size).repeat(BATCHES[size]));
            let costs = measure::least(bench.rounds, &jobs)?;
            results.push(Job::new(&program).run()?.printed);
            ensure!(results.last() == results.first(), "{}: the result at {level} differs", shape.name);

            print!("  {:<16}{level:<4}", shape.name);
            let times = [0, 1].map(|size| milliseconds(costs[size].cpu) / BATCHES[size] as f64);
            let peaks = [0, 1].map(|size| megabytes(costs[size].peak_bytes));
            for (what, [small, large]) in [("time", times), ("memory", peaks)] {
                print!("{small:11.1}{large:9.1}{:7.1}x", large / small);
                if large / small > MOST_GROWTH {
                    failures.push(format!("{what} for {} at {level}", shape.name));
                }
            }
            println!();
        }
    }
    ensure!(failures.is_empty(), "more than {MOST_GROWTH}-fold growth in {}", failures.join(", "));
    Ok(())
}

fn write_source(bench: &Bench, shape: &Shape, repeats: usize) -> Result<PathBuf> {
    let fill = |text: &str, index: usize| {
        let fields =
            [("{i}", index), ("{next}", index + 1), ("{back}", repeats - 1 - index), ("{cell}", index % 8 * 8)];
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
