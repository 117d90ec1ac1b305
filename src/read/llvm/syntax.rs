//! What a front end hands to the legalizer: a module's declarations, and one definition at a time in flat arrays.
//!
//! A front end guarantees that names are defined, that each block ends in its only terminator, and that an instruction
//! has as many operands as its [`Op`] says. Types are only as written: the legalizer checks them.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::ops::{Index, Range};
use std::sync::OnceLock;

use bstr::BString;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::attributes::Traits;
use super::errors::{shown, unsupported};
use super::metadata::NodeId;
use super::types::Ty;
use crate::base::{IndexVec, Position, Result, define_index};
use crate::ir::{BinaryOp, Block, Condition, Extension, NoWrap, Section, Symbol, SymbolId};
use crate::read::Settings;

define_index!(
    /// A function's value or label.
    Local,
    "%"
);

/// A stretch of one of a body's arrays, or of the text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub ty: Ty,
    pub form: Form,
    pub position: Position,
}

#[derive(Clone, Copy, Debug)]
pub enum Form {
    /// Which label the `callbr` just before jumped to, counting from 1. A `switch` on it ends that instruction's block.
    ChosenLabel,
    /// A value, or a label where the instruction needs one.
    Local(Local),
    /// An integer or a float's bits. Beyond 64 bits it is sign-extended.
    Bits(i64),
    /// All of a wider scalar's limbs.
    Limbs(Span),
    /// Of any type.
    Zero,
    /// `undef` and `poison`, which are zero unless another value is cheaper.
    Undefined,
    Symbol(SymbolId),
    /// One operand for each member or lane, of the right type.
    Members(Span),
    /// One operand for all the lanes.
    Splat(Span),
    /// An array of `i8` or a string of metadata, in [`Body::bytes`].
    Bytes(Span),
    /// An index into [`Body::expressions`].
    Expression(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub op: Op,
    pub operands: Span,
    pub result: Option<Local>,
    pub position: Position,
    /// Its `!dbg`.
    pub location: Option<NodeId>,
    /// What an `alloca` or an atomic access states.
    pub align: Option<NonZeroU32>,
}

impl Instruction {
    /// One that has no result, and nothing attached.
    #[inline]
    pub fn new(op: Op, operands: Span, position: Position) -> Self {
        Self { op, operands, result: None, position, location: None, align: None }
    }
}

/// A debug record, or the call of `llvm.dbg.*` that older versions have for it.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    /// The index of the instruction that it comes before.
    pub before: u32,
    pub kind: RecordKind,
    /// `None` unless it is a local value or a number.
    pub operand: Option<Operand>,
    pub variable: NodeId,
    pub expression: NodeId,
    pub location: NodeId,
}

#[derive(Clone, Copy, Debug)]
pub enum RecordKind {
    /// The operand is the variable's address.
    Declare,
    Value,
    /// A value that is, or once was, stored at an address.
    Assign {
        address: Option<Operand>,
    },
}

/// Each comment lists the operands.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Two.
    Integer(BinaryOp, NoWrap),
    /// Two.
    Float(BinaryOp),
    /// Two.
    IntegerCompare(Condition),
    /// Two.
    FloatCompare(Outcomes),
    /// One.
    Negate,
    /// One.
    Cast(Cast, Ty),
    /// One.
    Freeze,
    /// The condition and two choices.
    Select,
    /// Pairs of a value and a label.
    Phi(Ty),
    /// The base, and any number of indices.
    ElementPointer(Ty),
    /// The count.
    Alloca(Ty),
    /// The address.
    Load(Ty, Access),
    /// The value and the address.
    Store(Access),
    /// None.
    Fence(Access),
    /// The address, the expected value and the new one. The type is the result's.
    CompareExchange(Ty),
    /// The address and the value.
    Modify(Modification),
    /// The aggregate, and indices.
    ExtractValue,
    /// The aggregate, the member, and indices.
    InsertValue,
    /// The vector and the index.
    ExtractElement,
    /// The vector, the element and the index.
    InsertElement,
    /// Two vectors and the mask.
    Shuffle,
    /// The list.
    VaArg(Ty),
    /// The callee and the arguments. It indexes [`Body::calls`]. An `invoke` is a call and then an `Invoke`.
    Call(u32),
    /// The clauses: a pointer for a `catch`, and an array of them for a `filter`.
    LandingPad { ty: Ty, is_cleanup: bool },
    /// None or one.
    Return,
    /// The label.
    Jump,
    /// The condition and two labels.
    Branch,
    /// The value, the default's label, and pairs of a key and a label.
    Switch,
    /// The address, and pairs of a label's `blockaddress` and the label. One whose address nothing takes has zero.
    IndirectBranch,
    /// The labels for when the call before it returns, and for when it unwinds.
    Invoke,
    /// What a landing pad gave.
    Resume,
    /// None.
    Unreachable,
}

impl Op {
    #[inline]
    pub fn ends_block(&self) -> bool {
        use Op::*;
        matches!(self, Return | Jump | Branch | Switch | IndirectBranch | Invoke | Resume | Unreachable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cast {
    /// Truncates or extends an integer or a pointer.
    Resize(Extension),
    FloatResize,
    FloatToInteger(Extension),
    IntegerToFloat(Extension),
    Bits,
}

/// The outcomes of comparing two floats for which a test holds.
#[derive(Clone, Copy, Debug)]
pub struct Outcomes {
    pub less: bool,
    pub equal: bool,
    pub greater: bool,
    pub unordered: bool,
}

impl Outcomes {
    pub fn named(name: &[u8]) -> Option<Self> {
        let [less, equal, greater] = match name {
            b"false" | b"uno" => [false; 3],
            b"true" | b"ord" => [true; 3],
            b"oeq" | b"ueq" => [false, true, false],
            b"one" | b"une" => [true, false, true],
            b"olt" | b"ult" => [true, false, false],
            b"ole" | b"ule" => [true, true, false],
            b"ogt" | b"ugt" => [false, false, true],
            b"oge" | b"uge" => [false, true, true],
            _ => return None,
        };
        Some(Self { less, equal, greater, unordered: matches!(name[0], b'u' | b't') })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Plain,
    Volatile,
    /// Anything short of `seq_cst` among threads.
    Atomic,
    Sequential,
}

/// What an `atomicrmw` does.
#[derive(Clone, Copy, Debug)]
pub enum Modification {
    Exchange,
    Integer(BinaryOp),
    Nand,
    /// Keeps the old value if it compares so with the operand.
    Keep(Condition),
    Float(BinaryOp),
    FloatKeep(Condition),
}

impl Modification {
    pub fn named(name: &[u8]) -> Result<Self> {
        Ok(match name {
            b"xchg" => Self::Exchange,
            b"add" => Self::Integer(BinaryOp::Add),
            b"sub" => Self::Integer(BinaryOp::Sub),
            b"and" => Self::Integer(BinaryOp::And),
            b"or" => Self::Integer(BinaryOp::Or),
            b"xor" => Self::Integer(BinaryOp::Xor),
            b"nand" => Self::Nand,
            b"max" => Self::Keep(Condition::SignedGreater),
            b"min" => Self::Keep(Condition::SignedLess),
            b"umax" => Self::Keep(Condition::UnsignedGreater),
            b"umin" => Self::Keep(Condition::UnsignedLess),
            b"fadd" => Self::Float(BinaryOp::Add),
            b"fsub" => Self::Float(BinaryOp::Sub),
            b"fmax" => Self::FloatKeep(Condition::FloatGreater),
            b"fmin" => Self::FloatKeep(Condition::FloatLess),
            _ => return Err(unsupported(format_args!("`atomicrmw {}`", shown(name)), "loop on a `cmpxchg`")),
        })
    }
}

/// What attributes say about an argument or a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Passing {
    #[default]
    Direct,
    Extended(Extension),
    /// `byval`.
    Copied {
        size: u64,
        align: u32,
    },
    /// `sret`.
    Result,
    /// `noalias`.
    Unaliased,
}

/// A signature, less the types of the parameters.
#[derive(Clone, Copy, Debug)]
pub struct Interface {
    pub result: Ty,
    /// In [`Body::passings`]: the result's, and then each argument's.
    pub passings: Span,
    pub variadic_after: Option<u32>,
    pub convention: Convention,
    pub traits: Traits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// Also `fastcc`, which on x86-64 is the same.
    C,
    Tail,
    /// Values travel as in C's, but a caller that LLVM compiled expects more registers to survive. It has this name.
    Preserving(&'static str),
}

/// The word before `call`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TailMark {
    None,
    /// The callee does not use the caller's frame. Under `tailcc` that binds.
    Tail,
    MustTail,
    NoTail,
}

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub interface: Interface,
    pub assembly: Option<InlineAssembly>,
    pub mark: TailMark,
    /// The tag of one of its operand bundles, in [`Body::bytes`].
    pub bundle: Option<Span>,
}

#[derive(Clone, Copy, Debug)]
pub struct InlineAssembly {
    /// These two are in [`Body::bytes`].
    pub template: Span,
    pub constraints: Span,
    pub has_effects: bool,
    pub aligns_stack: bool,
    pub is_intel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Undefined,
    Value,
    Label(Block),
}

#[derive(Clone, Copy, Debug)]
pub struct LocalName<'a> {
    pub name: &'a [u8],
    pub meaning: Meaning,
    /// Of its definition, or else of its first use.
    pub position: Position,
}

/// One function, or one variable's initializer. Its memory is reused for the next.
#[derive(Default)]
pub struct Body<'a> {
    /// Each is a `Form::Local`.
    pub params: Vec<Operand>,
    pub locals: IndexVec<Local, LocalName<'a>>,
    pub blocks: IndexVec<Block, Span>,
    pub instructions: Vec<Instruction>,
    /// Constant expressions. They nest to a bounded depth.
    pub expressions: Vec<Instruction>,
    pub operands: Vec<Operand>,
    pub limbs: Vec<u64>,
    pub bytes: Vec<u8>,
    pub calls: Vec<Call>,
    pub personality: Option<Operand>,
    /// The `!prof` of each terminator that has one, in order.
    pub profiles: Vec<(Block, NodeId)>,
    pub passings: Vec<Passing>,
    /// In order. Only declarations need be here unless debug information is read.
    pub records: Vec<Record>,
}

impl Body<'_> {
    pub fn clear(&mut self) {
        self.params.clear();
        self.locals.as_vec_mut().clear();
        self.blocks.as_vec_mut().clear();
        self.instructions.clear();
        self.expressions.clear();
        self.operands.clear();
        self.limbs.clear();
        self.bytes.clear();
        self.calls.clear();
        self.personality = None;
        self.profiles.clear();
        self.passings.clear();
        self.records.clear();
    }

    /// A call also has the attributes that its callee is declared with.
    pub fn add_call(&mut self, mut call: Call, callee: Form, globals: &Globals) -> Op {
        if let Form::Symbol(symbol) = callee {
            let declared = &globals.list[symbol];
            call.interface.traits.attributes |= declared.traits.attributes;
            for (own, &declared) in self.passings[call.interface.passings.range()].iter_mut().zip(&declared.passings) {
                *own = if matches!(own, Passing::Direct | Passing::Unaliased) { declared } else { *own };
            }
        }
        self.calls.push(call);
        Op::Call(self.calls.len() as u32 - 1)
    }

    pub fn add_limbs(&mut self, limbs: &[u64]) -> Form {
        if let [bits] = *limbs {
            return Form::Bits(bits as i64);
        }
        self.limbs.extend_from_slice(limbs);
        Form::Limbs(Span::new(self.limbs.len() - limbs.len()..self.limbs.len()))
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) -> Span {
        self.bytes.extend_from_slice(bytes);
        Span::new(self.bytes.len() - bytes.len()..self.bytes.len())
    }
}

impl Index<Span> for Body<'_> {
    type Output = [Operand];

    #[inline]
    fn index(&self, span: Span) -> &[Operand] {
        &self.operands[span.range()]
    }
}

/// A definition. What it refers to is in the [`Body`].
pub enum Entity {
    /// It lies between the positions of `extent`.
    Function {
        interface: Interface,
        location: Option<NodeId>,
        section: Option<Section>,
        group: Option<BString>,
        extent: [Position; 2],
    },
    Variable(Variable),
    Alias(Operand),
    /// An `ifunc`, with its resolver.
    Indirect(Operand),
}

pub struct Variable {
    pub initializer: Operand,
    pub is_constant: bool,
    pub is_common: bool,
    pub align: Option<u32>,
    pub section: Option<Section>,
    /// The signature of its comdat.
    pub group: Option<BString>,
    /// It has `code_model "large"`.
    pub is_large: bool,
    /// Each of its `!dbg`.
    pub debug_nodes: Vec<NodeId>,
    pub traits: Traits,
}

/// What a definition may need to know of a name that starts with `@`.
pub struct Global<'a> {
    /// Still without its definition.
    pub symbol: Symbol,
    pub is_defined: bool,
    /// It is `available_externally`, and so not defined.
    pub is_copy: bool,
    /// An intrinsic's name, less `llvm.` and the types at its end.
    pub intrinsic: Option<&'a [u8]>,
    pub traits: Traits,
    /// A function's, in the order of [`Interface::passings`]. Empty if all are direct.
    pub passings: Vec<Passing>,
}

/// The names of some labels of one function.
pub type Labels = IndexSet<Box<[u8]>, FxBuildHasher>;

#[derive(Default)]
pub struct Globals<'a> {
    pub list: IndexVec<SymbolId, Global<'a>>,
    pub by_name: FxHashMap<Cow<'a, [u8]>, SymbolId>,
    /// The comdats of which a link keeps every copy, so that they are no groups here.
    pub repeatable_comdats: FxHashSet<Cow<'a, [u8]>>,
    /// The lines of `module asm`, and where they start.
    pub assembly: Option<(Vec<u8>, Position)>,
    /// By the number after `#`.
    pub groups: FxHashMap<&'a [u8], Traits>,
    /// Each function's labels that a `blockaddress` names. A label's "address" is one more than its index here.
    pub addressed_labels: OnceLock<FxHashMap<SymbolId, Labels>>,
    pub settings: Settings,
}

impl InlineAssembly {
    pub fn unwinding() -> crate::base::Diagnostic {
        super::errors::unsupported("inline assembly that unwinds", "make the call outside the template")
    }
}

impl Operand {
    /// For the `switch` that ends a `callbr`.
    pub fn label_number(form: Form, position: Position) -> Self {
        Self { ty: Ty::Scalar(super::types::Scalar::Int(32)), form, position }
    }
}
