//! The machine operations. [`super::visit`] says where each operand may be.

use super::{Address, Input, Test};
use crate::ir::{AtomicOp, BinaryOp, Cell, Extension, FenceKind, Route, SymbolId, Type, UnaryOp};
use crate::regalloc::VReg;
use crate::x64::assembler::simd::Row;
use crate::x64::assembler::{Alu, Opcode, Shift, Size};

#[derive(Clone, Copy, Debug)]
pub enum Callee {
    Symbol(SymbolId),
    /// In `r11`.
    Indirect,
}

/// How far to shift.
#[derive(Clone, Copy, Debug)]
pub enum Count {
    Immediate(u8),
    Register(VReg),
}

/// One instruction, whose row says how it takes its operands.
#[derive(Clone, Copy, Debug)]
pub struct Single {
    pub row: &'static Row,
    pub result: VReg,
    pub lhs: Option<VReg>,
    pub rhs: Input,
    pub immediate: Option<u8>,
    pub size: Size,
    pub is_vex: bool,
}

/// An operation that takes any number of values has them listed beside it: a label its parameters, a terminator its
/// edges' arguments, and a call or a return whatever the convention puts in registers.
#[derive(Clone, Copy, Debug)]
#[rustfmt::skip]
pub enum Op {
    Label,
    /// Also extends from a register, and moves bits between the classes.
    Load { result: VReg, from: Input, size: Size, cell: Cell, extension: Extension },
    /// Clears the bits above a cell, best in place.
    ZeroExtend { result: VReg, arg: VReg, cell: Cell },
    LoadAddress { result: VReg, address: Address, size: Size },
    Store { value: Input, address: Address, size: Size },
    /// Combines a cell with a value in place.
    Modify { op: Alu, value: Input, address: Address, size: Size },
    /// Copies 16 bytes.
    CopyChunk { from: Address, to: Address },
    /// `rep movsb`
    CopyBytes { from: VReg, to: VReg, count: VReg },

    Alu { op: Alu, result: VReg, lhs: VReg, rhs: Input, size: Size },
    Multiply { result: VReg, lhs: VReg, rhs: Input, size: Size },
    Scale { result: VReg, lhs: Input, factor: i32, size: Size },
    Shift { op: Shift, result: VReg, lhs: VReg, count: Count, size: Size },
    Not { result: VReg, arg: VReg, size: Size },
    Unary { op: UnaryOp, result: VReg, arg: VReg, temporaries: [Option<VReg>; 2], ty: Type },
    /// The upper half of a product.
    WideMultiply { high: VReg, lhs: VReg, rhs: VReg, size: Size, extension: Extension },
    Divide { quotient: Option<VReg>, remainder: Option<VReg>, dividend: VReg, divisor: VReg, size: Size, extension: Extension },
    Float { op: BinaryOp, result: VReg, lhs: VReg, rhs: Input, ty: Type },
    /// `And` or `Xor` on a float's bits.
    MaskFloat { op: BinaryOp, result: VReg, arg: VReg, mask: VReg, ty: Type },

    Single(Single),
    /// The low bytes of a register of the same class, which may be wider or narrower.
    Copy { result: VReg, arg: VReg, size: Size },
    MultiplyAdd { row: &'static Row, result: VReg, lhs: VReg, rhs: VReg, addend: VReg, size: Size },
    Blend { row: &'static Row, result: VReg, mask: VReg, if_set: VReg, if_clear: VReg, size: Size },
    MaskedStore { row: &'static Row, value: VReg, mask: VReg, address: Address, size: Size },

    /// It has a temporary if two flags decide.
    Set { result: VReg, temporary: Option<VReg>, test: Test },
    /// One flag decides.
    Select { result: VReg, test: Test, if_true: VReg, if_false: VReg, size: Size },
    /// With a `handler`, that is called instead.
    TrapIf { test: Test, handler: Option<SymbolId> },

    Atomic { op: AtomicOp, old: VReg, value: VReg, address: VReg, size: Size },
    CompareExchange { old: VReg, expected: VReg, new: VReg, address: VReg, size: Size },
    Fence { kind: FenceKind },
    Breakpoint,
    /// One instruction of the x87. Its stack keeps what it holds from one operation to the next.
    X87 { opcode: &'static Opcode, address: Option<Address> },
    /// An 80-bit float, from memory to a vector register.
    LoadExtended { result: VReg, address: Address },
    /// An 80-bit float, from where it is to the x87's stack.
    PushExtended { value: VReg, scratch: Address },
    /// This entry of `Machine::templates`, which says what its operands are.
    Template { index: u32, needs_frame: bool },

    Allocate { result: VReg, size: VReg, align: u32 },
    ReadStack { result: VReg },
    WriteStack { saved: VReg },
    AlignStack { align: u32 },
    /// Steps a `va_list`, and gives the argument's address.
    NextArgument { address: VReg, temporary: VReg, list: VReg, ty: Type },
    /// The callee takes `popped` bytes off the stack. `site` indexes [`Machine::call_sites`](super::Machine).
    Call { callee: Callee, popped: u16, site: Option<u32> },
    /// With `is_last`, the frame is taken down first, and control does not come back.
    EnterKernel { route: Route, is_last: bool },

    Jump,
    /// The first edge is taken when the test is true.
    Branch { test: Test },
    /// With `is_checked`, the first edge is taken for an index past the table's end.
    JumpTable { index: VReg, table: VReg, first: u32, len: u32, is_checked: bool },
    /// A call that takes the second edge if it unwinds. Each edge leads to a label that defines what arrives there.
    Invoke { callee: Callee, popped: u16, site: u32 },
    Return,
    /// The callee's `staged` bytes of stack arguments lie where a call would pass them. They belong `shift` bytes above
    /// the function's own. With `forwards`, the argument registers after so many of each class are as at the entry.
    TailCall { callee: Callee, staged: u32, shift: i32, forwards: Option<(u8, u8)> },
    Trap,
}
