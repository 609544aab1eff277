//! The one task of a replica that reads and writes the ledger.
//!
//! It works in rounds: read, judge all claims that wait, swap. Claims that arrive meanwhile are
//! judged together in the next round, and share one write.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::quota::Claim;
use admitd_webhooks::quota::ledger::{Behind, CAPACITY, Ledger, Outcome, Turns};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use super::client::{LastError, LedgerClient, Waiter};
use super::prober::Prober;
use super::store::{self, NAME, Stored};
use crate::kube::live_view::LiveView;
use crate::kube::{ApiError, ApiResult, Cluster, within};
use crate::telemetry::metrics::Metrics;

/// How often entries are cleaned up when no claim causes a write.
const SWEEP: Duration = Duration::from_secs(1);
/// How often an empty ledger is checked for entries that a dead replica left.
const IDLE_SWEEP: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_millis(50);
/// How long after a lost swap another replica is taken to be writing too.
const CONTENDED_FOR: Duration = Duration::from_secs(1);
/// Meanwhile a round first gathers claims for this long, which leaves the other replica time for its own.
const GATHER_MILLIS: Range<u64> = 15..25;
const WHILE_ANOTHERS_TURN: Duration = Duration::from_millis(10);
/// How often the claims of a namespace over its share are judged again, and for how long.
const CROWDED_RETRY: Duration = Duration::from_millis(100);
const CROWDED_PATIENCE: Duration = Duration::from_secs(3);
/// Short enough that a claim survives one write on a dead connection.
const WRITE_TIMEOUT: Duration = Duration::from_secs(4);
/// A round that takes longer is stuck on a connection or a list, and starts again.
const ROUND_TIMEOUT: Duration = Duration::from_secs(8);

pub struct LedgerWriter {
    cluster: Cluster,
    namespace: String,
    live: Arc<LiveView>,
    metrics: Arc<Metrics>,
    prober: Prober,
    last_error: LastError,
    queue: mpsc::UnboundedReceiver<Waiter>,
    /// The claims of the next round.
    waiting: Vec<Waiter>,
    /// Claims that sit rounds out until `retry_crowded_at`, so that other tenants do not wait for them.
    crowded: Vec<Waiter>,
    retry_crowded_at: Instant,
    turns: Turns,
    /// What we last asked for a turn with.
    own_note: String,
    /// What our last swap stored.
    last_written: Option<Stored>,
    written_at: Instant,
    contended_until: Instant,
    has_entries: bool,
}

impl LedgerWriter {
    pub fn new(cluster: Cluster, namespace: &str, live: Arc<LiveView>, metrics: Arc<Metrics>) -> (Self, LedgerClient) {
        let (sender, queue) = mpsc::unbounded_channel();
        let client = LedgerClient {
            queue: sender,
            last_error: LastError::default(),
            namespace: namespace.into(),
        };
        let now = Instant::now();
        let writer = Self {
            prober: Prober::new(cluster.clone(), live.clone()),
            cluster,
            namespace: namespace.into(),
            live,
            metrics,
            last_error: client.last_error.clone(),
            queue,
            waiting: Vec::new(),
            crowded: Vec::new(),
            retry_crowded_at: now,
            turns: Turns::default(),
            own_note: String::new(),
            last_written: None,
            written_at: now,
            contended_until: now,
            has_entries: false,
        };
        (writer, client)
    }

    pub async fn run(mut self) {
        let mut has_just_lost = false;
        loop {
            self.await_work().await;
            // The loser of a swap tries again at once, while the winner gathers.
            if self.is_contended() && !has_just_lost {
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

    fn is_contended(&self) -> bool {
        Instant::now() < self.contended_until
    }

    /// Returns when a claim waits, or a sweep is due.
    async fn await_work(&mut self) {
        while self.waiting.is_empty() {
            let sweep_at = Instant::now() + if self.has_entries { SWEEP } else { IDLE_SWEEP };
            let wake_at = if self.crowded.is_empty() {
                sweep_at
            } else {
                self.retry_crowded_at
            };
            if let Ok(Some(waiter)) = timeout_at(wake_at, self.queue.recv()).await {
                self.waiting.push(waiter);
            }
            let reserves = || self.live.read().engine.entries().iter().any(|entry| entry.reserves);
            if !self.crowded.is_empty() || reserves() {
                return;
            }
        }
    }

    /// Judges all that is waiting against the stored ledger, and stores the result.
    async fn round(&mut self) -> ApiResult<Vec<Outcome>> {
        // A swap proves that the ledger was current, so a round that ends in one need not read it.
        if let Some(assumed) = self.last_written.take()
            && !self.is_contended()
        {
            let judged = self.judge(&assumed).await;
            if judged.must_be_stored {
                return self.store(assumed, judged).await;
            }
        }
        let stored = self.read().await?;
        let judged = self.judge(&stored).await;
        if judged.must_be_stored || stored.turn() == Some(&self.own_note) {
            return self.store(stored, judged).await;
        }
        self.has_entries = !stored.ledger.entries.is_empty();
        Ok(judged.outcomes)
    }

    /// Reads the ledger once it is nobody else's turn.
    async fn read(&mut self) -> ApiResult<Stored> {
        // A sweep can be left to the replica that keeps winning.
        if !self.waiting.is_empty() && self.turns.asks() {
            self.own_note = format!("{:016x}", fastrand::u64(..));
            return within(
                WRITE_TIMEOUT,
                store::ask_for_turn(&self.cluster, &self.namespace, &self.own_note),
            )
            .await?;
        }
        loop {
            let stored = store::read(&self.cluster, &self.namespace).await?;
            let has_anothers_note = stored.turn().is_some_and(|note| note != self.own_note);
            if !self.turns.must_wait(has_anothers_note, Timestamp::now()) {
                return Ok(stored);
            }
            sleep(WHILE_ANOTHERS_TURN).await;
        }
    }

    async fn judge(&mut self, stored: &Stored) -> Judged {
        let mut ledger = stored.ledger.clone();
        self.prober.expire(&mut ledger);
        let mut was_reset = false;
        let (claims, outcomes) = loop {
            let claims = self.gather_claims();
            let Behind { source, version } = match self.judge_in_view(&mut ledger, &claims) {
                Ok(outcomes) => break (claims, outcomes),
                Err(behind) => behind,
            };
            if !self.live.reach(&source, version).await {
                warn!(resource = %source.resource, version, "the ledger is ahead of the cluster; resetting its watermark");
                ledger.reset(&source);
                was_reset = true;
            }
        };
        self.metrics.ledger_entries.set(ledger.entries.len() as i64);

        let mut judged = claims.iter().zip(&outcomes);
        let reserves = judged.any(|(claim, outcome)| !claim.dry_run && *outcome == Outcome::Granted);
        // Cleaning up alone is worth one write a second.
        let is_worth_a_write = reserves || self.written_at.elapsed() >= SWEEP;
        let must_be_stored = was_reset || (is_worth_a_write && ledger.entries != stored.ledger.entries);
        Judged {
            ledger,
            outcomes,
            must_be_stored,
        }
    }

    /// The claims of `self.waiting`, after taking in those that have come or are due again.
    fn gather_claims(&mut self) -> Vec<Claim> {
        if Instant::now() >= self.retry_crowded_at {
            self.waiting.append(&mut self.crowded);
        }
        self.waiting.extend(std::iter::from_fn(|| self.queue.try_recv().ok()));
        self.waiting.retain(|waiter| !waiter.has_given_up());
        self.waiting.iter().map(|waiter| waiter.claim.clone()).collect()
    }

    /// All of this must see one state of the view.
    fn judge_in_view(&mut self, ledger: &mut Ledger, claims: &[Claim]) -> Result<Vec<Outcome>, Behind> {
        let view = &self.live.read().view;
        let now = Timestamp::now();
        ledger.catch_up(view, now)?;
        self.prober.start(ledger.overdue(view, now));
        Ok(ledger.judge(view, claims, now, CAPACITY))
    }

    async fn store(&mut self, before: Stored, judged: Judged) -> ApiResult<Vec<Outcome>> {
        let swap = store::swap(&self.cluster, &self.namespace, before, judged.ledger);
        let written = within(WRITE_TIMEOUT, swap).await??;
        self.count_swap("written");
        self.has_entries = !written.ledger.entries.is_empty();
        self.written_at = Instant::now();
        self.last_written = Some(written);
        Ok(judged.outcomes)
    }

    fn deliver(&mut self, outcomes: Vec<Outcome>) {
        self.turns.finished();
        *self.last_error.lock() = None;
        if self.crowded.is_empty() {
            self.retry_crowded_at = Instant::now() + CROWDED_RETRY;
        }
        for (waiter, outcome) in self.waiting.drain(..).zip(outcomes) {
            match outcome {
                Outcome::Granted => waiter.answer(Ok(Vec::new())),
                Outcome::Denied(violations) => waiter.answer(Ok(violations)),
                Outcome::Crowded if waiter.since.elapsed() < CROWDED_PATIENCE => self.crowded.push(waiter),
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
        self.turns.lost();
        self.contended_until = Instant::now() + CONTENDED_FOR;
    }

    async fn after_error(&mut self, error: ApiError) {
        self.count_swap("error");
        let error_before = self.last_error.lock().replace(error.message.clone());
        if error_before.as_ref() != Some(&error.message) {
            let ledger = format!("{}/{NAME}", self.namespace);
            warn!(
                ledger,
                error = error.message,
                "cannot use the ledger; GPU growth is denied"
            );
        }
        self.gather_claims();
        if error.is_transient() {
            return sleep(AFTER_ERROR).await;
        }
        for waiter in self.waiting.drain(..).chain(self.crowded.drain(..)) {
            waiter.answer(Err(error.message.clone()));
        }
    }

    fn count_swap(&self, result: &'static str) {
        self.metrics.ledger_rounds.get_or_create(&[("result", result)]).inc();
    }
}

/// The ledger after a round, and the outcome of each waiting claim.
struct Judged {
    ledger: Ledger,
    outcomes: Vec<Outcome>,
    must_be_stored: bool,
}
