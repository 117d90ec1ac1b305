//! Threads, thread-locals, hash maps, formatting, wide integers, panics and backtraces, as the standard library does them.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::sync::{Mutex, mpsc};

thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });

fn power(base: u64, exponent: u32, modulus: u128) -> u128 {
    CALLS.set(CALLS.get() + 1);
    (0..exponent).fold(1, |product: u128, _| product.wrapping_mul(base.into()) % black_box(modulus))
}

fn main() {
    let (counts, (sender, receiver)) = (Mutex::new(HashMap::new()), mpsc::channel());
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (counts, sender) = (&counts, sender.clone());
            scope.spawn(move || {
                for base in 0..500 {
                    *counts.lock().unwrap().entry(power(base, 40, (1 << 89) - 1) % 13).or_insert(0) += thread;
                }
                sender.send(CALLS.get()).unwrap();
            });
        }
    });
    println!("{:?}", BTreeMap::from_iter(counts.into_inner().unwrap()));
    println!("{} {}", receiver.try_iter().sum::<u32>(), CALLS.get());
    let large = black_box(u128::MAX / 7);
    println!("{large} {:e} {}", large as f64, black_box(-1e30f64) as i128);
    println!("{:?} {}", black_box("2.5e-3").parse::<f32>().map(f32::sqrt), black_box(2.5f64).round().max(1.0));
    println!("{}", is_x86_feature_detected!("avx2"));
    std::panic::set_hook(Box::new(|_| {}));
    let lock = Mutex::new(vec![1]);
    let caught = std::panic::catch_unwind(|| lock.lock().unwrap()[black_box(3)]).unwrap_err();
    println!("{:?} {}", caught.downcast_ref::<String>(), lock.try_lock().unwrap_err());
    assert_eq!(Backtrace::force_capture().status(), BacktraceStatus::Captured);
}
