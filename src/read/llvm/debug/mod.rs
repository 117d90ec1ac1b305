//! LLVM's debug metadata as the IR's debug information. A damaged node only loses what it would have said.
//!
//! A thread [`describe`]s each function that it reads, with a node's own number in place of each entry's and each file's.
//! Then [`translate`] makes the entries that those name, and all that they refer to.

mod entries;
mod node;
mod scopes;
mod types;

pub use entries::translate;
pub use scopes::{Sighting, describe};

use super::metadata::NodeId;
use crate::ir::debug::EntryId;

pub fn provisional(node: NodeId) -> EntryId {
    EntryId::new(node.0 as usize)
}
