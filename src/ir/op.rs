//! The op table: each operation once, with its IL spelling. [`super::evaluate`] gives their meaning.

use super::{Cell, Extension, Type};

/// Defines an enum whose variants have spellings.
macro_rules! spelled {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $spelling:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub const fn spelling(self) -> &'static str {
                match self { $(Self::$variant => $spelling,)* }
            }
        }
    };
}
pub(super) use spelled;

spelled! {
    UnaryOp {
        Copy = "copy",
        /// The low half of an `I64`.
        Truncate = "copy",
        Negate = "neg",
        /// Of a float.
        Abs = "abs",
        Sqrt = "sqrt",
        /// The type's width for zero.
        LeadingZeros = "clz",
        /// The type's width for zero.
        TrailingZeros = "ctz",
        CountOnes = "popcnt",
        ByteSwap = "bswap",
        SignExtend8 = "extsb",
        ZeroExtend8 = "extub",
        SignExtend16 = "extsh",
        ZeroExtend16 = "extuh",
        SignExtend32 = "extsw",
        ZeroExtend32 = "extuw",
        FloatExtend = "exts",
        FloatTruncate = "truncd",
        DoubleExtend = "extd",
        F80Truncate = "trunct",
        F80ToSigned = "ttosi",
        F80ToUnsigned = "ttoui",
        F32ToSigned = "stosi",
        F32ToUnsigned = "stoui",
        F64ToSigned = "dtosi",
        F64ToUnsigned = "dtoui",
        Signed32ToFloat = "swtof",
        Unsigned32ToFloat = "uwtof",
        Signed64ToFloat = "sltof",
        Unsigned64ToFloat = "ultof",
        /// The same bits, between an integer and a float.
        Bitcast = "cast",
    }
}

impl UnaryOp {
    /// The operand's type when the result is a `result`, or `None` if the operation cannot give one.
    pub const fn operand_type(self, result: Type) -> Option<Type> {
        use Type::*;
        use UnaryOp::*;
        Some(match (self, result) {
            (Copy, _) | (Negate, I32 | I64 | F32 | F64) | (Abs | Sqrt, F32 | F64) => result,
            (LeadingZeros | TrailingZeros | CountOnes | ByteSwap, I32 | I64) => result,
            (SignExtend8 | ZeroExtend8 | SignExtend16 | ZeroExtend16, I32 | I64) => I32,
            (SignExtend32 | ZeroExtend32, I64) | (Signed32ToFloat | Unsigned32ToFloat, F32 | F64) | (Bitcast, F32) => {
                I32
            }
            (Truncate, I32) | (Signed64ToFloat | Unsigned64ToFloat, F32 | F64) | (Bitcast, F64) => I64,
            (FloatExtend, F64) | (F32ToSigned | F32ToUnsigned, I32 | I64) | (Bitcast, I32) => F32,
            (FloatTruncate, F32) | (F64ToSigned | F64ToUnsigned, I32 | I64) | (Bitcast, I64) => F64,
            (Negate | Abs | Sqrt, F80) | (F80Truncate, F32 | F64) | (F80ToSigned | F80ToUnsigned, I32 | I64) => F80,
            (Signed32ToFloat | Unsigned32ToFloat, F80) => I32,
            (Signed64ToFloat | Unsigned64ToFloat, F80) => I64,
            (FloatExtend, F80) => F32,
            (DoubleExtend, F80) => F64,
            _ => return None,
        })
    }

    /// The operation that widens an `I8`, `I16` or `I32` cell.
    pub const fn extend(cell: Cell, extension: Extension) -> Option<Self> {
        Some(match (cell, extension) {
            (Cell::I8, Extension::Sign) => Self::SignExtend8,
            (Cell::I8, Extension::Zero) => Self::ZeroExtend8,
            (Cell::I16, Extension::Sign) => Self::SignExtend16,
            (Cell::I16, Extension::Zero) => Self::ZeroExtend16,
            (Cell::I32, Extension::Sign) => Self::SignExtend32,
            (Cell::I32, Extension::Zero) => Self::ZeroExtend32,
            _ => return None,
        })
    }

    /// The inverse of [`Self::extend`].
    pub const fn extension(self) -> Option<(Cell, Extension)> {
        Some(match self {
            Self::SignExtend8 => (Cell::I8, Extension::Sign),
            Self::ZeroExtend8 => (Cell::I8, Extension::Zero),
            Self::SignExtend16 => (Cell::I16, Extension::Sign),
            Self::ZeroExtend16 => (Cell::I16, Extension::Zero),
            Self::SignExtend32 => (Cell::I32, Extension::Sign),
            Self::ZeroExtend32 => (Cell::I32, Extension::Zero),
            _ => return None,
        })
    }
}

spelled! {
    BinaryOp {
        Add = "add",
        Sub = "sub",
        Mul = "mul",
        /// Signed, or of floats.
        Div = "div",
        Rem = "rem",
        UnsignedDiv = "udiv",
        UnsignedRem = "urem",
        /// The upper half of the double-width product.
        MulHigh = "mulh",
        UnsignedMulHigh = "umulh",
        And = "and",
        Or = "or",
        Xor = "xor",
        ShiftLeft = "shl",
        ShiftRight = "shr",
        ShiftRightSigned = "sar",
        RotateLeft = "rotl",
        RotateRight = "rotr",
    }
}

impl BinaryOp {
    pub const fn accepts(self, ty: Type) -> bool {
        ty.is_integer() || ty.is_float() && matches!(self, Self::Add | Self::Sub | Self::Mul | Self::Div)
    }

    /// Whether the second operand is an `I32` count, taken modulo the width.
    pub const fn is_shift(self) -> bool {
        matches!(
            self,
            Self::ShiftLeft | Self::ShiftRight | Self::ShiftRightSigned | Self::RotateLeft | Self::RotateRight
        )
    }

    pub const fn rhs_type(self, ty: Type) -> Type {
        if self.is_shift() { Type::I32 } else { ty }
    }

    pub const fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Mul | Self::MulHigh | Self::UnsignedMulHigh | Self::And | Self::Or | Self::Xor)
    }

    pub const fn may_trap(self, ty: Type) -> bool {
        ty.is_integer() && matches!(self, Self::Div | Self::Rem | Self::UnsignedDiv | Self::UnsignedRem)
    }
}

/// A promise that an integer `add`, `sub`, `mul` or `shl` does not wrap. If it does, its result is poison, as in LLVM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct NoWrap {
    /// Spelled `nsw` before the operation.
    pub signed: bool,
    /// Spelled `nuw`.
    pub unsigned: bool,
}

impl NoWrap {
    pub const NONE: Self = Self { signed: false, unsigned: false };

    pub fn suits(self, op: BinaryOp, ty: Type) -> bool {
        let can_wrap = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::ShiftLeft);
        self == Self::NONE || can_wrap && matches!(ty, Type::I32 | Type::I64)
    }

    /// What both promise.
    pub const fn shared_with(self, other: Self) -> Self {
        Self { signed: self.signed && other.signed, unsigned: self.unsigned && other.unsigned }
    }
}

spelled! {
    /// Integer arithmetic that also says whether the exact result does not fit.
    OverflowOp {
        SignedAdd = "saddo",
        UnsignedAdd = "uaddo",
        SignedSub = "ssubo",
        UnsignedSub = "usubo",
        SignedMul = "smulo",
        UnsignedMul = "umulo",
    }
}

impl OverflowOp {
    pub fn new(op: BinaryOp, extension: Extension) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| (it.wrapping(), it.extension()) == (op, extension))
    }

    /// The operation that gives its first result.
    pub const fn wrapping(self) -> BinaryOp {
        match self {
            Self::SignedAdd | Self::UnsignedAdd => BinaryOp::Add,
            Self::SignedSub | Self::UnsignedSub => BinaryOp::Sub,
            Self::SignedMul | Self::UnsignedMul => BinaryOp::Mul,
        }
    }

    /// How it reads its operands.
    pub const fn extension(self) -> Extension {
        match self {
            Self::SignedAdd | Self::SignedSub | Self::SignedMul => Extension::Sign,
            Self::UnsignedAdd | Self::UnsignedSub | Self::UnsignedMul => Extension::Zero,
        }
    }
}

spelled! {
    /// A test of two operands, spelled between `c` and their type's letter.
    Condition {
        Equal = "eq",
        /// Holds when a float operand is a NaN.
        NotEqual = "ne",
        SignedLess = "slt",
        SignedLessEqual = "sle",
        SignedGreater = "sgt",
        SignedGreaterEqual = "sge",
        UnsignedLess = "ult",
        UnsignedLessEqual = "ule",
        UnsignedGreater = "ugt",
        UnsignedGreaterEqual = "uge",
        FloatLess = "lt",
        FloatLessEqual = "le",
        FloatGreater = "gt",
        FloatGreaterEqual = "ge",
        Ordered = "o",
        Unordered = "uo",
    }
}

impl Condition {
    pub const fn accepts(self, ty: Type) -> bool {
        use Condition::*;
        match self {
            Equal | NotEqual => ty.is_integer() || ty.is_float(),
            FloatLess | FloatLessEqual | FloatGreater | FloatGreaterEqual | Ordered | Unordered => ty.is_float(),
            _ => ty.is_integer(),
        }
    }

    /// The condition that holds exactly when this one does not, if there is one.
    pub const fn negated(self) -> Option<Self> {
        use Condition::*;
        Some(match self {
            Equal => NotEqual,
            NotEqual => Equal,
            SignedLess => SignedGreaterEqual,
            SignedLessEqual => SignedGreater,
            SignedGreater => SignedLessEqual,
            SignedGreaterEqual => SignedLess,
            UnsignedLess => UnsignedGreaterEqual,
            UnsignedLessEqual => UnsignedGreater,
            UnsignedGreater => UnsignedLessEqual,
            UnsignedGreaterEqual => UnsignedLess,
            Ordered => Unordered,
            Unordered => Ordered,
            _ => return None,
        })
    }

    /// The condition that gives the same answer with the operands exchanged.
    pub const fn swapped(self) -> Self {
        use Condition::*;
        match self {
            SignedLess => SignedGreater,
            SignedLessEqual => SignedGreaterEqual,
            SignedGreater => SignedLess,
            SignedGreaterEqual => SignedLessEqual,
            UnsignedLess => UnsignedGreater,
            UnsignedLessEqual => UnsignedGreaterEqual,
            UnsignedGreater => UnsignedLess,
            UnsignedGreaterEqual => UnsignedLessEqual,
            FloatLess => FloatGreater,
            FloatLessEqual => FloatGreaterEqual,
            FloatGreater => FloatLess,
            FloatGreaterEqual => FloatLessEqual,
            _ => self,
        }
    }
}

spelled! {
    /// A sequentially consistent read-modify-write, spelled before the cell's letter.
    AtomicOp {
        Exchange = "xchg",
        Add = "xadd",
    }
}

spelled! {
    FenceKind {
        /// Keeps the compiler from moving memory accesses across it, and emits nothing.
        Compiler = "barrier",
        /// Also orders them in the processor.
        Hardware = "fence",
        /// Also waits for earlier instructions to finish, which stops speculation.
        Load = "lfence",
        /// Also orders stores that bypass the cache.
        Store = "sfence",
        /// A compiler barrier that tells the processor it is in a spin loop.
        Pause = "pause",
    }
}

spelled! {
    /// An address that the running function or thread has.
    Query {
        /// Where the caller's frame pointer is kept, just below the return address.
        FrameAddress = "frameaddress",
        ReturnAddress = "returnaddress",
        ThreadPointer = "threadpointer",
    }
}

spelled! {
    /// How a system call reaches the kernel.
    Route {
        /// By the instruction, or through libc under `--rtl-libc`.
        ByMode = "syscall",
        Raw = "syscall_raw",
    }
}

/// What a load or store promises about other accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ordering {
    Plain,
    /// Happens exactly once, at its width, in order with other effects. Spelled `volatile` before the operation.
    Volatile,
    /// Volatile, and no access moves across it: an acquiring load or a releasing store. Spelled `atomic`.
    Atomic,
}
