//! Vector operations, vector constants, and the extensions that a function may use.

use bstr::ByteSlice;

use super::body::BodyReader;
use super::instruction::Operation;
use super::{invalid, types};
use crate::base::Result;
use crate::ir::vector::Part;
use crate::ir::{Features, Inst, Lane, Lanes, Type, Values, VectorOp, Wide};
use crate::read::draft::Operand;

/// The operation that a word such as `add.4w` names.
#[cold]
pub fn named(word: &[u8]) -> Option<(VectorOp, Lanes)> {
    let (name, suffix) = word.rsplit_once_str(".")?;
    let (&letter, count) = suffix.split_last()?;
    let count: usize = count.to_str().ok().filter(|count| !count.starts_with('0'))?.parse().ok()?;
    let lanes =
        Lanes::all().find(|lanes| lanes.count() == count && lanes.lane.cell().letter() == char::from(letter))?;
    Some((*VectorOp::ALL.iter().find(|op| op.spelling().as_bytes() == name && op.accepts(lanes))?, lanes))
}

/// What to say of a word that starts as a vector operation does.
pub fn advice(word: &[u8]) -> Option<String> {
    let name = word.rsplit_once_str(".")?.0;
    let ops = VectorOp::ALL.iter().filter(|op| op.spelling().as_bytes() == name);
    let suffixes: Vec<_> =
        ops.flat_map(|op| Lanes::all().filter(|&lanes| op.accepts(lanes))).map(|lanes| format!("`.{lanes}`")).collect();
    (!suffixes.is_empty()).then(|| format!("`{}` can end in {}", name.as_bstr(), suffixes.join(", ")))
}

impl BodyReader<'_, '_> {
    pub fn vector_instruction(&mut self, op: VectorOp, lanes: Lanes, operation: Operation) -> Result<Inst> {
        let mut operands = Values::new();
        for &part in op.operands() {
            if !operands.is_empty() {
                self.cursor.expect(b',')?;
            }
            let position = self.cursor.position();
            operands.push(match part {
                Part::Index => match self.cursor.at_integer().then(|| self.cursor.integer()).transpose()? {
                    Some(index) if index < lanes.count() as u64 => self.draft.constant(Type::I32, index),
                    _ => {
                        return Err(operation
                            .error(&format!("needs a lane's number from 0 to {}", lanes.count() - 1))
                            .label(position, "here"));
                    }
                },
                Part::Indices => self.wide_constant(lanes.ty)?,
                _ => self.operand(part.ty(lanes))?,
            });
        }
        Ok(Inst::vector(op, lanes, &operands))
    }

    /// `0`, or a letter and then in parentheses each lane, or one number for them all.
    pub fn wide_constant(&mut self, ty: Type) -> Result<Operand> {
        let position = self.cursor.position();
        if self.cursor.token() == b"0" {
            self.cursor.integer()?;
            return Ok(self.draft.constant(ty, 0));
        }
        let cell = types::cell(&mut self.cursor);
        let Some(lane) = Lane::ALL.into_iter().find(|lane| Some(lane.cell()) == cell) else {
            return Err(self.cursor.expected("a vector constant such as `0` or `w(1, 2, 3, 4)`"));
        };
        self.cursor.expect(b'(')?;
        let (lanes, mut numbers) = (Lanes::new(lane, ty), Vec::new());
        while !self.cursor.eat(b')') {
            if !self.cursor.at_number() {
                return Err(self.cursor.expected("a number"));
            }
            numbers.push(self.cursor.number()?);
            self.cursor.separator(b')')?;
        }
        let wide = match numbers[..] {
            [only] => lanes.splat(only),
            _ if numbers.len() == lanes.count() => Wide::from_lanes(lane, numbers),
            _ => {
                let message =
                    format!("this constant has {} lanes, where `{}` has {}", numbers.len(), ty.letter(), lanes.count());
                return Err(invalid(message, position).help("give each lane, or one number for them all"));
            }
        };
        Ok(self.draft.wide_constant(ty, wide))
    }

    /// What follows `target`: names in quotes, with commas between.
    pub fn features(&mut self) -> Result<Features> {
        let (position, mut features) = (self.cursor.position(), Features::BASELINE);
        if self.cursor.peek() != b'"' {
            return Err(self.cursor.expected("the names of extensions, such as `\"avx2,fma\"`"));
        }
        for name in self.cursor.quoted_name()?.split_str(",") {
            let unknown =
                || invalid(format!("unknown extension `{}`", name.as_bstr()), position).help(Features::known());
            features |= Features::named(name).ok_or_else(unknown)?;
        }
        Ok(features)
    }
}
