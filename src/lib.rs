//! A compiler backend that turns QBE IL or LLVM IR into a running x86-64 Linux ELF.
//!
//! Make a [`Module`] with a [`ModuleBuilder`] or with [`Module::parse`], and [`compile`] it to the bytes of an
//! executable, a shared library, an object or assembly. No assembler, linker or other process takes part.
//!
//! ```
//! use std::os::unix::fs::PermissionsExt;
//! use std::{fs, process::Command};
//!
//! use elfsmith::{Data, FunctionBuilder, Linkage, ModuleBuilder, Options, Signature, Type, Value};
//!
//! let mut main = FunctionBuilder::new(&Signature::new(&[], Some(Type::I32)));
//! let (print, greeting) = (main.address("rtl_print"), main.address("greeting"));
//! main.call(print, &Signature::new(&[Type::I64], None), &[greeting]);
//! main.ret(Some(Value::i32(0)));
//!
//! let mut module = ModuleBuilder::new();
//! module.define_function("main", Linkage::Export, main)?;
//! module.define_data("greeting", Linkage::Local, Data::new(1).bytes("hello\n\0"))?;
//! let output = elfsmith::compile([module.finish()], &Options::default())?;
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! fs::write("hello", output.bytes)?;
//! fs::set_permissions("hello", fs::Permissions::from_mode(0o755))?;
//! assert_eq!(Command::new("./hello").output()?.stdout, b"hello\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The library never prints, exits or writes a file, and leaves no thread behind. Bad input and a misused builder give
//! an [`Error`]. So does a bug in elfsmith, as [`ErrorKind::Internal`], once the process's panic hook has seen it.
#![warn(missing_docs)]
// Much of what the layers offer is for the commands alone.
#![cfg_attr(not(feature = "cli"), allow(unused))]

mod analysis;
mod api;
mod asm;
mod base;
#[cfg(feature = "cli")]
mod cli;
mod driver;
mod dwarf;
mod elf;
mod emit;
mod interp;
mod ir;
mod kernel;
mod link;
mod obj;
mod opt;
#[cfg(feature = "audit")]
mod reach;
mod read;
mod regalloc;
#[cfg(feature = "audit")]
mod scan;
mod ssa;
mod symbols;
mod x64;

#[cfg(any(fuzzing, test))]
#[doc(hidden)]
pub mod fuzzing;

pub use api::*;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as command_line;

/// Runs the tutorial's Rust as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/tutorial.md")]
struct Tutorial;
