//! Joins the edges into a loop in one block before it. The other loop passes take only loops with one way in.

use crate::analysis::Predecessor;
use crate::ir::{Block, Edge, Function, Terminator, Value, Values};
use crate::opt::context::{Change, Context};
use crate::opt::debug;

pub fn run(function: &mut Function, context: &mut Context) -> Change {
    let Some((cfg, _, loops)) = context.analyses.loops(function) else { return Change::Nothing };
    let mut change = Change::Nothing;
    for id in loops.ids() {
        // A loop with several edges back is mostly an interpreter's, which those passes do not help.
        if let [entries @ .., _] = cfg.predecessors(loops[id].header)
            && entries.len() > 1
            && !entries.iter().any(|entry| loops.contains(id, entry.block))
        {
            join(function, loops[id].header, entries);
            change = Change::Flow;
        }
    }
    change
}

fn join(function: &mut Function, header: Block, entries: &[Predecessor]) {
    let (block, mut args, mut differing) = (function.add_block(), Values::new(), Vec::new());
    for index in 0..function[header].params.len() {
        let passed = |entry: &Predecessor| function[entry.edge(function).args][index];
        let first = passed(&entries[0]);
        if entries.iter().all(|entry| passed(entry) == first) {
            args.push(first);
        } else {
            args.push(function.add_param(block, function.type_of(first)));
            differing.push(index);
        }
    }
    for entry in entries {
        let own: Vec<Value> = differing.iter().map(|&index| function[entry.edge(function).args][index]).collect();
        *entry.edge_mut(function) = Edge { block, args: function.add_list(&own) };
    }
    function[block].terminator = Terminator::Jump(Edge { block: header, args: function.add_list(&args) });
    function[block].position = debug::without_values(function, function.position_at(header, 0));
}
