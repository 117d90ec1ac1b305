//! Calls, and the lists of parameters that they share with definitions.

use smallvec::SmallVec;

use super::body::BodyReader;
use super::cursor::Cursor;
use super::instruction::{Operation, Target};
use super::opcode::{CallKind, Opcode};
use super::types::Types;
use crate::base::Result;
use crate::ir::{AbiType, Attribute, Attributes, Signature, Type, returns_twice};
use crate::read::draft::{Call, Exit, Operand, Root};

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
            if !matches!(operation.opcode, Opcode::Call(_) | Opcode::Attribute(_)) {
                return Err(prefix.error("can only come before a call"));
            }
        }
        let Opcode::Call(kind) = operation.opcode else { unreachable!("only a call follows its attributes") };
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
        let roots =
            if self.cursor.peek() == b'r' && self.cursor.eat_word("roots") { self.roots()? } else { Vec::new() };
        let exit = match kind {
            CallKind::Plain => Exit::Next,
            CallKind::Invoke => Exit::Invoke { normal: self.next_label()?, unwind: self.next_label()? },
            CallKind::Tail => Exit::Tail,
        };
        let results = match (target, exit) {
            (Target::Nothing, Exit::Tail) => {
                signature.results = self.draft.signature().results.clone();
                &[][..]
            }
            (_, Exit::Tail) => {
                return Err(operation.error("gives no result: its callee returns to the function's caller"));
            }
            (Target::Nothing, _) => &[],
            (Target::One(variable, ty), _) => {
                signature.results.push(ty);
                &[(variable, ty.ty())]
            }
            (Target::Several, _) if !Signature::can_give(self.results.iter().map(|&(_, ty)| ty)) => {
                return Err(operation.error("gives at most three integers and two floats"));
            }
            (Target::Several, _) => {
                signature.results.extend(self.results.iter().map(|&(_, ty)| AbiType::Scalar(ty)));
                &self.results
            }
        };
        self.draft.call(Call {
            callee,
            args: &args,
            signature,
            roots: &roots,
            results,
            exit,
            position: operation.position,
        })
    }

    fn roots(&mut self) -> Result<Vec<Root>> {
        let mut roots = Vec::new();
        self.cursor.expect(b'(')?;
        while !self.cursor.eat(b')') {
            let is_slot = self.cursor.eat_word("in");
            roots.push(if is_slot { Root::Slot(self.operand(Type::I64)?) } else { Root::Variable(self.temporary()?) });
            self.cursor.separator(b')')?;
        }
        Ok(roots)
    }

    pub fn landing_pad(&mut self, operation: Operation, target: Target) -> Result<()> {
        let results = match (target, &self.results[..]) {
            (Target::Nothing, _) => Vec::new(),
            (Target::One(variable, AbiType::Scalar(Type::I64)), _) => vec![(variable, Type::I64)],
            (Target::Several, both @ [(_, Type::I64), (_, Type::I32)]) => both.to_vec(),
            _ => return Err(operation.error("gives an `l`, or an `l` and a `w`")),
        };
        let (mut clauses, mut is_cleanup) = (Vec::new(), false);
        while !self.cursor.at_line_end() {
            if self.cursor.eat_word("cleanup") {
                is_cleanup = true;
            } else if self.cursor.eat_word("catch") {
                clauses.push(self.caught_type()?);
            } else if self.cursor.eat_word("filter") {
                let start = clauses.len();
                self.cursor.expect(b'(')?;
                while !self.cursor.eat(b')') {
                    clauses.push(self.caught_type()?);
                    self.cursor.separator(b')')?;
                }
                clauses.insert(start, self.draft.constant(Type::I32, (clauses.len() - start) as u64));
            } else {
                return Err(self.cursor.expected("`cleanup`, `catch` or `filter`"));
            }
            if !self.cursor.at_line_end() {
                self.cursor.expect(b',')?;
            }
        }
        self.draft.landing_pad(&clauses, is_cleanup, &results, operation.position)
    }

    /// The symbol that describes a type of exception, or `0` for any type.
    pub fn caught_type(&mut self) -> Result<Operand> {
        if self.cursor.eat_word("0") {
            return Ok(self.draft.constant(Type::I64, 0));
        }
        let leaf = self.symbol()?;
        Ok(self.draft.leaf(leaf))
    }
}
