//! Calls, and the lists of parameters that they share with definitions.

use smallvec::SmallVec;

use super::body::BodyReader;
use super::cursor::Cursor;
use super::instruction::{Operation, Target};
use super::opcode::Opcode;
use super::types::Types;
use crate::base::Result;
use crate::ir::{AbiType, Inst, Signature, Type, returns_twice};

/// What reads through a cursor of its own.
pub trait Reader<'a> {
    fn cursor(&mut self) -> &mut Cursor<'a>;
}

impl<'a> Reader<'a> for Cursor<'a> {
    fn cursor(&mut self) -> &mut Cursor<'a> {
        self
    }
}

impl<'a> Reader<'a> for BodyReader<'a, '_> {
    fn cursor(&mut self) -> &mut Cursor<'a> {
        &mut self.cursor
    }
}

/// A list in parentheses of types, each followed by what `item` reads. An `env` moves to the front.
pub fn parameters<'a, R: Reader<'a>, Item>(
    reader: &mut R,
    types: &Types,
    item: impl Fn(&mut R, Type) -> Result<Item>,
) -> Result<(Signature, SmallVec<[Item; 8]>)> {
    let (mut signature, mut items) = (Signature::default(), SmallVec::new());
    reader.cursor().expect(b'(')?;
    while !reader.cursor().eat(b')') {
        let cursor = reader.cursor();
        let position = cursor.position();
        if cursor.peek() == b'.' && cursor.eat_word("...") {
            if signature.variadic_after.replace(items.len() as u32).is_some() {
                return Err(super::invalid("a list can have only one `...`", position));
            }
        } else if cursor.peek() == b'e' && cursor.eat_word("env") {
            if signature.params.first() == Some(&AbiType::Environment) {
                return Err(super::invalid("a list can have only one `env`", position));
            }
            signature.params.insert(0, AbiType::Environment);
            signature.variadic_after = signature.variadic_after.map(|named| named + 1);
            items.insert(0, item(reader, Type::I64)?);
        } else {
            let ty = types.abi_type(cursor)?;
            signature.params.push(ty);
            items.push(item(reader, ty.ty())?);
        }
        reader.cursor().separator(b')')?;
    }
    Ok((signature, items))
}

impl BodyReader<'_, '_> {
    pub fn call(&mut self, operation: Operation, target: Target) -> Result<()> {
        let mut is_returning_twice = matches!(operation.opcode, Opcode::ReturnsTwice);
        if is_returning_twice && !self.cursor.eat_word("call") {
            return Err(operation.error("can only come before a call"));
        }
        let callee = if self.cursor.peek() == b'%' || self.cursor.at_number() {
            self.operand(Type::I64)?
        } else {
            let (address, name) = self.address()?;
            is_returning_twice |= returns_twice(&name);
            address
        };
        let outline = self.outline;
        let (mut signature, args) = parameters(self, &outline.types, Self::operand)?;
        if signature.variadic_after.is_some() && signature.params.first() == Some(&AbiType::Environment) {
            return Err(operation.error("cannot have both `env` and `...`, which need the same register"));
        }
        signature.returns_twice = is_returning_twice;
        let (first, second) = match target {
            Target::Nothing => (None, None),
            Target::One(variable, ty) => {
                signature.results.push(ty);
                (Some((variable, ty.ty())), None)
            }
            Target::Two(variables, types) => {
                signature.results.extend(types.map(AbiType::Scalar));
                (Some((variables[0], types[0])), Some((variables[1], types[1])))
            }
        };
        let (args, signature) = (self.draft.add_list(&args), self.draft.add_signature(signature));
        let call = Inst::Call { ty: first.map(|(_, ty)| ty), callee, args, signature };
        self.draft.push(call, first, operation.position);
        if let Some((_, ty)) = second {
            self.draft.push(Inst::SecondResult { ty, call: callee }, second, operation.position);
        }
        Ok(())
    }
}
