//! Who calls whom: the order in which to inline, and what is left unneeded afterwards.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::program::{Facts, direct_callee};
use crate::base::{BitSet, Budget, IndexVec, Lists};
use crate::ir::{self, Binding, Block, Definition, Function, Inst, Module, Section, Symbol, SymbolId, Value};

/// A generation is filled up to at least this many instructions, or it would not be worth a second thread.
const LEAST_SHARE: Budget<usize> = Budget::new(2000, 0..=1 << 30);

/// What one definition names.
#[derive(Clone, Default)]
pub struct References {
    /// A function's number of instructions.
    size: Option<usize>,
    callees: Vec<SymbolId>,
    /// Once for each operand or item, and calls included.
    mentions: Vec<SymbolId>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u32,
    mentions: u32,
}

/// The pipeline tells it of each function that changes, while that is still in the cache.
#[derive(Default)]
pub struct CallGraph {
    nodes: IndexVec<SymbolId, References>,
    /// How often each symbol was named at the last [`Self::count`].
    counts: IndexVec<SymbolId, Counts>,
}

impl References {
    /// `blocks` are all that are reachable.
    pub fn of(function: &Function, blocks: &[Block]) -> Self {
        let (mut size, mut callees, mut mentions) = (0, Vec::new(), Vec::new());
        let mut note = |operand: Value| {
            if let Inst::Address { symbol, .. } = function[operand] {
                mentions.push(symbol);
            }
        };
        function.handlers().for_each(&mut note);
        for &block in blocks {
            size += function[block].insts.len();
            for &inst in &function[block].insts {
                function.for_each_operand(inst, &mut note);
                direct_callee(function, inst).inspect(|&callee| callees.push(callee));
            }
            function.for_each_terminator_operand(block, &mut note);
        }
        Self { size: Some(size), callees, mentions }
    }
}

impl CallGraph {
    /// It knows nothing yet of the functions.
    pub fn new(module: &Module) -> Self {
        let of_symbol = |symbol: &Symbol| {
            let mut references = References::default();
            if symbol.function().is_none() {
                ir::merge::visit_references(&symbol.definition, |id| references.mentions.push(id));
            }
            references
        };
        Self { nodes: module.symbols.iter().map(of_symbol).collect(), counts: IndexVec::new() }
    }

    /// Gives what the function named before.
    pub fn update(&mut self, id: SymbolId, references: References) -> References {
        std::mem::replace(&mut self.nodes[id], references)
    }

    pub fn count(&mut self) {
        self.counts.reset(Counts::default(), self.nodes.len());
        for node in self.nodes.iter() {
            node.callees.iter().for_each(|&id| self.counts[id].calls += 1);
            node.mentions.iter().for_each(|&id| self.counts[id].mentions += 1);
        }
    }

    pub fn calls(&self, id: SymbolId) -> u32 {
        self.counts[id].calls
    }

    pub fn callees(&self, id: SymbolId) -> &[SymbolId] {
        &self.nodes[id].callees
    }

    /// The local functions whose only mention is a call.
    pub fn with_one_caller(&self, module: &Module) -> impl Iterator<Item = SymbolId> {
        let once = self.counts.entries().filter(|(_, counts)| (counts.calls, counts.mentions) == (1, 1));
        once.map(|(id, _)| id).filter(|&id| module.symbols[id].binding == Binding::Local)
    }

    /// The functions that lie on a cycle of calls, or on the way from one to another.
    pub fn recursive(&self) -> impl Iterator<Item = SymbolId> {
        // What is left once the functions without callers, and those without callees, have been taken away in turn.
        let mut callers: Lists<SymbolId, SymbolId> = Lists::new(self.nodes.len());
        self.nodes.entries().for_each(|(id, node)| node.callees.iter().for_each(|&callee| callers.push(callee, id)));
        let mut left: IndexVec<SymbolId, [u32; 2]> =
            self.nodes.entries().map(|(id, node)| [self.counts[id].calls, node.callees.len() as u32]).collect();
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
    /// Those that are not `awaited`, given their size and their number of calls, make the last group. Spread over the
    /// others, each would leave threads idle.
    pub fn generations(&self, awaited: impl Fn(usize, u32) -> bool) -> Vec<Vec<SymbolId>> {
        let is_awaited = |id: SymbolId| self.nodes[id].size.map(|size| awaited(size, self.counts[id].calls));
        let mut earliest: IndexVec<SymbolId, Option<usize>> = IndexVec::filled(None, self.nodes.len());
        let mut seen = BitSet::new(self.nodes.len());
        let mut is_new = |id: SymbolId| is_awaited(id) == Some(true) && seen.insert(id);
        let (mut path, mut callees_first) = (Vec::new(), Vec::new());
        for root in self.nodes.indices() {
            path.extend(is_new(root).then(|| (root, self.nodes[root].callees.iter())));
            while let Some((id, callees)) = path.last_mut() {
                if let Some(&callee) = callees.find(|&&callee| is_new(callee)) {
                    path.push((callee, self.nodes[callee].callees.iter()));
                    continue;
                }
                let latest = self.nodes[*id].callees.iter().filter_map(|&callee| earliest[callee]).max();
                let generation = latest.map_or(0, |latest| latest + 1);
                earliest[*id] = Some(generation);
                callees_first.push((*id, generation));
                path.pop();
            }
        }
        let mut generations = self.spread(&callees_first);
        generations.push(self.nodes.indices().filter(|&id| is_awaited(id) == Some(false)).collect());
        generations
    }

    /// Puts each function in its earliest generation, or a later one that is short of work. Most could go in the first
    /// few, and a long chain of calls would then keep only one thread busy.
    fn spread(&self, callees_first: &[(SymbolId, usize)]) -> Vec<Vec<SymbolId>> {
        let size = |id: SymbolId| self.nodes[id].size.unwrap_or(0);
        let count = callees_first.iter().map(|&(_, earliest)| earliest + 1).max().unwrap_or(0);
        let total: usize = callees_first.iter().map(|&(id, _)| size(id)).sum();
        let share = (total / count.max(1)).max(LEAST_SHARE.get());
        let (mut generations, mut loads) = (vec![Vec::new(); count], vec![0; count]);
        let mut short: BTreeSet<usize> = (0..count).collect();
        let mut first_caller = IndexVec::filled(count, self.nodes.len());
        for &(id, earliest) in callees_first.iter().rev() {
            // Any function may turn out to call one whose address is taken.
            let is_only_called = self.counts[id].calls == self.counts[id].mentions;
            let later = short.range(earliest..first_caller[id].max(earliest)).next_back().filter(|_| is_only_called);
            let generation = later.copied().unwrap_or(earliest);
            generations[generation].push(id);
            loads[generation] += size(id);
            if loads[generation] > share {
                short.remove(&generation);
            }
            self.nodes[id].callees.iter().for_each(|&it| first_caller[it] = first_caller[it].min(generation));
        }
        generations
    }

    /// Takes their definitions from the functions that have moved into `caller`, their only one. In a chain of such
    /// functions each holds the next ones, so keeping them all would multiply the program.
    pub fn drop_inlined(&mut self, module: &mut Module, facts: &Facts, caller: SymbolId, before: &References) {
        let could_move = |&id: &SymbolId| facts.symbols[id].has_one_caller && facts.symbols[id].summary.is_some();
        let mut moved: FxHashSet<SymbolId> = before.callees.iter().copied().filter(could_move).collect();
        if !moved.is_empty() {
            self.nodes[caller].mentions.iter().for_each(|id| _ = moved.remove(id));
        }
        for id in moved.into_iter().filter(|&id| id != caller) {
            if !is_placed(&module.symbols[id]) {
                self.remove(module, id);
            }
        }
    }

    /// Takes their definitions from the local functions that were mentioned and no longer can be reached.
    pub fn drop_unneeded(&mut self, module: &mut Module) {
        let is_root = |&id: &SymbolId| {
            let (symbol, is_function) = (&module.symbols[id], self.nodes[id].size.is_some());
            !is_function || self.counts[id].mentions == 0 || symbol.binding != Binding::Local || is_placed(symbol)
        };
        let mut pending: Vec<SymbolId> = module.symbols.indices().filter(is_root).collect();
        let mut needed = BitSet::new(module.symbols.len());
        pending.iter().for_each(|&id| _ = needed.insert(id));
        while let Some(id) = pending.pop() {
            pending.extend(self.nodes[id].mentions.iter().filter(|&&id| needed.insert(id)));
        }
        module.symbols.indices().filter(|&id| !needed.contains(id)).for_each(|id| self.remove(module, id));
    }

    fn remove(&mut self, module: &mut Module, id: SymbolId) {
        (module.symbols[id].definition, self.nodes[id]) = (Definition::Undefined, References::default());
    }
}

fn is_placed(symbol: &Symbol) -> bool {
    symbol.section.as_ref().is_some_and(Section::keeps_contents)
}
