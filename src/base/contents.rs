//! The bytes of an input file, read or mapped, whichever costs less.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};

/// Below this size, reading a file costs less than mapping it.
const SMALLEST_MAPPED: u64 = 64 << 10;

pub enum Contents {
    Mapped(Mmap),
    Read(Vec<u8>),
}

impl Contents {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
            // SAFETY: the mapping is only read. Like every compiler, this one relies on its inputs not changing.
            return unsafe { Mmap::map(&file) }.map(Contents::Mapped);
        }
        // A device may never end. Text of this size is refused later.
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        file.take(u32::MAX.into()).read_to_end(&mut bytes)?;
        Ok(Contents::Read(bytes))
    }

    /// Lets a mapped file's pages leave memory until they are next read.
    pub fn page_out(&self) {
        if let Contents::Mapped(mapping) = self {
            // SAFETY: nothing wrote to the mapping, so its pages come back from the file with the same bytes.
            _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        match self {
            Contents::Mapped(bytes) => bytes,
            Contents::Read(bytes) => bytes,
        }
    }
}
