//! Writes an output whole or not at all, so that a failure leaves the old file.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::{console, signals};
use crate::base::{Artifact, Result, Sources};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Executable,
    /// Into the file that is there, as qbe writes: its links, owner and permissions stay.
    InPlace,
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

pub fn write(path: &Path, output: &dyn Artifact, mode: Mode) -> anyhow::Result<()> {
    if path.as_os_str() == "-" || path == Path::new("/dev/stdout") {
        return console::print(output.to_bytes()?);
    }
    // A device, a pipe or an open descriptor cannot be replaced.
    let is_descriptor = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    let is_stream = is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    let written = match mode {
        // A pipe's reader may never come, so Ctrl-C must work.
        _ if is_stream => fs::write(path, output.to_bytes()?),
        Mode::InPlace => output.to_bytes().map(|bytes| signals::deferred(|| fs::write(path, bytes)))?,
        Mode::Plain => signals::deferred(|| replace(path, output, 0o666))?,
        Mode::Executable => signals::deferred(|| replace(path, output, 0o777))?,
    };
    let explain = |error: io::Error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound && !Path::new(".").join(folder).exists() => {
            anyhow!("no such folder: {}", folder.display())
        }
        _ => error.into(),
    };
    written.map_err(explain).with_context(|| format!("cannot write {}", path.display()))
}

/// The umask takes from `permissions`. The outer error is the input's, which may show only as the output is made.
fn replace(path: &Path, output: &dyn Artifact, permissions: u32) -> Result<io::Result<()>> {
    let create = |path: &Path| File::options().write(true).create_new(true).mode(permissions).open(path);
    let temporary = match tempfile::Builder::new().prefix(".elfsmith").make_in(path.parent().unwrap_or(path), create) {
        Ok(temporary) => temporary,
        Err(error) => return Ok(Err(error)),
    };
    signals::remove_on_bus_error(temporary.path());
    let file = temporary.as_file();
    // With its blocks allocated at once, the writes cost less, and ext4 does not flush the file when it is renamed.
    // SAFETY: the descriptor is open. If the call fails, the writes allocate, or say why they cannot.
    unsafe { libc::fallocate(file.as_raw_fd(), 0, 0, output.size() as libc::off_t) };
    let written = output.write_to(&|bytes, offset| file.write_all_at(bytes, offset))?;
    Ok(written.and_then(|()| Ok(temporary.persist(path).map(drop)?)))
}
