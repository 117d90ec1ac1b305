//! The walk that gives each operand a place.

use smallvec::SmallVec;

use super::choose::Purpose;
use super::liveness::Point;
use super::state::{Mention, MoveKind, Place, Walk, cost};
use super::{Inst, Reg, RegSet, Role, VReg};

impl Walk<'_> {
    pub fn assign_all(&mut self) {
        for (id, block) in self.program.blocks.entries() {
            (self.block, self.inst, self.frequency) = (id, block.insts.start, block.frequency);
            if id.index() > 0 {
                self.enter();
            }
            // The label of the entry, and of where a call leads, defines what arrives in registers.
            if id.index() == 0 || !self.program.insts[self.inst as usize].claims.is_empty() {
                self.forget_redefined();
                self.assign();
            }
            self.tables.entries.push(self.registers);
            for inst in block.insts.start + 1..block.insts.end {
                self.inst = inst;
                self.assign();
            }
            self.tables.exits.push(self.registers);
        }
    }

    /// A variable that the label defines counts as live in the block, but its earlier value is not.
    fn forget_redefined(&mut self) {
        for operand in self.program.params(self.block) {
            let stale = self.tables.variables[self.webs.variable(operand.vreg)].register;
            stale.into_iter().for_each(|register| self.release(register));
        }
    }

    fn assign(&mut self) {
        let inst = self.program.insts[self.inst as usize];
        if !inst.claims.is_empty() {
            self.meet_claims(&inst);
        }
        let read = self.assign_uses(&inst);

        // An early result may be a new value of a variable that this instruction still reads, so it is bound later.
        let mut taken = inst.claims;
        for index in inst.operands.range() {
            let mention = self.tables.mentions[index];
            if mention.role == Role::EarlyDef {
                let register = self.take_register(mention.variable, taken | read, Purpose::Define(RegSet::EMPTY));
                self.tables.assigned[index] = Some(register);
                taken.insert(register);
            }
        }

        let mut handed_over = RegSet::EMPTY;
        for index in inst.operands.range() {
            let Mention { variable, role, next_use } = self.tables.mentions[index];
            self.tables.variables[variable].next_use = next_use;
            if role.is_def() || role == Role::Pass {
                continue;
            }
            let Some(register) = self.tables.assigned[index] else { continue };
            if role.is_late() {
                taken.insert(register);
            }
            if let Some(held) = self.tables.variables[variable].register
                && !self.outlives(variable)
            {
                self.release(held);
                if matches!(role, Role::Source | Role::Commuted) {
                    handed_over.insert(held);
                }
            }
        }
        self.assign_defs(&inst, taken, handed_over);
    }

    /// Places the operands that may go anywhere, and gives their registers.
    fn assign_uses(&mut self, inst: &Inst) -> RegSet {
        let (mut read, mut any_missing) = (RegSet::EMPTY, false);
        for index in inst.operands.range() {
            let mention = self.tables.mentions[index];
            if mention.role.is_free_use() {
                let register = self.tables.variables[mention.variable].register;
                self.tables.assigned[index] = register;
                register.into_iter().for_each(|register| read.insert(register));
                any_missing |= register.is_none();
            }
        }
        if !any_missing {
            return read;
        }
        for index in inst.operands.range() {
            let Mention { variable, role, next_use } = self.tables.mentions[index];
            if !role.is_free_use() || self.tables.assigned[index].is_some() {
                continue;
            }
            if let Place::Home(_) = self.read(variable) {
                let excluded = inst.claims | read;
                let may_stay = role.accepts_home(self.program.vregs[variable].origin);
                if may_stay && !self.is_worth_loading(variable, next_use, excluded) {
                    continue;
                }
                let register = self.take_register(variable, excluded, Purpose::Reload);
                self.push_move(Place::Home(variable), Place::Register(register), MoveKind::Alone);
                self.bind(variable, register);
                read.insert(register);
                for other in inst.operands.range() {
                    let mention = self.tables.mentions[other];
                    if mention.variable == variable && mention.role.is_free_use() {
                        self.tables.assigned[other] = Some(register);
                    }
                }
            }
        }
        read
    }

    fn assign_defs(&mut self, inst: &Inst, mut taken: RegSet, handed_over: RegSet) {
        let mut unused = RegSet::EMPTY;
        // Nothing can be stored after a terminator, and only its successors know which of its results are live.
        let is_terminator = self.inst + 1 == self.program.blocks[self.block].insts.end;
        for index in inst.operands.range() {
            let Mention { variable, role, .. } = self.tables.mentions[index];
            let register = match (role, self.tables.assigned[index]) {
                (Role::FixedDef(register), _) | (Role::EarlyDef, Some(register)) => register,
                (Role::Def, _) => self.take_register(variable, taken, Purpose::Define(handed_over)),
                _ => continue,
            };
            taken.insert(register);
            self.tables.assigned[index] = Some(register);
            self.bind(variable, register);
            self.registers.dirty.insert(register);
            let state = &mut self.tables.variables[variable];
            state.eager_cost += if is_terminator { f32::INFINITY } else { cost(self.frequency) };
            if role.fixed().is_none() {
                state.favourite.get_or_insert(register);
            }
            if !is_terminator && !self.liveness.is_live(variable, Point::before(self.inst + 1)) {
                unused.insert(register);
            }
        }
        unused.iter().for_each(|register| self.release(register));
    }

    /// Empties the registers that an instruction claims and fills in its fixed operands, all in one parallel move.
    fn meet_claims(&mut self, inst: &Inst) {
        let mut moves: SmallVec<[(Place, Reg); 16]> = SmallVec::new();
        // The registers that are read after the move and must keep their variable for that.
        let mut pinned = RegSet::EMPTY;
        let mut in_place = RegSet::EMPTY;
        let mut passed = RegSet::EMPTY;
        for index in inst.operands.range() {
            let Mention { variable, role, .. } = self.tables.mentions[index];
            let held = self.tables.variables[variable].register;
            if let Role::FixedUse(register) = role {
                self.tables.assigned[index] = Some(register);
                held.into_iter().for_each(|held| passed.insert(held));
                match self.read(variable) {
                    from if from == Place::Register(register) => in_place.insert(register),
                    from => moves.push((from, register)),
                }
            } else if role.is_free_use() {
                held.into_iter().for_each(|held| pinned.insert(held));
            }
        }
        for register in (passed - pinned).iter() {
            if !self.outlives(self.registers.occupant(register)) {
                self.release(register);
            }
        }

        let in_the_way = self.registers.occupied & (inst.claims - (in_place - inst.clobbers));
        let mut displaced: SmallVec<[Reg; 16]> = in_the_way.iter().collect();
        displaced.sort_by_key(|&register| self.tables.variables[self.registers.occupant(register)].next_use);
        let is_call = self.program.is_call(inst);
        let mut excluded = inst.claims | pinned;
        for from in displaced {
            let variable = self.registers.occupant(from);
            let Some(to) = self.find_refuge(variable, excluded, is_call) else {
                self.evict(from);
                continue;
            };
            excluded.insert(to);
            moves.push((Place::Register(from), to));
            self.rebind(variable, from, to);
        }
        self.registers.is_framed |= is_call;

        for &(from, to) in &moves {
            self.push_move(from, Place::Register(to), MoveKind::Together);
            // What was just loaded into a register that survives may as well stay there.
            if let Place::Home(variable) = from
                && !inst.clobbers.contains(to)
                && self.place(variable) == from
                && self.outlives(variable)
            {
                self.bind(variable, to);
            }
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
