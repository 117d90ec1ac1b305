//! The reference interpreter: the one executable meaning of the IR, to which the compiler is held.
//!
//! It takes a whole, verified program. Memory is its own and every access is checked. Syscalls are its boundary:
//! `kernel` models some, `libc` supplies the calls that small programs use, and anything else is an error that names
//! it when it is reached. It never recurses on the program's call depth.

mod assembly;
mod checks;
mod control;
mod convention;
mod execute;
mod fault;
mod floats;
mod image;
mod jump;
mod kernel;
mod libc;
mod machine;
mod memory;
mod prepared;
#[cfg(test)]
mod tests;
mod wide;

use std::fmt::Write;
use std::fs::File;

pub use self::fault::Signal;
use self::fault::{Cleanup, Step, Stop};
use self::kernel::Kernel;
pub use self::libc::supplies;
pub use self::machine::Scheduler;
use self::machine::{Frame, Machine};
use self::memory::Kind;
use crate::base::{Diagnostic, ErrorKind, Position, Result, Sources};
use crate::ir::{Binding, Cell, Definition, Module, Stub};

/// How many frames a long call stack shows from each end.
const SHOWN_FRAMES: usize = 12;

/// What the program is started with.
pub struct Invocation {
    /// The first is the program's name.
    pub arguments: Vec<Vec<u8>>,
    /// Each is `NAME=value`.
    pub environment: Vec<Vec<u8>>,
    /// Standard input, output and error, in place of the process's own.
    pub streams: Option<[File; 3]>,
    pub scheduler: Scheduler,
}

/// How a program with a defined meaning ends.
pub enum Ending {
    Exit(u8),
    /// With where and why.
    Signal(Signal, Diagnostic),
}

/// Runs `main`, on the process's own files. An error has its place and the call stack.
pub fn run(module: &Module, sources: &Sources, invocation: &Invocation) -> Result<Ending> {
    let mut machine = Machine::new(module, Kernel::new(invocation.streams.as_ref()), invocation.scheduler)?;
    let mut stop = machine.start(invocation).unwrap_or_else(|stop| stop);
    while let Stop::Exit(_, Cleanup::Run) = stop
        && let Some(handler) = machine.library.exit_handlers.pop()
    {
        // The frames are abandoned, but their objects live on, as they do under `exit`.
        machine.frames.clear();
        machine.controls.running.clear();
        stop = machine.run_to_return(handler, &[]).err().unwrap_or(stop);
    }
    let flushed = machine.kernel.flush();
    match stop {
        Stop::Exit(status, _) => flushed.map(|()| Ending::Exit(status)),
        Stop::Signal(signal, diagnostic) => Ok(Ending::Signal(signal, machine.locate(diagnostic, sources))),
        Stop::Error(diagnostic) => Err(machine.locate(diagnostic, sources)),
    }
}

impl Machine<'_> {
    fn start(&mut self, invocation: &Invocation) -> Step<Stop> {
        let main = self.global("main").ok_or_else(|| {
            Diagnostic::new(ErrorKind::Link, "the program has no `$main`").help("define `export function w $main()`")
        })?;
        for (id, symbol) in self.module.symbols.entries() {
            if let Definition::Stub(Stub::Indirect { resolver }) = symbol.definition {
                let chosen = self.run_to_return(self.image.addresses[resolver], &[])?;
                self.image.resolved.insert(self.image.addresses[id], self.image.resolve(chosen));
            }
        }
        let count = invocation.arguments.len() as u64;
        let vector = self.string_vectors(&[&invocation.arguments, &invocation.environment])?;
        let arguments = [count, vector, vector + 8 * (count + 1)];
        if let Some(set_arguments) = self.global("__rtl_set_arguments") {
            self.run_to_return(set_arguments, &arguments)?;
        }
        for old in [".ctors", ".dtors"] {
            if !self.image.function_array(self.module, &self.memory, old)?.is_empty() {
                let error = Diagnostic::new(ErrorKind::Unsupported, format!("the section `{old}` is not supported"));
                return Err(error.help("use `.init_array` and `.fini_array`").into());
            }
        }
        self.library.exit_handlers = self.image.function_array(self.module, &self.memory, ".fini_array")?;
        for array in [".preinit_array", ".init_array"] {
            for constructor in self.image.function_array(self.module, &self.memory, array)? {
                self.run_to_return(constructor, &arguments)?;
            }
        }
        Ok(Stop::Exit(self.run_to_return(main, &arguments)? as u8, Cleanup::Run))
    }

    fn global(&self, name: &str) -> Option<u64> {
        let mut defined = self.module.symbols.entries().filter(|(_, symbol)| symbol.is_defined());
        let (id, _) = defined.find(|(_, symbol)| symbol.name == name && symbol.binding != Binding::Local)?;
        Some(self.image.addresses[id])
    }

    /// Null-terminated vectors of C strings, end to end, and then an empty auxiliary vector.
    fn string_vectors(&mut self, vectors: &[&[Vec<u8>]]) -> Result<u64> {
        let count = vectors.iter().map(|strings| strings.len() as u64 + 1).sum::<u64>() + 2;
        let start = self.memory.allocate(Kind::Data, 8 * count, Position::NONE)?;
        let entries = vectors.iter().flat_map(|strings| strings.iter().map(Some).chain([None]));
        for (entry, string) in (start..).step_by(8).zip(entries) {
            let Some(string) = string else { continue };
            let address = self.memory.allocate(Kind::Data, string.len() as u64 + 1, Position::NONE)?;
            self.memory.write(address, string)?;
            self.memory.store(Cell::I64, entry, address)?;
        }
        Ok(start)
    }

    /// Gives a diagnostic the place where the program stopped, and the call stack.
    fn locate(&self, diagnostic: Diagnostic, sources: &Sources) -> Diagnostic {
        if self.frames.is_empty() {
            return diagnostic;
        }
        let mut stack = String::from("call stack, innermost first:");
        let hidden = SHOWN_FRAMES..self.frames.len().saturating_sub(SHOWN_FRAMES);
        for (depth, frame) in self.frames.iter().rev().enumerate() {
            if !hidden.contains(&depth) {
                _ = write!(stack, "\n{}", self.describe(frame, sources));
            } else if depth == hidden.start {
                _ = write!(stack, "\n... {} more", hidden.len());
            }
        }
        let mut located = Diagnostic::new(diagnostic.kind, &diagnostic.message).at(self.position());
        located = diagnostic.labels.iter().fold(located, |all, label| all.label(label.position, &label.text));
        located = diagnostic.notes.iter().chain([&stack]).fold(located, Diagnostic::note);
        diagnostic.help.iter().fold(located, Diagnostic::help)
    }

    fn describe(&self, frame: &Frame<'_>, sources: &Sources) -> String {
        let mut line = format!("${}", self.module.symbols[frame.code.symbol].name);
        if let Some(place) = sources.place(frame.position()) {
            _ = write!(line, " at {place}");
        }
        if let Some(mark) = self.module.line_mark(frame.position())
            && let Some(file) = mark.file
        {
            _ = write!(line, ", from {}:{}", self.module.debug_files[file], mark.line);
        }
        line
    }
}
