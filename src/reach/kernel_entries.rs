//! The numbers of the kernel entries in a function of machine code, and of those that it asks a wrapper to make.

use std::ops::Range;

use iced_x86::{Mnemonic, OpKind};
use syscalls::x86_64::Sysno;

use crate::scan::x86::{ARGUMENT_REGISTERS, RAX, number};
use crate::scan::{Entry, Listing, Origins, Place};

/// How a libc repeats `setuid` and its kin on every thread: a signal's handler reads the call from a record that only
/// those wrappers fill. The function is known by its shape, because a stripped file has no name for it.
struct Broadcast {
    /// Where the record holds the number and the three arguments.
    offsets: [u64; 4],
    /// The function also holds all of these.
    immediates: &'static [u64],
    calls: &'static [Sysno],
}

const BROADCASTS: [Broadcast; 2] = [
    // glibc, with its signal 33. Each wrapper also has an entry of its own, for a program with one thread.
    Broadcast { offsets: [0, 8, 16, 24], immediates: &[33, Sysno::futex as u64], calls: &[] },
    // musl, which sends itself SIGKILL if the threads disagree.
    Broadcast {
        offsets: [12, 0, 4, 8],
        immediates: &[9, Sysno::getpid as u64, Sysno::kill as u64],
        calls: &[Sysno::setuid, Sysno::setgid, Sysno::setreuid, Sysno::setregid, Sysno::setresuid, Sysno::setresgid],
    },
];

/// Neither libc's function comes near this many bytes.
const LONGEST_BROADCAST: usize = 4096;

pub(super) fn numbers(listing: &mut Listing, (position, entry): (usize, Entry), function: Range<usize>) -> Origins {
    // The other entries take the i386 numbers, some of which stand for whole families of calls.
    if entry != Entry::Syscall {
        return Origins::open();
    }
    let origins = listing.origins(position, Place::Register(RAX), function.clone());
    match BROADCASTS.iter().find(|broadcast| origins.is_open && broadcast.is_at(listing, position, &function)) {
        Some(broadcast) => {
            Origins { constants: broadcast.calls.iter().map(|&call| call as u32).collect(), ..Origins::default() }
        }
        None => origins,
    }
}

/// What is in a place whenever control goes to the address that the instruction at `site` mentions. The function's
/// end stands for falling out of it, as glibc's `clone` does.
pub(super) fn argument(listing: &mut Listing, site: usize, place: Place, function: Range<usize>) -> Origins {
    if site == function.end {
        return listing.origins(site, place, function);
    }
    let Some(transfers) = listing.transfers(site, function.clone()) else { return Origins::open() };
    let mut origins = Origins::default();
    transfers.into_iter().for_each(|transfer| origins.add(listing.passed(transfer, place, function.clone())));
    origins
}

/// The part of a list, which is in order of position, that lies in a function.
pub(super) fn within<'a, T>(sorted: &'a [T], function: &Range<usize>, position: impl Fn(&T) -> usize) -> &'a [T] {
    let [first, end] = [function.start, function.end].map(|at| sorted.partition_point(|item| position(item) < at));
    &sorted[first..end]
}

impl Broadcast {
    fn is_at(&self, listing: &Listing, position: usize, function: &Range<usize>) -> bool {
        let decoded = |range| listing.instructions(range).map(|position| listing.instruction(position));
        let before: Vec<_> = decoded(position.saturating_sub(40).max(function.start)..position).collect();
        let is_loaded = |(register, offset)| {
            let last = before.iter().rfind(|instruction| number(instruction.op0_register()) == Some(register));
            last.is_some_and(|load| {
                matches!(load.mnemonic(), Mnemonic::Mov | Mnemonic::Movsxd)
                    && load.op1_kind() == OpKind::Memory
                    && load.memory_displacement64() == offset
            })
        };
        let around = position.saturating_sub(LONGEST_BROADCAST).max(function.start)
            ..function.end.min(position + LONGEST_BROADCAST);
        let holds = |&wanted: &u64| {
            decoded(around.clone()).any(|instruction| instruction.try_immediate(1).is_ok_and(|it| it == wanted))
        };
        [RAX].into_iter().chain(ARGUMENT_REGISTERS).zip(self.offsets).all(is_loaded)
            && self.immediates.iter().all(holds)
    }
}
