//! The functions of glibc and musl that do just what a syscall does, or can be made to.
//!
//! A row must hold for any arguments, bad ones included. Where a libc checks or changes one before the kernel sees it,
//! a guard keeps those values away from it. These have no row, because their functions mean something else:
//!
//! - `getcwd`, `brk`, `sched_getaffinity`, `times` and `prctl` give another result.
//! - `rt_sigaction`, `rt_sigprocmask` and their kin take other records, and keep libc's own signals out.
//! - `select`, `pselect6` and `ppoll` treat the timeout differently.
//! - `setuid` and its kin act on every thread, and `fork` and `exit` run handlers.

use self::Guard::{Clear, Mapped, MappedOrNull, Not};
use super::Sysno::{self, *};

#[derive(Clone, Copy)]
pub struct Wrapper {
    pub call: Sysno,
    pub function: &'static str,
    /// How many the syscall takes.
    pub arguments: usize,
    /// How many come before the function's `...`.
    pub variadic_after: Option<usize>,
    /// The function takes flags after the syscall's arguments.
    pub takes_flags: bool,
    pub outcome: Outcome,
    /// A cancelled thread would end in the function, and does not in the syscall.
    pub is_cancellation_point: bool,
    /// musl's function differs, or a libc that is still in use lacks it.
    pub needs_glibc: bool,
    /// The function serves only if all of these hold.
    pub guards: &'static [Guard],
}

/// What a function gives. But for `ErrorNumber`, a failure is -1 with `errno` set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Int,
    Long,
    /// It never fails.
    Unsigned,
    /// Zero, or what `errno` would be.
    ErrorNumber,
    /// Twenty less the kernel's result, which may be -1.
    Niceness,
}

/// A condition on the argument at an index.
#[derive(Clone, Copy)]
pub enum Guard {
    /// It has none of these bits.
    Clear(usize, u64),
    /// Its low half is not this.
    Not(usize, u32),
    /// It could be a program's address. The vDSO faults where the kernel would give `EFAULT`.
    Mapped(usize),
    MappedOrNull(usize),
}

/// What an `int` parameter would drop of an argument that the kernel reads whole.
const HIGH_HALF: u64 = !0 << 32;
/// musl answers for a length that no address space holds.
const HUGE: u64 = !0 << 56;
const IN_PAGE: u64 = 4095;
const ALL: u64 = !0;

const O_NONBLOCK: u64 = 0o4000;
const O_CLOEXEC: u64 = 0o2000000;
const F_GETOWN: u32 = 9;
const MAP_LOCKED: u64 = 0x2000;
const MREMAP_MAYMOVE_OR_FIXED: u64 = 3;
const CLOCK_PROCESS_CPUTIME_ID: u32 = 2;
const CLOCK_THREAD_CPUTIME_ID: u32 = 3;

pub static WRAPPERS: &[Wrapper] = &[
    // Reading and writing.
    row(read, 3).long().cancels(),
    row(write, 3).long().cancels(),
    row(readv, 3).long().cancels(),
    row(writev, 3).long().cancels(),
    row(pread64, 4).named("pread").long().cancels(),
    row(preadv, 4).long().cancels(),
    // musl's keep to their offset under `O_APPEND`, after 1.2.5.
    row(pwrite64, 4).named("pwrite").long().cancels().glibc(),
    row(pwritev, 4).long().cancels().glibc(),
    row(lseek, 3).long(),
    row(sendfile, 4).long(),
    row(splice, 6).long().cancels(),
    row(copy_file_range, 6).long().cancels().glibc(),
    row(getdents64, 3).long().glibc().guarded(&[Clear(2, !0 << 31)]),
    // Descriptors.
    row(open, 3).variadic(2).cancels(),
    row(openat, 4).variadic(3).cancels(),
    row(creat, 2).cancels(),
    row(close, 1).cancels(),
    row(close_range, 3).glibc(),
    row(dup, 1),
    row(dup2, 2),
    // musl 1.2.3 passes over unknown flags, here and in `accept4`.
    row(dup3, 3).guarded(&[Clear(2, !O_CLOEXEC)]),
    row(pipe, 1),
    row(pipe2, 2),
    row(fcntl, 3).variadic(2).cancels().guarded(&[Not(1, F_GETOWN)]),
    row(ioctl, 3).variadic(2),
    row(flock, 2),
    row(fsync, 1).cancels(),
    row(fdatasync, 1).cancels(),
    row(ftruncate, 2),
    row(fallocate, 4).cancels(),
    row(fadvise64, 4).named("posix_fadvise").gives(Outcome::ErrorNumber),
    row(memfd_create, 2).glibc(),
    // musl's go through /proc for a descriptor with `O_PATH`.
    row(fchdir, 1).glibc(),
    row(fchmod, 2).glibc(),
    row(fchown, 3).glibc(),
    // musl's fill the record themselves.
    row(stat, 2).glibc(),
    row(lstat, 2).glibc(),
    row(fstat, 2).glibc(),
    row(newfstatat, 4).named("fstatat").glibc(),
    row(statx, 5).glibc(),
    row(statfs, 2).glibc(),
    row(fstatfs, 2).glibc(),
    // Paths.
    row(access, 2),
    row(faccessat, 3).with_flags(),
    row(chdir, 1),
    row(chroot, 1),
    row(mkdir, 2),
    row(mkdirat, 3),
    row(rmdir, 1),
    row(mknod, 3).glibc().guarded(&[Clear(2, HIGH_HALF)]),
    row(mknodat, 4).glibc().guarded(&[Clear(3, HIGH_HALF)]),
    row(rename, 2),
    row(renameat, 4),
    row(renameat2, 5).glibc(),
    row(link, 2),
    row(linkat, 5),
    row(unlink, 1),
    row(unlinkat, 3),
    row(symlink, 2),
    row(symlinkat, 3),
    row(readlink, 3).long().guarded(&[Not(2, 0)]),
    row(readlinkat, 4).long().guarded(&[Not(3, 0)]),
    row(truncate, 2),
    row(chmod, 2),
    row(fchmodat, 3).with_flags(),
    row(chown, 3),
    row(lchown, 3),
    row(fchownat, 5),
    row(umask, 1),
    row(utimensat, 4).glibc().guarded(&[Mapped(1)]),
    row(getxattr, 4).long(),
    row(lgetxattr, 4).long(),
    row(fgetxattr, 4).long(),
    row(listxattr, 3).long(),
    row(llistxattr, 3).long(),
    row(flistxattr, 3).long(),
    row(setxattr, 5),
    row(lsetxattr, 5),
    row(fsetxattr, 5),
    row(removexattr, 2),
    row(lremovexattr, 2),
    row(fremovexattr, 2),
    // Memory. musl turns a locked mapping's `EPERM` into `ENOMEM`, and rounds what it protects to pages.
    row(mmap, 6).long().guarded(&[Clear(1, HUGE), Clear(2, HIGH_HALF), Clear(3, HIGH_HALF | MAP_LOCKED)]),
    row(munmap, 2),
    row(mprotect, 3).guarded(&[Clear(0, IN_PAGE), Clear(1, HUGE), Clear(2, HIGH_HALF)]),
    row(mremap, 5).variadic(4).long().guarded(&[Clear(2, HUGE), Clear(3, !MREMAP_MAYMOVE_OR_FIXED)]),
    row(madvise, 3),
    row(msync, 3).cancels(),
    row(mincore, 3),
    row(mlock, 2),
    row(munlock, 2),
    // Sockets. musl copies a message's header.
    row(socket, 3),
    row(socketpair, 4),
    row(bind, 3),
    row(listen, 2),
    row(accept, 3).cancels(),
    row(accept4, 4).cancels().guarded(&[Clear(3, !(O_CLOEXEC | O_NONBLOCK))]),
    row(connect, 3).cancels(),
    row(shutdown, 2),
    row(getsockname, 3),
    row(getpeername, 3),
    row(getsockopt, 5),
    row(setsockopt, 5),
    row(sendto, 6).long().cancels(),
    row(recvfrom, 6).long().cancels(),
    row(sendmsg, 3).long().cancels().glibc(),
    row(recvmsg, 3).long().cancels().glibc(),
    // Waiting for events.
    row(poll, 3).cancels(),
    // musl 1.2.3 does not look at the size.
    row(epoll_create, 1).glibc(),
    row(epoll_create1, 1),
    row(epoll_ctl, 4),
    row(epoll_wait, 4).cancels(),
    // The function passes 8 for the size of the mask.
    row(epoll_pwait, 6).cancels().guarded(&[Clear(5, !8), Not(5, 0)]),
    row(eventfd2, 2).named("eventfd"),
    row(timerfd_create, 2),
    row(timerfd_settime, 4),
    row(timerfd_gettime, 2),
    row(inotify_init1, 1),
    row(inotify_add_watch, 3),
    row(inotify_rm_watch, 2),
    // Time and chance.
    row(clock_gettime, 2).guarded(&[Mapped(1)]),
    row(clock_getres, 2).guarded(&[MappedOrNull(1)]),
    row(gettimeofday, 2).guarded(&[Mapped(0), Clear(1, ALL)]),
    row(time, 1).long().guarded(&[MappedOrNull(0)]),
    row(nanosleep, 2).cancels(),
    row(clock_nanosleep, 4)
        .gives(Outcome::ErrorNumber)
        .cancels()
        .guarded(&[Not(0, CLOCK_PROCESS_CPUTIME_ID), Not(0, CLOCK_THREAD_CPUTIME_ID)]),
    row(getitimer, 2),
    row(setitimer, 3),
    row(alarm, 1).gives(Outcome::Unsigned).glibc(),
    row(pause, 0).cancels(),
    row(getrandom, 3).long().cancels().guarded(&[Mapped(0)]),
    // Processes. musl remembers a thread's id.
    row(getpid, 0),
    row(getppid, 0),
    row(gettid, 0).glibc(),
    row(getuid, 0).gives(Outcome::Unsigned),
    row(geteuid, 0).gives(Outcome::Unsigned),
    row(getgid, 0).gives(Outcome::Unsigned),
    row(getegid, 0).gives(Outcome::Unsigned),
    row(getresuid, 3),
    row(getresgid, 3),
    row(getgroups, 2),
    row(getpgid, 1),
    row(setpgid, 2),
    row(getsid, 1),
    row(setsid, 0),
    row(kill, 2),
    row(tgkill, 3).glibc(),
    row(execve, 3),
    row(wait4, 4).cancels(),
    row(waitid, 5).cancels().guarded(&[Clear(4, ALL)]),
    row(getpriority, 2).gives(Outcome::Niceness),
    row(setpriority, 3),
    row(sched_yield, 0),
    row(sched_setaffinity, 3),
    // Both libcs call prlimit64, to which null means nothing to do.
    row(getrlimit, 2).guarded(&[Mapped(1)]),
    row(setrlimit, 2).guarded(&[Mapped(1)]),
    row(prlimit64, 4).named("prlimit"),
    row(getrusage, 2),
    row(uname, 1),
    row(sysinfo, 1),
];

/// For a function of the syscall's name and arguments, which gives an `int`.
const fn row(call: Sysno, arguments: usize) -> Wrapper {
    Wrapper {
        call,
        function: call.name(),
        arguments,
        variadic_after: None,
        takes_flags: false,
        outcome: Outcome::Int,
        is_cancellation_point: false,
        needs_glibc: false,
        guards: &[],
    }
}

impl Wrapper {
    const fn named(self, function: &'static str) -> Self {
        Self { function, ..self }
    }

    const fn variadic(self, after: usize) -> Self {
        Self { variadic_after: Some(after), ..self }
    }

    const fn with_flags(self) -> Self {
        Self { takes_flags: true, ..self }
    }

    const fn gives(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    const fn long(self) -> Self {
        self.gives(Outcome::Long)
    }

    const fn cancels(self) -> Self {
        Self { is_cancellation_point: true, ..self }
    }

    const fn glibc(self) -> Self {
        Self { needs_glibc: true, ..self }
    }

    const fn guarded(self, guards: &'static [Guard]) -> Self {
        Self { guards, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The suite tests each call that the manual lists.
    #[test]
    fn the_manual_lists_every_row() {
        let manual = include_str!("../../docs/kernel-boundary.md");
        for (title, needs_glibc) in [("| glibc and musl |", false), ("| glibc only |", true)] {
            let line = manual.lines().find_map(|line| line.strip_prefix(title)).unwrap();
            let rows = WRAPPERS.iter().filter(|row| row.needs_glibc == needs_glibc);
            let mut calls: Vec<_> = rows.map(|row| row.call.name()).collect();
            calls.sort_unstable();
            assert_eq!(line.trim_matches([' ', '|']), calls.join(", "));
        }
    }
}
