//! The pipeline, from inputs to the bytes of an output. It never prints, writes a file or exits.
//!
//! [`load`] makes one program of the inputs, and is shared by every command that reads a program. [`build`] goes on to
//! compile and link it.

mod adapters;
mod advice;
#[cfg(feature = "audit")]
pub mod audit;
mod build;
mod cache;
mod confine;
mod input;
pub mod inspect;
mod load;
mod named;
#[cfg(feature = "audit")]
mod own_entries;
mod plan;
mod reached;
mod resolver;
mod runtime;
mod separate;
mod shadowing;
mod spare;
mod static_libc;
mod supply;
mod syscalls;
mod threads;
mod unit;
mod unreadable;

pub use build::{Options, Product, READ_PHASE, Report, Teardown, build, build_with};
pub use cache::Cache;
pub use input::{Files, Input, Inputs, Mode, read_file};
pub use load::{Goal, Program, Request, load};
pub use runtime::{SyscallMode, THUNK};
pub use separate::Separation;
pub use supply::DefaultLibraries;
pub use threads::Threads;
pub use unit::read_text;
