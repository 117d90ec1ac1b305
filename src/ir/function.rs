//! A function: a flat array of instructions, and the blocks that put them in order.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::assembly::{Assembly, AssemblyId};
use super::debug::DebugInfo;
use super::leaves::{Addresses, LeafSet};
use super::signature::Signatures;
use super::{
    AbiType, AggregateId, Attribute, Attributes, Features, Inst, Signature, SignatureId, SymbolId, Terminator, Type,
    Wide, WideId,
};
use crate::base::{IndexVec, Position, define_index, prefetch};

define_index!(
    /// An instruction, and the value it defines.
    Value,
    "%"
);
define_index!(Block, "@");
define_index!(SlotId, "slot");

impl Block {
    pub const ENTRY: Block = Block::new(0);
}

/// Values in a function's pool. A list has one owner, so it can be edited in place: copy it to use it twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct List(u32);

impl List {
    pub const EMPTY: List = List(0);
}

pub type Values = SmallVec<[Value; 4]>;

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// Each is an [`Inst::Param`].
    pub params: Values,
    pub insts: Values,
    pub terminator: Terminator,
    /// The terminator's.
    pub position: Position,
}

/// Memory in the frame that lasts for the whole call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    pub size: u32,
    pub align: u32,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub signature: Signature,
    pub blocks: IndexVec<Block, BlockData>,
    /// A slot that no reachable instruction names takes no room.
    pub slots: IndexVec<SlotId, Slot>,
    /// The definition's.
    pub position: Position,
    /// With it, the positions of instructions and terminators are interned.
    pub debug: Option<Box<DebugInfo>>,
    /// The least alignment of its code.
    pub align: u32,
    /// A leaf: the routine that an unwinder asks which landing pad to enter. Without one, only `rtl_throw` enters them.
    pub personality: Option<Value>,
    /// A leaf: what to call if the canary has changed. It is there exactly with [`Attribute::StackProtector`].
    pub canary_handler: Option<Value>,
    pub features: Features,
    /// An instruction that is neither a leaf nor in a block is garbage.
    insts: IndexVec<Value, Inst>,
    positions: IndexVec<Value, Position>,
    /// Each list is its length, disguised as a value, and then its items.
    pool: Vec<Value>,
    /// The leaves that name no symbol.
    leaves: LeafSet,
    addresses: Addresses,
    wides: IndexSet<Wide, FxBuildHasher>,
    signatures: Signatures,
    assemblies: IndexSet<Arc<Assembly>, FxBuildHasher>,
    /// Those of any call that it ever had.
    call_attributes: Attributes,
    has_syscall: bool,
}

/// The name of each function's [`Function::canary_handler`].
pub const CANARY_HANDLER: &str = "__stack_chk_fail";

/// How many values, leaves and listed operands a new function has room for. Most need no more leaves.
const SMALL: usize = 28;

impl Function {
    /// A function that has only its entry block, with a parameter for each of the signature's.
    pub fn new(signature: Signature, position: Position) -> Self {
        Self::with_capacity(signature, position, SMALL, 1)
    }

    /// As [`Self::new`], with room for this many values and blocks.
    pub fn with_capacity(signature: Signature, position: Position, values: usize, blocks: usize) -> Self {
        let mut function = Self {
            signature,
            blocks: IndexVec::with_capacity(blocks),
            slots: IndexVec::new(),
            position,
            debug: None,
            align: 1,
            personality: None,
            canary_handler: None,
            features: Features::BASELINE,
            insts: IndexVec::with_capacity(values),
            positions: IndexVec::with_capacity(values),
            pool: Vec::with_capacity(SMALL),
            leaves: LeafSet::with_capacity(SMALL),
            addresses: Addresses::default(),
            wides: IndexSet::default(),
            signatures: Signatures::default(),
            assemblies: IndexSet::default(),
            call_attributes: Attributes::NONE,
            has_syscall: false,
        };
        function.add_block();
        function.pool.push(Value::new(0));
        for index in 0..function.signature.params.len() {
            function.add_param(Block::ENTRY, function.signature.params[index].ty());
        }
        function
    }

    /// Makes room for just this many more values and blocks.
    pub fn reserve(&mut self, values: usize, blocks: usize) {
        self.insts.as_vec_mut().reserve_exact(values);
        self.positions.as_vec_mut().reserve_exact(values);
        self.blocks.as_vec_mut().reserve_exact(blocks);
    }

    /// Starts to bring it into the cache.
    pub fn prefetch(&self) {
        prefetch::all(&self.blocks);
        prefetch::all(&self.insts);
        prefetch::all(&self.positions);
        prefetch::all(&self.pool);
        prefetch::all(&self.signatures.all);
        self.blocks.iter().for_each(|block| prefetch::line(block.insts.as_ptr()));
    }

    /// One more than the greatest value's index: the length of a table over values.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// The type of a value. It must be one that defines something.
    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        self[value].ty().expect("an operand has a type")
    }

    /// The types of all that an instruction gives. Those after the first are named by an [`Inst::Result`].
    pub fn result_types(&self, value: Value) -> SmallVec<[Type; 4]> {
        match self[value] {
            Inst::Overflow { ty, .. } => SmallVec::from_slice(&[ty, Type::I32]),
            Inst::LandingPad { .. } => SmallVec::from_slice(&[Type::I64, Type::I32]),
            Inst::Call { signature, .. } => self[signature].results.iter().map(|ty| ty.ty()).collect(),
            Inst::Assembly { assembly, .. } => self[assembly].result_types().collect(),
            inst => inst.ty().into_iter().collect(),
        }
    }

    /// Appends a name for each further result of an instruction, and gives all of its results.
    pub fn append_results(&mut self, block: Block, of: Value) -> Values {
        let (types, position) = (self.result_types(of), self.position_of(of));
        let name = |(ty, index)| match index {
            0 => of,
            _ => self.append(block, Inst::Result { ty, of, index }, position),
        };
        types.into_iter().zip(0..=u8::MAX).map(name).collect()
    }

    #[inline]
    pub fn position_of(&self, value: Value) -> Position {
        self.positions[value]
    }

    pub fn set_position(&mut self, value: Value, position: Position) {
        self.positions[value] = position;
    }

    #[inline]
    pub fn add_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.create(Inst::Param { ty }, self.position);
        self.blocks[block].params.push(param);
        param
    }

    /// Makes an instruction that is in no block yet. It must not be a leaf.
    #[inline]
    pub fn create(&mut self, inst: Inst, position: Position) -> Value {
        debug_assert!(!inst.is_leaf());
        if let Inst::Syscall { .. } = inst {
            self.has_syscall = true;
        }
        self.positions.push(position);
        self.insts.push(inst)
    }

    #[inline(always)]
    pub fn append(&mut self, block: Block, inst: Inst, position: Position) -> Value {
        let value = self.create(inst, position);
        self.blocks[block].insts.push(value);
        value
    }

    /// As [`Self::append`], for a finished block: a call that ends it stays last.
    pub fn insert_last(&mut self, block: Block, inst: Inst, position: Position) -> Value {
        let (value, data) = (self.create(inst, position), &mut self.blocks[block]);
        data.insts.insert(data.insts.len() - usize::from(data.terminator.ends_in_call()), value);
        value
    }

    /// The call that ends a block, if one does.
    #[inline]
    pub fn ending_call(&self, block: Block) -> Option<Value> {
        self[block].insts.last().copied().filter(|_| self[block].terminator.ends_in_call())
    }

    /// The symbol that a leaf is the very address of.
    pub fn as_symbol(&self, value: Value) -> Option<SymbolId> {
        if let Inst::Address { symbol, offset: 0 } = self[value] { Some(symbol) } else { None }
    }

    /// Whether a value can be among a call's roots: the start of a slot of whole words, at a fixed place in the frame.
    pub fn holds_roots(&self, value: Value) -> bool {
        let Inst::SlotAddress { slot, offset: 0 } = self[value] else { return false };
        self.slots[slot].size.is_multiple_of(8) && self.slots[slot].align <= 16
    }

    /// The name of the routine that a [`Terminator::Resume`] in this function calls.
    pub fn resume_routine(&self) -> &'static str {
        if self.personality.is_some() { "_Unwind_Resume" } else { "rtl_throw" }
    }

    /// The leaves that the function uses although no instruction does.
    pub fn handlers(&self) -> impl Iterator<Item = Value> + use<> {
        self.personality.into_iter().chain(self.canary_handler)
    }

    /// The one value for a leaf, so that equal leaves are equal values.
    #[inline]
    pub fn leaf(&mut self, leaf: Inst) -> Value {
        debug_assert!(leaf.is_leaf());
        match leaf {
            Inst::Const { ty, bits } => self.narrow_constant(ty, bits),
            Inst::Address { symbol, .. } | Inst::ThreadAddress { symbol, .. } => self.address(leaf, symbol),
            _ => self.other_leaf(leaf),
        }
    }

    /// [`Self::other_leaf`], compiled for the commonest kind.
    fn narrow_constant(&mut self, ty: Type, bits: u64) -> Value {
        let leaf = Inst::Const { ty, bits };
        self.leaves.find(&self.insts, &leaf).unwrap_or_else(|| self.add_leaf(leaf))
    }

    fn other_leaf(&mut self, leaf: Inst) -> Value {
        self.leaves.find(&self.insts, &leaf).unwrap_or_else(|| self.add_leaf(leaf))
    }

    #[inline(never)]
    fn add_leaf(&mut self, leaf: Inst) -> Value {
        self.positions.push(Position::NONE);
        let value = self.insts.push(leaf);
        self.leaves.add(&self.insts, value);
        value
    }

    fn address(&mut self, leaf: Inst, symbol: SymbolId) -> Value {
        self.addresses.find(&self.insts, &leaf, symbol).unwrap_or_else(|| {
            self.positions.push(Position::NONE);
            self.addresses.all.push((self.insts.next_index(), symbol));
            self.insts.push(leaf)
        })
    }

    /// Every leaf that was ever made, used or not, in an order that depends only on the function.
    pub fn leaves(&self) -> impl Iterator<Item = Value> {
        self.leaves.iter().chain(self.addresses.all.iter().map(|&(leaf, _)| leaf))
    }

    /// The symbol of each leaf that has one, used or not.
    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.addresses.all.iter().map(|&(_, symbol)| symbol)
    }

    /// The constant with the type's low bits of `bits`.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        if ty.is_wide() { self.wide_constant(ty, bits.into()) } else { self.narrow_constant(ty, bits & ty.mask()) }
    }

    /// As [`Self::constant`], with all the bits that any type has.
    #[cold]
    pub fn wide_constant(&mut self, ty: Type, bits: Wide) -> Value {
        if !ty.is_wide() {
            return self.constant(ty, bits.low());
        }
        let id = WideId::new(self.wides.insert_full(bits.truncated(ty)).0);
        self.leaf(Inst::Wide { ty, id })
    }

    /// The bits of a constant of a wide type.
    #[inline]
    pub fn as_wide(&self, value: Value) -> Option<Wide> {
        match self[value] {
            Inst::Wide { id, .. } => self.wides.get_index(id.index()).copied(),
            _ => None,
        }
    }

    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self[value] {
            Inst::Const { bits, .. } => Some(bits),
            _ => None,
        }
    }

    /// Adds a slot and gives its address.
    pub fn add_slot(&mut self, size: u32, align: u32) -> Value {
        let slot = self.slots.push(Slot { size, align });
        self.add_leaf(Inst::SlotAddress { slot, offset: 0 })
    }

    /// Whether it has, or once had, an [`Inst::Syscall`].
    pub fn may_make_syscall(&self) -> bool {
        self.has_syscall
    }

    pub fn add_signature(&mut self, signature: Signature) -> SignatureId {
        self.call_attributes |= signature.attributes;
        self.signatures.intern(signature)
    }

    /// Whether some call may return twice. If so, memory must stay memory, and nothing in the frame may be reused.
    pub fn calls_setjmp(&self) -> bool {
        self.has_call(Attribute::ReturnsTwice)
    }

    /// Whether some call may have the attribute.
    pub fn has_call(&self, attribute: Attribute) -> bool {
        self.call_attributes.has(attribute)
    }

    pub fn add_assembly(&mut self, assembly: Arc<Assembly>) -> AssemblyId {
        AssemblyId::new(self.assemblies.insert_full(assembly).0)
    }

    /// Every template that it ever had.
    pub fn assemblies(&self) -> impl ExactSizeIterator<Item = &Assembly> {
        self.assemblies.iter().map(|assembly| &**assembly)
    }

    pub fn add_list(&mut self, items: &[Value]) -> List {
        if items.is_empty() {
            return List::EMPTY;
        }
        let list = List(self.pool.len() as u32);
        self.pool.push(Value::new(items.len()));
        self.pool.extend_from_slice(items);
        list
    }

    pub fn copy_list(&mut self, list: List) -> List {
        self.add_list(&Values::from_slice(&self[list]))
    }

    /// Shortens a list in place.
    pub fn truncate_list(&mut self, list: List, len: usize) {
        let header = &mut self.pool[list.0 as usize];
        *header = Value::new(len.min(header.index()));
    }

    #[inline]
    pub fn for_each_operand(&self, value: Value, mut visit: impl FnMut(Value)) {
        let inst = &self[value];
        inst.for_each_own_operand(&mut visit);
        if inst.list() != List::EMPTY {
            self[inst.list()].iter().copied().for_each(visit);
        }
    }

    #[inline]
    pub fn map_operands(&mut self, value: Value, mut map: impl FnMut(Value) -> Value) {
        self[value].map_own_operands(&mut map);
        if let Some(&mut args) = self[value].list_mut() {
            self[args].iter_mut().for_each(|operand| *operand = map(*operand));
        }
    }

    /// Visits what a block's terminator uses, edge arguments included.
    #[inline]
    pub fn for_each_terminator_operand(&self, block: Block, mut visit: impl FnMut(Value)) {
        let terminator = &self[block].terminator;
        terminator.selector().into_iter().for_each(&mut visit);
        if let Terminator::Return(results) | Terminator::Resume(results) = *terminator {
            self[results].iter().copied().for_each(&mut visit);
        }
        for edge in terminator.edges().iter().filter(|edge| edge.args != List::EMPTY) {
            self[edge.args].iter().copied().for_each(&mut visit);
        }
    }

    #[inline]
    pub fn map_terminator_operands(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let terminator = &mut self.blocks[block].terminator;
        let results = terminator.list();
        match terminator {
            Terminator::Branch { condition, .. } => *condition = map(*condition),
            Terminator::Switch(switch) => switch.value = map(switch.value),
            _ => {}
        }
        let lists = terminator.edges().iter().map(|edge| edge.args).chain([results]);
        lists.filter(|&list| list != List::EMPTY).for_each(|list| {
            let range = list_range(&self.pool, list);
            self.pool[range].iter_mut().for_each(|operand| *operand = map(*operand));
        });
    }

    /// See [`Position::shifted`].
    pub fn shift_positions(&mut self, distance: u32) {
        let ends = self.blocks.iter_mut().map(|block| &mut block.position);
        let all = self.positions.iter_mut().chain(ends).chain([&mut self.position]);
        all.for_each(|position| *position = position.shifted(distance));
        self.debug.iter_mut().for_each(|debug| debug.shift_positions(distance));
    }

    /// Renumbers what the function names in its module. Distinct symbols and aggregates must stay distinct.
    pub fn renumber(
        &mut self,
        symbols: impl Fn(SymbolId) -> SymbolId,
        aggregates: impl Fn(AggregateId) -> AggregateId,
    ) {
        self.addresses.forget_hashes();
        for (leaf, own) in &mut self.addresses.all {
            *own = symbols(*own);
            if let Inst::Address { symbol, .. } | Inst::ThreadAddress { symbol, .. } = &mut self.insts[*leaf] {
                *symbol = *own;
            }
        }
        self.debug.iter_mut().for_each(|debug| debug.renumber_symbols(&symbols));

        let renumber = |signature: &mut Signature| {
            for ty in signature.params.iter_mut().chain(&mut signature.results) {
                if let AbiType::Aggregate(id) = ty {
                    *id = aggregates(*id);
                }
            }
        };
        renumber(&mut self.signature);
        self.signatures.all.iter_mut().for_each(renumber);
        self.signatures.hashed.clear();
    }
}

#[inline]
fn list_range(pool: &[Value], list: List) -> std::ops::Range<usize> {
    let start = list.0 as usize + 1;
    start..start + pool[start - 1].index()
}

impl Index<Value> for Function {
    type Output = Inst;

    #[inline]
    fn index(&self, value: Value) -> &Inst {
        &self.insts[value]
    }
}

/// A leaf must not be changed, and nothing may become one: use [`Function::leaf`]. Nor may anything become a syscall.
impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut Inst {
        &mut self.insts[value]
    }
}

impl Index<Block> for Function {
    type Output = BlockData;

    #[inline]
    fn index(&self, block: Block) -> &BlockData {
        &self.blocks[block]
    }
}

impl IndexMut<Block> for Function {
    #[inline]
    fn index_mut(&mut self, block: Block) -> &mut BlockData {
        &mut self.blocks[block]
    }
}

impl Index<List> for Function {
    type Output = [Value];

    #[inline]
    fn index(&self, list: List) -> &[Value] {
        &self.pool[list_range(&self.pool, list)]
    }
}

impl IndexMut<List> for Function {
    #[inline]
    fn index_mut(&mut self, list: List) -> &mut [Value] {
        let range = list_range(&self.pool, list);
        &mut self.pool[range]
    }
}

impl Index<SignatureId> for Function {
    type Output = Signature;

    fn index(&self, id: SignatureId) -> &Signature {
        &self.signatures.all[id]
    }
}

impl Index<AssemblyId> for Function {
    type Output = Arc<Assembly>;

    fn index(&self, id: AssemblyId) -> &Arc<Assembly> {
        &self.assemblies[id.index()]
    }
}
