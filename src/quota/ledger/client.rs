//! Where reviews hand in their requests.

use std::sync::Arc;

use admitd_core::admission::violation::Violation;
use admitd_quota::ledger::ReservationRequest;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::store::NAME;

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

/// The writer's latest error, while it lasts.
pub(super) type LastError = Arc<Mutex<Option<String>>>;

#[derive(Clone)]
pub struct LedgerClient {
    pub(super) queue: mpsc::UnboundedSender<Waiter>,
    pub(super) last_error: LastError,
    pub(super) namespace: String,
}

impl LedgerClient {
    /// Returns what stands against `request`; nothing means that it is reserved.
    pub async fn reserve(&self, request: ReservationRequest, deadline: Instant) -> Vec<Violation> {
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
}
