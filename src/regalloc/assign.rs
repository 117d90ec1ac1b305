//! The walk that gives each operand a place.

use super::choose::Purpose;
use super::state::{Definition, Mention, Move, MoveKind, Place, Walk, cost};
use super::{Inst, Reg, RegSet, Role, VReg};

/// The registers that an instruction reads by the allocator's choice.
#[derive(Clone, Copy, Default)]
struct Reads {
    all: RegSet,
    late: RegSet,
    /// Those whose variable is not needed afterwards.
    dying: RegSet,
    /// Those that save a move if a result takes them over.
    tied: RegSet,
    /// Whether some such operand is in no register.
    is_incomplete: bool,
}

impl Walk<'_> {
    pub fn assign_all(&mut self) {
        let program = self.program;
        for (id, block) in program.blocks.entries() {
            (self.block, self.block_end, self.frequency) = (id, block.insts.end, block.frequency);
            let (label, insts) = program.insts[block.insts.range()].split_first().expect("a block has a label");
            self.inst = block.insts.start;
            if id.index() > 0 {
                self.enter();
            }
            // The label of the entry, and of where a call leads, defines what arrives in registers.
            if !label.claims.is_empty() {
                self.forget_redefined();
                self.meet_claims(label);
                self.assign_defs(label, Reads::default());
            }
            if (block.incoming.len() > 1) | !label.operands.is_empty() | block.heads.is_some() {
                self.tables.entries[id] = self.registers;
            }
            for inst in insts {
                self.inst += 1;
                self.assign(inst);
            }
            if !block.edges.is_empty() {
                self.tables.exits[id] = self.registers;
            }
        }
    }

    /// A variable that the label defines counts as live in the block, but its earlier value is not.
    fn forget_redefined(&mut self) {
        for operand in self.program.params(self.block) {
            let stale = self.tables.variables[self.webs.variable(operand.vreg)].register;
            stale.into_iter().for_each(|register| self.release(register));
        }
    }

    #[inline]
    fn assign(&mut self, inst: &Inst) {
        if !inst.claims.is_empty() {
            self.meet_claims(inst);
        }
        let mut reads = self.assign_uses(inst);
        if reads.is_incomplete {
            self.reload(inst, reads.all);
            reads = self.assign_uses(inst);
        }
        self.release_all(reads.dying);
        if !inst.defs().is_empty() {
            self.assign_defs(inst, reads);
        }
    }

    /// Reads the operands that may go anywhere from where they are.
    #[inline(always)]
    fn assign_uses(&mut self, inst: &Inst) -> Reads {
        let mut reads = Reads::default();
        for index in inst.uses.range() {
            let Mention { variable, role, next_use } = self.tables.mentions[index];
            let state = &mut self.tables.variables[variable];
            state.next_use = next_use;
            if role.fixed().is_some() {
                continue;
            }
            self.tables.assigned[index] = state.register;
            let Some(register) = state.register else {
                reads.is_incomplete = true;
                continue;
            };
            reads.late.insert_if(role.is_late(), register);
            reads
                .tied
                .insert_if(matches!(role, Role::Source | Role::Commuted) & !reads.all.contains(register), register);
            reads.all.insert(register);
            reads.dying.insert_if(!self.outlives(variable), register);
        }
        reads
    }

    /// Loads the operands that cannot be read from their homes, or are worth a register.
    #[inline(never)]
    fn reload(&mut self, inst: &Inst, read: RegSet) {
        let mut excluded = inst.claims | read;
        for index in inst.uses.range() {
            let Mention { variable, role, next_use } = self.tables.mentions[index];
            if role.fixed().is_some() || self.read(variable) != Place::Home(variable) {
                continue;
            }
            let may_stay = role.accepts_home(self.tables.variables[variable].info.origin);
            if !may_stay || self.is_worth_loading(variable, next_use, excluded) {
                let register = self.take_register(variable, excluded, Purpose::Reload);
                self.push_move(Place::Home(variable), Place::Register(register), MoveKind::Always);
                self.bind(variable, register);
                excluded.insert(register);
            }
        }
    }

    fn assign_defs(&mut self, inst: &Inst, reads: Reads) {
        let (mut taken, mut unused) = (inst.claims | reads.late, RegSet::EMPTY);
        for index in inst.defs().range() {
            let Mention { variable, role, .. } = self.tables.mentions[index];
            let register = match role {
                Role::FixedDef(register) => register,
                Role::Def => self.take_register(variable, taken, Purpose::Define(reads.tied & reads.dying)),
                Role::EarlyDef => self.take_register(variable, taken | reads.all, Purpose::Define(RegSet::EMPTY)),
                _ => continue,
            };
            taken.insert(register);
            self.tables.assigned[index] = Some(register);
            self.bind(variable, register);
            self.registers.dirty.insert(register);
            let state = &mut self.tables.variables[variable];
            if role.fixed().is_none() {
                state.favourite.get_or_insert(register);
            }
            // Nothing can be stored after a terminator, and only its successors know which of its results are live.
            if self.inst + 1 == self.block_end {
                state.eager_cost = f32::INFINITY;
                continue;
            }
            state.eager_cost += cost(self.frequency);
            self.tables.definitions.push(Definition { inst: self.inst, variable, register });
            unused.insert_if(!self.is_live_after(variable), register);
        }
        self.release_all(unused);
    }

    /// Empties the registers that an instruction claims and fills in its fixed operands, all in one parallel move.
    #[inline(never)]
    fn meet_claims(&mut self, inst: &Inst) {
        self.claimed |= inst.claims;
        self.tables.transfers.clear();
        // The registers that are read after the move and must keep their variable for that.
        let mut pinned = RegSet::EMPTY;
        let mut in_place = RegSet::EMPTY;
        let mut dying = RegSet::EMPTY;
        for index in inst.uses.range() {
            let Mention { variable, role, .. } = self.tables.mentions[index];
            let Role::FixedUse(register) = role else {
                pinned |= RegSet::from_iter(self.tables.variables[variable].register);
                continue;
            };
            self.tables.assigned[index] = Some(register);
            let from = self.read(variable);
            if let Place::Register(held) = from {
                dying.insert_if(!self.outlives(variable), held);
            }
            if from == Place::Register(register) {
                in_place.insert(register);
            } else {
                self.tables.transfers.push((from, register));
            }
        }
        self.release_all(dying - pinned);

        let is_call = self.program.is_call(inst);
        let in_the_way = self.registers.occupied & (inst.claims - (in_place - inst.clobbers));
        if !in_the_way.is_empty() {
            self.displace(in_the_way, inst.claims | pinned, is_call);
        }
        self.registers.is_framed |= is_call;

        for index in 0..self.tables.transfers.len() {
            let (from, to) = self.tables.transfers[index];
            let step =
                Move { site: self.inst, from, to: Place::Register(to), kind: MoveKind::Always, is_parallel: true };
            self.tables.moves.push(step);
            // What was just loaded into a register that survives may as well stay there.
            if !inst.clobbers.contains(to)
                && let Place::Home(variable) = from
                && self.place(variable) == from
                && self.outlives(variable)
            {
                self.bind(variable, to);
            }
        }
    }

    /// Moves variables to other registers or to memory. The one that is needed first has the first choice.
    fn displace(&mut self, mut registers: RegSet, mut excluded: RegSet, is_call: bool) {
        while let Some(from) =
            registers.iter().min_by_key(|&register| self.tables.variables[self.registers.occupant(register)].next_use)
        {
            registers.remove(from);
            let variable = self.registers.occupant(from);
            let Some(to) = self.find_refuge(variable, excluded, is_call) else {
                self.evict(from);
                continue;
            };
            excluded.insert(to);
            self.tables.transfers.push((Place::Register(from), to));
            self.rebind(variable, from, to);
        }
    }

    fn rebind(&mut self, variable: VReg, from: Reg, to: Reg) {
        if self.registers.dirty.contains(from) {
            self.registers.dirty.insert(to);
        }
        self.release(from);
        self.bind(variable, to);
    }
}
