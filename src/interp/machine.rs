//! The machine's state, and what makes and ends frames. The call stack is a vector, so the program's depth is not ours.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::checks::{self, EarlyTraps, Role};
use super::convention::{self, Cursor, Registers, VaList};
use super::fault::{Step, invalid, unsupported};
use super::image::Image;
use super::kernel::Kernel;
use super::libc::Library;
use super::memory::{Kind, Memory};
use crate::base::{Diagnostic, ErrorKind, IndexVec, Position, Result};
use crate::ir::{AbiType, Block, Function, Inst, List, Module, Slot, SlotId, SymbolId, Type, Value};
use crate::opt::schedule_checks::Schedule;

/// More than fit in the usual 8 MiB of native stack.
const MOST_FRAMES: usize = 1 << 20;
/// For the frames' values and stack objects together.
const MOST_STACK_BYTES: u64 = 1 << 30;

/// Decides what happens to a function's checks.
pub type Scheduler = fn(&Function) -> Result<Schedule>;

/// A function, with what its every call needs.
pub struct Prepared<'a> {
    pub symbol: SymbolId,
    pub function: &'a Function,
    pub check_roles: FxHashMap<Value, Role>,
    /// The [`Inst::Result`]s that name each further result of an instruction.
    result_names: FxHashMap<(Value, u8), Vec<Value>>,
    constants: Vec<(Value, u64)>,
    objects: Vec<FrameObject>,
}

impl Prepared<'_> {
    pub fn set_result(&self, values: &mut [u64], of: Value, index: u8, bits: u64) {
        let names = if index == 0 { &[of] } else { self.result_names.get(&(of, index)).map_or(&[][..], |names| names) };
        names.iter().for_each(|name| values[name.index()] = bits);
    }
}

/// A slot, or the room for an aggregate parameter or for a call's aggregate result.
struct FrameObject {
    size: u64,
    origin: Position,
    /// The values that point into it, with their offsets.
    addresses: Vec<(Value, i32)>,
}

#[derive(Clone)]
pub struct Frame<'a> {
    pub code: Rc<Prepared<'a>>,
    pub block: Block,
    /// One more than the index of the instruction that is running. The terminator counts as the last.
    pub next: usize,
    /// Where its values start in [`Machine::values`].
    pub first_value: usize,
    /// Where its objects start in [`Machine::stack_objects`], and where those from `alloc` do.
    first_object: usize,
    pub first_dynamic_object: usize,
    /// Where a result that travels in memory goes.
    result_address: u64,
    pub variable_arguments: VaList,
    /// Tells this call from every other.
    pub serial: u64,
}

impl Frame<'_> {
    pub fn instruction(&self) -> Option<Value> {
        self.code.function[self.block].insts.get(self.next.checked_sub(1)?).copied()
    }

    pub fn position(&self) -> Position {
        let function = self.code.function;
        let position = self.instruction().map_or(function[self.block].position, |value| function.position_of(value));
        if position == Position::NONE || self.next == 0 { function.position } else { position }
    }

    fn end_of_values(&self) -> usize {
        self.first_value + self.code.function.value_count()
    }
}

pub struct Machine<'a> {
    pub module: &'a Module,
    pub image: Image,
    pub memory: Memory,
    pub kernel: Kernel,
    pub library: Library,
    pub registers: Registers,
    pub frames: Vec<Frame<'a>>,
    /// Every frame's values, each zero above its type's width.
    pub values: Vec<u64>,
    pub stack_objects: Vec<u64>,
    pub early_traps: EarlyTraps,
    stack_bytes: u64,
    calls: u64,
    prepared: IndexVec<SymbolId, Option<Rc<Prepared<'a>>>>,
    scheduler: Scheduler,
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, scheduler: Scheduler) -> Result<Self> {
        let mut memory = Memory::new(module.symbols.len());
        let library = Library::new(&mut memory)?;
        Ok(Self {
            module,
            image: Image::load(module, &mut memory, &library)?,
            memory,
            kernel: Kernel::new(),
            library,
            registers: Registers::default(),
            frames: Vec::new(),
            values: Vec::new(),
            stack_objects: Vec::new(),
            early_traps: EarlyTraps::default(),
            stack_bytes: 0,
            calls: 0,
            prepared: IndexVec::filled(None, module.symbols.len()),
            scheduler,
        })
    }

    /// Of the instruction that is running.
    pub fn position(&self) -> Position {
        self.frames.last().map_or(Position::NONE, Frame::position)
    }

    /// Calls `target` with the arguments in the registers. A supplied routine has returned when this does.
    pub fn call(&mut self, target: u64) -> Step {
        match self.memory.kind_at(target) {
            Some(Kind::Function(symbol)) => Ok(self.enter(symbol)?),
            Some(Kind::Import(symbol)) => {
                let Some(routine) = self.image.routines[symbol] else { return Err(self.missing(symbol).into()) };
                self.call_routine(symbol, routine)?;
                Ok(self.receive_results()?)
            }
            _ => Err(self.memory.explain("bad call target, which is not a function", target, 0).into()),
        }
    }

    pub fn missing(&self, symbol: SymbolId) -> Diagnostic {
        let symbol = &self.module.symbols[symbol];
        if symbol.is_defined() {
            return unsupported(format_args!("threads and signals (`${}`)", symbol.name));
        }
        let message = format!("`${}` is undefined, and the interpreter does not supply it", symbol.name);
        Diagnostic::new(ErrorKind::Link, message).help("define it in a `--preload` library, or use `elfsmith build`")
    }

    fn enter(&mut self, symbol: SymbolId) -> Result<()> {
        let code = self.prepare(symbol)?;
        let function = code.function;
        let first_value = self.frames.last().map_or(0, Frame::end_of_values);
        let end = first_value + function.value_count();
        if self.frames.len() == MOST_FRAMES || 8 * end as u64 + self.stack_bytes > MOST_STACK_BYTES {
            return Err(stack_overflow());
        }
        if self.values.len() < end {
            self.values.resize(end, 0);
        }
        let place = |value: Value| first_value + value.index();
        for &(leaf, bits) in &code.constants {
            self.values[place(leaf)] = bits;
        }
        let first_object = self.stack_objects.len();
        for object in &code.objects {
            let base = self.push_object(object.size, object.origin)?;
            for &(value, offset) in &object.addresses {
                self.values[place(value)] = base.wrapping_add_signed(offset.into());
            }
        }

        let result_address = self.registers.integers[0];
        let has_hidden_pointer = convention::result_in_memory(self.module, &function.signature).is_some();
        let mut cursor = Cursor::after_integers(has_hidden_pointer.into());
        for (&ty, &param) in function.signature.params.iter().zip(&function[Block::ENTRY].params) {
            let value = &mut self.values[place(param)];
            *value = self.registers.receive(&mut cursor, self.module, &mut self.memory, ty, *value)?;
        }
        let mut variable_arguments = VaList::default();
        if function.signature.variadic_after.is_some() {
            variable_arguments = self.spill_arguments(cursor, function.position)?;
        }
        self.calls += 1;
        self.frames.push(Frame {
            code,
            block: Block::ENTRY,
            next: 0,
            first_value,
            first_object,
            first_dynamic_object: self.stack_objects.len(),
            result_address,
            variable_arguments,
            serial: self.calls,
        });
        Ok(())
    }

    /// Makes the arguments from `cursor` on into a list, whose memory is on the stack.
    pub fn spill_arguments(&mut self, cursor: Cursor, origin: Position) -> Result<VaList> {
        let before = self.memory.bytes_in_use();
        let list = self.registers.spill(cursor, &mut self.memory, origin)?;
        self.stack_bytes += self.memory.bytes_in_use() - before;
        self.stack_objects.extend(list.objects());
        Ok(list)
    }

    /// Returns from the innermost frame.
    pub fn leave(&mut self, results: List) -> Result<()> {
        let frame = self.frames.last().expect("a function is running");
        let function = frame.code.function;
        let mut cursor = Cursor::default();
        for (&ty, &result) in function.signature.results.iter().zip(&function[results]) {
            let bits = self.values[frame.first_value + result.index()];
            match convention::result_in_memory(self.module, &function.signature) {
                Some(aggregate) => {
                    self.memory.copy(bits, frame.result_address, aggregate.size)?;
                    self.registers.integers[0] = frame.result_address;
                }
                None => self.registers.send(&mut cursor, self.module, &self.memory, ty, bits)?,
            }
        }
        if results == List::EMPTY && self.frames.len() == 1 {
            // A `main` without a result succeeds.
            self.registers.integers[0] = 0;
        }
        self.release_objects(frame.first_object);
        self.frames.pop();
        self.receive_results()
    }

    /// Completes the call that the innermost frame is making.
    fn receive_results(&mut self) -> Result<()> {
        let Some(frame) = self.frames.last() else { return Ok(()) };
        let function = frame.code.function;
        let call = function[frame.block].insts[frame.next - 1];
        let Inst::Call { signature, .. } = function[call] else { unreachable!("a frame waits at a call") };
        if convention::result_in_memory(self.module, &function[signature]).is_some() {
            return Ok(());
        }
        let (mut cursor, values) = (Cursor::default(), &mut self.values[frame.first_value..]);
        for (&ty, index) in function[signature].results.iter().zip(0..) {
            let bits = self.registers.receive(&mut cursor, self.module, &mut self.memory, ty, values[call.index()])?;
            frame.code.set_result(values, call, index, bits);
        }
        Ok(())
    }

    pub fn push_object(&mut self, size: u64, origin: Position) -> Result<u64> {
        if size > MOST_STACK_BYTES.saturating_sub(self.stack_bytes) {
            return Err(stack_overflow());
        }
        let base = self.memory.allocate(Kind::Stack, size, origin)?;
        self.stack_bytes += size;
        self.stack_objects.push(base);
        Ok(base)
    }

    /// Releases all but the oldest `kept` stack objects.
    pub fn release_objects(&mut self, kept: usize) {
        for base in self.stack_objects.drain(kept.min(self.stack_objects.len())..) {
            self.stack_bytes -= self.memory.release(base);
        }
    }

    fn prepare(&mut self, symbol: SymbolId) -> Result<Rc<Prepared<'a>>> {
        if let Some(code) = &self.prepared[symbol] {
            return Ok(Rc::clone(code));
        }
        let function = self.module.symbols[symbol].function().expect("only a function is entered");
        let mut constants = Vec::new();
        let mut slots: IndexVec<SlotId, _> = IndexVec::filled(Vec::new(), function.slots.len());
        for leaf in function.leaves() {
            match function[leaf] {
                Inst::Const { bits, .. } => constants.push((leaf, bits)),
                Inst::Address { symbol, offset } | Inst::ThreadAddress { symbol, offset } => {
                    constants.push((leaf, self.image.addresses[symbol].wrapping_add_signed(offset)));
                }
                Inst::SlotAddress { slot, offset } => slots[slot].push((leaf, offset)),
                _ => unreachable!("a leaf is a constant or an address"),
            }
        }
        let slot = |(slot, addresses): (&Slot, _)| FrameObject {
            size: slot.size.into(),
            origin: function.position,
            addresses,
        };
        let mut objects: Vec<_> = function.slots.iter().zip(slots).map(slot).collect();
        objects.retain(|object| !object.addresses.is_empty());

        let params = function.signature.params.iter().zip(&function[Block::ENTRY].params);
        let results =
            function.blocks.iter().flat_map(|block| &block.insts).filter_map(|value| match function[*value] {
                Inst::Call { signature, ty: Some(Type::I64), .. } => {
                    Some((function[signature].results.first()?, value))
                }
                _ => None,
            });
        for (&ty, &value) in params.chain(results) {
            if let AbiType::Aggregate(id) = ty {
                let (size, origin) = (self.module.aggregates[id].size, function.position_of(value));
                objects.push(FrameObject { size, origin, addresses: vec![(value, 0)] });
            }
        }
        let mut result_names: FxHashMap<_, Vec<Value>> = FxHashMap::default();
        for &value in function.blocks.iter().flat_map(|block| &block.insts) {
            if let Inst::Result { of, index, .. } = function[value] {
                result_names.entry((of, index)).or_default().push(value);
            }
        }
        let check_roles = checks::roles(&(self.scheduler)(function)?);
        let code = Rc::new(Prepared { symbol, function, check_roles, result_names, constants, objects });
        self.prepared[symbol] = Some(Rc::clone(&code));
        Ok(code)
    }
}

fn stack_overflow() -> Diagnostic {
    invalid(format!("stack overflow: the interpreter allows {MOST_FRAMES} frames and {MOST_STACK_BYTES} bytes"))
}
