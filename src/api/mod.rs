//! The public library. Nothing here prints, exits, writes a file, or panics on misuse.
//!
//! Its types are its own and not the IR's, so that the IR can change. The builders check each call, and give the rest
//! of the compiler only what a reader could have given it.

mod attributes;
#[cfg(feature = "audit")]
mod audit;
mod compile;
mod data;
mod debug;
mod error;
mod function;
mod job;
mod module;
mod module_builder;
mod operations;
mod options;
mod run;
mod symbols;
mod types;

pub use attributes::Attribute;
#[cfg(feature = "audit")]
pub use audit::{KernelEntry, Reach, reach, scan};
pub use compile::{Output, compile};
pub use data::Data;
pub use debug::{DebugEntry, DebugId};
pub use error::{Error, Location};
pub use function::{Assembly, Block, Call, Clause, FunctionBuilder, Value, Variable};
pub use function::{DebugInstance, DebugPlace, InlinedCall};
pub use module::Module;
pub use module_builder::{Linkage, ModuleBuilder};
pub use operations::{Binary, Comparison, Conversion, Unary};
pub use options::{Input, Level, Options, Processor, Product};
pub use run::{Ending, Outcome, Process, run};
pub use types::{Aggregate, Signature, Type};

pub use crate::base::ErrorKind;
pub use crate::ir::{Lane, VectorOp};

use std::sync::atomic::{AtomicU64, Ordering};

/// Tells builders apart, so that a handle which reaches the wrong one is an error and not wrong code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Owner(u64);

impl Default for Owner {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Owner(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}
