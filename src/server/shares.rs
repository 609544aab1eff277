//! Room for reviews that wait, shared out so that no namespace can take all of it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

use super::rejection::Rejection;

pub struct Shares {
    /// In bytes.
    per_namespace: usize,
    total: Arc<Semaphore>,
    namespaces: Mutex<HashMap<String, Weak<Share>>>,
}

struct Share {
    room: Arc<Semaphore>,
    turn: Arc<AsyncMutex<()>>,
}

/// One review's part of its namespace's share.
pub struct Place {
    share: Arc<Share>,
    _in_share: OwnedSemaphorePermit,
    _in_total: OwnedSemaphorePermit,
}

impl Shares {
    pub fn new(per_namespace: usize, total: usize) -> Self {
        Self {
            per_namespace,
            total: Arc::new(Semaphore::new(total)),
            namespaces: Mutex::default(),
        }
    }

    pub fn per_namespace(&self) -> usize {
        self.per_namespace
    }

    /// Never waits. A review that is larger than a share takes the whole share.
    pub fn enter(&self, namespace: &str, bytes: usize) -> Result<Place, Rejection> {
        let bytes = bytes.min(self.per_namespace) as u32;
        let share = self.share_of(namespace);
        let in_share = share.room.clone().try_acquire_many_owned(bytes);
        let in_share = in_share.map_err(|_| Rejection::Crowded)?;
        let in_total = self.total.clone().try_acquire_many_owned(bytes);
        Ok(Place {
            share,
            _in_share: in_share,
            _in_total: in_total.map_err(|_| Rejection::Busy)?,
        })
    }

    fn share_of(&self, namespace: &str) -> Arc<Share> {
        let mut namespaces = self.namespaces.lock();
        if let Some(share) = namespaces.get(namespace).and_then(Weak::upgrade) {
            return share;
        }
        namespaces.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Share {
            room: Arc::new(Semaphore::new(self.per_namespace)),
            turn: Arc::default(),
        });
        namespaces.insert(namespace.into(), Arc::downgrade(&share));
        share
    }
}

impl Place {
    /// Waits until no earlier review of the namespace has the turn.
    pub async fn turn(&self) -> OwnedMutexGuard<()> {
        self.share.turn.clone().lock_owned().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_has_used_its_share_leaves_room_for_another() {
        let shares = Shares::new(10, 15);
        let whole_share = shares.enter("noisy", 99).unwrap();
        assert!(matches!(shares.enter("noisy", 1), Err(Rejection::Crowded)));
        let _quiet = shares.enter("quiet", 5).unwrap();
        assert!(matches!(shares.enter("third", 1), Err(Rejection::Busy)));
        drop(whole_share);
        assert!(shares.enter("noisy", 10).is_ok());
    }
}
