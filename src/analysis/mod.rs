//! Facts about a function that passes and the backend share.
//!
//! An analysis describes the function as it was when `compute` ran. Each keeps its memory for the next `compute`, takes
//! near-linear time on any graph, and never recurses.

mod alias;
mod cfg;
mod dominators;
mod loops;
mod profile;
#[cfg(test)]
mod tests;

pub use alias::{Aliases, Location, Writes};
pub use cfg::{Cfg, Predecessor};
pub use dominators::Dominators;
pub use loops::{LoopId, Loops};
pub use profile::Profile;
