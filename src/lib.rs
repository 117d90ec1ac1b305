//! A compiler backend that turns QBE IL or LLVM IR into a running x86-64 Linux ELF.
#![allow(dead_code, unused_imports)]

mod base;

mod ir;

mod obj;

mod analysis;

mod read;

mod opt;

mod interp;

mod regalloc;

mod x64;

mod dwarf;

mod emit;

mod elf;

mod link;

mod scan;

mod reach;

mod driver;

// api

mod cli;

#[doc(hidden)]
pub use cli::main as command_line;
