//! Turns a variable's initializer into bytes and relocations.

use super::{Context, literal};
use crate::base::{Diagnostic, Result};
use crate::ir::{BinaryOp, Cell, Data, DataItem, Extension, SymbolId, limits};
use crate::read::llvm::errors::{invalid, placed, unsupported};
use crate::read::llvm::syntax::{Cast, Form, Op, Operand, Variable};
use crate::read::llvm::types::{Scalar, Ty};

/// A shorter run of zeros is cheaper as bytes than as an item of its own.
const LEAST_ZERO_RUN: u64 = 64;

/// A constant as the linker can compute it: `plus - minus + offset`.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub plus: Option<SymbolId>,
    pub minus: Option<SymbolId>,
    pub offset: i64,
}

struct Writer<'a> {
    context: Context<'a>,
    own: SymbolId,
    items: Vec<DataItem>,
    size: u64,
}

pub fn variable(context: Context, own: SymbolId, variable: &Variable) -> Result<Data> {
    let Variable { initializer, align, section, is_common, .. } = variable;
    let layout = context.types.layout(initializer.ty).map_err(|error| error.at(initializer.position))?;
    let mut writer = Writer { context, own, items: Vec::new(), size: 0 };
    writer.write(initializer, 0)?;
    // Empty variables get distinct addresses, except in a named section, which the program may read as one table.
    writer.pad_to(limits::DATA_SIZE.check(layout.size)?.max(section.is_none().into()));
    Ok(Data { align: align.unwrap_or(layout.align), items: writer.items, is_common: *is_common, ..Data::default() })
}

#[cold]
fn beyond_linker() -> Diagnostic {
    unsupported("an initializer that no relocation can express", "compute the value when the program starts")
}

impl Writer<'_> {
    fn pad_to(&mut self, offset: u64) {
        match (offset - self.size, self.items.last_mut()) {
            (0, _) => {}
            (count @ ..LEAST_ZERO_RUN, Some(DataItem::Bytes(bytes))) => bytes.resize(bytes.len() + count as usize, 0),
            (count, _) => self.items.push(DataItem::Zeros(count)),
        }
        self.size = offset;
    }

    fn bytes(&mut self, more: &[u8], at: u64) {
        self.pad_to(at);
        match self.items.last_mut() {
            Some(DataItem::Bytes(bytes)) => bytes.extend_from_slice(more),
            _ => self.items.push(DataItem::Bytes(more.to_vec())),
        }
        self.size += more.len() as u64;
    }

    /// Zeros are left for the next thing that is written to pad.
    fn write(&mut self, operand: &Operand, at: u64) -> Result<()> {
        let Context { types, body, .. } = self.context;
        match (operand.form, operand.ty) {
            (Form::Zero | Form::Undefined | Form::Bits(0), _) => {}
            (Form::Bytes(span), _) => self.bytes(&body.bytes[span.range()], at),
            (Form::Members(lanes) | Form::Splat(lanes), Ty::Vector(scalar, count)) => {
                self.vector(body[lanes].iter().cycle().take(count as usize), scalar, at)?;
            }
            (Form::Members(members), ty) => {
                for (member, index) in body[members].iter().zip(0..) {
                    self.write(member, at + types.member(ty, index)?.offset)?;
                }
            }
            (Form::Bits(bits), Ty::Scalar(scalar)) => {
                self.scalar(scalar, |index| if index == 0 { bits } else { bits >> 63 } as u64, at);
            }
            (Form::Limbs(limbs), Ty::Scalar(scalar)) => {
                self.scalar(scalar, |index| body.limbs[limbs.range()][index], at)
            }
            _ => self.computed(operand, at).map_err(|error| placed(error, operand.position))?,
        }
        Ok(())
    }

    fn scalar(&mut self, scalar: Scalar, limb: impl Fn(usize) -> u64, at: u64) {
        for (index, start) in (0..scalar.bits()).step_by(64).enumerate() {
            let bits = (scalar.bits() - start).min(64);
            let limb = limb(index) & u64::MAX >> (64 - bits);
            self.bytes(&limb.to_le_bytes()[..bits.div_ceil(8) as usize], at + 8 * index as u64);
        }
    }

    fn vector<'o>(&mut self, lanes: impl Iterator<Item = &'o Operand>, scalar: Scalar, at: u64) -> Result<()> {
        let bits = scalar.bits() as usize;
        if bits.is_multiple_of(8) {
            return lanes.zip((at..).step_by(bits / 8)).try_for_each(|(lane, at)| self.write(lane, at));
        }
        let mut packed = Vec::new();
        for (lane, start) in lanes.zip((0..).step_by(bits)) {
            let value = literal(lane)?;
            packed.resize((start + bits).div_ceil(8), 0);
            (0..bits)
                .for_each(|bit| packed[(start + bit) / 8] |= ((value >> bit.min(63)) as u8 & 1) << ((start + bit) % 8));
        }
        self.bytes(&packed, at);
        Ok(())
    }

    fn computed(&mut self, operand: &Operand, at: u64) -> Result<()> {
        let Sum { plus, minus, offset } = evaluate(self.context, operand)?;
        let cell = if operand.ty == Ty::POINTER { Cell::I64 } else { Cell::I32 };
        let item = match (operand.ty, plus, minus) {
            (Ty::Scalar(scalar), None, None) => {
                self.scalar(scalar, |_| offset as u64, at);
                return Ok(());
            }
            (_, Some(symbol), _) if self.context.globals.list[symbol].symbol.is_thread_local => {
                return Err(beyond_linker());
            }
            (Ty::Scalar(Scalar::Int(32 | 64)), Some(symbol), None) => DataItem::Address { cell, symbol, offset },
            (Ty::Scalar(Scalar::Int(32 | 64)), Some(symbol), Some(base)) if base == self.own => {
                DataItem::Relative { cell, symbol, offset: offset.wrapping_add(at as i64) }
            }
            _ => return Err(beyond_linker()),
        };
        self.pad_to(at);
        self.size += item.size();
        self.items.push(item);
        Ok(())
    }
}

/// Only the bits that the operand's type has are meaningful in the offset.
pub fn evaluate(context: Context, operand: &Operand) -> Result<Sum> {
    let number = |offset| Sum { offset, ..Sum::default() };
    let (op, operands) = match operand.form {
        _ if !matches!(operand.ty, Ty::Scalar(scalar) if scalar.bits() <= 64) => return Err(beyond_linker()),
        Form::Symbol(symbol) if context.globals.list[symbol].intrinsic.is_some() => {
            return Err(invalid("an intrinsic has no address"));
        }
        Form::Symbol(symbol) => return Ok(Sum { plus: Some(symbol), ..Sum::default() }),
        Form::Expression(index) => {
            let expression = &context.body.expressions[index as usize];
            (expression.op, &context.body[expression.operands])
        }
        _ => return literal(operand).map(number),
    };
    let first = evaluate(context, &operands[0])?;
    match op {
        Op::Cast(Cast::Resize(extension), Ty::Scalar(to)) if Ty::POINTER != operands[0].ty => {
            let is_wider = operands[0].ty.lanes().is_some_and(|(from, _)| from.bits() < to.bits());
            if is_wider { extended(first, &operands[0], extension).map(number) } else { Ok(first) }
        }
        Op::Cast(Cast::Resize(_) | Cast::Bits, _) => Ok(first),
        Op::Integer(BinaryOp::Add, _) => add(first, evaluate(context, &operands[1])?),
        Op::Integer(BinaryOp::Sub, _) => {
            let Sum { plus, minus, offset } = evaluate(context, &operands[1])?;
            add(first, Sum { plus: minus, minus: plus, offset: offset.wrapping_neg() })
        }
        Op::ElementPointer(ty) => add(first, number(distance(context, ty, &operands[1..])?)),
        _ => Err(beyond_linker()),
    }
}

fn add(a: Sum, b: Sum) -> Result<Sum> {
    let one_of = |a: Option<SymbolId>, b| if a.and(b).is_some() { Err(beyond_linker()) } else { Ok(a.or(b)) };
    let (plus, minus, offset) = (one_of(a.plus, b.plus)?, one_of(a.minus, b.minus)?, a.offset.wrapping_add(b.offset));
    Ok(if plus == minus { Sum { plus: None, minus: None, offset } } else { Sum { plus, minus, offset } })
}

/// The value of a sum without symbols, in 64 bits.
fn extended(sum: Sum, operand: &Operand, extension: Extension) -> Result<i64> {
    let (None, None, Ty::Scalar(scalar)) = (sum.plus, sum.minus, operand.ty) else { return Err(beyond_linker()) };
    let spare = 64 - scalar.bits();
    Ok(match extension {
        Extension::Sign => sum.offset << spare >> spare,
        Extension::Zero => ((sum.offset as u64) << spare >> spare) as i64,
    })
}

/// How far the indices of a `getelementptr` lead.
fn distance(context: Context, mut ty: Ty, indices: &[Operand]) -> Result<i64> {
    let mut distance = 0i64;
    for (depth, operand) in indices.iter().enumerate() {
        let index = extended(evaluate(context, operand)?, operand, Extension::Sign)?;
        let step;
        (ty, step) = match if depth == 0 { Some(ty) } else { context.types.element(ty) } {
            Some(element) => (element, index.wrapping_mul(context.types.layout(element)?.size as i64)),
            None => context.types.member(ty, index as u64).map(|field| (field.ty, field.offset as i64))?,
        };
        distance = distance.wrapping_add(step);
    }
    Ok(distance)
}
