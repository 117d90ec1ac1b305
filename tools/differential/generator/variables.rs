//! Variables, which are assigned many times, and the hash that observes values.

use super::types::{Cell, Type};
use super::{Generator, Operand};

#[derive(Clone)]
pub struct Variable {
    pub cell: Cell,
    /// The temporary that is the variable, or else its address.
    pub name: Operand,
    pub home: Home,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    Temporary,
    Memory,
}

impl Generator {
    /// A variable with no value yet. One in memory must be made in the first block.
    pub(super) fn variable(&mut self, ty: Type, home: Home) -> Variable {
        let (name, cell) = (self.name("%v"), if self.random.one_in(4) { self.cell(ty) } else { ty.cell() });
        Variable { cell: if home == Home::Memory { cell } else { ty.cell() }, name, home }
    }

    pub(super) fn read(&mut self, variable: &Variable) -> Operand {
        match variable.home {
            Home::Temporary => variable.name.clone(),
            Home::Memory => self.load(variable.cell, &variable.name),
        }
    }

    /// Assigns the result of an instruction.
    pub(super) fn write(&mut self, variable: &Variable, instruction: &str) {
        let Variable { cell, name, home } = variable;
        match home {
            Home::Temporary => emit!(self, "{name} ={} {instruction}", cell.ty),
            Home::Memory => {
                let result = match instruction.strip_prefix("copy ") {
                    Some(operand) => operand.into(),
                    None => self.define(cell.ty, instruction),
                };
                emit!(self, "store{cell} {result}, {name}");
            }
        }
    }

    pub(super) fn any_variable(&mut self, ty: Type) -> Option<Variable> {
        self.random.pick_where(&self.body.variables, |variable| variable.cell.ty == ty)
    }

    pub(super) fn assign(&mut self) {
        let ty = self.any_type();
        let operand = self.expression(ty, 2);
        self.consume(ty, &operand);
    }

    /// Makes a value count, mostly without erasing what counted before.
    pub(super) fn consume(&mut self, ty: Type, operand: &str) {
        match self.any_variable(ty) {
            Some(variable) if self.random.one_in(3) => self.write(&variable, &format!("copy {operand}")),
            Some(variable) if !self.random.one_in(5) => {
                let (old, op) =
                    (self.read(&variable), self.random.pick(&["add", "sub", "xor"][..3 - ty.is_float() as usize]));
                self.write(&variable, &format!("{op} {old}, {operand}"));
            }
            _ => self.observe(ty, operand),
        }
    }

    /// Defines a value that later statements of the same scope use.
    pub(super) fn bind(&mut self) {
        let ty = self.any_type();
        let operand = self.expression(ty, 2);
        let name = value!(self, ty, "copy {operand}");
        self.body.scope.values.push((ty, name));
    }

    /// Passes values round some variables, which a loop turns into a cycle of moves.
    pub(super) fn rotate_variables(&mut self) {
        let ty = self.any_type();
        let ring: Vec<_> = (0..self.random.within(2..=5)).filter_map(|_| self.any_variable(ty)).collect();
        let Some(first) = ring.first() else { return };
        let saved = value!(self, ty, "copy {}", self.read(first));
        for (index, variable) in ring.iter().enumerate() {
            let next = ring.get(index + 1).map_or(saved.clone(), |next| self.read(next));
            self.write(variable, &format!("copy {next}"));
        }
    }

    /// The same value, unless it is a NaN, whose bits are not defined.
    pub(super) fn without_nan(&mut self, ty: Type, operand: &str) -> Operand {
        if !ty.is_float() {
            return operand.into();
        }
        let is_number = value!(self, Type::W, "co{ty} {operand}, {operand}");
        value!(self, ty, "select {is_number}, {operand}, {ty}_-77")
    }

    pub(super) fn observe(&mut self, ty: Type, operand: &str) {
        let wide = match ty {
            Type::L => operand.into(),
            Type::W => value!(self, Type::L, "{} {operand}", self.random.pick(&["extsw", "extuw"])),
            Type::S | Type::D => {
                let bits = value!(self, ty.twin(), "cast {}", self.without_nan(ty, operand));
                return self.observe(ty.twin(), &bits);
            }
        };
        let (spread, amount) = self.random.pick(&[("mul", 33), ("mul", 16_777_619), ("rotl", 11)]);
        emit!(self, "%hash =l {spread} %hash, {amount}");
        emit!(self, "%hash =l add %hash, {wide}");
    }

    pub(super) fn observe_variable(&mut self, variable: &Variable) {
        self.removable(|generator| {
            let operand = generator.read(variable);
            generator.observe(variable.cell.ty, &operand);
        });
    }
}
