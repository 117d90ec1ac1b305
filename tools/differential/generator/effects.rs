//! Atomics, checks and syscalls.

use super::Generator;
use super::memory::Use;
use super::types::Type::{L, W};

const WRITE: u32 = 1;
const CLOSE: u32 = 3;
const MMAP: u32 = 9;
const MUNMAP: u32 = 11;
const PWRITE: u32 = 18;

impl Generator {
    pub(super) fn atomic(&mut self) {
        let ty = self.integer_type();
        let cell = self.cell(ty);
        let (address, operand) = (self.address(cell.size, cell.size, Use::Write, 0), self.expression(ty, 1));
        let result_type = if cell.size == 8 { L } else { W };
        let (ty, old) = match self.random.below(6) {
            0 => return emit!(self, "{}", self.random.pick(&["fence", "barrier", "pause"])),
            1 => return emit!(self, "atomic store{cell} {operand}, {address}"),
            2 => (ty, value!(self, ty, "atomic {} {address}", self.load_spelling(cell))),
            3 => {
                let expected = if self.random.one_in(3) { self.leaf(ty) } else { self.load(cell, &address) };
                (result_type, value!(self, result_type, "cas{cell} {expected}, {operand}, {address}"))
            }
            _ => (
                result_type,
                value!(self, result_type, "{}{cell} {operand}, {address}", self.random.pick(&["xchg", "xadd"])),
            ),
        };
        if !self.random.one_in(4) {
            self.consume(ty, &old);
        }
    }

    /// Checks at constant offsets from one base, with other work between them. Only a program that may trap fails one.
    pub(super) fn checks(&mut self) {
        let wraps = self.random.one_in(4);
        let (base, length) = if wraps {
            // The offsets 0 to 7 lie before 2^64, and the rest after it.
            let ones = value!(self, L, "volatile loadl $ones");
            (value!(self, L, "sub {ones}, 7"), ones)
        } else {
            let base = if self.random.one_in(6) {
                self.random.below(16).to_string()
            } else {
                value!(self, L, "and {}, 15", self.leaf(L))
            };
            let length = match self.random.below(4) {
                _ if self.program.may_trap => value!(
                    self,
                    L,
                    "add {}, {}",
                    value!(self, L, "and {}, 31", self.leaf(L)),
                    self.random.within(8..=40)
                ),
                0 => self.random.pick(&[64, 1 << 31, -1i64]).to_string(),
                1 => value!(self, L, "extuw {}", value!(self, W, "or {}, 64", self.leaf(W))),
                _ => value!(self, L, "or {}, 64", self.leaf(L)),
            };
            (base, length)
        };
        let mut next = 0;
        for _ in 0..self.random.within(1..=6) {
            let (mut start, size) = (
                if self.random.one_in(2) { next } else { self.random.below(24) },
                self.random.pick(&[0, 1, 1, 2, 4, 8]),
            );
            if wraps && start < 8 && start + size >= 8 && !(self.program.may_trap && self.random.one_in(2)) {
                start = 8;
            }
            next = (start + size) % 32;
            self.removable(|generator| {
                let offset = generator.displace(&base, start as i64);
                let size = match generator.random.one_in(8) {
                    true => value!(generator, L, "and {}, {size}", generator.leaf(L)),
                    false => size.to_string(),
                };
                emit!(generator, "check {offset}, {size}, {length}");
                if !wraps && generator.random.one_in(2) {
                    let address = value!(generator, L, "add {}, {offset}", generator.program.regions[0].base);
                    let byte = value!(generator, L, "loadub {address}");
                    generator.observe(L, &byte);
                }
            });
            match self.random.below(10) {
                0 => self.statement(),
                1 => _ = self.fresh_block(),
                2 | 3 if self.program.may_trap => {
                    self.removable(|generator| emit!(generator, "syscall {WRITE}, 1, $noise, 1"))
                }
                _ => {}
            }
        }
    }

    pub(super) fn syscall(&mut self) {
        if self.body.repeats > 4 {
            return self.assign();
        }
        let route = if self.random.one_in(5) { "syscall_raw" } else { "syscall" };
        let closed = value!(self, L, "or {}, 1024", value!(self, L, "and {}, 1023", self.leaf(L)));
        let result = match self.random.below(6) {
            0 => value!(self, L, "{route} {CLOSE}, {closed}, {}", [(); 5].map(|()| self.leaf(L)).join(", ")),
            1 => value!(self, L, "{route} {PWRITE}, {closed}, $noise, 1, 0"),
            2 => {
                let page = value!(self, L, "{route} {MMAP}, 0, 4096, 3, 34, -1, 0");
                emit!(self, "storel {}, {page}", self.leaf(L));
                emit!(self, "{route} {WRITE}, 1, {page}, 12");
                value!(self, L, "{route} {MUNMAP}, {page}, 4096")
            }
            _ => {
                let number = if self.random.one_in(4) {
                    value!(self, L, "neg {}", value!(self, L, "loadl $ones"))
                } else {
                    WRITE.to_string()
                };
                let (address, size) = (self.address(8, 1, Use::Read, 0), value!(self, L, "and {}, 7", self.leaf(L)));
                value!(self, L, "{route} {number}, 1, {address}, {size}")
            }
        };
        self.consume(L, &result);
    }
}
