//! What the fuzz targets in `fuzz/` do with one input. Each panics on a finding.
//!
//! Only a fuzzer's build and the unit tests have this module. No input is ever run, and none can name a file to open.

use std::num::NonZeroUsize;

use crate::base::{ErrorKind, Result, Severity, Sources, Style};
use crate::driver::{self, Input, Inputs, Product, Report, SyscallMode, Threads};
use crate::ir::{self, Definition};
use crate::opt::Level;
use crate::scan::sites;
use crate::{link, read};

/// A valid input may ask for an output of gigabytes, which only slows the search down.
const MOST_DATA: u64 = 1 << 20;

/// QBE IL.
pub fn il(text: &[u8]) {
    let mut sources = Sources::default();
    let file = sources.add("input.ssa".into(), text.to_vec()).unwrap();
    if let Some(module) = accept(read::qbe::read(&file, settings_for(text)), &sources) {
        through_the_compiler(module, sources);
    }
}

/// LLVM IR, as text or as bitcode.
pub fn llvm(text: &[u8]) {
    let mut sources = Sources::default();
    let file = sources.add("input.ll".into(), text.to_vec()).unwrap();
    if let Some(module) = accept(read::llvm::read(&file, settings_for(text)), &sources) {
        through_the_compiler(module, sources);
    }
}

fn settings_for(text: &[u8]) -> read::Settings {
    let optimizes = text.len() % 2 == 1;
    read::Settings { threads: 1, debug_info: true, builds_ssa: optimizes, inlines: optimizes }
}

/// An object, an archive, a shared library or a linker script, linked with a program that calls its `f`.
pub fn link(bytes: &[u8]) {
    const CALLER: &str = "export function $_start() {\n@start\n\tcall $f()\n\thlt\n}\n";
    if link::is_script(bytes) {
        accept(link::script_inputs("input", bytes), &Sources::default());
        return;
    }
    for output in [link::Output::Executable, link::Output::SharedLibrary { soname: None }] {
        let input = |name: &str, bytes: &[u8]| Input::Bytes { name: name.into(), bytes: bytes.to_vec() };
        let list = vec![input("caller.ssa", CALLER.as_bytes()), input("input", bytes)];
        let product = Product::Linked(link::Options { output, ..link::Options::default() });
        build(list, driver::Options { product, level: Level::O0, ..driver::Options::default() }, Sources::default());
    }
}

/// An ELF file of any machine, or an archive of them.
pub fn scan(bytes: &[u8]) {
    accept(sites("input", bytes), &Sources::default());
}

/// What a reader accepts is valid, prints as IL that reads back, and compiles at each level.
fn through_the_compiler(module: ir::Module, mut sources: Sources) {
    accept(ir::verify::module(&module), &sources);
    let printed = sources.add("printed.ssa".into(), ir::print::module(&module)).unwrap();
    match read::qbe::read(&printed, Default::default()) {
        Ok(again) => _ = accept(ir::verify::module(&again), &sources),
        Err(error) => panic!("{}", error.render(&sources, Severity::Error, Style::Plain)),
    }
    let is_huge = |data: &ir::Data| data.size().max(data.align.into()) > MOST_DATA;
    if module.symbols.iter().any(|symbol| matches!(&symbol.definition, Definition::Data(data) if is_huge(data))) {
        return;
    }
    let builds = [
        (Level::O0, Product::Assembly, SyscallMode::Raw),
        (Level::O1, Product::Object, SyscallMode::Libc),
        (Level::O2, Product::Object, SyscallMode::Raw),
    ];
    for (level, product, syscall_mode) in builds {
        let (debug_info, schedule_checks) = (level == Level::O1, level == Level::O2);
        let options =
            driver::Options { product, level, syscall_mode, debug_info, schedule_checks, ..driver::Options::default() };
        build(vec![Input::Module(module.clone())], options, sources.clone());
    }
}

fn build(list: Vec<Input>, options: driver::Options, mut sources: Sources) {
    let options = driver::Options { verify: true, threads: Threads(Some(NonZeroUsize::MIN)), ..options };
    let built = driver::build(Inputs { list, ..Inputs::default() }, &options, &mut sources, &mut Report::default());
    accept(built, &sources);
}

/// An error is fine if it blames the input and can be shown.
fn accept<T>(result: Result<T>, sources: &Sources) -> Option<T> {
    let check = |error: crate::base::Diagnostic| {
        let shown = error.render(sources, Severity::Error, Style::Plain);
        assert!(error.kind != ErrorKind::Internal, "{shown}");
    };
    result.map_err(check).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Diagnostic;

    /// Each target gets its own kind of input, the others' kinds, and each of them cut short.
    #[test]
    fn valid_and_truncated_inputs_are_no_findings() {
        let text = "export function $f() {\n@start\n\tsyscall 39\n\tret\n}\n";
        let options = crate::Options { product: crate::Product::Object, ..crate::Options::default() };
        let object = crate::compile([crate::Module::parse("f.ssa", text).unwrap()], &options).unwrap().bytes;
        for input in [text.as_bytes(), b"define void @f() {\n  ret void\n}\n", b"GROUP ( a.so -lb )", &object] {
            for length in (0..=input.len()).rev().step_by(input.len() / 16) {
                [il, llvm, link, scan].iter().for_each(|target| target(&input[..length]));
            }
        }
    }

    #[test]
    fn damaged_bitcode_is_no_finding() {
        let seed = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seed.rs");
        let flags = ["--edition=2024", "--crate-type=lib", "-Cpanic=abort", "-Cdebuginfo=2", "-O", "--emit=llvm-bc=-"];
        let made = std::process::Command::new("rustc").args(flags).arg(seed).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut bytes = made.stdout.clone();
            llvm(&bytes[..random.usize(..bytes.len())]);
            bytes[random.usize(4..made.stdout.len())] ^= 1 << random.u32(..8);
            llvm(&bytes);
        }
    }

    #[test]
    #[should_panic = "at fault"]
    fn a_fault_of_the_compiler_is_a_finding() {
        accept::<()>(Err(Diagnostic::new(ErrorKind::Internal, "at fault")), &Sources::default());
    }
}
