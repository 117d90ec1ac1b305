//! A loop's accesses, as walks through arrays.
//!
//! The fields of small elements, such as the channels of a pixel, are merged into one access of the whole element.

use crate::base::BitSet;
use crate::ir::{BinaryOp, Cell, Extension, Inst, SymbolId, Type, UnaryOp, Value, Values};
use crate::opt::edit::plain_load;
use crate::opt::loops::body::{Access, Place};
use crate::opt::loops::draft::Draft;
use crate::opt::loops::induction::Linear;
use crate::opt::loops::strip::Counted;

/// An access that goes up or down an array, one element a round, or that stays at one address.
#[derive(Clone)]
pub struct Stream {
    pub access: Access,
    pub start: Linear,
    /// The slot or data that it is sure to stay within.
    pub object: Option<Value>,
    /// What a merged store writes, from the lowest address on.
    pub fields: Values,
    /// A part of it has moved past another access.
    pub is_reordered: bool,
}

impl Stream {
    pub fn all(counted: &mut Counted, separate_data: &BitSet<SymbolId>) -> Option<Vec<Self>> {
        let mut streams = Vec::new();
        for index in 0..counted.body.accesses.len() {
            let access = counted.body.accesses[index];
            let address = counted.linear(access.place.address)?;
            let start = Linear { constant: address.constant.wrapping_add(access.place.offset.into()), ..address };
            let is_object = match counted.draft.function[start.base] {
                Inst::Address { symbol, .. } => separate_data.contains(symbol),
                inst => matches!(inst, Inst::SlotAddress { .. }),
            };
            let object = Some(start.base).filter(|_| is_object && i32::try_from(start.constant).is_ok());
            let stream = Self { access, start, object, fields: Values::new(), is_reordered: false };
            match start.step.unsigned_abs() {
                0 if counted.draft.varies(access.place.address) => return None,
                0 if access.is_store => counted.knows_last(access.value).then(|| counted.sunk_stores.push(access))?,
                0 => {}
                step if step <= 8 && step.is_power_of_two() && step >= stream.size() as u64 => {}
                _ => return None,
            }
            streams.push(stream);
        }
        while let Some(lowest) = streams.iter().filter(|it| it.is_field()).min_by_key(|it| it.start.constant) {
            merge(counted, lowest.clone(), &mut streams)?;
        }
        Some(streams)
    }

    pub fn size(&self) -> usize {
        self.access.place.cell.bytes() as usize
    }

    /// The size of the lanes that it loads, or that it needs to store.
    pub fn lane_size(&self) -> usize {
        self.size() / self.fields.len().max(1)
    }

    pub fn moves(&self) -> bool {
        self.start.step != 0
    }

    fn is_field(&self) -> bool {
        self.start.step.unsigned_abs() > self.size() as u64
    }

    /// How far after another stream it is in each round, if that is a constant.
    fn distance_from(&self, other: &Self) -> Option<i64> {
        let is_parallel = (self.start.base, self.start.step) == (other.start.base, other.start.step);
        is_parallel.then_some(self.start.constant.wrapping_sub(other.start.constant))
    }
}

/// Replaces the fields of the element that starts at `whole` by one load where the first was, or one store where the last was.
fn merge(counted: &mut Counted, mut whole: Stream, streams: &mut Vec<Stream>) -> Option<()> {
    let (size, is_store) = (whole.start.step.abs(), whole.access.is_store);
    let member = |(index, it): (usize, &Stream)| {
        let offset = it.distance_from(&whole).filter(|&offset| (0..=size - it.size() as i64).contains(&offset))?;
        (it.is_field() && it.access.is_store == is_store).then_some((index, offset as usize))
    };
    let members: Vec<(usize, usize)> = streams.iter().enumerate().filter_map(member).collect();
    let place = if is_store { members.last() } else { members.first() }?.0;
    for &(index, _) in &members {
        let between = (index.min(place)..index.max(place)).filter(|&other| !members.iter().any(|it| it.0 == other));
        for other in between.map(|other| &streams[other]).filter(|other| is_store || other.access.is_store) {
            let overlaps = |distance: i64| -(other.size() as i64) < distance && distance < streams[index].size() as i64;
            (!other.distance_from(&streams[index]).is_some_and(overlaps)).then_some(())?;
            whole.is_reordered = true;
        }
    }
    let (field_size, cell) = (whole.size(), Cell::widest_within(size as u32));
    whole.access.place = Place { cell, ..whole.access.place };
    if is_store {
        let field = |offset: usize| members.iter().find(|it| it.1 == offset && streams[it.0].size() == field_size);
        let fields = (0..size as usize).step_by(field_size).map(|offset| Some(streams[field(offset)?.0].access.value));
        whole.fields = fields.collect::<Option<Values>>().filter(|fields| fields.len() == members.len())?;
    } else {
        if members.iter().all(|&(index, offset)| offset + streams[index].size() < size as usize) {
            // What follows the last field is there only if the next round reads beyond it.
            (whole.start.step > 0 && counted.shape.bottom_exit(counted.draft.function).is_some()).then_some(())?;
            counted.reads_ahead = true;
        }
        whole.access.value =
            counted.draft.make(plain_load(cell, whole.access.place.address, whole.access.place.offset));
        for &(index, offset) in &members {
            take_field(&mut counted.draft, streams[index].access.value, whole.access.value, offset);
        }
    }
    streams[place] = whole;
    members.iter().rev().filter(|member| member.0 != place).for_each(|member| _ = streams.remove(member.0));
    Some(())
}

/// Turns a drafted load into the same bytes of a wider one.
fn take_field(draft: &mut Draft, load: Value, whole: Value, offset: usize) {
    let Inst::Load { ty, cell, extension, .. } = draft.function[load] else { unreachable!("a stream is an access") };
    // A shift extends the last field by itself.
    let is_last = offset + cell.bytes() as usize == 4 && [ty, draft.function.type_of(whole)] == [Type::I32; 2];
    let op = if is_last && extension == Extension::Sign { BinaryOp::ShiftRightSigned } else { BinaryOp::ShiftRight };
    let shifted = draft.with_constant(op, whole, 8 * offset as i64);
    let arg = draft.resize(shifted, Type::I32);
    let op = match (ty, cell) {
        (Type::F32, _) => UnaryOp::Bitcast,
        (Type::I32, _) if is_last || cell == Cell::I32 => {
            draft.function[load] = draft.function[arg];
            return;
        }
        _ => UnaryOp::extend(cell, extension).expect("a field is narrower than 64 bits"),
    };
    draft.function[load] = Inst::Unary { op, ty, arg };
}
