//! The library calls that the interpreter supplies where the program defines none of that name: what small programs
//! use of libc, and the runtime's heap, so that its blocks are checked one by one.

mod format;
mod heap;
mod jump;
mod stdio;
mod strings;

use super::fault::{Cleanup, Signal, Step, Stop, invalid, unsupported};
use super::machine::Machine;
use super::memory::{Kind, Memory};
use crate::base::{Position, Result};
use crate::ir::{Cell, SymbolId};

/// Takes the integer argument registers, and gives the integer result.
pub type Routine = fn(&mut Machine<'_>, [u64; 6]) -> Step<u64>;

const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

/// What the routines keep between calls.
pub struct Library {
    /// They run from the last to the first.
    pub exit_handlers: Vec<u64>,
    /// The addresses of the variables in [`STREAMS`]. Each holds its own address, which stands for the stream.
    streams: [u64; 3],
}

impl Library {
    pub fn new(memory: &mut Memory) -> Result<Self> {
        let mut streams = [0; 3];
        for stream in &mut streams {
            *stream = memory.define(Kind::Data, 8, 8, Position::NONE)?;
            memory.store(Cell::I64, *stream, *stream)?;
        }
        Ok(Self { exit_handlers: Vec::new(), streams })
    }

    pub fn variable(&self, name: &[u8]) -> Option<u64> {
        STREAMS.iter().position(|stream| stream.as_bytes() == name).map(|index| self.streams[index])
    }
}

/// Whether the interpreter has its own version of a function, which the runtime's should not displace.
pub fn supplies(name: &[u8]) -> bool {
    routine(name).is_some()
}

pub fn routine(name: &[u8]) -> Option<Routine> {
    let families = [heap::routine, stdio::routine, strings::routine, jump::routine, process_routine];
    families.iter().find_map(|family| family(name))
}

fn process_routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"exit" | b"rtl_exit" => |_, [status, ..]| Err(Stop::Exit(status as u8, Cleanup::Run)),
        b"_exit" | b"_Exit" => |_, [status, ..]| Err(Stop::Exit(status as u8, Cleanup::Skip)),
        b"abort" => |_, _| Err(Stop::Signal(Signal::Abort, invalid("the program called `abort`"))),
        b"__assert_fail" => |machine, [assertion, ..]| {
            let assertion = bstr::BStr::new(machine.memory.string(assertion)?);
            Err(Stop::Signal(Signal::Abort, invalid(format!("the assertion `{assertion}` failed"))))
        },
        b"atexit" => |machine, [handler, ..]| {
            machine.library.exit_handlers.push(handler);
            Ok(0)
        },
        b"rtl_spawn" => |_, _| Err(unsupported("threads (`rtl_spawn`)").into()),
        b"rtl_signal" => |_, _| Err(unsupported("signals (`rtl_signal`)").into()),
        _ => return None,
    })
}

impl Machine<'_> {
    pub(super) fn call_routine(&mut self, symbol: SymbolId, routine: Routine) -> Step {
        self.registers.integers[0] = routine(self, self.registers.integers).map_err(|stop| match stop {
            Stop::Error(error) => error.note(format!("in a call of `${}`", self.module.symbols[symbol].name)).into(),
            stop => stop,
        })?;
        Ok(())
    }
}
