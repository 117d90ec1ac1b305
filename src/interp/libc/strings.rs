//! The basics of `<string.h>`. Each touches exactly the bytes that the C standard lets it.

use bstr::ByteSlice;

use super::Routine;
use crate::base::Result;
use crate::interp::memory::Memory;
use crate::ir::Cell;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"memcpy" => |context, [to, from, size, ..]| Ok(context.memory.blit(from, to, size).map(|()| to)?),
        b"memmove" => |context, [to, from, size, ..]| Ok(context.memory.copy(from, to, size).map(|()| to)?),
        b"memset" => |context, [to, byte, size, ..]| {
            context.memory.bytes_mut(to, size)?.fill(byte as u8);
            Ok(to)
        },
        b"memcmp" | b"bcmp" => |context, [left, right, size, ..]| {
            let mut pairs = context.memory.bytes(left, size)?.iter().zip(context.memory.bytes(right, size)?);
            Ok(pairs.find(|(a, b)| a != b).map_or(0, |(&a, &b)| u64::from(a).wrapping_sub(b.into())))
        },
        b"memchr" => |context, [start, byte, size, ..]| {
            let before = context.memory.bytes_until(start, byte as u8, size)?.len() as u64;
            Ok(if before < size { start + before } else { 0 })
        },
        b"strlen" => |context, [text, ..]| Ok(context.memory.string(text)?.len() as u64),
        b"strnlen" => |context, [text, limit, ..]| Ok(context.memory.bytes_until(text, 0, limit)?.len() as u64),
        b"strcmp" => |context, [left, right, ..]| Ok(compare(context.memory, left, right, u64::MAX)?),
        b"strncmp" => |context, [left, right, limit, ..]| Ok(compare(context.memory, left, right, limit)?),
        b"strcpy" => |context, [to, from, ..]| Ok(copy(context.memory, to, from, u64::MAX).map(|_| to)?),
        b"stpcpy" => |context, [to, from, ..]| Ok(copy(context.memory, to, from, u64::MAX)?),
        b"strncpy" => |context, [to, from, size, ..]| {
            let length = context.memory.bytes_until(from, 0, size)?.len();
            context.memory.blit(from, to, length as u64)?;
            context.memory.bytes_mut(to, size)?[length..].fill(0);
            Ok(to)
        },
        b"strcat" => |context, [to, from, ..]| Ok(append(context.memory, to, from, u64::MAX)?),
        b"strncat" => |context, [to, from, limit, ..]| Ok(append(context.memory, to, from, limit)?),
        b"strchr" => {
            |context, [text, byte, ..]| Ok(address_of(text, terminated(context.memory, text)?.find_byte(byte as u8)))
        }
        b"strrchr" => {
            |context, [text, byte, ..]| Ok(address_of(text, terminated(context.memory, text)?.rfind_byte(byte as u8)))
        }
        b"strstr" => |context, [text, part, ..]| {
            Ok(address_of(text, context.memory.string(text)?.find(context.memory.string(part)?)))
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
