//! A local variable's location: one expression, or a list of them for stretches of the code.

use gimli::Register;
use gimli::write::{AttributeValue, Expression, Location, LocationList};

use super::addresses::{Described, Point};
use super::debug_info::{Die, Writer};
use crate::ir::debug::{Bytes, EntryId};
use crate::obj::{Residence, Storage};

/// DWARF numbers the vector registers from here.
const FIRST_VECTOR: u8 = 17;
const VECTOR_BYTES: u32 = 16;
/// A variable shows no more fragments than this at once.
const MOST_PIECES: usize = 64;

impl Writer<'_, '_> {
    pub(super) fn add_location(&mut self, die: Die, variable: EntryId, function: &Described, all: Vec<&Residence>) {
        let size = self.sizes.of(variable, &self.children);
        if size == Some(0)
            && all.is_empty()
            && self.dwarf.units.get(die.unit).get(die.id).get(gimli::DW_AT_location).is_none()
        {
            // It has no bytes to lose.
            let mut anywhere = Expression::new();
            anywhere.op_fbreg(0);
            return self.set(die, gimli::DW_AT_location, AttributeValue::Exprloc(anywhere));
        }
        let value = match &self.stretches(function, all, size)[..] {
            [] => return,
            [(extent, only)] if *extent == function.extent() => AttributeValue::Exprloc(only.clone()),
            stretches => {
                let mut address = |point| self.addresses.code(function, point);
                let is_placed = function.placed.is_some();
                let mut list = Vec::from_iter(is_placed.then(|| Location::BaseAddress { address: address(0) }));
                list.extend(stretches.iter().cloned().map(|([start, end], data)| match is_placed {
                    true => Location::OffsetPair { begin: start.into(), end: end.into(), data },
                    false => Location::StartEnd { begin: address(start), end: address(end), data },
                }));
                AttributeValue::LocationListRef(self.dwarf.units.get_mut(die.unit).locations.add(LocationList(list)))
            }
        };
        self.set(die, gimli::DW_AT_location, value);
    }

    /// Cuts the code wherever a fragment comes or goes, and describes the whole variable in each stretch.
    fn stretches(
        &mut self,
        function: &Described,
        mut all: Vec<&Residence>,
        size: Option<u64>,
    ) -> Vec<([Point; 2], Expression)> {
        let bytes = |residence: &Residence| function.debug.fragments[residence.fragment].bytes;
        let mut cuts: Vec<_> = all.iter().flat_map(|it| [it.start, it.end]).map(|mark| function.point(mark)).collect();
        cuts.sort_unstable();
        cuts.dedup();
        all.sort_by_key(|residence| function.point(residence.start));
        let (mut all, mut current) = (all.into_iter().peekable(), Vec::<(Bytes, &Residence)>::new());
        let mut stretches: Vec<([Point; 2], Expression)> = Vec::new();
        for &[start, end] in cuts.array_windows() {
            while let Some(next) = all.next_if(|next| function.point(next.start) <= start) {
                current.push((bytes(next), next));
            }
            current.retain(|(_, residence)| function.point(residence.end) > start);
            current.truncate(MOST_PIECES);
            current.sort_by_key(|&(bytes, _)| bytes);
            match (self.compose(&current, size), stretches.last_mut()) {
                (Some(expression), Some(last)) if last.0[1] == start && last.1 == expression => last.0[1] = end,
                (expression, _) => stretches.extend(expression.map(|expression| ([start, end], expression))),
            }
        }
        stretches
    }

    /// Pieces must add up to the variable's size, so without one only a fragment that is all of it will do.
    fn compose(&mut self, fragments: &[(Bytes, &Residence)], size: Option<u64>) -> Option<Expression> {
        let (mut out, size) = (Expression::new(), size.map_or(u32::MAX, |size| size.min(u32::MAX.into()) as u32));
        let mut covered = 0;
        for &(Bytes { start, end }, residence) in fragments {
            let end = end.min(size);
            if start == 0 && end == size {
                let mut whole = Expression::new();
                if self.describe(&mut whole, residence, size).is_some() {
                    return Some(whole);
                }
            }
            if start < covered || start >= end || size == u32::MAX {
                continue;
            }
            if start > covered {
                out.op_piece((start - covered).into());
            }
            self.describe(&mut out, residence, end - start);
            out.op_piece((end - start).into());
            covered = end;
        }
        if (1..size).contains(&covered) {
            out.op_piece((size - covered).into());
        }
        (covered > 0).then_some(out)
    }

    /// Adds the operations that find `size` bytes, or else adds nothing.
    fn describe(&mut self, out: &mut Expression, residence: &Residence, size: u32) -> Option<()> {
        let Residence { storage, expression, .. } = *residence;
        let (offset, is_plain) = (i64::from(expression.offset()), (expression.loads, expression.offset()) == (0, 0));
        match storage {
            Storage::Register(number) if is_plain => {
                let room = if number < FIRST_VECTOR { 8 } else { VECTOR_BYTES };
                return (size <= room).then(|| out.op_reg(Register(number.into())));
            }
            Storage::Frame(place) if is_plain => {
                out.op_fbreg(place.into());
                return Some(());
            }
            _ if expression.loads == 0 && size > 8 => return None,
            Storage::Register(FIRST_VECTOR..) => return None,
            Storage::Register(number) => out.op_breg(Register(number.into()), offset),
            Storage::Frame(place) => {
                out.op_fbreg(place.into());
                out.op_deref();
                add(out, offset);
            }
            Storage::FrameAddress { offset: place, align: 1 } => out.op_fbreg(i64::from(place) + offset),
            Storage::FrameAddress { offset: place, align } => {
                out.op_fbreg(place.into());
                out.op_consts(-i64::from(align));
                out.op(gimli::DW_OP_and);
                add(out, offset);
            }
            Storage::Bits(bits) => out.op_constu(bits.wrapping_add_signed(offset)),
            Storage::Symbol(symbol) => {
                out.op_addr(self.addresses.symbol(symbol)?);
                add(out, offset);
            }
        }
        for &offset in &expression.offsets()[1..] {
            out.op_deref();
            add(out, offset.into());
        }
        if expression.loads == 0 {
            out.op(gimli::DW_OP_stack_value);
        }
        Some(())
    }
}

fn add(out: &mut Expression, offset: i64) {
    match offset {
        0 => {}
        1.. => out.op_plus_uconst(offset as u64),
        _ => {
            out.op_consts(offset);
            out.op(gimli::DW_OP_plus);
        }
    }
}
