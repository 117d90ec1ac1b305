//! Whole programs, built by elfsmith and by the tools that it replaces.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::compare::{Contender, Goal, compare, summarize};
use crate::measure::{Job, find_on_path};
use crate::{Bench, Programs};

const HELLO: &str = r#"
data $greeting = { b "hello, world", b 0 }
export function w $main() {
@start
	call $puts(l $greeting)
	ret 0
}
"#;

struct Program {
    title: String,
    units: Vec<PathBuf>,
    goal: Goal,
}

pub fn il(bench: &Bench, programs: &Programs) -> Result<()> {
    beside(bench, &gather(programs, "ssa")?, qbe)
}

pub fn llvm(bench: &Bench, programs: &Programs) -> Result<()> {
    beside(bench, &gather(programs, "ll")?, llc)
}

pub fn hello(bench: &Bench) -> Result<()> {
    let source = bench.path("hello.ssa");
    fs::write(&source, HELLO)?;
    let program = Program { title: "hello".into(), units: vec![source], goal: Goal::Run { arguments: Vec::new() } };
    beside(bench, &[program], qbe)
}

/// gcc's compile time includes its frontend. The others start from cproc's IL.
pub fn c(bench: &Bench, mut files: Vec<PathBuf>) -> Result<()> {
    let cproc = find_on_path("cproc").context("this benchmark needs cproc on PATH")?;
    if files.is_empty() {
        files = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs"), "c")?;
    }
    let mut summary = Vec::new();
    for file in files {
        let (unit, output) = (bench.path("unit.ssa"), bench.path("gcc"));
        Job::new(&cproc).args(["-emit-qbe", "-o"]).arg(&unit).arg(&file).run()?;
        let program = Program { title: title(&file), units: vec![unit], goal: Goal::Run { arguments: Vec::new() } };
        let build = Job::new("gcc").arg("-O2").arg(&file).args(["-lm", "-o"]).arg(&output);
        let gcc = Contender { name: "gcc -O2".into(), build, outputs: vec![output] };
        let contenders: Vec<_> = [gcc].into_iter().chain(qbe(bench, &program)).chain(ours(bench, &program)).collect();
        summary.push(compare(bench, &program.title, &contenders, &program.goal)?);
    }
    summarize(&summary);
    Ok(())
}

fn beside(bench: &Bench, programs: &[Program], peer: fn(&Bench, &Program) -> Option<Contender>) -> Result<()> {
    let mut summary = Vec::new();
    for program in programs {
        let contenders: Vec<_> = peer(bench, program).into_iter().chain(ours(bench, program)).collect();
        summary.push(compare(bench, &program.title, &contenders, &program.goal)?);
        for level in &bench.levels {
            println!("\nphases at {level} -j1");
            build(bench, program, &[level, "-j1", "--time"]).build.run()?;
        }
    }
    summarize(&summary);
    Ok(())
}

fn ours(bench: &Bench, program: &Program) -> impl Iterator<Item = Contender> {
    bench.levels.iter().flat_map(|level| ["-j1", "-j2"].map(|threads| build(bench, program, &[level, threads])))
}

fn build(bench: &Bench, program: &Program, flags: &[&str]) -> Contender {
    let output = bench.path(&format!("elfsmith{}", flags.concat()));
    let last_flag = if let Goal::Compile = program.goal { "-c" } else { "-lm" };
    let build = bench.build(&program.units, flags, &output).arg(last_flag);
    Contender { name: format!("elfsmith {}", flags.join(" ")), build, outputs: vec![output] }
}

fn qbe(bench: &Bench, program: &Program) -> Option<Contender> {
    let (qbe, text) = (find_on_path("qbe")?, bench.path("peer.s"));
    Some(peer(bench, program, "qbe+as", |job, unit, object| {
        job.then(&qbe).arg("-o").arg(&text).arg(unit).then("as").arg("-o").arg(object).arg(&text)
    }))
}

fn llc(bench: &Bench, program: &Program) -> Option<Contender> {
    let llc = find_on_path("llc").or_else(|| find_on_path("llc-19"))?;
    Some(peer(bench, program, "llc -O0", |job, unit, object| {
        job.then(&llc).args(["-O0", "-filetype=obj", "-relocation-model=pic", "-o"]).arg(object).arg(unit)
    }))
}

/// `compile` adds the commands that make an object of one unit.
fn peer(bench: &Bench, program: &Program, name: &str, compile: impl Fn(Job, &Path, &Path) -> Job) -> Contender {
    let objects: Vec<_> = (0..program.units.len()).map(|index| bench.path(&format!("peer{index}.o"))).collect();
    let build =
        program.units.iter().zip(&objects).fold(Job::default(), |job, (unit, object)| compile(job, unit, object));
    if let Goal::Compile = program.goal {
        return Contender { name: name.into(), build, outputs: objects };
    }
    let output = bench.path("peer");
    let build = build.then("cc").arg("-no-pie").args(objects).args(["-lm", "-o"]).arg(&output);
    Contender { name: format!("{name}+cc"), build, outputs: vec![output] }
}

fn gather(programs: &Programs, extension: &str) -> Result<Vec<Program>> {
    let program = |path: &PathBuf| {
        let units = files_below(path, extension).with_context(|| path.display().to_string())?;
        ensure!(!units.is_empty(), "{} holds no .{extension} file", path.display());
        let arguments = [path.join("input")].into_iter().filter(|input| input.is_file()).collect();
        Ok(Program {
            title: title(path),
            units,
            goal: if programs.no_run { Goal::Compile } else { Goal::Run { arguments } },
        })
    };
    programs.paths.iter().map(program).collect()
}

fn files_below(path: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(path.extension().filter(|&found| found == extension).map(|_| path.into()).into_iter().collect());
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        files.extend(files_below(&entry?.path(), extension)?);
    }
    files.sort();
    Ok(files)
}

fn title(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}
