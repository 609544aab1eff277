//! Many clients at once.

use std::sync::Barrier;
use std::thread;

/// Runs `work` for each of `0..count` on `threads` threads that start together. Results are in order.
pub fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = Barrier::new(threads);
    let do_share = |first: usize| {
        start.wait();
        let mut results = Vec::new();
        for index in (first..count).step_by(threads) {
            results.push((index, work(index)));
        }
        results
    };
    let mut results = Vec::new();
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for first in 0..threads {
            workers.push(scope.spawn(move || do_share(first)));
        }
        for worker in workers {
            results.extend(worker.join().expect("a worker panicked"));
        }
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
