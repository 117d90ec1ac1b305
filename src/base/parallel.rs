//! Runs independent jobs on scoped threads. Results keep the order of their inputs, so the number of threads never
//! shows in the output. No thread outlives a call or spins while it waits: builds are judged by CPU time.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Maps `items` on up to `threads` threads, the caller's among them. Each thread gets one `scratch()` to reuse.
pub fn map<Items, Scratch, Output>(
    threads: usize,
    items: Items,
    scratch: impl Fn() -> Scratch + Sync,
    job: impl Fn(&mut Scratch, Items::Item) -> Output + Sync,
) -> Vec<Output>
where
    Items: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    Output: Send,
{
    let items = items.into_iter();
    let threads = threads.min(items.len());
    if threads <= 1 {
        let mut scratch = scratch();
        return items.map(|item| job(&mut scratch, item)).collect();
    }
    let queue = Mutex::new(items.enumerate());
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        let mut scratch = scratch();
        std::iter::from_fn(next).map(|(index, item)| (index, job(&mut scratch, item))).collect::<Vec<_>>()
    };
    let mut done = thread::scope(|scope| {
        // A thread that the system refuses leaves its share to the others.
        let workers: Vec<_> = (1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)).collect();
        let mut done = work();
        for worker in workers {
            done.extend(worker.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_by_key(|&(index, _)| index);
    done.into_iter().map(|(_, output)| output).collect()
}

/// As [`map`], for a job that needs no scratch.
pub fn each<Items, Output>(threads: usize, items: Items, job: impl Fn(Items::Item) -> Output + Sync) -> Vec<Output>
where
    Items: IntoIterator<IntoIter: ExactSizeIterator + Send>,
    Output: Send,
{
    map(threads, items, || (), |(), item| job(item))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    #[test]
    fn results_keep_their_order_when_threads_take_turns() {
        // Neither thread can take another item until the other has one too.
        let barrier = Barrier::new(2);
        let job = |(): &mut (), item| {
            barrier.wait();
            item
        };
        assert_eq!(super::map(2, 0..8, || (), job), Vec::from_iter(0..8));
    }
}
