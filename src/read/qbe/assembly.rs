//! `asm`, in a function and outside, and the operations that are short for it.

use bstr::BString;

use super::body::BodyReader;
use super::cursor::Cursor;
use super::instruction::{Operation, Target};
use super::{Outline, invalid};
use crate::base::{Position, Result};
use crate::ir::assembly::{Assembly, Syntax};
use crate::ir::{AbiType, Definition, Effect, Symbol, Type};
use crate::read::draft::Operand;

/// An operation that stands for a template. Its operands are `w`s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shorthand {
    pub spelling: &'static str,
    pub operands: &'static str,
    result: Type,
    template: &'static str,
    constraints: &'static str,
}

const fn cpuid(spelling: &'static str, constraints: &'static str) -> Shorthand {
    Shorthand { spelling, operands: " LEAF, SUBLEAF", result: Type::I32, template: "cpuid", constraints }
}

pub const SHORTHANDS: &[Shorthand] = &[
    cpuid("cpuida", "={ax},{ax},{cx},~{bx},~{cx},~{dx}"),
    cpuid("cpuidb", "={bx},{ax},{cx},~{ax},~{cx},~{dx}"),
    cpuid("cpuidc", "={cx},{ax},{cx},~{ax},~{bx},~{dx}"),
    cpuid("cpuidd", "={dx},{ax},{cx},~{ax},~{bx},~{cx}"),
    Shorthand {
        spelling: "xgetbv",
        operands: " INDEX",
        result: Type::I64,
        template: crate::ir::assembly::XGETBV.0,
        constraints: crate::ir::assembly::XGETBV.1,
    },
];

fn string(cursor: &mut Cursor) -> Result<BString> {
    let mut text = BString::default();
    cursor.string(&mut text)?;
    Ok(text)
}

/// A template may be several strings in a row, which are its lines.
fn template(cursor: &mut Cursor) -> Result<BString> {
    let mut text = string(cursor)?;
    while cursor.peek() == b'"' {
        text.push(b'\n');
        cursor.string(&mut text)?;
    }
    Ok(text)
}

/// Checks that names come in the order in which they are looked up.
fn add_name(names: &mut Vec<BString>, cursor: &mut Cursor) -> Result<()> {
    let (position, name) = (cursor.position(), string(cursor)?);
    if names.last().is_some_and(|last| *last >= name) {
        return Err(invalid("a template's names must be listed in order, and each once", position));
    }
    names.push(name);
    Ok(())
}

impl<'a> Outline<'a> {
    /// After the word `asm`: `"text" ("name" $symbol, ...)`.
    pub(super) fn assembly(&mut self, cursor: &mut Cursor<'a>, position: Position) -> Result<()> {
        let mut symbol = Symbol::assembly(&template(cursor)?, position);
        if let (Definition::Assembly(own), true) = (&mut symbol.definition, cursor.eat(b'(')) {
            while !cursor.eat(b')') {
                add_name(&mut own.assembly.names, cursor)?;
                own.symbols.push(self.symbols.refer(cursor)?);
                cursor.separator(b')')?;
            }
        }
        self.symbols.add_nameless(symbol);
        Ok(())
    }
}

impl BodyReader<'_, '_> {
    /// After the word `asm`: `FLAG... "template", "constraints" (TYPE VALUE, ..., "name" $symbol, ...)`.
    pub fn assembly(&mut self, operation: Operation, target: Target) -> Result<()> {
        let (mut effect, mut syntax, mut aligns_stack) = (Effect::Acts, Syntax::Att, false);
        while self.cursor.peek() != b'"' {
            match ["intel", "alignstack", "pure", "speculatable"].into_iter().find(|word| self.cursor.eat_word(word)) {
                Some("intel") => syntax = Syntax::Intel,
                Some("alignstack") => aligns_stack = true,
                Some(word) => effect = if word == "pure" { Effect::MayTrap } else { Effect::Pure },
                None => return Err(self.cursor.expected("a template in quotes")),
            }
        }
        let template = template(&mut self.cursor)?;
        let constraints = if self.cursor.eat(b',') { string(&mut self.cursor)? } else { BString::default() };
        let (mut types, mut args, mut names) = (Vec::new(), Vec::new(), Vec::new());
        if self.cursor.eat(b'(') {
            while !self.cursor.eat(b')') {
                if self.cursor.peek() == b'"' || !names.is_empty() {
                    add_name(&mut names, &mut self.cursor)?;
                    args.push(self.address()?.0);
                } else {
                    let AbiType::Scalar(ty) = self.outline.types.abi_type(&mut self.cursor)? else {
                        return Err(operation.error("takes only operands of the base types"));
                    };
                    types.push(ty);
                    args.push(self.operand(ty)?);
                }
                self.cursor.separator(b')')?;
            }
        }
        let results = match target {
            Target::Nothing => Vec::new(),
            Target::One(variable, AbiType::Scalar(ty)) => vec![(variable, ty)],
            Target::One(..) => return Err(operation.error("gives only results of the base types")),
            Target::Several => self.results.to_vec(),
        };
        let result_types: Vec<Type> = results.iter().map(|&(_, ty)| ty).collect();
        let assembly = Assembly::new(&template, &constraints, &result_types, &types)
            .map_err(|error| error.at(operation.position))?;
        self.push_assembly(
            Assembly { syntax, aligns_stack, names, ..assembly },
            effect,
            &args,
            &results,
            operation.position,
        );
        Ok(())
    }

    pub fn shorthand(
        &mut self,
        shorthand: &Shorthand,
        operation: Operation,
        result: Option<(Operand, Type)>,
    ) -> Result<()> {
        let mut args = vec![self.operand(Type::I32)?];
        for _ in shorthand.operands.matches(',') {
            args.push(self.next_operand(Type::I32)?);
        }
        let ty = operation.result_type(result, |ty| ty == shorthand.result)?;
        let assembly = Assembly::new(
            shorthand.template.as_bytes(),
            shorthand.constraints.as_bytes(),
            &[ty],
            &vec![Type::I32; args.len()],
        )?;
        self.push_assembly(assembly, Effect::Acts, &args, result.as_slice(), operation.position);
        Ok(())
    }

    fn push_assembly(
        &mut self,
        assembly: Assembly,
        effect: Effect,
        args: &[Operand],
        results: &[(Operand, Type)],
        position: Position,
    ) {
        let args = self.draft.add_list(args);
        let inst = self.draft.function_mut().assembly(assembly, effect, args);
        self.draft.push_results(inst, results, position);
    }
}
