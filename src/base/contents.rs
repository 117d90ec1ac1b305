//! The bytes of an input file, read or mapped, whichever costs less.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{Mmap, UncheckedAdvice};

/// Below this size, reading a file costs less than mapping it.
const SMALLEST_MAPPED: u64 = 64 << 10;

pub enum Contents {
    Mapped(Mapping),
    Read(Vec<u8>),
}

/// It is listed in [`mapped_files`] for as long as it lives.
pub struct Mapping(Mmap);

/// The length and the path of the file at each address.
fn mapped_files() -> MutexGuard<'static, BTreeMap<usize, (usize, PathBuf)>> {
    static FILES: Mutex<BTreeMap<usize, (usize, PathBuf)>> = Mutex::new(BTreeMap::new());
    FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Mapping {
    fn drop(&mut self) {
        mapped_files().remove(&self.0.as_ptr().addr());
    }
}

impl Contents {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() >= SMALLEST_MAPPED {
            // SAFETY: the mapping is only read, and always within bounds that do not depend on its bytes staying the same.
            // If the file shrinks, a read raises SIGBUS, which the commands report as an error.
            let mapping = unsafe { Mmap::map(&file) }?;
            mapped_files().insert(mapping.as_ptr().addr(), (mapping.len(), path.into()));
            return Ok(Contents::Mapped(Mapping(mapping)));
        }
        // A device may never end. Text of this size is refused later.
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        file.take(u32::MAX.into()).read_to_end(&mut bytes)?;
        Ok(Contents::Read(bytes))
    }

    pub fn file_mapped_at(address: usize) -> Option<PathBuf> {
        let files = mapped_files();
        let (start, (len, path)) = files.range(..=address).next_back()?;
        (address - start < *len).then(|| path.clone())
    }

    /// Lets a mapped file's pages leave memory until they are next read.
    pub fn page_out(&self) {
        if let Contents::Mapped(Mapping(mapping)) = self {
            // SAFETY: nothing wrote to the mapping, so its pages come back from the file with the same bytes.
            _ = unsafe { mapping.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        match self {
            Contents::Mapped(Mapping(bytes)) => bytes,
            Contents::Read(bytes) => bytes,
        }
    }
}
