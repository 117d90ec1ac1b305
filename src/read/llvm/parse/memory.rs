//! Reads the instructions that address or access memory.

use super::Parser;
use super::token::Kind;
use crate::base::Result;
use crate::read::llvm::syntax::{Access, Form, Modification, Op, Operand};
use crate::read::llvm::types::{Composite, Ty};

impl Parser<'_, '_> {
    pub(super) fn element_pointer(&mut self) -> Result<Op> {
        self.open_operands()?;
        let ty = self.ty()?;
        self.tokens.expect(b',')?;
        self.push_typed()?;
        while self.eat_comma_before_operand() {
            self.tokens.eat_word("inrange");
            self.push_typed()?;
        }
        Ok(Op::ElementPointer(ty))
    }

    pub(super) fn alloca(&mut self) -> Result<Op> {
        let (position, ty) = (self.tokens.position(), self.ty()?);
        if self.eat_comma_before_operand() {
            self.push_typed()?;
        } else {
            self.work.pending.push(Operand { ty: Ty::POINTER, form: Form::Bits(1), position });
        }
        Ok(Op::Alloca(ty))
    }

    pub(super) fn load(&mut self) -> Result<Op> {
        let (is_atomic, is_volatile) = (self.tokens.eat_word("atomic"), self.tokens.eat_word("volatile"));
        let ty = self.ty()?;
        self.tokens.expect(b',')?;
        self.push_typed()?;
        Ok(Op::Load(ty, self.access(is_atomic, is_volatile)?))
    }

    pub(super) fn store(&mut self) -> Result<Op> {
        let (is_atomic, is_volatile) = (self.tokens.eat_word("atomic"), self.tokens.eat_word("volatile"));
        self.push_typed()?;
        self.tokens.expect(b',')?;
        self.push_typed()?;
        Ok(Op::Store(self.access(is_atomic, is_volatile)?))
    }

    fn access(&mut self, is_atomic: bool, is_volatile: bool) -> Result<Access> {
        match (is_atomic, is_volatile) {
            (true, _) => self.ordering(),
            (_, true) => Ok(Access::Volatile),
            _ => Ok(Access::Plain),
        }
    }

    pub(super) fn ordering(&mut self) -> Result<Access> {
        let mut is_among_threads = true;
        if self.tokens.eat_word("syncscope") {
            is_among_threads = self.tokens.peek().text != b"singlethread";
            self.tokens.skip_balanced()?;
        }
        let access = match self.tokens.word() {
            b"seq_cst" if is_among_threads => Access::Sequential,
            b"seq_cst" | b"unordered" | b"monotonic" | b"acquire" | b"release" | b"acq_rel" => Access::Atomic,
            _ => return Err(self.tokens.expected("a memory ordering")),
        };
        self.tokens.advance();
        Ok(access)
    }

    pub(super) fn compare_exchange(&mut self) -> Result<Op> {
        self.tokens.eat_word("weak");
        self.tokens.eat_word("volatile");
        self.typed(3, Op::CompareExchange(Ty::Void))?;
        self.ordering()?;
        self.ordering()?;
        let fields = [self.work.pending[1].ty, Ty::BOOL][..].into();
        self.work.types.intern(Composite::Struct { fields, is_packed: false }).map(Op::CompareExchange)
    }

    pub(super) fn modify(&mut self) -> Result<Op> {
        self.tokens.eat_word("volatile");
        let modification = Modification::named(self.tokens.expect_kind(Kind::Word, "an operation")?.text)?;
        let op = self.typed(2, Op::Modify(modification))?;
        self.ordering().map(|_| op)
    }
}
