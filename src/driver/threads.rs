//! How many threads a phase gets. A small job gets one, without even asking the system how many cores it has.

use crate::base::Budget;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::thread;

/// About three milliseconds of reading. A second thread's cold caches and memory cost about one.
const BYTES_PER_THREAD: Budget<usize> = Budget::new(384 << 10, 1..=1 << 30);
/// About as long in the optimizer or the backend.
const VALUES_PER_THREAD: Budget<usize> = Budget::new(16_000, 1..=1 << 30);

/// About as long in the symbol table, or in the linker.
const SYMBOLS_PER_THREAD: Budget<usize> = Budget::new(20_000, 1..=1 << 30);

/// The most threads to use. Without a limit, one for each core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threads(pub Option<NonZeroUsize>);

impl Threads {
    pub fn for_text(self, bytes: usize) -> usize {
        self.up_to(bytes / BYTES_PER_THREAD.get())
    }

    pub fn for_code(self, values: usize) -> usize {
        self.up_to(values / VALUES_PER_THREAD.get())
    }

    pub fn for_symbols(self, symbols: usize) -> usize {
        self.up_to(symbols / SYMBOLS_PER_THREAD.get())
    }

    fn up_to(self, useful: usize) -> usize {
        static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
        if useful <= 1 { 1 } else { useful.min(self.0.map_or_else(|| *CORES, usize::from)) }
    }
}
