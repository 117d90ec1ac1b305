//! The rounding mode and the exception flags, which a call may set or read.
//!
//! IL has no way to say that a function cares about them, and qbe, which does not inline, leaves most arithmetic where it
//! stands. So the optimizer looks at what the program names.

use super::{Exposure, Settings};
use crate::ir::{BinaryOp, Function, Inst, Module, Type, UnaryOp, evaluate};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FloatEnvironment {
    /// The whole program is known, and leaves it alone.
    Default,
    /// Other code may change the rounding mode. Nothing that rounds crosses a call, and only a function's own constants
    /// are rounded ahead of time, as qbe does.
    Unknown,
    /// The module sets or reads it. What rounds runs where, and as often as, it was written.
    Accessed,
}

/// A frontend may put its own prefix before these.
const ACCESSORS: [&str; 11] = [
    "fesetround",
    "fesetenv",
    "fesetmode",
    "fegetenv",
    "feupdateenv",
    "feholdexcept",
    "fetestexcept",
    "feclearexcept",
    "fegetexceptflag",
    "fesetexceptflag",
    "feenableexcept",
];

impl FloatEnvironment {
    pub fn of(module: &Module, settings: &Settings) -> Self {
        let names = || module.symbols.iter().map(|symbol| symbol.name.as_slice());
        let imports = module.symbols.iter().filter(|symbol| !symbol.is_defined()).count();
        let system_imports = settings.system_symbols.iter().filter(|&&id| !module.symbols[id].is_defined()).count();
        if names().any(|name| ACCESSORS.iter().any(|accessor| name.ends_with(accessor.as_bytes()))) {
            Self::Accessed
        } else if settings.exposure != Exposure::Program
            || settings.has_objects
            || imports > system_imports
            || names().any(|name| name == b"dlsym")
        {
            Self::Unknown
        } else {
            Self::Default
        }
    }

    /// Whether a call may change what the instruction gives.
    #[inline]
    pub fn affects(self, inst: &Inst) -> bool {
        self != Self::Default && rounds(inst)
    }

    /// Whether it must not run where the program would skip it, because its flag or its trap could be seen.
    #[inline]
    pub fn guards(self, inst: &Inst) -> bool {
        use UnaryOp::*;
        let truncates =
            |op| matches!(op, F32ToSigned | F32ToUnsigned | F64ToSigned | F64ToUnsigned | F80ToSigned | F80ToUnsigned);
        self != Self::Default && (rounds(inst) || matches!(*inst, Inst::Unary { op, .. } if truncates(op)))
    }
}

/// Whether it depends on the rounding mode, or sets exception flags.
#[inline]
pub fn rounds(inst: &Inst) -> bool {
    use UnaryOp::*;
    match *inst {
        Inst::Assembly { effect, .. } => effect != crate::ir::Effect::Acts,
        Inst::Binary { ty, .. } => ty.is_float(),
        Inst::Vector { op, lanes, .. } => op.rounds(lanes),
        Inst::Unary { op: Signed32ToFloat | Unsigned32ToFloat, ty, .. } => ty != Type::F64,
        Inst::Unary { op, .. } => {
            matches!(op, Sqrt | FloatTruncate | F80Truncate | Signed64ToFloat | Unsigned64ToFloat)
        }
        _ => false,
    }
}

/// Whether an instruction that [`rounds`] has constant operands, and gives one result in every mode, with no flag.
pub fn is_exact(function: &Function, inst: &Inst) -> bool {
    let widen = |ty: Type, bits: u64| match ty {
        Type::F32 => f64::from(f32::from_bits(bits as u32)),
        _ => f64::from_bits(bits),
    };
    // Within this range the error of an operation is itself a double.
    let is_tame = |number: f64| number == 0.0 || (1e-30..1e30).contains(&number.abs());
    let is_product = |product: f64, a: f64, b: f64| a.mul_add(b, -product) == 0.0;
    // A sum that cancels is -0 when rounding down.
    let is_sum = |sum: f64, a: f64, b: f64| sum - a == b && sum - b == a && (sum != 0.0 || a.to_bits() == b.to_bits());
    match *inst {
        Inst::Binary { op, ty, lhs, rhs, .. }
            if let Some((lhs, rhs)) = function.as_constant(lhs).zip(function.as_constant(rhs))
                && let Some(result) = evaluate::binary(op, ty, lhs, rhs) =>
        {
            let [a, b, result] = [lhs, rhs, result].map(|bits| widen(ty, bits));
            [a, b, result].into_iter().all(is_tame)
                && match op {
                    BinaryOp::Add => is_sum(result, a, b),
                    BinaryOp::Sub => is_sum(result, a, -b),
                    BinaryOp::Mul => is_product(result, a, b),
                    BinaryOp::Div => is_product(a, result, b),
                    _ => false,
                }
        }
        Inst::Unary { op, ty, arg }
            if !ty.is_wide()
                && let Some(bits) = function.as_constant(arg) =>
        {
            let result = widen(ty, evaluate::unary(op, ty, bits));
            is_tame(result)
                && match op {
                    UnaryOp::Sqrt => is_product(widen(ty, bits), result, result),
                    UnaryOp::FloatTruncate => result == f64::from_bits(bits),
                    UnaryOp::Signed32ToFloat => result == f64::from(bits as i32),
                    UnaryOp::Signed64ToFloat => result as i128 == i128::from(bits as i64),
                    _ => result as u128 == u128::from(bits),
                }
        }
        _ => false,
    }
}
