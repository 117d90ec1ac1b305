//! Operations on lanes. A vector is only bits, as in WebAssembly: each operation says how it cuts them into lanes.

mod evaluate;
mod simplify;

use std::fmt;

pub use evaluate::evaluate;
pub use simplify::{Simpler, simplify};

use super::{Cell, Effect, Extension, Features, Function, Inst, Type, Value, Wide};

/// What a vector is cut into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Lane {
    /// A byte.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// C's `float`.
    F32,
    /// C's `double`.
    F64,
}

impl Lane {
    pub(crate) const ALL: [Lane; 6] = [Lane::I8, Lane::I16, Lane::I32, Lane::I64, Lane::F32, Lane::F64];

    /// The integer of 1, 2, 4 or 8 bytes.
    pub(crate) const fn of_bytes(bytes: usize) -> Self {
        Self::ALL[bytes.ilog2() as usize]
    }

    pub(crate) const fn cell(self) -> Cell {
        [Cell::I8, Cell::I16, Cell::I32, Cell::I64, Cell::F32, Cell::F64][self as usize]
    }

    /// The scalar that holds one.
    pub(crate) const fn ty(self) -> Type {
        self.cell().ty()
    }

    pub(crate) const fn bytes(self) -> usize {
        self.cell().bytes() as usize
    }

    pub(crate) const fn bits(self) -> u32 {
        8 * self.cell().bytes()
    }

    pub(crate) const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub(crate) const fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub(crate) const fn signed(self, bits: u64) -> i64 {
        self.cell().extend(bits, Extension::Sign) as i64
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Lane::F32 | Lane::F64)
    }

    /// The integer of the same width.
    pub(crate) const fn integer(self) -> Self {
        Self::of_bytes(self.bytes())
    }
}

/// A type, cut into lanes. It is spelled as their number and letter, such as `4w`. A float is one lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lanes {
    pub lane: Lane,
    pub ty: Type,
}

impl Lanes {
    pub const fn new(lane: Lane, ty: Type) -> Self {
        Self { lane, ty }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        let vectors = [Type::V128, Type::V256].into_iter().flat_map(|ty| Lane::ALL.map(|lane| Self::new(lane, ty)));
        vectors.chain([Lane::F32, Lane::F64].map(|lane| Self::new(lane, lane.ty())))
    }

    pub const fn count(self) -> usize {
        (self.ty.bits() / self.lane.bits()) as usize
    }

    pub fn splat(self, bits: u64) -> Wide {
        Wide::from_lanes(self.lane, std::iter::repeat_n(bits, self.count()))
    }

    pub fn of(self, wide: Wide) -> impl Iterator<Item = u64> + Clone {
        (0..self.count()).map(move |index| wide.lane(self.lane, index))
    }

    /// What every lane of a constant holds, if they agree.
    pub fn uniform(self, wide: Wide) -> Option<u64> {
        Some(wide.lane(self.lane, 0)).filter(|&first| wide == self.splat(first))
    }
}

impl fmt::Display for Lanes {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.count(), self.lane.cell().letter())
    }
}

/// What an operand or a result is, given the operation's [`Lanes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Vector,
    /// A `V128`, however wide the lanes are in all.
    Short,
    /// One lane. A narrow one is the low bits of an operand, and zero-extended in a result.
    Scalar,
    Word,
    Address,
    /// A constant `I32` that numbers a lane.
    Index,
    /// A constant vector of lane numbers.
    Indices,
}

impl Part {
    pub const fn ty(self, lanes: Lanes) -> Type {
        match self {
            Part::Vector | Part::Indices => lanes.ty,
            Part::Short => Type::V128,
            Part::Scalar => lanes.lane.ty(),
            Part::Word | Part::Index => Type::I32,
            Part::Address => Type::I64,
        }
    }
}

struct Row {
    spelling: &'static str,
    /// The letters of the lanes that it takes.
    lanes: &'static str,
    operands: &'static [Part],
    result: Option<Part>,
}

macro_rules! table {
    ($($(#[$doc:meta])* $op:ident $spelling:literal $lanes:literal ($($operand:ident),*) $(-> $result:ident)?;)*) => {
        /// An operation on lanes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum VectorOp { $(#[doc = concat!("The IL's `", $spelling, "`, for the lanes `", $lanes, "`.")] $(#[$doc])* $op,)* }

        impl VectorOp {
            pub(crate) const ALL: &[Self] = &[$(Self::$op),*];

            const ROWS: &[Row] = &[$(Row {
                spelling: $spelling,
                lanes: $lanes,
                operands: &[$(Part::$operand),*],
                result: table!(@result $($result)?),
            }),*];
        }
    };
    (@result) => { None };
    (@result $result:ident) => { Some(Part::$result) };
}

table! {
    Add "add" "bhwlsd" (Vector, Vector) -> Vector;
    Sub "sub" "bhwlsd" (Vector, Vector) -> Vector;
    Mul "mul" "bhwlsd" (Vector, Vector) -> Vector;
    Div "div" "sd" (Vector, Vector) -> Vector;
    And "and" "bhwlsd" (Vector, Vector) -> Vector;
    Or "or" "bhwlsd" (Vector, Vector) -> Vector;
    Xor "xor" "bhwlsd" (Vector, Vector) -> Vector;
    AddSaturated "addsat" "bh" (Vector, Vector) -> Vector;
    SubSaturated "subsat" "bh" (Vector, Vector) -> Vector;
    UnsignedAddSaturated "uaddsat" "bh" (Vector, Vector) -> Vector;
    UnsignedSubSaturated "usubsat" "bh" (Vector, Vector) -> Vector;
    /// Half the unsigned sum, rounded up.
    Average "avg" "bh" (Vector, Vector) -> Vector;
    /// Signed. Of floats, the first if it is less, and otherwise the second.
    Min "min" "bhwlsd" (Vector, Vector) -> Vector;
    Max "max" "bhwlsd" (Vector, Vector) -> Vector;
    UnsignedMin "umin" "bhwl" (Vector, Vector) -> Vector;
    UnsignedMax "umax" "bhwl" (Vector, Vector) -> Vector;
    Abs "abs" "bhwlsd" (Vector) -> Vector;
    Sqrt "sqrt" "sd" (Vector) -> Vector;
    /// `a * b + c`, rounded once.
    MulAdd "fma" "sd" (Vector, Vector, Vector) -> Vector;
    /// To the nearest whole number, and to the even one of two.
    Nearest "nearest" "sd" (Vector) -> Vector;
    Floor "floor" "sd" (Vector) -> Vector;
    Ceiling "ceil" "sd" (Vector) -> Vector;
    Truncate "trunc" "sd" (Vector) -> Vector;

    /// A count is unsigned and does not wrap: from the lane's width on, every bit is shifted out.
    ShiftLeft "shl" "bhwl" (Vector, Word) -> Vector;
    ShiftRight "shr" "bhwl" (Vector, Word) -> Vector;
    ShiftRightSigned "sar" "bhwl" (Vector, Word) -> Vector;
    /// Each lane has its own count.
    ShiftEachLeft "shlv" "bhwl" (Vector, Vector) -> Vector;
    ShiftEachRight "shrv" "bhwl" (Vector, Vector) -> Vector;
    ShiftEachRightSigned "sarv" "bhwl" (Vector, Vector) -> Vector;

    /// A comparison gives a mask: all bits are set in the lanes where it holds, and none in the others.
    Equal "ceq" "bhwlsd" (Vector, Vector) -> Vector;
    NotEqual "cne" "bhwlsd" (Vector, Vector) -> Vector;
    Greater "cgt" "bhwlsd" (Vector, Vector) -> Vector;
    GreaterEqual "cge" "bhwlsd" (Vector, Vector) -> Vector;
    UnsignedGreater "cugt" "bhwl" (Vector, Vector) -> Vector;
    UnsignedGreaterEqual "cuge" "bhwl" (Vector, Vector) -> Vector;
    Ordered "co" "sd" (Vector, Vector) -> Vector;
    Unordered "cuo" "sd" (Vector, Vector) -> Vector;
    /// Each bit of the second operand where the first has a one, and of the third elsewhere.
    Blend "blend" "bhwlsd" (Vector, Vector, Vector) -> Vector;
    /// The top bit of each lane.
    Signs "signs" "bhwlsd" (Vector) -> Word;

    /// A conversion is spelled with its wider lanes. The narrower ones are the first of their vector.
    SignExtend "sext" "hwl" (Short) -> Vector;
    ZeroExtend "zext" "hwl" (Short) -> Vector;
    /// The lanes of both operands in a row, each as the nearest number that fits half its width.
    Pack "pack" "hw" (Vector, Vector) -> Vector;
    /// The same, from signed lanes to unsigned ones.
    UnsignedPack "upack" "h" (Vector, Vector) -> Vector;
    /// Multiplies signed 16-bit lanes, and adds the products in pairs.
    DotProduct "dot" "w" (Vector, Vector) -> Vector;
    /// The sum of the absolute differences of each eight unsigned bytes.
    SumDifferences "sad" "l" (Vector, Vector) -> Vector;
    FloatExtend "exts" "d" (Short) -> Vector;
    FloatTruncate "truncd" "d" (Vector) -> Short;
    WordsToSingles "swtof" "s" (Vector) -> Vector;
    WordsToDoubles "swtof" "d" (Short) -> Vector;
    SinglesToWords "stosi" "s" (Vector) -> Vector;
    DoublesToWords "dtosi" "d" (Vector) -> Short;

    Splat "splat" "bhwlsd" (Scalar) -> Vector;
    Extract "extract" "bhwlsd" (Vector, Index) -> Scalar;
    Insert "insert" "bhwlsd" (Vector, Scalar, Index) -> Vector;
    /// The lanes of both operands are numbered in a row. A greater number leaves its lane unspecified.
    Shuffle "shuffle" "bhwlsd" (Vector, Vector, Indices) -> Vector;
    /// The halves of a `V256`.
    Low "low" "bhwlsd" (Vector) -> Short;
    High "high" "bhwlsd" (Vector) -> Short;
    Join "join" "bhwlsd" (Short, Short) -> Vector;

    ReduceAdd "reduce.add" "bhwl" (Vector) -> Scalar;
    ReduceMul "reduce.mul" "bhwl" (Vector) -> Scalar;
    ReduceAnd "reduce.and" "bhwl" (Vector) -> Scalar;
    ReduceOr "reduce.or" "bhwl" (Vector) -> Scalar;
    ReduceXor "reduce.xor" "bhwl" (Vector) -> Scalar;
    ReduceMin "reduce.min" "bhwl" (Vector) -> Scalar;
    ReduceMax "reduce.max" "bhwl" (Vector) -> Scalar;
    ReduceUnsignedMin "reduce.umin" "bhwl" (Vector) -> Scalar;
    ReduceUnsignedMax "reduce.umax" "bhwl" (Vector) -> Scalar;

    /// Touches only the lanes whose top bit is set in the mask, which comes before the address. The others are zero.
    MaskedLoad "maskload" "bhwlsd" (Vector, Address) -> Vector;
    MaskedStore "maskstore" "bhwlsd" (Vector, Vector, Address);
}

impl VectorOp {
    const fn row(self) -> &'static Row {
        &Self::ROWS[self as usize]
    }

    pub(crate) const fn spelling(self) -> &'static str {
        self.row().spelling
    }

    pub(crate) const fn operands(self) -> &'static [Part] {
        self.row().operands
    }

    pub(crate) const fn result_type(self, lanes: Lanes) -> Option<Type> {
        match self.row().result {
            Some(result) => Some(result.ty(lanes)),
            None => None,
        }
    }

    pub(crate) fn accepts(self, lanes: Lanes) -> bool {
        self.row().lanes.contains(lanes.lane.cell().letter())
            && match lanes.ty {
                Type::V256 => true,
                Type::V128 => !matches!(self, Self::Low | Self::High | Self::Join),
                // The scalar operations cover the rest.
                ty => ty == lanes.lane.ty() && self.needs() != Features::BASELINE,
            }
    }

    /// What a function needs for it. A `V256` needs AVX too.
    pub(crate) const fn needs(self) -> Features {
        match self {
            Self::MulAdd => Features::FMA,
            Self::Nearest | Self::Floor | Self::Ceiling | Self::Truncate => Features::SSE41,
            _ => Features::BASELINE,
        }
    }

    pub(crate) const fn effect(self) -> Effect {
        if matches!(self, Self::MaskedLoad | Self::MaskedStore) { Effect::Acts } else { Effect::Pure }
    }

    /// Whether its result may depend on the rounding mode.
    pub(crate) const fn rounds(self, lanes: Lanes) -> bool {
        use VectorOp::*;
        lanes.lane.is_float() && matches!(self, Add | Sub | Mul | Div | Sqrt | MulAdd | FloatTruncate | WordsToSingles)
    }

    pub(crate) const fn is_comparison(self) -> bool {
        Self::Equal as u8 <= self as u8 && self as u8 <= Self::Unordered as u8
    }

    /// The operation that a reduction combines lanes with.
    pub(crate) const fn reduces_by(self) -> Option<Self> {
        Some(match self {
            Self::ReduceAdd => Self::Add,
            Self::ReduceMul => Self::Mul,
            Self::ReduceAnd => Self::And,
            Self::ReduceOr => Self::Or,
            Self::ReduceXor => Self::Xor,
            Self::ReduceMin => Self::Min,
            Self::ReduceMax => Self::Max,
            Self::ReduceUnsignedMin => Self::UnsignedMin,
            Self::ReduceUnsignedMax => Self::UnsignedMax,
            _ => return None,
        })
    }

    /// Whether the constants that it needs are there.
    pub(crate) fn has_its_constants(self, function: &Function, lanes: Lanes, args: [Value; 3]) -> bool {
        self.operands().iter().zip(args).all(|(part, arg)| match part {
            Part::Index => function.as_constant(arg).is_some_and(|index| index < lanes.count() as u64),
            Part::Indices => function.as_wide(arg).is_some(),
            _ => true,
        })
    }
}

impl Inst {
    /// There must be as many operands as the operation takes.
    pub(crate) fn vector(op: VectorOp, lanes: Lanes, operands: &[Value]) -> Self {
        debug_assert_eq!(operands.len(), op.operands().len());
        Inst::Vector {
            op,
            lanes,
            args: std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Value::new(0))),
        }
    }
}
