//! Types: the letters, the definitions of aggregates, and what crosses a call.

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::cursor::Cursor;
use super::{advice, advise, invalid};
use crate::base::{IndexVec, Position, Result};
use crate::ir::{AbiType, Aggregate, AggregateId, Cell, Extension, Field, FieldType, Shape, Signature, Type, limits};

/// The cell that each letter stands for.
static CELLS: [Option<Cell>; 256] = {
    let (mut cells, mut rest) =
        ([None; 256], &[Cell::I8, Cell::I16, Cell::I32, Cell::I64, Cell::F32, Cell::F64] as &[Cell]);
    while let [cell, others @ ..] = rest {
        (cells[cell.letter() as usize], rest) = (Some(*cell), others);
    }
    cells
};

pub type Results = SmallVec<[AbiType; 2]>;
type Definitions = SmallVec<[(Position, AggregateId); 1]>;

#[derive(Default)]
pub struct Types<'a> {
    pub aggregates: IndexVec<AggregateId, Aggregate>,
    /// A name may be defined again, as when files are concatenated. Each definition holds from its place on.
    by_name: FxHashMap<&'a [u8], Definitions>,
}

#[inline]
pub fn cell(cursor: &mut Cursor) -> Option<Cell> {
    cursor.letter(|letter| CELLS[letter as usize])
}

/// An optional `align N`.
pub fn alignment(cursor: &mut Cursor) -> Result<Option<u32>> {
    if !cursor.eat_word("align") {
        return Ok(None);
    }
    let position = cursor.position();
    // Frontends give empty types an alignment of zero.
    limits::alignment(cursor.count()?.max(1)).map(Some).map_err(|error| error.at(position))
}

impl<'a> Types<'a> {
    /// What follows the word `type`.
    pub fn define(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let position = cursor.position();
        let name = cursor.name(b':', "a type's name such as `:pair`")?.text;
        cursor.expect(b'=')?;
        let align = alignment(cursor)?;
        cursor.expect(b'{')?;
        let shape = if cursor.at_integer() {
            if align.is_none() {
                return Err(invalid("an opaque type needs an alignment", position).help("write `align N` before `{`"));
            }
            let size = cursor.count()?;
            cursor.expect(b'}')?;
            Shape::Opaque { size }
        } else if cursor.peek() == b'{' {
            let mut variants = Vec::new();
            while !cursor.eat(b'}') {
                cursor.expect(b'{')?;
                variants.push(self.fields(cursor)?);
                cursor.eat(b',');
            }
            Shape::Variants(variants)
        } else {
            Shape::Variants(vec![self.fields(cursor)?])
        };
        let aggregate = Aggregate::new(name.into(), shape, align, &self.aggregates)
            .filter(|aggregate| aggregate.size <= limits::AGGREGATE_SIZE.most)
            .ok_or_else(|| limits::AGGREGATE_SIZE.exceeded().at(position))?;
        self.by_name.entry(name).or_default().push((position, self.aggregates.push(aggregate)));
        Ok(())
    }

    fn fields(&self, cursor: &mut Cursor) -> Result<Vec<Field>> {
        let mut fields = Vec::new();
        while !cursor.eat(b'}') {
            let ty = match cell(cursor) {
                Some(cell) => FieldType::Cell(cell),
                None => FieldType::Aggregate(
                    self.aggregate(cursor, "a field's type: `b`, `h`, `w`, `l`, `s`, `d` or `:name`")?,
                ),
            };
            fields.push(Field { ty, count: if cursor.at_integer() { cursor.count()? } else { 1 } });
            cursor.separator(b'}')?;
        }
        Ok(fields)
    }

    fn aggregate(&self, cursor: &mut Cursor, what: &str) -> Result<AggregateId> {
        let position = cursor.position();
        let name = cursor.name(b':', what)?.text;
        let definitions = self.by_name.get(name).map_or(&[][..], |definitions| definitions);
        match definitions[..definitions.partition_point(|&(defined, _)| defined < position)].last() {
            Some(&(_, id)) => Ok(id),
            None => Err(invalid(format!("undefined type `:{}`", name.as_bstr()), position)
                .help("a type's definition must come before its first use")
                .suggest(":", name, self.by_name.keys().filter(|_| definitions.is_empty()))),
        }
    }

    #[inline]
    pub fn abi_type(&self, cursor: &mut Cursor) -> Result<AbiType> {
        let scalar = cursor.letter(|letter| CELLS[letter as usize].filter(|cell| cell.bytes() >= 4));
        match scalar {
            Some(cell) => Ok(AbiType::Scalar(cell.ty())),
            None => self.other_abi_type(cursor),
        }
    }

    #[inline(never)]
    fn other_abi_type(&self, cursor: &mut Cursor) -> Result<AbiType> {
        let word = cursor.peek_word();
        let ty = match word.text {
            b"t" => AbiType::Scalar(Type::F80),
            b"x" => AbiType::Scalar(Type::V128),
            b"y" => AbiType::Scalar(Type::V256),
            b"sb" => AbiType::Narrow(Cell::I8, Extension::Sign),
            b"ub" => AbiType::Narrow(Cell::I8, Extension::Zero),
            b"sh" => AbiType::Narrow(Cell::I16, Extension::Sign),
            b"uh" => AbiType::Narrow(Cell::I16, Extension::Zero),
            _ => return self.by_value(cursor),
        };
        cursor.skip_word(word);
        Ok(ty)
    }

    fn by_value(&self, cursor: &mut Cursor) -> Result<AbiType> {
        let (position, word) = (cursor.position(), cursor.peek_word());
        let id = self.aggregate(cursor, "a type such as `w`, `l`, `s` or `d`");
        let id = id.map_err(|error| advise(error, advice::not_a_type(word.text)))?;
        let fits = limits::FRAME_SIZE.check(self.aggregates[id].size);
        fits.map_err(|error| error.label(position, "this type is too large to pass by value"))?;
        Ok(AbiType::Aggregate(id))
    }

    /// Base types in parentheses: `count` of them, or else two or more.
    pub fn tuple(&self, cursor: &mut Cursor, count: Option<usize>) -> Result<Vec<Type>> {
        let mut types = Vec::new();
        while types.len() < count.unwrap_or(2) || count.is_none() && cursor.peek() == b',' {
            cursor.expect(if types.is_empty() { b'(' } else { b',' })?;
            let position = cursor.position();
            match self.abi_type(cursor)? {
                AbiType::Scalar(ty) => types.push(ty),
                _ => return Err(invalid("each of several results must be a `w`, `l`, `s` or `d`", position)),
            }
        }
        cursor.expect(b')')?;
        Ok(types)
    }

    /// What a function's definition says before its name.
    pub fn results(&self, cursor: &mut Cursor) -> Result<Results> {
        Ok(match cursor.peek() {
            b'$' => Results::new(),
            b'(' => {
                let (position, types) = (cursor.position(), self.tuple(cursor, None)?);
                if !Signature::can_give(types.iter().copied()) {
                    return Err(invalid("a function gives at most three integers and two floats", position));
                }
                types.into_iter().map(AbiType::Scalar).collect()
            }
            _ => Results::from_slice(&[self.abi_type(cursor)?]),
        })
    }
}
