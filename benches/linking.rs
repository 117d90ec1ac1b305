//! A large link: LLVM's static libraries into one executable, beside lld and mold.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::measure::{self, Job, find_on_path, megabytes, milliseconds};

/// It needs no header. The libraries come in whole, or as far as this and their own references lead.
const PROGRAM: &str = r#"
int puts(const char *);
void *LLVMModuleCreateWithName(const char *), *LLVMGetFirstTarget(void);
char *LLVMPrintModuleToString(void *), *LLVMGetTargetName(void *);
void LLVMRunPasses(void), LLVMParseIRInContext(void), LLVMTargetMachineEmitToFile(void), LLVMOrcCreateLLJIT(void);
void (*volatile more[])(void) = {LLVMRunPasses, LLVMParseIRInContext, LLVMTargetMachineEmitToFile, LLVMOrcCreateLLJIT};
#define CALL(name) void name(void); name();
#define TARGET(name) CALL(LLVMInitialize##name##TargetInfo) CALL(LLVMInitialize##name##Target) \
    CALL(LLVMInitialize##name##TargetMC) CALL(LLVMInitialize##name##AsmPrinter)
int main(void) {
    TARGETS
    puts(LLVMGetTargetName(LLVMGetFirstTarget()));
    return puts(LLVMPrintModuleToString(LLVMModuleCreateWithName("linked"))) < 0 || !more[0];
}
"#;

pub fn run(bench: &Bench) -> Result<()> {
    let arguments = format!("@{}", response_file(bench)?);
    let lld = find_on_path("ld.lld-19").or_else(|| find_on_path("ld.lld")).context("lld is not on PATH")?;
    // mold would leave the end of its work to a child that nobody waits for.
    let linkers = [
        ("elfsmith", Job::new(&bench.compiler).arg("ld")),
        ("lld", Job::new(lld)),
        ("mold", Job::new("mold").arg("--no-fork")),
    ];
    for (title, flags) in [("as needed", &[][..]), ("--gc-sections", &["--gc-sections"])] {
        let link =
            |(name, linker): &(&str, Job)| linker.clone().args(flags).arg(&arguments).arg("-o").arg(bench.path(name));
        let costs = measure::least(bench.rounds, &linkers.each_ref().map(link))?;
        let printed = linkers
            .iter()
            .map(|(name, _)| Ok(Job::new(bench.path(name)).run()?.printed))
            .collect::<Result<Vec<_>>>()?;
        ensure!(printed.iter().all(|text| *text == printed[0]), "the programs print different things");
        println!(
            "\n{title:16}{:>10}{:>10}{:>10}{:>10}{:>10}{:>10}",
            "CPU ms", "of ours", "wall ms", "of ours", "peak MB", "output MB"
        );
        for ((name, _), cost) in linkers.iter().zip(&costs) {
            let [cpu, wall] = [cost.cpu, cost.wall].map(milliseconds);
            let ratios = [cpu / milliseconds(costs[0].cpu), wall / milliseconds(costs[0].wall)];
            let sizes = [cost.peak_bytes, fs::metadata(bench.path(name))?.len()].map(megabytes);
            println!(
                "{name:16}{cpu:10.0}{:10.2}{wall:10.0}{:10.2}{:10.0}{:10.0}",
                ratios[0], ratios[1], sizes[0], sizes[1]
            );
        }
    }
    Ok(())
}

/// Writes the arguments that c++ would give its linker, and gives the file's path.
fn response_file(bench: &Bench) -> Result<String> {
    let config = |flag| {
        Ok::<_, anyhow::Error>(String::from_utf8(
            Job::new("llvm-config-19").args(["--link-static", flag]).run()?.printed,
        )?)
    };
    let folder = config("--libdir")?;
    // Debian's list has Polly's, which are in another package.
    let libraries = config("--libs")?;
    let libraries = libraries.split_whitespace().filter(|it| it.starts_with("-lLLVM"));
    let targets: String = config("--targets-built")?.split_whitespace().map(|name| format!("TARGET({name})")).collect();
    let [source, object, recorder, path] = ["main.c", "main.o", "ld", "arguments"].map(|name| bench.path(name));
    fs::write(&source, PROGRAM.replace("TARGETS", &targets))?;
    fs::write(&recorder, format!("#!/bin/sh\nprintf '%s\\n' \"$@\" > '{}'\n", path.display()))?;
    fs::set_permissions(&recorder, fs::Permissions::from_mode(0o755))?;
    let job =
        Job::new("cc").arg("-c").arg(source).arg("-o").arg(&object).then("c++").args(["-fno-use-linker-plugin", "-B"]);
    job.arg(bench.path(""))
        .arg(object)
        .args(["-L", folder.trim()])
        .args(libraries)
        .args(["-l:libz.so.1", "-l:libzstd.so.1"])
        .run()?;
    Ok(path.display().to_string())
}
