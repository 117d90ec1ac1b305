//! Calls, and what comes with them: roots, unwind edges and landing pads.
//!
//! Each edge of an invoke gets a block of its own, which reloads the roots and takes the results or the exception. The
//! frontend's landing pad is thus an ordinary block, which any number of calls can share.

use rustc_hash::FxHashMap;

use super::errors::invalid;
use super::{Draft, Label, Names, Operand, Statement};
use crate::base::{Position, Result};
use crate::ir::{Attribute, Cell, Extension, Inst, List, Ordering, Signature, Terminator, Type, UnaryOp, Values};

pub struct Call<'a> {
    pub callee: Operand,
    pub args: &'a [Operand],
    pub signature: Signature,
    pub roots: &'a [Root],
    /// A variable for each of the signature's results. A tail call has none.
    pub results: &'a [(Operand, Type)],
    pub exit: Exit,
    pub position: Position,
}

/// What a collector may read and change during a call.
#[derive(Clone, Copy)]
pub enum Root {
    /// An `I64` variable, for which [`Draft::read`] is not called. The call assigns it.
    Variable(Operand),
    /// Each word of a slot.
    Slot(Operand),
}

/// Where control goes after a call.
#[derive(Clone, Copy)]
pub enum Exit {
    Next,
    Invoke { normal: Label, unwind: Label },
    Tail,
}

#[derive(Default)]
pub(super) struct Calls {
    root_slots: FxHashMap<Operand, Operand>,
    /// The variables that hold the exception and the selector on the way to a landing pad.
    caught: Option<[Operand; 2]>,
    /// What the `landingpad` in each block says, and where.
    pads: FxHashMap<Label, (List, bool, Position)>,
    /// For each invoke, the statement that stands in for the `landingpad` of this block.
    landings: Vec<(usize, Label)>,
    /// The block that lies on each edge of an invoke.
    detours: FxHashMap<(Label, Label), Label>,
}

impl Draft {
    /// Whether it has an invoke or a landing pad.
    pub(super) fn catches(&self) -> bool {
        self.calls.caught.is_some()
    }

    pub fn has_statements(&self) -> bool {
        !self.tables.statements.is_empty()
    }

    pub fn call(&mut self, call: Call) -> Result<()> {
        let Call { callee, args, mut signature, roots, results, exit, position } = call;
        signature.roots = roots.len() as u32;
        self.check_call(&signature, exit).map_err(|message| invalid(message.into()).at(position))?;
        let args = if roots.is_empty() { self.add_list(args) } else { self.add_roots(args, roots, position) };
        let ty = signature.results.first().map(|ty| ty.ty());
        let inst = Inst::Call { ty, callee, args, signature: self.add_signature(signature) };
        if let (Exit::Next, [], [] | [_]) = (exit, roots, results) {
            self.push(inst, results.first().copied(), position);
            return Ok(());
        }
        let of = self.add_variable();
        self.push(inst, ty.map(|ty| (of, ty)), position);
        let receive = |draft: &mut Self| {
            draft.reload(roots, position);
            draft.assign_results(of, results, position);
        };
        match exit {
            Exit::Next => receive(self),
            Exit::Tail => self.terminate(Terminator::TailCall, position),
            Exit::Invoke { normal, unwind } => {
                let (from, ways) = (self.tables.blocks[self.current].label, [self.add_label(), self.add_label()]);
                self.terminate(Terminator::Invoke(ways.map(Label::edge)), position);
                self.detour(from, ways[0], normal, position, receive);
                self.detour(from, ways[1], unwind, position, |draft| {
                    draft.calls.landings.push((draft.tables.statements.len(), unwind));
                    let [exception, selector] = draft.caught();
                    let pad = Inst::LandingPad { clauses: List::EMPTY, is_cleanup: false };
                    draft.push_results(pad, &[(exception, Type::I64), (selector, Type::I32)], position);
                    draft.reload(roots, position);
                });
            }
        }
        Ok(())
    }

    #[inline]
    fn check_call(&self, call: &Signature, exit: Exit) -> std::result::Result<(), &'static str> {
        match exit {
            _ if call.roots > 0 && self.function.personality.is_some() => {
                Err("a function with a personality cannot have roots")
            }
            Exit::Tail => self.function.signature.tail_call_obstacle(call).map_or(Ok(()), Err),
            _ if call.has(Attribute::Forward) => Err("only a tail call can forward `...`"),
            Exit::Invoke { normal, unwind } if normal == unwind => Err("a call cannot return to its landing pad"),
            _ => Ok(()),
        }
    }

    /// Stores the variables among the roots, and gives the call's whole list.
    fn add_roots(&mut self, args: &[Operand], roots: &[Root], position: Position) -> List {
        let mut operands = Values::from_slice(args);
        for &root in roots {
            operands.push(match root {
                Root::Slot(slot) => slot,
                Root::Variable(variable) => {
                    let (address, value) = (self.root_slot(variable), self.read(variable));
                    let store = Inst::Store { cell: Cell::I64, ordering: Ordering::Plain, value, address, offset: 0 };
                    self.push(store, None, position);
                    address
                }
            });
        }
        self.add_list(&operands)
    }

    fn root_slot(&mut self, variable: Operand) -> Operand {
        if let Some(&slot) = self.calls.root_slots.get(&variable) {
            return slot;
        }
        let slot = self.slot(8, 8);
        *self.calls.root_slots.entry(variable).or_insert(slot)
    }

    fn reload(&mut self, roots: &[Root], position: Position) {
        for &root in roots {
            let Root::Variable(variable) = root else { continue };
            let (ty, extension, ordering) = (Type::I64, Extension::Zero, Ordering::Plain);
            let address = self.root_slot(variable);
            let load = Inst::Load { ty, cell: Cell::I64, extension, ordering, address, offset: 0 };
            self.push(load, Some((variable, ty)), position);
        }
    }

    /// Writes the block `way`, which stands for `from` in the phis of `to`.
    fn detour(&mut self, from: Label, way: Label, to: Label, position: Position, fill: impl FnOnce(&mut Self)) {
        self.place(way, position).expect("the label is new");
        self.tables.blocks[self.current].label = from;
        self.calls.detours.insert((from, to), way);
        fill(self);
        self.terminate(Terminator::Jump(to.edge()), position);
    }

    fn caught(&mut self) -> [Operand; 2] {
        let caught = self.calls.caught.unwrap_or_else(|| [self.add_variable(), self.add_variable()]);
        *self.calls.caught.insert(caught)
    }

    /// Makes the current block a landing pad, and assigns the exception and then the selector to as many `results` as
    /// there are. The clauses are leaves.
    pub fn landing_pad(
        &mut self,
        clauses: &[Operand],
        is_cleanup: bool,
        results: &[(Operand, Type)],
        position: Position,
    ) -> Result<()> {
        let leaf = |&clause: &Operand| self.tables.variables[clause].value.expect("a clause is a leaf");
        let clauses: Values = clauses.iter().map(leaf).collect();
        if !clauses.is_empty() && self.function.personality.is_none() {
            let error = invalid("a landing pad with clauses needs a function with a personality".into());
            return Err(error.at(position).help("without one, a landing pad stops every `rtl_throw`"));
        }
        let pad = (self.function.add_list(&clauses), is_cleanup, position);
        if let Some((.., first)) = self.calls.pads.insert(self.tables.blocks[self.current].label, pad) {
            return Err(invalid("a block has two landing pads".into()).at(position).label(first, "the first is here"));
        }
        for (variable, &result) in self.caught().into_iter().zip(results) {
            // It has a type even if nothing unwinds.
            self.tables.variables[variable].ty.get_or_insert(result.1);
            self.tables.variables[variable].is_reassigned = true;
            let arg = self.read(variable);
            self.push(Inst::Unary { op: UnaryOp::Copy, ty: result.1, arg }, Some(result), position);
        }
        Ok(())
    }

    /// Gives each unwind edge the clauses of its landing pad, and each phi the blocks that really lead to it.
    pub(super) fn connect_calls(&mut self, names: &dyn Names) -> Result<()> {
        if !self.catches() {
            return Ok(());
        }
        for &(index, label) in &self.calls.landings {
            let Statement { inst, position, .. } = &mut self.tables.statements[index];
            let Some(&(clauses, is_cleanup, _)) = self.calls.pads.get(&label) else {
                let error = invalid(format!("a call unwinds to `{}`, which has no `landingpad`", names.label(label)));
                return Err(error.at(*position));
            };
            *inst = Inst::LandingPad { clauses: self.function.copy_list(clauses), is_cleanup };
        }
        for (index, block) in self.tables.blocks.entries() {
            let first = self.tables.statements[block.statements.clone()].first();
            let is_landing = first.is_some_and(|it| matches!(it.inst, Inst::LandingPad { .. }));
            for edge in self.function[index].terminator.edges().iter().filter(|_| !is_landing) {
                let label = self.tables.blocks[edge.block].label;
                if let Some(&(.., pad)) =
                    self.calls.pads.get(&label).filter(|_| self.tables.labels[label] == Some(edge.block))
                {
                    let error = invalid(format!("only unwinding can lead to the landing pad `{}`", names.label(label)));
                    return Err(error.at(block.terminator_position).label(pad, "it is here"));
                }
            }
        }
        for phi in &self.tables.phis {
            let to = self.tables.blocks[phi.block].label;
            for input in &mut self.tables.phi_inputs[phi.inputs.clone()] {
                input.from = self.calls.detours.get(&(input.from, to)).copied().unwrap_or(input.from);
            }
        }
        Ok(())
    }
}
