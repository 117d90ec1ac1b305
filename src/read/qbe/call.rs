//! Calls, and the lists of parameters that they share with definitions.

use smallvec::SmallVec;

use super::body::BodyReader;
use super::cursor::Cursor;
use super::instruction::{Operation, Target};
use super::opcode::Opcode;
use super::types::Types;
use crate::base::Result;
use crate::ir::{AbiType, Attribute, Attributes, Inst, Signature, Type, returns_twice};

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
            signature.no_alias <<= 1;
            items.insert(0, item(reader, Type::I64)?);
        } else {
            let is_no_alias = cursor.peek() == b'n' && cursor.eat_word("noalias");
            let ty = types.abi_type(cursor)?;
            if is_no_alias && ty != AbiType::Scalar(Type::I64) {
                return Err(super::invalid("only an `l` can be `noalias`", position));
            } else if is_no_alias {
                signature.set_no_alias(items.len());
            }
            signature.params.push(ty);
            items.push(item(reader, ty.ty())?);
        }
        reader.cursor().separator(b')')?;
    }
    Ok((signature, items))
}

impl<'a> BodyReader<'a, '_> {
    pub fn call(&mut self, mut operation: Operation<'a>, target: Target) -> Result<()> {
        let mut attributes = Attributes::NONE;
        while let Opcode::Attribute(attribute) = operation.opcode {
            if !attribute.suits_call() {
                return Err(operation.error("can only come after a function's parameters"));
            }
            attributes.set(attribute, true);
            let prefix = std::mem::replace(&mut operation, self.operation()?);
            if !matches!(operation.opcode, Opcode::Call | Opcode::Attribute(_)) {
                return Err(prefix.error("can only come before a call"));
            }
        }
        let callee = if self.cursor.peek() == b'%' || self.cursor.at_number() {
            self.operand(Type::I64)?
        } else {
            let (address, name) = self.address()?;
            if returns_twice(&name) {
                attributes.set(Attribute::ReturnsTwice, true);
            }
            address
        };
        let outline = self.outline;
        let (mut signature, args) = parameters(self, &outline.types, Self::operand)?;
        if signature.variadic_after.is_some() && signature.params.first() == Some(&AbiType::Environment) {
            return Err(operation.error("cannot have both `env` and `...`, which need the same register"));
        }
        signature.attributes = attributes;
        match target {
            Target::Nothing => {}
            Target::One(_, ty) => signature.results.push(ty),
            Target::Several if self.results.len() > 2 => return Err(operation.error("gives at most two results")),
            Target::Several => signature.results.extend(self.results.iter().map(|&(_, ty)| AbiType::Scalar(ty))),
        }
        let ty = signature.results.first().map(|ty| ty.ty());
        let (args, signature) = (self.draft.add_list(&args), self.draft.add_signature(signature));
        let call = Inst::Call { ty, callee, args, signature };
        match target {
            Target::Nothing => self.draft.push(call, None, operation.position),
            Target::One(variable, ty) => self.draft.push(call, Some((variable, ty.ty())), operation.position),
            Target::Several => self.draft.push_results(call, &self.results, operation.position),
        }
        Ok(())
    }
}
