//! The pipeline, from inputs to the bytes of an output. It never prints, writes a file or exits.
//!
//! [`load`] makes one program of the inputs, and is shared by every command that reads a program. [`build`] goes on to
//! compile and link it.

mod adapters;
pub mod audit;
mod build;
mod confine;
mod input;
pub mod inspect;
mod load;
mod named;
mod order;
mod resolve;
mod runtime;
mod shadowing;
mod syscalls;
mod threads;

pub use build::{Options, Product, READ_PHASE, Report, Teardown, build};
pub use input::{Files, Input, Inputs, read_text};
pub use load::{Goal, Program, Request, load};
pub use runtime::{SyscallMode, THUNK};
pub use threads::Threads;
