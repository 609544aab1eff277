//! Where reviews hand in their requests.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::violation::Violation;
use admitd_quota::ledger::round::Rounds;
use admitd_quota::ledger::{Admitted, ReservationRequest};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep, timeout_at};

use super::store::NAME;
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

const GIVING_BACK: Duration = Duration::from_secs(2);

/// The denials of a request, or the reason why it could not be judged.
pub(super) type Answer = Result<Vec<Violation>, String>;

pub(super) struct Waiter {
    pub request: ReservationRequest,
    pub since: Instant,
    reply: oneshot::Sender<Answer>,
}

impl Waiter {
    pub fn answer(self, answer: Answer) {
        // Its review may have given up just now.
        let _ = self.reply.send(answer);
    }

    pub fn has_given_up(&self) -> bool {
        self.reply.is_closed()
    }
}

/// What the reviews share with the writer. Take the view's lock before that of `rounds`.
pub(super) struct Shared {
    pub live: Arc<LiveView>,
    pub metrics: Arc<Metrics>,
    pub rounds: Mutex<Rounds<ConfigMap>>,
    /// Starts a round although no request waits.
    pub wake: Notify,
    /// The writer's latest error, while it lasts.
    pub last_error: Mutex<Option<String>>,
}

impl Shared {
    /// Admits `request` from an allowance, if one covers it.
    pub fn admit(&self, request: &ReservationRequest) -> bool {
        let state = self.live.read();
        let admit = |view| self.rounds.lock().admit(request, view, Timestamp::now());
        let Some(Admitted { runs_low }) = state.view.usage_view().and_then(admit) else {
            return false;
        };
        self.metrics.ledger_allowance_writes.inc();
        if runs_low {
            self.wake.notify_one();
        }
        true
    }
}

#[derive(Clone)]
pub struct LedgerClient {
    pub(super) queue: mpsc::UnboundedSender<Waiter>,
    pub(super) shared: Arc<Shared>,
    pub(super) namespace: String,
}

impl LedgerClient {
    /// Returns what stands against `request`; nothing means that it is reserved.
    pub async fn reserve(&self, request: ReservationRequest, deadline: Instant) -> Vec<Violation> {
        if self.shared.admit(&request) {
            return Vec::new();
        }
        let path = request.change.path();
        let (reply, answer) = oneshot::channel();
        // The queue is bounded by the reviews in flight.
        let _ = self.queue.send(Waiter {
            request,
            since: Instant::now(),
            reply,
        });
        let cause = match timeout_at(deadline, answer).await {
            Ok(Ok(Ok(violations))) => return violations,
            Ok(Ok(Err(cause))) => cause,
            _ => self
                .shared
                .last_error
                .lock()
                .clone()
                .unwrap_or("it did not answer in time; try again".into()),
        };
        let message = format!(
            "cannot reserve GPUs in the ledger, ConfigMap {}/{NAME}: {cause}",
            self.namespace
        );
        vec![Violation::new("ledger", path, message)]
    }

    /// Settles the replica's allowances before it ends, since they would keep their room for a minute.
    pub async fn give_back_allowances(&self) {
        self.shared.rounds.lock().give_back_allowances();
        self.shared.wake.notify_one();
        let deadline = Instant::now() + GIVING_BACK;
        while self.shared.rounds.lock().holds_allowances() && Instant::now() < deadline {
            sleep(GIVING_BACK / 100).await;
        }
    }
}
