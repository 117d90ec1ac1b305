//! The stated limits. Each is far above real input, and refusing what exceeds one costs no time or memory.

use crate::base::{Diagnostic, ErrorKind, Result};

/// The most that some quantity may be.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub most: u64,
    what: &'static str,
    unit: &'static str,
}

/// How deep types, or constants, may be inside each other.
pub const NESTING: Limit = Limit { most: 256, what: "the nesting depth", unit: "levels" };
pub const AGGREGATE_SIZE: Limit = Limit { most: 1 << 40, what: "the size of a type", unit: "bytes" };
pub const DATA_SIZE: Limit = Limit { most: 1 << 40, what: "the size of a data definition", unit: "bytes" };
/// Also bounds one slot, and an aggregate that is passed by value.
pub const FRAME_SIZE: Limit = Limit { most: 1 << 30, what: "the size of a stack frame", unit: "bytes" };
pub const BLIT_SIZE: Limit = Limit { most: i32::MAX as u64, what: "the size of a blit", unit: "bytes" };
pub const ALIGNMENT: Limit = Limit { most: 1 << 24, what: "an alignment", unit: "bytes" };
pub const INTEGER_WIDTH: Limit = Limit { most: 4096, what: "the width of an LLVM integer", unit: "bits" };
/// Bounds an LLVM vector, and an aggregate that is a value. An integer counts once for each 64 bits.
pub const VALUE_PARTS: Limit = Limit { most: 1024, what: "the size of an LLVM value", unit: "scalars" };

impl Limit {
    /// Gives `amount` back if it is within the limit. The error has no place yet.
    #[inline]
    pub fn check(self, amount: u64) -> Result<u64> {
        if amount <= self.most { Ok(amount) } else { Err(self.exceeded()) }
    }

    #[cold]
    pub fn exceeded(self) -> Diagnostic {
        Diagnostic::new(ErrorKind::Limit, format!("{} is limited to {} {}", self.what, self.most, self.unit))
    }
}

/// Checks that `bytes` is a power of two within [`ALIGNMENT`]. The error has no place yet.
#[inline]
pub fn alignment(bytes: u64) -> Result<u32> {
    if !bytes.is_power_of_two() {
        return Err(no_power_of_two(bytes));
    }
    Ok(ALIGNMENT.check(bytes)? as u32)
}

#[cold]
fn no_power_of_two(bytes: u64) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, format!("an alignment must be a power of two, not {bytes}"))
}
