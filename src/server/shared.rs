//! The state that the parts of the server have in common.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use admitd_certs::Resolver;

use super::tokens::Tokens;
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

pub struct Shared {
    pub live: Arc<LiveView>,
    pub metrics: Arc<Metrics>,
    pub certificate: Arc<Resolver>,
    pub tokens: Arc<Tokens>,
    pub ready: AtomicBool,
}

impl Shared {
    pub fn new(live: LiveView) -> Self {
        Self {
            live: Arc::new(live),
            metrics: Arc::new(Metrics::new()),
            certificate: Arc::default(),
            tokens: Arc::default(),
            ready: AtomicBool::new(false),
        }
    }
}
