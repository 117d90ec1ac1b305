//! The bits of a value that may be wider than 64.

use super::{Lane, Type};
use crate::base::define_index;

define_index!(
    /// An entry of a function's constant pool.
    WideId,
    "wide"
);

/// Up to 256 bits, least first. Those above the value's width are zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wide(pub [u64; 4]);

impl Wide {
    pub const ZERO: Wide = Wide([0; 4]);
    pub const BYTES: usize = 32;

    /// Each lane takes the low bits of its number.
    pub fn from_lanes(lane: Lane, lanes: impl IntoIterator<Item = u64>) -> Self {
        let mut wide = Self::ZERO;
        for (start, bits) in (0..).step_by(lane.bits() as usize).zip(lanes) {
            wide.0[start / 64] |= (bits & lane.mask()) << (start % 64);
        }
        wide
    }

    pub fn lane(&self, lane: Lane, index: usize) -> u64 {
        let start = index * lane.bits() as usize;
        self.0[start / 64] >> (start % 64) & lane.mask()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::from_lanes(Lane::I8, bytes.iter().map(|&byte| byte.into()))
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        std::array::from_fn(|index| self.lane(Lane::I8, index) as u8)
    }

    /// Without the bits above a type's width.
    pub fn truncated(self, ty: Type) -> Self {
        Self::from_bytes(&self.to_bytes()[..ty.bits() as usize / 8])
    }

    pub const fn low(self) -> u64 {
        self.0[0]
    }
}

impl From<u64> for Wide {
    fn from(bits: u64) -> Self {
        Self([bits, 0, 0, 0])
    }
}

impl From<u128> for Wide {
    fn from(bits: u128) -> Self {
        Self([bits as u64, (bits >> 64) as u64, 0, 0])
    }
}
