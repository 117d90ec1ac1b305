//! Copies a callee's body into its caller, and does there what the calling convention would have done.

use crate::base::{IndexVec, Position};
use crate::ir::debug::{Base, Expression};
use crate::ir::{AbiType, Block, Edge, Function, Inst, List, Module, SlotId, Terminator, Type, UnaryOp, Value, Values};
use crate::opt::debug::Inlined;

struct Graft<'a> {
    caller: &'a mut Function,
    callee: &'a Function,
    module: &'a Module,
    values: IndexVec<Value, Option<Value>>,
    blocks: IndexVec<Block, Option<Block>>,
    slots: IndexVec<SlotId, Option<SlotId>>,
    /// The callee's blocks that have a copy, which is still empty.
    pending: Vec<Block>,
    /// Where the caller finds an aggregate result.
    result_room: Option<Value>,
    locations: Inlined,
}

/// Continues `block` with the body, which returns to `rest`. Gives the values of the call's results.
pub fn graft(
    caller: &mut Function,
    module: &Module,
    callee: &Function,
    call: Value,
    block: Block,
    rest: Block,
) -> Values {
    let (position, args) = (caller.position_of(call), Values::from_slice(&caller[caller[call].list()]));
    let results = callee.signature.results.iter().map(|result| caller.add_param(rest, result.ty())).collect();
    let mut graft = Graft {
        locations: Inlined::new(caller, position),
        caller,
        callee,
        module,
        values: IndexVec::filled(None, callee.value_count()),
        blocks: IndexVec::filled(None, callee.blocks.len()),
        slots: IndexVec::filled(None, callee.slots.len()),
        pending: Vec::new(),
        result_room: None,
    };
    graft.result_room = callee.signature.results.first().and_then(|&ty| graft.room_for(ty));
    for ((&param, &ty), arg) in callee[Block::ENTRY].params.iter().zip(&callee.signature.params).zip(args) {
        let room = graft.room_for(ty);
        graft.values[param] = Some(graft.send(block, ty, arg, room, position));
    }
    graft.copy_block(Block::ENTRY, block, rest);
    // Every path to a block passes through its dominators, so any search finds a definition before its uses.
    while let Some(original) = graft.pending.pop() {
        graft.copy_block(original, graft.blocks[original].expect("a pending block has a copy"), rest);
    }
    graft.locations.finish(graft.caller, callee, |caller, base| match base {
        Base::Value(value) => Expression::of(caller, graft.values[value]?),
        Base::Slot(slot) => Some(Expression::new(Base::Slot(graft.slots[slot]?))),
        _ => Some(Expression::new(base)),
    });
    results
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

    fn copy_block(&mut self, original: Block, block: Block, rest: Block) {
        let data = &self.callee[original];
        self.caller[block].insts.reserve(data.insts.len());
        for &value in &data.insts {
            let mut inst = self.callee[value];
            inst.map_own_operands(|operand| self.value(operand));
            if let Inst::Call { args, .. } | Inst::Syscall { args, .. } = &mut inst {
                *args = self.list(*args);
            }
            if let Inst::Call { signature, .. } = &mut inst {
                *signature = self.caller.add_signature(self.callee[*signature].clone());
            }
            let position = self.position(self.callee.position_of(value));
            self.values[value] = Some(self.caller.append(block, inst, position));
        }
        let position = self.position(data.position);
        let mut terminator = data.terminator.clone();
        for edge in terminator.edges_mut() {
            *edge = Edge { block: self.block(edge.block), args: self.list(edge.args) };
        }
        match &mut terminator {
            Terminator::Branch { condition, .. } => *condition = self.value(*condition),
            Terminator::Switch(switch) => switch.value = self.value(switch.value),
            &mut Terminator::Return(results) => {
                terminator = Terminator::Jump(Edge { block: rest, args: self.results(block, results, position) });
            }
            _ => {}
        }
        (self.caller[block].terminator, self.caller[block].position) = (terminator, position);
    }

    /// Each of the callee's positions must go through this, since it may name one of the callee's interned locations.
    fn position(&mut self, original: Position) -> Position {
        self.locations.position(self.caller, self.callee, original)
    }

    fn results(&mut self, block: Block, results: List, position: Position) -> List {
        let mut args = Values::new();
        for (index, &ty) in self.callee.signature.results.iter().enumerate() {
            args.push(match self.callee[results].get(index) {
                Some(&result) => {
                    let result = self.value(result);
                    self.send(block, ty, result, self.result_room, position)
                }
                None => self.result_room.unwrap_or_else(|| self.caller.constant(ty.ty(), 0)),
            });
        }
        self.caller.add_list(&args)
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

    fn list(&mut self, list: List) -> List {
        let items: Values = self.callee[list].iter().map(|&item| self.value(item)).collect();
        self.caller.add_list(&items)
    }

    fn value(&mut self, original: Value) -> Value {
        *self.values[original].get_or_insert_with(|| {
            let mut leaf = self.callee[original];
            if let Inst::SlotAddress { slot, .. } = &mut leaf {
                *slot = *self.slots[*slot].get_or_insert_with(|| self.caller.slots.push(self.callee.slots[*slot]));
            }
            self.caller.leaf(leaf)
        })
    }
}
