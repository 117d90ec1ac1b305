//! The basics of `<string.h>`. Each touches exactly the bytes that the C standard lets it.

use bstr::ByteSlice;

use super::Routine;
use crate::base::Result;
use crate::interp::memory::Memory;
use crate::ir::Cell;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"memcpy" => |machine, [to, from, size, ..]| Ok(machine.memory.blit(from, to, size).map(|()| to)?),
        b"memmove" => |machine, [to, from, size, ..]| Ok(machine.memory.copy(from, to, size).map(|()| to)?),
        b"memset" => |machine, [to, byte, size, ..]| {
            machine.memory.bytes_mut(to, size)?.fill(byte as u8);
            Ok(to)
        },
        b"memcmp" | b"bcmp" => |machine, [left, right, size, ..]| {
            let mut pairs = machine.memory.bytes(left, size)?.iter().zip(machine.memory.bytes(right, size)?);
            Ok(pairs.find(|(a, b)| a != b).map_or(0, |(&a, &b)| u64::from(a).wrapping_sub(b.into())))
        },
        b"memchr" => |machine, [start, byte, size, ..]| {
            let before = machine.memory.bytes_until(start, byte as u8, size)?.len() as u64;
            Ok(if before < size { start + before } else { 0 })
        },
        b"strlen" => |machine, [text, ..]| Ok(machine.memory.string(text)?.len() as u64),
        b"strnlen" => |machine, [text, limit, ..]| Ok(machine.memory.bytes_until(text, 0, limit)?.len() as u64),
        b"strcmp" => |machine, [left, right, ..]| Ok(compare(&machine.memory, left, right, u64::MAX)?),
        b"strncmp" => |machine, [left, right, limit, ..]| Ok(compare(&machine.memory, left, right, limit)?),
        b"strcpy" => |machine, [to, from, ..]| Ok(copy(&mut machine.memory, to, from, u64::MAX).map(|_| to)?),
        b"stpcpy" => |machine, [to, from, ..]| Ok(copy(&mut machine.memory, to, from, u64::MAX)?),
        b"strncpy" => |machine, [to, from, size, ..]| {
            let length = machine.memory.bytes_until(from, 0, size)?.len();
            machine.memory.blit(from, to, length as u64)?;
            machine.memory.bytes_mut(to, size)?[length..].fill(0);
            Ok(to)
        },
        b"strcat" => |machine, [to, from, ..]| Ok(append(&mut machine.memory, to, from, u64::MAX)?),
        b"strncat" => |machine, [to, from, limit, ..]| Ok(append(&mut machine.memory, to, from, limit)?),
        b"strchr" => {
            |machine, [text, byte, ..]| Ok(address_of(text, terminated(&machine.memory, text)?.find_byte(byte as u8)))
        }
        b"strrchr" => {
            |machine, [text, byte, ..]| Ok(address_of(text, terminated(&machine.memory, text)?.rfind_byte(byte as u8)))
        }
        b"strstr" => |machine, [text, part, ..]| {
            Ok(address_of(text, machine.memory.string(text)?.find(machine.memory.string(part)?)))
        },
        _ => return None,
    })
}

fn address_of(start: u64, found: Option<usize>) -> u64 {
    found.map_or(0, |index| start + index as u64)
}

fn terminated(memory: &Memory, text: u64) -> Result<&[u8]> {
    memory.bytes(text, memory.string(text)?.len() as u64 + 1)
}

fn compare(memory: &Memory, left: u64, right: u64, limit: u64) -> Result<u64> {
    for index in 0..limit {
        let (a, b) = (memory.load(Cell::I8, left + index)?, memory.load(Cell::I8, right + index)?);
        if a != b || a == 0 {
            return Ok(a.wrapping_sub(b));
        }
    }
    Ok(0)
}

/// Gives the address of the terminator that it writes.
fn copy(memory: &mut Memory, to: u64, from: u64, limit: u64) -> Result<u64> {
    let length = memory.bytes_until(from, 0, limit)?.len() as u64;
    memory.bytes_mut(to, length + 1)?;
    memory.blit(from, to, length)?;
    memory.store(Cell::I8, to + length, 0)?;
    Ok(to + length)
}

fn append(memory: &mut Memory, to: u64, from: u64, limit: u64) -> Result<u64> {
    let end = to.wrapping_add(memory.string(to)?.len() as u64);
    copy(memory, end, from, limit).map(|_| to)
}
