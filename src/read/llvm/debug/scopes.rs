//! One function's scopes, from its instructions' locations, and its variables, from its records.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::node::{FRAGMENT, Key, Kind, Node};
use super::provisional;
use crate::ir::debug::{Base, Bytes, CallSite, Expression, MOST_DEPTH, ScopeId};
use crate::ir::{Block, DebugFile, Function};
use crate::read::llvm::metadata::{Metadata, NodeId};
use crate::read::llvm::syntax::{Body, Record};
use crate::read::scopes::{Local, Scopes};

/// A record, once its operand has become the IR's values.
pub struct Sighting {
    pub record: Record,
    /// The operand is the variable's address, throughout its scope.
    pub is_declaration: bool,
    pub block: Block,
    /// The index of the next of the block's instructions.
    pub before: u32,
    /// The operand's limbs and their sizes. It has none if it is unknown.
    pub parts: SmallVec<[(Expression, u32); 2]>,
}

struct Describer<'a> {
    metadata: &'a mut dyn Metadata,
    subprogram: NodeId,
    scopes: Scopes,
    /// By a scope's node and the location that it was inlined at.
    known: FxHashMap<(NodeId, Option<NodeId>), Option<ScopeId>>,
    variable_scopes: FxHashMap<NodeId, Option<NodeId>>,
}

pub fn describe(
    function: &mut Function,
    metadata: &mut dyn Metadata,
    subprogram: NodeId,
    body: &Body,
    sightings: &[Sighting],
) {
    if Node::read(metadata, subprogram).is_none_or(|node| node.kind != Kind::Subprogram) {
        return;
    }
    let (scopes, known, variable_scopes) =
        (Scopes::new(provisional(subprogram)), Default::default(), Default::default());
    let mut describer = Describer { metadata, subprogram, scopes, known, variable_scopes };
    describer.enter_scopes(body);
    describer.add_variables(sightings);
    describer.scopes.finish(function);
}

impl Describer<'_> {
    /// What has no location at the start of a block belongs with what follows it.
    fn enter_scopes(&mut self, body: &Body) {
        let mut previous = None;
        for (block, span) in body.blocks.entries() {
            let instructions = &body.instructions[span.range()];
            let mut start = (block != Block::ENTRY).then_some(instructions[0].position);
            for instruction in instructions {
                let Some(location) = instruction.location else { continue };
                let position = start.take().unwrap_or(instruction.position);
                if previous.replace(location) != Some(location) {
                    let node = Node::read(self.metadata, location);
                    let scope = node.and_then(|node| self.scope(node.node(Key::Scope)?, node.node(Key::InlinedAt), 0));
                    self.scopes.enter(position, scope.unwrap_or(ScopeId::ROOT));
                }
            }
        }
    }

    fn scope(&mut self, id: NodeId, inlined_at: Option<NodeId>, depth: u32) -> Option<ScopeId> {
        if let Some(&scope) = self.known.get(&(id, inlined_at)) {
            return scope;
        }
        let scope = (depth < MOST_DEPTH).then(|| self.new_scope(id, inlined_at, depth + 1)).flatten();
        *self.known.entry((id, inlined_at)).or_insert(scope)
    }

    fn new_scope(&mut self, id: NodeId, inlined_at: Option<NodeId>, depth: u32) -> Option<ScopeId> {
        let node = Node::read(self.metadata, id)?;
        match (node.kind, inlined_at) {
            (Kind::LexicalBlockFile, _) => self.scope(node.node(Key::Scope)?, inlined_at, depth),
            (Kind::LexicalBlock, _) => {
                let parent = self.scope(node.node(Key::Scope)?, inlined_at, depth)?;
                self.scopes.block(parent, provisional(id))
            }
            (Kind::Subprogram, None) => (id == self.subprogram).then_some(ScopeId::ROOT),
            (Kind::Subprogram, Some(call)) => {
                let call = Node::read(self.metadata, call)?;
                let caller = call.node(Key::Scope)?;
                let parent = self.scope(caller, call.node(Key::InlinedAt), depth)?;
                let file = DebugFile::new(Node::read(self.metadata, caller)?.node(Key::File)?.0 as usize);
                let (line, column) = (call.number(Key::Line) as u32, call.number(Key::Column) as u32);
                self.scopes.inlined(parent, provisional(id), CallSite::Line { file, line, column })
            }
            _ => None,
        }
    }

    /// LLVM's optimizer gives values to a variable in memory where the memory is out of date. Such a home cannot be shown.
    fn add_variables(&mut self, sightings: &[Sighting]) {
        let (mut homes, mut has_values) = (Vec::new(), FxHashSet::default());
        for Sighting { record, is_declaration, block, before, parts } in sightings {
            let Some(local) = self.local(record) else { continue };
            let Some(expression) = Node::read(self.metadata, record.expression) else { continue };
            let operations = expression.operations();
            let (operations, bytes) = match operations[..] {
                [ref rest @ .., FRAGMENT, start, size] if (start | size) % 8 == 0 && (start | size) < 1 << 32 => {
                    (rest, Bytes::new(start as u32 / 8, size as u32 / 8))
                }
                _ => (&operations[..], Bytes::ALL),
            };
            let whole = |is_address| apply(operations, parts.first().filter(|_| parts.len() == 1)?.0, is_address);
            if *is_declaration {
                homes.extend(whole(true).filter(|it| matches!(it.base, Base::Slot(_))).map(|it| (local, bytes, it)));
                continue;
            }
            has_values.insert(local);
            let mut assign = |bytes, expression| self.scopes.assign(*block, *before, local, bytes, expression);
            assign(bytes, None);
            let within = |start: u32, size: u32| Bytes::new(bytes.start + start, size.min(bytes.size() - start));
            match whole(false) {
                Some(in_memory) if in_memory.loads > 0 => assign(bytes, Some(in_memory)),
                Some(value) => assign(within(0, parts[0].1), Some(value)),
                None if operations.is_empty() => {
                    let limbs = parts.iter().zip((0..bytes.size()).step_by(8));
                    limbs.for_each(|(&(limb, size), start)| assign(within(start, size), Some(limb)));
                }
                None => {}
            }
        }
        for (local, bytes, expression) in homes.into_iter().filter(|home| !has_values.contains(&home.0)) {
            self.scopes.declare(local, bytes, expression);
        }
    }

    fn local(&mut self, record: &Record) -> Option<Local> {
        let look_up =
            || Node::read(self.metadata, record.variable).filter(|it| it.kind == Kind::LocalVariable)?.node(Key::Scope);
        let scope = (*self.variable_scopes.entry(record.variable).or_insert_with(look_up))?;
        let inlined_at = Node::read(self.metadata, record.location)?.node(Key::InlinedAt);
        Some((self.scope(scope, inlined_at, 0)?, provisional(record.variable)))
    }
}

/// What operations make of `base`, if they only add constants and load.
fn apply(mut operations: &[u64], mut base: Expression, is_address: bool) -> Option<Expression> {
    let op = |number: u64| gimli::DwOp(number.try_into().unwrap_or(0));
    let (mut offset, mut is_computed) = (0i64, false);
    while let [first, ref rest @ ..] = *operations {
        operations = match (op(first), rest) {
            (gimli::DW_OP_plus_uconst, [distance, rest @ ..]) => {
                offset = offset.wrapping_add_unsigned(*distance);
                rest
            }
            (gimli::DW_OP_constu, [distance, next, rest @ ..]) if op(*next) == gimli::DW_OP_minus => {
                offset = offset.wrapping_sub_unsigned(*distance);
                rest
            }
            (gimli::DW_OP_deref, _) => {
                base = base.load(std::mem::take(&mut offset))?;
                rest
            }
            (gimli::DW_OP_stack_value, []) => {
                is_computed = true;
                rest
            }
            _ => return None,
        };
    }
    match offset {
        _ if is_address => base.load(offset),
        0 => Some(base),
        _ => base.plus(offset).filter(|it| is_computed && it.loads == 0),
    }
}
