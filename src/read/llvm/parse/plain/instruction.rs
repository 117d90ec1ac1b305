//! Plain instructions, from the opcode to the end of the line.

use super::line::Line;
use crate::ir::NoWrap;
use crate::read::llvm::parse::Parser;
use crate::read::llvm::parse::instruction::{condition_named, operator_named};
use crate::read::llvm::syntax::{Access, Form, Op, Operand, Outcomes};
use crate::read::llvm::types::Ty;

impl<'a> Parser<'a, '_> {
    /// One that has a result.
    #[inline(always)]
    pub(super) fn plain_value(&mut self, line: &mut Line<'a>) -> Option<()> {
        let start = self.start(line);
        if line.eat(b"load ") {
            let (ty, ()) = (self.plain_type(line)?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER)?;
            self.end(line, start, Op::Load(ty, Access::Plain))
        } else if line.eat(b"getelementptr ") {
            line.eat(b"inbounds ");
            line.eat(b"nuw ");
            let (ty, ()) = (self.plain_type(line)?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER)?;
            while let Some(index) = line.index_type() {
                self.plain_operand(line, index)?;
            }
            self.end(line, start, Op::ElementPointer(ty))
        } else if line.eat(b"alloca ") {
            let (position, ty) = (line.position(), self.plain_type(line)?);
            self.work.body.operands.push(Operand { ty: Ty::POINTER, form: Form::Bits(1), position });
            self.end(line, start, Op::Alloca(ty))
        } else {
            line.lend(|line| self.other_plain_value(line))
        }
    }

    #[inline(never)]
    fn other_plain_value(&mut self, line: &mut Line<'a>) -> Option<()> {
        if line.is_at(b"call") || line.is_at(b"tail") {
            return self.plain_call(line, true);
        }
        let (start, op) = (self.start(line), self.plain_operation(line)?);
        self.end(line, start, op)
    }

    #[inline(always)]
    fn plain_operation(&mut self, line: &mut Line<'a>) -> Option<Op> {
        let (word, ()) = (line.word()?, line.expect(b" ")?);
        let op = match word {
            b"icmp" => Op::IntegerCompare(condition_named(line.word().filter(|_| line.eat(b" "))?)?),
            b"fcmp" => Op::FloatCompare(Outcomes::named(line.word().filter(|_| line.eat(b" "))?)?),
            b"phi" => return self.plain_phi(line),
            b"extractvalue" => {
                let (_, ()) = (self.plain_typed(line)?, line.expect(b", ")?);
                let (position, form) = (line.position(), Form::Bits(line.number()? as i64));
                self.work.body.operands.push(Operand { ty: Ty::POINTER, form, position });
                return Some(Op::ExtractValue);
            }
            _ => match operator_named(word)? {
                Op::Integer(op, _) => {
                    Op::Integer(op, NoWrap { unsigned: line.eat(b"nuw "), signed: line.eat(b"nsw ") })
                }
                op => op,
            },
        };
        let ty = self.plain_typed(line)?;
        if let Op::Cast(cast, _) = op {
            line.expect(b" to ")?;
            return Some(Op::Cast(cast, self.plain_type(line)?));
        }
        line.expect(b", ")?;
        self.plain_operand(line, ty).map(|()| op)
    }

    fn plain_phi(&mut self, line: &mut Line<'a>) -> Option<Op> {
        let (ty, ()) = (self.plain_type(line)?, line.expect(b" [ ")?);
        loop {
            self.plain_operand(line, ty)?;
            line.expect(b", ")?;
            self.plain_label(line)?;
            if !line.eat(b" ], [ ") {
                return line.expect(b" ]").map(|()| Op::Phi(ty));
            }
        }
    }

    /// One that has no result. Says whether it is a terminator.
    #[inline(always)]
    pub(super) fn plain_statement(&mut self, line: &mut Line<'a>) -> Option<bool> {
        let start = self.start(line);
        if line.eat(b"store ") {
            let (_, ()) = (self.plain_typed(line)?, line.expect(b", ptr ")?);
            self.plain_operand(line, Ty::POINTER)?;
            self.end(line, start, Op::Store(Access::Plain)).map(|()| false)
        } else if line.eat(b"call void @llvm.lifetime.") {
            line.lend(|line| self.plain_lifetime_marker(line)).map(|()| false)
        } else if line.is_at(b"call") || line.is_at(b"tail") {
            line.lend(|line| self.plain_call(line, false)).map(|()| false)
        } else {
            line.lend(|line| self.plain_terminator(line)).map(|()| true)
        }
    }

    /// Such a call compiles to nothing, so it is left out.
    #[inline(never)]
    fn plain_lifetime_marker(&mut self, line: &mut Line<'a>) -> Option<()> {
        (self.work.declares_lifetimes && (line.eat(b"start.p0(") || line.eat(b"end.p0("))).then_some(())?;
        if line.eat(b"i64 ") {
            line.number().and(line.expect(b", "))?;
        }
        line.expect(b"ptr ")?;
        line.eat(b"nonnull ");
        let (_, ()) = (self.plain_local(line)?, line.expect(b")")?);
        if line.eat(b" #") {
            line.number()?;
        }
        line.is_over().then_some(())
    }

    #[inline(never)]
    fn plain_terminator(&mut self, line: &mut Line<'a>) -> Option<()> {
        let start = self.start(line);
        let op = if line.eat(b"br label ") {
            self.plain_label(line).map(|()| Op::Jump)
        } else if line.eat(b"br i1 ") {
            self.plain_operand(line, Ty::BOOL)?;
            for _ in 0..2 {
                line.expect(b", label ")?;
                self.plain_label(line)?;
            }
            Some(Op::Branch)
        } else if line.eat(b"ret ") {
            (line.eat(b"void") || self.plain_typed(line).is_some()).then_some(Op::Return)
        } else if line.eat(b"switch ") {
            self.plain_case(line).and(line.expect(b" ["))?;
            while line.eat(b"\n    ") {
                self.plain_case(line)?;
            }
            line.expect(b"\n  ]").map(|()| Op::Switch)
        } else {
            line.expect(b"unreachable").map(|()| Op::Unreachable)
        }?;
        self.end(line, start, op)
    }

    fn plain_case(&mut self, line: &mut Line<'a>) -> Option<()> {
        let (_, ()) = (self.plain_typed(line)?, line.expect(b", label ")?);
        self.plain_label(line)
    }
}
