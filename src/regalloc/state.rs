//! What the walk over the blocks knows, and the primitive steps that change it.

use super::coalesce::Webs;
use super::liveness::{Cursor, Liveness, Point};
use super::loop_entry::LoopPlanner;
use super::{BlockId, Program, Reg, RegSet, Role, Span, VReg, VRegInfo};
use crate::base::IndexVec;

/// The index of the next use when there is none.
pub const NEVER: u32 = u32::MAX;

/// What the registers hold at some point.
#[derive(Clone, Copy)]
pub struct Registers {
    /// Meaningful for the occupied ones.
    occupants: [VReg; Reg::COUNT],
    pub occupied: RegSet,
    /// Those whose variable's slot is out of date.
    pub dirty: RegSet,
    /// Whether the path here has needed a frame, so that callee-saved registers no longer delay the prologue.
    pub is_framed: bool,
}

impl Default for Registers {
    fn default() -> Self {
        Self { occupants: [VReg::new(0); Reg::COUNT], occupied: RegSet::EMPTY, dirty: RegSet::EMPTY, is_framed: false }
    }
}

impl Registers {
    #[inline]
    pub fn occupant(&self, register: Reg) -> VReg {
        self.occupants[register.index()]
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Reg, VReg)> {
        self.occupied.iter().map(|register| (register, self.occupant(register)))
    }

    #[inline]
    pub fn find(&self, variable: VReg) -> Option<Reg> {
        self.occupied.iter().find(|&register| self.occupant(register) == variable)
    }
}

/// A location before slots are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Register(Reg),
    /// A variable's slot, or a constant.
    Home(VReg),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveKind {
    Always,
    /// A store at an eviction, which goes if the variable is stored at its definitions.
    Lazy,
    /// A store at a definition, which goes if the variable is stored at its evictions.
    Eager,
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// The instruction that it comes before, or the number of instructions plus the edge that it is on.
    pub site: u32,
    pub from: Place,
    pub to: Place,
    pub kind: MoveKind,
    /// Whether it is simultaneous with its neighbours that are.
    pub is_parallel: bool,
}

/// A result, which is stored after its instruction if its variable turns out to be stored at its definitions.
#[derive(Clone, Copy)]
pub struct Definition {
    pub inst: u32,
    pub variable: VReg,
    pub register: Reg,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hint {
    #[default]
    None,
    Register(Reg),
    /// Whatever this other variable would like.
    Like(VReg),
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub info: VRegInfo,
    /// How far the walk has come in its live range, and where that ends.
    pub cursor: Cursor,
    pub end: Point,
    pub register: Option<Reg>,
    /// Where the enclosing loop's header has it, or else where it was first put.
    pub favourite: Option<Reg>,
    pub hint: Hint,
    /// The first instruction that reads it, of those that the walk has yet to finish.
    pub next_use: u32,
    /// What storing it at its definitions costs, and what storing it at its evictions does.
    pub eager_cost: f32,
    pub lazy_cost: f32,
    /// Whether anything reads its slot.
    pub is_reloaded: bool,
}

/// A result or a use, as a variable.
#[derive(Clone, Copy)]
pub struct Mention {
    pub variable: VReg,
    pub role: Role,
    /// For a use, the next instruction that reads the variable.
    pub next_use: u32,
}

/// What lies between an instruction and the end of the linear order, itself included.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// The total frequency of the calls.
    pub calls: f64,
    /// The first instruction that claims registers.
    pub next_claim: u32,
}

/// A loop that the walk is in.
#[derive(Clone, Copy)]
pub struct OpenLoop {
    pub header: BlockId,
    pub insts: Span,
    /// How long `Tables::former_favourites` was before it.
    pub undo_mark: usize,
}

#[derive(Default)]
pub struct Tables {
    pub variables: IndexVec<VReg, Variable>,
    pub mentions: Vec<Mention>,
    /// The register that each operand got.
    pub assigned: Vec<Option<Reg>>,
    /// By site.
    pub moves: Vec<Move>,
    pub definitions: Vec<Definition>,
    /// The parallel move that is being put together.
    pub transfers: Vec<(Place, Reg)>,
    /// Up to date for the blocks that the walk has entered, if they are joins or headers, or have parameters.
    pub entries: IndexVec<BlockId, Registers>,
    /// Up to date for the blocks that the walk has left, if they have edges.
    pub exits: IndexVec<BlockId, Registers>,
    /// For each instruction, and for the end.
    pub ahead: Vec<Ahead>,
    pub open_loops: Vec<OpenLoop>,
    pub former_favourites: Vec<(VReg, Option<Reg>)>,
    pub planner: LoopPlanner,
}

pub struct Walk<'a> {
    pub program: &'a Program,
    pub liveness: &'a Liveness,
    pub webs: &'a Webs,
    pub tables: Tables,
    pub registers: Registers,
    pub block: BlockId,
    /// The instruction after the block's last.
    pub block_end: u32,
    pub inst: u32,
    pub frequency: f32,
    /// The registers that have held a variable. The function already pays for those that are callee-saved.
    pub used: RegSet,
    /// Those that any instruction has claimed.
    pub claimed: RegSet,
    /// The registers that the innermost loop's header fills.
    pub reserved: RegSet,
}

/// What a store or a load at some frequency costs. The constant term stands for its size.
pub fn cost(frequency: f32) -> f32 {
    frequency + 0.02
}

impl<'a> Walk<'a> {
    pub fn new(program: &'a Program, liveness: &'a Liveness, webs: &'a Webs, mut tables: Tables) -> Self {
        tables.prepare(program, liveness, webs);
        Self {
            program,
            liveness,
            webs,
            tables,
            registers: Registers::default(),
            block: BlockId::new(0),
            block_end: 0,
            inst: 0,
            frequency: 1.0,
            used: RegSet::EMPTY,
            claimed: RegSet::EMPTY,
            reserved: RegSet::EMPTY,
        }
    }

    #[inline]
    pub fn place(&self, variable: VReg) -> Place {
        self.tables.variables[variable].register.map_or(Place::Home(variable), Place::Register)
    }

    /// As [`Self::place`], noting that the variable is read there.
    #[inline]
    pub fn read(&mut self, variable: VReg) -> Place {
        let state = &mut self.tables.variables[variable];
        state.is_reloaded |= state.register.is_none();
        self.place(variable)
    }

    /// Records that a free register holds a variable that was in none.
    #[inline]
    pub fn bind(&mut self, variable: VReg, register: Reg) {
        debug_assert!(!self.registers.occupied.contains(register));
        debug_assert!(self.tables.variables[variable].register.is_none());
        self.registers.occupants[register.index()] = variable;
        self.registers.occupied.insert(register);
        self.tables.variables[variable].register = Some(register);
        self.used.insert(register);
        self.registers.is_framed |= self.program.callee_saved.contains(register);
    }

    /// Forgets an occupied register's contents.
    #[inline]
    pub fn release(&mut self, register: Reg) {
        self.tables.variables[self.registers.occupant(register)].register = None;
        self.registers.occupied.remove(register);
        self.registers.dirty.remove(register);
    }

    #[inline]
    pub fn release_all(&mut self, registers: RegSet) {
        for register in registers.iter() {
            self.tables.variables[self.registers.occupant(register)].register = None;
        }
        self.registers.occupied = self.registers.occupied - registers;
        self.registers.dirty = self.registers.dirty - registers;
    }

    /// Frees a register whose variable is still needed.
    pub fn evict(&mut self, register: Reg) {
        if self.registers.dirty.contains(register) {
            let variable = self.registers.occupant(register);
            self.tables.variables[variable].lazy_cost += cost(self.frequency);
            self.push_move(Place::Register(register), Place::Home(variable), MoveKind::Lazy);
        }
        self.release(register);
    }

    /// Adds a move of its own before the current instruction.
    pub fn push_move(&mut self, from: Place, to: Place, kind: MoveKind) {
        self.tables.moves.push(Move { site: self.inst, from, to, kind, is_parallel: false });
    }

    /// Makes the state at the end of a block the current one.
    pub fn resume(&mut self, block: BlockId) {
        self.release_all(self.registers.occupied);
        self.registers = self.tables.exits[block];
        for (register, variable) in self.registers.iter() {
            self.tables.variables[variable].register = Some(register);
        }
    }

    /// Whether a variable is live after the current instruction has read its operands.
    #[inline]
    pub fn outlives(&mut self, variable: VReg) -> bool {
        self.is_live(variable, Point::during(self.inst))
    }

    /// Whether a variable is live after the current instruction. At a label, that is whether it is live in the block.
    #[inline]
    pub fn is_live_after(&mut self, variable: VReg) -> bool {
        self.is_live(variable, Point::before(self.inst + 1))
    }

    #[inline]
    fn is_live(&mut self, variable: VReg, point: Point) -> bool {
        let is_live = self.liveness.advance(&mut self.tables.variables[variable].cursor, point);
        debug_assert_eq!(is_live, self.liveness.is_live(variable, point));
        is_live
    }

    /// Whether there is a call from the current instruction up to `end`.
    #[inline]
    pub fn meets_call(&self, end: u32) -> bool {
        self.tables.ahead[self.inst as usize].calls > self.tables.ahead[end as usize].calls
    }

    /// How often a variable lives across a call among some instructions that are still to come, going by its first `most`
    /// segments there.
    pub fn calls_crossed(&self, variable: VReg, insts: Span, most: usize) -> f32 {
        let (start, end) = (Point::before(insts.start), Point::before(insts.end));
        let calls_after = |point: Point| self.tables.ahead[point.next_inst()].calls;
        let (mut total, mut left) = (0.0, most);
        for segment in self.liveness.ahead_of(self.tables.variables[variable].cursor) {
            if segment.start >= end || left == 0 {
                break;
            } else if segment.end > start {
                total += calls_after(segment.start.max(start)) - calls_after(segment.end.min(end));
                left -= 1;
            }
        }
        total as f32
    }
}
