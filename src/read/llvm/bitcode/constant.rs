//! Reads constants. A scalar is decoded at once, and anything larger by each definition that uses it.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::codes::{block, constant as code};
use super::instruction::{binary, cast};
use super::stream::{Block, Entry, Fields, Record, signed};
use super::types::TypeTable;
use super::{Decoder, Tables, damaged, unknown};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::ir::{SymbolId, limits};
use crate::read::llvm::errors::{invalid, placed};
use crate::read::llvm::syntax::{Form, Instruction, Op, Operand, Span};
use crate::read::llvm::types::{Scalar, Soft, Ty};

/// Constants can share their parts, and later steps visit a part at each use. A constant may have this many parts, and
/// `WEIGHT_PER_BYTE` more for each byte of its type.
const FREE_WEIGHT: u64 = 1 << 12;
const WEIGHT_PER_BYTE: u64 = 64;

/// What the number of a value stands for.
#[derive(Clone, Copy)]
pub enum Value {
    Ready(Ty, Form),
    /// Its type's number, and where its record is.
    Unread {
        ty: u64,
        offset: usize,
    },
}

impl Value {
    pub fn symbol(symbol: SymbolId) -> Self {
        Self::Ready(Ty::POINTER, Form::Symbol(symbol))
    }
}

/// A block of constants that has been read to its end, so that it knows all its abbreviations.
pub struct Constants<'a>(Block<'a>);

impl<'a> Constants<'a> {
    /// Adds a value for each constant.
    pub fn read(mut block: Block<'a>, types: &TypeTable, values: &mut Vec<Value>) -> Result<Self> {
        let (mut number, mut ty) = (u64::MAX, Some(Ty::Scalar(Scalar::Int(32))));
        block.for_each(&mut Record::default(), |record| {
            if record.code == code::SET_TYPE {
                (number, ty) = (record.field(0), types.get(record.field(0)).ok());
            } else {
                let ready = ty.and_then(|ty| Some(Value::Ready(ty, scalar(record, ty)?)));
                values.push(ready.unwrap_or(Value::Unread { ty: number, offset: record.offset }));
            }
            Ok(())
        })?;
        Ok(Self(block))
    }

    pub fn record_at(&self, offset: usize) -> Result<Record> {
        let mut record = Record::default();
        self.0.record_at(offset, &mut record).map(|()| record)
    }
}

/// A constant that needs no room in a body.
#[inline]
fn scalar(record: &Record, ty: Ty) -> Option<Form> {
    Some(match (record.code, ty) {
        (code::NULL, Ty::Scalar(Scalar::Int(_))) => Form::Bits(0),
        (code::NULL, _) => Form::Zero,
        (code::UNDEF | code::POISON, _) => Form::Undefined,
        (code::INTEGER, Ty::BOOL) => Form::Bits(signed(record.field(0)) & 1),
        (code::INTEGER, Ty::Scalar(Scalar::Int(_))) => Form::Bits(signed(record.field(0))),
        (code::FLOAT, Ty::Scalar(scalar)) if !scalar.is_int() && scalar.bits() <= 64 => {
            Form::Bits(record.field(0) as i64)
        }
        _ => return None,
    })
}

/// A constant in the body, and how large and deep it would be if none of its parts were shared.
#[derive(Clone, Copy)]
pub struct Built {
    operand: Operand,
    weight: u64,
    height: u64,
}

/// The constant that is being built.
struct Whole {
    ty: Ty,
    depth: u64,
    weight: u64,
    height: u64,
}

/// For the number of each function, the blocks that a `blockaddress` names.
pub type AddressedLabels = FxHashMap<u64, IndexSet<u64, FxBuildHasher>>;

impl Tables<'_> {
    /// A label's "address" is a small number, and zero if nothing takes it.
    pub fn address_of_label(&self, function: u64, block: u64) -> Result<i64> {
        let all = self.addressed_labels.get_or_init(|| self.find_addressed_labels()).as_ref().map_err(Clone::clone)?;
        Ok(all.get(&function).and_then(|blocks| blocks.get_index_of(&block)).map_or(0, |index| index as i64 + 1))
    }

    /// Any definition can take a label's address. A function's constants come before its first instruction.
    fn find_addressed_labels(&self) -> Result<AddressedLabels> {
        let (mut labels, mut record) = (AddressedLabels::default(), Record::default());
        let mut note = |record: &Record| {
            if record.code == code::BLOCK_ADDRESS {
                labels.entry(record.field(1)).or_default().insert(record.field(2));
            }
            Ok(())
        };
        self.outline.for_each_in(block::CONSTANTS, &mut note)?;
        for &body in &self.outline.bodies {
            let mut body = self.open(body);
            body.next(&mut record)?;
            if let Entry::Block(extent) = body.next(&mut record)?
                && extent.id == block::CONSTANTS
            {
                self.open(extent).for_each(&mut record, &mut note)?;
            }
        }
        Ok(labels)
    }
}

impl Decoder<'_> {
    #[inline]
    pub(super) fn value(&self, number: u64) -> Option<Value> {
        let (number, shared) = (number as usize, &self.tables.values);
        shared.get(number).or_else(|| self.values.get(number - shared.len())).copied()
    }

    pub(super) fn constant_of(&mut self, number: u64, ty: Ty) -> Result<Operand> {
        let operand = self.constant(number)?;
        if operand.ty == ty { Ok(operand) } else { Err(self.types.mismatch(ty, operand.ty)) }
    }

    pub(super) fn constant(&mut self, number: u64) -> Result<Operand> {
        self.build(number, 0).map(|built| Operand { position: self.position, ..built.operand })
    }

    /// Reads again the record of a constant that is [`Value::Unread`].
    pub(super) fn record_of(&self, number: u64, offset: usize) -> Result<Record> {
        let is_shared = (number as usize) < self.tables.values.len();
        let constants = if is_shared { &self.tables.constants } else { &self.constants };
        constants.as_ref().expect("a constant comes from a block").record_at(offset)
    }

    fn build(&mut self, number: u64, depth: u64) -> Result<Built> {
        let (ty, offset) = match self.value(number) {
            None | Some(Value::Ready(_, Form::Local(_))) => return Err(damaged("a constant is missing")),
            Some(Value::Ready(ty, form)) => {
                return Ok(Built { operand: Operand { ty, form, position: self.position }, weight: 1, height: 0 });
            }
            Some(Value::Unread { ty, offset }) => (self.tables.types.get(ty)?, offset),
        };
        if let Some(&built) = self.built.get(&(number as u32)) {
            return Ok(built);
        }
        let mut whole = Whole { ty, depth: limits::NESTING.check(depth + 1)?, weight: 1, height: 0 };
        let record = self.record_of(number, offset)?;
        let form = self.compound(&record, &mut whole).map_err(|error| placed(error, self.position))?;
        if whole.weight > FREE_WEIGHT + WEIGHT_PER_BYTE * self.types.layout(ty)?.size {
            return Err(Diagnostic::new(ErrorKind::Limit, "a constant has too many parts for its size"));
        }
        let operand = Operand { ty, form, position: self.position };
        let built = Built { operand, weight: whole.weight, height: limits::NESTING.check(whole.height + 1)? };
        self.built.insert(number as u32, built);
        Ok(built)
    }

    /// Adds a part of a constant to the pending operands.
    fn push_part(&mut self, number: u64, whole: &mut Whole) -> Result<Ty> {
        let Built { operand, weight, height } = self.build(number, whole.depth)?;
        (whole.weight, whole.height) = (whole.weight.saturating_add(weight), whole.height.max(height));
        self.pending.push(operand);
        Ok(operand.ty)
    }

    fn compound(&mut self, record: &Record, whole: &mut Whole) -> Result<Form> {
        let (ty, start) = (whole.ty, self.pending.len());
        let wrong_type = || damaged("a constant does not fit its type");
        let count = if let Ty::Vector(_, count) = ty { count.into() } else { self.types.member_count(ty) };
        let has_members = |found: usize| found > 0 && found as u64 == count;
        let element = self.types.element(ty);
        match (record.code, ty) {
            (code::INTEGER | code::WIDE_INTEGER | code::FLOAT, Ty::Vector(lane, _)) => {
                let (ty, position) = (Ty::Scalar(lane), self.position);
                let form = scalar(record, ty).map_or_else(|| self.compound(record, &mut Whole { ty, ..*whole }), Ok)?;
                self.pending.push(Operand { ty, form, position });
                Ok(Form::Splat(self.close_list(start)))
            }
            (code::WIDE_INTEGER, Ty::Scalar(scalar @ Scalar::Int(_))) => {
                let limbs: Vec<u64> = (0..scalar.parts()).map(|index| signed(record.field(index)) as u64).collect();
                let is_small = limbs[1..].iter().all(|&limb| limb == (limbs[0] as i64 >> 63) as u64);
                Ok(self.body.add_limbs(if is_small { &limbs[..1] } else { &limbs }))
            }
            // The exponent and the significand's top 48 bits come first.
            (code::FLOAT, Ty::Scalar(Scalar::X87)) => {
                Ok(self.body.add_limbs(&[record.field(0) << 16 | record.field(1) & 0xffff, record.field(0) >> 48]))
            }
            (code::FLOAT, Ty::Scalar(Scalar::Soft(Soft::Quad))) => {
                Ok(self.body.add_limbs(&[record.field(0), record.field(1)]))
            }
            (code::STRING | code::C_STRING, Ty::Composite(_)) if element == Some(Ty::Scalar(Scalar::Int(8))) => {
                let (first, bytes) = (self.body.bytes.len(), &mut self.body.bytes);
                bytes.extend(record.fields.iter().map(|&field| field as u8));
                bytes.extend((record.code == code::C_STRING).then_some(0));
                has_members(bytes.len() - first)
                    .then(|| Form::Bytes(Span::new(first..bytes.len())))
                    .ok_or_else(wrong_type)
            }
            (code::DATA, _) if has_members(record.fields.len()) => {
                let Some(ty @ Ty::Scalar(scalar)) = element else { return Err(wrong_type()) };
                let (spare, position) =
                    (if scalar.is_int() { 64u32.saturating_sub(scalar.bits()) } else { 0 }, self.position);
                let member = |&bits| Operand { ty, form: Form::Bits((bits as i64) << spare >> spare), position };
                self.pending.extend(record.fields.iter().map(member));
                whole.weight += count;
                Ok(Form::Members(self.close_list(start)))
            }
            (code::AGGREGATE, _) if has_members(record.fields.len()) => {
                for (&number, index) in record.fields.iter().zip(0..) {
                    let wanted = element.map_or_else(|| self.types.member(ty, index).map(|field| field.ty), Ok)?;
                    if self.push_part(number, whole)? != wanted {
                        return Err(wrong_type());
                    }
                }
                Ok(Form::Members(self.close_list(start)))
            }
            (code::BLOCK_ADDRESS, Ty::POINTER) => {
                self.tables.address_of_label(record.field(1), record.field(2)).map(Form::Bits)
            }
            (code::DSO_LOCAL_EQUIVALENT | code::NO_CFI, Ty::POINTER) => match self.value(record.field(1)) {
                Some(Value::Ready(_, form @ Form::Symbol(_))) => Ok(form),
                _ => Err(wrong_type()),
            },
            (code::ASSEMBLY, _) => Err(invalid("inline assembly can only be called")),
            (code::INTEGER..=code::C_STRING | code::DATA | code::BLOCK_ADDRESS, _) => Err(wrong_type()),
            _ => {
                let op = self.operation_of_constants(record, whole)?;
                let (operands, position) = (self.close_list(start), self.position);
                self.body.expressions.push(Instruction::new(op, operands, position));
                Ok(Form::Expression(self.body.expressions.len() as u32 - 1))
            }
        }
    }

    /// Reads a constant expression, and leaves its operands pending.
    fn operation_of_constants(&mut self, record: &Record, whole: &mut Whole) -> Result<Op> {
        let (op, indices): (Op, &[usize]) = match record.code {
            code::BINARY => (binary(record.field(0), 0, whole.ty)?, &[1, 2]),
            code::CAST => (Op::Cast(cast(record.field(0))?, whole.ty), &[2]),
            code::EXTRACT_ELEMENT => (Op::ExtractElement, &[1, 3]),
            code::INSERT_ELEMENT => (Op::InsertElement, &[0, 1, 3]),
            code::SHUFFLE => (Op::Shuffle, &[0, 1, 2]),
            code::RESIZING_SHUFFLE => (Op::Shuffle, &[1, 2, 3]),
            _ => return self.constant_element_pointer(record, whole),
        };
        indices.iter().try_for_each(|&index| self.push_part(record.field(index), whole).map(drop)).map(|()| op)
    }

    fn constant_element_pointer(&mut self, record: &Record, whole: &mut Whole) -> Result<Op> {
        let flag_count = match record.code {
            code::PLAIN_ELEMENT_POINTER | code::INBOUNDS_ELEMENT_POINTER => 0,
            code::FLAGGED_ELEMENT_POINTER | code::RANGED_ELEMENT_POINTER | code::ELEMENT_POINTER => 1,
            code => return Err(unknown("the kind of constant", code)),
        };
        let mut fields = Fields(&record.fields);
        let ty = self.tables.types.get(fields.take()?)?;
        fields.take_many(flag_count)?;
        if record.code == code::RANGED_ELEMENT_POINTER {
            fields.take().and_then(|width| fields.skip_range(width))?;
        }
        loop {
            // Each operand's type comes before it.
            self.push_part(fields.take_many(2)?[1], whole)?;
            if fields.is_empty() {
                return Ok(Op::ElementPointer(ty));
            }
        }
    }
}
