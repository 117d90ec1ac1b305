//! Reads calls, and the syntax of exceptions.

use super::Parser;
use super::token::Kind;
use crate::base::Result;
use crate::read::llvm::attributes::Traits;
use crate::read::llvm::syntax::{Call, Form, InlineAssembly, Interface, Op, Operand, Passing, Span, TailMark};
use crate::read::llvm::types::Ty;

/// The words after a call, on its line, that are not attributes: an `invoke`'s `to`, and another instruction.
const AFTER_CALL: &str = "to ret br switch indirectbr invoke callbr resume unreachable call tail notail musttail \
    alloca load store fence cmpxchg atomicrmw getelementptr va_arg landingpad phi select freeze icmp fcmp add sub mul \
    udiv sdiv urem srem shl lshr ashr and or xor fneg fadd fsub fmul fdiv frem trunc zext sext fptrunc fpext fptoui \
    fptosi uitofp sitofp ptrtoint ptrtoaddr inttoptr bitcast addrspacecast extractvalue insertvalue extractelement \
    insertelement shufflevector";

fn ends_call(word: &[u8]) -> bool {
    !word.is_empty() && AFTER_CALL.split(' ').any(|known| known.as_bytes() == word)
}

impl Parser<'_, '_> {
    pub(super) fn marked_call(&mut self, mark: TailMark) -> Result<Op> {
        self.tokens.expect_word("call")?;
        self.call(mark)
    }

    pub(super) fn call(&mut self, mark: TailMark) -> Result<Op> {
        let prefix = self.prefix()?;
        let result = self.ty()?;
        let variadic_after = if self.tokens.eat(b'(') { self.function_type()? } else { None };
        let (callee, assembly) = if self.tokens.word() == b"asm" {
            let callee = Operand { ty: Ty::POINTER, form: Form::Zero, position: self.tokens.position() };
            (callee, Some(self.assembly()?))
        } else {
            (self.operand(Ty::POINTER)?, None)
        };
        self.work.pending.push(callee);
        if let Form::Symbol(symbol) = callee.form
            && let Some(name) = self.globals.list[symbol].intrinsic.and_then(|name| name.strip_prefix(b"dbg."))
        {
            self.record_of_call(name);
        }

        let start = self.work.body.passings.len();
        self.work.body.passings.push(prefix.result);
        self.tokens.expect(b'(')?;
        self.list(b')', |parser| match mark == TailMark::MustTail && parser.tokens.eat_word("...") {
            true => Ok(()),
            false => parser.argument(),
        })?;
        let mut traits = Traits::default();
        while !self.tokens.next.starts_line && !ends_call(self.tokens.word()) && self.add_trait(&mut traits)? {}
        let mut bundle = None;
        if self.tokens.is_at(b'[') {
            let tag = self.tokens.peek();
            bundle = (tag.kind == Kind::Text).then(|| self.work.body.add_bytes(tag.text));
            self.tokens.skip_balanced()?;
        }

        let body = &mut self.work.body;
        let passings = Span::new(start..body.passings.len());
        let interface = Interface { result, passings, variadic_after, convention: prefix.convention, traits };
        Ok(body.add_call(Call { interface, assembly, mark, bundle }, callee.form, self.globals))
    }

    /// Reads a function type's parameters, and gives their number if `...` follows them.
    fn function_type(&mut self) -> Result<Option<u32>> {
        let (mut count, mut variadic_after) = (0, None);
        self.list(b')', |parser| {
            if parser.tokens.eat_word("...") {
                variadic_after = Some(count);
                return Ok(());
            }
            count += 1;
            parser.ty().map(drop)
        })?;
        Ok(variadic_after)
    }

    fn assembly(&mut self) -> Result<InlineAssembly> {
        self.tokens.expect_word("asm")?;
        let [has_effects, aligns_stack, is_intel] =
            ["sideeffect", "alignstack", "inteldialect"].map(|word| self.tokens.eat_word(word));
        if self.tokens.word() == b"unwind" {
            return Err(InlineAssembly::unwinding().at(self.tokens.position()));
        }
        let template = self.quoted()?;
        self.tokens.expect(b',')?;
        Ok(InlineAssembly { template, constraints: self.quoted()?, has_effects, aligns_stack, is_intel })
    }

    /// Gives one line of `module asm`.
    pub(super) fn module_assembly(&mut self) -> Result<Vec<u8>> {
        self.tokens.expect_word("module")?;
        self.tokens.expect_word("asm")?;
        let line = self.quoted()?;
        Ok([&self.work.body.bytes[line.range()], b"\n"].concat())
    }

    /// Leaves the operands of the `switch` that ends a `callbr` pending.
    pub(super) fn callbr_labels(&mut self) -> Result<()> {
        let position = self.tokens.position();
        self.work.pending.push(Operand::label_number(Form::ChosenLabel, position));
        self.tokens.expect_word("to")?;
        self.push_label()?;
        self.tokens.expect(b'[')?;
        self.list(b']', |parser| {
            let number = parser.work.pending.len() as i64 / 2;
            parser.work.pending.push(Operand::label_number(Form::Bits(number), position));
            parser.push_label()
        })
    }

    fn argument(&mut self) -> Result<()> {
        let position = self.tokens.position();
        let (operand, passing) = if self.tokens.eat_word("metadata") {
            let mut form = Form::Zero;
            if self.tokens.next.kind == Kind::Metadata && self.tokens.peek().kind == Kind::Text {
                self.tokens.advance();
                form = Form::Bytes(self.quoted()?);
            }
            while !self.tokens.is_at(b',') && !self.tokens.is_at(b')') {
                self.tokens.skip_balanced()?;
            }
            (Operand { ty: Ty::Unsized, form, position }, Passing::Direct)
        } else {
            let (ty, passing) = (self.ty()?, self.passing()?);
            (self.operand(ty)?, passing)
        };
        self.work.pending.push(operand);
        self.work.body.passings.push(passing);
        Ok(())
    }

    pub(super) fn invoke_labels(&mut self) -> Result<()> {
        self.tokens.expect_word("to")?;
        self.push_label()?;
        self.tokens.expect_word("unwind")?;
        self.push_label()
    }

    pub(super) fn landing_pad(&mut self) -> Result<Op> {
        let (ty, is_cleanup) = (self.ty()?, self.tokens.eat_word("cleanup"));
        while self.tokens.eat_word("catch") || self.tokens.eat_word("filter") {
            self.push_typed()?;
        }
        Ok(Op::LandingPad { ty, is_cleanup })
    }
}
