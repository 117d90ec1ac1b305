//! The syscalls that the interpreter models: files and standard streams, memory mapping, time and exit.
//!
//! Each checks its pointer arguments before it does anything, and a bad one stops the program where the kernel would
//! have answered EFAULT. Files are the host's own.

mod clocks;
mod descriptors;
mod files;
mod mapping;
mod signals;

use std::io;

pub use syscalls::Errno;
use syscalls::x86_64::Sysno;

pub use self::files::Kernel;
use super::fault::{Cleanup, Step, Stop, invalid, unsupported};
use super::memory::Memory;
use crate::base::{Diagnostic, Position};
use crate::ir::Cell;

/// Why a syscall gives no value.
enum Failure {
    /// The program is told.
    Errno(Errno),
    Stop(Stop),
}

type Answer<T = u64> = Result<T, Failure>;

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Self {
        Failure::Errno(errno)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Failure::Errno(Errno::from_io_error(error).unwrap_or(Errno::EINVAL))
    }
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Failure::Stop(diagnostic.into())
    }
}

const FUTEX_OPERATION: u64 = 0x7f;
const FUTEX_WAIT: u64 = 0;
const FUTEX_WAKE: u64 = 1;

impl Kernel {
    /// Gives the result or -errno.
    pub fn syscall(&mut self, memory: &mut Memory, number: u64, arguments: [u64; 6], origin: Position) -> Step<u64> {
        self.flush()?;
        let Some(name) = Sysno::new(number as usize) else { return Ok(-Errno::ENOSYS.into_raw() as u64) };
        match self.answer(memory, name, arguments, origin) {
            Ok(result) => Ok(result),
            Err(Failure::Errno(errno)) => Ok(-errno.into_raw() as u64),
            Err(Failure::Stop(Stop::Error(error))) => Err(error.note(format!("in syscall {number} (`{name}`)")).into()),
            Err(Failure::Stop(stop)) => Err(stop),
        }
    }

    fn answer(&mut self, memory: &mut Memory, name: Sysno, arguments: [u64; 6], origin: Position) -> Answer {
        use Sysno::*;
        let [a, b, c, d, ..] = arguments;
        match name {
            read => self.read(a, memory.bytes_mut(b, c)?, None),
            pread64 => self.read(a, memory.bytes_mut(b, c)?, Some(d)),
            readv => self.read_vector(memory, a, b, c),
            write => self.write(a, memory.bytes(b, c)?, None),
            pwrite64 => self.write(a, memory.bytes(b, c)?, Some(d)),
            writev => self.write_vector(memory, a, b, c),
            open => self.open(files::path(memory, a)?, b, c),
            openat => self.open(files::path_at(memory, a, b)?, c, d),
            creat => self.open(files::path(memory, a)?, files::CREATE_FLAGS, b),
            close => self.close(a),
            lseek => self.seek(a, b, c),
            dup => self.duplicate(a, None),
            dup2 => self.duplicate(a, Some(b)),
            fstat => files::describe(memory.bytes_mut(b, files::STATUS_SIZE)?, self.file(a)?.metadata()),
            stat | lstat => {
                let path = files::path(memory, a)?;
                let metadata = if name == stat { path.metadata() } else { path.symlink_metadata() };
                files::describe(memory.bytes_mut(b, files::STATUS_SIZE)?, metadata)
            }
            newfstatat if d & files::EMPTY_PATH != 0 && memory.string(b)?.is_empty() => {
                self.answer(memory, fstat, [a, c, 0, 0, 0, 0], origin)
            }
            newfstatat => {
                files::path_at(memory, a, b)?;
                self.answer(memory, if d & files::NO_FOLLOW == 0 { stat } else { lstat }, [b, c, 0, 0, 0, 0], origin)
            }
            fcntl => self.control(a, b, c),
            ioctl => self.ask_device(memory, a, b, c),
            getdents64 => self.read_folder(a, memory.bytes_mut(b, c & 0xffff_ffff)?),
            access => descriptors::check_access(memory, a, b),
            getcwd => files::working_folder(memory.bytes_mut(a, b)?),
            readlink => {
                let target = files::path(memory, a)?.read_link()?;
                Ok(io::Write::write(&mut memory.bytes_mut(b, c)?, target.as_os_str().as_encoded_bytes())? as u64)
            }
            ftruncate => done(self.file(a)?.set_len(b)),
            fsync | fdatasync => done(self.file(a)?.sync_all()),
            unlink => done(std::fs::remove_file(files::path(memory, a)?)),
            rename => done(std::fs::rename(files::path(memory, a)?, files::path(memory, b)?)),
            mkdir => files::make_folder(files::path(memory, a)?, b),
            rmdir => done(std::fs::remove_dir(files::path(memory, a)?)),

            mmap => mapping::map(memory, self, arguments, origin),
            munmap => mapping::unmap(memory, a, b),
            mprotect => mapping::protect(memory, a, b, c),
            mremap => mapping::remap(memory, arguments, origin),
            madvise => mapping::advise(memory, a, b, c),

            clock_gettime => clocks::store(memory, b, self.clock(a), clocks::NANOSECOND),
            gettimeofday if a != 0 => clocks::store(memory, a, self.clock(clocks::REAL_TIME), clocks::MICROSECOND),
            time => clocks::seconds(memory, self, a),
            nanosleep => clocks::sleep(memory, a, Default::default()),
            clock_nanosleep if b & clocks::ABSOLUTE == 0 => clocks::sleep(memory, c, Default::default()),
            clock_nanosleep => clocks::sleep(memory, c, self.clock(a)?),

            exit | exit_group => Err(Failure::Stop(Stop::Exit(a as u8, Cleanup::Skip))),
            getpid | gettid => Ok(std::process::id().into()),
            getppid => Ok(std::os::unix::process::parent_id().into()),
            getrandom => files::fill_with_random(memory.bytes_mut(a, b)?),
            rt_sigaction => self.signals.act(memory, a, b, c),
            rt_sigprocmask => self.signals.mask(memory, a, b, c),
            sched_yield => Ok(0),
            futex if matches!(b & FUTEX_OPERATION, FUTEX_WAIT | FUTEX_WAKE) => match memory.load(Cell::I32, a)? {
                _ if b & FUTEX_OPERATION == FUTEX_WAKE => Ok(0),
                word if word as u32 != c as u32 => Err(Errno::EAGAIN.into()),
                _ if d != 0 => clocks::sleep(memory, d, Default::default()).and(Err(Errno::ETIMEDOUT.into())),
                _ => Err(invalid("deadlock: the only thread waits for a futex").into()),
            },
            _ => Err(unsupported(format_args!("the syscall `{name}`")).into()),
        }
    }
}

fn done(outcome: io::Result<()>) -> Answer {
    Ok(outcome.map(|()| 0)?)
}
