//! Reads debug records, and the calls of `llvm.dbg.*` that came before them. One that is not understood says nothing.

use super::Parser;
use super::metadata::numbered;
use super::token::{Kind, decimal};
use crate::read::llvm::metadata::NodeId;
use crate::read::llvm::syntax::{Operand, Record, RecordKind};

impl Parser<'_, '_> {
    /// Reads a line that starts with `#`.
    pub(super) fn record(&mut self) {
        let (line, name) = (self.tokens.clone(), self.tokens.next.text);
        if name == b"dbg_declare" || self.globals.settings.debug_info {
            self.tokens.advance();
            let record = self.record_fields(name.strip_prefix(b"dbg_").unwrap_or_default(), false);
            self.work.body.records.extend(record);
            self.tokens = line;
        }
        self.tokens.skip_line();
    }

    /// Looks ahead at the arguments of a call of `llvm.dbg.` and `name`, and its location.
    pub(super) fn record_of_call(&mut self, name: &[u8]) {
        let arguments = self.tokens.clone();
        let record = self.record_fields(name, true);
        self.work.body.records.extend(record);
        self.tokens = arguments;
    }

    fn record_fields(&mut self, name: &[u8], is_call: bool) -> Option<Record> {
        let mut kind = match name {
            b"declare" => RecordKind::Declare,
            b"value" | b"assign" => RecordKind::Value,
            _ => return None,
        };
        self.tokens.eat(b'(').then_some(())?;
        let operand = self.record_operand()?;
        let (variable, expression) = (self.record_node()?, self.record_node()?);
        if name == b"assign" {
            self.record_node()?;
            self.tokens.eat(b',');
            kind = RecordKind::Assign { address: self.record_operand()? };
            self.record_node()?;
        }
        while is_call && (self.tokens.next.kind, self.tokens.next.text) != (Kind::Metadata, b"dbg") {
            (!self.tokens.take().starts_line).then_some(())?;
        }
        is_call.then(|| self.tokens.advance());
        let before = self.work.body.instructions.len() as u32;
        Some(Record { before, kind, operand, variable, expression, location: self.record_node()? })
    }

    /// The operand is `None` unless it is a local value or a plain number.
    fn record_operand(&mut self) -> Option<Option<Operand>> {
        self.tokens.eat_word("metadata");
        let value = self.tokens.peek();
        let is_plain =
            matches!(value.kind, Kind::Local | Kind::Number) || matches!(value.text, b"null" | b"true" | b"false");
        let operand = (self.tokens.next.kind == Kind::Word && is_plain).then(|| self.typed_operand().ok()).flatten();
        while !self.tokens.is_at(b',') {
            (!self.tokens.next.starts_line).then(|| self.tokens.skip_balanced().ok())??;
        }
        Some(operand)
    }

    fn record_node(&mut self) -> Option<NodeId> {
        self.tokens.eat(b',');
        self.tokens.eat_word("metadata");
        let token = Some(self.tokens.take()).filter(|token| token.kind == Kind::Metadata)?;
        if self.tokens.is_at(b'(') {
            return self.tokens.skip_balanced().ok().map(|()| NodeId(token.offset as u32));
        }
        numbered(self.work.nodes, decimal(token.text)?)
    }
}
