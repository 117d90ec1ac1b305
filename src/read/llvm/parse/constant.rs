//! Reads operands: names, and constants of every type.

use std::borrow::Cow;

use super::Parser;
use super::token::{Kind, decimal};
use crate::base::Result;
use crate::ir::{SymbolId, limits};
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::syntax::{Form, Operand, Span};
use crate::read::llvm::types::{Composite, Scalar, Soft, Ty};
use crate::read::scan::run_len;

/// Whether a word starts a constant, where an attribute could stand too.
pub fn starts_constant(word: &[u8]) -> bool {
    matches!(word, b"null" | b"true" | b"false" | b"undef" | b"poison" | b"zeroinitializer" | b"none" | b"c" | b"splat")
        || matches!(word, b"blockaddress" | b"dso_local_equivalent" | b"no_cfi")
        || word.starts_with(b"u0x")
        || starts_expression(word)
}

fn starts_expression(word: &[u8]) -> bool {
    matches!(word, b"getelementptr" | b"inttoptr" | b"ptrtoint" | b"ptrtoaddr" | b"bitcast" | b"addrspacecast")
        || matches!(word, b"trunc" | b"zext" | b"sext" | b"add" | b"sub" | b"mul" | b"shl" | b"xor" | b"icmp")
        || matches!(word, b"extractelement" | b"insertelement" | b"shufflevector")
}

/// A global's name as the linker sees it. A leading byte of 1 only says that it must not be mangled.
pub fn symbol_name(text: &[u8]) -> Cow<'_, [u8]> {
    unescape(text.strip_prefix(b"\\01").unwrap_or(text))
}

impl Parser<'_, '_> {
    #[inline]
    pub(super) fn typed_operand(&mut self) -> Result<Operand> {
        let ty = self.ty()?;
        self.operand(ty)
    }

    #[inline]
    pub(super) fn operand(&mut self, ty: Ty) -> Result<Operand> {
        let position = self.tokens.position();
        let form = match self.tokens.next.kind {
            Kind::Local if self.depth == 0 => {
                let name = self.tokens.take().text;
                Form::Local(self.local(name, position))
            }
            Kind::Number => self.number(ty)?,
            _ => self.nested(|parser| parser.constant(ty))?,
        };
        Ok(Operand { ty, form, position })
    }

    pub(super) fn constant_operand(&mut self, ty: Ty) -> Result<Operand> {
        self.nested(|parser| parser.operand(ty))
    }

    pub(super) fn global(&mut self) -> Result<SymbolId> {
        let position = self.tokens.position();
        let name = self.tokens.expect_kind(Kind::Global, "a name that starts with `@`")?.text;
        let symbol = self.globals.by_name.get(&*symbol_name(name)).copied();
        symbol.ok_or_else(|| {
            invalid(format!("`@{}` is neither defined nor declared", shown(name))).at(position).suggest(
                "@",
                name,
                self.globals.list.iter().map(|it| &it.symbol.name),
            )
        })
    }

    fn constant(&mut self, ty: Ty) -> Result<Form> {
        let (form, actual) = match (self.tokens.next.kind, self.tokens.word()) {
            (Kind::Global, _) => (Form::Symbol(self.global()?), Ty::POINTER),
            (Kind::Mark(b'[' | b'{' | b'<'), _) => return self.members(ty),
            (_, word) if starts_expression(word) => return self.expression(),
            (_, [b'u', b'0', b'x', ..]) => return self.number(ty),
            (_, word) if starts_constant(word) => {
                self.tokens.advance();
                match word {
                    b"true" => (Form::Bits(1), Ty::BOOL),
                    b"false" => (Form::Bits(0), Ty::BOOL),
                    b"null" => (Form::Zero, Ty::POINTER),
                    b"c" => self.text()?,
                    b"splat" => self.splat(ty)?,
                    b"blockaddress" => (self.block_address()?, Ty::POINTER),
                    b"dso_local_equivalent" | b"no_cfi" => (Form::Symbol(self.global()?), Ty::POINTER),
                    b"undef" | b"poison" => (Form::Undefined, ty),
                    _ => (Form::Zero, ty),
                }
            }
            _ => return Err(self.tokens.expected(if self.depth > 1 { "a constant" } else { "a value" })),
        };
        if actual == ty { Ok(form) } else { Err(self.work.types.mismatch(ty, actual)) }
    }

    /// Reads text between quotes into the body's bytes.
    pub(super) fn quoted(&mut self) -> Result<Span> {
        let text = self.tokens.expect_kind(Kind::Text, "text in quotes")?.text;
        Ok(self.work.body.add_bytes(&unescape(text)))
    }

    fn text(&mut self) -> Result<(Form, Ty)> {
        let bytes = self.quoted()?;
        let count = bytes.range().len() as u64;
        let ty = self.work.types.intern(Composite::Array { element: Ty::Scalar(Scalar::Int(8)), count })?;
        Ok((Form::Bytes(bytes), ty))
    }

    fn splat(&mut self, ty: Ty) -> Result<(Form, Ty)> {
        self.tokens.expect(b'(')?;
        let lane = self.typed_operand()?;
        self.tokens.expect(b')')?;
        let (Ty::Vector(_, count), Ty::Scalar(scalar)) = (ty, lane.ty) else {
            return Err(invalid("a `splat` makes a vector of a scalar"));
        };
        self.work.pending.push(lane);
        Ok((Form::Splat(self.close_list(self.work.pending.len() - 1)), Ty::Vector(scalar, count)))
    }

    fn block_address(&mut self) -> Result<Form> {
        let (function, label) = self.addressed_label()?;
        let index = self.addressed_labels(function).and_then(|labels| labels.get_index_of(label));
        Ok(Form::Bits(1 + index.ok_or_else(|| invalid("a `blockaddress` must stand on one line"))? as i64))
    }

    fn members(&mut self, ty: Ty) -> Result<Form> {
        let (brackets, count): (&[[u8; 2]], _) = match (ty, self.work.types.composite(ty)) {
            (Ty::Vector(_, count), _) => (&[*b"<>"], count.into()),
            (_, Some(&Composite::Array { count, .. })) => (&[*b"[]"], count),
            (_, Some(Composite::Struct { fields, is_packed: false })) => (&[*b"{}"], fields.len() as u64),
            (_, Some(Composite::Struct { fields, is_packed: true })) => (&[*b"<>", *b"{}"], fields.len() as u64),
            (_, None) => return Err(self.tokens.expected(&format!("a value of type `{}`", self.work.types.show(ty)))),
        };
        brackets.iter().try_for_each(|&[open, _]| self.tokens.expect(open))?;
        let (start, element) = (self.work.pending.len(), self.work.types.element(ty));
        self.list(brackets[brackets.len() - 1][1], |parser| {
            if let Some(scalar @ Ty::Scalar(_)) = element.filter(|_| parser.depth < limits::NESTING.most) {
                parser.plain_elements(scalar);
            }
            let member = parser.typed_operand()?;
            let (types, index) = (&parser.work.types, (parser.work.pending.len() - start) as u64);
            let wanted = element.map_or_else(|| types.member(ty, index).map(|field| field.ty), Ok)?;
            if member.ty != wanted {
                return Err(types.mismatch(wanted, member.ty).at(member.position));
            }
            parser.work.pending.push(member);
            Ok(())
        })?;
        brackets[..brackets.len() - 1].iter().try_for_each(|&[_, close]| self.tokens.expect(close))?;
        let found = self.work.pending.len() - start;
        if found as u64 != count {
            return Err(invalid(format!("`{}` needs {count} members, not {found}", self.work.types.show(ty))));
        }
        Ok(Form::Members(self.close_list(start)))
    }

    #[inline]
    fn number(&mut self, ty: Ty) -> Result<Form> {
        let text = self.tokens.next.text;
        let form = match ty {
            Ty::Scalar(Scalar::Int(bits)) => {
                let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |digits| (-1, digits));
                match decimal(digits).and_then(|magnitude| i64::try_from(magnitude).ok()) {
                    Some(magnitude) => Some(Form::Bits(sign * magnitude)),
                    None => wide_integer(text, bits).map(|limbs| self.work.body.add_limbs(&limbs)),
                }
            }
            Ty::Scalar(Scalar::Float | Scalar::Double) => float_form(text, ty),
            Ty::Scalar(scalar) => other_float(text, scalar).map(|limbs| self.work.body.add_limbs(&limbs)),
            _ => None,
        };
        let form = form.ok_or_else(|| self.tokens.expected(&format!("a value of type `{}`", self.work.types.show(ty))));
        self.tokens.advance();
        form
    }
}

/// The low limbs of a number in the given radix.
fn limbs_of(digits: &[u8], radix: u32, count: usize) -> Option<Vec<u64>> {
    digits.first()?;
    let mut limbs = vec![0; count];
    for &digit in digits {
        let mut carry = char::from(digit).to_digit(radix)?.into();
        for limb in &mut limbs {
            (*limb, carry) = u64::carrying_mul(*limb, radix.into(), carry);
        }
    }
    Some(limbs)
}

#[cold]
fn wide_integer(text: &[u8], bits: u32) -> Option<Vec<u64>> {
    let count = Scalar::Int(bits).parts();
    if let Some(digits) = text.strip_prefix(b"u0x") {
        return limbs_of(digits, 16, count);
    }
    let Some(digits) = text.strip_prefix(b"-") else { return limbs_of(text, 10, count) };
    let (mut limbs, mut borrow) = (limbs_of(digits, 10, count)?, false);
    for limb in &mut limbs {
        (*limb, borrow) = 0u64.borrowing_sub(*limb, borrow);
    }
    Some(limbs)
}

/// A `float` or a `double`.
pub fn float_form(text: &[u8], ty: Ty) -> Option<Form> {
    match ty {
        Ty::Scalar(Scalar::Double) => double(text).map(|bits| Form::Bits(bits as i64)),
        Ty::Scalar(Scalar::Float) => double(text).map(|bits| Form::Bits(single(bits).into())),
        _ => None,
    }
}

fn double(text: &[u8]) -> Option<u64> {
    match text.strip_prefix(b"0x") {
        Some(digits) => u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok(),
        None => Some(str::from_utf8(text).ok()?.parse::<f64>().ok()?.to_bits()),
    }
}

/// A `float` is written as the `double` of the same value. A conversion would quieten a signalling NaN.
fn single(double: u64) -> u32 {
    let value = f64::from_bits(double);
    if value.is_nan() {
        (double >> 32) as u32 & 0x8000_0000 | (double >> 29) as u32 & 0x7fff_ffff
    } else {
        (value as f32).to_bits()
    }
}

fn other_float(text: &[u8], scalar: Scalar) -> Option<Vec<u64>> {
    match (scalar, text.strip_prefix(b"0x")?) {
        (Scalar::Soft(Soft::Half), [b'H', digits @ ..]) | (Scalar::Soft(Soft::Brain), [b'R', digits @ ..]) => {
            limbs_of(digits, 16, 1)
        }
        (Scalar::X87, [b'K', digits @ ..]) => limbs_of(digits, 16, 2),
        // The low half is written first.
        (Scalar::Soft(Soft::Quad), [b'L', digits @ ..]) => Some(limbs_of(digits, 16, 2)?.into_iter().rev().collect()),
        _ => None,
    }
}

/// Replaces the escapes in quoted text: `\\`, and a backslash before two hexadecimal digits.
pub fn unescape(mut text: &[u8]) -> Cow<'_, [u8]> {
    if run_len(text, |byte| byte != b'\\') == text.len() {
        return Cow::Borrowed(text);
    }
    let digit = |byte: u8| char::from(byte).to_digit(16);
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match *text {
            [] => return Cow::Owned(bytes),
            [b'\\', b'\\', ref rest @ ..] => (b'\\', rest),
            [b'\\', high, low, ref rest @ ..] if let (Some(high), Some(low)) = (digit(high), digit(low)) => {
                ((high << 4 | low) as u8, rest)
            }
            [byte, ref rest @ ..] => (byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}
