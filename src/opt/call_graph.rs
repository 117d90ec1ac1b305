//! Who calls whom: the order in which to inline, and what is left unneeded afterwards.

use rustc_hash::FxHashSet;

use super::program::{Facts, direct_callee};
use crate::analysis::Cfg;
use crate::base::{BitSet, IndexVec, Lists, parallel};
use crate::ir::{self, Binding, Definition, Inst, Module, Section, SymbolId, Value};

#[derive(Clone, Default)]
struct Node {
    is_function: bool,
    size: usize,
    callees: Vec<SymbolId>,
    calls: u32,
    /// Calls included.
    mentions: u32,
}

pub struct CallGraph {
    nodes: IndexVec<SymbolId, Node>,
    threads: usize,
}

impl CallGraph {
    pub fn new(module: &Module, threads: usize) -> Self {
        let surveys = parallel::map(threads, module.symbols.iter(), Cfg::default, |cfg, symbol| {
            let (mentioned, mut node) = (mentions(&symbol.definition, cfg), Node::default());
            if let Some(function) = symbol.function() {
                let insts = cfg.order().iter().flat_map(|&block| &function[block].insts).inspect(|_| node.size += 1);
                node.callees = insts.filter_map(|&inst| direct_callee(function, inst)).collect();
                node.is_function = true;
            }
            (mentioned, node)
        });
        let (mentioned, nodes): (Vec<_>, Vec<_>) = surveys.into_iter().unzip();
        let mut nodes = IndexVec::<SymbolId, Node>::from(nodes);
        mentioned.iter().flatten().for_each(|&id| nodes[id].mentions += 1);
        for id in nodes.indices() {
            for index in 0..nodes[id].callees.len() {
                let callee = nodes[id].callees[index];
                nodes[callee].calls += 1;
            }
        }
        Self { nodes, threads }
    }

    /// The local functions whose only mention is a call.
    pub fn with_one_caller(&self, module: &Module) -> impl Iterator<Item = SymbolId> {
        let once = self.nodes.entries().filter(|(_, node)| (node.calls, node.mentions) == (1, 1));
        once.map(|(id, _)| id).filter(|&id| module.symbols[id].binding == Binding::Local)
    }

    /// The functions that lie on a cycle of calls, or on the way from one to another.
    pub fn recursive(&self) -> impl Iterator<Item = SymbolId> {
        // What is left once the functions without callers, and those without callees, have been taken away in turn.
        let mut callers: Lists<SymbolId, SymbolId> = Lists::new(self.nodes.len());
        self.nodes.entries().for_each(|(id, node)| node.callees.iter().for_each(|&callee| callers.push(callee, id)));
        let mut left: IndexVec<SymbolId, [u32; 2]> =
            self.nodes.iter().map(|node| [node.calls, node.callees.len() as u32]).collect();
        let mut pending: Vec<SymbolId> = left.indices().filter(|&id| left[id].contains(&0)).collect();
        while let Some(id) = pending.pop() {
            let callees = self.nodes[id].callees.iter().map(|&callee| (callee, 0));
            for (other, side) in callees.chain(callers.get(id).map(|caller| (caller, 1))) {
                if !left[other].contains(&0) {
                    left[other][side] -= 1;
                    pending.extend((left[other][side] == 0).then_some(other));
                }
            }
        }
        left.indices().filter(move |&id| !left[id].contains(&0))
    }

    /// The functions in groups, each after the groups that it calls. In a cycle, one call is ignored.
    ///
    /// Those with more than `most` instructions make the last group. Spread over the others, each would leave threads idle.
    pub fn generations(&self, most: usize) -> Vec<Vec<SymbolId>> {
        let mut generations: Vec<Vec<SymbolId>> = Vec::new();
        let mut placed: IndexVec<SymbolId, Option<usize>> = IndexVec::filled(None, self.nodes.len());
        let mut seen = BitSet::new(self.nodes.len());
        let mut is_new = |id: SymbolId| self.nodes[id].is_function && self.nodes[id].size <= most && seen.insert(id);
        let mut path = Vec::new();
        for root in self.nodes.indices() {
            path.extend(is_new(root).then(|| (root, self.nodes[root].callees.iter())));
            while let Some((id, callees)) = path.last_mut() {
                if let Some(&callee) = callees.find(|&&callee| is_new(callee)) {
                    path.push((callee, self.nodes[callee].callees.iter()));
                    continue;
                }
                let latest = self.nodes[*id].callees.iter().filter_map(|&callee| placed[callee]).max();
                let generation = latest.map_or(0, |latest| latest + 1);
                generations.resize_with(generations.len().max(generation + 1), Vec::new);
                generations[generation].push(*id);
                placed[*id] = Some(generation);
                path.pop();
            }
        }
        generations.push(self.nodes.indices().filter(|&id| self.nodes[id].size > most).collect());
        generations
    }

    /// Takes their definitions from the functions that have moved into their one caller, among `callers`. In a chain of
    /// such functions each holds the next ones, so keeping them all would multiply the program.
    pub fn drop_inlined(&self, module: &mut Module, facts: &Facts, callers: &[SymbolId]) {
        let mut cfg = Cfg::default();
        for &caller in callers {
            let could_move = |&id: &SymbolId| facts.symbols[id].has_one_caller && facts.symbols[id].summary.is_some();
            let mut moved: FxHashSet<SymbolId> =
                self.nodes[caller].callees.iter().copied().filter(could_move).collect();
            if !moved.is_empty() {
                visit_mentions(&module.symbols[caller].definition, &mut cfg, |id| _ = moved.remove(&id));
            }
            for id in moved.into_iter().filter(|&id| id != caller) {
                let symbol = &mut module.symbols[id];
                if !symbol.section.as_ref().is_some_and(Section::keeps_contents) {
                    symbol.definition = Definition::Undefined;
                }
            }
        }
    }

    /// Takes their definitions from the local functions that were mentioned and no longer can be reached.
    pub fn drop_unneeded(&self, module: &mut Module) {
        let is_root = |&id: &SymbolId| {
            let symbol = &module.symbols[id];
            let is_placed = symbol.section.as_ref().is_some_and(Section::keeps_contents);
            !self.nodes[id].is_function || self.nodes[id].mentions == 0 || symbol.binding != Binding::Local || is_placed
        };
        let mut pending: Vec<SymbolId> = module.symbols.indices().filter(is_root).collect();
        let mut needed = BitSet::new(module.symbols.len());
        pending.iter().for_each(|&id| _ = needed.insert(id));
        let mentioned = parallel::map(self.threads, module.symbols.iter(), Cfg::default, |cfg, symbol| {
            mentions(&symbol.definition, cfg)
        });
        while let Some(id) = pending.pop() {
            pending.extend(mentioned[id.index()].iter().filter(|&&id| needed.insert(id)));
        }
        for (_, symbol) in module.symbols.entries_mut().filter(|&(id, _)| !needed.contains(id)) {
            symbol.definition = Definition::Undefined;
        }
    }
}

fn mentions(definition: &Definition, cfg: &mut Cfg) -> Vec<SymbolId> {
    let mut mentioned = Vec::new();
    visit_mentions(definition, cfg, |id| mentioned.push(id));
    mentioned
}

/// Visits a symbol for each operand or item that names it. For a function, it leaves `cfg` computed.
fn visit_mentions(definition: &Definition, cfg: &mut Cfg, mut visit: impl FnMut(SymbolId)) {
    let Definition::Function(function) = definition else { return ir::merge::visit_references(definition, visit) };
    let mut note = |operand: Value| {
        if let Inst::Address { symbol, .. } = function[operand] {
            visit(symbol);
        }
    };
    function.handlers().for_each(&mut note);
    cfg.compute(function);
    for &block in cfg.order() {
        function[block].insts.iter().for_each(|&inst| function.for_each_operand(inst, &mut note));
        function.for_each_terminator_operand(block, &mut note);
    }
}
