//! What an x86 instruction does to a slot of the stack.
//!
//! Unoptimized code keeps a syscall's number in one, and a seventh argument travels in one. A slot that `push` fills and
//! the next few instructions read is safe. Any other is trusted only in a function that never takes an address in its
//! frame, so that nothing else can write there.

use std::ops::Range;

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::FxHashMap;

use super::listing::{Listing, mark};
use super::machine::x86::{self, RBP, RSP, number};
use super::machine::{Place, Slot, Write};

/// How far from an instruction the ends of its function are sought.
const LONGEST_FUNCTION: usize = 1 << 14;

/// The frames that one search has looked at, by where their functions start. `None` is one that others may write to.
pub(super) type Frames = FxHashMap<usize, Option<Frame>>;

#[derive(Default)]
pub(super) struct Frame {
    has_frame_pointer: bool,
    /// Where the function stores, and how many bytes.
    stores: Vec<(Slot, usize)>,
}

fn overlaps(slot: Slot, (store, size): (Slot, usize)) -> bool {
    let distance = i64::from(slot.offset) - i64::from(store.offset);
    slot.base == store.base && distance > -4 && (size == 0 || distance < size as i64)
}

fn writes(access: OpAccess) -> bool {
    !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess | OpAccess::None)
}

fn links_frame(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Mov
        && [instruction.op0_register(), instruction.op1_register()].map(number) == [Some(RBP), Some(RSP)]
}

/// What an instruction takes from one of its operands.
fn source(instruction: &Instruction, operand: u32) -> Write {
    let register = number(instruction.op_register(operand)).map(Place::Register);
    match instruction.try_immediate(operand) {
        Ok(constant) => Write::Constant(constant as u32),
        Err(_) if instruction.op_kind(operand) == OpKind::Register => register.map_or(Write::Unknown, Write::Copy),
        Err(_) => x86::slot(instruction).map_or(Write::Unknown, |slot| Write::Copy(Place::Slot(slot))),
    }
}

impl Listing<'_> {
    pub(super) fn write_slot(
        &mut self,
        position: usize,
        slot: Slot,
        within: &Range<usize>,
        frames: &mut Frames,
    ) -> Write {
        let instruction = self.instruction(position);
        let is_relocated = self.is_relocated(position, instruction.len());
        let moved = |distance: i32| match slot.offset.checked_add(distance) {
            Some(offset) => Write::Copy(Place::Slot(Slot { base: RSP, offset })),
            None => Write::Unknown,
        };
        let pushed = -instruction.stack_pointer_increment();
        let adjusts = number(instruction.op0_register()) == Some(RSP);
        match (slot.base, instruction.mnemonic(), instruction.try_immediate(1)) {
            (RSP, Mnemonic::Push, _) if slot.offset == 0 && pushed >= 4 && !is_relocated => {
                return source(&instruction, 0);
            }
            (RSP, Mnemonic::Push, _) if slot.offset >= pushed || slot.offset <= -4 => return moved(-pushed),
            (RSP, Mnemonic::Pop, _) if instruction.op0_kind() == OpKind::Register && !adjusts => return moved(-pushed),
            (RSP, Mnemonic::Add, Ok(size)) if adjusts => return moved(size as i32),
            (RSP, Mnemonic::Sub, Ok(size)) if adjusts => return moved((size as i32).wrapping_neg()),
            (RBP, ..) if links_frame(&instruction) => return moved(0),
            _ => {}
        }

        // How many instructions store to the slot, if only this function can.
        let mut stores = |listing: &mut Self| {
            let function = listing.function_around(position, within)?;
            let frame = frames.entry(function.start).or_insert_with(|| listing.private_frame(function)).as_ref()?;
            let count = frame.stores.iter().filter(|&&store| overlaps(slot, store)).count();
            (slot.base == RSP || frame.has_frame_pointer).then_some(count)
        };
        if matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall | FlowControl::Interrupt)
        {
            // `setjmp` may return again after a later store. A call also overwrites the red zone.
            let survives = (slot.base == RBP || slot.offset >= 0) && stores(self).is_some_and(|count| count <= 1);
            return if survives { Write::Nothing } else { Write::Unknown };
        }
        if self.decoder.write(position, slot.base) != Write::Nothing {
            return Write::Unknown;
        }
        if !InstructionInfoFactory::new().info(&instruction).used_memory().iter().any(|used| writes(used.access())) {
            return Write::Nothing;
        }
        let size = instruction.memory_size().size();
        match x86::slot(&instruction).filter(|store| store.base == slot.base) {
            Some(store) if !overlaps(slot, (store, size)) => Write::Nothing,
            _ if stores(self).is_none() => Write::Unknown,
            Some(store) if store == slot && size >= 4 && instruction.mnemonic() == Mnemonic::Mov && !is_relocated => {
                source(&instruction, 1)
            }
            Some(_) => Write::Unknown,
            None => Write::Nothing,
        }
    }

    fn function_around(&mut self, position: usize, within: &Range<usize>) -> Option<Range<usize>> {
        let is_end =
            |at: &usize| self.has(*at, mark::BOUNDARY) || [within.start, within.end, self.marks.len()].contains(at);
        let start = (0..=position).rev().take(LONGEST_FUNCTION).find(is_end);
        let end = (position + 1..).take(LONGEST_FUNCTION).find(is_end);
        let function = start.zip(end).map(|(start, end)| start..end);
        let is_affordable = self.spend(function.as_ref().map_or(LONGEST_FUNCTION, Range::len) / 32);
        function.filter(|_| is_affordable && within.contains(&position))
    }

    /// `None` if an address in the frame may be known elsewhere, or be computed.
    fn private_frame(&mut self, function: Range<usize>) -> Option<Frame> {
        self.spend(function.len() / 4).then_some(())?;
        let instructions: Vec<_> = self.instructions(function.clone()).map(|at| self.instruction(at)).collect();
        let mut frame = Frame { has_frame_pointer: instructions.iter().any(links_frame), ..Frame::default() };
        let bases: &[u8] = if frame.has_frame_pointer { &[RSP, RBP] } else { &[RSP] };
        let is_base = |register: Register| number(register).is_some_and(|it| bases.contains(&it));
        let mut effects = InstructionInfoFactory::new();
        for instruction in instructions.iter().filter(|instruction| !links_frame(instruction)) {
            let (first, mnemonic) = (instruction.op0_register(), instruction.mnemonic());
            let is_routine = match mnemonic {
                Mnemonic::Push | Mnemonic::Pop => number(first) == Some(RBP),
                Mnemonic::Add | Mnemonic::Sub | Mnemonic::And | Mnemonic::Lea | Mnemonic::Mov => {
                    number(first) == Some(RSP)
                }
                _ => false,
            };
            let names_base = (0..instruction.op_count()).any(|operand| is_base(instruction.op_register(operand)));
            let computes =
                is_base(instruction.memory_base()) && (mnemonic == Mnemonic::Lea || x86::slot(instruction).is_none());
            // The function's cold part has the same frame, and is not looked at.
            let leaves = instruction.flow_control() == FlowControl::ConditionalBranch
                && !self.position(instruction.near_branch_target()).is_some_and(|target| function.contains(&target));
            if leaves || (!is_routine && (names_base || computes)) {
                return None;
            }
            let stores = instruction.op0_kind() == OpKind::Memory && writes(effects.info(instruction).op0_access());
            frame
                .stores
                .extend(x86::slot(instruction).filter(|_| stores).map(|at| (at, instruction.memory_size().size())));
        }
        Some(frame)
    }
}
