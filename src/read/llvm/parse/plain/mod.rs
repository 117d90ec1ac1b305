//! A short cut for most lines of any function, spaced as LLVM prints them.
//!
//! It gives the instructions that the general way would, less lifetime markers, and leaves whatever is unusual or wrong
//! to that.

mod call;
mod instruction;
mod line;
mod operand;

use line::{Line, Name};

use super::Parser;
use super::metadata::numbered;
use crate::base::{Position, Result};
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Instruction, Meaning, Op, Span};

/// Where an instruction's opcode is, and its first operand will be.
#[derive(Clone, Copy)]
struct Start {
    position: Position,
    operand: usize,
}

impl<'a> Parser<'a, '_> {
    /// The text from the next token on.
    fn line(&self) -> Line<'a> {
        Line::new(&self.tokens.file.text()[self.tokens.next.offset..], self.tokens.position())
    }

    /// Makes the tokens go on at a position, unless they are there.
    fn resume_at(&mut self, position: Position) {
        if position != self.tokens.position() {
            self.tokens.skip_to(self.tokens.next.offset + (position.0 - self.tokens.position().0) as usize);
        }
    }

    /// Reads instructions and labels for as long as they are plain, and says whether the last is a terminator.
    pub(super) fn plain_lines(&mut self) -> Result<bool> {
        let mut line = self.line();
        let (mut unread, mut ends_block) = (line.position(), false);
        loop {
            let (position, first_operand) = (line.position(), self.work.body.operands.len());
            let is_plain = if line.eat(b"%") {
                let Some(Name { text, number }) = line.name().filter(|_| line.eat(b" = ")) else { break };
                let is_plain = self.plain_value(&mut line).is_some();
                if is_plain {
                    let result = self.define_as(text, number, Meaning::Value, position)?;
                    self.work.body.instructions.last_mut().expect("it was just added").result = Some(result);
                }
                is_plain
            } else {
                self.plain_statement(&mut line).map(|is_terminator| ends_block = is_terminator).is_some()
            };
            if !is_plain {
                self.work.body.operands.truncate(first_operand);
                break;
            }
            unread = line.position();
            if ends_block {
                let (true, position, Some(label), true) =
                    (line.eat(b"\n\n"), line.position(), line.name(), line.eat(b":"))
                else {
                    break;
                };
                self.end_block();
                self.define_as(label.text, label.number, self.next_label(), position)?;
                line.lend(Line::skip_comment);
                (unread, ends_block) = (line.position(), false);
            }
            if !line.eat(b"\n  ") {
                break;
            }
        }
        self.resume_at(unread);
        Ok(ends_block)
    }

    #[inline(always)]
    fn start(&self, line: &Line) -> Start {
        Start { position: line.position(), operand: self.work.body.operands.len() }
    }

    /// Reads what follows an instruction's operands, up to the line's end, and adds the instruction.
    #[inline(always)]
    fn end(&mut self, line: &mut Line<'a>, start: Start, op: Op) -> Option<()> {
        let align = if line.eat(b", align ") { Some(line.alignment()?) } else { None };
        if line.eat(b", !tbaa ") {
            line.expect(b"!").and(line.number())?;
        }
        let mut location = None;
        if !line.is_over() {
            location = line.lend(|line| self.plain_attachments(line))?;
        }
        let body = &mut self.work.body;
        let operands = Span::new(start.operand..body.operands.len());
        body.instructions.push(Instruction { op, operands, result: None, position: start.position, location, align });
        Some(())
    }

    /// Gives the `!dbg` among them, if there is one.
    #[inline(never)]
    fn plain_attachments(&self, line: &mut Line<'a>) -> Option<Option<NodeId>> {
        let mut location = None;
        while line.eat(b", !") {
            match (line.word()?, line.expect(b" !").and(line.number())?) {
                (b"prof", _) => return None,
                (b"dbg", number) => location = numbered(self.work.nodes, number).or(location),
                _ => {}
            }
        }
        line.is_over().then_some(location)
    }
}
