//! A function as a frontend writes it, and its way to the IR.
//!
//! In a draft, variables may be assigned many times and in any order, labels may be used before they are placed, and
//! an `I64` may stand for an `I32`. [`Draft::finish`] checks what only the whole function shows and gives strict SSA.
//! A variable that is not SSA as written gets a slot, which the optimizer promotes. For the reverse, see [`scalars`].
//!
//! A draft is written with the IR's own instructions and terminators, but each of their operands is an [`Operand`] and
//! each of their edges comes from [`Label::edge`].

mod calls;
mod debug;
mod errors;
mod lower;
mod phis;
mod scalars;
mod shorten;

use std::ops::Range;

pub use calls::{Call, Exit, Root};
pub use debug::{Instance, Remark, Whereabouts};
pub use errors::{AllNames, Names};

use crate::analysis::{Cfg, Dominators};
use crate::base::{IndexVec, Position, Result, define_index};
use crate::ir::debug::Entries;
use crate::ir::{Block, Edge, Function, Inst, List, Signature, SignatureId, Terminator, Type, Value, Wide};
use crate::ssa::{self, Ssa};

/// Names one of the draft's variables or leaves, and not a value of the finished function.
pub type Operand = Value;

define_index!(Label, "label");

impl Label {
    pub fn edge(self) -> Edge {
        Edge::to(Block::new(self.index()))
    }
}

#[derive(Clone, Copy, Default)]
struct Variable {
    /// `None` until it is assigned.
    ty: Option<Type>,
    is_reassigned: bool,
    /// Some use does not follow an assignment in its own block.
    is_exposed: bool,
    /// The block of the latest assignment.
    assigned_in: Option<Block>,
    /// While lowering: its latest value.
    value: Option<Value>,
    /// While lowering: where it lives, if it is not SSA.
    slot: Option<Value>,
    /// How often it is read. While lowering, that leaves out the reads as the address of its `scalar`.
    reads: u32,
    /// While lowering: what stands for the memory that it points to.
    scalar: Option<ssa::Variable>,
}

#[derive(Clone, Copy)]
struct Statement {
    inst: Inst,
    result: Option<Operand>,
    position: Position,
}

struct Phi {
    block: Block,
    result: Operand,
    ty: Type,
    inputs: Range<usize>,
    position: Position,
}

#[derive(Clone, Copy)]
struct PhiInput {
    from: Label,
    value: Operand,
    position: Position,
}

struct DraftBlock {
    label: Label,
    label_position: Position,
    /// The block itself, or one that it only leads to.
    destination: Block,
    phis: Range<u32>,
    statements: Range<usize>,
    terminator: Terminator,
    terminator_position: Position,
}

/// What is kept for the next function, to spare allocations.
#[derive(Default)]
struct Tables {
    variables: IndexVec<Operand, Variable>,
    labels: IndexVec<Label, Option<Block>>,
    blocks: IndexVec<Block, DraftBlock>,
    statements: Vec<Statement>,
    phis: Vec<Phi>,
    phi_inputs: Vec<PhiInput>,
    /// The uses that only dominance can show to follow an assignment.
    distant_uses: Vec<(Operand, Block)>,
    /// The variables that are assigned once, and used in a block that can be reached without that. With its place.
    stray_uses: Vec<(Operand, Position)>,
    /// The variables that the parameters are assigned to.
    params: Vec<Operand>,
    cfg: Cfg,
    dominators: Dominators,
    ssa: Ssa,
    scalars: IndexVec<ssa::Variable, scalars::Scalar>,
    slot_sizes: IndexVec<Operand, u8>,
}

pub struct Draft {
    /// Holds the leaves, lists and signatures from the start, and the rest once the draft is finished.
    function: Function,
    tables: Tables,
    calls: calls::Calls,
    /// The block being written, or the last one.
    current: Block,
    is_open: bool,
    /// The first variable that was assigned types that do not agree, with the new type and its place.
    conflict: Option<(Operand, Type, Position)>,
    remarks: debug::Remarks,
    /// The operands of the small constants of type `I32`, and of those of `I64`.
    small_constants: [[Option<Operand>; 64]; 2],
    /// While lowering: a variable that is read only once, and the sum that nothing but that variable names.
    lone_sum: Option<(Operand, Value)>,
    /// See [`Settings::builds_ssa`](super::Settings::builds_ssa).
    pub builds_ssa: bool,
}

/// The memory of a finished draft.
#[derive(Default)]
pub struct Scratch(Tables);

impl Scratch {
    pub fn stray_uses(&self) -> &[(Operand, Position)] {
        &self.0.stray_uses
    }
}

impl Draft {
    pub fn new(signature: Signature, position: Position, Scratch(mut tables): Scratch) -> Self {
        tables.variables.as_vec_mut().clear();
        tables.labels.as_vec_mut().clear();
        tables.blocks.as_vec_mut().clear();
        tables.statements.clear();
        tables.phis.clear();
        tables.phi_inputs.clear();
        tables.distant_uses.clear();
        tables.stray_uses.clear();
        tables.params.clear();
        let function = Function::new(signature, position);
        Self {
            function,
            tables,
            calls: Default::default(),
            current: Block::ENTRY,
            is_open: false,
            conflict: None,
            remarks: Vec::new(),
            small_constants: [[None; _]; _],
            lone_sum: None,
            builds_ssa: false,
        }
    }

    pub fn signature(&self) -> &Signature {
        &self.function.signature
    }

    /// For what is said of the function as a whole.
    pub fn function_mut(&mut self) -> &mut Function {
        &mut self.function
    }

    #[inline(always)]
    pub fn add_variable(&mut self) -> Operand {
        self.tables.variables.push(Variable::default())
    }

    pub fn variable_count(&self) -> usize {
        self.tables.variables.len()
    }

    #[inline]
    pub fn add_label(&mut self) -> Label {
        self.tables.labels.push(None)
    }

    pub fn add_list(&mut self, operands: &[Operand]) -> List {
        self.function.add_list(operands)
    }

    fn add_signature(&mut self, signature: Signature) -> SignatureId {
        self.function.add_signature(signature)
    }

    #[inline(always)]
    pub fn leaf(&mut self, leaf: Inst) -> Operand {
        let value = Some(self.function.leaf(leaf));
        self.tables.variables.push(Variable { ty: leaf.ty(), value, ..Variable::default() })
    }

    #[inline(always)]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Operand {
        match self.small_constant(ty, bits) {
            Some(&mut Some(operand)) => operand,
            _ => self.new_constant(ty, bits),
        }
    }

    #[inline(always)]
    fn small_constant(&mut self, ty: Type, bits: u64) -> Option<&mut Option<Operand>> {
        self.small_constants[usize::from(ty == Type::I64)].get_mut(bits as usize).filter(|_| ty.is_integer())
    }

    #[inline(never)]
    fn new_constant(&mut self, ty: Type, bits: u64) -> Operand {
        if ty.is_wide() {
            return self.wide_constant(ty, bits.into());
        }
        let operand = self.leaf(Inst::Const { ty, bits: bits & ty.mask() });
        self.small_constant(ty, bits).map_or(operand, |known| *known.insert(operand))
    }

    #[cold]
    pub fn wide_constant(&mut self, ty: Type, bits: Wide) -> Operand {
        let leaf = self.function.wide_constant(ty, bits);
        self.leaf(self.function[leaf])
    }

    /// Adds a slot and gives its address.
    pub fn slot(&mut self, size: u32, align: u32) -> Operand {
        let address = self.function.add_slot(size, align);
        self.leaf(self.function[address])
    }

    /// Assigns the next of the signature's parameters to `variable`. Each needs one, before the first statement.
    pub fn bind_param(&mut self, variable: Operand) {
        let ty = self.function.signature.params[self.tables.params.len()].ty();
        self.tables.params.push(variable);
        self.assign(variable, ty, self.function.position);
    }

    /// Notes that the next statement or terminator reads `variable`, and gives it back.
    #[inline(always)]
    pub fn read(&mut self, variable: Operand) -> Operand {
        let entry = &mut self.tables.variables[variable];
        entry.reads += 1;
        if entry.assigned_in != Some(self.current) {
            entry.is_exposed = true;
            if entry.assigned_in != Some(Block::ENTRY) {
                self.tables.distant_uses.push((variable, self.current));
            }
        }
        variable
    }

    #[inline(always)]
    fn assign(&mut self, variable: Operand, ty: Type, position: Position) {
        let entry = &mut self.tables.variables[variable];
        entry.assigned_in = Some(self.current);
        match entry.ty {
            None => entry.ty = Some(ty),
            Some(earlier) => self.reassign(variable, earlier, ty, position),
        }
    }

    #[inline(never)]
    fn reassign(&mut self, variable: Operand, earlier: Type, ty: Type, position: Position) {
        let entry = &mut self.tables.variables[variable];
        entry.is_reassigned = true;
        if earlier != ty {
            if !earlier.is_integer() || !ty.is_integer() {
                self.conflict.get_or_insert((variable, ty, position));
            } else {
                entry.ty = Some(Type::I32);
            }
        }
    }

    /// Whether a block has been started and has no terminator yet. Only then can statements be added.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    pub fn has_blocks(&self) -> bool {
        !self.tables.blocks.is_empty()
    }

    pub fn block_has_statements(&self) -> bool {
        self.tables.blocks[self.current].statements.start < self.tables.statements.len()
    }

    /// Starts a block, which an open block falls into. If the label is taken, gives the place where.
    #[inline]
    pub fn place(&mut self, label: Label, position: Position) -> std::result::Result<(), Position> {
        if let Some(block) = self.tables.labels[label] {
            return Err(self.tables.blocks[block].label_position);
        }
        if self.is_open {
            self.terminate(Terminator::Jump(label.edge()), position);
        }
        let (start, first_phi) = (self.tables.statements.len(), self.tables.phis.len() as u32);
        self.current = self.tables.blocks.push(DraftBlock {
            label,
            label_position: position,
            destination: self.tables.blocks.next_index(),
            phis: first_phi..first_phi,
            statements: start..start,
            terminator: Terminator::Unreachable,
            terminator_position: position,
        });
        self.tables.labels[label] = Some(self.current);
        self.is_open = true;
        Ok(())
    }

    /// Adds an instruction, and assigns what it gives to a variable of its type, or of `I32` if it gives an `I64`.
    #[inline(always)]
    pub fn push(&mut self, inst: Inst, result: Option<(Operand, Type)>, position: Position) {
        debug_assert!(self.is_open);
        if let Some((variable, ty)) = result {
            self.assign(variable, ty, position);
        }
        self.tables.statements.push(Statement { inst, result: result.map(|(variable, _)| variable), position });
    }

    /// Adds an instruction that gives several results, and assigns each to a variable of its type.
    pub fn push_results(&mut self, inst: Inst, results: &[(Operand, Type)], position: Position) {
        if results.len() < 2 {
            return self.push(inst, results.first().copied(), position);
        }
        let of = self.add_variable();
        self.push(inst, Some((of, results[0].1)), position);
        self.assign_results(of, results, position);
    }

    /// `of` is assigned nothing but the instruction that gives them.
    fn assign_results(&mut self, of: Operand, results: &[(Operand, Type)], position: Position) {
        for (&(variable, ty), index) in results.iter().zip(0..=u8::MAX) {
            let of = self.read(of);
            self.push(Inst::Result { ty, of, index }, Some((variable, ty)), position);
        }
    }

    /// Adds a phi without inputs to a block without statements.
    pub fn push_phi(&mut self, result: Operand, ty: Type, position: Position) {
        self.assign(result, ty, position);
        let start = self.tables.phi_inputs.len();
        self.tables.phis.push(Phi { block: self.current, result, ty, inputs: start..start, position });
        self.tables.blocks[self.current].phis.end += 1;
    }

    /// Gives the latest phi an input, for which [`Self::read`] is not called.
    pub fn push_phi_input(&mut self, from: Label, value: Operand, position: Position) {
        self.tables.phi_inputs.push(PhiInput { from, value, position });
        self.tables.phis.last_mut().expect("an input follows its phi").inputs.end += 1;
    }

    #[inline]
    pub fn terminate(&mut self, terminator: Terminator, position: Position) {
        debug_assert!(self.is_open);
        let block = &mut self.tables.blocks[self.current];
        block.statements.end = self.tables.statements.len();
        (block.terminator, block.terminator_position) = (terminator, position);
        self.is_open = false;
    }

    /// Ends the block with an indirect branch to the `index`th of `targets`.
    pub fn terminate_indirect(&mut self, index: Operand, targets: &[Label], position: Position) {
        let default = self.add_label();
        let keys = (0..targets.len() as u64).collect();
        let edges = targets.iter().chain([&default]).map(|label| label.edge()).collect();
        let switch = crate::ir::Switch::new(Type::I32, index, keys, edges);
        self.terminate(Terminator::Switch(Box::new(switch)), position);
        self.place(default, position).expect("the label is new");
        self.terminate(Terminator::Unreachable, position);
    }

    /// The draft must have a block, and none that is open.
    pub fn finish(mut self, names: &dyn Names, entries: &Entries) -> Result<(Box<Function>, Scratch)> {
        debug_assert!(self.has_blocks() && !self.is_open);
        if self.has_remarks() {
            self.keep_described_variables()?;
        }
        self.lower(names)?;
        if self.has_remarks() {
            self.describe(entries)?;
        }
        Ok((Box::new(self.function), Scratch(self.tables)))
    }
}
