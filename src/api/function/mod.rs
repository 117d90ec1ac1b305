//! Builds one function on a draft, which turns its variables into SSA.
//!
//! Each public method is one [`FunctionBuilder::step`]. The first step that fails is kept with its caller's place, and
//! later ones do nothing, so a draft that is finished has only ever been given what is valid.

mod assembly;
mod atomics;
mod calls;
mod control;
mod debug;
mod exceptions;
mod handles;
mod memory;
mod stack;
mod values;
mod vectors;

use std::{fmt, panic};

pub use assembly::Assembly;
pub use calls::Call;
pub use debug::{DebugInstance, DebugPlace, InlinedCall};
pub use exceptions::Clause;
pub use handles::{Block, Value, Variable};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use self::handles::Source;
use super::error::{Error, Location, describe, misuse};
use super::module_builder::{Use, foreign_aggregate};
use super::{Owner, Signature, Type};
use crate::base::{Diagnostic, IndexVec, Position, Result, Severity, Sources, contain_any_panic};
use crate::ir::{self, Inst};
use crate::read::draft::{Draft, Label, Names, Operand, Scratch};

type Caller = &'static panic::Location<'static>;

/// Builds the body of one function, in the order that it would be written down.
///
/// Instructions go to the current block. The first block is current at the start, and [`start`](Self::start) begins
/// another. There is no SSA form to keep: a [`Variable`] can be assigned anywhere.
///
/// No method fails or panics. After a mistake, such as adding an `I32` to an `I64`, the builder ignores what follows,
/// and [`define_function`](super::ModuleBuilder::define_function) gives the error, with the line of Rust that made it.
///
/// ```
/// use elfsmith::{Binary, FunctionBuilder, Linkage, ModuleBuilder, Signature, Type, Value};
///
/// let mut function = FunctionBuilder::new(&Signature::new(&[Type::I64], Some(Type::I64)));
/// let n = function.param(0);
/// let (n, product) = (function.variable(n), function.variable(Value::i64(1)));
/// let (test, body, done) = (function.block(), function.block(), function.block());
///
/// function.start(test);
/// let factor = function.get(n);
/// function.branch(factor, body, done);
///
/// function.start(body);
/// let so_far = function.get(product);
/// let larger = function.binary(Binary::Mul, so_far, factor);
/// function.set(product, larger);
/// let next = function.binary(Binary::Sub, factor, Value::i64(1));
/// function.set(n, next);
/// function.jump(test);
///
/// function.start(done);
/// let result = function.get(product);
/// function.ret(Some(result));
///
/// ModuleBuilder::new().define_function("factorial", Linkage::Export, function)?;
/// # Ok::<(), elfsmith::Error>(())
/// ```
pub struct FunctionBuilder {
    owner: Owner,
    draft: Draft,
    params: Vec<Value>,
    blocks: IndexVec<Label, BlockState>,
    /// The function's own numbering of symbols.
    symbols: IndexMap<String, Use, FxBuildHasher>,
    /// The addresses of `setjmp` and its kin.
    returning_twice: FxHashSet<Operand>,
    /// That of the module whose aggregates it uses.
    module: Option<Owner>,
    /// That of the module whose debug entries it uses.
    described_in: Option<Owner>,
    /// Position `n` stands for the `n`th, and the last is the current one.
    locations: Vec<Location>,
    /// The call that made each value, up to the latest.
    makers: IndexVec<Operand, Caller>,
    fault: Option<Diagnostic>,
}

#[derive(Clone, Copy)]
enum BlockState {
    Unused,
    Awaited { first_jump: Caller, position: Position },
    Started,
}

pub(super) struct Finished {
    pub function: Box<ir::Function>,
    pub symbols: IndexMap<String, Use, FxBuildHasher>,
    pub locations: Vec<Location>,
    pub stray_uses: Vec<Diagnostic>,
}

impl FunctionBuilder {
    /// A function with an empty first block.
    #[track_caller]
    pub fn new(signature: &Signature) -> Self {
        let lowered = calls::lower(signature, ir::Attribute::suits_function);
        let mut draft = Draft::new(lowered.clone(), Position::NONE, Scratch::default());
        let owner = Owner::default();
        let params = lowered.params.iter().map(|ty| {
            let param = draft.add_variable();
            draft.bind_param(param);
            Value { ty: ty.ty(), source: Source::Computed(owner, param) }
        });
        let mut builder = Self {
            owner,
            params: params.collect(),
            draft,
            blocks: IndexVec::new(),
            symbols: IndexMap::default(),
            returning_twice: FxHashSet::default(),
            module: None,
            described_in: None,
            locations: Vec::new(),
            makers: IndexVec::new(),
            fault: None,
        };
        builder.step(|this| {
            this.open();
            if lowered.has(ir::Attribute::StackProtector) {
                this.draft.function_mut().canary_handler = Some(this.handler(ir::CANARY_HANDLER)?);
            }
            this.check_signature(signature)
        });
        builder
    }

    /// The value of a parameter, counted from 0. An environment counts as the first.
    ///
    /// The upper bits of a narrow one are unspecified until [`convert`](Self::convert) extends it. An aggregate is the
    /// address of the function's own copy.
    #[track_caller]
    pub fn param(&mut self, index: usize) -> Value {
        self.value_step(|this| {
            let missing = || misuse(format!("there is no parameter {index}: the function has {}", this.params.len()));
            this.params.get(index).copied().ok_or_else(missing)
        })
    }

    /// Starts the function's code at a multiple of `align`, which is a power of two.
    #[track_caller]
    pub fn set_alignment(&mut self, align: u32) {
        self.step(|this| ir::limits::alignment(align.into()).map(|align| this.draft.function_mut().align = align));
    }

    /// Says that what follows comes from this place in the frontend's source, for debug information and errors. Lines
    /// and columns count from 1, and a column of 0 is unknown. The first place is also the function's own.
    pub fn set_location(&mut self, file: &str, line: u32, column: u32) {
        if self.locations.last().is_none_or(|last| (&*last.file, last.line, last.column) != (file, line, column)) {
            self.locations.push(Location { file: file.into(), line, column });
        }
    }

    pub(super) fn finish(
        mut self,
        name: &str,
        module: Owner,
        entries: &ir::debug::Entries,
    ) -> std::result::Result<Finished, Error> {
        let checked = self.fault.take().map_or_else(|| self.check_whole(module), Err);
        let Self { draft, symbols, locations, makers, .. } = self;
        match checked.and_then(|()| contain_any_panic(|| draft.finish(&Nameless, entries))) {
            Ok((mut function, scratch)) => {
                let report = |&(value, position): &(Operand, Position)| {
                    let error = misuse("a value is used where it may not have been computed").at(position);
                    let error = error.note(format!("the builder made it at {}", makers[value]));
                    error.note(format!("in the function `{name}`")).help("keep it in a `variable` that every path sets")
                };
                let stray_uses =
                    scratch.stray_uses().iter().filter(|(value, _)| value.index() < makers.len()).map(report).collect();
                function.position = Position(locations.len().min(1) as u32);
                Ok(Finished { function, symbols, locations, stray_uses })
            }
            Err(fault) => {
                let locate = |position: Position| locations.get(position.0 as usize - 1).cloned();
                let fault = fault.note(format!("in the function `{name}`"));
                Err(describe(&fault, Severity::Error, &Sources::default(), locate))
            }
        }
    }

    fn check_whole(&self, module: Owner) -> Result<()> {
        if self.module.is_some_and(|owner| owner != module) {
            return Err(foreign_aggregate());
        }
        if self.described_in.is_some_and(|owner| owner != module) {
            return Err(super::debug::foreign_entry());
        }
        for &state in self.blocks.iter() {
            if let BlockState::Awaited { first_jump, position } = state {
                return Err(blame(misuse("control goes to a block that is never started"), first_jump, position));
            }
        }
        if self.draft.is_open() {
            return Err(misuse("the last block does not end").at(self.position()).help("end it with `ret` or `trap`"));
        }
        Ok(())
    }

    #[track_caller]
    fn step<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        if self.fault.is_some() {
            return None;
        }
        let caller = panic::Location::caller();
        let outcome = work(self);
        self.makers.as_vec_mut().resize(self.draft.variable_count(), caller);
        outcome.map_err(|fault| self.fault = Some(blame(fault, caller, self.position()))).ok()
    }

    #[track_caller]
    fn value_step(&mut self, work: impl FnOnce(&mut Self) -> Result<Value>) -> Value {
        self.step(work).unwrap_or(Value::FAILED)
    }

    fn position(&self) -> Position {
        Position(self.locations.len() as u32)
    }

    /// Makes sure that there is a current block. One that starts here has no handle, so nothing jumps to it.
    fn open(&mut self) {
        if !self.draft.is_open() {
            let label = self.block().label;
            self.draft.place(label, self.position()).expect("the label is new");
        }
    }

    /// Lets the next instruction or terminator read `value`, which must be a `ty`.
    fn read(&mut self, value: Value, ty: ir::Type, role: &str) -> Result<Operand> {
        self.open();
        let operand = match value.source {
            Source::Constant(bits) => self.draft.constant(value.ty, bits),
            Source::Computed(owner, operand) if owner == self.owner => self.draft.read(operand),
            Source::Computed(..) => return Err(misuse(format!("{role} belongs to another function"))),
        };
        if value.ty != ty {
            return Err(misuse(format!("type mismatch: {role} is an {:?} where an {ty:?} is needed", value.ty)));
        }
        Ok(operand)
    }

    /// Adds an instruction that gives nothing.
    fn perform(&mut self, inst: Inst) {
        self.open();
        self.draft.push(inst, None, self.position());
    }

    /// Adds an instruction that gives a value.
    fn compute(&mut self, inst: Inst) -> Value {
        self.open();
        let (result, ty) = (self.draft.add_variable(), inst.ty().expect("the instruction gives a value"));
        self.draft.push(inst, Some((result, ty)), self.position());
        self.handle(result, ty)
    }

    fn handle(&self, operand: Operand, ty: ir::Type) -> Value {
        Value { ty, source: Source::Computed(self.owner, operand) }
    }

    fn check_signature(&mut self, signature: &Signature) -> Result<()> {
        signature.check()?;
        for ty in signature.params.iter().chain(&signature.results) {
            let Type::Aggregate(aggregate) = ty else { continue };
            if *self.module.get_or_insert(aggregate.owner) != aggregate.owner {
                return Err(foreign_aggregate());
            }
            let fits = ir::limits::FRAME_SIZE.check(aggregate.size);
            fits.map_err(|error| error.note("an aggregate is too large to pass by value"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for FunctionBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("FunctionBuilder").finish_non_exhaustive()
    }
}

fn blame(fault: Diagnostic, caller: Caller, position: Position) -> Diagnostic {
    fault.at(position).note(format!("the builder was called at {caller}"))
}

/// The builder has already refused whatever a draft would need names to explain.
struct Nameless;

impl Names for Nameless {
    fn variable(&self, variable: Operand) -> String {
        format!("{variable:?}")
    }

    fn label(&self, label: Label) -> String {
        format!("{label:?}")
    }

    fn locate(&self, statement: Position, _: &str) -> Position {
        statement
    }
}
