//! A small module of bitcode with many kinds of record.

#![no_std]

use core::sync::atomic::{AtomicU32, Ordering};

pub static NAMES: [&str; 2] = ["one", "two"];
pub static COUNT: AtomicU32 = AtomicU32::new(7);

unsafe extern "C" {
    safe fn report(format: *const u8, ...) -> i32;
}

#[unsafe(no_mangle)]
pub fn f(numbers: &[u16], wide: u128, scale: f32) -> (u64, bool) {
    let mut sum = 0u64;
    for &number in numbers {
        match number {
            0 => sum ^= (wide >> 70) as u64,
            5 => sum += u64::from(COUNT.fetch_add(1, Ordering::SeqCst)),
            9 => sum += report(NAMES[sum as usize % 2].as_ptr(), f64::from(-scale)) as u64,
            _ => sum = sum.rotate_left(number.into()),
        }
    }
    sum.overflowing_mul(wide as u64)
}
