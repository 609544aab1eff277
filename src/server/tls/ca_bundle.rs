//! The CA bundle: the certificate's task says what it should be, and the registration what it is.

use admitd_core::admission::hook::Phase;
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Default)]
pub struct CaBundle {
    /// The CAs that the API server should have, as PEM. Empty until there is a certificate.
    wanted: watch::Sender<String>,
    /// What each webhook configuration has, if it has entries that we keep.
    published: Mutex<[Option<String>; 2]>,
}

impl CaBundle {
    /// Follows the bundle that should be published.
    pub fn subscribe(&self) -> watch::Receiver<String> {
        self.wanted.subscribe()
    }

    pub fn set_wanted(&self, pem: &str) {
        if *self.wanted.borrow() != pem {
            self.wanted.send_replace(pem.into());
        }
    }

    pub fn note_published(&self, phase: Phase, bundle: Option<String>) {
        self.published.lock()[phase as usize] = bundle;
    }

    pub(super) fn is_published(&self, pem: &str) -> bool {
        let published = self.published.lock();
        published.iter().flatten().all(|bundle| bundle.contains(pem))
    }
}
