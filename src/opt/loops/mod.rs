//! The passes that rewrite innermost loops, and the analyses that they share.
//!
//! | File | Job |
//! |---|---|
//! | `shape` | Finds a loop's blocks, its entry and its latch |
//! | `draft` | Holds new instructions until a pass decides to use them |
//! | `body` | If-conversion: one round of a loop as straight-line code |
//! | `induction` | Values that are linear in the round's number, and trip counts |
//! | `live_outs` | The values that are used after a loop |
//! | `strip` | Strip-mining: puts a loop that does several rounds at once before the original |

mod body;
mod draft;
mod forward;
mod induction;
mod live_outs;
pub mod preheaders;
pub mod reduce_strength;
mod shape;
mod strip;
pub mod unroll;
pub mod vectorize;
