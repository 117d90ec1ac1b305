//! Facts about a function that passes and the backend share.
//!
//! An analysis describes the function as it was when `compute` ran. Each keeps its memory for the next `compute`, takes
//! near-linear time on any graph, and never recurses.

mod alias;
mod assignments;
mod cfg;
mod constants;
mod debug_values;
mod dominators;
mod escapes;
mod loops;
mod profile;
mod semidominators;
#[cfg(test)]
mod tests;

pub use alias::{Aliases, Location, Writes};
pub use assignments::{Assignment, Key, Reaching, propagate};
pub use cfg::{Cfg, Predecessor};
pub use constants::{Traced, Tracer, constants_through_calls};
pub use debug_values::drop_lost_values;
pub use dominators::Dominators;
pub use escapes::Borrowing;
pub use loops::{LoopId, Loops};
pub use profile::Profile;
