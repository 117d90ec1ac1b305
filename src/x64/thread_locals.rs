//! Makes a shared library ask the loader where its thread-locals are.
//!
//! A library that `dlopen` loads has no fixed distance from the thread pointer. Each variable gets a stub with the
//! psABI's general-dynamic sequence, and each block calls that before it first needs the address.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::analysis::Cfg;
use crate::base::Position;
use crate::ir::{
    AbiType, BinaryOp, Binding, Block, Definition, Function, Inst, List, Module, Signature, Stub, Symbol, SymbolId,
    Type, Value, Values,
};

const LOOK_UP: &str = "__tls_get_addr";

/// Afterwards reachable code uses an [`Inst::ThreadAddress`] only for an initial-exec variable.
pub fn look_up_thread_locals(module: &mut Module) {
    let is_fixed = module.symbols.iter().map(|symbol| symbol.is_initial_exec).collect();
    let mut stubs = Stubs { first: module.symbols.len(), is_fixed, variables: IndexSet::new() };
    for symbol in module.symbols.iter_mut() {
        if let Definition::Function(function) = &mut symbol.definition
            && function.leaves().any(|leaf| matches!(function[leaf], Inst::ThreadAddress { .. }))
        {
            Cfg::new(function).order().iter().for_each(|&block| stubs.rewrite(function, block));
        }
    }
    let is_look_up = |symbol: &Symbol| symbol.binding != Binding::Local && symbol.name == LOOK_UP;
    let known = module.symbols.entries().find(|(_, symbol)| is_look_up(symbol)).map(|(id, _)| id);
    let look_up = known.unwrap_or(SymbolId::new(stubs.first + stubs.variables.len()));
    for variable in stubs.variables {
        let name = [&module.symbols[variable].name, ".address".as_bytes()].concat();
        module.symbols.push(Symbol {
            binding: Binding::Local,
            definition: Definition::Stub(Stub::ThreadAddress { variable, look_up }),
            ..Symbol::undefined(name.into(), module.symbols[variable].position)
        });
    }
    if known.is_none() {
        module.symbols.push(Symbol::undefined(LOOK_UP.into(), Position::NONE));
    }
}

/// The stubs to come, which are numbered from `first` in the order of their variables.
struct Stubs {
    first: usize,
    /// For each symbol, whether it needs none.
    is_fixed: Vec<bool>,
    variables: IndexSet<SymbolId>,
}

/// What stands for each thread-local address in one block.
type Found = FxHashMap<Value, Value>;

impl Stubs {
    fn rewrite(&mut self, function: &mut Function, block: Block) {
        let (mut found, mut operands) = (Found::default(), Values::new());
        // The terminator waits aside, because the call that it may end in is not in the block yet.
        let terminator = std::mem::take(&mut function[block].terminator);
        for inst in std::mem::take(&mut function[block].insts) {
            function.for_each_operand(inst, |operand| operands.push(operand));
            let spelled_out = spelled_out(function, inst);
            let position = function.position_of(inst);
            operands.drain(..).for_each(|operand| self.find(function, block, operand, position, &mut found));
            let mut stays = spelled_out.into_iter();
            function.map_operands(inst, |operand| {
                if stays.next() == Some(true) { operand } else { *found.get(&operand).unwrap_or(&operand) }
            });
            function[block].insts.push(inst);
        }
        function[block].terminator = terminator;
        function.for_each_terminator_operand(block, |operand| operands.push(operand));
        let position = function[block].position;
        operands.drain(..).for_each(|operand| self.find(function, block, operand, position, &mut found));
        function.map_terminator_operands(block, |operand| *found.get(&operand).unwrap_or(&operand));
    }

    /// Appends what computes an operand, if that is a thread-local address and the block does not have it yet.
    fn find(&mut self, function: &mut Function, block: Block, operand: Value, position: Position, found: &mut Found) {
        let Inst::ThreadAddress { symbol, offset } = function[operand] else { return };
        if self.is_fixed[symbol.index()] {
            return;
        }
        let start = *found.entry(function.leaf(Inst::ThreadAddress { symbol, offset: 0 })).or_insert_with(|| {
            let stub = SymbolId::new(self.first + self.variables.insert_full(symbol).0);
            let callee = function.leaf(Inst::Address { symbol: stub, offset: 0 });
            let results = [AbiType::Scalar(Type::I64)].into_iter().collect();
            let signature = function.add_signature(Signature { results, ..Signature::default() });
            function.insert_last(
                block,
                Inst::Call { ty: Some(Type::I64), callee, args: List::EMPTY, signature },
                position,
            )
        });
        found.entry(operand).or_insert_with(|| {
            let rhs = function.constant(Type::I64, offset as u64);
            function.insert_last(block, Inst::binary(BinaryOp::Add, Type::I64, start, rhs), position)
        });
    }
}

/// For each argument of a template, whether it is written there as a name and so needs no address.
fn spelled_out(function: &Function, inst: Value) -> Vec<bool> {
    let Inst::Assembly { assembly, .. } = function[inst] else { return Vec::new() };
    let inputs = function[assembly].operands.iter().filter(|operand| operand.role.is_input());
    inputs.map(|operand| operand.registers.0 == 0).chain(function[assembly].names.iter().map(|_| true)).collect()
}
