//! Writes an output whole or not at all, so that a failure leaves the old file.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::console;
use crate::base::Sources;

/// The most that a new file permits. The umask takes from it.
#[derive(Clone, Copy)]
pub enum Mode {
    Plain = 0o666,
    Executable = 0o777,
}

/// Reports an error if the output is a regular file that one of the inputs also leads to.
pub fn refuses(path: &Path, inputs: &[PathBuf], sources: &Sources) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|it| (it.dev(), it.ino()));
    let is_input = identity(path).is_some_and(|file| inputs.iter().any(|input| identity(input) == Some(file)));
    if is_input {
        console::error(&anyhow!("the output {} would overwrite an input", path.display()), sources);
    }
    is_input
}

pub fn write(path: &Path, bytes: &[u8], mode: Mode) -> anyhow::Result<()> {
    if path.as_os_str() == "-" || path == Path::new("/dev/stdout") {
        return console::print(bytes);
    }
    // A device, a pipe or an open descriptor cannot be replaced.
    let is_descriptor = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    let is_stream = is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    let written = if is_stream { fs::write(path, bytes) } else { replace(path, bytes, mode) };
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, bytes: &[u8], mode: Mode) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut builder = tempfile::Builder::new();
    builder.prefix(".elfsmith").permissions(Permissions::from_mode(mode as u32));
    // The temporary file's name would only confuse, so errors are reduced to their kind.
    let mut file = builder.tempfile_in(folder).map_err(|error| error.kind())?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
