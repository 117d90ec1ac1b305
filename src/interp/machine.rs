//! The machine's state, and what makes and ends frames. The call stack is a vector, so the program's depth is not ours.

use std::rc::Rc;

use super::checks::EarlyTraps;
use super::control::Controls;
use super::convention::{self, Cursor, Registers, VaList};
use super::fault::{Step, Stop, invalid, unsupported};
use super::image::Image;
use super::kernel::Kernel;
use super::libc::{Context, Library, Routine, Supplied};
use super::memory::{Kind, Memory};
use super::prepared::Prepared;
use crate::base::{Diagnostic, ErrorKind, IndexVec, Position, Result};
use crate::ir::{Attribute, Block, Function, Inst, List, Module, SymbolId, Value};
use crate::opt::schedule_checks::Schedule;

/// More than fit in the usual 8 MiB of native stack.
const MOST_FRAMES: usize = 1 << 20;
/// For the frames' values and stack objects together.
const MOST_STACK_BYTES: u64 = 1 << 30;

/// Decides what happens to a function's checks.
pub type Scheduler = fn(&Function) -> Result<Schedule>;

/// Says that the frame with this serial has entered a block, or has an object at this address.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    pub serial: u64,
    address: u64,
}

#[derive(Clone)]
pub struct Frame<'a> {
    pub code: Rc<Prepared<'a>>,
    pub block: Block,
    /// One more than the index of the instruction that is running. The terminator counts as the last.
    pub next: usize,
    /// Where its values start in [`Machine::values`].
    pub first_value: usize,
    /// Where its stamps start in [`Machine::stamps`]: one for each block with needs, and then one for each object.
    pub first_stamp: usize,
    /// Where its objects start in [`Machine::stack_objects`], and where those from `alloc` do.
    first_object: usize,
    pub first_dynamic_object: usize,
    /// Where a result that travels in memory goes.
    pub result_address: u64,
    /// The arguments as they came, if a tail call may forward them.
    pub forwarded: Option<Box<Registers>>,
    pub variable_arguments: VaList,
    /// Tells this call from every other.
    pub serial: u64,
}

impl Frame<'_> {
    pub fn instruction(&self) -> Option<Value> {
        self.code.function[self.block].insts.get(self.next.checked_sub(1)?).copied()
    }

    /// Whether it waits at the call that ends its block.
    pub fn is_at_ending_call(&self) -> bool {
        self.instruction().is_some_and(|inst| self.code.function.ending_call(self.block) == Some(inst))
    }

    pub fn position(&self) -> Position {
        let function = self.code.function;
        let position = self.instruction().map_or(function[self.block].position, |value| function.position_of(value));
        if position == Position::NONE || self.next == 0 { function.position } else { position }
    }

    fn end_of_values(&self) -> usize {
        self.first_value + self.code.function.value_count()
    }

    fn end_of_stamps(&self) -> usize {
        self.first_stamp + self.code.needs.len() + self.code.objects.len()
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
    pub stamps: Vec<Stamp>,
    pub stack_objects: Vec<u64>,
    pub early_traps: EarlyTraps,
    pub controls: Controls<'a>,
    pub(super) thread_pointer: u64,
    stack_bytes: u64,
    calls: u64,
    prepared: IndexVec<SymbolId, Option<Rc<Prepared<'a>>>>,
    scheduler: Scheduler,
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, kernel: Kernel, scheduler: Scheduler) -> Result<Self> {
        let mut memory = Memory::new(module.symbols.len());
        let library = Library::new(module, &mut memory)?;
        Ok(Self {
            module,
            image: Image::load(module, &mut memory, &library)?,
            memory,
            kernel,
            library,
            registers: Registers::default(),
            frames: Vec::new(),
            values: Vec::new(),
            stamps: Vec::new(),
            stack_objects: Vec::new(),
            early_traps: EarlyTraps::default(),
            controls: Controls::default(),
            thread_pointer: 0,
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
        let target = self.image.resolve(target);
        let kind = self.memory.kind_at(target);
        let callee =
            if let Some(Kind::Function(symbol)) = kind { self.module.symbols[symbol].function() } else { None };
        let pops = callee.is_some_and(|callee| callee.signature.has(Attribute::TailConvention));
        if std::mem::take(&mut self.registers.is_tail_convention) != pops {
            return Err(invalid("a call and its callee must both be `tailcc`, or neither").into());
        }
        match kind {
            Some(Kind::Function(symbol)) => Ok(self.enter(symbol)?),
            Some(Kind::Import(symbol)) => {
                let Some(routine) = self.image.routines[symbol] else { return Err(self.missing(symbol).into()) };
                self.call_routine(routine).map_err(|stop| match stop {
                    Stop::Error(error) => {
                        error.note(format!("in a call of `${}`", self.module.symbols[symbol].name)).into()
                    }
                    stop => stop,
                })
            }
            _ => Err(self.memory.explain("bad call target, which is not a function", target, 0).into()),
        }
    }

    fn call_routine(&mut self, supplied: Supplied) -> Step {
        let (arguments, position) = (self.registers.integers, self.position());
        let run = |routine: Routine, Self { memory, kernel, library, registers, .. }: &mut Self| {
            routine(&mut Context { memory, kernel, library, registers, position }, arguments)
        };
        self.registers.integers[0] = match supplied {
            Supplied::Routine(routine) => run(routine, self)?,
            Supplied::SoftFloat(routine) => {
                routine.run(&mut self.registers, &mut self.library.floats);
                self.registers.integers[0]
            }
            Supplied::SetJump => self.set_jump(arguments)?,
            Supplied::LongJump => self.long_jump(arguments)?,
            Supplied::Control(control) => return self.control(control, arguments),
        };
        Ok(self.receive_results()?)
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
        self.calls += 1;
        let frame = Frame {
            code,
            block: Block::ENTRY,
            next: 0,
            first_value,
            first_stamp: self.frames.last().map_or(0, Frame::end_of_stamps),
            first_object: self.stack_objects.len(),
            first_dynamic_object: self.stack_objects.len(),
            result_address: self.registers.integers[0],
            forwarded: function.has_call(Attribute::Forward).then(|| Box::new(self.registers.clone())),
            variable_arguments: VaList::default(),
            serial: self.calls,
        };
        if self.stamps.len() < frame.end_of_stamps() {
            self.stamps.resize(frame.end_of_stamps(), Stamp::default());
        }
        self.frames.push(frame);
        // A fault in the arguments is the caller's.
        self.furnish_block().and_then(|()| self.receive_arguments(function, first_value)).inspect_err(|_| {
            self.frames.pop();
        })
    }

    fn receive_arguments(&mut self, function: &Function, first_value: usize) -> Result<()> {
        let has_hidden_pointer = convention::result_in_memory(self.module, &function.signature).is_some();
        let mut cursor = Cursor::after_integers(has_hidden_pointer.into());
        for (&ty, &param) in function.signature.params.iter().zip(&function[Block::ENTRY].params) {
            let value = &mut self.values[first_value + param.index()];
            *value = self.registers.receive(&mut cursor, self.module, &mut self.memory, ty, *value)?;
        }
        if function.signature.variadic_after.is_some() {
            let before = self.memory.bytes_in_use();
            let list = self.registers.spill(cursor, &mut self.memory, function.position)?;
            self.stack_bytes += self.memory.bytes_in_use() - before;
            self.stack_objects.extend(list.objects());
            let frame = self.frames.last_mut().expect("a function is running");
            (frame.variable_arguments, frame.first_dynamic_object) = (list, self.stack_objects.len());
        }
        Ok(())
    }

    /// Gives the innermost frame what its block needs, unless it has been there before.
    pub fn furnish_block(&mut self) -> Result<()> {
        let depth = self.frames.len() - 1;
        let Frame { ref code, block, first_value, first_stamp, serial, .. } = self.frames[depth];
        if block.index() >= code.needs.len() || self.stamps[first_stamp + block.index()].serial == serial {
            return Ok(());
        }
        let code = Rc::clone(code);
        self.stamps[first_stamp + block.index()].serial = serial;
        for &(leaf, bits) in &code.needs[block].constants {
            self.values[first_value + leaf.index()] = bits;
        }
        for &(value, object, offset) in &code.needs[block].addresses {
            let stamp = first_stamp + code.needs.len() + object;
            if self.stamps[stamp].serial != serial {
                let address = self.push_object(code.objects[object].size, code.objects[object].origin)?;
                self.stamps[stamp] = Stamp { serial, address };
                // It outlives those from `alloc`.
                self.stack_objects[self.frames[depth].first_dynamic_object..].rotate_right(1);
                self.frames[depth].first_dynamic_object += 1;
            }
            self.values[first_value + value.index()] = self.stamps[stamp].address.wrapping_add_signed(offset.into());
        }
        Ok(())
    }

    /// How many objects the innermost frame has from `alloc`.
    pub fn dynamic_objects(&self) -> u64 {
        (self.stack_objects.len() - self.frames.last().map_or(0, |frame| frame.first_dynamic_object)) as u64
    }

    /// Releases all but the oldest `kept` of those, and the objects of frames that are gone.
    pub fn keep_dynamic_objects(&mut self, kept: u64) {
        let first = self.frames.last().map_or(0, |frame| frame.first_dynamic_object);
        self.release_objects(first.saturating_add(kept as usize));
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
        self.drop_frames(self.frames.len() - 1);
        self.receive_results()
    }

    /// Ends all but the outermost `kept` frames.
    pub fn drop_frames(&mut self, kept: usize) {
        if let Some(frame) = self.frames.get(kept) {
            self.release_objects(frame.first_object);
            self.frames.truncate(kept);
        }
    }

    /// Completes the call that the innermost frame is making.
    pub fn receive_results(&mut self) -> Result<()> {
        while self.frames.is_empty() {
            let Some(context) = self.controls.running.pop() else { return Ok(()) };
            self.end_context(context);
        }
        let frame = self.frames.last().expect("a function is running");
        let function = frame.code.function;
        let call = frame.instruction().ok_or_else(|| invalid("the routine that `resume` calls has returned"))?;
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
        let code = Rc::new(Prepared::new(
            self.module,
            symbol,
            &self.image.addresses,
            &(self.scheduler)(function)?,
            &mut self.memory.wides,
        ));
        self.prepared[symbol] = Some(Rc::clone(&code));
        Ok(code)
    }
}

fn stack_overflow() -> Diagnostic {
    invalid(format!("stack overflow: the interpreter allows {MOST_FRAMES} frames and {MOST_STACK_BYTES} bytes"))
}
