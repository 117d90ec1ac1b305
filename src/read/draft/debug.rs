//! What a frontend says of scopes and variables while it writes a draft.

use rustc_hash::FxHashMap;

use super::{Draft, Operand};
use crate::base::{Diagnostic, ErrorKind, Position, Result};
use crate::ir::debug::{Base, Bytes, CallSite, Entries, EntryId, Expression, MOST_DEPTH, ScopeId};
use crate::ir::{Block, Inst};
use crate::read::scopes::Scopes;

/// A scope or a variable, in the function itself or in the body of a call that the frontend has inlined.
#[derive(Clone, Copy)]
pub struct Instance {
    pub entry: EntryId,
    /// The frontend's number for the call.
    pub call: Option<u64>,
}

#[derive(Clone, Copy)]
pub enum Remark {
    /// What follows is in this scope.
    Scope(Instance),
    /// Numbers a call that was made on the current line, in this scope.
    Call(u64, Instance),
    /// Where a variable is throughout its scope.
    Variable(Instance, Whereabouts),
    /// What a variable is from here on.
    Value(Instance, Option<Whereabouts>),
}

#[derive(Clone, Copy)]
pub struct Whereabouts {
    /// It stands for the expression's base, if that is not a constant.
    pub operand: Option<Operand>,
    pub expression: Expression,
    /// Without them: all of a variable in memory, or else as many as the operand has.
    pub bytes: Option<Bytes>,
}

pub(super) type Remarks = Vec<(Remark, Block, Position)>;

struct Resolver<'a> {
    entries: &'a Entries,
    scopes: Scopes,
    calls: FxHashMap<u64, (ScopeId, Position)>,
    inlined: FxHashMap<(u64, EntryId), Option<ScopeId>>,
}

impl Draft {
    /// Positions must not decrease. Only what has a lesser position than a remark comes before it.
    pub fn remark(&mut self, remark: Remark, position: Position) {
        self.remarks.push((remark, self.current, position));
    }

    pub fn has_remarks(&self) -> bool {
        !self.remarks.is_empty()
    }

    /// Gives a slot to each variable that a debugger is to see throughout a scope, whether or not one will look.
    pub(super) fn keep_described_variables(&mut self) -> Result<()> {
        let super::Tables { variables, statements, blocks, .. } = &mut self.tables;
        let mut is_fixed: Vec<_> = variables.iter().map(|variable| variable.value.is_some()).collect();
        for statement in &statements[blocks[Block::ENTRY].statements.clone()] {
            if let (Inst::Alloc { size, .. }, Some(result)) = (statement.inst, statement.result) {
                let is_constant = variables[size].value.is_some_and(|size| self.function.as_constant(size).is_some());
                is_fixed[result.index()] = is_constant && !variables[result].is_reassigned;
            }
        }
        for &(remark, _, position) in &self.remarks {
            let (Remark::Variable(_, place) | Remark::Value(_, Some(place))) = remark else { continue };
            let Some(operand) = place.operand else { continue };
            let variable = &mut variables[operand];
            match remark {
                _ if variable.ty.is_none() => {
                    return Err(invalid("this names a temporary that is never assigned").at(position));
                }
                Remark::Variable(..) if !is_fixed[operand.index()] => {
                    (variable.is_reassigned, variable.is_exposed) = (true, true);
                    is_fixed[operand.index()] = true;
                }
                Remark::Value(..) if variable.is_reassigned && !is_fixed[operand.index()] => {
                    let help = "`dbgvar` follows a temporary through all of its assignments";
                    return Err(invalid("a variable's value must be assigned only once").at(position).help(help));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Gives the lowered function its debug information.
    pub(super) fn describe(&mut self, entries: &Entries) -> Result<()> {
        let (Remark::Scope(first) | Remark::Call(_, first) | Remark::Variable(first, _) | Remark::Value(first, _)) =
            self.remarks[0].0;
        let subprogram = entries.ancestors(first.entry).find(|&id| entries[id].tag == gimli::DW_TAG_subprogram);
        let scopes = Scopes::new(subprogram.unwrap_or(first.entry));
        let mut resolver = Resolver { entries, scopes, calls: FxHashMap::default(), inlined: FxHashMap::default() };
        let mut next = (Block::ENTRY, 0);
        for &(remark, block, position) in &self.remarks {
            let from = if next.0 == block { next.1 } else { 0 };
            let earlier =
                self.function[block].insts[from..].iter().take_while(|&&it| self.function.position_of(it) < position);
            next = (block, from + earlier.count());
            resolver.apply(self, remark, next, position).map_err(|error| error.at(position))?;
        }
        resolver.scopes.finish(&mut self.function);
        Ok(())
    }

    fn locate(&self, Whereabouts { operand, expression, bytes }: Whereabouts) -> (Bytes, Option<Expression>) {
        let variable = operand.map(|operand| &self.tables.variables[operand]);
        let size = variable.and_then(|variable| variable.ty).map_or(8, |ty| ty.cell().bytes());
        let bytes = bytes.unwrap_or(if expression.loads > 0 { Bytes::ALL } else { Bytes::new(0, size) });
        let base = variable.map_or(Some(Expression::new(expression.base)), |variable| match variable.slot {
            Some(slot) => Expression::of(&self.function, slot)?.load(0),
            None => Expression::of(&self.function, variable.value?),
        });
        let fits = expression.loads > 0 && size == 8 || expression.loads == 0 && bytes.size() <= size;
        (bytes, base.and_then(|base| expression.on(base)).filter(|_| fits))
    }
}

impl Resolver<'_> {
    fn apply(
        &mut self,
        draft: &Draft,
        remark: Remark,
        (block, before): (Block, usize),
        position: Position,
    ) -> Result<()> {
        match remark {
            Remark::Scope(instance) => {
                let scope = self.scope(instance)?;
                self.scopes.enter(position, scope);
            }
            Remark::Call(number, instance) => {
                let scope = self.scope(instance)?;
                if let Some((_, first)) = self.calls.insert(number, (scope, position)) {
                    return Err(invalid(format!("two inlined calls have the number {number}"))
                        .at(position)
                        .label(first, "the first is here"));
                }
            }
            Remark::Variable(instance, place) => {
                let (local, (bytes, expression)) = (self.local(instance)?, draft.locate(place));
                let expression = expression.filter(|it| !matches!(it.base, Base::Value(_)));
                let help = "use a whole temporary, or memory at an `l` through at most two loads";
                self.scopes.declare(
                    local,
                    bytes,
                    expression.ok_or_else(|| invalid("a variable cannot stay in this place").help(help))?,
                );
            }
            Remark::Value(instance, place) => {
                let local = self.local(instance)?;
                let (bytes, expression) = place.map_or((Bytes::ALL, None), |place| draft.locate(place));
                self.scopes.assign(block, before as u32, local, bytes, expression);
            }
        }
        Ok(())
    }

    fn local(&mut self, variable: Instance) -> Result<(ScopeId, EntryId)> {
        let entry = &self.entries[variable.entry];
        match entry.parent.filter(|&parent| entry.is_variable() && self.entries[parent].is_scope()) {
            Some(parent) => Ok((self.scope(Instance { entry: parent, ..variable })?, variable.entry)),
            None => Err(invalid("expected a variable or a parameter of a subprogram or a lexical block")),
        }
    }

    fn scope(&mut self, instance @ Instance { entry, call }: Instance) -> Result<ScopeId> {
        let scope = match (self.entries[entry].tag, self.entries[entry].parent, call) {
            (gimli::DW_TAG_lexical_block, Some(parent), _) => {
                let parent = self.scope(Instance { entry: parent, ..instance })?;
                self.scopes.block(parent, entry)
            }
            (gimli::DW_TAG_subprogram, _, None) if entry == self.scopes.entry(ScopeId::ROOT) => Some(ScopeId::ROOT),
            (gimli::DW_TAG_subprogram, _, None) => {
                let help = "for code that was inlined, say which call it came from";
                return Err(invalid("a function can belong to only one subprogram").help(help));
            }
            (gimli::DW_TAG_subprogram, _, Some(number)) => {
                let &(parent, origin) = self
                    .calls
                    .get(&number)
                    .ok_or_else(|| invalid(format!("no earlier inlined call has the number {number}")))?;
                *self
                    .inlined
                    .entry((number, entry))
                    .or_insert_with(|| self.scopes.inlined(parent, entry, CallSite::Origin(origin)))
            }
            _ => return Err(invalid("expected a subprogram or a lexical block")),
        };
        scope.ok_or_else(|| Diagnostic::new(ErrorKind::Limit, format!("scopes nest at most {MOST_DEPTH} deep")))
    }
}

fn invalid(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}
