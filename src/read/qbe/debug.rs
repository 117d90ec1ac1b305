//! Reads debug information: `dbg` definitions, and the statements that say where their scopes and variables are.

use bstr::{BString, ByteSlice};
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::body::BodyReader;
use super::cursor::Cursor;
use super::{Outline, data, debug_file_name, invalid};
use crate::base::{Position, Result};
use crate::ir::debug::vocabulary::{self, Class};
use crate::ir::debug::{Attribute, Base, Bytes, Entries, Entry, EntryId, Expression};
use crate::ir::{Definition, SymbolId};
use crate::read::draft::{Instance, Remark, Whereabouts};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Statement {
    Location,
    File,
    Scope,
    Call,
    Variable,
    Value,
}

/// An entry that is only named so far has the null tag.
#[derive(Default)]
pub struct Descriptions<'a> {
    pub entries: Entries,
    /// In the order of the entries, each with the place of its definition, or else of its first use.
    names: IndexMap<&'a [u8], Position, FxBuildHasher>,
    unit: Option<EntryId>,
    defined: u32,
    globals: Vec<(EntryId, SymbolId, Position)>,
}

impl<'a> Descriptions<'a> {
    fn refer(&mut self, cursor: &mut Cursor<'a>) -> Result<EntryId> {
        let position = cursor.position();
        let name = self.names.entry(cursor.name(b'!', "an entry such as `!int`")?.text);
        let id = EntryId::new(name.index());
        name.or_insert_with(|| {
            self.entries.push(Entry::new(gimli::DW_TAG_null, None));
            position
        });
        Ok(id)
    }

    fn defined(&self, cursor: &mut Cursor<'a>) -> Result<EntryId> {
        let position = cursor.position();
        let name = cursor.name(b'!', "an entry such as `!x`")?.text;
        let id =
            self.names.get_index_of(name).map(EntryId::new).filter(|&id| self.entries[id].tag != gimli::DW_TAG_null);
        id.ok_or_else(|| invalid(format!("undefined entry `!{}`", name.as_bstr()), position))
    }
}

impl<'a> Outline<'a> {
    /// What follows `dbg`.
    pub(super) fn debug_entry(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let position = cursor.position();
        let id = self.debug.refer(cursor)?;
        let (&name, &first) = self.debug.names.get_index(id.index()).expect("each entry has a name");
        if self.debug.entries[id].tag != gimli::DW_TAG_null {
            let error = invalid(format!("duplicate definition of `!{}`", name.as_bstr()), position);
            return Err(error.label(first, "the first is here"));
        }
        cursor.expect(b'=')?;
        let tag = constant(cursor, vocabulary::tag)?;
        let parent = match cursor.eat_word("in") {
            true => {
                Some(self.debug.defined(cursor).map_err(|error| error.help("define a parent before its children"))?)
            }
            false => self.debug.unit.filter(|_| tag != gimli::DW_TAG_compile_unit),
        };
        let mut entry = Entry { rank: self.debug.defined, ..Entry::new(tag, parent) };
        cursor.expect(b'{')?;
        while !cursor.eat(b'}') {
            let (name, class) = constant(cursor, vocabulary::attribute)?;
            entry.attributes.push((name, self.attribute(cursor, class)?));
            cursor.separator(b'}')?;
        }
        self.debug.entries.admit(&entry).map_err(|error| error.at(position))?;
        let debug = &mut self.debug;
        (debug.entries[id], debug.names[id.index()], debug.defined) = (entry, position, debug.defined + 1);
        debug.unit = if parent.is_none() { Some(id) } else { debug.unit };
        Ok(())
    }

    fn attribute(&mut self, cursor: &mut Cursor<'a>, class: Class) -> Result<Attribute> {
        let mut text = BString::default();
        Ok(match (class, cursor.peek()) {
            (Class::Flag, _) => Attribute::Flag,
            (Class::Text, _) => cursor.string(&mut text).map(|()| Attribute::Text(text))?,
            (Class::File, _) => Attribute::File(self.debug_file(debug_file_name(cursor)?)),
            (Class::Entry, _) | (Class::Computed, b'!') => Attribute::Entry(self.debug.refer(cursor)?),
            (Class::Computed, b'"') => cursor.string(&mut text).map(|()| Attribute::Expression(text.into()))?,
            (Class::Named(prefix), _) if !cursor.at_integer() => {
                Attribute::Unsigned(constant(cursor, |word| vocabulary::constant(prefix, word))?)
            }
            (_, b'-') => Attribute::Signed(cursor.integer()? as i64),
            _ => Attribute::Unsigned(cursor.count()?),
        })
    }

    /// What follows `dbgvar` outside a function.
    pub(super) fn debug_global(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let (position, variable) = (cursor.position(), self.debug.refer(cursor)?);
        cursor.expect(b',')?;
        self.debug.globals.push((variable, self.symbols.refer(cursor)?, position));
        Ok(())
    }

    /// Checks what only the whole file shows.
    pub(super) fn finish_debug(&mut self) -> Result<()> {
        let Descriptions { entries, names, globals, .. } = &self.debug;
        if let Some((_, (name, &used))) = entries.iter().zip(names).find(|(entry, _)| entry.tag == gimli::DW_TAG_null) {
            return Err(invalid(format!("undefined entry `!{}`", name.as_bstr()), used));
        }
        for &(variable, symbol, position) in globals {
            match &mut self.symbols.all[symbol].definition {
                Definition::Data(data) if entries[variable].tag == gimli::DW_TAG_variable => {
                    data.debug_variables.push(variable)
                }
                _ => {
                    return Err(invalid(
                        "outside a function, `dbgvar` takes a `variable` and data of this file",
                        position,
                    ));
                }
            }
        }
        Ok(())
    }
}

/// A word of DWARF's.
fn constant<T>(cursor: &mut Cursor, look_up: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let word = cursor.peek_word();
    if word.text.is_empty() {
        return Err(cursor.expected("one of DWARF's names, without its prefix"));
    }
    let meaning = look_up(word.text).map_err(|error| error.at(cursor.position()))?;
    cursor.skip_word(word);
    Ok(meaning)
}

impl BodyReader<'_, '_> {
    /// What follows the statement's word.
    pub fn debug_statement(&mut self, statement: Statement, position: Position) -> Result<()> {
        let remark = match statement {
            Statement::Location => return self.debug_location(position),
            Statement::File => return self.debug_file(),
            Statement::Scope => Remark::Scope(self.instance()?),
            Statement::Call => {
                let number = self.cursor.count()?;
                self.cursor.expect(b',')?;
                Remark::Call(number, self.instance()?)
            }
            Statement::Variable => {
                let variable = self.instance()?;
                self.cursor.expect(b',')?;
                Remark::Variable(variable, self.whereabouts()?)
            }
            Statement::Value if !self.draft.is_open() => {
                return Err(invalid("`dbgvalue` must be in a block", position));
            }
            Statement::Value => {
                let variable = self.instance()?;
                Remark::Value(variable, self.cursor.eat(b',').then(|| self.whereabouts()).transpose()?)
            }
        };
        self.draft.remark(remark, position);
        Ok(())
    }

    fn instance(&mut self) -> Result<Instance> {
        let entry = self.outline.debug.defined(&mut self.cursor)?;
        Ok(Instance { entry, call: self.cursor.eat_word("in").then(|| self.cursor.count()).transpose()? })
    }

    fn whereabouts(&mut self) -> Result<Whereabouts> {
        let start = self.cursor.position();
        let loads = std::iter::from_fn(|| self.cursor.eat(b'[').then_some(())).count();
        let (operand, base) = match self.cursor.at_number() {
            true => (None, Base::Bits(self.cursor.number()?)),
            false => (Some(self.temporary()?), Base::Lost),
        };
        let mut expression = Some(Expression::new(base));
        for _ in 0..loads {
            let offset = data::offset(&mut self.cursor)?;
            self.cursor.expect(b']')?;
            expression = expression.and_then(|inner| inner.load(offset));
        }
        if loads == 0 {
            let offset = data::offset(&mut self.cursor)?;
            expression = expression.and_then(|base| base.plus(offset));
        }
        let expression =
            expression.ok_or_else(|| invalid("a place has at most three loads, and offsets of 32 bits", start))?;
        let bytes = self.cursor.eat(b',').then(|| self.bytes()).transpose()?;
        Ok(Whereabouts { operand, expression, bytes })
    }

    fn bytes(&mut self) -> Result<Bytes> {
        let (position, start) = (self.cursor.position(), self.cursor.count()?);
        self.cursor.expect(b',')?;
        Bytes::checked(start, self.cursor.count()?).map_err(|error| error.at(position))
    }
}
