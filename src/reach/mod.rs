//! Finds the syscalls and imports that a program can reach, and makes seccomp filters of them.
//!
//! It is sound before it is precise. An address that reached code or data holds counts as called, and a syscall whose
//! number is not provably one of some constants is "any syscall". It assumes that the program keeps to the calling
//! convention and does not make up addresses of code.
//!
//! [`linked`] reads finished executables and libraries. Every filter comes from there, so that nothing that the
//! compiler or the linker adds can be missing from it. [`unlinked`] reads IL and objects, and stops at their imports.

mod dot;
mod embedded;
mod explore;
mod graph;
mod il;
mod kernel_entries;
mod layout;
pub mod linked;
mod machine_code;
mod names;
pub mod seccomp;
pub mod unlinked;

pub use dot::dot;
pub use embedded::has_embedded_entry;
pub use graph::{EdgeKind, Graph, Node, NodeId, NodeKind, is_syscall};
