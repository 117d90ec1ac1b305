//! Writes an output whole or not at all, so that a failure leaves the old file.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;

use super::console;

/// The most that a new file permits. The umask takes from it.
#[derive(Clone, Copy)]
pub enum Mode {
    Plain = 0o666,
    Executable = 0o777,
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
