//! Reads instructions, and the constant expressions that are spelled like them.

use std::num::NonZeroU32;

use super::Parser;
use super::attributes::is_fast_math_flag;
use super::token::{Kind, Token};
use crate::base::{Diagnostic, Result};
use crate::ir::{BinaryOp, Condition, Extension, NoWrap};
use crate::read::llvm::errors::{funclets, invalid, placed, shown, syntax};
use crate::read::llvm::syntax::{Cast, Form, Instruction, Meaning, Op, Operand, Outcomes, TailMark};
use crate::read::llvm::types::Ty;

impl Parser<'_, '_> {
    /// Reads an instruction, and says whether it ends the block.
    pub(super) fn statement(&mut self) -> Result<bool> {
        while self.tokens.next.kind == Kind::Group {
            self.record();
        }
        let start = self.tokens.position();
        let name = (self.tokens.next.kind == Kind::Local).then(|| self.tokens.take().text);
        if name.is_some() {
            self.tokens.expect(b'=')?;
        }
        let position = self.tokens.position();
        let word = self.tokens.expect_kind(Kind::Word, "an instruction")?.text;
        let op = self.operation(word).map_err(|error| placed(error, position))?;
        let operands = self.close_list(0);
        if word == b"invoke" {
            self.invoke_labels()?;
        } else if word == b"callbr" {
            self.callbr_labels()?;
        }
        let mut instruction = Instruction::new(op, operands, position);
        self.suffixes(&mut instruction)?;

        let ends_block = op.ends_block();
        let gives_value = match op {
            Op::Call(call) => self.work.body.calls[call as usize].interface.result != Ty::Void,
            Op::Store(_) | Op::Fence(_) => false,
            _ => !ends_block,
        };
        if name.is_some() && !gives_value {
            return Err(invalid("this instruction gives no value to name").at(start));
        }
        let result = if gives_value { Some(self.define(name, Meaning::Value, start)?) } else { None };
        self.work.body.instructions.push(Instruction { result, ..instruction });
        if matches!(word, b"invoke" | b"callbr") {
            let (op, operands) = (if word == b"invoke" { Op::Invoke } else { Op::Switch }, self.close_list(0));
            self.work.body.instructions.push(Instruction { op, operands, ..instruction });
            return Ok(true);
        }
        Ok(ends_block)
    }

    pub(super) fn expression(&mut self) -> Result<Form> {
        let (position, start) = (self.tokens.position(), self.work.pending.len());
        let word = self.tokens.take().text;
        let op = self.operation(word)?;
        self.tokens.expect(b')')?;
        let operands = self.close_list(start);
        self.work.body.expressions.push(Instruction::new(op, operands, position));
        Ok(Form::Expression(self.work.body.expressions.len() as u32 - 1))
    }

    /// Reads what follows an opcode, and leaves the operands pending.
    #[inline]
    fn operation(&mut self, word: &[u8]) -> Result<Op> {
        match word {
            b"load" => self.load(),
            b"store" => self.store(),
            b"getelementptr" => self.element_pointer(),
            b"call" | b"invoke" | b"callbr" => self.call(TailMark::None),
            b"tail" => self.marked_call(TailMark::Tail),
            b"musttail" => self.marked_call(TailMark::MustTail),
            b"notail" => self.marked_call(TailMark::NoTail),
            b"br" => self.branch(),
            b"phi" => self.phi(),
            b"alloca" => self.alloca(),
            b"icmp" => self.integer_condition().and_then(|it| self.pair(Op::IntegerCompare(it))),
            b"fcmp" => self.float_condition().and_then(|it| self.pair(Op::FloatCompare(it))),
            b"fneg" => self.typed(1, Op::Negate),
            b"freeze" => self.typed(1, Op::Freeze),
            b"select" => self.typed(3, Op::Select),
            b"extractelement" => self.typed(2, Op::ExtractElement),
            b"insertelement" => self.typed(3, Op::InsertElement),
            b"shufflevector" => self.typed(3, Op::Shuffle),
            b"extractvalue" => self.typed(1, Op::ExtractValue).and_then(|op| self.indices(op)),
            b"insertvalue" => self.typed(2, Op::InsertValue).and_then(|op| self.indices(op)),
            b"cmpxchg" => self.compare_exchange(),
            b"atomicrmw" => self.modify(),
            b"fence" => self.ordering().map(Op::Fence),
            b"va_arg" => self.va_arg(),
            b"ret" if self.tokens.eat_word("void") => Ok(Op::Return),
            b"ret" => self.typed(1, Op::Return),
            b"switch" => self.switch(),
            b"indirectbr" => self.indirect_branch(),
            b"unreachable" => Ok(Op::Unreachable),
            b"landingpad" => self.landing_pad(),
            b"resume" => self.typed(1, Op::Resume),
            _ => match operator_named(word).ok_or_else(|| unknown_instruction(word))? {
                Op::Integer(op, _) => self.arithmetic(op),
                Op::Cast(cast, _) => self.cast(cast),
                op => self.pair(op),
            },
        }
    }

    /// Skips the flags that only promise something, and the bracket that opens an expression's operands.
    #[inline]
    pub(super) fn open_operands(&mut self) -> Result<()> {
        self.flags()?;
        if self.depth > 0 { self.tokens.expect(b'(') } else { Ok(()) }
    }

    #[inline]
    fn flags(&mut self) -> Result<()> {
        loop {
            match self.tokens.word() {
                b"nsw" | b"nuw" | b"nusw" | b"inbounds" | b"exact" | b"disjoint" | b"nneg" | b"samesign" => {
                    self.tokens.advance()
                }
                word if is_fast_math_flag(word) => self.tokens.advance(),
                b"inrange" => self.skip_attribute()?,
                _ => return Ok(()),
            }
        }
    }

    #[inline]
    pub(super) fn push_typed(&mut self) -> Result<Ty> {
        let operand = self.typed_operand()?;
        self.work.pending.push(operand);
        Ok(operand.ty)
    }

    #[inline]
    fn push_operand(&mut self, ty: Ty) -> Result<()> {
        self.operand(ty).map(|operand| self.work.pending.push(operand))
    }

    /// Reads operands that each have their type before them.
    pub(super) fn typed(&mut self, count: usize, op: Op) -> Result<Op> {
        self.open_operands()?;
        self.push_typed()?;
        for _ in 1..count {
            self.tokens.expect(b',')?;
            self.push_typed()?;
        }
        Ok(op)
    }

    /// Reads two operands. Only in an expression does the second have its type before it.
    fn pair(&mut self, op: Op) -> Result<Op> {
        self.open_operands()?;
        let ty = self.push_typed()?;
        self.tokens.expect(b',')?;
        let ty = if self.depth > 0 { self.ty()? } else { ty };
        self.push_operand(ty).map(|()| op)
    }

    #[inline]
    fn arithmetic(&mut self, op: BinaryOp) -> Result<Op> {
        let mut no_wrap = NoWrap::default();
        loop {
            match self.tokens.word() {
                b"nsw" => no_wrap.signed = true,
                b"nuw" => no_wrap.unsigned = true,
                _ => return self.pair(Op::Integer(op, no_wrap)),
            }
            self.tokens.advance();
        }
    }

    fn cast(&mut self, cast: Cast) -> Result<Op> {
        self.open_operands()?;
        self.push_typed()?;
        self.tokens.expect_word("to")?;
        Ok(Op::Cast(cast, self.ty()?))
    }

    /// Moves past a comma, unless a suffix follows it.
    #[inline]
    pub(super) fn eat_comma_before_operand(&mut self) -> bool {
        let is_operand = |token: Token| match token.kind {
            Kind::Word => !matches!(token.text, b"align" | b"addrspace"),
            kind => kind != Kind::Metadata,
        };
        self.tokens.is_at(b',') && is_operand(self.tokens.peek()) && self.tokens.eat(b',')
    }

    /// Reads the alignment and the metadata at an instruction's end.
    #[inline]
    fn suffixes(&mut self, instruction: &mut Instruction) -> Result<()> {
        while self.tokens.eat(b',') {
            if self.tokens.next.kind == Kind::Metadata && self.tokens.next.text == b"prof" {
                let node = self.attachment_named(b"prof")?.filter(|_| instruction.op.ends_block());
                let body = &mut self.work.body;
                body.profiles.extend(node.map(|node| (body.blocks.next_index(), node)));
            } else if self.tokens.next.kind == Kind::Metadata {
                instruction.location = self.attachment()?.or(instruction.location);
            } else if self.tokens.word() == b"addrspace" {
                self.address_space()?;
            } else if !self.tokens.eat_word("align") {
                return Err(self.tokens.expected("`align` or metadata"));
            } else if let Op::Alloca(_) = instruction.op {
                instruction.align = NonZeroU32::new(self.alignment()?);
            } else {
                instruction.align = self.tokens.unsigned()?.try_into().ok().and_then(NonZeroU32::new);
            }
        }
        Ok(())
    }

    fn indices(&mut self, op: Op) -> Result<Op> {
        self.tokens.expect(b',')?;
        loop {
            let (position, form) = (self.tokens.position(), Form::Bits(self.tokens.unsigned()? as i64));
            self.work.pending.push(Operand { ty: Ty::POINTER, form, position });
            if !self.eat_comma_before_operand() {
                return Ok(op);
            }
        }
    }

    fn phi(&mut self) -> Result<Op> {
        self.flags()?;
        let ty = self.ty()?;
        while self.tokens.eat(b'[') {
            self.push_operand(ty)?;
            self.tokens.expect(b',')?;
            self.push_bare_label()?;
            self.tokens.expect(b']')?;
            if !self.eat_comma_before_operand() {
                break;
            }
        }
        Ok(Op::Phi(ty))
    }

    fn va_arg(&mut self) -> Result<Op> {
        self.push_typed()?;
        self.tokens.expect(b',')?;
        self.ty().map(Op::VaArg)
    }

    fn integer_condition(&mut self) -> Result<Condition> {
        self.flags()?;
        let condition = condition_named(self.tokens.word());
        let condition = condition.ok_or_else(|| self.tokens.expected("a comparison of integers"))?;
        self.tokens.advance();
        Ok(condition)
    }

    fn float_condition(&mut self) -> Result<Outcomes> {
        self.flags()?;
        let outcomes =
            Outcomes::named(self.tokens.word()).ok_or_else(|| self.tokens.expected("a comparison of floats"))?;
        self.tokens.advance();
        Ok(outcomes)
    }

    fn branch(&mut self) -> Result<Op> {
        if self.tokens.word() == b"label" {
            return self.push_label().map(|()| Op::Jump);
        }
        self.push_typed()?;
        for _ in 0..2 {
            self.tokens.expect(b',')?;
            self.push_label()?;
        }
        Ok(Op::Branch)
    }

    fn switch(&mut self) -> Result<Op> {
        self.push_typed()?;
        self.tokens.expect(b',')?;
        self.push_label()?;
        self.tokens.expect(b'[')?;
        while !self.tokens.eat(b']') {
            self.push_typed()?;
            self.tokens.expect(b',')?;
            self.push_label()?;
        }
        Ok(Op::Switch)
    }

    fn indirect_branch(&mut self) -> Result<Op> {
        self.push_typed()?;
        self.tokens.expect(b',')?;
        self.tokens.expect(b'[')?;
        let addressed = self.work.function.and_then(|function| self.addressed_labels(function));
        self.list(b']', |parser| {
            let index = addressed.and_then(|labels| labels.get_index_of(parser.tokens.peek().text));
            let form = Form::Bits(index.map_or(0, |index| index as i64 + 1));
            parser.work.pending.push(Operand { ty: Ty::POINTER, form, position: parser.tokens.position() });
            parser.push_label()
        })?;
        Ok(Op::IndirectBranch)
    }
}

/// Arithmetic without its flags, or a cast without its type.
#[inline]
pub fn operator_named(word: &[u8]) -> Option<Op> {
    use BinaryOp::*;
    use Extension::{Sign, Zero};
    let (integer, cast) = (|op| Op::Integer(op, NoWrap::NONE), |cast| Op::Cast(cast, Ty::Void));
    Some(match word {
        b"add" => integer(Add),
        b"sub" => integer(Sub),
        b"mul" => integer(Mul),
        b"sdiv" => integer(Div),
        b"srem" => integer(Rem),
        b"udiv" => integer(UnsignedDiv),
        b"urem" => integer(UnsignedRem),
        b"and" => integer(And),
        b"or" => integer(Or),
        b"xor" => integer(Xor),
        b"shl" => integer(ShiftLeft),
        b"lshr" => integer(ShiftRight),
        b"ashr" => integer(ShiftRightSigned),
        b"fadd" => Op::Float(Add),
        b"fsub" => Op::Float(Sub),
        b"fmul" => Op::Float(Mul),
        b"fdiv" => Op::Float(Div),
        b"frem" => Op::Float(Rem),
        b"trunc" | b"zext" | b"ptrtoint" | b"ptrtoaddr" | b"inttoptr" => cast(Cast::Resize(Zero)),
        b"sext" => cast(Cast::Resize(Sign)),
        b"fptrunc" | b"fpext" => cast(Cast::FloatResize),
        b"fptoui" => cast(Cast::FloatToInteger(Zero)),
        b"fptosi" => cast(Cast::FloatToInteger(Sign)),
        b"uitofp" => cast(Cast::IntegerToFloat(Zero)),
        b"sitofp" => cast(Cast::IntegerToFloat(Sign)),
        b"bitcast" | b"addrspacecast" => cast(Cast::Bits),
        _ => return None,
    })
}

#[inline]
pub fn condition_named(word: &[u8]) -> Option<Condition> {
    Some(match word {
        b"eq" => Condition::Equal,
        b"ne" => Condition::NotEqual,
        b"slt" => Condition::SignedLess,
        b"sle" => Condition::SignedLessEqual,
        b"sgt" => Condition::SignedGreater,
        b"sge" => Condition::SignedGreaterEqual,
        b"ult" => Condition::UnsignedLess,
        b"ule" => Condition::UnsignedLessEqual,
        b"ugt" => Condition::UnsignedGreater,
        b"uge" => Condition::UnsignedGreaterEqual,
        _ => return None,
    })
}

#[cold]
fn unknown_instruction(word: &[u8]) -> Diagnostic {
    match word {
        b"catchswitch" | b"catchpad" | b"catchret" | b"cleanuppad" | b"cleanupret" => funclets(),
        _ => syntax(format!("`{}` is not an instruction", shown(word))),
    }
}
