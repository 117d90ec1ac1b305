//! Reads calls, and the records of exceptions.

use super::Decoder;
use super::attributes::convention;
use super::codes::constant;
use super::constant::Value;
use super::stream::{Fields, Record};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::read::llvm::errors::{LINK_AN_OBJECT, catching_exceptions};
use crate::read::llvm::syntax::{Call, Form, InlineAssembly, Interface, Op, Operand, Span};
use crate::read::llvm::types::Ty;

const CONVENTION_MASK: u64 = 0x3ff;
const MUST_TAIL: u64 = 1 << 14;
const HAS_FAST_MATH_FLAGS: u64 = 1 << 17;

impl Decoder<'_> {
    pub(super) fn plain_call(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags) = (fields.take()?, fields.take()?);
        if flags & HAS_FAST_MATH_FLAGS != 0 {
            fields.take()?;
        }
        if flags & MUST_TAIL != 0 {
            let message = "a `musttail` call is compiled like any other, so it may use stack";
            self.warn(message, "write a loop if the calls can go deep");
        }
        self.call(attributes, flags >> 1, fields)
    }

    pub(super) fn invoke(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags, normal, _unwind) = (fields.take()?, fields.take()?, fields.take()?, fields.take()?);
        let (op, ty) = self.call(attributes, flags, fields)?;
        self.add_instruction(op, ty);
        if self.globals.may_unwind() {
            let message = "landing pads never run: an exception or a panic passes this call without cleaning up";
            self.warn(message, "build with `-fno-exceptions` or `-C panic=abort`");
        }
        self.push_label(normal).map(|()| (Op::Jump, Ty::Void))
    }

    /// A call of inline assembly, and a `switch` on the label that it chose.
    pub(super) fn call_and_branch(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags, default) = (fields.take()?, fields.take()?, fields.take()?);
        let labels = fields.take().and_then(|count| fields.take_many(count))?;
        let (op, ty) = self.call(attributes, flags >> 1, fields)?;
        self.add_instruction(op, ty);
        self.pending.push(Operand::label_number(Form::ChosenLabel, self.position));
        self.push_label(default)?;
        for (&label, number) in labels.iter().zip(1..) {
            self.pending.push(Operand::label_number(Form::Bits(number), self.position));
            self.push_label(label)?;
        }
        Ok((Op::Switch, Ty::Void))
    }

    /// Reads the callee's type, the callee and the arguments. The convention is in the low bits of `flags`.
    fn call(&mut self, attributes: u64, flags: u64, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, ty) = (self.tables.attributes.get(attributes)?, self.tables.types.function(fields.take()?)?);
        let assembly = self.callee(fields)?;
        for &param in &ty.params {
            match param {
                Some(ty) => self.push_of(ty, fields)?,
                None => self.push_metadata(fields.take()?),
            }
        }
        while ty.is_variadic && !fields.is_empty() {
            self.push_typed(fields)?;
        }
        let start = self.body.passings.len();
        attributes.add_passings(self.pending.len() - 1, &mut self.body.passings);
        let interface = Interface {
            result: ty.result,
            passings: Span::new(start..self.body.passings.len()),
            variadic_after: ty.variadic_after(),
            convention: convention(flags & CONVENTION_MASK)?,
            traits: attributes.traits,
        };
        Ok((self.body.add_call(Call { interface, assembly }, self.pending[0].form, self.globals), ty.result))
    }

    /// Leaves the callee pending, and gives it if it is inline assembly.
    fn callee(&mut self, fields: &mut Fields) -> Result<Option<InlineAssembly>> {
        let number = self.absolute(Fields(fields.0).take()?);
        if let Some(Value::Unread { offset, .. }) = self.value(number)
            && let record = self.record_of(number, offset)?
            && record.code == constant::ASSEMBLY
        {
            fields.take()?;
            self.pending.push(Operand { ty: Ty::POINTER, form: Form::Zero, position: self.position });
            return self.assembly(&record).map(Some);
        }
        self.push_typed(fields).map(|_| None)
    }

    fn assembly(&mut self, record: &Record) -> Result<InlineAssembly> {
        let mut fields = Fields(&record.fields);
        let (_type, flags) = (fields.take()?, fields.take()?);
        let [has_effects, aligns_stack, is_intel, unwinds] = [0, 1, 2, 3].map(|bit| flags >> bit & 1 != 0);
        if unwinds {
            return Err(InlineAssembly::unwinding());
        }
        let mut string = || -> Result<Span> {
            let characters = fields.take().and_then(|length| fields.take_many(length))?;
            Ok(self.body.add_bytes(&Vec::from_iter(characters.iter().map(|&field| field as u8))))
        };
        Ok(InlineAssembly { template: string()?, constraints: string()?, has_effects, aligns_stack, is_intel })
    }

    fn push_metadata(&mut self, distance: u64) {
        let form =
            self.nodes.string(self.absolute(distance)).map_or(Form::Zero, |it| Form::Bytes(self.body.add_bytes(it)));
        self.pending.push(Operand { ty: Ty::Unsized, form, position: self.position });
    }

    /// Operand bundles say what holds at the next call, for optimizers and collectors.
    pub(super) fn bundle(&mut self, record: &Record) {
        if self.tables.outline.bundle_tags.get(record.field(0) as usize).is_some_and(|tag| tag == b"kcfi") {
            self.warn("the targets of calls are not checked for `kcfi`", LINK_AN_OBJECT);
        }
    }

    pub(super) fn landing_pad(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        const CATCH: u64 = 0;
        let (ty, _is_cleanup) = (self.value_type(fields)?, fields.take()?);
        for _ in 0..fields.take()? {
            let is_catch = fields.take()? == CATCH;
            self.push_typed(fields)?;
            // In C++, a clause for any type is also how a function that must not unwind is guarded.
            let may_be_guard = matches!(self.pending.remove(0).form, Form::Bits(0)) && !self.globals.is_rust();
            if is_catch && !may_be_guard && self.globals.may_unwind() {
                return Err(catching_exceptions());
            }
        }
        Ok((Op::LandingPad, ty))
    }

    /// Warns once in each function.
    fn warn(&mut self, message: &str, help: &str) {
        if !self.warnings.iter().any(|earlier| earlier.message == message) {
            self.warnings.push(Diagnostic::new(ErrorKind::Unsupported, message).at(self.position).help(help));
        }
    }
}
