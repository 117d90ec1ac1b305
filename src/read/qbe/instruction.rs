//! Reads one line of a function's body, other than a label.

use bstr::ByteSlice;

use super::body::BodyReader;
use super::opcode::Opcode;
use super::{advice, advise, invalid, vector};
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::{AbiType, Extension, Inst, NoWrap, Ordering, OverflowOp, Type, UnaryOp, Values, limits};
use crate::read::draft::Operand;

/// The number and six arguments.
pub const MOST_SYSCALL_OPERANDS: usize = 7;

/// What stands left of the operation.
#[derive(Clone, Copy)]
pub enum Target {
    Nothing,
    One(Operand, AbiType),
    /// They are in [`BodyReader::results`].
    Several,
}

/// An operation's word in the text.
#[derive(Clone, Copy)]
pub struct Operation<'a> {
    pub opcode: Opcode,
    pub spelling: &'a [u8],
    pub position: Position,
}

impl Operation<'_> {
    #[cold]
    pub fn error(&self, complaint: &str) -> Diagnostic {
        invalid(format!("`{}` {complaint}", self.spelling.as_bstr()), self.position)
    }

    #[cold]
    fn with_usage(&self, error: Diagnostic) -> Diagnostic {
        let is_unexplained = error.kind == ErrorKind::Syntax && error.help.is_none();
        advise(error, advice::usage(self.opcode, self.spelling).filter(|_| is_unexplained))
    }

    #[cold]
    fn cannot_give(&self, ty: Type) -> Diagnostic {
        self.error(&format!("cannot give a result of type `{}`", ty.letter()))
    }

    /// The type of the result, which the operation must have and `accepts` must allow.
    #[inline]
    pub fn result_type(&self, result: Option<(Operand, Type)>, accepts: impl Fn(Type) -> bool) -> Result<Type> {
        match result {
            Some((_, ty)) if accepts(ty) => Ok(ty),
            Some((_, ty)) => Err(self.cannot_give(ty)),
            None => Err(self.needs_result()),
        }
    }

    #[cold]
    fn needs_result(&self) -> Diagnostic {
        self.error("needs a result").help(format!("write `%name =TYPE {} ...`", self.spelling.as_bstr()))
    }
}

impl<'a> BodyReader<'a, '_> {
    /// Moves on to the next line.
    #[inline]
    pub fn statement(&mut self) -> Result<()> {
        let start = self.cursor.position();
        let target = if self.cursor.peek() == b'%' { self.target()? } else { Target::Nothing };
        let operation = self.operation()?;
        let outcome = self.operands(start, target, operation).and_then(|()| self.cursor.next_line());
        outcome.map_err(|error| operation.with_usage(error))
    }

    #[inline]
    fn operands(&mut self, start: Position, target: Target, operation: Operation<'a>) -> Result<()> {
        let is_directive = matches!(operation.opcode, Opcode::Debug(_));
        if !self.draft.is_open() && !is_directive {
            return Err(self.outside_block(start));
        }
        let result = match (operation.opcode, target) {
            (Opcode::Call(_) | Opcode::Attribute(_), _) => return self.call(operation, target),
            (Opcode::LandingPad, _) => return self.landing_pad(operation, target),
            (Opcode::Overflow(op), _) => return self.overflow(op, operation, target),
            (Opcode::Assembly, _) => return self.assembly(operation, target),
            (_, Target::Nothing) => None,
            (_, Target::One(variable, AbiType::Scalar(ty))) => Some((variable, ty)),
            (_, Target::One(..)) => return Err(operation.error("can give only a `w`, `l`, `s` or `d`")),
            (_, Target::Several) => return Err(operation.error("cannot give several results")),
        };
        match operation.opcode {
            Opcode::Jump(_) | Opcode::Debug(_) | Opcode::Nop if result.is_some() => {
                Err(operation.error("gives no result"))
            }
            Opcode::Jump(jump) => self.jump(jump, operation),
            Opcode::Debug(statement) => self.debug_statement(statement, start),
            Opcode::Nop => Ok(()),
            Opcode::Shorthand(index) => {
                self.shorthand(&super::assembly::SHORTHANDS[usize::from(index)], operation, result)
            }
            Opcode::Phi => self.phi(operation, result),
            _ => {
                let inst = self.instruction(operation, result)?;
                self.assign(inst, operation, result)
            }
        }
    }

    #[cold]
    fn outside_block(&self, position: Position) -> Diagnostic {
        let after = if self.draft.has_blocks() { "after a jump" } else { "before the first label" };
        invalid(format!("an instruction {after} is in no block"), position)
            .help("start one with a label such as `@next`")
    }

    #[inline]
    fn target(&mut self) -> Result<Target> {
        let first = self.temporary()?;
        if self.cursor.eat(b',') {
            return self.several_targets(first);
        }
        self.cursor.expect(b'=')?;
        Ok(Target::One(first, self.outline.types.abi_type(&mut self.cursor)?))
    }

    /// The rest of `%a, %b =(l, w)`, after the first comma.
    #[cold]
    fn several_targets(&mut self, first: Operand) -> Result<Target> {
        let mut variables = vec![first, self.temporary()?];
        while self.cursor.eat(b',') {
            variables.push(self.temporary()?);
        }
        self.cursor.expect(b'=')?;
        let types = self.outline.types.tuple(&mut self.cursor, Some(variables.len()))?;
        self.results = variables.into_iter().zip(types).collect();
        Ok(Target::Several)
    }

    fn overflow(&mut self, op: OverflowOp, operation: Operation, target: Target) -> Result<()> {
        let (Target::Several, &[(_, ty @ (Type::I32 | Type::I64)), (_, Type::I32)]) = (target, &self.results[..])
        else {
            let example = format!("write `%result, %overflows =(l, w) {} ...`", op.spelling());
            return Err(operation.error("gives two results: an integer, and a `w`").help(example));
        };
        let inst = Inst::Overflow { op, ty, lhs: self.operand(ty)?, rhs: self.next_operand(ty)? };
        self.draft.push_results(inst, &self.results, operation.position);
        Ok(())
    }

    /// Reads arithmetic that starts with `nsw` or `nuw`.
    fn without_wrapping(&mut self, prefix: Operation<'a>, result: Option<(Operand, Type)>) -> Result<Inst> {
        let (mut operation, mut promised) = (prefix, NoWrap::NONE);
        while let Opcode::NoWrap(more) = operation.opcode {
            promised = NoWrap { signed: promised.signed || more.signed, unsigned: promised.unsigned || more.unsigned };
            operation = self.operation()?;
        }
        let inst =
            if let Opcode::Binary(_) = operation.opcode { Some(self.instruction(operation, result)?) } else { None };
        match inst {
            Some(Inst::Binary { op, ty, lhs, rhs, .. }) if promised.suits(op, ty) => {
                Ok(Inst::Binary { op, ty, no_wrap: promised, lhs, rhs })
            }
            _ => Err(prefix.error("can only come before `add`, `sub`, `mul` or `shl` of integers")),
        }
    }

    #[inline(always)]
    pub fn operation(&mut self) -> Result<Operation<'a>> {
        let (word, position) = (self.cursor.peek_word(), self.cursor.position());
        let on_lanes = || vector::named(word.text).map(|(op, lanes)| Opcode::Vector(op, lanes));
        let Some(opcode) = self.opcodes.get(word).or_else(on_lanes) else {
            return Err(self.unknown_operation(word.text));
        };
        self.cursor.skip_word(word);
        Ok(Operation { opcode, spelling: word.text, position })
    }

    #[cold]
    fn unknown_operation(&self, word: &[u8]) -> Diagnostic {
        if self.cursor.at_number() || matches!(self.cursor.peek(), b'%' | b'$') {
            return self.cursor.expected("an instruction").help("a plain assignment is a `copy`");
        }
        if !word.first().is_some_and(u8::is_ascii_alphabetic) {
            return self.cursor.expected("an instruction");
        }
        if [&b"function"[..], b"export", b"data", b"type", b"section"].contains(&word) {
            return self.cursor.expected("`}` to end the function");
        }
        let error = self.cursor.error(format!("unknown instruction `{}`", self.cursor.token().as_bstr()));
        advise(
            error,
            vector::advice(word).or_else(|| advice::unknown_instruction(word, &self.cursor.rest()[word.len()..])),
        )
    }

    /// Checks the result's type against what the instruction gives, and adds it.
    #[inline]
    fn assign(&mut self, inst: Inst, operation: Operation, result: Option<(Operand, Type)>) -> Result<()> {
        let position = operation.position;
        match (inst, inst.ty(), result) {
            (_, None, None) => {}
            (_, Some(given), Some((_, ty))) if given == ty => {}
            (Inst::Syscall { .. }, _, None | Some((_, Type::I32))) => {}
            (Inst::Atomic { .. } | Inst::CompareExchange { .. }, _, None) => {}
            (Inst::Compare { .. } | Inst::Result { .. }, _, Some((_, Type::I64))) => {
                let arg = self.draft.add_variable();
                self.draft.push(inst, Some((arg, Type::I32)), position);
                self.draft.push(Inst::Unary { op: UnaryOp::ZeroExtend32, ty: Type::I64, arg }, result, position);
                return Ok(());
            }
            (_, None, Some(_)) => return Err(operation.error("gives no result")),
            (_, Some(_), None) => return Err(operation.needs_result()),
            (_, Some(_), Some((_, ty))) => return Err(operation.cannot_give(ty)),
        }
        self.draft.push(inst, result, position);
        Ok(())
    }

    #[inline]
    fn instruction(&mut self, mut operation: Operation<'a>, result: Option<(Operand, Type)>) -> Result<Inst> {
        use Type::{I32, I64};
        let mut ordering = Ordering::Plain;
        if let Opcode::Ordered(stated) = operation.opcode {
            let prefix = std::mem::replace(&mut operation, self.operation()?);
            if !matches!(operation.opcode, Opcode::Load | Opcode::LoadInteger(..) | Opcode::Store(_)) {
                return Err(prefix.error("can only come before a load or a store"));
            }
            ordering = stated;
        }
        Ok(match operation.opcode {
            Opcode::Unary(op) => {
                let ty = operation.result_type(result, |ty| op.operand_type(ty).is_some())?;
                Inst::Unary { op, ty, arg: self.operand(op.operand_type(ty).unwrap_or(ty))? }
            }
            Opcode::Binary(op) => {
                let ty = operation.result_type(result, |ty| op.accepts(ty))?;
                Inst::binary(op, ty, self.operand(ty)?, self.next_operand(op.rhs_type(ty))?)
            }
            Opcode::NoWrap(_) => self.without_wrapping(operation, result)?,
            Opcode::Overflows(op, ty) => {
                let inst = Inst::Overflow { op, ty, lhs: self.operand(ty)?, rhs: self.next_operand(ty)? };
                let of = self.draft.add_variable();
                self.draft.push(inst, Some((of, ty)), operation.position);
                Inst::Result { ty: I32, of, index: 1 }
            }
            Opcode::Compare(condition, ty) => {
                Inst::Compare { condition, ty, lhs: self.operand(ty)?, rhs: self.next_operand(ty)? }
            }
            Opcode::Vector(op, lanes) => self.vector_instruction(op, lanes, operation)?,
            Opcode::Select => {
                let (ty, condition) = (operation.result_type(result, |_| true)?, self.operand(I32)?);
                Inst::Select { ty, condition, if_true: self.next_operand(ty)?, if_false: self.next_operand(ty)? }
            }
            Opcode::Load => {
                let (ty, extension) = (operation.result_type(result, |_| true)?, Extension::Zero);
                Inst::Load { ty, cell: ty.cell(), extension, ordering, address: self.operand(I64)?, offset: 0 }
            }
            Opcode::LoadInteger(cell, extension) => {
                let ty = operation.result_type(result, |ty| ty.is_integer())?;
                let extension = if cell == ty.cell() { Extension::Zero } else { extension };
                Inst::Load { ty, cell, extension, ordering, address: self.operand(I64)?, offset: 0 }
            }
            Opcode::Store(cell) => {
                let value = self.operand(cell.ty())?;
                Inst::Store { cell, ordering, value, address: self.next_operand(I64)?, offset: 0 }
            }
            Opcode::Blit => {
                Inst::Blit { from: self.operand(I64)?, to: self.next_operand(I64)?, size: self.blit_size()? }
            }
            Opcode::Atomic(op, cell) => {
                Inst::Atomic { op, cell, value: self.operand(cell.ty())?, address: self.next_operand(I64)? }
            }
            Opcode::CompareExchange(cell) => {
                let (expected, new) = (self.operand(cell.ty())?, self.next_operand(cell.ty())?);
                Inst::CompareExchange { cell, expected, new, address: self.next_operand(I64)? }
            }
            Opcode::Fence(kind) => Inst::Fence { kind },
            Opcode::Alloc(log) => {
                let align = limits::alignment(1 << log).map_err(|error| error.at(operation.position))?;
                Inst::Alloc { size: self.operand(I64)?, align }
            }
            Opcode::TypeId => Inst::TypeId { info: self.caught_type()? },
            Opcode::Query(query) => Inst::Query { query },
            Opcode::Breakpoint => Inst::Breakpoint,
            Opcode::StackSave => Inst::StackSave,
            Opcode::StackRestore => Inst::StackRestore { saved: self.operand(I64)? },
            Opcode::VaStart if self.draft.signature().variadic_after.is_none() => {
                return Err(operation.error("needs a function whose parameters end with `...`"));
            }
            Opcode::VaStart => Inst::VaStart { list: self.operand(I64)? },
            Opcode::VaArg => Inst::VaArg { ty: operation.result_type(result, |_| true)?, list: self.operand(I64)? },
            Opcode::Syscall(route) => {
                let mut args = Values::from_slice(&[self.operand(I64)?]);
                while self.cursor.peek() == b',' {
                    args.push(self.next_operand(I64)?);
                }
                if args.len() > MOST_SYSCALL_OPERANDS {
                    return Err(operation.error("takes a number and at most six arguments"));
                }
                Inst::Syscall { route, args: self.draft.add_list(&args) }
            }
            Opcode::Check => Inst::Check {
                offset: self.operand(I64)?,
                size: self.next_operand(I64)?,
                length: self.next_operand(I64)?,
            },
            Opcode::Call(_)
            | Opcode::LandingPad
            | Opcode::Attribute(_)
            | Opcode::Overflow(_)
            | Opcode::Ordered(_)
            | Opcode::Assembly
            | Opcode::Shorthand(_)
            | Opcode::Phi
            | Opcode::Nop
            | Opcode::Jump(_)
            | Opcode::Debug(_) => unreachable!("these are no plain instructions"),
        })
    }

    fn blit_size(&mut self) -> Result<u32> {
        self.cursor.expect(b',')?;
        let position = self.cursor.position();
        if !self.cursor.at_integer() {
            return Err(self.cursor.expected("a constant size").help("call `memcpy` for a size that varies"));
        }
        Ok(limits::BLIT_SIZE.check(self.cursor.count()?).map_err(|error| error.at(position))? as u32)
    }

    fn phi(&mut self, operation: Operation, result: Option<(Operand, Type)>) -> Result<()> {
        let Some((variable, ty)) = result else { return Err(operation.needs_result()) };
        if self.draft.block_has_statements() {
            return Err(operation.error("must come before the other instructions of its block"));
        }
        self.draft.push_phi(variable, ty, operation.position);
        while !self.cursor.at_line_end() {
            let (position, from) = (self.cursor.position(), self.label()?);
            let value = if self.cursor.peek() == b'%' { self.temporary()? } else { self.constant(ty)? };
            self.draft.push_phi_input(from, value, position);
            if !self.cursor.at_line_end() {
                self.cursor.expect(b',')?;
            }
        }
        Ok(())
    }
}
