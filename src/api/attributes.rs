//! What can be said of a function or a call beyond its types.

use crate::ir;

/// A demand or a promise, for [`Signature::with`](super::Signature::with). One that breaks a promise has undefined
/// behaviour.
///
/// One signature can serve a function and its calls: each takes the attributes that can apply to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Attribute {
    /// The convention under which a tail call may pass more on the stack than its caller got. Both ends must have it,
    /// and C cannot call such a function.
    TailConvention,
    /// Never inlined.
    NoInline,
    /// Inlined at every level, wherever that is possible.
    AlwaysInline,
    /// Worth inlining at a larger size than usual.
    InlineHint,
    /// Rarely runs.
    Cold,
    /// The call keeps its caller's frame. On a function, that holds for all of its ordinary calls.
    NoTail,
    /// For a call: the callee is the C library's function of its name.
    Builtin,
    /// For a call: the callee's name means nothing, even if it is `memcpy`.
    NoBuiltin,
    /// For a call: it may return again later. The names of `setjmp` and its kin imply it.
    ReturnsTwice,
    /// For a tail call: it passes on the variable arguments of its caller.
    Forward,
    /// For a function: `rbp` links its frame to its caller's.
    FramePointer,
    /// For a function: it checks a canary before it returns, and calls `__stack_chk_fail` if that has changed.
    StackProtector,
    /// Never returns.
    NoReturn,
    /// Never throws.
    NoUnwind,
    /// Writes no memory that its caller can see.
    NoWrite,
    /// Reads no memory that its caller can change.
    NoRead,
    /// Touches only memory that its arguments point into.
    ArgumentMemory,
}

impl Attribute {
    pub(super) fn lower(self) -> ir::Attribute {
        match self {
            Self::TailConvention => ir::Attribute::TailConvention,
            Self::NoInline => ir::Attribute::NoInline,
            Self::AlwaysInline => ir::Attribute::AlwaysInline,
            Self::InlineHint => ir::Attribute::InlineHint,
            Self::Cold => ir::Attribute::Cold,
            Self::NoTail => ir::Attribute::NoTail,
            Self::Builtin => ir::Attribute::Builtin,
            Self::NoBuiltin => ir::Attribute::NoBuiltin,
            Self::ReturnsTwice => ir::Attribute::ReturnsTwice,
            Self::Forward => ir::Attribute::Forward,
            Self::FramePointer => ir::Attribute::FramePointer,
            Self::StackProtector => ir::Attribute::StackProtector,
            Self::NoReturn => ir::Attribute::NoReturn,
            Self::NoUnwind => ir::Attribute::NoUnwind,
            Self::NoWrite => ir::Attribute::NoWrite,
            Self::NoRead => ir::Attribute::NoRead,
            Self::ArgumentMemory => ir::Attribute::ArgumentMemory,
        }
    }
}
