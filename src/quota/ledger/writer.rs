//! The one task of a replica that reads and writes the ledger.
//!
//! It does the I/O and the waiting for [`Rounds`]. Requests that arrive during a round are judged together in the next
//! one, and share one write.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use admitd_quota::ledger::round::{ALLOWANCE_PERIOD, CLEAN_UP_PERIOD, How, Next, Rounds};
use admitd_quota::ledger::{Behind, CAPACITY, Outcome, ReservationRequest};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::warn;

use super::client::{LedgerClient, Shared, Waiter};
use super::prober::Prober;
use super::store::{self, NAME, Stored};
use crate::kube::{ApiError, ApiResult, Cluster, within};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

/// How often an empty ledger is checked for entries that a dead replica left.
const IDLE_SWEEP: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_millis(50);
/// While another replica is writing too, a round first gathers requests for this long, to leave it time.
const GATHER_MILLIS: Range<u64> = 15..25;
const WHILE_ANOTHERS_TURN: Duration = Duration::from_millis(10);
/// How often the requests of a namespace over its share are judged again, and for how long.
const CROWDED_RETRY: Duration = Duration::from_millis(100);
const CROWDED_PATIENCE: Duration = Duration::from_secs(3);
/// Short enough that a request survives one write on a dead connection.
const WRITE_TIMEOUT: Duration = Duration::from_secs(4);
/// A round that takes longer is stuck on a connection or a list, and starts again.
const ROUND_TIMEOUT: Duration = Duration::from_secs(8);

pub struct LedgerWriter {
    cluster: Cluster,
    namespace: String,
    shared: Arc<Shared>,
    prober: Prober,
    queue: mpsc::UnboundedReceiver<Waiter>,
    /// The requests of the next round.
    waiting: Vec<Waiter>,
    /// Requests that sit rounds out until `retry_crowded_at`: recalled ones, and crowded ones so that other tenants do not wait for them.
    crowded: Vec<Waiter>,
    retry_crowded_at: Instant,
}

impl LedgerWriter {
    pub fn new(cluster: Cluster, namespace: &str, live: Arc<LiveView>, metrics: Arc<Metrics>) -> (Self, LedgerClient) {
        let (sender, queue) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared {
            live: live.clone(),
            metrics,
            rounds: Mutex::new(Rounds::new(fastrand::u64(..), CAPACITY)),
            wake: Notify::new(),
            last_error: Mutex::default(),
        });
        let client = LedgerClient {
            queue: sender,
            shared: shared.clone(),
            namespace: namespace.into(),
        };
        let now = Instant::now();
        let writer = Self {
            prober: Prober::new(cluster.clone(), live),
            cluster,
            namespace: namespace.into(),
            shared,
            queue,
            waiting: Vec::new(),
            crowded: Vec::new(),
            retry_crowded_at: now,
        };
        (writer, client)
    }

    pub async fn run(mut self) {
        let mut has_just_lost = false;
        loop {
            // After a lost swap, cleaning up can be left to the winner.
            if !(has_just_lost && self.rounds().holds_allowances()) {
                self.await_work().await;
            }
            // The loser of a swap tries again at once, while the winner gathers.
            let is_contended = self.rounds().is_contended(Timestamp::now());
            if is_contended && !has_just_lost {
                sleep(Duration::from_millis(fastrand::u64(GATHER_MILLIS))).await;
            }
            let timed_out = |_| ApiError {
                code: 0,
                message: "reading it and catching up with it timed out".into(),
            };
            let round = timeout(ROUND_TIMEOUT, self.round()).await.map_err(timed_out).flatten();
            has_just_lost = round.as_ref().is_err_and(ApiError::is_conflict);
            match round {
                Ok(outcomes) => self.deliver(outcomes),
                Err(error) if error.is_conflict() => self.after_conflict(),
                Err(error) => self.after_error(error).await,
            }
        }
    }

    fn rounds(&self) -> MutexGuard<'_, Rounds<ConfigMap>> {
        self.shared.rounds.lock()
    }

    /// Returns when a request needs a round, or allowances or a sweep do.
    async fn await_work(&mut self) {
        let mut wake_at = self.next_round_at();
        loop {
            self.gather_requests();
            if !self.waiting.is_empty() {
                return;
            }
            tokio::select! {
                Some(waiter) = self.queue.recv() => self.waiting.push(waiter),
                () = self.shared.wake.notified() => return,
                () = sleep_until(wake_at) => {
                    let reserves = self.shared.live.read().engine.entries().iter().any(|entry| entry.reserves);
                    if reserves || !self.crowded.is_empty() || self.rounds().holds_allowances() {
                        return;
                    }
                    wake_at = self.next_round_at();
                }
            }
        }
    }

    fn next_round_at(&self) -> Instant {
        let rounds = self.rounds();
        match (self.crowded.is_empty(), rounds.holds_allowances(), rounds.entries()) {
            (false, ..) => self.retry_crowded_at,
            (_, true, _) => Instant::now() + ALLOWANCE_PERIOD.unsigned_abs(),
            (.., 1..) => Instant::now() + CLEAN_UP_PERIOD.unsigned_abs(),
            (.., 0) => Instant::now() + IDLE_SWEEP,
        }
    }

    /// Judges all that is waiting against the stored ledger, and stores the result.
    async fn round(&mut self) -> ApiResult<Vec<Outcome>> {
        let mut next = self.rounds().begin(!self.waiting.is_empty(), Timestamp::now());
        loop {
            next = match next {
                Next::Read(how) => {
                    let stored = self.read(how).await?;
                    self.rounds().was_read(stored, Timestamp::now())
                }
                Next::Judge(draft) => {
                    self.gather_requests();
                    let requests = self.requests();
                    let view = &self.shared.live.read().view;
                    self.shared.rounds.lock().judge(
                        draft,
                        view.usage_view(),
                        &requests,
                        &mut self.prober,
                        Timestamp::now(),
                    )
                }
                Next::Reach(Behind { source, version }, mut draft) => {
                    if !self.shared.live.reach(&source, version).await {
                        warn!(resource = %source.resource, version, "the ledger is ahead of the cluster; resetting its watermark");
                        draft.reset(&source);
                    }
                    Next::Judge(draft)
                }
                Next::Swap(stored, outcomes) => {
                    let stored = within(WRITE_TIMEOUT, store::swap(&self.cluster, &self.namespace, stored)).await??;
                    self.count_swap("written");
                    self.rounds().was_swapped(stored, outcomes, Timestamp::now())
                }
                Next::Answer(outcomes) => return Ok(outcomes),
            };
        }
    }

    async fn read(&self, how: How) -> ApiResult<Stored> {
        let Self { cluster, namespace, .. } = self;
        match how {
            How::AskingForTurn(note) => {
                return within(WRITE_TIMEOUT, store::ask_for_turn(cluster, namespace, &note)).await?;
            }
            How::AfterPause => sleep(WHILE_ANOTHERS_TURN).await,
            How::Now => {}
        }
        store::read(cluster, namespace).await
    }

    /// Takes in the requests that have come, or are due again.
    fn gather_requests(&mut self) {
        if Instant::now() >= self.retry_crowded_at {
            self.waiting.append(&mut self.crowded);
        }
        self.waiting.extend(std::iter::from_fn(|| self.queue.try_recv().ok()));
        self.waiting.retain(|waiter| !waiter.has_given_up());
        // The last round may have brought an allowance for those that came during it.
        for waiter in self.waiting.extract_if(.., |waiter| self.shared.admit(&waiter.request)) {
            waiter.answer(Ok(Vec::new()));
        }
    }

    fn requests(&self) -> Vec<ReservationRequest> {
        self.waiting.iter().map(|waiter| waiter.request.clone()).collect()
    }

    fn deliver(&mut self, outcomes: Vec<Outcome>) {
        self.shared.metrics.ledger_entries.set(self.rounds().entries() as i64);
        *self.shared.last_error.lock() = None;
        if self.crowded.is_empty() {
            self.retry_crowded_at = Instant::now() + CROWDED_RETRY;
        }
        for (waiter, outcome) in self.waiting.drain(..).zip(outcomes) {
            match outcome {
                Outcome::Granted => waiter.answer(Ok(Vec::new())),
                Outcome::Denied(violations) => waiter.answer(Ok(violations)),
                Outcome::Crowded if waiter.since.elapsed() < CROWDED_PATIENCE => self.crowded.push(waiter),
                Outcome::Recalled => self.crowded.push(waiter),
                Outcome::Crowded => {
                    waiter.answer(Err(
                        "the namespace has too many writes in flight; try again in a minute".into(),
                    ));
                }
            }
        }
    }

    fn after_conflict(&mut self) {
        self.count_swap("conflict");
        self.rounds().lost_swap(Timestamp::now());
    }

    async fn after_error(&mut self, error: ApiError) {
        self.count_swap("error");
        let error_before = self.shared.last_error.lock().replace(error.message.clone());
        if error_before.as_ref() != Some(&error.message) {
            let ledger = format!("{}/{NAME}", self.namespace);
            warn!(
                ledger,
                error = error.message,
                "cannot use the ledger; GPU growth is denied"
            );
        }
        self.gather_requests();
        if error.is_transient() {
            return sleep(AFTER_ERROR).await;
        }
        for waiter in self.waiting.drain(..).chain(self.crowded.drain(..)) {
            waiter.answer(Err(error.message.clone()));
        }
    }

    fn count_swap(&self, result: &'static str) {
        self.shared
            .metrics
            .ledger_rounds
            .get_or_create(&[("result", result)])
            .inc();
    }
}
