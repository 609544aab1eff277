//! The clients that all reconcilers share.

use std::sync::Arc;

use crate::kube::Cluster;
use crate::outside::HttpClient;
use crate::telemetry::metrics::Metrics;

/// What reconcilers and their fetches work with.
#[derive(Clone)]
pub struct Environment {
    pub cluster: Cluster,
    pub namespace: String,
    pub metrics: Arc<Metrics>,
    pub outside: HttpClient,
}
