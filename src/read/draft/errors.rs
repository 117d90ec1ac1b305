//! The messages for what is wrong with a draft.

use bstr::BString;

use super::{Draft, Label, Operand};
use crate::base::{Diagnostic, ErrorKind, Position};
use crate::ir::{Block, Type};

/// How the author of a draft calls its parts. Only errors ask.
pub trait Names {
    fn variable(&self, variable: Operand) -> String;
    fn label(&self, label: Label) -> String;
    /// Every variable's name and every label's, without their sigils, if a person chose them.
    fn all(&self) -> AllNames {
        AllNames::default()
    }
    /// The place of `name` within the statement at `statement`.
    fn locate(&self, statement: Position, name: &str) -> Position;
}

#[derive(Default)]
pub struct AllNames {
    pub variables: Vec<(BString, Operand)>,
    pub labels: Vec<(BString, Label)>,
}

pub fn invalid(message: String) -> Diagnostic {
    Diagnostic::new(ErrorKind::Invalid, message)
}

#[cold]
pub fn jump_to_entry(names: &dyn Names, label: Label, position: Position) -> Diagnostic {
    let name = names.label(label);
    invalid(format!("a jump to `{name}`, which is the function's first block"))
        .at(names.locate(position, &name))
        .help("put an empty block before it")
}

impl Draft {
    #[cold]
    pub(super) fn undefined_label(&self, names: &dyn Names, label: Label, position: Position) -> Diagnostic {
        let name = names.label(label);
        let placed = names.all().labels.into_iter().filter(|&(_, label)| self.tables.labels[label].is_some());
        invalid(format!("undefined label `{name}`"))
            .label(names.locate(position, &name), "no block of this function has this label")
            .suggest(&name[..1], &name.as_bytes()[1..], placed.map(|(name, _)| name))
    }

    /// Each assignment to a variable, with its type.
    fn assignments(&self, variable: Operand) -> Vec<(Position, Type)> {
        let params = self.tables.params.iter().zip(&self.function.signature.params);
        let params = params.map(|(&param, ty)| (Some(param), self.function.position, Some(ty.ty())));
        let phis = self.tables.phis.iter().map(|phi| (Some(phi.result), phi.position, Some(phi.ty)));
        let statements = self.tables.statements.iter().map(|it| (it.result, it.position, it.inst.ty()));
        let all = params.chain(phis).chain(statements);
        all.filter(|&(result, ..)| result == Some(variable)).filter_map(|(_, at, ty)| Some((at, ty?))).collect()
    }

    /// Points at the first assignment that makes `variable` a `ty`.
    fn with_assignment(&self, error: Diagnostic, names: &dyn Names, variable: Operand, ty: Type) -> Diagnostic {
        let assignments = self.assignments(variable).into_iter().filter(|&(_, assigned)| assigned == ty);
        match assignments.map(|(position, _)| position).min() {
            Some(position) => {
                let name = names.variable(variable);
                let is_param = position == self.function.position;
                let position = if is_param { names.locate(position, &name) } else { position };
                error.label(position, format!("this gives `{name}` the type `{}`", ty.letter()))
            }
            None => error,
        }
    }

    #[cold]
    pub(super) fn conflict_error(&self, names: &dyn Names, variable: Operand, ty: Type, at: Position) -> Diagnostic {
        let earlier = self.tables.variables[variable].ty.unwrap_or(ty);
        let name = names.variable(variable);
        let error = invalid(format!("`{name}` is assigned both `{}` and `{}`", earlier.letter(), ty.letter()))
            .label(at, format!("this gives it the type `{}`", ty.letter()))
            .help("use one temporary for each type");
        self.with_assignment(error, names, variable, earlier)
    }

    #[cold]
    pub(super) fn operand_error(&self, names: &dyn Names, variable: Operand, needed: Type, at: Position) -> Diagnostic {
        let name = names.variable(variable);
        let position = names.locate(at, &name);
        let Some(found) = self.tables.variables[variable].ty else {
            let assigned = names.all().variables.into_iter().filter(|&(_, it)| self.tables.variables[it].ty.is_some());
            return invalid(format!("undefined temporary `{name}`"))
                .label(position, "this function never assigns it")
                .suggest(&name[..1], &name.as_bytes()[1..], assigned.map(|(name, _)| name));
        };
        let conversions = match (found, needed) {
            (Type::F80, _) => "convert it with `trunct`, `ttosi` or `ttoui`",
            (_, Type::F80) => "convert it with `exts`, `extd`, `swtof` or `sltof`",
            (Type::V128, Type::V256) => "put two together with `join`",
            (Type::V256, Type::V128) => "take a half with `low` or `high`",
            (Type::V128 | Type::V256, _) => "take a lane with `extract`",
            (_, Type::V128 | Type::V256) => "make a vector of it with `splat` or `insert`",
            (Type::I32, Type::I64) => "widen it with `extsw` or `extuw`",
            (Type::F32, Type::F64) => "widen it with `exts`",
            (Type::F64, Type::F32) => "narrow it with `truncd`",
            (Type::I32, _) => "convert it with `swtof` or `uwtof`, or take its bits with `cast`",
            (Type::I64, _) => "convert it with `sltof` or `ultof`, or take its bits with `cast`",
            (Type::F32, _) => "convert it with `stosi` or `stoui`, or take its bits with `cast`",
            (Type::F64, _) => "convert it with `dtosi` or `dtoui`, or take its bits with `cast`",
        };
        let (has, needs) = (found.letter(), needed.letter());
        let error = invalid(format!("type mismatch: `{name}` has type `{has}` where `{needs}` is needed"))
            .label(position, format!("expected `{needs}`"))
            .help(conversions);
        self.with_assignment(error, names, variable, found)
    }

    pub(super) fn block_name(&self, names: &dyn Names, block: Block) -> String {
        names.label(self.tables.blocks[block].label)
    }
}

pub fn no_slot_of_roots(call: Position) -> Diagnostic {
    invalid("roots in memory must fill a slot".into())
        .at(call)
        .help("name the result of an `alloc8` or `alloc16` in the first block, whose size is a constant multiple of 8")
}
