//! Reads debug records. One that is not understood says nothing.

use super::Decoder;
use super::codes::function as code;
use super::constant::Value;
use super::metadata::Item;
use super::stream;
use crate::read::llvm::syntax::{Form, Operand, Record, RecordKind};

impl Decoder<'_> {
    /// A record is written after the instruction that it comes before.
    pub(super) fn debug_record(&mut self, record: &stream::Record) -> Option<Record> {
        let kind = match record.code {
            code::DEBUG_DECLARE => RecordKind::Declare,
            _ if !self.globals.settings.debug_info => return None,
            code::DEBUG_VALUE | code::DEBUG_EARLIER_VALUE => RecordKind::Value,
            code::DEBUG_ASSIGN => RecordKind::Assign { address: self.wrapped_operand(record.field(6)) },
            _ => return None,
        };
        let operand = match record.code {
            code::DEBUG_EARLIER_VALUE => self.plain_operand(self.absolute(record.field(3)), u64::MAX),
            _ => self.wrapped_operand(record.field(3)),
        };
        let [location, variable, expression] = [0, 1, 2].map(|index| self.nodes.id(record.field(index)));
        let before = self.body.instructions.len().checked_sub(1)? as u32;
        Some(Record { before, kind, operand, variable: variable?, expression: expression?, location: location? })
    }

    /// The value that some metadata stands for.
    fn wrapped_operand(&mut self, number: u64) -> Option<Operand> {
        let Item::Value { ty, number } = self.nodes.item(number)? else { return None };
        self.plain_operand(number, ty)
    }

    /// `None` unless it is a local value or a number.
    fn plain_operand(&mut self, number: u64, ty: u64) -> Option<Operand> {
        if let Some(Value::Unread { .. }) = self.value(number) {
            return self.wide_number(number);
        }
        let operand = self.operand(number, |this| this.tables.types.get(ty)).ok()?;
        match operand.form {
            Form::Local(_) | Form::Bits(_) => Some(operand),
            Form::Zero if operand.ty.lanes().is_some_and(|(_, count)| count == 1) => Some(operand),
            _ => None,
        }
    }

    fn wide_number(&mut self, number: u64) -> Option<Operand> {
        let operand = self.constant(number).inspect_err(|_| self.pending.clear()).ok()?;
        matches!(operand.form, Form::Bits(_) | Form::Limbs(_)).then_some(operand)
    }
}
