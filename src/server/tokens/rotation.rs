//! When the tokens change: after whatever may have made a call break off, and every ten minutes.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use super::Tokens;
use super::secret::{KeySecret, RETRY};
use crate::kube::ApiError;

const PERIOD: Duration = Duration::from_secs(600);

/// Changes the tokens now, since this replica has just started, and then whenever that is due.
///
/// `can_be_reached` tells whether the API server can call some replica. Until then it would show the new tokens too.
pub async fn rotate<F: Future<Output = bool>>(
    secret: KeySecret,
    tokens: &Tokens,
    mut leading: watch::Receiver<Option<bool>>,
    can_be_reached: impl Fn() -> F,
) {
    // A replica that leads from its start needs one change, not two.
    let _ = leading.wait_for(Option::is_some).await;
    loop {
        while !can_be_reached().await {
            sleep(RETRY).await;
        }
        change(&secret).await;
        until_due(tokens, &mut leading).await;
    }
}

async fn change(secret: &KeySecret) {
    let mut has_warned = false;
    while let Err(error) = secret.change_generation().await {
        if error.downcast_ref().is_some_and(ApiError::is_conflict) {
            continue;
        }
        if !std::mem::replace(&mut has_warned, true) {
            warn!(error = error.to_string(), "cannot change the tokens");
        }
        sleep(RETRY).await;
    }
}

/// Returns when this replica becomes the leader, has led for another period, or has been asked for a change.
async fn until_due(tokens: &Tokens, leading: &mut watch::Receiver<Option<bool>>) {
    let is_leader = |leading: &watch::Receiver<_>| *leading.borrow() == Some(true);
    loop {
        tokio::select! {
            () = tokens.change_wanted.notified() => return sleep(RETRY).await,
            Ok(()) = leading.changed() => {}
            () = sleep(PERIOD) => {}
        }
        if is_leader(leading) {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_change_is_due_for_a_new_leader_every_ten_minutes_of_its_term_and_on_request() {
        let tokens = Tokens::default();
        let (lease, mut leading) = watch::channel(Some(false));
        let mut seconds_until_due = async || {
            let started = Instant::now();
            let due = timeout(10 * PERIOD, until_due(&tokens, &mut leading)).await;
            due.ok().map(|()| started.elapsed().as_secs())
        };
        assert_eq!(seconds_until_due().await, None);
        lease.send_replace(Some(true));
        assert_eq!(seconds_until_due().await, Some(0));
        assert_eq!(seconds_until_due().await, Some(600));
        lease.send_replace(Some(false));
        assert_eq!(seconds_until_due().await, None);
        tokens.request_change();
        assert_eq!(seconds_until_due().await, Some(1));
    }
}
