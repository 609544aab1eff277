//! A real etcd and kube-apiserver on loopback, and admitd behind them: for the tests, the
//! benchmarks and the demo. What goes wrong here panics, with advice where there is some.

mod api;
mod control_plane;
pub mod crds;
pub mod measure;
mod mock;
pub mod objects;
mod pair;
mod process;
mod programs;
mod prometheus;
mod proxy;
mod server;
pub mod tls;

use std::time::{Duration, Instant};

pub use api::{Api, Reply, agent, path_of};
pub use control_plane::{AuditEvent, ControlPlane};
pub use mock::{Call, Mock};
pub use pair::Pair;
pub use process::{Output, Process, free_port, run};
pub use programs::program;
pub use prometheus::Prometheus;
pub use proxy::Proxy;
pub use server::{Admitd, Launch};

/// Far longer than anything takes; only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `check` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Polls until `check` holds.
#[track_caller]
pub fn wait_until(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// Runs `work` for each of `0..count` on `threads` threads that start together. Results are in order.
pub fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(threads);
    let share = |first| {
        start.wait();
        (first..count)
            .step_by(threads)
            .map(|index| (index, work(index)))
            .collect::<Vec<_>>()
    };
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|first| scope.spawn(move || share(first))).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("a worker panicked"))
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
