//! Asks the processor for memory that will soon be read.
//!
//! A large program does not fit in the cache, so each phase would meet a function through one miss after another.

const LINE: usize = 64;
/// More would only push its own start out of the cache.
const MOST_BYTES: usize = 256 << 10;

/// The address need not be valid.
#[inline(always)]
pub fn line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither faults nor changes what the program sees.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

#[inline]
pub fn all<T>(items: &[T]) {
    let start = items.as_ptr().cast::<u8>();
    (0..size_of_val(items).min(MOST_BYTES)).step_by(LINE).for_each(|offset| line(start.wrapping_add(offset)));
}
