//! Reads a function's block, and numbers its values. The labels are the first locals, and the values follow.

use super::codes::{block, function as code};
use super::constant::{Constants, Value};
use super::metadata::{DBG, PROF, Table};
use super::stream::{Entry, Extent, Fields, Record, signed};
use super::types::FunctionType;
use super::{Decoder, damaged};
use crate::base::{Position, Result};
use crate::ir::Block;
use crate::read::llvm::errors::placed;
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Form, Instruction, Local, LocalName, Meaning, Op, Operand, Span};
use crate::read::llvm::types::Ty;

impl Decoder<'_> {
    /// Gives the function's own `!dbg`.
    pub(super) fn function_body(&mut self, extent: Extent, ty: &FunctionType) -> Result<Option<NodeId>> {
        let (mut block, mut record) = (self.tables.open(extent), Record::default());
        let is_record = matches!(block.next(&mut record)?, Entry::Record);
        // A block takes at least two bits.
        let block_count = record.field(0) as usize;
        if !is_record || record.code != code::BLOCK_COUNT || !(1..=4 * extent.bytes().len()).contains(&block_count) {
            return Err(damaged("a function does not count its blocks"));
        }
        let local = |meaning| LocalName { name: b"", meaning, position: Position::NONE };
        self.body.locals.as_vec_mut().extend((0..block_count).map(|index| local(Meaning::Label(Block::new(index)))));
        for &param in &ty.params {
            let ty = param.unwrap_or(Ty::Unsized);
            let form = Form::Local(self.define(ty));
            self.body.params.push(Operand { ty, form, position: self.position });
        }

        self.nodes.enter(extent);
        let (mut own_location, mut location) = (None, None);
        loop {
            let entry = block.next(&mut record)?;
            // Two short records can start in one byte.
            let least = self.body.instructions.last().map_or(0, |last| last.position.0 + 1);
            self.position = record.position.max(Position(least));
            let outcome = match entry {
                Entry::Record => self.statement(&record, &mut location),
                Entry::Block(extent) => self.inner_block(extent, &mut own_location),
                Entry::End => break,
            };
            outcome.map_err(|error| placed(error, self.position))?;
        }

        let ends_well = self.body.instructions.last().is_some_and(|last| last.op.ends_block());
        if self.body.blocks.len() != block_count || !ends_well {
            return Err(damaged("a function has more or fewer blocks than it says"));
        } else if self.promised_values > self.next_number() {
            return Err(damaged("a function uses a value that it does not define"));
        }
        self.body.locals.as_vec_mut().resize(block_count + self.values.len(), local(Meaning::Value));
        Ok(own_location)
    }

    fn inner_block(&mut self, extent: Extent, own_location: &mut Option<NodeId>) -> Result<()> {
        let mut block = self.tables.open(extent);
        match extent.id {
            block::CONSTANTS if self.constants.is_some() => {
                return Err(damaged("a function has two sets of constants"));
            }
            block::CONSTANTS => self.constants = Some(Constants::read(block, &self.tables.types, &mut self.values)?),
            block::METADATA => self.nodes.local = Table::read(Some(block))?,
            // Pairs of a kind and a node. An instruction's have its index before them.
            block::ATTACHMENTS => block.for_each(&mut Record::default(), |record| {
                if let (pairs, []) = record.fields.as_chunks()
                    && let Some(&[_, number]) = pairs.iter().find(|&&[kind, _]| kind == DBG)
                {
                    *own_location = self.nodes.id(number);
                } else if let [instruction, attached @ ..] = &record.fields[..]
                    && let (pairs, []) = attached.as_chunks()
                    && let Some(&[_, number]) = pairs.iter().find(|&&[kind, _]| kind == PROF)
                    && let Ok(block) = self.block_ends.binary_search(&(*instruction as u32))
                {
                    self.body.profiles.extend(self.nodes.id(number).map(|node| (Block::new(block), node)));
                }
                Ok(())
            })?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn statement(&mut self, record: &Record, location: &mut Option<NodeId>) -> Result<()> {
        match record.code {
            // A location follows its instruction.
            code::LOCATION | code::SAME_LOCATION => {
                if record.code == code::LOCATION {
                    *location = self.nodes.add_location(record);
                }
                let position = self.body.instructions.last().map(|last| last.position);
                let made = self.body.instructions.iter_mut().rev().take(2).filter(|it| Some(it.position) == position);
                made.for_each(|instruction| instruction.location = instruction.location.or(*location));
            }
            code::OPERAND_BUNDLE => self.bundle(record),
            code::DEBUG_VALUE..=code::DEBUG_DECLARE_VALUE => {
                let record = self.debug_record(record);
                self.body.records.extend(record);
            }
            code::BLOCK_ADDRESS_USERS => {}
            _ => {
                let (op, ty) = self.operation(record.code, &mut Fields(&record.fields))?;
                self.add_instruction(op, ty);
                self.block_ends.extend(op.ends_block().then_some(self.instruction_count));
                self.instruction_count += 1;
            }
        }
        Ok(())
    }

    /// Its operands are pending. It gives a value unless its type is void.
    #[inline]
    pub(super) fn add_instruction(&mut self, op: Op, ty: Ty) {
        let (operands, result) = (self.close_list(0), (ty != Ty::Void).then(|| self.define(ty)));
        let (body, align) = (&mut self.body, self.align.take());
        body.instructions.push(Instruction { result, align, ..Instruction::new(op, operands, self.position) });
        if op.ends_block() {
            let start = body.blocks.iter().next_back().map_or(0, |last| last.range().end);
            body.blocks.push(Span::new(start..body.instructions.len()));
        }
    }

    #[inline]
    fn next_number(&self) -> usize {
        self.tables.values.len() + self.values.len()
    }

    /// Until the function ends, the body's locals are only its labels.
    #[inline]
    fn local(&self, number: usize) -> Form {
        Form::Local(Local::new(self.body.locals.len() + number - self.tables.values.len()))
    }

    #[inline]
    fn define(&mut self, ty: Ty) -> Local {
        let local = Local::new(self.body.locals.len() + self.values.len());
        self.values.push(Value::Ready(ty, Form::Local(local)));
        local
    }

    /// An operand is the distance back to its value, in 32 bits.
    #[inline]
    pub(super) fn absolute(&self, distance: u64) -> u64 {
        (self.next_number() as u32).wrapping_sub(distance as u32).into()
    }

    /// The operand for a value. `type_if_later` is asked only if the value is not defined yet.
    #[inline(always)]
    pub(super) fn operand(&mut self, number: u64, type_if_later: impl FnOnce(&Self) -> Result<Ty>) -> Result<Operand> {
        let (ty, form) = match self.value(number) {
            Some(Value::Ready(ty, form)) => (ty, form),
            Some(Value::Unread { .. }) => return self.constant(number),
            None if number > u64::from(u32::MAX / 2) => return Err(damaged("an operand is out of range")),
            None => {
                self.promised_values = self.promised_values.max(number as usize + 1);
                (type_if_later(self)?, self.local(number as usize))
            }
        };
        Ok(Operand { ty, form, position: self.position })
    }

    /// Reads an operand whose type follows it if its value comes later, and adds it to those that are pending.
    #[inline(always)]
    pub(super) fn push_typed(&mut self, fields: &mut Fields) -> Result<Ty> {
        let operand = self.operand(self.absolute(fields.take()?), |this| this.tables.types.get(fields.take()?))?;
        self.pending.push(operand);
        Ok(operand.ty)
    }

    /// The same for an operand whose type is known.
    #[inline]
    pub(super) fn push_of(&mut self, ty: Ty, fields: &mut Fields) -> Result<()> {
        self.push_numbered(ty, self.absolute(fields.take()?))
    }

    /// A phi's operands often come later, so their distances are signed.
    pub(super) fn push_incoming(&mut self, ty: Ty, field: u64) -> Result<()> {
        self.push_numbered(ty, self.absolute(signed(field) as u64))
    }

    #[inline]
    pub(super) fn push_numbered(&mut self, ty: Ty, number: u64) -> Result<()> {
        let operand = self.operand(number, |_| Ok(ty))?;
        self.pending.push(operand);
        if operand.ty == ty { Ok(()) } else { Err(self.types.mismatch(ty, operand.ty)) }
    }

    pub(super) fn push_literal(&mut self, number: i64) {
        self.pending.push(Operand { ty: Ty::POINTER, form: Form::Bits(number), position: self.position });
    }

    #[inline]
    pub(super) fn push_label(&mut self, block: u64) -> Result<()> {
        if block as usize >= self.body.locals.len() {
            return Err(damaged("a jump leads to no block"));
        }
        let form = Form::Local(Local::new(block as usize));
        self.pending.push(Operand { ty: Ty::Unsized, form, position: self.position });
        Ok(())
    }
}
