//! Arithmetic on LLVM's scalars, in terms of the IR's. It knows nothing of syntax, and assumes that types are right.
//!
//! An integer of up to 32 bits is an `I32`, and any other is one or more `I64` limbs, least first. The bits above its
//! width may hold anything, so an operation that would see them extends first. The builder knows which are already zero,
//! and folds constants, so code that is written for any width comes out short for the usual ones.

mod bits;
mod builder;
mod convert;
mod divide;
mod float;
mod integer;
mod x87;

use smallvec::SmallVec;

pub use builder::Builder;

use crate::ir::Value;
use crate::read::llvm::types::Scalar;

pub type Limbs = SmallVec<[Value; 4]>;

#[derive(Clone, Debug)]
pub struct Number {
    pub ty: Scalar,
    pub limbs: Limbs,
}

impl Number {
    #[inline]
    pub fn single(ty: Scalar, value: Value) -> Self {
        Self { ty, limbs: Limbs::from_buf_and_len([value; 4], 1) }
    }

    #[inline]
    pub fn bool(value: Value) -> Self {
        Self::single(Scalar::BOOL, value)
    }

    #[inline]
    pub fn bits(&self) -> u32 {
        self.ty.bits()
    }

    #[inline]
    pub fn low(&self) -> Value {
        self.limbs[0]
    }

    /// The same parts, as an integer of the same width.
    pub fn as_integer(&self) -> Self {
        Self { ty: Scalar::Int(self.bits()), limbs: self.limbs.clone() }
    }

    pub fn top(&self) -> Value {
        self.limbs[self.limbs.len() - 1]
    }

    /// How many bits of the top limb are the number's.
    #[inline]
    fn top_bits(&self) -> u32 {
        (self.bits() - 1) % 64 + 1
    }

    /// How many bits the limbs have room for.
    fn room(&self) -> u32 {
        self.ty.part_type().bits() * self.limbs.len() as u32
    }

    /// Whether it is exactly one of the IR's values.
    fn is_native(&self) -> bool {
        matches!(self.bits(), 32 | 64)
    }
}
