//! Debug records: notes which of the IR's values each one names, without making any.

use smallvec::{SmallVec, smallvec};

use super::Legalizer;
use crate::ir::debug::{Base, Expression};
use crate::ir::{Cell, Inst, Ordering, Value};
use crate::read::llvm::debug::Sighting;
use crate::read::llvm::syntax::{Form, Op, Operand, Record, RecordKind};
use crate::read::llvm::types::Ty;

type Parts = SmallVec<[(Expression, u32); 2]>;

impl<'a> Legalizer<'a> {
    /// The records from an instruction on.
    pub(super) fn records_from(&self, instruction: u32) -> &'a [Record] {
        &self.body.records[self.body.records.partition_point(|record| record.before < instruction)..]
    }

    /// Takes the records that come before an instruction.
    #[inline(always)]
    pub(super) fn take_records(&mut self, records: &mut &[Record], instruction: u32) {
        while let [record, rest @ ..] = records
            && record.before <= instruction
        {
            self.record(record);
            *records = rest;
        }
    }

    #[inline(never)]
    fn record(&mut self, record: &Record) {
        let previous = record.before.checked_sub(1).map(|index| &self.body.instructions[index as usize]);
        let (is_declaration, parts) = match (record.kind, previous.map(|it| (it.op, &self.body[it.operands]))) {
            (RecordKind::Declare, _) => (true, self.home(record.operand)),
            (RecordKind::Value | RecordKind::Assign { address: None }, _) => (false, self.limbs(record.operand)),
            // Assignment tracking puts a record after the variable's `alloca`, and after each write to it that is left.
            (RecordKind::Assign { address }, Some((Op::Alloca(_), _))) => (true, self.limbs(address)),
            (RecordKind::Assign { .. }, Some((Op::Call(_), _))) => return,
            (RecordKind::Assign { .. }, Some((Op::Store(_), [stored, _]))) if may_be(record.operand, stored) => return,
            (RecordKind::Assign { .. }, _) => (false, Parts::new()),
        };
        if self.globals.settings.debug_info {
            let (block, before) = (self.out.block, self.out.function[self.out.block].insts.len() as u32);
            self.scratch.sightings.push(Sighting { record: *record, is_declaration, block, before, parts });
        }
    }

    /// An address that is not a slot's is kept in a slot, where a debugger can find it after its last use. That happens
    /// without `-g` too, which thus changes no instruction. The optimizer removes the slot.
    fn home(&mut self, operand: Option<Operand>) -> Parts {
        let Some(&[address]) = operand.filter(|it| it.ty == Ty::POINTER).and_then(|it| self.values(&it)) else {
            return Parts::new();
        };
        let home = if self.out.function[address].is_leaf() {
            Expression::of(&self.out.function, address)
        } else {
            let slot = self.out.function.add_slot(8, 8);
            self.out.emit(Inst::Store {
                cell: Cell::I64,
                ordering: Ordering::Plain,
                value: address,
                address: slot,
                offset: 0,
            });
            Expression::of(&self.out.function, slot).and_then(|slot| slot.load(0))
        };
        home.map(|home| (home, 8)).into_iter().collect()
    }

    fn limbs(&self, operand: Option<Operand>) -> Parts {
        let Some(operand @ Operand { ty: Ty::Scalar(scalar), form, .. }) = operand else { return Parts::new() };
        let constant = |bits: u64| smallvec![(Expression::new(Base::Bits(bits)), scalar.bits().div_ceil(8))];
        match form {
            Form::Bits(bits) if scalar.bits() <= 64 => constant(bits as u64 & u64::MAX >> (64 - scalar.bits())),
            Form::Zero if scalar.bits() <= 64 => constant(0),
            _ if let Some((base, offset)) = self.displaced(&operand) => {
                let address = Expression::of(&self.out.function, base).and_then(|base| base.plus(offset.into()));
                address.map(|address| (address, 8)).into_iter().collect()
            }
            _ => {
                let values = self.values(&operand).unwrap_or_default();
                let limb = |(&value, start): (&Value, u32)| {
                    let bits = scalar.bits().checked_sub(start)?.min(self.out.type_of(value).bits());
                    // The bits above an odd width are unspecified.
                    (bits % 8 == 0 || self.out.width(value) <= bits).then_some(())?;
                    Some((Expression::of(&self.out.function, value)?, bits.div_ceil(8)))
                };
                values.iter().zip((0..).step_by(64)).map(limb).collect::<Option<_>>().unwrap_or_default()
            }
        }
    }

    /// A record may name a value that does not dominate it.
    fn values(&self, operand: &Operand) -> Option<&[Value]> {
        let Form::Local(local) = operand.form else { return None };
        self.bound(local, operand).ok()
    }
}

fn may_be(recorded: Option<Operand>, stored: &Operand) -> bool {
    match (recorded.map(|operand| operand.form), stored.form) {
        (Some(Form::Local(recorded)), Form::Local(stored)) => recorded == stored,
        (Some(Form::Bits(recorded)), Form::Bits(stored)) => recorded == stored,
        (Some(Form::Local(_)), _) | (Some(_), Form::Local(_)) => false,
        _ => true,
    }
}
