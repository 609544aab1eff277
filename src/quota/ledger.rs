//! The ledger's store: one ConfigMap, changed only by compare-and-swap.
//!
//! One task per replica does all the reading and writing. Claims that arrive while it is busy are
//! judged together in its next round, and share one write.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::admission::violation::Violation;
use admitd_webhooks::k8s::core::CONFIG_MAPS;
use admitd_webhooks::quota::Claim;
use admitd_webhooks::quota::ledger::{Ledger, NAMESPACE_ENTRIES, Outcome, Step};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::warn;

use crate::kube::live_view::LiveView;
use crate::kube::{ApiError, Cluster, Collection, decode};
use crate::telemetry::metrics::Metrics;

pub const NAME: &str = "admitd-ledger";
const KEY: &str = "ledger.json";

const SWEEP: Duration = Duration::from_secs(1);
/// How often an empty ledger is checked for entries that a dead replica left.
const IDLE_SWEEP: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(50);
/// A round that takes longer is stuck on a connection or a list, and starts again.
const ROUND_TIMEOUT: Duration = Duration::from_secs(8);

/// The ledger as it was read, with the ConfigMap to swap it in.
pub struct Stored {
    pub ledger: Ledger,
    map: ConfigMap,
}

/// Reads the ledger. A missing one is empty; an unreadable one is an error, and is never replaced.
pub async fn read(cluster: &Cluster, namespace: &str) -> Result<Stored, ApiError> {
    let Some(map) = cluster
        .get_as::<ConfigMap>(&Collection::of(&CONFIG_MAPS).within(namespace), NAME)
        .await?
    else {
        return Ok(Stored {
            ledger: Ledger::default(),
            map: ConfigMap::default(),
        });
    };
    let text = map
        .data
        .as_ref()
        .and_then(|data| data.get(KEY))
        .map_or("", String::as_str);
    let unreadable = |cause| ApiError {
        code: 422,
        message: format!("{cause}; an admin must upgrade admitd or delete it"),
    };
    Ok(Stored {
        ledger: Ledger::parse(text).map_err(unreadable)?,
        map,
    })
}

struct Waiter {
    claim: Claim,
    reply: oneshot::Sender<Vec<Violation>>,
}

/// Where requests hand in their claims.
#[derive(Clone)]
pub struct LedgerClient {
    queue: mpsc::UnboundedSender<Waiter>,
    /// Why claims are waiting, if the writer knows.
    trouble: Arc<Mutex<Option<String>>>,
    name: String,
}

impl LedgerClient {
    /// Returns what stands against `claim`; nothing means that it is reserved.
    pub async fn reserve(&self, claim: Claim, deadline: Instant) -> Vec<Violation> {
        let (path, (reply, answer)) = (claim.change.path(), oneshot::channel());
        // The queue is bounded by the requests in flight.
        let _ = self.queue.send(Waiter { claim, reply });
        timeout_at(deadline, answer)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| {
                vec![
                    self.failure(
                        path,
                        self.trouble
                            .lock()
                            .as_deref()
                            .unwrap_or("it did not answer in time; try again"),
                    ),
                ]
            })
    }

    fn failure(&self, path: &str, cause: &str) -> Violation {
        Violation::new(
            "ledger",
            path,
            format!("cannot reserve GPUs in the ledger, ConfigMap {}: {cause}", self.name),
        )
    }
}

/// The task that owns the store.
pub struct LedgerWriter {
    cluster: Cluster,
    namespace: String,
    live: Arc<LiveView>,
    metrics: Arc<Metrics>,
    ledger_client: LedgerClient,
    queue: mpsc::UnboundedReceiver<Waiter>,
    /// What our last swap stored, while no other replica seems to be writing.
    last_written: Option<Stored>,
    written_at: Instant,
    contended_until: Instant,
    has_entries: bool,
}

impl LedgerWriter {
    pub fn new(cluster: Cluster, namespace: &str, live: Arc<LiveView>, metrics: Arc<Metrics>) -> (Self, LedgerClient) {
        let (sender, queue) = mpsc::unbounded_channel();
        let ledger_client = LedgerClient {
            queue: sender,
            trouble: Arc::default(),
            name: format!("{namespace}/{NAME}"),
        };
        let writer = Self {
            cluster,
            namespace: namespace.into(),
            live,
            metrics,
            ledger_client: ledger_client.clone(),
            queue,
            last_written: None,
            written_at: Instant::now(),
            contended_until: Instant::now(),
            has_entries: false,
        };
        (writer, ledger_client)
    }

    pub async fn run(mut self) {
        let mut waiting: Vec<Waiter> = Vec::new();
        loop {
            if waiting.is_empty() {
                let next = timeout(if self.has_entries { SWEEP } else { IDLE_SWEEP }, self.queue.recv()).await;
                waiting.extend(next.ok().flatten());
                if waiting.is_empty() && !self.live.read().engine.entries().iter().any(|entry| entry.reserves) {
                    continue;
                }
            }
            let timed_out = ApiError {
                code: 0,
                message: "reading it and catching up with it timed out".into(),
            };
            match timeout(ROUND_TIMEOUT, self.round(&mut waiting))
                .await
                .unwrap_or(Err(timed_out))
            {
                Ok(outcomes) => self.deliver(outcomes, &mut waiting).await,
                Err(error) if error.is_conflict() => {
                    self.metrics
                        .ledger_rounds
                        .get_or_create(&[("result", "conflict")])
                        .inc();
                    self.contended_until = Instant::now() + SWEEP;
                    sleep(Duration::from_micros(fastrand::u64(..3000))).await;
                }
                Err(error) => self.fail(error, &mut waiting).await,
            }
        }
    }

    /// Judges all that is waiting against the stored ledger, and stores the result.
    async fn round(&mut self, waiting: &mut Vec<Waiter>) -> Result<Vec<Outcome>, ApiError> {
        // A swap proves that the ledger was current, so a round that ends in one need not read it.
        let mut guess = self
            .last_written
            .take()
            .filter(|_| Instant::now() >= self.contended_until);
        loop {
            let is_guess = guess.is_some();
            let Stored { ledger: stored, map } = match guess.take() {
                Some(stored) => stored,
                None => read(&self.cluster, &self.namespace).await?,
            };
            waiting.extend(std::iter::from_fn(|| self.queue.try_recv().ok()));
            waiting.retain(|waiter| !waiter.reply.is_closed());
            let claims: Vec<Claim> = waiting.iter().map(|waiter| waiter.claim.clone()).collect();
            let mut ledger = stored.clone();
            let (outcomes, was_reset) = self.decide(&mut ledger, &claims).await?;
            self.has_entries = !ledger.entries.is_empty();
            self.metrics.ledger_entries.set(ledger.entries.len() as i64);
            // Cleaning up alone is worth one write a second.
            let reserves = claims
                .iter()
                .zip(&outcomes)
                .any(|(claim, outcome)| !claim.dry_run && *outcome == Outcome::Granted);
            if was_reset || (ledger.entries != stored.entries && (reserves || self.written_at.elapsed() >= SWEEP)) {
                self.write(ledger, map).await?;
            } else if is_guess {
                continue;
            } else {
                self.has_entries = !stored.entries.is_empty();
            }
            return Ok(outcomes);
        }
    }

    /// Steps `ledger` until it decides. Also returns whether a watermark had to be reset.
    async fn decide(&self, ledger: &mut Ledger, claims: &[Claim]) -> Result<(Vec<Outcome>, bool), ApiError> {
        let mut was_reset = false;
        loop {
            let step = ledger.step(&self.live.read().view, claims, Timestamp::now());
            match step {
                Step::Decided(outcomes) => return Ok((outcomes, was_reset)),
                Step::Reach(source, version) if !self.live.reach(&source, version).await => {
                    warn!(resource = %source.resource, version, "the ledger is ahead of the cluster; resetting its watermark");
                    ledger.reset(&source);
                    was_reset = true;
                }
                Step::Reach(..) => {}
                Step::Probe(writes) => {
                    let probes = writes
                        .iter()
                        .map(|(source, write)| self.live.fetch(source, &write.object));
                    for ((_, write), row) in writes.iter().zip(futures::future::try_join_all(probes).await?) {
                        ledger.expire(write, row.map(|row| row.version));
                    }
                }
            }
        }
    }

    async fn write(&mut self, ledger: Ledger, mut map: ConfigMap) -> Result<(), ApiError> {
        let text = ledger.to_json().map_err(|error| ApiError {
            code: 422,
            message: error.to_string(),
        })?;
        map.metadata.name = Some(NAME.into());
        map.data.get_or_insert_default().insert(KEY.into(), text);
        let written = self
            .cluster
            .swap(&Collection::of(&CONFIG_MAPS).within(&self.namespace), &map)
            .await?;
        self.metrics.ledger_rounds.get_or_create(&[("result", "written")]).inc();
        self.written_at = Instant::now();
        self.last_written = Some(Stored {
            ledger,
            map: decode(&written)?,
        });
        Ok(())
    }

    async fn deliver(&self, outcomes: Vec<Outcome>, waiting: &mut Vec<Waiter>) {
        for (waiter, outcome) in std::mem::take(waiting).into_iter().zip(outcomes) {
            match outcome {
                Outcome::Granted => drop(waiter.reply.send(Vec::new())),
                Outcome::Denied(violations) => drop(waiter.reply.send(violations)),
                Outcome::Crowded => waiting.push(waiter),
            }
        }
        let crowded = || format!("the namespace has {NAMESPACE_ENTRIES} writes in flight; try again in a minute");
        *self.ledger_client.trouble.lock() = (!waiting.is_empty()).then(crowded);
        if !waiting.is_empty() {
            sleep(RETRY).await;
        }
    }

    async fn fail(&mut self, error: ApiError, waiting: &mut Vec<Waiter>) {
        self.metrics.ledger_rounds.get_or_create(&[("result", "error")]).inc();
        if self
            .ledger_client
            .trouble
            .lock()
            .replace(error.message.clone())
            .as_ref()
            != Some(&error.message)
        {
            warn!(
                ledger = self.ledger_client.name,
                error = error.message,
                "cannot use the ledger; GPU growth is denied"
            );
        }
        waiting.retain(|waiter| !waiter.reply.is_closed());
        if error.is_transient() {
            return sleep(RETRY).await;
        }
        for Waiter { claim, reply } in waiting.drain(..) {
            let _ = reply.send(vec![self.ledger_client.failure(claim.change.path(), &error.message)]);
        }
    }
}
