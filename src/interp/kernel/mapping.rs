//! Memory mapping. A mapping is one object, whose pages can be protected and unmapped one by one.

use super::{Answer, Errno, Kernel};
use crate::base::Position;
use crate::interp::fault::unsupported;
use crate::interp::memory::{Access, Kind, Memory, PAGE};

const PROT_READ: u64 = 1;
const PROT_WRITE: u64 = 2;
const MAP_SHARED: u64 = 1;
const MAP_PRIVATE: u64 = 2;
const MAP_FIXED: u64 = 0x10;
const MAP_ANONYMOUS: u64 = 0x20;
const MAP_32BIT: u64 = 0x40;
const MAP_FIXED_NOREPLACE: u64 = 0x10_0000;
const MREMAP_MAYMOVE: u64 = 1;
const MADV_DONTNEED: u64 = 4;

fn access(protection: u64) -> Access {
    match protection & (PROT_READ | PROT_WRITE) {
        0 => Access::None,
        PROT_READ => Access::Read,
        _ => Access::Write,
    }
}

/// The size, in whole pages, of a span that must start at a page.
fn whole_pages(address: u64, size: u64) -> Answer {
    if !address.is_multiple_of(PAGE) {
        return Err(Errno::EINVAL.into());
    }
    Ok(size.checked_next_multiple_of(PAGE).ok_or(Errno::ENOMEM)?)
}

fn set_access(memory: &mut Memory, address: u64, size: u64, access: Access) -> Answer {
    let outside = |memory: &Memory| memory.explain("the pages are not all in one mapping", address, size);
    Ok(memory.protect(address, size, access).map(|()| 0).ok_or_else(|| outside(memory))?)
}

pub(super) fn map(memory: &mut Memory, kernel: &Kernel, arguments: [u64; 6], origin: Position) -> Answer {
    let [wanted, size, protection, flags, descriptor, offset] = arguments;
    let size = whole_pages(offset, size)?;
    let is_of_file = flags & MAP_ANONYMOUS == 0;
    if is_of_file {
        kernel.file(descriptor)?;
    }
    if size == 0 || flags & (MAP_SHARED | MAP_PRIVATE) == 0 {
        return Err(Errno::EINVAL.into());
    }
    if is_of_file && flags & MAP_SHARED != 0 && protection & PROT_WRITE != 0 {
        return Err(unsupported("a shared, writable mapping of a file").into());
    }
    let address = match flags & (MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT) {
        0 => memory.allocate(Kind::Mapping, size, origin).map_err(|_| Errno::ENOMEM)?,
        MAP_FIXED if memory.protect(wanted, whole_pages(wanted, size)?, Access::Write).is_some() => {
            memory.bytes_mut(wanted, size)?.fill(0);
            wanted
        }
        _ => return Err(unsupported("a mapping at a chosen address, except inside another").into()),
    };
    if is_of_file {
        kernel.read(descriptor, memory.bytes_mut(address, size)?, Some(offset))?;
    }
    if access(protection) != Access::Write {
        set_access(memory, address, size, access(protection))?;
    }
    Ok(address)
}

pub(super) fn unmap(memory: &mut Memory, address: u64, size: u64) -> Answer {
    match whole_pages(address, size)? {
        0 => Err(Errno::EINVAL.into()),
        size => set_access(memory, address, size, Access::Released),
    }
}

pub(super) fn protect(memory: &mut Memory, address: u64, size: u64, protection: u64) -> Answer {
    match whole_pages(address, size)? {
        0 => Ok(0),
        size if memory.has_unmapped_page(address, size) => Err(Errno::ENOMEM.into()),
        size => set_access(memory, address, size, access(protection)),
    }
}

/// A mapping never grows in place.
pub(super) fn remap(memory: &mut Memory, [address, old_size, size, flags, ..]: [u64; 6], origin: Position) -> Answer {
    let (old_size, size) = (whole_pages(address, old_size)?, whole_pages(address, size)?);
    memory.bytes_mut(address, old_size)?;
    match flags {
        _ if size == 0 || old_size == 0 => Err(Errno::EINVAL.into()),
        0 | MREMAP_MAYMOVE if size <= old_size => {
            set_access(memory, address + size, old_size - size, Access::Released).map(|_| address)
        }
        0 => Err(Errno::ENOMEM.into()),
        MREMAP_MAYMOVE => {
            set_access(memory, address, old_size, Access::Write)?;
            if memory.size_at(address) == Some(old_size) {
                return Ok(memory.reallocate(address, size, origin).map_err(|_| Errno::ENOMEM)?);
            }
            let moved = memory.allocate(Kind::Mapping, size, origin).map_err(|_| Errno::ENOMEM)?;
            memory.copy(address, moved, old_size)?;
            unmap(memory, address, old_size).map(|_| moved)
        }
        _ => Err(unsupported("moving a mapping to a chosen address").into()),
    }
}

pub(super) fn advise(memory: &mut Memory, address: u64, size: u64, advice: u64) -> Answer {
    let size = whole_pages(address, size)?;
    if advice == MADV_DONTNEED {
        memory.bytes_mut(address, size)?.fill(0);
    }
    Ok(0)
}
