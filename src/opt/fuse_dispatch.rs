//! Makes a switch on an entry of a constant table into a switch on the entry's index.
//!
//! That is how an interpreter's `goto *labels[opcode]` arrives. Its dispatch then takes one load instead of two.

use super::constant_data::Constant;
use super::context::{Change, Context};
use super::edit::copy_edge;
use super::program::Program;
use crate::analysis::Cfg;
use crate::base::Budget;
use crate::ir::{
    BinaryOp, Block, Cell, Edge, Function, Inst, Ordering, Switch, SymbolId, Terminator, Type, UnaryOp, Value,
};

const MOST_ENTRIES: Budget<u64> = Budget::new(1024, 1..=10_000);

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let cfg = context.analyses.cfg(function);
    // The analyses do not know the new edges, and an interpreter has one dispatch.
    let mut blocks = cfg.order().iter();
    Change::Flow.when(blocks.any(|&block| fuse(function, context.program, cfg, block).is_some()))
}

fn fuse(function: &mut Function, program: &Program, cfg: &Cfg, block: Block) -> Option<()> {
    let Terminator::Switch(switch) = &function[block].terminator else { return None };
    let default = switch.edges[switch.keys.len()];
    // Nothing then says what an index outside the table does.
    if !function[default.block].insts.is_empty() || function[default.block].terminator != Terminator::Unreachable {
        return None;
    }
    let place =
        function[block].params.iter().position(|&param| param == switch.value).filter(|_| block != Block::ENTRY);
    let body = &*function;
    let passed = |place: usize| cfg.predecessors(block).iter().map(move |from| body[from.edge(body).args][place]);
    let loads: Vec<Value> = match place {
        Some(place) => passed(place).collect(),
        None => vec![switch.value],
    };
    let (table, _) = as_entry(function, loads[0])?;
    let index_in_table = |&load: &Value| as_entry(function, load).filter(|it| it.0 == table).map(|it| it.1);
    let mut indices: Vec<Value> = loads.iter().map(index_in_table).collect::<Option<_>>()?;
    let data = program.facts.constant_data.get(program.module, table)?;
    let count = Some(data.size() / 8).filter(|count| (1..=MOST_ENTRIES.get()).contains(count))?;
    let edge_for = |index: u64| match program.facts.constant_data.read(data, 8 * index as i64, Cell::I64)? {
        Constant::Bits(key) => Some(switch.edges[switch.edge_index(key.low())]),
        Constant::Leaf(_) => None,
    };
    let edges: Vec<_> = (0..count).map(edge_for).chain([Some(default)]).collect::<Option<_>>()?;

    let narrow = |&index: &Value| match function[index] {
        Inst::Unary { op: UnaryOp::ZeroExtend32 | UnaryOp::SignExtend32, arg, .. } => Some(arg),
        _ => None,
    };
    indices = indices.iter().map(narrow).collect::<Option<_>>().unwrap_or(indices);
    let ty = function.type_of(indices[0]);
    let has_indices = |&place: &usize| passed(place).eq(indices.iter().copied());
    let value = match (place, place.and_then(|_| (0..function[block].params.len()).find(has_indices))) {
        (None, _) => indices[0],
        (_, Some(place)) => function[block].params[place],
        _ => return add_index_param(function, cfg, block, &indices, edges),
    };
    set_switch(function, block, ty, value, edges);
    Some(())
}

fn add_index_param(
    function: &mut Function,
    cfg: &Cfg,
    block: Block,
    indices: &[Value],
    edges: Vec<Edge>,
) -> Option<()> {
    // An edge from the block to itself would be copied without its new argument.
    edges.iter().all(|edge| edge.block != block).then_some(())?;
    for (from, &index) in cfg.predecessors(block).iter().zip(indices) {
        let args = [&function[from.edge(function).args], &[index][..]].concat();
        from.edge_mut(function).args = function.add_list(&args);
    }
    let ty = function.type_of(indices[0]);
    let value = function.add_param(block, ty);
    set_switch(function, block, ty, value, edges);
    Some(())
}

fn set_switch(function: &mut Function, block: Block, ty: Type, value: Value, mut edges: Vec<Edge>) {
    edges.iter_mut().for_each(|edge| *edge = copy_edge(function, *edge));
    let keys = (0..edges.len() as u64 - 1).collect();
    function[block].terminator = Terminator::Switch(Box::new(Switch::new(ty, value, keys, edges)));
}

/// A load as a table of 64-bit entries and an index.
fn as_entry(function: &Function, load: Value) -> Option<(SymbolId, Value)> {
    let Inst::Load { cell: Cell::I64, ordering: Ordering::Plain, address, offset: 0, .. } = function[load] else {
        return None;
    };
    let Inst::Binary { op: BinaryOp::Add, lhs: table, rhs: distance, .. } = function[address] else { return None };
    let Inst::Binary { op: BinaryOp::ShiftLeft, lhs: index, rhs, .. } = function[distance] else { return None };
    (function.as_constant(rhs) == Some(3)).then_some((function.as_symbol(table)?, index))
}
