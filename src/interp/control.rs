//! What leaves a frame other than by returning, or looks at the frames: tail calls, throws, roots and coroutines.

use rustc_hash::FxHashMap;

use super::fault::{Signal, Step, Stop, invalid};
use super::machine::{Frame, Machine, Stamp};
use super::memory::Kind;
use crate::base::{Position, Result};
use crate::ir::{Inst, Terminator};

/// The functions of the runtime that the machine does itself, because the runtime's read native frames.
#[derive(Clone, Copy)]
pub enum Control {
    Throw,
    StartRoots,
    NextRoot,
    NewContext,
    Resume,
    Yield,
    HasEnded,
    FreeContext,
}

impl Control {
    pub fn named(name: &[u8]) -> Option<Self> {
        Some(match name {
            b"rtl_throw" => Self::Throw,
            b"rtl_roots_start" => Self::StartRoots,
            b"rtl_roots_next" => Self::NextRoot,
            b"rtl_context_new" => Self::NewContext,
            b"rtl_context_resume" => Self::Resume,
            b"rtl_context_yield" => Self::Yield,
            b"rtl_context_ended" => Self::HasEnded,
            b"rtl_context_free" => Self::FreeContext,
            _ => return None,
        })
    }
}

/// How many bytes a program sets aside for a walk over roots.
const WALK_SIZE: u64 = 128;

#[derive(Default)]
pub struct Controls<'a> {
    /// The value on its way to a landing pad.
    pub thrown: u64,
    /// The contexts that have been resumed and have not yielded, the innermost last.
    pub running: Vec<u64>,
    contexts: FxHashMap<u64, Coroutine<'a>>,
    /// The roots that each walk has left, the next one last.
    walks: FxHashMap<u64, Vec<u64>>,
}

/// The fields of a [`Machine`] that make up a call stack.
#[derive(Default)]
struct Stack<'a> {
    frames: Vec<Frame<'a>>,
    values: Vec<u64>,
    stamps: Vec<Stamp>,
    objects: Vec<u64>,
}

struct Coroutine<'a> {
    /// Its own, or while it runs that of its resumer.
    saved: Stack<'a>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    New { function: u64, argument: u64 },
    Suspended,
    Running,
    Ended,
}

fn trap(message: &str) -> Stop {
    Stop::Signal(Signal::IllegalInstruction, invalid(message))
}

impl<'a> Machine<'a> {
    pub(super) fn control(&mut self, control: Control, [first, second, ..]: [u64; 6]) -> Step {
        self.registers.integers[0] = match control {
            Control::Throw => return self.throw(first),
            Control::StartRoots => {
                self.memory.bytes_mut(first, WALK_SIZE)?;
                let roots = match second {
                    0 => roots(&self.frames, &self.values),
                    _ => self.coroutine(second).map(|it| roots(&it.saved.frames, &it.saved.values))?,
                };
                self.controls.walks.insert(first, roots);
                0
            }
            Control::NextRoot => {
                let walk = self.controls.walks.get_mut(&first).ok_or_else(|| invalid("no walk was started here"))?;
                walk.pop().unwrap_or(0)
            }
            Control::NewContext => {
                let context = self.memory.allocate(Kind::Stack, 0, self.position())?;
                let state = State::New { function: first, argument: second };
                self.controls.contexts.insert(context, Coroutine { saved: Stack::default(), state });
                context
            }
            Control::Resume => {
                let state = self.coroutine(first)?.state;
                if matches!(state, State::Running | State::Ended) {
                    return Err(trap("a context is resumed that is running or has ended"));
                }
                self.switch(first, State::Running);
                self.controls.running.push(first);
                if let State::New { function, argument } = state {
                    self.registers.integers[..3].copy_from_slice(&[first, argument, second]);
                    return self.call(function);
                }
                second
            }
            Control::Yield if self.coroutine(first)?.state != State::Running => {
                return Err(trap("a context yields that is not running"));
            }
            Control::Yield => {
                self.controls
                    .running
                    .pop_if(|last| *last == first)
                    .ok_or_else(|| invalid("a context yields for another"))?;
                self.switch(first, State::Suspended);
                second
            }
            Control::HasEnded => (self.coroutine(first)?.state == State::Ended).into(),
            Control::FreeContext if self.coroutine(first)?.state == State::Running => {
                return Err(trap("a context is freed while it runs"));
            }
            Control::FreeContext => {
                self.switch(first, State::Running);
                self.end_context(first);
                self.controls.contexts.remove(&first);
                self.memory.release(first)
            }
        };
        Ok(self.receive_results()?)
    }

    fn coroutine(&self, context: u64) -> Result<&Coroutine<'a>> {
        self.controls.contexts.get(&context).ok_or_else(|| invalid("this is no context, or one that has been freed"))
    }

    /// Exchanges the running stack with the one that a context has saved.
    fn switch(&mut self, context: u64, state: State) {
        let coroutine = self.controls.contexts.get_mut(&context).expect("the context was checked");
        std::mem::swap(&mut self.frames, &mut coroutine.saved.frames);
        std::mem::swap(&mut self.values, &mut coroutine.saved.values);
        std::mem::swap(&mut self.stamps, &mut coroutine.saved.stamps);
        std::mem::swap(&mut self.stack_objects, &mut coroutine.saved.objects);
        coroutine.state = state;
    }

    /// Drops what is left of the running stack, which is the context's, and goes back to the one that it saved.
    pub(super) fn end_context(&mut self, context: u64) {
        self.frames.clear();
        self.release_objects(0);
        self.switch(context, State::Ended);
    }

    fn throw(&mut self, value: u64) -> Step {
        let landing_pad = |frame: &Frame| match frame.code.function[frame.block].terminator {
            Terminator::Invoke([_, unwind])
                if frame.is_at_ending_call() && frame.code.function.personality.is_none() =>
            {
                Some(unwind.block)
            }
            _ => None,
        };
        loop {
            if let Some((depth, pad)) =
                self.frames.iter().enumerate().rev().find_map(|(depth, it)| Some((depth, landing_pad(it)?)))
            {
                self.drop_frames(depth + 1);
                (self.frames[depth].block, self.frames[depth].next, self.controls.thrown) = (pad, 0, value);
                return Ok(());
            }
            let context = self.controls.running.pop().ok_or_else(|| trap("nothing catches what was thrown"))?;
            self.end_context(context);
        }
    }

    /// The address of the block that stands for the one thread's control block.
    pub(super) fn thread_pointer(&mut self) -> Result<u64> {
        if self.thread_pointer == 0 {
            self.thread_pointer = self.memory.define(Kind::Data, 64, 64, Position::NONE)?;
            self.memory.write(self.thread_pointer, &self.thread_pointer.to_le_bytes())?;
        }
        Ok(self.thread_pointer)
    }

    /// A number that tells the call at which the innermost frame's caller waits from the other calls of its function.
    pub(super) fn return_address(&self) -> u64 {
        let Some(caller) = self.frames.iter().rev().nth(1) else { return 0 };
        self.image.addresses[caller.code.symbol] + caller.instruction().map_or(0, |call| call.index() as u64)
    }
}

/// The address of each root, from the outermost frame inwards.
fn roots(frames: &[Frame], values: &[u64]) -> Vec<u64> {
    let mut roots = Vec::new();
    for frame in frames {
        let function = frame.code.function;
        let Some(Inst::Call { args, signature, .. }) = frame.instruction().map(|call| function[call]) else { continue };
        let mut slots = function[args][function[signature].params.len()..].to_vec();
        slots.sort_unstable();
        slots.dedup();
        for root in slots {
            let Inst::SlotAddress { slot, .. } = function[root] else { unreachable!("roots are in slots") };
            let start = values[frame.first_value + root.index()];
            roots.extend((start..start + u64::from(function.slots[slot].size)).step_by(8));
        }
    }
    roots
}
