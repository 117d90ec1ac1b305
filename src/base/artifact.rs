//! The bytes of an output. A large one is made in parts, on many threads, and need never be in memory whole.

use std::io;
use std::sync::{Mutex, PoisonError};

use super::{Diagnostic, ErrorKind, Result};

/// Takes bytes and their offset in the output.
pub type Sink<'a> = dyn Fn(&[u8], u64) -> io::Result<()> + Sync + 'a;

pub trait Artifact {
    fn size(&self) -> u64;

    /// Gives every byte to `sink`, in any order. The outer error is the input's, and the inner one the sink's.
    fn write_to(&self, sink: &Sink) -> Result<io::Result<()>>;

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let whole = Mutex::new(vec![0; self.size() as usize]);
        let written = self.write_to(&|bytes, offset| {
            let mut whole = whole.lock().unwrap_or_else(PoisonError::into_inner);
            whole[offset as usize..][..bytes.len()].copy_from_slice(bytes);
            Ok(())
        });
        written?.map_err(|error| Diagnostic::new(ErrorKind::Io, error.to_string()))?;
        Ok(whole.into_inner().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Artifact for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn write_to(&self, sink: &Sink) -> Result<io::Result<()>> {
        Ok(sink(self, 0))
    }
}
