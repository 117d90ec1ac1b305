//! Finds what x86-64 code does with a function's address, by walking control flow forwards from where it is loaded.
//!
//! Compilers keep an address in a register to call it in a loop. Those calls are as good as direct ones.

use std::ops::Range;

use iced_x86::{ConditionCode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess};
use rustc_hash::FxHashSet;

use super::listing::Listing;
use super::machine::x86::{ARGUMENT_REGISTERS, RAX, number};

const RESULT_REGISTERS: [u8; 2] = [RAX, 2];

/// The register that an instruction fills without looking at what it held.
fn loaded(instruction: &Instruction) -> Option<u8> {
    let target = instruction.op0_register();
    number(target).filter(|_| target.size() >= 4 && matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Lea))
}

impl Listing<'_> {
    /// The calls and jumps that go to the address which the instruction at `position` mentions. `None` if the address
    /// may be kept or passed on, or is live when control leaves `within`.
    pub fn transfers(&mut self, position: usize, within: Range<usize>) -> Option<Vec<usize>> {
        let first = self.instruction(position);
        if first.flow_control() != FlowControl::Next {
            return Some(vec![position]);
        }
        if first.mnemonic() == Mnemonic::Cmp {
            return Some(Vec::new());
        }
        let mut transfers = Vec::new();
        let mut seen = FxHashSet::default();
        let mut effects = InstructionInfoFactory::new();
        let mut pending = vec![(position + first.len(), loaded(&first)?)];
        while let Some(question @ (position, register)) = pending.pop() {
            if !seen.insert(question) {
                continue;
            }
            if !within.contains(&position) || !self.is_instruction(position) || !self.spend(1) {
                return None;
            }
            let instruction = self.instruction(position);
            let next = position + instruction.len();
            let is = |operand| number(instruction.op_register(operand)) == Some(register);
            let used = effects.info(&instruction).used_registers().iter();
            let accesses: Vec<_> =
                used.filter(|it| number(it.register()) == Some(register)).map(|it| it.access()).collect();
            let is_argument = ARGUMENT_REGISTERS.contains(&register);
            let is_caller_saved = is_argument || matches!(register, RAX | 10 | 11);
            let is_live = match (instruction.flow_control(), instruction.mnemonic()) {
                (_, Mnemonic::Syscall) => true,
                (FlowControl::IndirectCall | FlowControl::IndirectBranch, _) if is(0) => {
                    transfers.push(position);
                    !is_caller_saved
                }
                (FlowControl::Call | FlowControl::IndirectCall | FlowControl::IndirectBranch, _) if is_argument => {
                    return None;
                }
                (FlowControl::Return, _) if RESULT_REGISTERS.contains(&register) => return None,
                // Only the bounds of a stretch of code are compared for order, as libc does to cancel a thread.
                (_, Mnemonic::Cmp) if (is(0) || is(1)) && self.tests_order(next) => false,
                (_, Mnemonic::Cmp | Mnemonic::Test) => true,
                (_, Mnemonic::Mov) if is(1) => {
                    pending.push((next, loaded(&instruction)?));
                    true
                }
                _ if accesses.iter().any(|access| !matches!(access, OpAccess::Write | OpAccess::CondWrite)) => {
                    return None;
                }
                (FlowControl::Call | FlowControl::IndirectCall, _) => !is_caller_saved,
                _ => !(accesses.contains(&OpAccess::Write) && instruction.op0_register().size() >= 4),
            };
            if is_live {
                pending.extend(self.successors(position).into_iter().map(|position| (position, register)));
            }
        }
        Some(transfers)
    }

    fn tests_order(&self, position: usize) -> bool {
        use ConditionCode::{a, ae, b, be};
        self.is_instruction(position) && matches!(self.instruction(position).condition_code(), a | ae | b | be)
    }
}
