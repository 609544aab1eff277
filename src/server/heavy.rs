//! The thread that judges heavy reviews.
//!
//! With one thread, only one heavy object is a tree at any time, the allocator keeps the freed memory
//! of only one, and the runtime's threads stay free for ordinary reviews. Namespaces take turns.

use std::borrow::Cow;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use admitd_core::k8s::text::clipped;
use admitd_core::k8s::weight;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::body::BufferedBody;
use super::rejection::Rejection;
use super::shares::Shares;

const MIB: usize = 1 << 20;
/// The heaviest review that is judged on the thread that received it.
const MAX_LIGHT: usize = 2 * MIB;
/// An object and its old version.
const MAX_WEIGHT: usize = 2 * weight::MAX_OBJECT;
/// Bodies that wait here keep their room in the pools, so a namespace may have only so many bytes of them.
const SHARE: usize = 8 * MIB;
const ALL_SHARES: usize = 8 * SHARE;
/// What a shorter body counts as, so that short ones cannot fill the pool of ordinary reviews.
const MIN_BYTES: usize = MIB / 2;
const MAX_NAMESPACE: usize = 63;

type Job = BoxFuture<'static, ()>;

pub struct HeavyThread {
    /// Bounded by `shares`.
    jobs: mpsc::UnboundedSender<Job>,
    shares: Shares,
    /// A permit for each byte of weight. A review that waits for a lookup lets others run, but stays parsed.
    parsed: Arc<Semaphore>,
}

pub fn is_heavy(body: &[u8]) -> bool {
    weight::at_most(body.len()) > MAX_LIGHT && weight::exceeds(text_of(body), MAX_LIGHT)
}

impl HeavyThread {
    pub fn start() -> io::Result<Self> {
        let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
        let runtime = Handle::current();
        let work = stream::poll_fn(move |cx| queue.poll_recv(cx)).for_each_concurrent(None, |job| async {
            // The review learns of a panic when its answer does not come.
            let _ = AssertUnwindSafe(job).catch_unwind().await;
        });
        let thread = std::thread::Builder::new().name("heavy-reviews".into());
        thread.spawn(move || runtime.block_on(work))?;
        Ok(Self {
            jobs,
            shares: Shares::new(SHARE, ALL_SHARES),
            parsed: Arc::new(Semaphore::new(MAX_WEIGHT)),
        })
    }

    /// Runs `judge` on the thread, if the turn of `body` comes before `deadline`.
    pub async fn run<T, F>(
        &self,
        body: BufferedBody,
        deadline: Instant,
        judge: impl FnOnce(BufferedBody) -> F + Send + 'static,
    ) -> Result<T, Rejection>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Rejection>> + Send,
    {
        let bytes = body.as_ref().len().max(MIN_BYTES);
        let place = self.shares.enter(&namespace_of(body.as_ref()), bytes)?;
        let turn = timeout_at(deadline, place.turn()).await;
        let turn = turn.map_err(|_| Rejection::Crowded)?;

        let parsed = self.parsed.clone();
        let judging = async move {
            let _place = place;
            let _turn = turn;
            let room = timeout_at(deadline, parsed.acquire_many(weight_of(body.as_ref())?)).await;
            let _room = room.map_err(|_| Rejection::Busy)?;
            judge(body).await
        };
        let (mut reply, outcome) = oneshot::channel();
        let _ = self.jobs.send(Box::pin(async move {
            let outcome = tokio::select! {
                biased;
                () = reply.closed() => return,
                outcome = judging => outcome,
            };
            let _ = reply.send(outcome);
        }));
        outcome.await.map_err(|_| Rejection::Panicked)?
    }
}

fn weight_of(body: &[u8]) -> Result<u32, Rejection> {
    let weight = weight::weigh(text_of(body), MAX_WEIGHT);
    if weight > MAX_WEIGHT {
        return Err(Rejection::TooHeavy { mib: MAX_WEIGHT / MIB });
    }
    Ok(weight as u32)
}

/// What is not UTF-8 is never parsed, and so weighs nothing.
fn text_of(body: &[u8]) -> &str {
    std::str::from_utf8(body).unwrap_or_default()
}

/// Empty for a cluster-scoped object, and for what is no review.
fn namespace_of(body: &[u8]) -> String {
    #[derive(Deserialize)]
    struct Review<'a> {
        #[serde(borrow)]
        request: Request<'a>,
    }

    #[derive(Deserialize)]
    struct Request<'a> {
        #[serde(borrow)]
        namespace: Cow<'a, str>,
    }

    match serde_json::from_slice::<Review>(body) {
        Ok(review) => clipped(&review.request.namespace, MAX_NAMESPACE),
        Err(_) => String::new(),
    }
}
