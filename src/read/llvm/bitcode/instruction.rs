//! Reads instructions. Most do not state the type of their result, so it is worked out here.

use std::num::NonZeroU32;

use super::codes::function as code;
use super::global::alignment;
use super::stream::Fields;
use super::{Decoder, damaged, unknown};
use crate::base::Result;
use crate::ir::{BinaryOp, Condition, Extension, NoWrap};
use crate::read::llvm::attributes::address_space;
use crate::read::llvm::errors::{LINK_AN_OBJECT, funclets, invalid, unsupported};
use crate::read::llvm::syntax::{Access, Cast, Modification, Op, Outcomes};
use crate::read::llvm::types::{Composite, Scalar, Ty};

impl Decoder<'_> {
    /// Leaves the operands pending, in the order that [`Op`] gives, and says what type the result has.
    #[inline]
    pub(super) fn operation(&mut self, code: u64, fields: &mut Fields) -> Result<(Op, Ty)> {
        Ok(match code {
            code::LOAD | code::ATOMIC_LOAD => {
                self.push_typed(fields)?;
                let ty = self.value_type(fields)?;
                (Op::Load(ty, self.access(code == code::ATOMIC_LOAD, fields)?), ty)
            }
            code::STORE | code::ATOMIC_STORE => {
                self.push_typed(fields)?;
                self.push_typed(fields)?;
                self.pending.swap(0, 1);
                (Op::Store(self.access(code == code::ATOMIC_STORE, fields)?), Ty::Void)
            }
            code::ELEMENT_POINTER => {
                let (_flags, ty) = (fields.take()?, self.tables.types.get(fields.take()?)?);
                let mut widest = self.push_typed(fields)?;
                while !fields.is_empty() {
                    if let vector @ Ty::Vector(..) = self.push_typed(fields)? {
                        widest = vector;
                    }
                }
                (Op::ElementPointer(ty), widest.with_lanes_of(Scalar::POINTER))
            }
            code::CALL => self.plain_call(fields)?,
            code::INVOKE => self.invoke(fields)?,
            code::ALLOCA => (self.alloca(fields)?, Ty::POINTER),
            code::BINARY => {
                let ty = self.push_pair(fields)?;
                (binary(fields.take()?, fields.optional(), ty)?, ty)
            }
            code::COMPARE => {
                let ty = self.push_pair(fields)?;
                (comparison(fields.take()?)?, ty.with_lanes_of(Scalar::BOOL))
            }
            code::CAST => {
                self.push_typed(fields)?;
                let ty = self.value_type(fields)?;
                (Op::Cast(cast(fields.take()?)?, ty), ty)
            }
            code::NEGATE => (Op::Negate, self.push_typed(fields)?),
            code::FREEZE => (Op::Freeze, self.push_typed(fields)?),
            code::SELECT => {
                let ty = self.push_pair(fields)?;
                self.push_typed(fields)?;
                self.pending.rotate_right(1);
                (Op::Select, ty)
            }
            code::PHI => {
                let ty = self.value_type(fields)?;
                // Flags may follow the pairs.
                for &[value, block] in fields.0.as_chunks().0 {
                    self.push_incoming(ty, value)?;
                    self.push_label(block)?;
                }
                (Op::Phi(ty), ty)
            }
            code::BRANCH if fields.0.len() == 1 => (self.push_label(fields.take()?).map(|()| Op::Jump)?, Ty::Void),
            code::BRANCH => {
                let labels = fields.take_many(2)?;
                self.push_of(Ty::BOOL, fields)?;
                labels.iter().try_for_each(|&block| self.push_label(block))?;
                (Op::Branch, Ty::Void)
            }
            code::RETURN if fields.is_empty() => (Op::Return, Ty::Void),
            code::RETURN => (self.push_typed(fields).map(|_| Op::Return)?, Ty::Void),
            code::UNREACHABLE => (Op::Unreachable, Ty::Void),
            _ => self.rarer_operation(code, fields)?,
        })
    }

    #[inline(never)]
    fn rarer_operation(&mut self, code: u64, fields: &mut Fields) -> Result<(Op, Ty)> {
        Ok(match code {
            code::SWITCH => {
                let ty = self.value_type(fields)?;
                self.push_of(ty, fields)?;
                self.push_label(fields.take()?)?;
                while !fields.is_empty() {
                    self.push_numbered(ty, fields.take()?)?;
                    self.push_label(fields.take()?)?;
                }
                (Op::Switch, Ty::Void)
            }
            code::INDIRECT_BRANCH => {
                self.value_type(fields).and_then(|ty| self.push_of(ty, fields))?;
                let function = self.function.expect("instructions are in a function").index() as u64;
                for &block in fields.0 {
                    self.push_literal(self.tables.address_of_label(function, block)?);
                    self.push_label(block)?;
                }
                (Op::IndirectBranch, Ty::Void)
            }
            code::EXTRACT_VALUE => {
                let whole = self.push_typed(fields)?;
                (Op::ExtractValue, self.push_indices(whole, fields)?)
            }
            code::INSERT_VALUE => {
                let whole = self.push_typed(fields)?;
                self.push_typed(fields)?;
                self.push_indices(whole, fields).map(|_| (Op::InsertValue, whole))?
            }
            code::EXTRACT_ELEMENT => {
                let lane = lane_of(self.push_typed(fields)?)?;
                self.push_typed(fields).map(|_| (Op::ExtractElement, Ty::Scalar(lane)))?
            }
            code::INSERT_ELEMENT => {
                let vector = self.push_typed(fields)?;
                self.push_of(Ty::Scalar(lane_of(vector)?), fields)?;
                self.push_typed(fields).map(|_| (Op::InsertElement, vector))?
            }
            code::SHUFFLE => {
                let lane = lane_of(self.push_pair(fields)?)?;
                (Op::Shuffle, self.push_typed(fields)?.with_lanes_of(lane))
            }
            code::VA_ARG => {
                self.value_type(fields).and_then(|ty| self.push_of(ty, fields))?;
                self.value_type(fields).map(|ty| (Op::VaArg(ty), ty))?
            }
            code::FENCE => (Op::Fence(ordering(fields)?), Ty::Void),
            code::COMPARE_EXCHANGE => {
                self.push_typed(fields)?;
                let members = [self.push_pair(fields)?, Ty::BOOL];
                // Whether it is volatile, two orderings, their scope, and whether it is weak.
                self.align = fields.0.get(5).and_then(|&field| stated_alignment(field));
                let fields = members[..].into();
                let ty = self.types.intern(Composite::Struct { fields, is_packed: false })?;
                (Op::CompareExchange(ty), ty)
            }
            code::MODIFY => {
                self.push_typed(fields)?;
                let ty = self.push_typed(fields)?;
                // The operation, whether it is volatile, the ordering and its scope.
                self.align = fields.0.get(4).and_then(|&field| stated_alignment(field));
                (Op::Modify(modification(fields.take()?)?), ty)
            }
            code::LANDING_PAD => self.landing_pad(fields)?,
            code::RESUME => (self.push_typed(fields).map(|_| Op::Resume)?, Ty::Void),
            code::CLEANUP_RETURN..=code::CATCH_SWITCH => return Err(funclets()),
            code::CALL_BRANCH => self.call_and_branch(fields)?,
            _ => return Err(unknown("the instruction", code)),
        })
    }

    #[inline]
    pub(super) fn value_type(&self, fields: &mut Fields) -> Result<Ty> {
        match self.tables.types.get(fields.take()?)? {
            Ty::Void => Err(damaged("a value has the type `void`")),
            ty => Ok(ty),
        }
    }

    /// Reads two operands of one type.
    #[inline]
    fn push_pair(&mut self, fields: &mut Fields) -> Result<Ty> {
        let ty = self.push_typed(fields)?;
        self.push_of(ty, fields).map(|()| ty)
    }

    /// Gives the type of the member that they lead to.
    fn push_indices(&mut self, mut ty: Ty, fields: &mut Fields) -> Result<Ty> {
        for &index in fields.0 {
            self.push_literal(index as i64);
            ty = self.types.member(ty, index)?.ty;
        }
        Ok(ty)
    }

    fn alloca(&mut self, fields: &mut Fields) -> Result<Op> {
        const INALLOCA_OR_SWIFTERROR: u64 = 1 << 5 | 1 << 7;
        let (ty, count_type) = (self.tables.types.get(fields.take()?)?, self.value_type(fields)?);
        self.push_numbered(count_type, fields.take()?)?;
        let flags = fields.take()?;
        if flags & INALLOCA_OR_SWIFTERROR != 0 {
            return Err(unsupported("an `alloca` that is `inalloca` or `swifterror`", LINK_AN_OBJECT));
        }
        address_space(fields.optional())?;
        // Three bits of flags split the alignment.
        self.align = alignment(flags & 0x1f | flags >> 3 & 0xe0)?.and_then(NonZeroU32::new);
        Ok(Op::Alloca(ty))
    }

    /// Reads what follows the operands of a load or a store.
    #[inline]
    fn access(&mut self, is_atomic: bool, fields: &mut Fields) -> Result<Access> {
        self.align = stated_alignment(fields.take()?);
        match (is_atomic, fields.take()? != 0) {
            (true, _) => ordering(fields),
            (_, true) => Ok(Access::Volatile),
            _ => Ok(Access::Plain),
        }
    }
}

fn lane_of(ty: Ty) -> Result<Scalar> {
    if let Ty::Vector(lane, _) = ty { Ok(lane) } else { Err(invalid("expected a vector")) }
}

/// That of an access, which only promises, so that any size will do.
#[inline]
fn stated_alignment(field: u64) -> Option<NonZeroU32> {
    NonZeroU32::new(1 << field.checked_sub(1)?.min(31))
}

fn ordering(fields: &mut Fields) -> Result<Access> {
    const SEQUENTIAL: u64 = 6;
    const SINGLE_THREAD: u64 = 0;
    match (fields.take()?, fields.take()?) {
        (SEQUENTIAL, scope) if scope != SINGLE_THREAD => Ok(Access::Sequential),
        (1..=SEQUENTIAL, _) => Ok(Access::Atomic),
        (number, _) => Err(unknown("the memory ordering", number)),
    }
}

/// Integers and floats share these numbers.
#[inline]
pub fn binary(number: u64, flags: u64, ty: Ty) -> Result<Op> {
    use BinaryOp::*;
    const OPS: [BinaryOp; 13] =
        [Add, Sub, Mul, UnsignedDiv, Div, UnsignedRem, Rem, ShiftLeft, ShiftRight, ShiftRightSigned, And, Or, Xor];
    match (OPS.get(number as usize), ty.lanes()) {
        (Some(&op @ (Add | Sub | Mul | Div | Rem)), Some((lane, _))) if !lane.is_int() => Ok(Op::Float(op)),
        (Some(&op @ (Add | Sub | Mul | ShiftLeft)), _) => {
            Ok(Op::Integer(op, NoWrap { unsigned: flags & 1 != 0, signed: flags & 2 != 0 }))
        }
        (Some(&op), _) => Ok(Op::Integer(op, NoWrap::default())),
        (None, _) => Err(unknown("the operation", number)),
    }
}

#[inline]
pub fn cast(number: u64) -> Result<Cast> {
    use Extension::{Sign, Zero};
    Ok(match number {
        // `trunc`, `zext`, `ptrtoint`, `inttoptr` and `ptrtoaddr`.
        0 | 1 | 9 | 10 | 13 => Cast::Resize(Zero),
        2 => Cast::Resize(Sign),
        3 => Cast::FloatToInteger(Zero),
        4 => Cast::FloatToInteger(Sign),
        5 => Cast::IntegerToFloat(Zero),
        6 => Cast::IntegerToFloat(Sign),
        7 | 8 => Cast::FloatResize,
        11 | 12 => Cast::Bits,
        _ => return Err(unknown("the cast", number)),
    })
}

#[inline]
fn comparison(number: u64) -> Result<Op> {
    let has = |bit: u32| number >> bit & 1 != 0;
    Ok(Op::IntegerCompare(match number {
        0..16 => {
            return Ok(Op::FloatCompare(Outcomes { equal: has(0), greater: has(1), less: has(2), unordered: has(3) }));
        }
        32 => Condition::Equal,
        33 => Condition::NotEqual,
        34 => Condition::UnsignedGreater,
        35 => Condition::UnsignedGreaterEqual,
        36 => Condition::UnsignedLess,
        37 => Condition::UnsignedLessEqual,
        38 => Condition::SignedGreater,
        39 => Condition::SignedGreaterEqual,
        40 => Condition::SignedLess,
        41 => Condition::SignedLessEqual,
        _ => return Err(unknown("the comparison", number)),
    }))
}

fn modification(number: u64) -> Result<Modification> {
    const NAMES: &str = "xchg add sub and nand or xor max min umax umin fadd fsub fmax fmin uinc_wrap udec_wrap \
        usub_cond usub_sat fmaximum fminimum";
    let name = NAMES.split(' ').nth(number as usize).ok_or_else(|| unknown("the atomic operation", number))?;
    Modification::named(name.as_bytes())
}
