//! Reads calls, and the records of exceptions.

use super::Decoder;
use super::attributes::convention;
use super::codes::constant;
use super::constant::Value;
use super::stream::{Fields, Record};
use crate::base::Result;
use crate::read::llvm::syntax::{Call, Form, InlineAssembly, Interface, Op, Operand, Span, TailMark};
use crate::read::llvm::types::Ty;

const CONVENTION_MASK: u64 = 0x3ff;
const TAIL: u64 = 1;
const MUST_TAIL: u64 = 1 << 14;
const NO_TAIL: u64 = 1 << 16;
const HAS_FAST_MATH_FLAGS: u64 = 1 << 17;

impl Decoder<'_> {
    pub(super) fn plain_call(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags) = (fields.take()?, fields.take()?);
        if flags & HAS_FAST_MATH_FLAGS != 0 {
            fields.take()?;
        }
        let mark = match flags {
            _ if flags & MUST_TAIL != 0 => TailMark::MustTail,
            _ if flags & NO_TAIL != 0 => TailMark::NoTail,
            _ if flags & TAIL != 0 => TailMark::Tail,
            _ => TailMark::None,
        };
        self.call(attributes, flags >> 1, mark, fields)
    }

    pub(super) fn invoke(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags, labels) = (fields.take()?, fields.take()?, fields.take_many(2)?);
        let (op, ty) = self.call(attributes, flags, TailMark::None, fields)?;
        self.add_instruction(op, ty);
        labels.iter().try_for_each(|&block| self.push_label(block)).map(|()| (Op::Invoke, Ty::Void))
    }

    /// A call of inline assembly, and a `switch` on the label that it chose.
    pub(super) fn call_and_branch(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (attributes, flags, default) = (fields.take()?, fields.take()?, fields.take()?);
        let labels = fields.take().and_then(|count| fields.take_many(count))?;
        let (op, ty) = self.call(attributes, flags >> 1, TailMark::None, fields)?;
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
    fn call(&mut self, attributes: u64, flags: u64, mark: TailMark, fields: &mut Fields) -> Result<(Op, Ty)> {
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
        let call = Call { interface, assembly, mark, bundle: self.bundle.take() };
        Ok((self.body.add_call(call, self.pending[0].form, self.globals), ty.result))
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

    /// It belongs to the next call.
    pub(super) fn bundle(&mut self, record: &Record) {
        let tag = self.tables.outline.bundle_tags.get(record.field(0) as usize);
        self.bundle = self.bundle.or_else(|| Some(self.body.add_bytes(tag.map_or(&[], |tag| tag))));
    }

    pub(super) fn landing_pad(&mut self, fields: &mut Fields) -> Result<(Op, Ty)> {
        let (ty, is_cleanup) = (self.value_type(fields)?, fields.take()? != 0);
        for _ in 0..fields.take()? {
            // A clause's type says its kind again.
            fields.take()?;
            self.push_typed(fields)?;
        }
        Ok((Op::LandingPad { ty, is_cleanup }, ty))
    }
}
