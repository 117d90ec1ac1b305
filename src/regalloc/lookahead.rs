//! Looks at the function backwards before the walk starts, for next uses, hints and calls.

use super::coalesce::Webs;
use super::liveness::{Liveness, Point};
use super::state::{Ahead, Hint, Mention, NEVER, Registers, Tables, Variable};
use super::{Inst, Program, Role};

impl Tables {
    pub fn prepare(&mut self, program: &Program, liveness: &Liveness, webs: &Webs) {
        self.reset(program, liveness);
        for &(param, arg) in webs.copies().iter().filter(|&&(_, arg)| !program.is_constant(arg)) {
            self.variables[arg].hint = Hint::Like(param);
        }
        self.mentions.clear();
        self.mentions.extend(program.operands.iter().map(|operand| Mention {
            variable: webs.variable(operand.vreg),
            role: operand.role,
            next_use: NEVER,
        }));
        let mut ahead = Ahead { calls: 0.0, next_claim: NEVER };
        self.ahead.resize(program.insts.len() + 1, ahead);
        self.ahead[program.insts.len()] = ahead;
        for block in program.blocks.iter().rev() {
            for index in block.insts.range().rev() {
                let inst = &program.insts[index];
                if !inst.claims.is_empty() {
                    ahead.next_claim = index as u32;
                    ahead.calls += if program.is_call(inst) { block.frequency.into() } else { 0.0 };
                }
                self.ahead[index] = ahead;
                self.note_uses(liveness, inst, index as u32);
            }
        }
    }

    fn reset(&mut self, program: &Program, liveness: &Liveness) {
        self.variables.as_vec_mut().clear();
        self.variables.as_vec_mut().extend(program.vregs.entries().map(|(vreg, &info)| {
            let (cursor, end) = liveness.cursor(vreg);
            Variable {
                info,
                cursor,
                end,
                register: None,
                favourite: None,
                hint: Hint::None,
                next_use: NEVER,
                eager_cost: 0.0,
                lazy_cost: 0.0,
                is_reloaded: false,
            }
        }));
        self.assigned.clear();
        self.assigned.resize(program.operands.len(), None);
        self.moves.clear();
        self.definitions.clear();
        for states in [&mut self.entries, &mut self.exits].into_iter().filter(|it| it.len() < program.blocks.len()) {
            states.as_vec_mut().resize(program.blocks.len(), Registers::default());
        }
        self.open_loops.clear();
        self.former_favourites.clear();
        self.planner.forget();
    }

    #[inline]
    fn note_uses(&mut self, liveness: &Liveness, inst: &Inst, index: u32) {
        for operand in inst.uses.range() {
            let Mention { variable, role, .. } = self.mentions[operand];
            let state = &mut self.variables[variable];
            let mut next_use = std::mem::replace(&mut state.next_use, index);
            if next_use == index {
                let twin = self.mentions[inst.uses.range()].iter().find(|other| other.variable == variable);
                next_use = twin.map_or(NEVER, |twin| twin.next_use);
            }
            self.mentions[operand].next_use = next_use;
            match role {
                Role::FixedUse(register) => state.hint = Hint::Register(register),
                Role::Source | Role::Commuted if !liveness.is_live(variable, Point::during(index)) => {
                    let result = self.mentions[inst.operands.start as usize].variable;
                    if self.mentions[inst.uses.start as usize..inst.operands.end as usize]
                        .iter()
                        .all(|other| other.variable != result)
                    {
                        state.hint = Hint::Like(result);
                    }
                }
                _ => {}
            }
        }
    }
}
