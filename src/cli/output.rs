//! Writes an output whole or not at all, so that a failure leaves the old file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::{console, signals};
use crate::base::Sources;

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

pub fn write(path: &Path, bytes: &[u8], mode: Mode) -> anyhow::Result<()> {
    if path.as_os_str() == "-" || path == Path::new("/dev/stdout") {
        return console::print(bytes);
    }
    // A device, a pipe or an open descriptor cannot be replaced.
    let is_descriptor = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
    let is_stream = is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
    let written = match mode {
        // A pipe's reader may never come, so Ctrl-C must work.
        _ if is_stream => fs::write(path, bytes),
        Mode::InPlace => signals::deferred(|| fs::write(path, bytes)),
        Mode::Plain => signals::deferred(|| replace(path, bytes, 0o666)),
        Mode::Executable => signals::deferred(|| replace(path, bytes, 0o777)),
    };
    let explain = |error: io::Error| match path.parent() {
        Some(folder) if error.kind() == io::ErrorKind::NotFound && !Path::new(".").join(folder).exists() => {
            anyhow!("no such folder: {}", folder.display())
        }
        _ => error.into(),
    };
    written.map_err(explain).with_context(|| format!("cannot write {}", path.display()))
}

/// The umask takes from `permissions`.
fn replace(path: &Path, bytes: &[u8], permissions: u32) -> io::Result<()> {
    let create = |path: &Path| File::options().write(true).create_new(true).mode(permissions).open(path);
    let mut file = tempfile::Builder::new().prefix(".elfsmith").make_in(path.parent().unwrap_or(path), create)?;
    file.as_file_mut().write_all(bytes)?;
    file.persist(path)?;
    Ok(())
}
