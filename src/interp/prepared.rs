//! What the machine works out about a function once, for all of its calls.
//!
//! A frame gets its constants and stack objects only as it reaches the blocks that use them, so a call costs what it
//! runs, however large its callee.

use rustc_hash::FxHashMap;

use super::checks::{self, Role};
use super::wide::Wides;
use crate::base::{Budget, IndexVec, Position};
use crate::ir::{AbiType, Block, Function, Inst, Module, Query, SymbolId, Value};
use crate::opt::schedule_checks::Schedule;

/// A function with no more leaves than this gets everything at its entry, which costs less than asking at each block.
const FEW_LEAVES: Budget<usize> = Budget::new(24, 0..=usize::MAX);

pub struct Prepared<'a> {
    pub symbol: SymbolId,
    pub function: &'a Function,
    pub check_roles: FxHashMap<Value, Role>,
    /// The [`Inst::Result`]s that name each further result of an instruction.
    result_names: FxHashMap<(Value, u8), Vec<Value>>,
    /// For each block, or for the first alone.
    pub needs: IndexVec<Block, Needs>,
    /// The slots come first.
    pub objects: Vec<FrameObject>,
}

/// What must be in a frame before a block runs.
#[derive(Clone, Default)]
pub struct Needs {
    pub constants: Vec<(Value, u64)>,
    /// Each value is at an offset into the object of that index.
    pub addresses: Vec<(Value, usize, i32)>,
}

/// A slot, or the room for an aggregate parameter or for a call's aggregate result.
pub struct FrameObject {
    pub size: u64,
    pub origin: Position,
}

impl<'a> Prepared<'a> {
    pub fn new(
        module: &'a Module,
        symbol: SymbolId,
        addresses: &IndexVec<SymbolId, u64>,
        schedule: &Schedule,
        wides: &mut Wides,
    ) -> Self {
        let function = module.symbols[symbol].function().expect("only a function is entered");
        let is_eager = function.leaves().nth(FEW_LEAVES.get()).is_none();
        let mut needs = IndexVec::filled(Needs::default(), if is_eager { 1 } else { function.blocks.len() });
        let slots = function.slots.iter().map(|slot| FrameObject { size: slot.size.into(), origin: function.position });
        let mut objects: Vec<_> = slots.collect();
        // What `frameaddress` points at: a null link, and the return address.
        let frame_record = objects.len();
        objects.push(FrameObject { size: 16, origin: function.position });
        let mut add_room = |needs: &mut Needs, ty: Option<&AbiType>, value: Value| {
            if let Some(&AbiType::Aggregate(id)) = ty {
                needs.addresses.push((value, objects.len(), 0));
                objects.push(FrameObject { size: module.aggregates[id].size, origin: function.position_of(value) });
            }
        };
        for (ty, &param) in function.signature.params.iter().zip(&function[Block::ENTRY].params) {
            add_room(&mut needs[Block::ENTRY], Some(ty), param);
        }
        let mut result_names: FxHashMap<_, Vec<Value>> = FxHashMap::default();
        let mut last_needed_by = IndexVec::filled(None, function.value_count());
        for (block, data) in function.blocks.entries() {
            let owner = if is_eager { Block::ENTRY } else { block };
            let needs = &mut needs[owner];
            let mut note = |operand: Value| match function[operand] {
                _ if last_needed_by[operand].replace(owner) == Some(owner) => {}
                Inst::Const { bits, .. } => needs.constants.push((operand, bits)),
                Inst::Wide { ty, .. } => needs
                    .constants
                    .push((operand, wides.put_constant(ty, function.as_wide(operand).unwrap_or_default()))),
                Inst::Address { symbol, offset } | Inst::ThreadAddress { symbol, offset } => {
                    needs.constants.push((operand, addresses[symbol].wrapping_add_signed(offset)));
                }
                Inst::SlotAddress { slot, offset } => needs.addresses.push((operand, slot.index(), offset)),
                inst => assert!(!inst.is_leaf(), "a leaf is a constant or an address"),
            };
            data.insts.iter().for_each(|&inst| function.for_each_operand(inst, &mut note));
            function.for_each_terminator_operand(block, &mut note);
            for &value in &data.insts {
                match function[value] {
                    Inst::Call { signature, .. } => add_room(needs, function[signature].results.first(), value),
                    Inst::Query { query: Query::FrameAddress } => needs.addresses.push((value, frame_record, 0)),
                    Inst::Result { of, index, .. } => result_names.entry((of, index)).or_default().push(value),
                    _ => {}
                }
            }
        }
        Self { symbol, function, check_roles: checks::roles(schedule), result_names, needs, objects }
    }

    pub fn set_result(&self, values: &mut [u64], of: Value, index: u8, bits: u64) {
        let names = if index == 0 { &[of] } else { self.result_names.get(&(of, index)).map_or(&[][..], |names| names) };
        names.iter().for_each(|name| values[name.index()] = bits);
    }
}
