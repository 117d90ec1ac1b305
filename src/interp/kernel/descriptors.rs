//! What a C library asks of a descriptor besides reading and writing it. The host's kernel answers.

use std::os::fd::AsRawFd;

use libc::{F_GETFD, F_GETFL, F_SETFD, F_SETFL, SYS_getdents64, TCGETS, TIOCGWINSZ};

use super::{Answer, Kernel};
use crate::interp::fault::unsupported;
use crate::interp::memory::Memory;

/// The kernel's own `struct termios`, and `struct winsize`.
const TERMINAL_SIZE: u64 = 36;
const WINDOW_SIZE: u64 = 8;

fn answer(result: i64) -> Answer {
    if result < 0 { Err(std::io::Error::last_os_error().into()) } else { Ok(result as u64) }
}

impl Kernel {
    /// `fcntl`. The program starts no other, so whether a descriptor closes then is of no account.
    pub(super) fn control(&self, descriptor: u64, command: u64, argument: u64) -> Answer {
        let file = self.file(descriptor)?.as_raw_fd();
        match command as i32 {
            F_GETFD | F_SETFD => Ok(0),
            // SAFETY: these commands take no pointer.
            command @ (F_GETFL | F_SETFL) => answer(unsafe { libc::fcntl(file, command, argument as i32) }.into()),
            command => Err(unsupported(format_args!("the command {command} of `fcntl`")).into()),
        }
    }

    /// `ioctl`, for whether a file is a terminal.
    pub(super) fn ask_device(&self, memory: &mut Memory, descriptor: u64, request: u64, address: u64) -> Answer {
        let (request, size) = match request as u32 {
            request if request == TCGETS as u32 => (TCGETS, TERMINAL_SIZE),
            request if request == TIOCGWINSZ as u32 => (TIOCGWINSZ, WINDOW_SIZE),
            request => return Err(unsupported(format_args!("the request {request:#x} of `ioctl`")).into()),
        };
        let (file, room) = (self.file(descriptor)?.as_raw_fd(), memory.bytes_mut(address, size)?);
        // SAFETY: the room has the size of what the request writes.
        answer(unsafe { libc::ioctl(file, request, room.as_mut_ptr()) }.into())
    }

    pub(super) fn read_folder(&self, descriptor: u64, room: &mut [u8]) -> Answer {
        let file = self.file(descriptor)?.as_raw_fd();
        // SAFETY: the kernel writes at most that many bytes.
        answer(unsafe { libc::syscall(SYS_getdents64, file, room.as_mut_ptr(), room.len()) })
    }
}

pub(super) fn check_access(memory: &Memory, path: u64, mode: u64) -> Answer {
    let path = [memory.string(path)?, b"\0"].concat();
    // SAFETY: the path ends in a zero.
    answer(unsafe { libc::access(path.as_ptr().cast(), mode as i32) }.into())
}
