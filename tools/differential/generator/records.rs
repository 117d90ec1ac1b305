//! Slots whose addresses never escape, so that an optimizer can cut them into variables.

use super::memory::Use;
use super::types::Type::{L, W};
use super::{Generator, Operand};

impl Generator {
    /// It must be made in the first block.
    pub(super) fn record(&mut self) {
        let (name, size) = (self.name("%s"), self.random.pick(&[8, 8, 16, 24, 72, 128]));
        self.definition(&name, |generator| {
            emit!(generator, "{name} =l alloc8 {size}");
            generator.initialize(&name, size);
        });
        self.body.records.push((name, size));
    }

    pub(super) fn use_records(&mut self) {
        if self.body.records.is_empty() {
            return self.store();
        }
        (0..self.random.within(2..=5)).for_each(|_| self.removable(Self::use_record));
    }

    fn use_record(&mut self) {
        let ty = self.any_type();
        let cell = self.cell(ty);
        match self.random.below(8) {
            0..2 => {
                let (operand, (address, _)) = (self.leaf(ty), self.field(cell.size));
                emit!(self, "store{cell} {}, {address}", self.without_nan(ty, &operand));
            }
            2..5 => {
                let (address, _) = self.field(cell.size);
                let contents = value!(self, ty, "{} {address}", self.load_spelling(cell));
                self.observe(ty, &contents);
            }
            5 => self.copy_whole(),
            _ => self.copy_record(),
        }
    }

    /// Copies as much as fits, and reads the copy after the original may have changed.
    fn copy_whole(&mut self) {
        let [(from, from_room), (to, to_room)] = [(); 2].map(|()| self.random.pick(&self.body.records));
        let size = from_room.min(to_room);
        let [from, to] = [(from, Use::Read), (to, Use::Write)].map(|(record, purpose)| {
            if self.random.one_in(4) { (self.address(size, 1, purpose, 0), false) } else { (record, true) }
        });
        if !from.1 && !to.1 {
            return;
        }
        emit!(self, "blit {}, {}, {size}", from.0, to.0);
        let offset = self.random.within(0..=size / 8 - 1) * 8;
        if self.random.one_in(2) {
            match from.1 {
                true => emit!(self, "storew {}, {}", self.leaf(W), value!(self, L, "add {}, {offset}", from.0)),
                false => self.store(),
            }
        }
        let copied = value!(self, L, "loadl {}", value!(self, L, "add {}, {offset}", to.0));
        self.observe(L, &copied);
    }

    fn copy_record(&mut self) {
        let size = self.random.pick(&[3, 5, 6, 7, 8, 8]);
        let [(from, source), (to, target)] = [(); 2].map(|()| self.field(size));
        // A narrow field at the start cuts the source otherwise than the target.
        let first = value!(self, W, "load{} {from}", self.random.pick(&["sb", "sh", "ub"]));
        self.observe(W, &first);
        match self.random.below(6) {
            0 => emit!(self, "blit {}, {to}, {size}", self.address(size, 1, Use::Read, 0)),
            1 => emit!(self, "blit {from}, {}, {size}", self.address(size, 1, Use::Write, 0)),
            2 => emit!(self, "call $memset(l {to}, w {}, l {size})", self.leaf(W)),
            _ if source == target => emit!(self, "call $memmove(l {to}, l {from}, l {size})"),
            _ => emit!(self, "blit {from}, {to}, {size}"),
        }
        let copied = value!(self, W, "load{} {to}", if size > 3 { "w" } else { "uh" });
        self.observe(W, &copied);
    }

    /// The address of `size` bytes, and the record that they are in.
    fn field(&mut self, size: usize) -> (Operand, Operand) {
        let (record, room) = self.random.pick(&self.body.records);
        let step = if self.random.one_in(4) { 1 } else { size.next_power_of_two() };
        let offset = self.random.within(0..=(room - size) / step) * step;
        let mut address = value!(self, L, "add {record}, {offset}");
        if self.random.one_in(20) {
            // The record then stays in memory, though nothing else can reach it.
            let zero = value!(self, L, "ceql {}, 0", value!(self, L, "loadl $ones"));
            (0..self.random.within(1..=7)).for_each(|_| address = value!(self, L, "add {address}, {zero}"));
        }
        (address, record)
    }
}
