//! The operations that a builder offers, and the IR's for each.

use crate::ir::{BinaryOp, Condition, OverflowOp, Type, UnaryOp};

/// Defines a public enum, and `lower`, which gives the IR's variant for each of its own.
macro_rules! operations {
    ($(#[$doc:meta])* $name:ident => $ir:ident { $($(#[$variant_doc:meta])* $variant:ident => $lowered:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub(super) fn lower(self) -> $ir {
                match self { $(Self::$variant => $ir::$lowered,)* }
            }
        }
    };
}

operations! {
    /// An operation whose result has its operand's type.
    Unary => UnaryOp {
        /// Of an integer, wrapping, or of a float.
        Negate => Negate,
        /// Of a float.
        Abs => Abs,
        /// Of a float.
        Sqrt => Sqrt,
        /// Of an integer. For zero, the type's width.
        LeadingZeros => LeadingZeros,
        /// Of an integer. For zero, the type's width.
        TrailingZeros => TrailingZeros,
        /// How many bits of an integer are set.
        CountOnes => CountOnes,
        /// An integer's bytes in reverse.
        ByteSwap => ByteSwap,
    }
}

operations! {
    /// An operation on two values of one type, which is also the result's. Integers wrap.
    ///
    /// Only the first four take floats. The count of a shift or rotation is any integer, modulo the type's width.
    /// Dividing an integer by zero, or the least signed one by -1, raises SIGFPE if the result is used.
    Binary => BinaryOp {
        /// The sum.
        Add => Add,
        /// The difference.
        Sub => Sub,
        /// The product.
        Mul => Mul,
        /// The quotient of floats, or of signed integers, rounded towards zero.
        Div => Div,
        /// The remainder of `Div`, with the dividend's sign.
        Rem => Rem,
        /// The quotient of unsigned integers.
        UnsignedDiv => UnsignedDiv,
        /// The remainder of `UnsignedDiv`.
        UnsignedRem => UnsignedRem,
        /// The upper half of the signed double-width product.
        MulHigh => MulHigh,
        /// The upper half of the unsigned double-width product.
        UnsignedMulHigh => UnsignedMulHigh,
        /// Bitwise.
        And => And,
        /// Bitwise.
        Or => Or,
        /// Bitwise.
        Xor => Xor,
        /// Fills with zeros.
        ShiftLeft => ShiftLeft,
        /// Fills with the sign.
        ShiftRight => ShiftRightSigned,
        /// Fills with zeros.
        UnsignedShiftRight => ShiftRight,
        /// Towards the top bit.
        RotateLeft => RotateLeft,
        /// Towards the bottom bit.
        RotateRight => RotateRight,
    }
}

/// A test of two values of one type.
///
/// The first six also take floats, and of those only `NotEqual` holds for a NaN. The last two take only floats.
/// Integers are signed unless the
/// name says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Comparison {
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterEqual,
    /// `<`
    UnsignedLess,
    /// `<=`
    UnsignedLessEqual,
    /// `>`
    UnsignedGreater,
    /// `>=`
    UnsignedGreaterEqual,
    /// The sum does not fit.
    AddOverflows,
    /// The difference does not fit.
    SubOverflows,
    /// The product does not fit.
    MulOverflows,
    /// The sum does not fit.
    UnsignedAddOverflows,
    /// The difference is negative.
    UnsignedSubOverflows,
    /// The product does not fit.
    UnsignedMulOverflows,
    /// Neither is a NaN.
    Ordered,
    /// One is a NaN.
    Unordered,
}

/// What the IR does for a [`Comparison`].
pub(super) enum Test {
    Compare(Condition),
    Overflows(OverflowOp),
}

impl Comparison {
    /// The test for operands of type `ty`, if there is one.
    pub(super) fn lower_for(self, ty: Type) -> Option<Test> {
        use Condition::*;
        let ordered = |float, integer| if ty.is_float() { float } else { integer };
        let overflows = |op| matches!(ty, Type::I32 | Type::I64).then_some(Test::Overflows(op));
        let condition = match self {
            Self::Equal => Equal,
            Self::NotEqual => NotEqual,
            Self::Less => ordered(FloatLess, SignedLess),
            Self::LessEqual => ordered(FloatLessEqual, SignedLessEqual),
            Self::Greater => ordered(FloatGreater, SignedGreater),
            Self::GreaterEqual => ordered(FloatGreaterEqual, SignedGreaterEqual),
            Self::UnsignedLess => UnsignedLess,
            Self::UnsignedLessEqual => UnsignedLessEqual,
            Self::UnsignedGreater => UnsignedGreater,
            Self::UnsignedGreaterEqual => UnsignedGreaterEqual,
            Self::Ordered => Ordered,
            Self::Unordered => Unordered,
            Self::AddOverflows => return overflows(OverflowOp::SignedAdd),
            Self::SubOverflows => return overflows(OverflowOp::SignedSub),
            Self::MulOverflows => return overflows(OverflowOp::SignedMul),
            Self::UnsignedAddOverflows => return overflows(OverflowOp::UnsignedAdd),
            Self::UnsignedSubOverflows => return overflows(OverflowOp::UnsignedSub),
            Self::UnsignedMulOverflows => return overflows(OverflowOp::UnsignedMul),
        };
        condition.accepts(ty).then_some(Test::Compare(condition))
    }
}

/// How [`convert`](super::FunctionBuilder::convert) reads and writes integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Conversion {
    /// Keeps the number, and takes an `I32` or `I64` on either side as signed.
    Signed,
    /// Keeps the number, and takes an `I32` or `I64` on either side as unsigned.
    Unsigned,
    /// Keeps the bits, between `I32` and `F32` or between `I64` and `F64`.
    Bits,
}

impl Conversion {
    pub(super) fn lower(self, from: Type, to: Type) -> Option<UnaryOp> {
        use {Type::*, UnaryOp::*};
        let (signed, unsigned) = match (from, to) {
            _ if from == to => return Some(Copy),
            (V128 | V256, _) | (_, V128 | V256) => return None,
            _ if self == Self::Bits => return (from.bits() == to.bits()).then_some(Bitcast),
            (F32, F80) => (FloatExtend, FloatExtend),
            (F64, F80) => (DoubleExtend, DoubleExtend),
            (F80, F32 | F64) => (F80Truncate, F80Truncate),
            (F80, _) => (F80ToSigned, F80ToUnsigned),
            (F32, F64) => (FloatExtend, FloatExtend),
            (F64, F32) => (FloatTruncate, FloatTruncate),
            (I64, I32) => (Truncate, Truncate),
            (I32, I64) => (SignExtend32, ZeroExtend32),
            (I32, _) => (Signed32ToFloat, Unsigned32ToFloat),
            (I64, _) => (Signed64ToFloat, Unsigned64ToFloat),
            (F32, _) => (F32ToSigned, F32ToUnsigned),
            (F64, _) => (F64ToSigned, F64ToUnsigned),
        };
        Some(if self == Self::Signed { signed } else { unsigned })
    }
}
