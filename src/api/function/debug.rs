//! Says which scope a function's instructions are in, and where its variables are.

use super::FunctionBuilder;
use super::handles::{Source, Value, Variable};
use crate::api::debug::{DebugId, foreign_entry};
use crate::api::error::{Location, misuse};
use crate::base::Result;
use crate::ir::debug::{Base, Bytes, Expression};
use crate::read::draft::{Instance, Remark, Whereabouts};

/// Where a debugger finds a variable of the source: in a value or a variable, or in memory that one leads to.
#[derive(Clone, Debug)]
#[must_use]
pub struct DebugPlace {
    value: Value,
    offset: i32,
    loads: Vec<i32>,
    bytes: Option<(u32, u32)>,
}

impl DebugPlace {
    /// The value itself.
    pub fn value(value: Value) -> Self {
        Self { value, offset: 0, loads: Vec::new(), bytes: None }
    }

    /// Whatever the variable holds.
    pub fn variable(variable: Variable) -> Self {
        Self::value(variable.0)
    }

    /// The value plus a constant.
    pub fn sum(value: Value, offset: i32) -> Self {
        Self { offset, ..Self::value(value) }
    }

    /// The memory at the address that is here, plus `offset`. A slot is `DebugPlace::value(slot).load(0)`.
    pub fn load(mut self, offset: i32) -> Self {
        self.loads.push(offset);
        self
    }

    /// Only `size` of the source variable's bytes are here, from `start` on.
    pub fn part(self, start: u32, size: u32) -> Self {
        Self { bytes: Some((start, size)), ..self }
    }
}

/// A scope or a variable, in the function itself or in a copy of another that the frontend has inlined.
///
/// A [`DebugId`] converts to the first, and [`InlinedCall::of`] gives the second.
#[derive(Clone, Copy, Debug)]
pub struct DebugInstance {
    entry: DebugId,
    call: Option<InlinedCall>,
}

/// A call that the frontend has replaced by the callee's body.
#[derive(Clone, Copy, Debug)]
pub struct InlinedCall(crate::api::Owner, u32);

impl InlinedCall {
    /// One of the callee's scopes or variables, as it is at this call.
    pub fn of(self, entry: DebugId) -> DebugInstance {
        DebugInstance { entry, call: Some(self) }
    }
}

impl From<DebugId> for DebugInstance {
    fn from(entry: DebugId) -> Self {
        Self { entry, call: None }
    }
}

impl FunctionBuilder {
    /// Says that what follows is in this function or block of the source.
    ///
    /// The first [`set_location`](Self::set_location) should be the function's header, and the second its first
    /// statement, where a breakpoint on the function then stops. [`DebugEntry`](crate::DebugEntry) has an example.
    #[track_caller]
    pub fn set_scope(&mut self, scope: impl Into<DebugInstance>) {
        self.remark(|this| Ok(Remark::Scope(this.instance(scope.into())?)));
    }

    /// Says where a parameter or a variable of the source is, throughout its scope.
    #[track_caller]
    pub fn describe_variable(&mut self, variable: impl Into<DebugInstance>, place: DebugPlace) {
        self.remark(|this| Ok(Remark::Variable(this.instance(variable.into())?, this.whereabouts(place)?)));
    }

    /// Says what one is from here on, or that it is unknown. It shows for as long as the code keeps that value anyway.
    #[track_caller]
    pub fn describe_value(&mut self, variable: impl Into<DebugInstance>, place: Option<DebugPlace>) {
        self.remark(|this| {
            this.open();
            let place = place.map(|place| this.whereabouts(place)).transpose()?;
            Ok(Remark::Value(this.instance(variable.into())?, place))
        });
    }

    /// Says that the frontend inlines a call that is at the current location, in `scope`.
    #[track_caller]
    pub fn describe_inlined_call(&mut self, scope: impl Into<DebugInstance>) -> InlinedCall {
        let number = self.position().0;
        self.remark(|this| Ok(Remark::Call(number.into(), this.instance(scope.into())?)));
        InlinedCall(self.owner, number)
    }

    /// A remark gets a position of its own, on the current line, which tells what follows it from what came before.
    #[track_caller]
    fn remark(&mut self, make: impl FnOnce(&mut Self) -> Result<Remark>) {
        self.step(|this| {
            let remark = make(this)?;
            let unplaced = || misuse("there is no location yet").help("call `set_location` first");
            let current: Location = this.locations.last().cloned().ok_or_else(unplaced)?;
            this.locations.push(current);
            this.draft.remark(remark, this.position());
            Ok(())
        });
    }

    fn instance(&mut self, DebugInstance { entry, call }: DebugInstance) -> Result<Instance> {
        if *self.described_in.get_or_insert(entry.owner) != entry.owner {
            return Err(foreign_entry());
        }
        if call.is_some_and(|call| call.0 != self.owner) {
            return Err(misuse("the inlined call belongs to another function"));
        }
        Ok(Instance { entry: entry.id, call: call.map(|call| call.1.into()) })
    }

    fn whereabouts(&self, DebugPlace { value, offset, loads, bytes }: DebugPlace) -> Result<Whereabouts> {
        let (operand, base) = match value.source {
            Source::Constant(bits) => (None, Base::Bits(bits)),
            Source::Computed(owner, operand) if owner == self.owner => (Some(operand), Base::Lost),
            _ => return Err(misuse("a variable's place must be a scalar constant, or a value of this function")),
        };
        let start = Expression::new(base).plus(offset.into());
        let expression =
            start.and_then(|start| loads.iter().try_fold(start, |inner, &offset| inner.load(offset.into())));
        let expression = expression.ok_or_else(|| misuse("a place has at most three loads, and offsets of 32 bits"))?;
        let bytes = bytes.map(|(start, size)| Bytes::checked(start.into(), size.into())).transpose()?;
        Ok(Whereabouts { operand, expression, bytes })
    }
}
