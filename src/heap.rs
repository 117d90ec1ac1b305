//! The command's memory allocator. The library leaves that choice to its user.
//!
//! A build is a short process whose threads make many small allocations and free one another's. With glibc's allocator,
//! a fifth of its time goes to locks and to faulting in one page after another. mimalloc avoids that, but takes 40% more
//! memory. Here each thread has a free list for each size, and all cut new blocks from the same huge pages. Small blocks
//! never go back to the system.
//!
//! When memory runs out, the command ends with an error. Rust would abort.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

use memmap2::{Advice, MmapMut};

use crate::prefetch;

/// Every block is aligned to this. Larger and more aligned ones are the system's.
const GRAIN: usize = 16;
const LARGEST: usize = 512 << 10;
const CLASSES: usize = class_of(LARGEST).0 + 1;
/// What a thread takes at a time, and what the process does.
const CHUNK: usize = 128 << 10;
const REGION: usize = 32 << 20;
/// A small build needs no more than this, and would spend a tenth of its time on clearing one huge page.
const FIRST_REGION: usize = 512 << 10;
const _: () = assert!(LARGEST <= FIRST_REGION);
/// Any build touches about this much, and one call for it all is cheaper than a fault for each page.
const ALWAYS_USED: usize = 192 << 10;
const PAGE: usize = 4 << 10;
const HUGE_PAGE: usize = 2 << 20;
/// How many finished threads can leave their blocks to later ones.
const MOST_SPARES: usize = 256;

pub struct Heap;

/// A free block starts with the link to the next one of its class.
type Link = Option<NonNull<u8>>;

/// Memory that no block has been cut from yet.
#[derive(Clone, Copy)]
struct Stretch {
    start: *mut u8,
    len: usize,
}

struct Cache {
    free: [Cell<Link>; CLASSES],
    fresh: Cell<Stretch>,
}

struct Shared {
    fresh: Stretch,
    spares: [Cache; MOST_SPARES],
    spare_count: usize,
}

// SAFETY: its pointers lead to memory that only the holder of the lock can reach, and that belongs to no thread.
unsafe impl Send for Shared {}

/// Passes its thread's cache on when the thread ends.
struct ThreadExit;

static SHARED: Mutex<Shared> =
    Mutex::new(Shared { fresh: Stretch::EMPTY, spares: [const { Cache::new() }; MOST_SPARES], spare_count: 0 });

thread_local! {
    static CACHE: Cache = const { Cache::new() };
    static ON_EXIT: ThreadExit = const { ThreadExit };
}

/// The class of a size from 1 to [`LARGEST`], and the size of that class's blocks. There are four in each doubling.
#[inline]
const fn class_of(size: usize) -> (usize, usize) {
    let shift = ((size - 1) | (4 * GRAIN)).ilog2() - 2;
    let steps = (size - 1) >> shift;
    (4 * (shift - GRAIN.ilog2()) as usize + steps, (steps + 1) << shift)
}

#[inline]
fn is_small(layout: Layout) -> bool {
    layout.size() <= LARGEST && layout.align() <= GRAIN
}

fn shared() -> MutexGuard<'static, Shared> {
    SHARED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Checks a block from the system, and asks for huge pages if it is sure to hold one.
#[inline(never)]
fn adopt(block: *mut u8, size: usize) -> *mut u8 {
    if block.is_null() {
        run_out();
    }
    if size >= 2 * HUGE_PAGE {
        let before = block.addr() % PAGE;
        // SAFETY: the pages are mapped, and the advice does not change what they hold.
        unsafe { libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE) };
    }
    block
}

#[cold]
fn run_out() -> ! {
    const MESSAGE: &str = "error: out of memory\n";
    // SAFETY: the pointer and the length are the message's. Neither call allocates.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(1)
    }
}

impl Stretch {
    const EMPTY: Self = Self { start: ptr::null_mut(), len: 0 };

    #[inline]
    fn split(self, len: usize) -> Option<(Self, Self)> {
        let rest = Self { start: self.start.wrapping_add(len), len: self.len.checked_sub(len)? };
        Some((Self { len, ..self }, rest))
    }

    /// The region that takes this one's place.
    fn successor(self) -> Option<Self> {
        let mut region = std::mem::ManuallyDrop::new(if self.start.is_null() {
            MmapMut::map_anon(FIRST_REGION)
                .ok()
                .inspect(|it| _ = it.advise_range(Advice::PopulateWrite, 0, ALWAYS_USED))?
        } else {
            // Small pages are only slower.
            MmapMut::map_anon(REGION).ok().inspect(|region| _ = region.advise(Advice::HugePage))?
        });
        Some(Self { start: region.as_mut_ptr(), len: region.len() })
    }
}

impl Shared {
    fn cut(&mut self, len: usize) -> Stretch {
        let taken;
        (taken, self.fresh) =
            self.fresh.split(len).or_else(|| self.fresh.successor()?.split(len)).unwrap_or_else(|| run_out());
        taken
    }
}

impl Cache {
    const fn new() -> Self {
        Self { free: [const { Cell::new(None) }; CLASSES], fresh: Cell::new(Stretch::EMPTY) }
    }

    #[inline]
    fn take(&self, size: usize) -> Option<*mut u8> {
        let (class, size) = class_of(size);
        if let Some(block) = self.free[class].get() {
            // SAFETY: a block on a free list is aligned and unused, and `dealloc` wrote its link.
            let next = unsafe { block.cast::<Link>().read() };
            self.free[class].set(next);
            // The next one has mostly left the cache, and its link is the first thing that will be read.
            prefetch::line(next.unwrap_or(block).as_ptr());
            return Some(block.as_ptr());
        }
        let (block, rest) = self.fresh.get().split(size)?;
        self.fresh.set(rest);
        Some(block.start)
    }

    #[cold]
    fn refill_and_take(&self, size: usize) -> *mut u8 {
        let mut shared = shared();
        let is_first = self.fresh.get().start.is_null();
        if is_first && shared.spare_count > 0 {
            shared.spare_count -= 1;
            self.exchange(&shared.spares[shared.spare_count]);
        } else if size > CHUNK / 8 && !is_first {
            // A new chunk would waste too much of the old one.
            return shared.cut(class_of(size).1).start;
        } else {
            self.fresh.set(shared.cut(CHUNK));
        }
        drop(shared);
        // It fails only for a thread that has already left its cache.
        _ = ON_EXIT.try_with(|_| ());
        self.take(size).unwrap_or_else(|| self.refill_and_take(size))
    }

    fn exchange(&self, other: &Self) {
        self.free.iter().zip(&other.free).for_each(|(own, others)| own.swap(others));
        self.fresh.swap(&other.fresh);
    }
}

impl Drop for ThreadExit {
    fn drop(&mut self) {
        let shared = &mut *shared();
        if let Some(spare) = shared.spares.get(shared.spare_count) {
            CACHE.with(|cache| cache.exchange(spare));
            shared.spare_count += 1;
        }
    }
}

// SAFETY: a block is cut once from memory that stays mapped, at a multiple of `GRAIN` and with its class's whole size.
// From then on it is either with its user or on one free list of that class, which only one thread can reach at a time.
// A layout alone says whether a block is ours and of which class, and the caller must give the same layout back.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_small(layout) {
            // SAFETY: the caller's promises are the same.
            return adopt(unsafe { System.alloc(layout) }, layout.size());
        }
        CACHE.with(|cache| cache.take(layout.size()).unwrap_or_else(|| cache.refill_and_take(layout.size())))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_small(layout) {
            // SAFETY: a block of this layout is the system's.
            return unsafe { System.dealloc(block, layout) };
        }
        let next = CACHE.with(|cache| cache.free[class_of(layout.size()).0].replace(NonNull::new(block)));
        // SAFETY: the block is ours again, and has room for an aligned link.
        unsafe { block.cast::<Link>().write(next) };
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are the same, and a new block has `layout.size()` bytes.
        unsafe {
            if !is_small(layout) {
                return adopt(System.alloc_zeroed(layout), layout.size());
            }
            let block = self.alloc(layout);
            block.write_bytes(0, layout.size());
            block
        }
    }

    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout, and that `block` has `old`. Two blocks never overlap.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (is_small(old), is_small(new)) {
                (false, false) => adopt(System.realloc(block, old, size), size),
                (true, true) if class_of(old.size()) == class_of(size) => block,
                _ => {
                    let moved = self.alloc(new);
                    moved.copy_from_nonoverlapping(block, old.size().min(size));
                    self.dealloc(block, old);
                    moved
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_has_one_class_whose_blocks_hold_it() {
        let mut last = (0, GRAIN);
        for size in 1..=LARGEST {
            let (class, room) = class_of(size);
            assert!(room >= size && room % GRAIN == 0 && room < size + GRAIN.max(size / 4), "{size}");
            assert!((class, room) == last || class == last.0 + 1 && size == last.1 + 1, "{size}");
            last = (class, room);
        }
        assert_eq!(last, (CLASSES - 1, LARGEST));
    }

    #[test]
    fn blocks_keep_their_bytes_as_they_pass_between_threads() {
        let mut blocks: Vec<Vec<u8>> = vec![Vec::new(); 256];
        for round in 0..40 {
            blocks.rotate_left(37);
            std::thread::scope(|scope| {
                for (share, seed) in blocks.chunks_mut(64).zip(4 * round..) {
                    scope.spawn(move || {
                        let mut random = fastrand::Rng::with_seed(seed);
                        for block in share {
                            assert!(*block == vec![block.len() as u8; block.len()]);
                            let scale = random.u32(1..21);
                            let (old, len) = (block.len(), random.usize(..1 << scale));
                            block.resize(len, old as u8);
                            block.shrink_to_fit();
                            assert!(*block == vec![old as u8; len]);
                            block.fill(len as u8);
                        }
                    });
                }
            });
        }
    }
}
