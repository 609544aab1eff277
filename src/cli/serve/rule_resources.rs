//! Telling of a rule that names a resource which the cluster lacks, and which therefore matches nothing.

use std::sync::Arc;
use std::time::Duration;

use admitd_webhooks::engine::Engine;
use tokio::sync::watch;
use tracing::warn;

use crate::kube::Cluster;
use crate::telemetry::metrics::Metrics;

/// A CRD may come or go.
const RECHECK: Duration = Duration::from_secs(120);

pub async fn run(cluster: Cluster, mut engine: watch::Receiver<Arc<Engine>>, metrics: Arc<Metrics>) {
    let mut known = Vec::new();
    loop {
        let mut missing = engine.borrow_and_update().config().resources_of_rules();
        let mut served = Vec::new();
        for (_, resource) in &missing {
            // Only an answer tells that it is missing.
            if cluster.serves(resource).await.unwrap_or(true) {
                served.push(resource.clone());
            }
        }
        missing.retain(|(_, resource)| !served.contains(resource));
        metrics.rule_resource_missing.clear();
        for entry @ (rule, resource) in &missing {
            if !known.contains(entry) {
                warn!(rule = &**rule, %resource, "the cluster has no such resource, so the rule does not match it");
            }
            let labels = [("rule", rule.to_string()), ("resource", resource.to_string())];
            metrics.rule_resource_missing.get_or_create(&labels).set(1);
        }
        known = missing;
        tokio::select! {
            Ok(()) = engine.changed() => {}
            () = tokio::time::sleep(RECHECK) => {}
        }
    }
}
