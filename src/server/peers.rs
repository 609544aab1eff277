//! The open connections of one listener, and which of them makes room for a new one.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The other end of one connection.
pub struct Peer {
    pub address: IpAddr,
    is_authenticated: AtomicBool,
    /// Cancelled when the connection has to make room.
    pub(super) evicted: CancellationToken,
}

impl Peer {
    pub(super) fn new(address: IpAddr) -> Arc<Self> {
        Arc::new(Self {
            address: address.to_canonical(),
            is_authenticated: AtomicBool::new(false),
            evicted: CancellationToken::new(),
        })
    }

    /// Notes whether its latest request was authenticated.
    pub fn set_authenticated(&self, is_authenticated: bool) {
        self.is_authenticated.store(is_authenticated, Ordering::Relaxed);
    }

    fn is_authenticated(&self) -> bool {
        self.is_authenticated.load(Ordering::Relaxed)
    }
}

/// A listener never stops accepting, or a stranger could shut the API server out by filling it.
pub(super) struct Peers {
    limit: usize,
    /// The oldest first.
    open: Mutex<Vec<Arc<Peer>>>,
}

impl Peers {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            open: Mutex::default(),
        }
    }

    /// Adds a connection. If the listener is full, another is evicted first.
    pub fn add(&self, peer: Arc<Peer>) {
        if self.open.lock().len() >= self.limit {
            self.evict_one();
        }
        self.open.lock().push(peer);
    }

    pub fn remove(&self, peer: &Arc<Peer>) {
        self.open.lock().retain(|other| !Arc::ptr_eq(other, peer));
    }

    /// Evicts a connection that is not authenticated, if there is one: the oldest of the address that has most.
    ///
    /// The API server's own connection is not authenticated until its first review. Going by age alone, a
    /// stranger who connects quickly enough would evict it in the middle of its handshake.
    pub fn evict_one(&self) {
        let mut open = self.open.lock();
        let groups: Vec<_> = open
            .iter()
            .map(|peer| (peer.is_authenticated(), peer.address))
            .collect();
        let mut sizes = HashMap::<_, usize>::new();
        for group in &groups {
            *sizes.entry(group).or_default() += 1;
        }
        let first_to_go = groups
            .iter()
            .enumerate()
            .min_by_key(|(_, group @ (is_authenticated, _))| (is_authenticated, Reverse(sizes[group])));
        if let Some((index, _)) = first_to_go {
            open.remove(index).evicted.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connect(peers: &Peers, host: u8) -> Arc<Peer> {
        let peer = Peer::new([10, 0, 0, host].into());
        peers.add(peer.clone());
        peer
    }

    #[test]
    fn a_stranger_evicts_only_their_own_connections() {
        let peers = Peers::new(5);
        let authenticated = [connect(&peers, 1), connect(&peers, 1)];
        authenticated.iter().for_each(|peer| peer.set_authenticated(true));
        let in_handshake = connect(&peers, 1);
        let strangers: Vec<_> = (0..100).map(|_| connect(&peers, 2)).collect();

        assert!(authenticated.iter().all(|peer| !peer.evicted.is_cancelled()));
        assert!(!in_handshake.evicted.is_cancelled());
        let first_open = strangers.iter().position(|peer| !peer.evicted.is_cancelled());
        assert_eq!(first_open, Some(98));
    }

    #[test]
    fn a_listener_full_of_authenticated_connections_still_accepts() {
        let peers = Peers::new(2);
        let [oldest, newer] = [connect(&peers, 1), connect(&peers, 1)];
        oldest.set_authenticated(true);
        newer.set_authenticated(true);
        let newest = connect(&peers, 2);
        let evicted = [oldest, newer, newest].map(|peer| peer.evicted.is_cancelled());
        assert_eq!(evicted, [true, false, false]);
    }
}
