//! The words that can start an instruction, built from the IR's own table of spellings.

use std::sync::LazyLock;

use super::assembly::SHORTHANDS;
use super::debug::Statement;
use super::word::{Word, WordMap};
use crate::ir::{
    AtomicOp, Attribute, BinaryOp, Cell, Condition, Extension, FenceKind, Lanes, NoWrap, Ordering, OverflowOp, Query,
    Route, Type, UnaryOp, VectorOp,
};

#[derive(Clone, Copy)]
pub enum Opcode {
    Unary(UnaryOp),
    Binary(BinaryOp),
    /// Gives two results.
    Overflow(OverflowOp),
    /// Gives only the second.
    Overflows(OverflowOp, Type),
    Compare(Condition, Type),
    /// There are hundreds, so they are not in the table.
    Vector(VectorOp, Lanes),
    Select,
    /// Takes its width from its result.
    Load,
    LoadInteger(Cell, Extension),
    Store(Cell),
    Blit,
    Atomic(AtomicOp, Cell),
    CompareExchange(Cell),
    Fence(FenceKind),
    /// With its alignment's logarithm.
    Alloc(u8),
    StackSave,
    StackRestore,
    Call(CallKind),
    LandingPad,
    TypeId,
    Query(Query),
    Breakpoint,
    VaStart,
    VaArg,
    Syscall(Route),
    Check,
    Assembly,
    /// With its index among the shorthands for templates.
    Shorthand(u8),
    Phi,
    Nop,
    /// Comes before a load or a store.
    Ordered(Ordering),
    /// Comes before integer arithmetic.
    NoWrap(NoWrap),
    /// Comes before a call.
    Attribute(Attribute),
    Jump(Jump),
    Debug(Statement),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    Plain,
    Invoke,
    Tail,
}

#[derive(Clone, Copy)]
pub enum Jump {
    Always,
    IfNotZero,
    Switch(Type),
    Indirect,
    Return,
    Resume,
    Halt,
    Unreachable,
}

const PLAIN: &[(&str, Opcode)] = &[
    ("select", Opcode::Select),
    ("load", Opcode::Load),
    ("loadl", Opcode::Load),
    ("loads", Opcode::Load),
    ("loadd", Opcode::Load),
    ("loadt", Opcode::Load),
    ("loadx", Opcode::Load),
    ("loady", Opcode::Load),
    ("storex", Opcode::Store(Cell::V128)),
    ("storey", Opcode::Store(Cell::V256)),
    ("loadw", Opcode::LoadInteger(Cell::I32, Extension::Sign)),
    ("blit", Opcode::Blit),
    ("stacksave", Opcode::StackSave),
    ("stackrestore", Opcode::StackRestore),
    ("call", Opcode::Call(CallKind::Plain)),
    ("invoke", Opcode::Call(CallKind::Invoke)),
    ("tailcall", Opcode::Call(CallKind::Tail)),
    ("landingpad", Opcode::LandingPad),
    ("typeid", Opcode::TypeId),
    ("resume", Opcode::Jump(Jump::Resume)),
    ("debugtrap", Opcode::Breakpoint),
    ("vastart", Opcode::VaStart),
    ("vaarg", Opcode::VaArg),
    ("check", Opcode::Check),
    ("asm", Opcode::Assembly),
    ("phi", Opcode::Phi),
    ("nop", Opcode::Nop),
    ("volatile", Opcode::Ordered(Ordering::Volatile)),
    ("atomic", Opcode::Ordered(Ordering::Atomic)),
    ("nsw", Opcode::NoWrap(NoWrap { signed: true, unsigned: false })),
    ("nuw", Opcode::NoWrap(NoWrap { signed: false, unsigned: true })),
    ("jmp", Opcode::Jump(Jump::Always)),
    ("jnz", Opcode::Jump(Jump::IfNotZero)),
    ("switchw", Opcode::Jump(Jump::Switch(Type::I32))),
    ("switchl", Opcode::Jump(Jump::Switch(Type::I64))),
    ("jmpi", Opcode::Jump(Jump::Indirect)),
    ("ret", Opcode::Jump(Jump::Return)),
    ("hlt", Opcode::Jump(Jump::Halt)),
    ("unreachable", Opcode::Jump(Jump::Unreachable)),
    ("dbgloc", Opcode::Debug(Statement::Location)),
    ("dbgfile", Opcode::Debug(Statement::File)),
    ("dbgscope", Opcode::Debug(Statement::Scope)),
    ("dbgcall", Opcode::Debug(Statement::Call)),
    ("dbgvar", Opcode::Debug(Statement::Variable)),
    ("dbgvalue", Opcode::Debug(Statement::Value)),
];

static SPELLINGS: LazyLock<Vec<(String, Opcode)>> = LazyLock::new(|| {
    let mut all = Vec::with_capacity(256);
    let mut add = |parts: &[&str], opcode| all.push((parts.concat(), opcode));
    PLAIN.iter().for_each(|&(spelling, opcode)| add(&[spelling], opcode));
    for &op in UnaryOp::ALL.iter().filter(|&&op| op != UnaryOp::Truncate) {
        add(&[op.spelling()], Opcode::Unary(op));
    }
    BinaryOp::ALL.iter().for_each(|&op| add(&[op.spelling()], Opcode::Binary(op)));
    for &op in OverflowOp::ALL {
        add(&[op.spelling()], Opcode::Overflow(op));
        add(&["c", op.spelling(), "w"], Opcode::Overflows(op, Type::I32));
        add(&["c", op.spelling(), "l"], Opcode::Overflows(op, Type::I64));
    }
    Attribute::ALL.iter().for_each(|&attribute| add(&[attribute.spelling()], Opcode::Attribute(attribute)));
    Query::ALL.iter().for_each(|&query| add(&[query.spelling()], Opcode::Query(query)));
    FenceKind::ALL.iter().for_each(|&kind| add(&[kind.spelling()], Opcode::Fence(kind)));
    Route::ALL.iter().for_each(|&route| add(&[route.spelling()], Opcode::Syscall(route)));
    SHORTHANDS.iter().zip(0..).for_each(|(shorthand, index)| add(&[shorthand.spelling], Opcode::Shorthand(index)));
    // Alignments above the limit are spelled too, so that they get the limit's message.
    (0..=32).for_each(|log| add(&["alloc", &(1u64 << log).to_string()], Opcode::Alloc(log)));
    for cell in [Cell::I8, Cell::I16, Cell::I32, Cell::I64, Cell::F32, Cell::F64, Cell::F80] {
        let (letter, ty) = (&cell.letter().to_string(), cell.ty());
        add(&["store", letter], Opcode::Store(cell));
        for &condition in Condition::ALL.iter().filter(|condition| cell == ty.cell() && condition.accepts(ty)) {
            add(&["c", condition.spelling(), letter], Opcode::Compare(condition, ty));
        }
        if ty.is_integer() {
            AtomicOp::ALL.iter().for_each(|&op| add(&[op.spelling(), letter], Opcode::Atomic(op, cell)));
            add(&["cas", letter], Opcode::CompareExchange(cell));
        }
        if ty == Type::I32 {
            add(&["loads", letter], Opcode::LoadInteger(cell, Extension::Sign));
            add(&["loadu", letter], Opcode::LoadInteger(cell, Extension::Zero));
        }
    }
    all
});

pub type Opcodes = WordMap<'static, Opcode>;

pub static OPCODES: LazyLock<Opcodes> = LazyLock::new(|| {
    let mut opcodes = Opcodes::default();
    opcodes.reset(4 * SPELLINGS.len());
    for (spelling, opcode) in SPELLINGS.iter() {
        opcodes.get_or_insert_with(Word::starting(spelling.as_bytes()), || *opcode);
    }
    opcodes
});

pub fn is_known(word: &[u8]) -> bool {
    SPELLINGS.iter().any(|(spelling, _)| spelling.as_bytes() == word)
}

/// The spellings that one edit would turn `word` into.
pub fn near(word: &[u8]) -> Vec<&'static str> {
    let is_near = |spelling: &&str| {
        let spelling = spelling.as_bytes();
        let same = word.iter().zip(spelling).take_while(|(a, b)| a == b).count();
        let (word, spelling) = (&word[same..], &spelling[same..]);
        word.get(1..) == Some(spelling) || spelling.get(1..) == Some(word) || word.get(1..) == spelling.get(1..)
    };
    SPELLINGS.iter().map(|(spelling, _)| spelling.as_str()).filter(is_near).collect()
}
