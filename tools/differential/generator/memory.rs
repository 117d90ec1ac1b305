//! Regions of memory, addresses in them, and the statements that read and write them.

use super::types::Type::{self, L, W};
use super::types::{Cell, Passed};
use super::{Generator, MEMORY_SIZE, Operand};

/// Bytes whose contents are all defined, at `offset` from `base`.
#[derive(Clone)]
pub struct Region {
    pub base: Operand,
    pub offset: usize,
    pub size: usize,
    pub align: usize,
    pub kind: RegionKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RegionKind {
    /// An object of its own that lasts as long as the function runs.
    Lasting,
    /// An object of its own that ends with its scope.
    Passing,
    ReadOnly,
    /// It may overlap any other region.
    Pointee,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    /// The address is kept in a variable.
    Keep,
}

impl Region {
    pub fn new(base: Operand, size: usize, align: usize, kind: RegionKind) -> Self {
        Self { base, offset: 0, size, align, kind }
    }
}

impl Generator {
    /// Gives fresh memory its first contents.
    pub(super) fn initialize(&mut self, base: &str, size: usize) {
        match self.random.below(4) {
            0 => emit!(self, "call $memset(l {base}, w {}, l {size})", self.random.pick(&[0, 0, 1, 255])),
            1 if size <= 32 => {
                let ty = self.random.pick(&[W, L]);
                for offset in (0..size).step_by(ty.bits() / 8) {
                    emit!(self, "store{ty} {}, {}", self.constant(ty), self.displace(base, offset as i64));
                }
            }
            _ => emit!(self, "blit $noise, {base}, {size}"),
        }
    }

    pub(super) fn displace(&mut self, base: &str, offset: i64) -> Operand {
        match self.random.below(24) {
            4.. if offset == 0 => base.into(),
            0 => {
                // Out to the edge of a displacement, and back.
                let detour = self.random.pick(&[128, -129, 0x7fff_ffff, 1 << 31, -(1 << 31), 1 << 32]);
                value!(self, L, "sub {}, {}", value!(self, L, "add {base}, {detour}"), detour - offset)
            }
            1 => value!(self, L, "add {offset}, {base}"),
            _ => value!(self, L, "add {base}, {offset}"),
        }
    }

    pub(super) fn region(&mut self, size: usize, align: usize, purpose: Use) -> Region {
        if purpose != Use::Keep
            && align == 1
            && size <= Passed::POINTEE
            && !self.body.pointers.is_empty()
            && self.random.one_in(3)
        {
            let pointer = self.random.pick(&self.body.pointers);
            return Region::new(
                value!(self, L, "copy {}", self.read(&pointer)),
                Passed::POINTEE,
                1,
                RegionKind::Pointee,
            );
        }
        let fits = |region: &Region| {
            let is_allowed = match region.kind {
                RegionKind::ReadOnly => purpose == Use::Read,
                RegionKind::Passing => purpose != Use::Keep,
                RegionKind::Lasting | RegionKind::Pointee => true,
            };
            is_allowed && region.size >= size && region.align >= align
        };
        let recent = self.body.last_region.clone().filter(|region| fits(region) && self.random.one_in(2));
        let regions = &self.body.scope.regions;
        let recent = recent.filter(|recent| regions.iter().any(|region| region.base == recent.base));
        let region = recent.or_else(|| self.random.pick_where(regions, fits)).expect("the program's memory fits");
        self.body.last_region.insert(region).clone()
    }

    /// A constant offset, mostly among the first few, so that accesses meet.
    fn offset(&mut self, room: usize, size: usize, align: usize) -> usize {
        let is_stray = !self.program.is_orderly && self.random.one_in(4);
        let step = if is_stray { align } else { align.max(size.next_power_of_two().min(8)) };
        let room = if self.random.one_in(4) { room } else { room.min(16) };
        self.random.within(0..=room / step) * step
    }

    /// The address of `size` bytes that are aligned to `align`.
    pub(super) fn address(&mut self, size: usize, align: usize, purpose: Use, depth: usize) -> Operand {
        let address = self.plain_address(size, align, purpose, depth);
        // Where slots are still being made, nothing may branch.
        let may_branch = self.body.depth > 0;
        if may_branch && self.random.below(100) < self.program.disguises { self.disguise(&address) } else { address }
    }

    fn plain_address(&mut self, size: usize, align: usize, purpose: Use, depth: usize) -> Operand {
        let region = self.region(size, align, purpose);
        let (room, scale) = (region.size - size, self.random.pick(&[1, 2, 4, 8, 12]).max(align) / align * align);
        if room >= 8 * align && !self.program.is_orderly && self.random.one_in(40) {
            // More steps than an analysis cares to follow.
            let step = value!(self, L, "and {}, {align}", self.leaf(L));
            let start = self.displace(&region.base, region.offset as i64);
            return (0..self.random.within(2..=8)).fold(start, |sum, _| value!(self, L, "add {sum}, {step}"));
        }
        let counter = self.random.pick_where(&self.body.scope.counters, |&(_, _, most)| most * scale <= room);
        let (ty, index, most) = match counter {
            Some(counter) if self.random.one_in(2) => counter,
            _ if room >= scale && !self.program.is_orderly && self.random.one_in(4) => {
                let (ty, most) = (self.integer_type(), (1 << (room / scale + 1).ilog2().min(3)) - 1);
                (ty, value!(self, ty, "and {}, {most}", self.expression(ty, depth)), most)
            }
            _ => {
                let offset = region.offset + self.offset(room, size, align);
                return self.displace(&region.base, offset as i64);
            }
        };
        let mut offset = (region.offset + self.offset(room - most * scale, size, align)) as i64;
        // A negative index needs its sign extended.
        let bias = self.random.pick(&[0, 0, 0, 1, most as i64 + 1]);
        let mut index =
            if bias == 0 { index } else { value!(self, ty, "{}sub {index}, {bias}", self.random.pick(&["", "nsw "])) };
        offset += bias * scale as i64;
        if ty == W {
            index = value!(self, L, "{} {index}", if bias == 0 && self.random.one_in(2) { "extuw" } else { "extsw" });
        }
        let scaled = match scale.is_power_of_two() && self.random.one_in(2) {
            true => value!(self, L, "shl {index}, {}", scale.ilog2()),
            false => value!(self, L, "mul {index}, {scale}"),
        };
        if self.random.one_in(2) {
            return value!(self, L, "add {}, {scaled}", self.displace(&region.base, offset));
        }
        let element = value!(self, L, "add {scaled}, {}", region.base);
        self.displace(&element, offset)
    }

    fn qualifier(&mut self) -> &'static str {
        if self.random.one_in(30) { "volatile " } else { "" }
    }

    pub(super) fn load_spelling(&mut self, cell: Cell) -> String {
        format!("load{}{cell}", if cell.is_narrow() { self.random.pick(&["s", "u"]) } else { "" })
    }

    pub(super) fn load(&mut self, cell: Cell, address: &str) -> Operand {
        value!(self, cell.ty, "{}{} {address}", self.qualifier(), self.load_spelling(cell))
    }

    pub(super) fn load_anywhere(&mut self, ty: Type, depth: usize) -> Operand {
        if depth > 0 && !ty.is_float() && self.random.one_in(12) {
            return self.load_bytewise(ty);
        }
        let cell = self.cell(ty);
        let address = self.address(cell.size, 1, Use::Read, depth);
        if depth == 0 || !self.random.one_in(10) {
            return self.load(cell, &address);
        }
        // The load must stay behind its branch.
        let pointer = value!(self, L, "select {}, {address}, 0", self.condition(0));
        let is_valid = value!(self, W, "cnel {pointer}, 0");
        self.choose(ty, &is_valid, |generator| generator.load(cell, &pointer), |generator| generator.leaf(ty))
    }

    /// An integer put together from its bytes, in either order.
    pub(super) fn load_bytewise(&mut self, ty: Type) -> Operand {
        let (size, is_big_endian) = (self.random.pick(&[2, 3, 4, ty.bits() / 8]), self.random.one_in(2));
        let address = self.address(size, 1, Use::Write, 0);
        let address = if self.random.one_in(2) { self.disguise(&address) } else { address };
        let overwritten = self.random.below(3 * size);
        (0..size).fold("0".into(), |sum, index| {
            if index > 0 && index == overwritten {
                emit!(self, "storeb {}, {address}", self.random.below(256));
            }
            let byte = value!(self, ty, "loadub {}", self.displace(&address, index as i64));
            let shift = 8 * if is_big_endian { size - 1 - index } else { index };
            value!(self, ty, "or {sum}, {}", value!(self, ty, "shl {byte}, {shift}"))
        })
    }

    /// An integer stored byte by byte, in either order.
    fn store_bytewise(&mut self, ty: Type) {
        let (size, is_big_endian) = (self.random.pick(&[2, 3, 4, ty.bits() / 8]), self.random.one_in(2));
        let (whole, address) = (self.leaf(ty), self.address(size, 1, Use::Write, 0));
        for index in 0..size {
            let byte = value!(self, ty, "shr {whole}, {}", 8 * if is_big_endian { size - 1 - index } else { index });
            emit!(self, "storeb {byte}, {}", self.displace(&address, index as i64));
        }
    }

    pub(super) fn store_at(&mut self, cell: Cell, operand: &str, address: &str) {
        emit!(self, "{}store{cell} {}, {address}", self.qualifier(), self.without_nan(cell.ty, operand));
    }

    pub(super) fn store(&mut self) {
        let ty = self.any_type();
        if !ty.is_float() && self.random.one_in(16) {
            return self.store_bytewise(ty);
        }
        let cell = self.cell(ty);
        let operand = if self.random.one_in(4) { self.constant(ty) } else { self.expression(ty, 1) };
        let address = self.address(cell.size, 1, Use::Write, 1);
        self.store_at(cell, &operand, &address);
    }

    /// A load, perhaps something else, and a store to the same place.
    pub(super) fn modify(&mut self) {
        let ty = self.any_type();
        let cell = self.cell(ty);
        let address = self.address(cell.size, 1, Use::Write, 1);
        let old = self.load(cell, &address);
        if self.random.one_in(3) {
            self.statement();
        }
        let mut operands = [old.clone(), if self.random.one_in(2) { self.constant(ty) } else { self.leaf(ty) }];
        operands.rotate_left(self.random.one_in(4).into());
        let new = value!(self, ty, "{} {}", self.operator(ty), operands.join(", "));
        self.store_at(cell, &new, &address);
        if self.random.one_in(3) {
            self.body.scope.values.push((ty, self.random.pick(&[old, new])));
        }
    }

    pub(super) fn copy_memory(&mut self) {
        let size = if self.random.one_in(8) {
            self.random.within(0..=MEMORY_SIZE)
        } else {
            self.random.pick(&[1, 2, 3, 4, 7, 8, 8, 12, 16, 16, 17, 24, 32])
        };
        let regions = [Use::Read, Use::Write].map(|purpose| self.region(size, 1, purpose));
        let offsets = regions.each_ref().map(|region| region.offset + self.offset(region.size - size, size, 1));
        let may_overlap = match regions[0].base == regions[1].base {
            true => offsets[0].abs_diff(offsets[1]) < size,
            false => regions.iter().any(|region| region.kind == RegionKind::Pointee),
        };
        let [from, to] = [0, 1].map(|side| self.displace(&regions[side].base, offsets[side] as i64));
        let length = match self.random.one_in(6) {
            true => value!(self, L, "and {}, {size}", self.leaf(L)),
            false => size.to_string(),
        };
        let call = match self.random.below(8) {
            0 => {
                let order = value!(self, W, "call $memcmp(l {from}, l {to}, l {length})");
                let sign = value!(self, W, "{} {order}, 0", self.random.pick(&["ceqw", "cnew", "csltw", "csgtw"]));
                return self.consume(W, &sign);
            }
            1 | 2 => format!(
                "$memset(l {to}, w {}, l {length})",
                if self.random.one_in(2) { self.constant(W) } else { self.leaf(W) }
            ),
            3.. if may_overlap => format!("$memmove(l {to}, l {from}, l {length})"),
            3 | 4 => format!("$memcpy(l {to}, l {from}, l {length})"),
            _ => return emit!(self, "blit {from}, {to}, {size}"),
        };
        let result = value!(self, L, "call {call}");
        if self.random.one_in(3) {
            // It is too small for a pointer variable, which could outlive it.
            self.body.scope.regions.push(Region::new(result, size.min(Passed::POINTEE - 1), 1, RegionKind::Pointee));
        }
    }

    /// Memory from the stack that is fresh each time.
    pub(super) fn allocate(&mut self) {
        let saved = self.random.one_in(2).then(|| value!(self, L, "stacksave"));
        let (align, least) = (self.random.pick(&[4, 8, 16, 16, 32, 64, 256]), self.random.pick(&[8, 16, 32]));
        let size = match self.random.one_in(3) {
            true => least.to_string(),
            false => value!(
                self,
                L,
                "add {}, {least}",
                value!(self, L, "and {}, {}", self.leaf(L), self.random.pick(&[7, 63, 8191]))
            ),
        };
        let base = value!(self, L, "alloc{align} {size}");
        emit!(self, "storeb 1, {}", value!(self, L, "add {base}, {}", value!(self, L, "sub {size}, 1")));
        self.initialize(&base, least);
        let region = Region::new(base, least, align, RegionKind::Passing);
        self.scoped(|generator| {
            generator.body.scope.regions.push(region.clone());
            generator.body.last_region = Some(region.clone());
            generator.block();
        });
        self.observe_alignment(&region);
        self.observe_region(&region);
        saved.into_iter().for_each(|saved| emit!(self, "stackrestore {saved}"));
    }

    pub(super) fn observe_alignment(&mut self, region: &Region) {
        self.removable(|generator| {
            let misalignment = value!(generator, L, "and {}, {}", region.base, region.align - 1);
            generator.observe(L, &misalignment);
        });
    }

    /// Sees all of a small region, and a part of a large one unless it lets the address escape.
    pub(super) fn observe_region(&mut self, region: &Region) {
        if region.size >= 16 && self.random.one_in(if region.size > 32 { 2 } else { 6 }) {
            let size = region.size / 8 * 8;
            return self.removable(|it| {
                emit!(it, "call $digest(l {}, l {size})", it.displace(&region.base, region.offset as i64))
            });
        }
        let mut done = region.size.saturating_sub(24) * self.random.below(2);
        for _ in 0..4 {
            let Some(left) = (region.size - done).checked_ilog2() else { break };
            let cell = Cell { ty: L, size: 1 << left.min(3) };
            self.removable(|generator| {
                let address = generator.displace(&region.base, (region.offset + done) as i64);
                let bits = generator.load(cell, &address);
                generator.observe(L, &bits);
            });
            done += cell.size;
        }
    }
}
