//! The library calls that the interpreter supplies where the program defines none of that name: what small programs
//! use of libc, and the runtime's heap, so that its blocks are checked one by one.

mod floats;
mod format;
mod heap;
mod stdio;
mod strings;

use super::control::Control;
use super::convention::Registers;
use super::fault::{Cleanup, Signal, Step, Stop, invalid, unsupported};
use super::floats::FloatEnvironment;
use super::kernel::Kernel;
use super::memory::{Kind, Memory};
use crate::base::{Position, Result};
use crate::ir::{Cell, Module};

/// Takes the integer argument registers, and gives the integer result.
pub type Routine = fn(&mut Context<'_>, [u64; 6]) -> Step<u64>;

/// All that a routine can reach.
pub struct Context<'a> {
    pub memory: &'a mut Memory,
    pub kernel: &'a mut Kernel,
    pub library: &'a mut Library,
    pub registers: &'a Registers,
    /// Of the call.
    pub position: Position,
}

/// Those that work on frames are the machine's own.
#[derive(Clone, Copy)]
pub enum Supplied {
    Routine(Routine),
    SetJump,
    LongJump,
    Control(Control),
    SoftFloat(floats::SoftFloat),
}

const STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

/// What the routines keep between calls.
pub struct Library {
    /// They run from the last to the first.
    pub exit_handlers: Vec<u64>,
    /// The addresses of the variables in [`STREAMS`]. Each holds its own address, which stands for the stream.
    streams: [u64; 3],
    pub floats: FloatEnvironment,
}

impl Library {
    pub fn new(module: &Module, memory: &mut Memory) -> Result<Self> {
        let mut streams = [0; 3];
        for stream in &mut streams {
            *stream = memory.define(Kind::Data, 8, 8, Position::NONE)?;
            memory.store(Cell::I64, *stream, *stream)?;
        }
        let is_observed = module
            .symbols
            .iter()
            .filter(|symbol| !symbol.is_defined())
            .any(|symbol| floats::environment_routine(&symbol.name).is_some());
        Ok(Self { exit_handlers: Vec::new(), streams, floats: FloatEnvironment::new(is_observed) })
    }

    pub fn variable(&self, name: &[u8]) -> Option<u64> {
        STREAMS.iter().position(|stream| stream.as_bytes() == name).map(|index| self.streams[index])
    }
}

/// Whether the interpreter has its own version of a function, which the runtime's should not displace.
pub fn supplies(name: &[u8]) -> bool {
    routine(name).is_some()
}

pub fn routine(name: &[u8]) -> Option<Supplied> {
    let families = [heap::routine, stdio::routine, strings::routine, floats::environment_routine, process_routine];
    match name {
        b"setjmp" | b"_setjmp" | b"sigsetjmp" | b"__sigsetjmp" => Some(Supplied::SetJump),
        b"longjmp" | b"_longjmp" | b"siglongjmp" | b"__longjmp_chk" => Some(Supplied::LongJump),
        _ if let Some(control) = Control::named(name) => Some(Supplied::Control(control)),
        _ if let Some(routine) = floats::SoftFloat::named(name) => Some(Supplied::SoftFloat(routine)),
        _ => families.iter().find_map(|family| family(name)).map(Supplied::Routine),
    }
}

fn process_routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"exit" | b"rtl_exit" => |_, [status, ..]| Err(Stop::Exit(status as u8, Cleanup::Run)),
        b"_exit" | b"_Exit" => |_, [status, ..]| Err(Stop::Exit(status as u8, Cleanup::Skip)),
        b"abort" => |_, _| Err(Stop::Signal(Signal::Abort, invalid("the program called `abort`"))),
        b"__assert_fail" => |context, [assertion, ..]| {
            let assertion = bstr::BStr::new(context.memory.string(assertion)?);
            Err(Stop::Signal(Signal::Abort, invalid(format!("the assertion `{assertion}` failed"))))
        },
        b"atexit" => |context, [handler, ..]| {
            context.library.exit_handlers.push(handler);
            Ok(0)
        },
        b"rtl_spawn" => |_, _| Err(unsupported("threads (`rtl_spawn`)").into()),
        b"rtl_signal" => |_, _| Err(unsupported("signals (`rtl_signal`)").into()),
        _ => return None,
    })
}
