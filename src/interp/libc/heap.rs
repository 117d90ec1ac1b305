//! The malloc family and the runtime's heap. Each block is an object of its own, and resizing always moves it, so that
//! a stale pointer is always caught.

use super::{Context, Routine};
use crate::base::Result;
use crate::interp::kernel::Errno;
use crate::interp::memory::Kind;
use crate::ir::Cell;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"malloc" => |context, [size, ..]| Ok(allocate(context, size).unwrap_or(0)),
        b"calloc" => |context, [count, size, ..]| Ok(allocate(context, count.saturating_mul(size)).unwrap_or(0)),
        b"aligned_alloc" => |context, [_, size, ..]| Ok(allocate(context, size).unwrap_or(0)),
        b"posix_memalign" => |context, [result, align, size, ..]| {
            if !align.is_power_of_two() || align < 8 {
                return Ok(Errno::EINVAL.into_raw() as u64);
            }
            let Some(block) = allocate(context, size) else { return Ok(Errno::ENOMEM.into_raw() as u64) };
            context.memory.store(Cell::I64, result, block)?;
            Ok(0)
        },
        b"realloc" => |context, [block, size, ..]| match size {
            0 if block != 0 => Ok(free(context, block)?),
            _ => Ok(resize(context, block, size)?.unwrap_or(0)),
        },
        b"free" => |context, [block, ..]| Ok(free(context, block)?),
        b"rtl_free" => |context, [block, ..]| Ok(if is_error(block) { 0 } else { free(context, block)? }),
        b"rtl_alloc" => |context, [size, ..]| Ok(allocate(context, size).unwrap_or(out_of_memory())),
        b"rtl_realloc" => |context, [block, size, ..]| {
            Ok(if is_error(block) { block } else { resize(context, block, size)?.unwrap_or(out_of_memory()) })
        },
        b"strdup" => |context, [text, ..]| Ok(duplicate(context, text, u64::MAX)?),
        b"strndup" => |context, [text, limit, ..]| Ok(duplicate(context, text, limit)?),
        _ => return None,
    })
}

/// Whether it is the `-errno` of a call that failed.
fn is_error(block: u64) -> bool {
    (-4095..0).contains(&block.cast_signed())
}

fn out_of_memory() -> u64 {
    -Errno::ENOMEM.into_raw() as u64
}

fn allocate(context: &mut Context<'_>, size: u64) -> Option<u64> {
    context.memory.allocate(Kind::Heap, size, context.position).ok()
}

fn free(context: &mut Context<'_>, block: u64) -> Result<u64> {
    if block != 0 {
        context.memory.heap_block(block)?;
        context.memory.release(block);
    }
    Ok(0)
}

fn resize(context: &mut Context<'_>, block: u64, size: u64) -> Result<Option<u64>> {
    if block == 0 {
        return Ok(allocate(context, size));
    }
    context.memory.heap_block(block)?;
    Ok(context.memory.reallocate(block, size, context.position).ok())
}

fn duplicate(context: &mut Context<'_>, text: u64, limit: u64) -> Result<u64> {
    let length = context.memory.bytes_until(text, 0, limit)?.len() as u64;
    let Some(copy) = allocate(context, length + 1) else { return Ok(0) };
    context.memory.copy(text, copy, length)?;
    Ok(copy)
}
