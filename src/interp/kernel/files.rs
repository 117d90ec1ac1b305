//! The program's descriptors, each a file of the host.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Instant;

use super::signals::Signals;
use super::{Answer, Errno, done};
use crate::base::{Diagnostic, ErrorKind, Result};
use crate::interp::fault::unsupported;
use crate::interp::memory::Memory;
use crate::ir::Cell;

/// O_WRONLY | O_CREAT | O_TRUNC.
pub const CREATE_FLAGS: u64 = 0o1101;
pub const STATUS_SIZE: u64 = 144;
/// AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH.
pub const NO_FOLLOW: u64 = 0x100;
pub const EMPTY_PATH: u64 = 0x1000;
const ACCESS_MODE: u64 = 3;
const READ_ONLY: u64 = 0;
const WRITE_ONLY: u64 = 1;
const WORKING_FOLDER: i32 = -100;
const MOST_DESCRIPTORS: usize = 1024;
const MOST_SPANS: u64 = 1024;
const BUFFER_SIZE: usize = 4096;

/// What the kernel keeps for the process.
pub struct Kernel {
    files: Vec<Option<File>>,
    /// What libc has written to standard output. It goes out before any other input or output, so the order is the
    /// program's.
    pending: Vec<u8>,
    output_is_terminal: bool,
    pub(super) started: Instant,
    pub(super) signals: Signals,
}

impl Kernel {
    pub fn new(streams: Option<&[File; 3]>) -> Self {
        let own = (io::stdin(), io::stdout(), io::stderr());
        let streams =
            streams.map_or([own.0.as_fd(), own.1.as_fd(), own.2.as_fd()], |it| it.each_ref().map(File::as_fd));
        Self {
            files: streams.map(|stream| stream.try_clone_to_owned().ok().map(File::from)).into(),
            pending: Vec::new(),
            output_is_terminal: streams[1].is_terminal(),
            started: Instant::now(),
            signals: Signals::default(),
        }
    }

    /// Writes for libc.
    pub fn write_buffered(&mut self, descriptor: usize, bytes: &[u8]) -> Result<()> {
        if descriptor != 1 {
            return self.flush().and_then(|()| self.write_all(descriptor, bytes));
        }
        self.pending.extend_from_slice(bytes);
        let is_due = self.pending.len() >= BUFFER_SIZE || (self.output_is_terminal && bytes.contains(&b'\n'));
        if is_due { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        self.write_all(1, &pending)
    }

    fn write_all(&self, descriptor: usize, bytes: &[u8]) -> Result<()> {
        self.files[descriptor].as_ref().map_or(Ok(()), |mut file| file.write_all(bytes)).map_err(cannot_write)
    }

    /// Reads standard input for libc.
    pub fn read_byte(&mut self) -> Result<Option<u8>> {
        self.flush()?;
        let mut byte = [0];
        Ok(matches!(self.read(0, &mut byte, None), Ok(1)).then_some(byte[0]))
    }

    pub(super) fn file(&self, descriptor: u64) -> Answer<&File> {
        Ok(self.files.get(descriptor as u32 as usize).and_then(Option::as_ref).ok_or(Errno::EBADF)?)
    }

    fn install(&mut self, file: File, wanted: Option<usize>) -> Answer {
        let lowest = || self.files.iter().position(Option::is_none).unwrap_or(self.files.len());
        let descriptor = wanted.unwrap_or_else(lowest);
        if descriptor >= MOST_DESCRIPTORS {
            return Err(if wanted.is_some() { Errno::EBADF } else { Errno::EMFILE }.into());
        }
        self.files.resize_with(self.files.len().max(descriptor + 1), || None);
        self.files[descriptor] = Some(file);
        Ok(descriptor as u64)
    }

    pub(super) fn open(&mut self, path: &Path, flags: u64, mode: u64) -> Answer {
        let mut options = OpenOptions::new();
        options.read(flags & ACCESS_MODE != WRITE_ONLY).write(flags & ACCESS_MODE != READ_ONLY);
        self.install(options.custom_flags(flags as i32).mode(mode as u32).open(path)?, None)
    }

    pub(super) fn close(&mut self, descriptor: u64) -> Answer {
        self.file(descriptor)?;
        self.files[descriptor as u32 as usize] = None;
        Ok(0)
    }

    pub(super) fn duplicate(&mut self, descriptor: u64, wanted: Option<u64>) -> Answer {
        self.install(self.file(descriptor)?.try_clone()?, wanted.map(|wanted| wanted as u32 as usize))
    }

    pub(super) fn seek(&self, descriptor: u64, offset: u64, whence: u64) -> Answer {
        let mut file = self.file(descriptor)?;
        let targets = [SeekFrom::Start(offset), SeekFrom::Current(offset as i64), SeekFrom::End(offset as i64)];
        Ok(file.seek(*targets.get(whence as u32 as usize).ok_or(Errno::EINVAL)?)?)
    }

    pub(super) fn read(&self, descriptor: u64, buffer: &mut [u8], offset: Option<u64>) -> Answer {
        let mut file = self.file(descriptor)?;
        Ok(match offset {
            Some(offset) => file.read_at(buffer, offset)?,
            None => file.read(buffer)?,
        } as u64)
    }

    pub(super) fn write(&self, descriptor: u64, bytes: &[u8], offset: Option<u64>) -> Answer {
        let mut file = self.file(descriptor)?;
        let written = match offset {
            Some(offset) => file.write_at(bytes, offset),
            None => file.write(bytes),
        };
        match written {
            // The compiled program would die of SIGPIPE, so it cannot be expected to stop by itself.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(cannot_write(error).into()),
            written => Ok(written? as u64),
        }
    }

    pub(super) fn read_vector(&self, memory: &mut Memory, descriptor: u64, vector: u64, count: u64) -> Answer {
        let (spans, mut bytes) = (spans(memory, vector, count)?, Vec::new());
        for &(address, size) in &spans {
            bytes.extend_from_slice(memory.bytes_mut(address, size)?);
        }
        let total = self.read(descriptor, &mut bytes, None)?;
        let mut rest = &bytes[..total as usize];
        for (address, size) in spans {
            rest.read(memory.bytes_mut(address, size)?).map(drop)?;
        }
        Ok(total)
    }

    pub(super) fn write_vector(&self, memory: &Memory, descriptor: u64, vector: u64, count: u64) -> Answer {
        let parts = spans(memory, vector, count)?.into_iter().map(|(address, size)| memory.bytes(address, size));
        self.write(descriptor, &parts.collect::<Result<Vec<_>>>()?.concat(), None)
    }
}

fn cannot_write(error: io::Error) -> Diagnostic {
    Diagnostic::new(ErrorKind::Io, format!("cannot write the program's output: {error}"))
}

/// The addresses and sizes in an array of `struct iovec`.
fn spans(memory: &Memory, vector: u64, count: u64) -> Answer<Vec<(u64, u64)>> {
    if count > MOST_SPANS {
        return Err(Errno::EINVAL.into());
    }
    let word = |index: u64| memory.load(Cell::I64, vector.wrapping_add(8 * index));
    (0..count).map(|index| Ok((word(2 * index)?, word(2 * index + 1)?))).collect()
}

pub(super) fn path(memory: &Memory, address: u64) -> Result<&Path> {
    Ok(Path::new(OsStr::from_bytes(memory.string(address)?)))
}

pub(super) fn path_at(memory: &Memory, folder: u64, address: u64) -> Result<&Path> {
    let path = path(memory, address)?;
    if folder as i32 != WORKING_FOLDER && path.is_relative() {
        return Err(unsupported("a path that is relative to a descriptor"));
    }
    Ok(path)
}

pub(super) fn make_folder(path: &Path, mode: u64) -> Answer {
    done(DirBuilder::new().mode(mode as u32).create(path))
}

pub(super) fn working_folder(room: &mut [u8]) -> Answer {
    let path = [std::env::current_dir()?.as_os_str().as_bytes(), b"\0"].concat();
    room.get_mut(..path.len()).ok_or(Errno::ERANGE)?.copy_from_slice(&path);
    Ok(path.len() as u64)
}

pub(super) fn fill_with_random(buffer: &mut [u8]) -> Answer {
    File::open("/dev/urandom")?.read_exact(buffer)?;
    Ok(buffer.len() as u64)
}

/// Fills a `struct stat`.
pub(super) fn describe(buffer: &mut [u8], metadata: io::Result<Metadata>) -> Answer {
    let file = metadata?;
    let mode_and_user = u64::from(file.mode()) | u64::from(file.uid()) << 32;
    let head = [file.dev(), file.ino(), file.nlink(), mode_and_user, file.gid().into(), file.rdev()];
    let sizes = [file.size(), file.blksize(), file.blocks()];
    let times = [file.atime(), file.atime_nsec(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()];
    let words = head.into_iter().chain(sizes).chain(times.map(i64::cast_unsigned)).chain([0; 3]);
    buffer.iter_mut().zip(words.flat_map(u64::to_le_bytes)).for_each(|(place, byte)| *place = byte);
    Ok(0)
}
