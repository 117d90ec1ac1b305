//! The x86 intrinsics. Each is a row of a table: a vector operation of the IR, or a machine instruction.

mod table;

use super::{Layout, is_mask};
use crate::base::{Diagnostic, Result};
use crate::ir::{Condition, Effect, Extension, Features, Lane, Lanes, Ordering, Type, Value, VectorOp};
use crate::read::llvm::errors::{invalid, shown};
use crate::read::llvm::legalize::arithmetic::{Builder, Limbs};
use crate::read::llvm::legalize::{Datum, Legalizer};
use crate::read::llvm::syntax::Operand;
use crate::read::llvm::types::{Scalar, Ty};

#[derive(Clone, Copy)]
enum Meaning {
    /// The arguments are the operation's operands.
    Operation(VectorOp, Lane),
    /// The same, but they start with the address, and the rest are in the opposite order.
    Masked(VectorOp, Lane),
    Load,
    /// Of the first lanes.
    Compare(Condition),
    /// An instruction on one vector or two, and an immediate if another argument follows.
    Unary(&'static str),
    Binary(&'static str),
    /// As `Binary`, with the one argument as both operands.
    Merging(&'static str),
    /// As `Binary`, with a mask as the third.
    Blend(&'static str),
    /// Any other: a template and its constraints. In the template, `@` stands for the row's mnemonic and `?` for the `v`
    /// of a function that uses VEX. Outputs beyond the intrinsic's results are of the first one's type.
    Template(&'static str, &'static str, &'static str),
}

struct Row {
    /// Without `llvm.x86.`, and with spaces between.
    names: &'static str,
    meaning: Meaning,
    /// `Acts` for one that depends on the rounding mode too.
    effect: Effect,
}

#[cold]
fn mismatch(name: &[u8]) -> Diagnostic {
    invalid(format!("these are not the types of `llvm.x86.{}`", shown(name)))
}

impl Legalizer<'_> {
    /// Gives `None` for a name that the table lacks.
    pub(super) fn x86_intrinsic(&mut self, name: &[u8], args: &[Operand], result: Ty) -> Result<Option<Datum>> {
        let Some(row) = table::ROWS.iter().find(|row| row.names.split(' ').any(|known| known.as_bytes() == name))
        else {
            return Ok(None);
        };
        let has_vex = self.out.function.features.has(Features::AVX);
        let layouts = args.iter().map(|arg| arg.ty).chain([result]).filter_map(|ty| self.out.layout_of(ty));
        let widest = layouts.max_by_key(|layout| layout.bytes());
        if !has_vex && (name.starts_with(b"avx") || widest.is_some_and(|layout| layout.bytes() > 16)) {
            return Err(invalid(format!("`llvm.x86.{}` needs `+avx` among its function's features", shown(name))));
        }
        let result_types = self.machine_types(result).ok_or_else(|| mismatch(name))?;
        let mut operands = Vec::new();
        for arg in args {
            self.machine_types(arg.ty).filter(|types| types.len() == 1).ok_or_else(|| mismatch(name))?;
            let mut parts = self.packed_datum(arg)?.parts;
            if let Ty::Scalar(Scalar::Int(8)) = arg.ty {
                parts[0] = self.out.extend(parts[0], 8, Extension::Zero);
            }
            operands.push(parts);
        }
        // What has 512 bits does the same to each half.
        let mut parts = Limbs::new();
        for half in 0..widest.map_or(1, Layout::part_count) {
            let args: Limbs = operands.iter().map(|parts| parts[half.min(parts.len() - 1)]).collect();
            let ty = widest.map_or(Type::V128, |layout| layout.lanes.ty);
            let results = self.apply_row(row, ty, &args, &result_types)?;
            let fits =
                |results: &Limbs| results.iter().map(|&value| self.out.type_of(value)).eq(result_types.iter().copied());
            parts.extend(results.filter(fits).ok_or_else(|| mismatch(name))?);
        }
        let wanted = self.out.layout_of(result).map_or(result_types.len(), Layout::part_count);
        if parts.len() == wanted { Ok(Some(Datum { ty: result, parts })) } else { Err(mismatch(name)) }
    }

    /// The types of the registers that hold a value, or each half of one.
    fn machine_types(&self, ty: Ty) -> Option<Vec<Type>> {
        let of_scalar =
            |ty: Ty| if let Ty::Scalar(scalar @ Scalar::Int(..=64)) = ty { Some(scalar.part_type()) } else { None };
        match (ty, self.out.layout_of(ty)) {
            (Ty::Void, _) => Some(Vec::new()),
            (_, Some(layout)) => {
                (!is_mask(ty) && [16, 32, 64].contains(&layout.bytes())).then(|| vec![layout.lanes.ty])
            }
            (Ty::Composite(_), _) if self.types.member_count(ty) == 2 => {
                (0..2).map(|index| of_scalar(self.types.member(ty, index).ok()?.ty)).collect()
            }
            _ => of_scalar(ty).map(|ty| vec![ty]),
        }
    }

    /// `ty` is that of the widest vector. Gives `None` if the arguments do not fit.
    fn apply_row(&mut self, row: &Row, ty: Type, args: &[Value], results: &[Type]) -> Result<Option<Limbs>> {
        let (has_vex, out) = (self.out.function.features.has(Features::AVX), &mut self.out);
        let (v, source) = if has_vex { ("v", "x") } else { ("", "0") };
        let immediate =
            |after: usize| if args.len() > after { (format!("${}, ", after + 1), ",i") } else { Default::default() };
        let (template, constraints) = match (row.meaning, args) {
            (Meaning::Operation(op, lane), _) => return Ok(out.checked_vector(op, Lanes::new(lane, ty), args.into())),
            (Meaning::Masked(op, lane), _) => {
                return Ok(out.checked_vector(op, Lanes::new(lane, ty), args.iter().rev().copied().collect()));
            }
            (Meaning::Load, &[address]) if out.type_of(address) == Type::I64 => {
                return Ok(Some([out.load(ty.cell(), Ordering::Plain, address, 0)][..].into()));
            }
            (Meaning::Compare(condition), &[a, b]) if [a, b].iter().all(|&arg| out.type_of(arg) == Type::V128) => {
                let lane = if row.names.ends_with("ss") { Lane::F32 } else { Lane::F64 };
                let [a, b] = [a, b].map(|arg| out.extract(Lanes::new(lane, ty), arg, 0));
                return Ok(Some([out.test(condition, a, b)][..].into()));
            }
            (Meaning::Load | Meaning::Compare(_), _) => return Ok(None),
            (Meaning::Unary(name), _) => {
                (format!("{v}{name} {}$1, $0", immediate(1).0), format!("=x,x{}", immediate(1).1))
            }
            (Meaning::Binary(name), _) => {
                let first = if has_vex { "$1, " } else { "" };
                (format!("{v}{name} {}$2, {first}$0", immediate(2).0), format!("=x,{source},x{}", immediate(2).1))
            }
            (Meaning::Merging(name), _) if has_vex => (format!("v{name} $1, $1, $0"), "=x,x".into()),
            (Meaning::Merging(name), _) => (format!("{name} $0, $0"), "=x,0".into()),
            (Meaning::Blend(name), _) if has_vex => (format!("v{name} $3, $2, $1, $0"), "=x,x,x,x".into()),
            (Meaning::Blend(name), _) => (format!("{name} $3, $2, $0"), "=x,0,x,{xmm0}".into()),
            (Meaning::Template(mnemonic, template, constraints), _) => {
                (template.replace('@', mnemonic).replace('?', v), constraints.into())
            }
        };
        let count =
            |is_wanted: fn(&str) -> bool| constraints.split(',').filter(|it| !it.is_empty() && is_wanted(it)).count();
        let (outputs, inputs) = (count(|it| it.starts_with('=')), count(|it| !it.starts_with(['=', '~'])));
        if inputs != args.len() || outputs < results.len() || results.is_empty() != (outputs == 0) {
            return Ok(None);
        }
        let types: Vec<_> = (0..outputs).map(|index| *results.get(index).unwrap_or(&results[0])).collect();
        let values = out.machine(&template, &constraints, row.effect, &types, args)?;
        Ok(Some(values[..results.len()].into()))
    }
}

impl Builder {
    /// The results of an operation, if these are its operands.
    fn checked_vector(&mut self, op: VectorOp, lanes: Lanes, args: Limbs) -> Option<Limbs> {
        if !args.iter().map(|&arg| self.type_of(arg)).eq(op.operands().iter().map(|part| part.ty(lanes))) {
            return None;
        }
        let value = self.vector(op, lanes, &args);
        Some(op.result_type(lanes).map(|_| value).into_iter().collect())
    }
}
