//! What the walk over the blocks knows, and the primitive steps that change it.

use super::coalesce::Webs;
use super::edges::Expected;
use super::liveness::{Liveness, Point};
use super::loop_entry::LoopPlanner;
use super::{BlockId, Program, Reg, RegSet, Role, Span, VReg};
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
    Alone,
    /// Simultaneous with its neighbours of this kind.
    Together,
    /// A store at an eviction, which goes if the variable is stored at its definitions.
    Lazy,
    /// A store at a definition, which goes if the variable is stored at its evictions.
    Eager,
}

#[derive(Clone, Copy, Debug)]
pub struct Move {
    /// The instruction that it comes before, or the edge that it is on.
    pub site: u32,
    pub from: Place,
    pub to: Place,
    pub kind: MoveKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hint {
    #[default]
    None,
    Register(Reg),
    /// Whatever this other variable would like.
    Like(VReg),
}

#[derive(Clone, Copy, Debug)]
pub struct Variable {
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

/// An operand, as a variable.
#[derive(Clone, Copy)]
pub struct Mention {
    pub variable: VReg,
    pub role: Role,
    /// The next instruction that reads the variable.
    pub next_use: u32,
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
    pub moves: Vec<Move>,
    pub edge_moves: Vec<Move>,
    pub entries: IndexVec<BlockId, Registers>,
    pub exits: IndexVec<BlockId, Registers>,
    /// The total frequency of the calls before each instruction.
    pub calls_before: Vec<f64>,
    /// For each instruction, the first one from it on that claims registers.
    pub next_claim: Vec<u32>,
    pub open_loops: Vec<OpenLoop>,
    pub former_favourites: Vec<(VReg, Option<Reg>)>,
    pub planner: LoopPlanner,
    pub expected: IndexVec<VReg, Expected>,
}

pub struct Walk<'a> {
    pub program: &'a Program,
    pub liveness: &'a Liveness,
    pub webs: &'a Webs,
    pub tables: &'a mut Tables,
    pub registers: Registers,
    pub block: BlockId,
    pub inst: u32,
    pub frequency: f32,
    /// The callee-saved registers that the function already pays for.
    pub saved: RegSet,
    /// The registers that the innermost loop's header fills.
    pub reserved: RegSet,
}

/// What a store or a load at some frequency costs. The constant term stands for its size.
pub fn cost(frequency: f32) -> f32 {
    frequency + 0.02
}

impl<'a> Walk<'a> {
    pub fn new(program: &'a Program, liveness: &'a Liveness, webs: &'a Webs, tables: &'a mut Tables) -> Self {
        tables.prepare(program, liveness, webs);
        let (registers, block, none) = (Registers::default(), BlockId::new(0), RegSet::EMPTY);
        Self { program, liveness, webs, tables, registers, block, inst: 0, frequency: 1.0, saved: none, reserved: none }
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
        if self.program.callee_saved.contains(register) {
            self.saved.insert(register);
            self.registers.is_framed = true;
        }
    }

    /// Forgets an occupied register's contents.
    #[inline]
    pub fn release(&mut self, register: Reg) {
        self.tables.variables[self.registers.occupant(register)].register = None;
        self.registers.occupied.remove(register);
        self.registers.dirty.remove(register);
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

    pub fn push_move(&mut self, from: Place, to: Place, kind: MoveKind) {
        self.tables.moves.push(Move { site: self.inst, from, to, kind });
    }

    /// Makes `registers` the current state.
    pub fn restore(&mut self, registers: Registers) {
        for (_, variable) in self.registers.iter() {
            self.tables.variables[variable].register = None;
        }
        self.registers = registers;
        for (register, variable) in self.registers.iter() {
            self.tables.variables[variable].register = Some(register);
        }
    }

    /// Whether a variable is live after the current instruction has read its operands.
    #[inline]
    pub fn outlives(&self, variable: VReg) -> bool {
        self.liveness.is_live(variable, Point::during(self.inst))
    }

    #[inline]
    pub fn is_live_in(&self, variable: VReg, block: BlockId) -> bool {
        self.liveness.is_live(variable, Point::before(self.program.blocks[block].insts.start + 1))
    }

    /// How often a variable lives across a call among some instructions, going by its first `most` segments there.
    pub fn calls_crossed(&self, variable: VReg, insts: Span, most: usize) -> f32 {
        let (start, end) = (Point::before(insts.start), Point::before(insts.end));
        let before = |point: Point| self.tables.calls_before[point.clamp(start, end).next_inst()];
        let segments = self.liveness.segments_from(variable, start).iter().take(most);
        let inside = segments.take_while(|segment| segment.start < end);
        inside.map(|segment| before(segment.end) - before(segment.start)).sum::<f64>() as f32
    }
}

impl Tables {
    /// Looks at the function backwards, for next uses and hints.
    fn prepare(&mut self, program: &Program, liveness: &Liveness, webs: &Webs) {
        let fresh = Variable {
            register: None,
            favourite: None,
            hint: Hint::None,
            next_use: NEVER,
            eager_cost: 0.0,
            lazy_cost: 0.0,
            is_reloaded: false,
        };
        self.variables.reset(fresh, program.vregs.len());
        self.mentions.clear();
        self.mentions.extend(program.operands.iter().map(|operand| Mention {
            variable: webs.variable(operand.vreg),
            role: operand.role,
            next_use: NEVER,
        }));
        self.assigned.clear();
        self.assigned.resize(program.operands.len(), None);
        self.moves.clear();
        self.edge_moves.clear();
        self.entries.as_vec_mut().clear();
        self.exits.as_vec_mut().clear();
        self.open_loops.clear();
        self.former_favourites.clear();
        self.planner.forget();
        self.count_calls(program);

        for edge in program.edges.iter().filter(|edge| edge.args.len() > 0) {
            for (param, arg) in program.bindings(edge) {
                let (param, arg) = (webs.variable(param), webs.variable(arg));
                if param != arg && !program.is_constant(arg) {
                    self.variables[arg].hint = Hint::Like(param);
                }
            }
        }
        self.next_claim.resize(program.insts.len() + 1, NEVER);
        self.next_claim[program.insts.len()] = NEVER;
        for (index, inst) in program.insts.iter().enumerate().rev() {
            self.next_claim[index] = if inst.claims.is_empty() { self.next_claim[index + 1] } else { index as u32 };
            let mentions = &mut self.mentions[inst.operands.range()];
            for mention in mentions.iter_mut() {
                mention.next_use = self.variables[mention.variable].next_use;
            }
            for mention in mentions.iter().filter(|mention| !mention.role.is_def() && mention.role != Role::Pass) {
                let variable = &mut self.variables[mention.variable];
                variable.next_use = index as u32;
                match mention.role {
                    Role::FixedUse(register) => variable.hint = Hint::Register(register),
                    Role::Source | Role::Commuted
                        if !liveness.is_live(mention.variable, Point::during(index as u32)) =>
                    {
                        let result = mentions[0].variable;
                        let is_taken = |other: &Mention| !other.role.is_def() && other.variable == result;
                        if result != mention.variable && !mentions.iter().any(is_taken) {
                            variable.hint = Hint::Like(result);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn count_calls(&mut self, program: &Program) {
        self.calls_before.clear();
        let mut total = 0.0;
        for block in program.blocks.iter() {
            for inst in &program.insts[block.insts.range()] {
                self.calls_before.push(total);
                if program.is_call(inst) {
                    total += f64::from(block.frequency);
                }
            }
        }
        self.calls_before.push(total);
    }
}
