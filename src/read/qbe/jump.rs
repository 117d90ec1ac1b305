//! The instructions that end a block.

use super::body::BodyReader;
use super::instruction::Operation;
use super::invalid;
use super::opcode::Jump;
use crate::base::Result;
use crate::ir::{Edge, List, Odds, Switch, Terminator, Type, Values};
use crate::read::draft::Label;

impl BodyReader<'_, '_> {
    pub fn jump(&mut self, jump: Jump, operation: Operation) -> Result<()> {
        let terminator = match jump {
            Jump::Always => Terminator::Jump(self.label()?.edge()),
            Jump::IfNotZero => Terminator::Branch {
                condition: self.operand(Type::I32)?,
                edges: [self.next_edge()?, self.next_edge()?],
                odds: self.weights(2)?.try_into().map_or(Odds::UNKNOWN, Odds::from_weights),
            },
            Jump::Switch(ty) => Terminator::Switch(Box::new(self.switch(ty)?)),
            Jump::Indirect => return self.indirect_jump(operation),
            Jump::Return => Terminator::Return(self.returned()?),
            Jump::Resume => Terminator::Resume(self.resumed(operation)?),
            Jump::Halt => Terminator::Trap,
            Jump::Unreachable => Terminator::Unreachable,
        };
        self.draft.terminate(terminator, operation.position);
        Ok(())
    }

    pub fn next_label(&mut self) -> Result<Label> {
        self.cursor.expect(b',')?;
        self.label()
    }

    fn next_edge(&mut self) -> Result<Edge> {
        Ok(self.next_label()?.edge())
    }

    fn resumed(&mut self, operation: Operation) -> Result<List> {
        let exception = self.operand(Type::I64)?;
        let selector = if self.has_more() { self.operand(Type::I32)? } else { self.draft.constant(Type::I32, 0) };
        let routine = self.draft.function_mut().resume_routine();
        let routine = self.implied_symbol(routine, operation.position);
        let routine = self.draft.leaf(routine);
        Ok(self.draft.add_list(&[exception, selector, routine]))
    }

    /// Moves past a comma, and says whether the line has more after it.
    fn has_more(&mut self) -> bool {
        self.cursor.eat(b',') && !self.cursor.at_line_end()
    }

    /// How often each of `count` edges is expected to be taken, if the jump says so.
    fn weights(&mut self, count: usize) -> Result<Vec<u32>> {
        if self.cursor.peek() != b'w' || !self.cursor.eat_word("weights") {
            return Ok(Vec::new());
        }
        let weight = |index| {
            if index > 0 {
                self.cursor.expect(b',')?;
            }
            let position = self.cursor.position();
            u32::try_from(self.cursor.count()?).map_err(|_| invalid("a weight must be less than 2^32", position))
        };
        (0..count).map(weight).collect()
    }

    fn switch(&mut self, ty: Type) -> Result<Switch> {
        let (value, default) = (self.operand(ty)?, self.next_edge()?);
        let mut cases = Vec::new();
        while self.has_more() {
            cases.push((self.cursor.position(), self.cursor.integer()? & ty.mask(), self.label()?.edge()));
        }
        let mut weights = self.weights(1 + cases.len())?;
        if let Some((&default, rest)) = weights.split_first() {
            let mut by_key: Vec<_> = cases.iter().map(|&(_, key, _)| key).zip(rest).collect();
            by_key.sort_unstable();
            weights = by_key.into_iter().map(|(_, &weight)| weight).chain([default]).collect();
        }
        cases.sort_by_key(|&(_, key, _)| key);
        if let Some([(first, key, _), (second, ..)]) = cases.array_windows().find(|[a, b]| a.1 == b.1) {
            let message = format!("a switch has two cases for {}", ty.signed(*key));
            return Err(invalid(message, *second).label(*first, "the first is here"));
        }
        let keys = cases.iter().map(|&(_, key, _)| key).collect();
        Ok(Switch { ty, value, keys, edges: cases.iter().map(|&(.., edge)| edge).chain([default]).collect(), weights })
    }

    fn indirect_jump(&mut self, operation: Operation) -> Result<()> {
        let index = self.operand(Type::I32)?;
        self.cursor.expect(b',')?;
        let mut targets = vec![self.label()?];
        while self.has_more() {
            targets.push(self.label()?);
        }
        self.draft.terminate_indirect(index, &targets, operation.position);
        Ok(())
    }

    fn returned(&mut self) -> Result<List> {
        if self.cursor.at_line_end() {
            return Ok(List::EMPTY);
        }
        let results = self.draft.signature().results.clone();
        let Some((first, rest)) = results.split_first() else {
            return Err(invalid("a function without a return type cannot return a value", self.cursor.position())
                .help("give the type before the function's name, as in `function w $f()`"));
        };
        let mut values = Values::from_slice(&[self.operand(first.ty())?]);
        for ty in rest {
            values.push(self.next_operand(ty.ty())?);
        }
        Ok(self.draft.add_list(&values))
    }
}
