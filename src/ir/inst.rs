//! Instructions. Each is 16 bytes and is itself the value of its first result.

use super::assembly::AssemblyId;
use super::{
    AtomicOp, BinaryOp, Cell, Condition, Extension, FenceKind, Lanes, List, NoWrap, Ordering, OverflowOp, Query, Route,
    SignatureId, SlotId, SymbolId, Type, UnaryOp, Value, VectorOp, WideId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Inst {
    /// A leaf, of a type that is not wide. The bits above its width are zero.
    Const {
        ty: Type,
        bits: u64,
    },
    /// A leaf: a constant of a wide type, in the function's pool.
    Wide {
        ty: Type,
        id: WideId,
    },
    /// A leaf: a symbol's address.
    Address {
        symbol: SymbolId,
        offset: i64,
    },
    /// A leaf: the address of the running thread's copy of a symbol.
    ThreadAddress {
        symbol: SymbolId,
        offset: i64,
    },
    /// A leaf: an address in the function's frame.
    SlotAddress {
        slot: SlotId,
        offset: i32,
    },
    /// A block's parameter.
    Param {
        ty: Type,
    },
    /// A further result of the instruction `of`, whose own value has the index 0. It may stand wherever `of` dominates.
    Result {
        ty: Type,
        of: Value,
        index: u8,
    },

    Unary {
        op: UnaryOp,
        ty: Type,
        arg: Value,
    },
    Binary {
        op: BinaryOp,
        ty: Type,
        no_wrap: NoWrap,
        lhs: Value,
        rhs: Value,
    },
    /// Gives the wrapped result, and then an `I32` that is 1 if the exact one does not fit, and else 0.
    Overflow {
        op: OverflowOp,
        ty: Type,
        lhs: Value,
        rhs: Value,
    },
    /// Gives an `I32` that is 0 or 1. `ty` is the operands'.
    Compare {
        condition: Condition,
        ty: Type,
        lhs: Value,
        rhs: Value,
    },
    /// `condition` is an `I32`, true when it is not zero.
    Select {
        ty: Type,
        condition: Value,
        if_true: Value,
        if_false: Value,
    },
    /// Only as many of `args` count as the operation has operands.
    Vector {
        op: VectorOp,
        lanes: Lanes,
        args: [Value; 3],
    },

    /// Either `cell` is `ty.cell()` and `extension` is `Zero`, or it is a narrower integer.
    Load {
        ty: Type,
        cell: Cell,
        extension: Extension,
        ordering: Ordering,
        address: Value,
        offset: i32,
    },
    /// `value` is a `cell.ty()`.
    Store {
        cell: Cell,
        ordering: Ordering,
        value: Value,
        address: Value,
        offset: i32,
    },
    /// Copies between spans that are disjoint or identical.
    Blit {
        from: Value,
        to: Value,
        size: u32,
    },
    /// Gives the integer cell's old contents, zero-extended to `cell.ty()`.
    Atomic {
        op: AtomicOp,
        cell: Cell,
        value: Value,
        address: Value,
    },
    /// Stores `new` if the integer cell holds `expected`. Gives the old contents, as `Atomic` does.
    CompareExchange {
        cell: Cell,
        expected: Value,
        new: Value,
        address: Value,
    },
    Fence {
        kind: FenceKind,
    },

    /// Fresh stack memory that lasts until the function returns or a `StackRestore` undoes it.
    Alloc {
        size: Value,
        align: u32,
    },
    StackSave,
    StackRestore {
        saved: Value,
    },

    /// `ty` is that of the signature's first result. `args` are the arguments, and then the signature's roots.
    Call {
        ty: Option<Type>,
        callee: Value,
        args: List,
        signature: SignatureId,
    },
    /// Gives the exception, and then an `I32` that says which [clause](super::Clause) it met. Its block has no
    /// parameters, and the one edge to it is the second of an [`Invoke`](super::Terminator::Invoke).
    LandingPad {
        clauses: List,
        /// It also stops for an exception that meets no clause.
        is_cleanup: bool,
    },
    /// The `I32` that a landing pad of this function gives when it catches the type that the leaf `info` names.
    TypeId {
        info: Value,
    },
    Query {
        query: Query,
    },
    /// Raises SIGTRAP, after which a handler or a debugger may let the program go on.
    Breakpoint,
    VaStart {
        list: Value,
    },
    VaArg {
        ty: Type,
        list: Value,
    },
    /// `args` are the number and up to six more `I64`s. Gives the result or -errno.
    Syscall {
        route: Route,
        args: List,
    },
    /// Traps unless `offset + size <= length`, as unsigned `I64`s and without wrapping.
    Check {
        offset: Value,
        size: Value,
        length: Value,
    },
    /// Machine instructions. `ty` is that of the first output.
    Assembly {
        ty: Option<Type>,
        effect: Effect,
        assembly: AssemblyId,
        args: List,
    },
}

const _: () = assert!(size_of::<Inst>() == 16);

/// What limits moving or deleting an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    /// Depends only on its operands, and may run anywhere.
    Pure,
    /// As `Pure`, but may fault, so it must not run where it would not have. It may go if unused.
    MayTrap,
    /// As `MayTrap`, and depends on memory.
    Reads,
    /// Stays, and stays in order.
    Acts,
}

/// Applies `$visit` to a reference to each operand that is stored in the instruction itself.
macro_rules! visit_operands {
    ($inst:expr, $visit:ident) => {
        match $inst {
            Inst::Const { .. }
            | Inst::Wide { .. }
            | Inst::Address { .. }
            | Inst::ThreadAddress { .. }
            | Inst::SlotAddress { .. }
            | Inst::Param { .. }
            | Inst::Fence { .. }
            | Inst::StackSave
            | Inst::Assembly { .. }
            | Inst::LandingPad { .. }
            | Inst::Query { .. }
            | Inst::Breakpoint
            | Inst::Syscall { .. } => {}
            Inst::Unary { arg: a, .. }
            | Inst::Load { address: a, .. }
            | Inst::Alloc { size: a, .. }
            | Inst::StackRestore { saved: a }
            | Inst::Call { callee: a, .. }
            | Inst::Result { of: a, .. }
            | Inst::TypeId { info: a }
            | Inst::VaStart { list: a }
            | Inst::VaArg { list: a, .. } => $visit(a),
            Inst::Binary { lhs: a, rhs: b, .. }
            | Inst::Overflow { lhs: a, rhs: b, .. }
            | Inst::Compare { lhs: a, rhs: b, .. }
            | Inst::Store { value: a, address: b, .. }
            | Inst::Blit { from: a, to: b, .. }
            | Inst::Atomic { value: a, address: b, .. } => {
                $visit(a);
                $visit(b);
            }
            Inst::Vector { op, args, .. } => {
                for (_, operand) in op.operands().iter().zip(args) {
                    $visit(operand);
                }
            }
            Inst::Select { condition: a, if_true: b, if_false: c, .. }
            | Inst::CompareExchange { expected: a, new: b, address: c, .. }
            | Inst::Check { offset: a, size: b, length: c } => {
                $visit(a);
                $visit(b);
                $visit(c);
            }
        }
    };
}

impl Inst {
    /// An operation that may wrap.
    #[inline]
    pub const fn binary(op: BinaryOp, ty: Type, lhs: Value, rhs: Value) -> Self {
        Inst::Binary { op, ty, no_wrap: NoWrap::NONE, lhs, rhs }
    }

    /// The type of the value it defines.
    #[inline(always)]
    pub const fn ty(&self) -> Option<Type> {
        match *self {
            Inst::Const { ty, .. }
            | Inst::Wide { ty, .. }
            | Inst::Param { ty }
            | Inst::Unary { ty, .. }
            | Inst::Binary { ty, .. }
            | Inst::Select { ty, .. }
            | Inst::Load { ty, .. }
            | Inst::Result { ty, .. }
            | Inst::Overflow { ty, .. }
            | Inst::VaArg { ty, .. } => Some(ty),
            Inst::Vector { op, lanes, .. } => op.result_type(lanes),
            Inst::Call { ty, .. } | Inst::Assembly { ty, .. } => ty,
            Inst::Compare { .. } | Inst::TypeId { .. } => Some(Type::I32),
            Inst::Atomic { cell, .. } | Inst::CompareExchange { cell, .. } => Some(cell.ty()),
            Inst::Address { .. }
            | Inst::ThreadAddress { .. }
            | Inst::SlotAddress { .. }
            | Inst::Alloc { .. }
            | Inst::StackSave
            | Inst::LandingPad { .. }
            | Inst::Query { .. }
            | Inst::Syscall { .. } => Some(Type::I64),
            Inst::Store { .. }
            | Inst::Blit { .. }
            | Inst::Fence { .. }
            | Inst::StackRestore { .. }
            | Inst::Breakpoint
            | Inst::VaStart { .. }
            | Inst::Check { .. } => None,
        }
    }

    /// Whether it is arithmetic that takes or gives an `F80`, which [`super::x87`] evaluates.
    #[inline]
    pub const fn is_x87(&self) -> bool {
        use UnaryOp::{F80ToSigned, F80ToUnsigned, F80Truncate};
        matches!(
            self,
            Inst::Binary { ty: Type::F80, .. }
                | Inst::Compare { ty: Type::F80, .. }
                | Inst::Unary { ty: Type::F80, .. }
                | Inst::Unary { op: F80Truncate | F80ToSigned | F80ToUnsigned, .. }
        )
    }

    #[inline]
    pub const fn is_leaf(&self) -> bool {
        matches!(
            self,
            Inst::Const { .. }
                | Inst::Wide { .. }
                | Inst::Address { .. }
                | Inst::ThreadAddress { .. }
                | Inst::SlotAddress { .. }
        )
    }

    #[inline]
    pub const fn effect(&self) -> Effect {
        match *self {
            Inst::Binary { op, ty, .. } if op.may_trap(ty) => Effect::MayTrap,
            Inst::Const { .. }
            | Inst::Wide { .. }
            | Inst::Address { .. }
            | Inst::ThreadAddress { .. }
            | Inst::SlotAddress { .. }
            | Inst::Param { .. }
            | Inst::Result { .. }
            | Inst::Overflow { .. }
            | Inst::Unary { .. }
            | Inst::Binary { .. }
            | Inst::Compare { .. }
            | Inst::TypeId { .. }
            | Inst::Select { .. } => Effect::Pure,
            Inst::Vector { op, .. } => op.effect(),
            Inst::Load { ordering: Ordering::Plain, .. } => Effect::Reads,
            Inst::Assembly { effect, .. } => effect,
            _ => Effect::Acts,
        }
    }

    /// The pooled operands, which come after those in the instruction itself.
    #[inline]
    pub fn list(mut self) -> List {
        self.list_mut().map_or(List::EMPTY, |list| *list)
    }

    #[inline]
    pub fn list_mut(&mut self) -> Option<&mut List> {
        match self {
            Inst::Call { args, .. }
            | Inst::Syscall { args, .. }
            | Inst::Assembly { args, .. }
            | Inst::LandingPad { clauses: args, .. } => Some(args),
            _ => None,
        }
    }

    #[inline]
    pub fn for_each_own_operand(&self, mut visit: impl FnMut(Value)) {
        visit_operands!(*self, visit);
    }

    #[inline]
    pub fn map_own_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut visit = |operand: &mut Value| *operand = map(*operand);
        visit_operands!(self, visit);
    }
}
