//! Syntax to IR. Each of LLVM's values becomes a list of the IR's: its *parts*.
//!
//! An integer has a part for each 64 bits, a vector has those of its lanes unless it is [`packed`], and an aggregate
//! those of its members.
//! Blocks are visited so that a definition comes before its uses, and those that control cannot reach are left empty.
//! Types and dominance are checked on the way, so any text gives valid IR or an error.

mod arithmetic;
mod assembly;
mod atomic;
mod call;
mod control;
pub mod data;
mod exceptions;
mod instruction;
mod intrinsic;
mod library;
mod memory;
mod packed;
mod plain;
mod records;
mod scalars;
mod soft;
mod strict;
mod tail;
mod traits;
mod vector;

use arithmetic::{Builder, Limbs, Number};
use bstr::BString;
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::debug::Sighting;
use super::errors::{invalid, placed, shown};
use super::metadata::Metadata;
use super::syntax::{Body, Form, Globals, Interface, Local, Operand, Span};
use super::types::{Scalar, Ty, Types};
use crate::analysis::{Cfg, Dominators};
use crate::base::{Diagnostic, IndexVec, Position, Result};
use crate::ir::{Block, Extension, Function, Inst, SymbolId, Value};
use crate::ssa::Ssa;

/// Room for the leaves of a small function.
const SPARE_VALUES: usize = 8;

/// What a definition is read against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub globals: &'a Globals<'a>,
    pub types: &'a Types,
    pub body: &'a Body<'a>,
}

/// Memory that travels by value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Parcel {
    /// Always on the stack.
    Copied { size: u64, align: u32 },
    /// An integer of two limbs.
    Pair,
}

/// What a function needs the module to gain. The function numbers each in its own order.
#[derive(Default)]
pub struct Needs {
    /// Functions of the C library, with their first use. Their symbols are numbered on from the last global's.
    pub imports: IndexMap<BString, Position, FxBuildHasher>,
    pub aggregates: IndexSet<Parcel, FxBuildHasher>,
    /// What to say of a local function if its address is used for more than calling it.
    pub error_if_exposed: Option<Diagnostic>,
}

/// One of LLVM's values.
#[derive(Clone)]
struct Datum {
    ty: Ty,
    parts: Limbs,
}

#[derive(Clone, Copy)]
struct Binding {
    ty: Ty,
    parts: Parts,
    block: Block,
}

#[derive(Clone, Copy)]
enum Parts {
    One(Value),
    /// An address that is only accessed, as a base and an offset. No instruction adds them.
    Displaced(Value, i32),
    /// In [`Scratch::parts`].
    Many(Span),
}

/// What is kept for the next function, to spare allocations.
#[derive(Default)]
pub struct Scratch {
    bindings: IndexVec<Local, Option<Binding>>,
    parts: Vec<Value>,
    phi_inputs: Vec<control::PhiInput>,
    mask_sources: packed::MaskSources,
    /// For a block whose `invoke` may unwind, the added one in which the call has returned.
    returns_to: IndexVec<Block, Option<Block>>,
    cfg: Cfg,
    dominators: Dominators,
    ssa: Ssa,
    roles: IndexVec<Local, scalars::Role>,
    /// The latest function's debug records.
    pub sightings: Vec<Sighting>,
}

struct Legalizer<'a> {
    globals: &'a Globals<'a>,
    types: &'a Types,
    body: &'a Body<'a>,
    metadata: &'a mut dyn Metadata,
    scratch: &'a mut Scratch,
    needs: Needs,
    out: Builder,
    symbol: SymbolId,
    interface: Interface,
    /// The input's block that is being read. The builder may have moved on to one that an expansion added.
    source: Block,
    /// The parameter that says where the result goes.
    result_address: Option<Value>,
    /// How many parts edges and calls have passed.
    passed_parts: usize,
    /// The last output of the latest template, if that has labels.
    chosen_label: Option<Value>,
    /// Some result that broke its promise not to wrap may be frozen, and must then be one number for all its uses.
    freezes_number: bool,
}

pub fn function(
    context: Context,
    symbol: SymbolId,
    interface: Interface,
    metadata: &mut dyn Metadata,
    scratch: &mut Scratch,
) -> Result<(Box<Function>, Needs)> {
    let Context { globals, types, body } = context;
    let position = globals.list[symbol].symbol.position;
    scratch.bindings.reset(None, body.locals.len());
    scratch.parts.clear();
    scratch.mask_sources.clear();
    scratch.sightings.clear();
    let values = (body.instructions.len() >> u8::from(globals.settings.builds_ssa)) + body.params.len() + SPARE_VALUES;
    let mut function = Function::with_capacity(Default::default(), position, values, body.blocks.len());
    function.features = interface.traits.target.features();
    let (needs, out, source) = (Needs::default(), Builder::new(function), Block::ENTRY);
    let mut legalizer = Legalizer {
        globals,
        types,
        body,
        metadata,
        scratch,
        needs,
        out,
        symbol,
        interface,
        source,
        result_address: None,
        passed_parts: 0,
        chosen_label: None,
        freezes_number: false,
    };
    let outcome = legalizer.receive_parameters().and_then(|()| legalizer.blocks());
    outcome.map_err(|error| placed(error, legalizer.out.position))?;
    if legalizer.freezes_number {
        legalizer.out.drop_promises();
    }
    if !interface.traits.is_naked {
        legalizer.apply_traits();
    }
    Ok((Box::new(legalizer.out.function), legalizer.needs))
}

impl From<Number> for Datum {
    #[inline]
    fn from(number: Number) -> Self {
        Self { ty: Ty::Scalar(number.ty), parts: number.limbs }
    }
}

impl Datum {
    #[inline]
    fn nothing() -> Self {
        Self { ty: Ty::Void, parts: Limbs::new() }
    }

    #[inline]
    fn single(ty: Ty, part: Value) -> Self {
        Self { ty, parts: Limbs::from_buf_and_len([part; 4], 1) }
    }

    #[inline]
    fn pointer(address: Value) -> Self {
        Self::single(Ty::POINTER, address)
    }
}

impl Legalizer<'_> {
    #[inline]
    fn bind(&mut self, local: Local, datum: &Datum) {
        let packed;
        let datum = match datum.ty {
            Ty::Vector(..) => {
                packed = self.out.pack(datum);
                &packed
            }
            _ => datum,
        };
        let Scratch { bindings, parts: all, .. } = &mut *self.scratch;
        let parts = if let [part] = datum.parts[..] {
            Parts::One(part)
        } else {
            all.extend_from_slice(&datum.parts);
            Parts::Many(Span::new(all.len() - datum.parts.len()..all.len()))
        };
        bindings[local] = Some(Binding { ty: datum.ty, parts, block: self.source });
    }

    /// Makes a local of a value, for what takes operands.
    fn operand_for(&mut self, datum: &Datum) -> Operand {
        let local = self.scratch.bindings.push(None);
        self.bind(local, datum);
        Operand { ty: datum.ty, form: Form::Local(local), position: self.out.position }
    }

    /// Whether what a block defines can be used here.
    #[inline(always)]
    fn is_visible(&self, block: Block) -> bool {
        block == self.source || self.scratch.dominators.dominates(block, self.source)
    }

    /// The parts of a local value.
    #[inline]
    fn bound(&self, local: Local, operand: &Operand) -> Result<&[Value]> {
        let is_usable = |&ty: &Ty, &block: &Block| ty == operand.ty && self.is_visible(block);
        match &self.scratch.bindings[local] {
            Some(Binding { ty, parts: Parts::One(part), block }) if is_usable(ty, block) => {
                Ok(std::slice::from_ref(part))
            }
            Some(Binding { ty, parts: Parts::Many(span), block }) if is_usable(ty, block) => {
                Ok(&self.scratch.parts[span.range()])
            }
            _ => Err(self.misuse(local, operand)),
        }
    }

    #[cold]
    fn misuse(&self, local: Local, operand: &Operand) -> Diagnostic {
        let definition = &self.body.locals[local];
        let error = match self.scratch.bindings[local] {
            Some(binding) if binding.ty != operand.ty => self.types.mismatch(operand.ty, binding.ty),
            _ => invalid(format!("`%{}` does not have a value on every path to here", shown(definition.name))),
        };
        error.at(operand.position).label(definition.position, "defined here")
    }

    /// A vector has a part for each lane.
    #[inline]
    fn datum(&mut self, operand: &Operand) -> Result<Datum> {
        if let Some(part) = self.single(operand) {
            return Ok(Datum::single(operand.ty, part));
        }
        match operand.form {
            Form::Local(_) if let Ty::Vector(..) = operand.ty => {
                self.packed_datum(operand).map(|datum| self.out.unpack(datum))
            }
            Form::Local(local) => Ok(Datum { ty: operand.ty, parts: Limbs::from_slice(self.bound(local, operand)?) }),
            _ => self.constant(operand).map_err(|error| placed(error, operand.position)),
        }
    }

    fn constant(&mut self, operand: &Operand) -> Result<Datum> {
        let (ty, body) = (operand.ty, self.body);
        self.types.check(ty)?;
        let parts = match (operand.form, ty) {
            (Form::Bits(bits), Ty::Scalar(scalar)) => self.out.number(scalar, bits).limbs,
            (Form::Limbs(limbs), Ty::Scalar(scalar)) => {
                self.out.number_of(scalar, |index| body.limbs[limbs.range()][index]).limbs
            }
            (Form::ChosenLabel, _) => {
                let chosen = self.chosen_label.take();
                [chosen.unwrap_or_else(|| self.out.constant(crate::ir::Type::I32, 0))].into_iter().collect()
            }
            (Form::Symbol(symbol), _) => return self.address_of(symbol).map(Datum::pointer),
            (Form::Members(members), _) => {
                let mut parts = Limbs::new();
                for member in &body[members] {
                    parts.extend_from_slice(&self.datum(member)?.parts);
                }
                parts
            }
            (Form::Splat(lane), Ty::Vector(_, count)) => {
                self.datum(&body[lane][0])?.parts.repeat(count as usize).into()
            }
            (Form::Bytes(bytes), _) => {
                let bytes = &body.bytes[bytes.range()];
                bytes.iter().map(|&byte| self.out.number(Scalar::Int(8), byte.into()).low()).collect()
            }
            (Form::Expression(index), _) => {
                let datum = self.instruction(&body.expressions[index as usize])?;
                self.require(ty, datum.ty)?;
                self.out.unpack(datum).parts
            }
            _ => self.types.parts(ty)?.into_iter().map(|(ty, _)| self.out.constant(ty, 0)).collect(),
        };
        Ok(Datum { ty, parts })
    }

    fn address_of(&mut self, symbol: SymbolId) -> Result<Value> {
        let global = &self.globals.list[symbol];
        Ok(self.out.function.leaf(match (global.intrinsic, global.symbol.is_thread_local) {
            (Some(_), _) => return Err(invalid("an intrinsic has no address")),
            (None, true) => Inst::ThreadAddress { symbol, offset: 0 },
            (None, false) => Inst::Address { symbol, offset: 0 },
        }))
    }

    #[inline(always)]
    fn require(&self, wanted: Ty, found: Ty) -> Result<()> {
        if wanted == found { Ok(()) } else { Err(self.types.mismatch(wanted, found)) }
    }

    /// An operand that must be of a type that has one part.
    #[inline(always)]
    fn part(&mut self, operand: &Operand, ty: Ty) -> Result<Value> {
        self.require(ty, operand.ty).map_err(|error| error.at(operand.position))?;
        self.only_part(operand)
    }

    /// An operand whose type has one part.
    #[inline(always)]
    fn only_part(&mut self, operand: &Operand) -> Result<Value> {
        self.single(operand).map_or_else(|| self.unusual_part(operand), Ok)
    }

    #[inline(never)]
    fn unusual_part(&mut self, operand: &Operand) -> Result<Value> {
        match operand.form {
            _ if let Some((base, offset)) = self.displaced(operand) => Ok(self.out.displace(base, offset.into())),
            Form::Local(local) => Ok(self.bound(local, operand)?[0]),
            _ => Ok(self.datum(operand)?.parts[0]),
        }
    }

    #[inline]
    fn pointer(&mut self, operand: &Operand) -> Result<Value> {
        self.part(operand, Ty::POINTER)
    }

    /// An `i1`, as 0 or 1.
    fn condition(&mut self, operand: &Operand) -> Result<Value> {
        let value = self.part(operand, Ty::BOOL)?;
        Ok(self.out.extend(value, 1, Extension::Zero))
    }

    #[inline]
    fn integer(&mut self, operand: &Operand) -> Result<Number> {
        match operand.ty {
            Ty::Scalar(ty @ Scalar::Int(..=64)) => self.only_part(operand).map(|part| Number::single(ty, part)),
            Ty::Scalar(ty @ Scalar::Int(_)) => Ok(Number { ty, limbs: self.datum(operand)?.parts }),
            ty => Err(invalid(format!("expected an integer, found `{}`", self.types.show(ty))).at(operand.position)),
        }
    }

    /// An integer of any width, as an `I64`.
    fn amount(&mut self, operand: &Operand) -> Result<Value> {
        let number = self.integer(operand)?;
        Ok(self.out.resize(&number, 64, Extension::Zero).low())
    }
}

/// The value of an operand that must be written as a number.
fn literal(operand: &Operand) -> Result<i64> {
    match operand.form {
        Form::Bits(bits) => Ok(bits),
        Form::Zero | Form::Undefined => Ok(0),
        _ => Err(invalid("this must be a constant integer").at(operand.position)),
    }
}

fn check_x87_conversion(from: Ty, to: Ty) -> Result<()> {
    match [from, to].map(|ty| ty.lanes().map(|(lane, _)| lane)) {
        [Some(Scalar::X87), Some(other @ Scalar::Int(129..))]
        | [Some(other @ Scalar::Int(129..)), Some(Scalar::X87)] => Err(super::errors::unsupported(
            format_args!("a conversion between `x86_fp80` and `{other}`"),
            "go through `i128`",
        )),
        _ => Ok(()),
    }
}
