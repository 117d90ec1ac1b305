//! The intermediate representation: SSA with block parameters, in which the value is the instruction.
//!
//! What holds of every function that a reader or a pass hands on:
//! - Types are exact. An `I64` never stands for an `I32`; [`UnaryOp::Truncate`] converts.
//! - A definition dominates its uses in reachable blocks. Unreachable blocks may hold anything and are ignored.
//! - Constants and addresses are *leaves*: interned, in no block, and usable anywhere.
//! - No edge leads to the entry block, whose parameters are the function's.

mod aggregate;
pub mod assembly;
mod clause;
pub mod debug;
pub mod evaluate;
mod features;
mod function;
mod inst;
mod leaves;
pub mod limits;
pub mod merge;
mod module;
mod op;
mod operand_types;
mod order;
pub mod print;
mod signature;
mod terminator;
mod types;
pub mod vector;
pub mod verify;
mod wide;
pub mod x87;

pub use aggregate::{Aggregate, AggregateId, Content, Field, FieldType, Shape};
pub use clause::Clause;
pub use features::Features;
pub use function::{Block, CANARY_HANDLER, Function, List, Slot, SlotId, Value, Values};
pub use inst::{Effect, Inst};
pub use module::{
    Binding, Data, DataItem, DebugFile, Definition, LineMark, Module, Section, Stub, Symbol, SymbolId, Visibility,
};
pub use op::{AtomicOp, BinaryOp, Condition, FenceKind, NoWrap, Ordering, OverflowOp, Query, Route, UnaryOp};
pub use signature::{Attribute, Attributes, Signature, SignatureId, returns_twice};
pub use terminator::{Edge, Odds, Switch, Terminator};
pub use types::{AbiType, Cell, Extension, Kind, Type};
pub use vector::{Lane, Lanes, VectorOp};
pub use wide::{Wide, WideId};
