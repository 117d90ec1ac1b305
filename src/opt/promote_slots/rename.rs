//! Walks the dominator tree, and turns the accesses to promoted slots into reads and writes of their pieces.

use smallvec::SmallVec;

use super::Variable;
use super::survey::{Piece, Span, Survey};
use crate::analysis::{Cfg, Dominators};
use crate::ir::debug::Bytes;
use crate::ir::{
    BinaryOp, Block, Cell, Extension, Function, Inst, Lane, Lanes, Ordering, Type, UnaryOp, Value, Values, VectorOp,
};
use crate::opt::debug::Promoted;
use crate::opt::edit::{Replacements, Writer, plain_load, plain_store};
use crate::ssa::Ssa;

struct Renamer<'a> {
    survey: &'a Survey,
    ssa: Ssa,
}

pub fn rename(
    function: &mut Function,
    (cfg, dominators): (&Cfg, &Dominators),
    survey: &Survey,
    ssa: Ssa,
    mut replacements: Replacements,
) {
    let mut renamer = Renamer { survey, ssa };
    let bytes =
        |piece: &Piece| (piece.slot, Bytes::new(piece.offset, piece.cell.bytes()), survey.is_promoted(piece.slot));
    let mut promoted = Promoted::new(function, survey.pieces.iter().map(bytes));
    let (mut kept, mut accesses) = (Values::with_capacity(64), &survey.accesses[..]);
    for &block in dominators.preorder() {
        let mut reported = renamer.ssa.enter(dominators, block);
        renamer.report(&mut promoted, &mut reported, function, (block, 0));

        // `accesses` is in the order of this walk.
        let count = accesses.iter().take_while(|access| access.block == block).count();
        if accesses.split_off(..count).into_iter().flatten().any(|access| survey.is_promoted(access.span.slot)) {
            let mut insts = std::mem::take(&mut function[block].insts);
            for &value in &insts {
                function.map_operands(value, |operand| replacements.get(operand));
                let mut writer = Writer { position: function.position_of(value), function, insts: &mut kept };
                renamer.rewrite(&mut writer, value, &mut replacements);
                renamer.report(&mut promoted, &mut reported, function, (block, kept.len()));
            }
            insts.clear();
            insts.extend_from_slice(&kept);
            kept.clear();
            function[block].insts = insts;
        } else {
            for index in 0..function[block].insts.len() {
                function.map_operands(function[block].insts[index], |operand| replacements.get(operand));
            }
        }
        function.map_terminator_operands(block, |operand| replacements.get(operand));
        renamer.ssa.leave(function, block);
    }
    renamer.ssa.finish(function);
    replacements.apply_to_variables(function);
    promoted.into_iter().for_each(|promoted| promoted.finish(function, (cfg, dominators)));
}

impl Renamer<'_> {
    /// Passes on to the debug information, if there is any, the assignments from the mark `reported` on.
    #[inline]
    fn report(&self, to: &mut Option<Promoted>, reported: &mut usize, function: &Function, at: (Block, usize)) {
        let Some(promoted) = to else { return };
        for (variable, value) in self.ssa.assigned_since(reported) {
            promoted.assign(function, at, variable.index(), value);
        }
    }

    #[inline]
    fn rewrite(&mut self, writer: &mut Writer, value: Value, replacements: &mut Replacements) {
        let span = |address, offset, size| self.survey.span(writer.function, address, offset, size);
        match writer.function[value] {
            Inst::Load { ty, cell, extension, ordering: Ordering::Plain, address, offset }
                if let Some(span) = span(address, offset, cell.bytes()) =>
            {
                replacements.set(value, self.load(writer, span, ty, cell, extension));
            }
            Inst::Store { cell, ordering: Ordering::Plain, value, address, offset }
                if let Some(span) = span(address, offset, cell.bytes()) =>
            {
                self.store(writer, span, value);
            }
            Inst::Blit { from, to, size } => match [from, to].map(|address| span(address, 0, size)) {
                [None, None] => writer.insts.push(value),
                spans => self.blit(writer, [from, to], spans),
            },
            _ => writer.insts.push(value),
        }
    }

    #[inline]
    fn load(&mut self, writer: &mut Writer, span: Span, ty: Type, cell: Cell, extension: Extension) -> Value {
        let variables = self.survey.variables(span);
        let first = self.survey.pieces[Variable::new(variables.start)];
        let bits = if variables.len() == 1 {
            let value = self.ssa.read(writer.function, Variable::new(variables.start));
            if first.cell == ty.cell() || (first.cell, first.extension, ty) == (cell, extension, Type::I32) {
                return value;
            }
            writer.reinterpret(value, cell.ty())
        } else {
            let mut whole = writer.function.constant(cell.ty().integer(), 0);
            for variable in variables.map(Variable::new) {
                let Piece { offset, cell: part, .. } = self.survey.pieces[variable];
                let mut value = self.ssa.read(writer.function, variable);
                if part.bytes() < 4 {
                    value = extend(writer, value, part, Extension::Zero, Type::I32);
                }
                let value = writer.reinterpret(value, cell.ty().integer());
                let value = writer.shift(BinaryOp::ShiftLeft, value, 8 * (offset - span.offset));
                whole = writer.binary(BinaryOp::Or, value, whole);
            }
            writer.reinterpret(whole, cell.ty())
        };
        if cell == ty.cell() { bits } else { extend(writer, bits, cell, extension, ty) }
    }

    #[inline]
    fn store(&mut self, writer: &mut Writer, span: Span, value: Value) {
        for variable in self.survey.variables(span).map(Variable::new) {
            let Piece { offset, cell, extension, .. } = self.survey.pieces[variable];
            let mut part = value;
            if offset > span.offset {
                let bits = writer.reinterpret(value, writer.function.type_of(value).integer());
                part = writer.shift(BinaryOp::ShiftRight, bits, 8 * (offset - span.offset));
            }
            part = writer.reinterpret(part, cell.ty());
            if cell.bytes() < 4 {
                part = extend(writer, part, cell, extension, Type::I32);
            }
            self.ssa.write(variable, part);
        }
    }

    /// Moves the target's pieces, or the source's if only it is promoted.
    fn blit(&mut self, writer: &mut Writer, [from, to]: [Value; 2], [source, target]: [Option<Span>; 2]) {
        let whole = target.or(source).expect("one side is promoted");
        let within =
            |span: Span, distance: u32, cell: Cell| Span { offset: span.offset + distance, size: cell.bytes(), ..span };
        let mut parts: SmallVec<[(u32, Cell, Value); 8]> = SmallVec::new();
        if let (Some(source), Some(target)) = (source, target) {
            return self.move_between(writer, source, target);
        }
        for variable in self.survey.variables(whole).map(Variable::new) {
            let Piece { offset, cell, .. } = self.survey.pieces[variable];
            let distance = offset - whole.offset;
            let value = match source {
                Some(_) => self.ssa.read(writer.function, variable),
                None => writer.push(plain_load(cell, from, distance as i32)),
            };
            parts.push((distance, cell, value));
        }
        for (distance, cell, value) in parts {
            match target {
                Some(target) => self.store(writer, within(target, distance, cell), value),
                None => _ = writer.push(plain_store(cell, value, to, distance as i32)),
            }
        }
    }

    /// The two spans may be cut differently, so each of the target's pieces gathers what overlaps it.
    fn move_between(&mut self, writer: &mut Writer, source: Span, target: Span) {
        let mut parts: SmallVec<[(Span, Value); 8]> = SmallVec::new();
        for variable in self.survey.variables(target).map(Variable::new) {
            let Piece { offset, cell, .. } = self.survey.pieces[variable];
            let whole = self.gather(writer, source, offset - target.offset + source.offset, cell);
            parts.push((Span { offset, size: cell.bytes(), ..target }, whole));
        }
        parts.into_iter().for_each(|(span, value)| self.store(writer, span, value));
    }

    /// A value whose low bits are those of a cell at `start` in a span's slot.
    fn gather(&mut self, writer: &mut Writer, source: Span, start: u32, cell: Cell) -> Value {
        let (size, survey) = (cell.bytes(), self.survey);
        let overlaps = |piece: Piece| piece.offset < start + size && start < piece.offset + piece.cell.bytes();
        let variables = survey.variables(source).map(Variable::new).filter(|&from| overlaps(survey.pieces[from]));
        let is_exact =
            |&from: &Variable| (survey.pieces[from].offset, survey.pieces[from].cell.bytes()) == (start, size);
        if let Some(from) = variables.clone().find(is_exact) {
            return self.ssa.read(writer.function, from);
        } else if cell.ty().is_wide() {
            return (0..size / 8).fold(writer.function.constant(cell.ty(), 0), |vector, index| {
                let word = self.gather(writer, source, start + 8 * index, Cell::I64);
                let args =
                    [vector, writer.reinterpret(word, Type::I64), writer.function.constant(Type::I32, index.into())];
                writer.push(Inst::vector(VectorOp::Insert, Lanes::new(Lane::I64, cell.ty()), &args))
            });
        }
        let mut whole = None;
        for from in variables {
            let (piece, value) = (survey.pieces[from], self.ssa.read(writer.function, from));
            let words = (piece.offset..piece.offset + piece.cell.bytes()).step_by(8).zip(0..);
            for (offset, index) in words.filter(|&(offset, _)| offset < start + size && start < offset + 8) {
                let mut bits = match piece.cell.ty() {
                    ty if ty.is_wide() => {
                        let args = [value, writer.function.constant(Type::I32, index)];
                        writer.push(Inst::vector(VectorOp::Extract, Lanes::new(Lane::I64, ty), &args))
                    }
                    _ if piece.cell.bytes() < 4 => extend(writer, value, piece.cell, Extension::Zero, Type::I32),
                    _ => value,
                };
                bits = writer.reinterpret(bits, Type::I64);
                bits = writer.shift(BinaryOp::ShiftRight, bits, 8 * start.saturating_sub(offset));
                bits = writer.shift(BinaryOp::ShiftLeft, bits, 8 * offset.saturating_sub(start));
                whole = Some(whole.map_or(bits, |whole| writer.binary(BinaryOp::Or, whole, bits)));
            }
        }
        whole.expect("the source's pieces cover it")
    }
}

fn extend(writer: &mut Writer, value: Value, cell: Cell, extension: Extension, ty: Type) -> Value {
    writer.unary(UnaryOp::extend(cell, extension).expect("only integer cells are extended"), ty, value)
}
