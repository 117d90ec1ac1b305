//! What each instruction and terminator does.

use std::rc::Rc;

use smallvec::SmallVec;

use super::convention::{self, Cursor, VaList};
use super::fault::{Signal, Step, Stop, invalid};
use super::floats::FloatEnvironment;
use super::machine::{Frame, Machine};
use super::memory::Memory;
use super::prepared::Prepared;
use crate::ir::{
    AtomicOp, Attribute, Block, Effect, Extension, Function, Inst, List, Query, Terminator, Value, evaluate,
};

/// What `stacksave` counts from, so that a stray number is not taken for its result.
const STACK_MARK: u64 = 0x57ac << 48;

/// Where the innermost frame is: a block, and how many of its instructions have begun.
type Counter = (Block, usize);

impl<'a> Machine<'a> {
    /// Calls `target` with integer arguments, runs until it returns, and gives its integer result.
    pub fn run_to_return(&mut self, target: u64, arguments: &[u64]) -> Step<u64> {
        self.registers.clear_stack();
        self.registers.integers[..arguments.len()].copy_from_slice(arguments);
        self.call(target)?;
        while let Some(frame) = self.frames.last() {
            if frame.next == 0 {
                self.furnish_block()?;
            }
            let frame = self.frames.last_mut().expect("a function is running");
            let (code, first_value) = (Rc::clone(&frame.code), frame.first_value);
            let values = &mut self.values[first_value..];
            let mut counter = (frame.block, frame.next);
            let (stamps, serial) = (&self.stamps[frame.first_stamp..][..code.needs.len()], frame.serial);
            let is_furnished = |block: Block| stamps.get(block.index()).is_none_or(|stamp| stamp.serial == serial);
            let (memory, floats) = (&mut self.memory, &mut self.library.floats);
            let outcome = match self.early_traps.is_empty() {
                true => run_plain::<false>(code.function, &mut counter, values, memory, floats, is_furnished),
                false => run_plain::<true>(code.function, &mut counter, values, memory, floats, is_furnished),
            };
            (frame.block, frame.next) = counter;
            outcome.map_err(|stop| self.name_missing_symbol(stop))?;
            let Some(index) = counter.1.checked_sub(1) else { continue };
            match code.function[counter.0].insts.get(index) {
                Some(&value) => self.step(&code, first_value, value)?,
                None => self.terminate(&code.function[counter.0].terminator)?,
            }
        }
        Ok(self.registers.integers[0])
    }

    fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a function is running")
    }

    /// An access to an undefined symbol is better reported by its name.
    fn name_missing_symbol(&self, stop: Stop) -> Stop {
        let frame = self.frame();
        match frame.instruction().map(|value| frame.code.function[value]) {
            Some(Inst::Load { address, .. } | Inst::Store { address, .. })
                if let Some(symbol) = self.memory.import_at(self.values[frame.first_value + address.index()])
                    && self.image.routines[symbol].is_none() =>
            {
                self.missing(symbol).into()
            }
            _ => stop,
        }
    }

    /// Runs an instruction that [`run_plain`] does not.
    fn step(&mut self, code: &Prepared<'a>, first_value: usize, value: Value) -> Step {
        let function = code.function;
        let position = function.position_of(value);
        let get = |operand: Value| self.values[first_value + operand.index()];
        if let Inst::Check { offset, size, length } = function[value] {
            let role = code.check_roles.get(&value).copied();
            return self.early_traps.check(value, role, [offset, size, length].map(get), position);
        }
        if function[value].effect() == Effect::Acts {
            self.early_traps.before_effect()?;
        }
        self.memory.wides.sweep(&self.values);
        let result = match function[value] {
            Inst::Call { callee, args, signature, .. } => {
                let signature = &function[signature];
                let has_hidden_pointer = convention::result_in_memory(self.module, signature).is_some();
                let mut cursor = Cursor::after_integers(has_hidden_pointer.into());
                let frame = self.frames.last().expect("a function is running");
                let is_tail_call =
                    function[frame.block].terminator == Terminator::TailCall && frame.is_at_ending_call();
                match frame.forwarded.as_deref().filter(|_| signature.has(Attribute::Forward)) {
                    Some(arguments) => self.registers = arguments.clone(),
                    None => self.registers.clear_stack(),
                }
                self.registers.is_tail_convention = signature.has(Attribute::TailConvention);
                if has_hidden_pointer {
                    self.registers.integers[0] = if is_tail_call { frame.result_address } else { get(value) };
                }
                for ((&ty, &arg), index) in signature.params.iter().zip(&function[args]).zip(0..) {
                    cursor.is_unnamed |= signature.variadic_after == Some(index);
                    self.registers.send(&mut cursor, self.module, &self.memory, ty, get(arg))?;
                }
                let callee = get(callee);
                self.drop_frames(self.frames.len() - usize::from(is_tail_call));
                return self.call(callee);
            }
            Inst::LandingPad { .. } => {
                code.set_result(&mut self.values[first_value..], value, 1, 0);
                self.controls.thrown
            }
            // No personality runs here, so it is enough that types differ and that none is zero.
            Inst::TypeId { info } => function.as_symbol(info).map_or(1, |symbol| 2 + symbol.index() as u64),
            Inst::Query { query: Query::FrameAddress } => {
                let (address, return_address) = (get(value), self.return_address());
                return Ok(self.memory.write(address + 8, &return_address.to_le_bytes())?);
            }
            Inst::Query { query: Query::ReturnAddress } => self.return_address(),
            Inst::Query { query: Query::ThreadPointer } => self.thread_pointer()?,
            Inst::Breakpoint => return Err(Stop::Signal(Signal::Trap, invalid("the program reached `debugtrap`"))),
            Inst::Syscall { args, .. } => {
                let mut operands = [0; 7];
                operands.iter_mut().zip(&function[args]).for_each(|(operand, &arg)| *operand = get(arg));
                let [number, arguments @ ..] = operands;
                self.kernel.syscall(&mut self.memory, number, arguments, position)?
            }
            inst @ (Inst::Vector { .. } | Inst::Load { .. } | Inst::Store { .. }) => {
                self.step_wide(function, first_value, inst)?
            }
            inst if inst.is_x87() => self.step_wide(function, first_value, inst)?,
            Inst::Alloc { size, .. } => self.push_object(get(size), position)?,
            Inst::StackSave => STACK_MARK + self.dynamic_objects(),
            Inst::StackRestore { saved } => {
                let kept = get(saved).wrapping_sub(STACK_MARK);
                if kept > self.dynamic_objects() {
                    return Err(invalid("`stackrestore` needs what a `stacksave` of this call gave").into());
                }
                self.keep_dynamic_objects(kept);
                0
            }
            Inst::VaStart { list } => {
                let arguments = self.frame().variable_arguments;
                return Ok(arguments.store(&mut self.memory, get(list))?);
            }
            Inst::VaArg { ty, list } => {
                let mut arguments = VaList::load(&self.memory, get(list))?;
                let bits = match ty.is_wide() {
                    true => self.memory.load_wide(ty, arguments.next_address(ty))?,
                    false => arguments.next(&self.memory, ty)?,
                };
                arguments.store(&mut self.memory, get(list))?;
                bits
            }
            Inst::Assembly { .. } => {
                let values = &self.values[first_value..];
                for (output, index) in
                    super::assembly::run(function, value, values, &mut self.memory)?.into_iter().zip(0..)
                {
                    let values = &mut self.values[first_value..];
                    let bits = match output {
                        super::assembly::Output::Integer(bits) => bits,
                        super::assembly::Output::Input(input) => values[input.index()],
                    };
                    code.set_result(values, value, index, bits);
                }
                return Ok(());
            }
            inst => unreachable!("{inst:?} needs only values and memory"),
        };
        self.values[first_value + value.index()] = result;
        Ok(())
    }

    fn terminate(&mut self, terminator: &Terminator) -> Step {
        self.early_traps.before_effect()?;
        match *terminator {
            Terminator::Return(results) => Ok(self.leave(results)?),
            Terminator::Resume(list) => {
                let frame = self.frame();
                let get = |index: usize| self.values[frame.first_value + frame.code.function[list][index].index()];
                let (exception, routine) = (get(0), get(2));
                self.registers.integers[0] = exception;
                self.call(routine)
            }
            Terminator::Trap => Err(Stop::Signal(Signal::IllegalInstruction, invalid("the program reached `hlt`"))),
            Terminator::Unreachable => Err(invalid("the program reached a place that it declares unreachable").into()),
            _ => unreachable!("a jump needs only values"),
        }
    }
}

/// Runs the instructions and jumps that need only values and memory, up to the first that needs more, or to a block
/// that is not furnished yet. With
/// `TRAP_IS_DUE`, that includes every effect and branch.
fn run_plain<const TRAP_IS_DUE: bool>(
    function: &Function,
    (block, next): &mut Counter,
    values: &mut [u64],
    memory: &mut Memory,
    floats: &mut FloatEnvironment,
    is_furnished: impl Fn(Block) -> bool,
) -> Step {
    let mut passed: SmallVec<[u64; 16]> = SmallVec::new();
    loop {
        let data = &function[*block];
        for &value in &data.insts[*next..] {
            *next += 1;
            let get = |operand: Value| values[operand.index()];
            if TRAP_IS_DUE && function[value].effect() == Effect::Acts {
                return Ok(());
            }
            values[value.index()] = match function[value] {
                ref inst if inst.is_x87() => return Ok(()),
                inst if floats.is_observed
                    && let Some(bits) = floats.evaluate(function, inst, values) =>
                {
                    bits
                }
                Inst::Unary { op, ty, arg } => evaluate::unary(op, ty, get(arg)),
                Inst::Binary { op, ty, lhs, rhs, .. } => {
                    evaluate::binary(op, ty, get(lhs), get(rhs)).ok_or_else(|| division_fault(get(rhs)))?
                }
                Inst::Compare { condition, ty, lhs, rhs } => {
                    evaluate::compare(condition, ty, get(lhs), get(rhs)).into()
                }
                Inst::Select { condition, if_true, if_false, .. } => {
                    get(if get(condition) != 0 { if_true } else { if_false })
                }
                Inst::Load { ty, cell, extension, address, offset, .. } if !ty.is_wide() => {
                    let bits = memory.load(cell, get(address).wrapping_add_signed(offset.into()))?;
                    cell.extend(bits, extension) & ty.mask()
                }
                Inst::Store { cell, value, address, offset, .. } if !cell.ty().is_wide() => {
                    memory.store(cell, get(address).wrapping_add_signed(offset.into()), get(value))?;
                    continue;
                }
                Inst::Blit { from, to, size } => {
                    memory.blit(get(from), get(to), size.into())?;
                    continue;
                }
                Inst::Atomic { op, cell, value, address } => {
                    let old = memory.load(cell, get(address))?;
                    let new = match op {
                        AtomicOp::Exchange => get(value),
                        AtomicOp::Add => old.wrapping_add(get(value)),
                    };
                    memory.store(cell, get(address), new)?;
                    old
                }
                Inst::CompareExchange { cell, expected, new, address } => {
                    let old = memory.load(cell, get(address))?;
                    let matches = old == cell.extend(get(expected), Extension::Zero);
                    // The processor writes either way.
                    memory.store(cell, get(address), if matches { get(new) } else { old })?;
                    old
                }
                Inst::Overflow { op, ty, lhs, rhs } => {
                    evaluate::binary(op.wrapping(), ty, get(lhs), get(rhs)).expect("it does not divide")
                }
                Inst::Result { of, .. } if let Inst::Overflow { op, ty, lhs, rhs } = function[of] => {
                    evaluate::overflows(op, ty, get(lhs), get(rhs)).into()
                }
                // Any other instruction has set its own results, and one thread needs no fence.
                Inst::Result { .. } | Inst::Fence { .. } => continue,
                _ => return Ok(()),
            };
        }
        let edge = match &data.terminator {
            Terminator::Jump(edge) | Terminator::Invoke([edge, _]) => edge,
            Terminator::Branch { condition, edges, .. } if !TRAP_IS_DUE => {
                &edges[usize::from(values[condition.index()] == 0)]
            }
            Terminator::Switch(switch) if !TRAP_IS_DUE => {
                &switch.edges[switch.edge_index(values[switch.value.index()])]
            }
            _ => {
                *next += 1;
                return Ok(());
            }
        };
        (*block, *next) = (edge.block, 0);
        if edge.args != List::EMPTY {
            passed.clear();
            passed.extend(function[edge.args].iter().map(|arg| values[arg.index()]));
            for (param, &bits) in function[edge.block].params.iter().zip(&passed) {
                values[param.index()] = bits;
            }
        }
        if !is_furnished(edge.block) {
            return Ok(());
        }
    }
}

#[cold]
fn division_fault(divisor: u64) -> Stop {
    let message = if divisor == 0 { "division by zero" } else { "division of the least integer by -1 overflows" };
    Stop::Signal(Signal::Arithmetic, invalid(message))
}
