//! The malloc family and the runtime's heap. Each block is an object of its own, and resizing always moves it, so that
//! a stale pointer is always caught.

use super::Routine;
use crate::base::Result;
use crate::interp::kernel::Errno;
use crate::interp::machine::Machine;
use crate::interp::memory::Kind;
use crate::ir::Cell;

pub fn routine(name: &[u8]) -> Option<Routine> {
    Some(match name {
        b"malloc" => |machine, [size, ..]| Ok(allocate(machine, size).unwrap_or(0)),
        b"calloc" => |machine, [count, size, ..]| Ok(allocate(machine, count.saturating_mul(size)).unwrap_or(0)),
        b"aligned_alloc" => |machine, [_, size, ..]| Ok(allocate(machine, size).unwrap_or(0)),
        b"posix_memalign" => |machine, [result, align, size, ..]| {
            if !align.is_power_of_two() || align < 8 {
                return Ok(Errno::EINVAL.into_raw() as u64);
            }
            let Some(block) = allocate(machine, size) else { return Ok(Errno::ENOMEM.into_raw() as u64) };
            machine.memory.store(Cell::I64, result, block)?;
            Ok(0)
        },
        b"realloc" => |machine, [block, size, ..]| match size {
            0 if block != 0 => Ok(free(machine, block)?),
            _ => Ok(resize(machine, block, size)?.unwrap_or(0)),
        },
        b"free" => |machine, [block, ..]| Ok(free(machine, block)?),
        b"rtl_free" => |machine, [block, ..]| Ok(if is_error(block) { 0 } else { free(machine, block)? }),
        b"rtl_alloc" => |machine, [size, ..]| Ok(allocate(machine, size).unwrap_or(out_of_memory())),
        b"rtl_realloc" => |machine, [block, size, ..]| {
            Ok(if is_error(block) { block } else { resize(machine, block, size)?.unwrap_or(out_of_memory()) })
        },
        b"strdup" => |machine, [text, ..]| Ok(duplicate(machine, text, u64::MAX)?),
        b"strndup" => |machine, [text, limit, ..]| Ok(duplicate(machine, text, limit)?),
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

fn allocate(machine: &mut Machine<'_>, size: u64) -> Option<u64> {
    machine.memory.allocate(Kind::Heap, size, machine.position()).ok()
}

fn free(machine: &mut Machine<'_>, block: u64) -> Result<u64> {
    if block != 0 {
        machine.memory.heap_block(block)?;
        machine.memory.release(block);
    }
    Ok(0)
}

fn resize(machine: &mut Machine<'_>, block: u64, size: u64) -> Result<Option<u64>> {
    let old_size = if block == 0 { 0 } else { machine.memory.heap_block(block)? };
    let Some(moved) = allocate(machine, size) else { return Ok(None) };
    machine.memory.copy(block, moved, size.min(old_size))?;
    free(machine, block)?;
    Ok(Some(moved))
}

fn duplicate(machine: &mut Machine<'_>, text: u64, limit: u64) -> Result<u64> {
    let length = machine.memory.bytes_until(text, 0, limit)?.len() as u64;
    let Some(copy) = allocate(machine, length + 1) else { return Ok(0) };
    machine.memory.copy(text, copy, length)?;
    Ok(copy)
}
