//! Copies a callee's body into its caller, and does there what the calling convention would have done.

use super::arguments::DEPTH;
use super::site::{Returns, Site, either_has};
use crate::base::{IndexVec, Position};
use crate::ir::debug::{Base, Expression};
use crate::ir::{
    AbiType, Attribute, Block, Edge, Function, Inst, List, Module, SlotId, Terminator, Type, UnaryOp, Value, Values,
};
use crate::opt::debug::Inlined;
use crate::opt::edit::{evaluated, taken_edge};

struct Graft<'a> {
    caller: &'a mut Function,
    callee: &'a Function,
    module: &'a Module,
    site: &'a Site,
    /// The call's, which hold for each call in the body.
    roots: &'a [Value],
    /// The body's ordinary calls must not become tail calls.
    keeps_frame: bool,
    has_constants: bool,
    values: IndexVec<Value, Option<Value>>,
    blocks: IndexVec<Block, Option<Block>>,
    slots: IndexVec<SlotId, Option<SlotId>>,
    /// The callee's blocks that have a copy, which is still empty.
    pending: Vec<Block>,
    /// Where the caller finds an aggregate result.
    result_room: Option<Value>,
    returns: Returns,
    locations: Inlined,
}

pub fn graft(caller: &mut Function, module: &Module, callee: &Function, site: &Site) -> Returns {
    let Site { call, block, .. } = *site;
    let (position, operands) = (caller.position_of(call), Values::from_slice(&caller[caller[call].list()]));
    let (args, roots) = operands.split_at(callee.signature.params.len());
    let keeps_frame = either_has(caller, call, callee, Attribute::NoTail);
    let mut graft = Graft {
        locations: Inlined::new(caller, position),
        has_constants: args.iter().any(|&arg| caller.as_constant(arg).is_some()),
        caller,
        callee,
        module,
        site,
        roots,
        keeps_frame,
        values: IndexVec::filled(None, callee.value_count()),
        blocks: IndexVec::filled(None, callee.blocks.len()),
        slots: IndexVec::filled(None, callee.slots.len()),
        pending: Vec::new(),
        result_room: None,
        returns: Returns::new(),
    };
    graft.result_room = callee.signature.results.first().and_then(|&ty| graft.room_for(ty));
    for ((&param, &ty), arg) in
        callee[Block::ENTRY].params.iter().zip(&callee.signature.params).zip(args.iter().copied())
    {
        let room = graft.room_for(ty);
        graft.values[param] = Some(graft.send(block, ty, arg, room, position));
    }
    graft.copy_block(Block::ENTRY, block);
    // Every path to a block passes through its dominators, so any search finds a definition before its uses.
    while let Some(original) = graft.pending.pop() {
        graft.copy_block(original, graft.blocks[original].expect("a pending block has a copy"));
    }
    graft.locations.finish(graft.caller, callee, |caller, base| match base {
        Base::Value(value) => Expression::of(caller, graft.values[value]?),
        Base::Slot(slot) => Some(Expression::new(Base::Slot(graft.slots[slot]?))),
        _ => Some(Expression::new(base)),
    });
    graft.returns
}

impl Graft<'_> {
    fn room_for(&mut self, ty: AbiType) -> Option<Value> {
        let AbiType::Aggregate(id) = ty else { return None };
        let aggregate = &self.module.aggregates[id];
        Some(self.caller.add_slot(aggregate.size as u32, aggregate.align))
    }

    /// What the receiver of an argument or a result gets. An aggregate is copied to `room`.
    fn send(&mut self, block: Block, ty: AbiType, value: Value, room: Option<Value>, position: Position) -> Value {
        match (ty, room) {
            (AbiType::Narrow(cell, extension), _) => {
                let op = UnaryOp::extend(cell, extension).expect("a narrow type is an integer");
                self.caller.append(block, Inst::Unary { op, ty: Type::I32, arg: value }, position)
            }
            (AbiType::Aggregate(id), Some(to)) => {
                self.caller.append(
                    block,
                    Inst::Blit { from: value, to, size: self.module.aggregates[id].size as u32 },
                    position,
                );
                to
            }
            _ => value,
        }
    }

    fn copy_block(&mut self, original: Block, mut block: Block) {
        let (data, ending_call) = (&self.callee[original], self.callee.ending_call(original));
        let stays_tail_call = self.site.is_tail_call && data.terminator == Terminator::TailCall;
        self.caller[block].insts.reserve(data.insts.len());
        for &value in &data.insts {
            let has_own_exit =
                ending_call == Some(value) && (stays_tail_call || data.terminator != Terminator::TailCall);
            let mut inst = self.callee[value];
            inst.map_own_operands(|operand| self.value(operand));
            if inst.list_mut().is_some() {
                inst = self.copy_tables(inst, has_own_exit && stays_tail_call);
            }
            let position = self.position(self.callee.position_of(value));
            let copy = self.caller.append(block, inst, position);
            self.values[value] = Some(copy);
            if let Inst::Call { signature, .. } = inst
                && !has_own_exit
                && !self.caller[signature].has(Attribute::NoUnwind)
            {
                block = self.add_unwind_edge(block, copy);
            }
        }
        let position = self.position(data.position);
        let selector = data.terminator.selector().map(|selector| self.value(selector));
        // What constant arguments make unreachable is not copied.
        let known = selector.filter(|_| self.has_constants).and_then(|it| evaluated(self.caller, it, &|it| it, DEPTH));
        let mut terminator = match known {
            Some(bits) => Terminator::Jump(data.terminator.edges()[taken_edge(&data.terminator, bits)]),
            None => data.terminator.clone(),
        };
        for edge in terminator.edges_mut() {
            *edge = Edge { block: self.block(edge.block), args: self.list(edge.args) };
        }
        match &mut terminator {
            Terminator::Branch { condition, .. } => *condition = selector.expect("a branch has one"),
            Terminator::Switch(switch) => switch.value = selector.expect("a switch has one"),
            &mut Terminator::Return(results) => {
                let results: Values = self.callee[results].iter().map(|&result| self.value(result)).collect();
                return self.return_to_caller(block, &results, position);
            }
            Terminator::TailCall if !stays_tail_call => {
                let call = self.value(ending_call.expect("a tail call ends its block"));
                let results = self.caller.append_results(block, call);
                return self.return_to_caller(block, &results, position);
            }
            Terminator::Resume(list) => {
                *list = self.list(*list);
                if let Some(handler) = &self.site.handler {
                    self.caller.truncate_list(*list, 2);
                    terminator = Terminator::Jump(Edge { block: handler.block, args: *list });
                }
            }
            _ => {}
        }
        (self.caller[block].terminator, self.caller[block].position) = (terminator, position);
    }

    /// Each of the callee's positions must go through this, since it may name one of the callee's interned locations.
    #[inline]
    fn position(&mut self, original: Position) -> Position {
        self.locations.position(self.caller, self.callee, original)
    }

    /// Gives an instruction the caller's own copies of its list, and of what else it names in the callee's tables.
    fn copy_tables(&mut self, mut inst: Inst, is_tail_call: bool) -> Inst {
        let mut listed: Values = self.callee[inst.list()].iter().map(|&item| self.value(item)).collect();
        match (&mut inst, &self.site.handler) {
            (Inst::Call { signature, .. }, _) => {
                let mut copy = self.callee[*signature].clone();
                copy.roots += self.roots.len() as u32;
                if self.keeps_frame && !is_tail_call {
                    copy.attributes.set(Attribute::NoTail, true);
                }
                listed.extend_from_slice(self.roots);
                *signature = self.caller.add_signature(copy);
            }
            (Inst::Assembly { assembly, .. }, _) => {
                *assembly = self.caller.add_assembly(self.callee[*assembly].clone())
            }
            // The personality must stop for what either function would.
            (Inst::LandingPad { is_cleanup, .. }, Some(handler)) => {
                *is_cleanup |= handler.is_cleanup || listed.is_empty() || handler.clauses.is_empty();
                listed.extend_from_slice(&handler.clauses);
            }
            _ => {}
        }
        inst.list_mut().into_iter().for_each(|list| *list = self.caller.add_list(&listed));
        inst
    }

    /// Lets the call at the end of `block` unwind to the site's handler, if it has one. Gives the block that goes on.
    fn add_unwind_edge(&mut self, block: Block, call: Value) -> Block {
        let Some(handler) = &self.site.handler else { return block };
        let (position, caller) = (self.caller.position_of(call), &mut *self.caller);
        let [next, landing] = [(); 2].map(|()| caller.add_block());
        let pad = Inst::LandingPad { clauses: caller.add_list(&handler.clauses), is_cleanup: handler.is_cleanup };
        let pad = caller.append(landing, pad, position);
        let caught = caller.append_results(landing, pad);
        caller[landing].terminator = Terminator::Jump(Edge { block: handler.block, args: caller.add_list(&caught) });
        caller[block].terminator = Terminator::Invoke([next, landing].map(Edge::to));
        (caller[block].position, caller[landing].position) = (position, position);
        next
    }

    fn return_to_caller(&mut self, block: Block, results: &[Value], position: Position) {
        let mut args = Values::new();
        for (index, &ty) in self.callee.signature.results.iter().enumerate() {
            args.push(match results.get(index) {
                Some(&result) => self.send(block, ty, result, self.result_room, position),
                None => self.result_room.unwrap_or_else(|| self.caller.constant(ty.ty(), 0)),
            });
        }
        self.caller[block].position = position;
        self.returns.push((block, args));
    }

    fn block(&mut self, original: Block) -> Block {
        *self.blocks[original].get_or_insert_with(|| {
            let block = self.caller.add_block();
            for &param in &self.callee[original].params {
                self.values[param] = Some(self.caller.add_param(block, self.callee.type_of(param)));
            }
            self.pending.push(original);
            block
        })
    }

    #[inline]
    fn list(&mut self, list: List) -> List {
        if list == List::EMPTY {
            return list;
        }
        let copy = self.caller.add_list(&self.callee[list]);
        for (index, &item) in self.callee[list].iter().enumerate() {
            self.caller[copy][index] = self.value(item);
        }
        copy
    }

    #[inline]
    fn value(&mut self, original: Value) -> Value {
        self.values[original].unwrap_or_else(|| self.copy_leaf(original))
    }

    fn copy_leaf(&mut self, original: Value) -> Value {
        *self.values[original].get_or_insert_with(|| {
            let mut leaf = self.callee[original];
            if let Some(bits) = self.callee.as_wide(original) {
                return self.caller.wide_constant(self.callee.type_of(original), bits);
            }
            if let Inst::SlotAddress { slot, .. } = &mut leaf {
                *slot = *self.slots[*slot].get_or_insert_with(|| self.caller.slots.push(self.callee.slots[*slot]));
            }
            self.caller.leaf(leaf)
        })
    }
}
