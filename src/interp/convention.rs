//! The System V calling convention. Every call goes through modelled registers, so a call whose types are not the
//! callee's means what it does in compiled code. This shares nothing with the backend, whose oracle it is.

use smallvec::SmallVec;

use super::memory::{Kind, Memory};
use crate::base::{Position, Result};
use crate::ir::{AbiType, Aggregate, Content, Lane, Module, Signature, Type, Wide};

const INTEGER_REGISTERS: usize = 6;
const FLOAT_REGISTERS: usize = 8;
const SAVED_INTEGERS: u64 = 8 * INTEGER_REGISTERS as u64;
const SAVE_AREA: u64 = SAVED_INTEGERS + 16 * FLOAT_REGISTERS as u64;

/// What crosses a call, in either direction. Results use the first registers of each class.
#[derive(Clone, Default)]
pub struct Registers {
    pub integers: [u64; INTEGER_REGISTERS],
    pub floats: [Wide; FLOAT_REGISTERS],
    environment: u64,
    stack: Vec<u8>,
    /// The caller expects the callee to take the arguments off the stack.
    pub is_tail_convention: bool,
}

/// How many registers of each class, and how many bytes of stack, the values so far have taken.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    integers: usize,
    floats: usize,
    stack: usize,
    /// The values from here on are variable arguments.
    pub is_unnamed: bool,
}

/// The class of each eightbyte of a value that registers can carry.
type Classes = [Content; 2];

fn classify(aggregate: &Aggregate) -> Option<Classes> {
    let class = |half: usize| {
        let bytes = aggregate.head.iter().take(aggregate.size as usize).skip(8 * half).take(8);
        bytes.copied().max().unwrap_or(Content::Padding)
    };
    Some([class(0), class(1)]).filter(|classes| aggregate.size <= 16 && !classes.contains(&Content::Opaque))
}

fn class_of(ty: Type) -> Content {
    match ty {
        // It is an argument in memory. As a result it goes the same way here, which nothing can tell from the x87's stack.
        Type::F80 => Content::Opaque,
        _ if ty.is_integer() => Content::Integer,
        _ => Content::Float,
    }
}

/// The aggregate result, if it goes through a pointer that the caller passes first.
pub fn result_in_memory<'a>(module: &'a Module, signature: &Signature) -> Option<&'a Aggregate> {
    match signature.results.first() {
        Some(&AbiType::Aggregate(id)) => Some(&module.aggregates[id]).filter(|result| classify(result).is_none()),
        _ => None,
    }
}

impl Cursor {
    /// After `count` integer arguments.
    pub fn after_integers(count: usize) -> Self {
        Self { integers: count, ..Self::default() }
    }

    fn has_room(&self, classes: &[Content]) -> bool {
        let count = |class| classes.iter().filter(|&&other| other == class).count();
        self.integers + count(Content::Integer) <= INTEGER_REGISTERS
            && self.floats + count(Content::Float) <= FLOAT_REGISTERS
    }
}

impl Registers {
    pub fn clear_stack(&mut self) {
        self.stack.clear();
        self.is_tail_convention = false;
    }

    /// The words of the next register of a class. Padding takes none.
    fn next(&mut self, cursor: &mut Cursor, class: Content) -> Option<&mut [u64]> {
        match class {
            Content::Integer => {
                self.integers.get_mut(cursor.integers).inspect(|_| cursor.integers += 1).map(std::slice::from_mut)
            }
            Content::Float => {
                self.floats.get_mut(cursor.floats).inspect(|_| cursor.floats += 1).map(|wide| &mut wide.0[..])
            }
            Content::Padding | Content::Opaque => None,
        }
    }

    /// As [`Self::next`] for a scalar or a vector. A variable argument of 256 bits always goes on the stack.
    fn next_for(&mut self, cursor: &mut Cursor, ty: Type) -> Option<&mut [u64]> {
        if cursor.is_unnamed && ty == Type::V256 { None } else { self.next(cursor, class_of(ty)) }
    }

    /// The next stack argument. One that the caller did not pass holds zeros.
    fn next_on_stack(&mut self, cursor: &mut Cursor, size: u64, align: u32) -> &mut [u8] {
        let start = cursor.stack.next_multiple_of(align.max(8) as usize);
        cursor.stack = start + size.next_multiple_of(8) as usize;
        self.stack.resize(self.stack.len().max(cursor.stack), 0);
        &mut self.stack[start..][..size as usize]
    }

    pub fn send(
        &mut self,
        cursor: &mut Cursor,
        module: &Module,
        memory: &Memory,
        ty: AbiType,
        bits: u64,
    ) -> Result<()> {
        let bits = match ty {
            AbiType::Scalar(_) => bits,
            AbiType::Narrow(cell, extension) => cell.extend(bits, extension) & Type::I32.mask(),
            AbiType::Environment => {
                self.environment = bits;
                return Ok(());
            }
            AbiType::Aggregate(id) => {
                let aggregate = &module.aggregates[id];
                self.send_aggregate(cursor, aggregate, memory.bytes(bits, aggregate.size)?);
                return Ok(());
            }
        };
        let (wide, size) = (memory.wides.get(ty.ty(), bits), room_of(ty.ty()));
        match self.next_for(cursor, ty.ty()) {
            Some(register) => register.copy_from_slice(&wide.0[..register.len()]),
            None => self.next_on_stack(cursor, size.into(), size).copy_from_slice(&wide.to_bytes()[..size as usize]),
        }
        Ok(())
    }

    fn send_aggregate(&mut self, cursor: &mut Cursor, aggregate: &Aggregate, bytes: &[u8]) {
        let Some(classes) = classify(aggregate).filter(|classes| cursor.has_room(classes)) else {
            return self.next_on_stack(cursor, aggregate.size, aggregate.align).copy_from_slice(bytes);
        };
        for (class, eightbyte) in classes.into_iter().zip(bytes.chunks(8)) {
            if let Some(register) = self.next(cursor, class) {
                register[0] = little_endian(eightbyte);
            }
        }
    }

    /// Gives a scalar's bits. An aggregate goes into `room`, whose address is then its value.
    pub fn receive(
        &mut self,
        cursor: &mut Cursor,
        module: &Module,
        memory: &mut Memory,
        ty: AbiType,
        room: u64,
    ) -> Result<u64> {
        let aggregate = match ty {
            AbiType::Environment => return Ok(self.environment),
            AbiType::Aggregate(id) => &module.aggregates[id],
            AbiType::Scalar(_) | AbiType::Narrow(..) => {
                let size = room_of(ty.ty());
                let register =
                    self.next_for(cursor, ty.ty()).map(|words| Wide::from_lanes(Lane::I64, words.iter().copied()));
                let wide = register.unwrap_or_else(|| Wide::from_bytes(self.next_on_stack(cursor, size.into(), size)));
                return Ok(memory.wides.put(ty.ty(), wide));
            }
        };
        let bytes = memory.bytes_mut(room, aggregate.size)?;
        match classify(aggregate).filter(|classes| cursor.has_room(classes)) {
            None => bytes.copy_from_slice(self.next_on_stack(cursor, aggregate.size, aggregate.align)),
            Some(classes) => {
                for (class, eightbyte) in classes.into_iter().zip(bytes.chunks_mut(8)) {
                    let bits = self.next(cursor, class).map_or(0, |register| register[0]);
                    eightbyte.copy_from_slice(&bits.to_le_bytes()[..eightbyte.len()]);
                }
            }
        }
        Ok(room)
    }

    /// Puts the arguments from `cursor` on into two new stack objects, which the caller must release.
    pub fn spill(&self, cursor: Cursor, memory: &mut Memory, origin: Position) -> Result<VaList> {
        let on_stack = &self.stack[cursor.stack..];
        // Frontends align this pointer themselves before they take an aggregate from it.
        let skipped = cursor.stack as u64;
        let overflow_area = memory.allocate(Kind::Stack, skipped + on_stack.len() as u64, origin)? + skipped;
        memory.write(overflow_area, on_stack)?;
        let floats = self.floats.iter().flat_map(|wide| [wide.0[0], wide.0[1]]);
        let saved: SmallVec<[u8; 256]> = self.integers.into_iter().chain(floats).flat_map(u64::to_le_bytes).collect();
        let save_area = memory.allocate(Kind::Stack, SAVE_AREA, origin)?;
        memory.write(save_area, &saved)?;
        let (integer_offset, float_offset) = (8 * cursor.integers as u64, SAVED_INTEGERS + 16 * cursor.floats as u64);
        Ok(VaList { integer_offset, float_offset, overflow_area, save_area })
    }
}

/// The size and alignment of a value on the stack.
fn room_of(ty: Type) -> u32 {
    ty.cell().room().max(8)
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// The 24 bytes that `vastart` writes, and that programs copy and pass on.
#[derive(Clone, Copy, Default)]
pub struct VaList {
    integer_offset: u64,
    float_offset: u64,
    overflow_area: u64,
    save_area: u64,
}

impl VaList {
    /// Addresses in the objects that [`Registers::spill`] made.
    pub fn objects(&self) -> [u64; 2] {
        [self.overflow_area, self.save_area]
    }

    pub fn load(memory: &Memory, address: u64) -> Result<Self> {
        let bytes = memory.bytes(address, 24)?;
        let [integer_offset, float_offset, overflow_area, save_area] =
            [0..4, 4..8, 8..16, 16..24].map(|field| little_endian(&bytes[field]));
        Ok(Self { integer_offset, float_offset, overflow_area, save_area })
    }

    pub fn store(&self, memory: &mut Memory, address: u64) -> Result<()> {
        let words = [self.integer_offset | self.float_offset << 32, self.overflow_area, self.save_area];
        memory.write(address, words.map(u64::to_le_bytes).as_flattened())
    }

    /// The next argument, which is not wide.
    pub fn next(&mut self, memory: &Memory, ty: Type) -> Result<u64> {
        memory
            .load(ty.cell(), self.next_address(ty))
            .map_err(|error| error.note("a variable argument is read that was not passed"))
    }

    pub fn next_address(&mut self, ty: Type) -> u64 {
        let size = u64::from(room_of(ty));
        let (area, place, step) = match class_of(ty) {
            Content::Float if self.float_offset < SAVE_AREA && size <= 16 => {
                (self.save_area, &mut self.float_offset, 16)
            }
            Content::Integer if self.integer_offset < SAVED_INTEGERS => (self.save_area, &mut self.integer_offset, 8),
            _ => {
                if ty.is_wide() {
                    self.overflow_area = self.overflow_area.wrapping_add(size - 1) & !(size - 1);
                }
                (0, &mut self.overflow_area, size)
            }
        };
        area.wrapping_add(std::mem::replace(place, place.wrapping_add(step)))
    }
}
