//! Walks the dominator tree with each variable's current value, and removes the accesses to promoted slots.
//!
//! Every possible join gets a parameter at first, but only on paper. Those that some read depends on then become real.

use smallvec::SmallVec;

use super::Variable;
use super::survey::{Piece, Span, Survey};
use crate::analysis::{Cfg, Dominators};
use crate::base::{BitSet, IndexVec, Lists};
use crate::ir::debug::Bytes;
use crate::ir::{
    BinaryOp, Block, Cell, Extension, Function, Inst, Lane, Lanes, Ordering, Type, UnaryOp, Value, Values, VectorOp,
};
use crate::opt::debug::Promoted;
use crate::opt::edit::{Replacements, Writer, plain_load, plain_store};

/// A parameter on paper. They are consecutive values, so that a value shows whether it is one.
#[derive(Clone, Copy)]
struct Candidate {
    block: Block,
    variable: Variable,
}

/// An edge into a block with candidates, and where its arguments for them start in `args`.
#[derive(Clone, Copy)]
struct Arrival {
    from: Block,
    edge: u32,
    first_arg: u32,
}

struct Renamer<'a> {
    survey: &'a Survey,
    current: IndexVec<Variable, Option<Value>>,
    /// What the variables held before each assignment on the path from the entry.
    undo: Vec<(Variable, Option<Value>)>,
    first_candidate: usize,
    candidates: Vec<Candidate>,
    /// Each block's candidates.
    ranges: IndexVec<Block, (u32, u32)>,
    arrivals: Lists<Block, Arrival>,
    args: Vec<Value>,
    /// The candidates that were read.
    wanted: Vec<usize>,
}

pub fn rename(
    function: &mut Function,
    (cfg, dominators): (&Cfg, &Dominators),
    survey: &Survey,
    joins: Lists<Block, Variable>,
    mut replacements: Replacements,
) {
    let mut renamer = Renamer {
        survey,
        current: IndexVec::filled(None, survey.pieces.len()),
        undo: Vec::with_capacity(survey.accesses.len()),
        first_candidate: function.value_count(),
        candidates: Vec::new(),
        ranges: IndexVec::filled((0, 0), function.blocks.len()),
        arrivals: Lists::new(function.blocks.len()),
        args: Vec::new(),
        wanted: Vec::with_capacity(survey.accesses.len()),
    };
    for &block in dominators.preorder().iter().filter(|&&block| joins.get(block).next().is_some()) {
        renamer.propose(function, block, joins.get(block));
    }
    let bytes =
        |piece: &Piece| (piece.slot, Bytes::new(piece.offset, piece.cell.bytes()), survey.is_promoted(piece.slot));
    let mut promoted = Promoted::new(function, survey.pieces.iter().map(bytes));
    // The length of `undo` at the start of each block on the path.
    let mut marks: Vec<usize> = Vec::with_capacity(32);
    let mut kept = Values::with_capacity(64);
    for &block in dominators.preorder() {
        let depth = dominators.depth(block) as usize;
        if let Some(&mark) = marks.get(depth) {
            renamer.undo.drain(mark..).rev().for_each(|(variable, value)| renamer.current[variable] = value);
        }
        marks.truncate(depth);
        marks.push(renamer.undo.len());
        let mut reported = renamer.undo.len();
        renamer.enter(block);
        renamer.report(&mut promoted, &mut reported, function, (block, 0));

        let mut insts = std::mem::take(&mut function[block].insts);
        for &value in &insts {
            function.map_operands(value, |operand| replacements.get(operand));
            let mut writer = Writer { position: function.position_of(value), function, insts: &mut kept };
            renamer.rewrite(&mut writer, value, &mut replacements);
            renamer.report(&mut promoted, &mut reported, function, (block, kept.len()));
        }
        insts.clear();
        insts.extend(kept.iter().copied());
        kept.clear();
        function[block].insts = insts;
        function.map_terminator_operands(block, |operand| replacements.get(operand));
        renamer.leave(function, block);
    }
    renamer.make_params(function, dominators.preorder());
    replacements.apply_to_variables(function);
    promoted.into_iter().for_each(|promoted| promoted.finish(function, (cfg, dominators)));
}

impl Renamer<'_> {
    fn propose(&mut self, function: &mut Function, block: Block, variables: impl Iterator<Item = Variable>) {
        let start = self.candidates.len() as u32;
        for variable in variables {
            function.create(Inst::Param { ty: self.survey.pieces[variable].cell.ty() }, function.position);
            self.candidates.push(Candidate { block, variable });
        }
        self.ranges[block] = (start, self.candidates.len() as u32);
    }

    fn candidates_of(&self, block: Block) -> std::ops::Range<usize> {
        self.ranges[block].0 as usize..self.ranges[block].1 as usize
    }

    fn as_candidate(&self, value: Value) -> Option<usize> {
        value.index().checked_sub(self.first_candidate).filter(|&index| index < self.candidates.len())
    }

    fn enter(&mut self, block: Block) {
        for index in self.candidates_of(block) {
            self.assign(self.candidates[index].variable, Value::new(self.first_candidate + index));
        }
    }

    /// Passes on to the debug information, if there is any, the assignments in `undo` from `reported` on.
    #[inline]
    fn report(&self, to: &mut Option<Promoted>, reported: &mut usize, function: &Function, at: (Block, usize)) {
        let Some(promoted) = to else { return };
        for &(variable, _) in &self.undo[std::mem::replace(reported, self.undo.len())..] {
            promoted.assign(function, at, variable.index(), self.current[variable]);
        }
    }

    fn leave(&mut self, function: &mut Function, block: Block) {
        for edge in 0..function[block].terminator.edges().len() {
            let target = function[block].terminator.edges()[edge].block;
            if self.candidates_of(target).is_empty() {
                continue;
            }
            self.arrivals.push(target, Arrival { from: block, edge: edge as u32, first_arg: self.args.len() as u32 });
            for index in self.candidates_of(target) {
                let value = self.value_of(function, self.candidates[index].variable);
                self.args.push(value);
            }
        }
    }

    #[inline]
    fn assign(&mut self, variable: Variable, value: Value) {
        self.undo.push((variable, self.current[variable].replace(value)));
    }

    #[inline]
    fn value_of(&self, function: &mut Function, variable: Variable) -> Value {
        self.current[variable].unwrap_or_else(|| function.constant(self.survey.pieces[variable].cell.ty(), 0))
    }

    #[inline]
    fn read(&mut self, function: &mut Function, variable: Variable) -> Value {
        let value = self.value_of(function, variable);
        self.wanted.extend(self.as_candidate(value));
        value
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
            let value = self.read(writer.function, Variable::new(variables.start));
            if first.cell == ty.cell() || (first.cell, first.extension, ty) == (cell, extension, Type::I32) {
                return value;
            }
            writer.reinterpret(value, cell.ty())
        } else {
            let mut whole = writer.function.constant(cell.ty().integer(), 0);
            for variable in variables.map(Variable::new) {
                let Piece { offset, cell: part, .. } = self.survey.pieces[variable];
                let mut value = self.read(writer.function, variable);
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
            self.assign(variable, part);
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
                Some(_) => self.read(writer.function, variable),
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
            return self.read(writer.function, from);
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
            let (piece, value) = (survey.pieces[from], self.read(writer.function, from));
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

    /// Makes parameters of the candidates that were read, and of those that flow into them.
    fn make_params(&mut self, function: &mut Function, blocks: &[Block]) {
        if self.wanted.is_empty() {
            return;
        }
        let mut is_live: BitSet<Value> = BitSet::new(self.candidates.len());
        while let Some(index) = self.wanted.pop() {
            if is_live.insert(Value::new(index)) {
                let block = self.candidates[index].block;
                for arrival in self.arrivals.get(block) {
                    let arg = self.args[arrival.first_arg as usize + index - self.candidates_of(block).start];
                    self.wanted.extend(self.as_candidate(arg));
                }
            }
        }
        let (mut live, mut args) = (Vec::new(), Vec::new());
        for &block in blocks {
            let candidates = self.candidates_of(block);
            live.clear();
            live.extend(candidates.clone().filter(|&index| is_live.contains(Value::new(index))));
            if live.is_empty() {
                continue;
            }
            function[block].params.extend(live.iter().map(|&index| Value::new(self.first_candidate + index)));
            for Arrival { from, edge, first_arg } in self.arrivals.get(block) {
                args.clear();
                args.extend(&function[function[from].terminator.edges()[edge as usize].args]);
                args.extend(live.iter().map(|&index| self.args[first_arg as usize + index - candidates.start]));
                function[from].terminator.edges_mut()[edge as usize].args = function.add_list(&args);
            }
        }
    }
}

fn extend(writer: &mut Writer, value: Value, cell: Cell, extension: Extension, ty: Type) -> Value {
    writer.unary(UnaryOp::extend(cell, extension).expect("only integer cells are extended"), ty, value)
}
