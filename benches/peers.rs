//! Whole programs, built by elfsmith and by the tools that it replaces.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::compare::{Contender, Goal, compare};
use crate::measure::{Job, find_on_path};
use crate::summary::Summary;
use crate::{Bench, Programs, chart};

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
    /// What `units` were made from, if that is at hand, and the flags that it needs.
    c_files: Vec<PathBuf>,
    c_flags: Vec<String>,
    goal: Goal,
}

impl Program {
    fn alone(title: String, unit: PathBuf, c_files: Vec<PathBuf>) -> Self {
        Self { title, units: vec![unit], c_files, c_flags: Vec::new(), goal: Goal::Run { arguments: Vec::new() } }
    }
}

pub fn il(bench: &Bench, programs: &Programs) -> Result<()> {
    beside(bench, &gather(programs, &["ssa"])?, qbe)
}

pub fn llvm(bench: &Bench, programs: &Programs) -> Result<()> {
    beside(bench, &gather(programs, &["ll", "bc"])?, llc)
}

pub fn hello(bench: &Bench) -> Result<()> {
    let source = bench.path("hello.ssa");
    fs::write(&source, HELLO)?;
    beside(bench, &[Program::alone("hello".into(), source, Vec::new())], qbe)
}

pub fn c(bench: &Bench, mut files: Vec<PathBuf>) -> Result<()> {
    let cproc = find_on_path("cproc").context("this benchmark needs cproc on PATH")?;
    if files.is_empty() {
        files = files_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/programs"), &["c"])?;
    }
    let mut programs = Vec::new();
    for (index, file) in files.into_iter().enumerate() {
        let unit = bench.path(&format!("unit{index}.ssa"));
        Job::new(&cproc).args(["-emit-qbe", "-o"]).arg(&unit).arg(&file).run()?;
        programs.push(Program::alone(title(&file), unit, vec![file]));
    }
    beside(bench, &programs, qbe)
}

fn beside(bench: &Bench, programs: &[Program], peer: fn(&Bench, &Program) -> Option<Contender>) -> Result<()> {
    let mut summary = Summary::default();
    for program in programs {
        let peers = [peer(bench, program), gcc(bench, program), clang(bench, program)].into_iter().flatten();
        let contenders: Vec<_> = peers.chain(ours(bench, program)).collect();
        summary.add(compare(bench, &program.title, &contenders, &program.goal)?);
        for level in &bench.levels {
            println!("\nphases at {level} -j1");
            build(bench, program, &[level, "-j1", "--time"]).build.run()?;
        }
    }
    summary.print();
    bench.chart.iter().try_for_each(|path| chart::draw(&summary, path).with_context(|| path.display().to_string()))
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
    let llc = find_on_path("llc-19").or_else(|| find_on_path("llc"))?;
    Some(peer(bench, program, "llc -O0", |job, unit, object| {
        job.then(&llc).args(["-O0", "-filetype=obj", "-relocation-model=pic", "-o"]).arg(object).arg(unit)
    }))
}

fn gcc(bench: &Bench, program: &Program) -> Option<Contender> {
    optimizing(bench, program, "gcc -O2", Job::new("gcc").arg("-O2"), &program.c_files)
}

/// It starts from the same LLVM IR, or else from the C.
fn clang(bench: &Bench, program: &Program) -> Option<Contender> {
    let job = Job::new(find_on_path("clang").or_else(|| find_on_path("clang-19"))?).args(["-O3", "-w"]);
    let is_il = program.units[0].extension().is_some_and(|it| it == "ssa");
    optimizing(bench, program, "clang -O3", job, if is_il { &program.c_files } else { &program.units })
}

fn optimizing(bench: &Bench, program: &Program, name: &str, job: Job, inputs: &[PathBuf]) -> Option<Contender> {
    if inputs.is_empty() || matches!(program.goal, Goal::Compile) {
        return None;
    }
    let output = bench.path(name);
    let build = job.args(&program.c_flags).args(inputs).args(["-lm", "-o"]).arg(&output);
    Some(Contender { name: name.into(), build, outputs: vec![output] })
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

fn gather(programs: &Programs, extensions: &[&str]) -> Result<Vec<Program>> {
    let program = |path: &PathBuf| {
        let units = files_below(path, extensions).with_context(|| path.display().to_string())?;
        ensure!(!units.is_empty(), "{} holds no .{} file", path.display(), extensions.join(" or ."));
        let arguments = [path.join("input")].into_iter().filter(|input| input.is_file()).collect();
        let flags = path.join("cflags");
        let flags = if flags.is_file() { fs::read_to_string(flags)? } else { String::new() };
        Ok(Program {
            title: title(path),
            units,
            c_files: files_below(path, &["c"])?,
            c_flags: flags.split_whitespace().map(String::from).collect(),
            goal: if programs.no_run { Goal::Compile } else { Goal::Run { arguments } },
        })
    };
    programs.paths.iter().map(program).collect()
}

fn files_below(path: &Path, extensions: &[&str]) -> Result<Vec<PathBuf>> {
    if !path.metadata()?.is_dir() {
        return Ok(path
            .extension()
            .filter(|&found| extensions.iter().any(|&it| found == it))
            .map(|_| path.into())
            .into_iter()
            .collect());
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        files.extend(files_below(&entry?.path(), extensions)?);
    }
    files.sort();
    Ok(files)
}

fn title(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}
