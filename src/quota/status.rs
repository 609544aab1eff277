//! The `gpu-quota-status` reconciler. It reads the admission view, so that a status shows the very
//! numbers that decisions use, and so it does not run on the shared engine.

mod applied;

mod cluster_quotas;
pub mod counts;
mod gpu_quotas;

use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::Source;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::api::gpu_quota::GpuQuota;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use super::meter::MonthToDate;
use crate::kube::permission::Permission;
use crate::kube::{ApiResult, Change, Cluster, Collection, MANAGER, found};
use crate::live::LiveView;
use crate::telemetry::metrics::Metrics;

pub const ID: &str = "gpu-quota-status";

/// A burst of changes within this time costs one write.
const PERIOD: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Writes each quota's usage and denials to its status, and keeps the AppliedGPUQuotas that tenants read.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[derive(PartialEq)]
pub struct QuotaStatus {
    /// Whether to take the usage fields over from LLMKube's operator. Default: false.
    force: bool,
}

impl QuotaStatus {
    /// Runs for ever. Only the leader does this.
    pub async fn keep(
        self,
        cluster: &Cluster,
        live: &LiveView,
        metrics: &Arc<Metrics>,
        month_to_date: &Mutex<MonthToDate>,
    ) {
        let publisher = Publisher { cluster, live, metrics };
        tokio::join!(
            gpu_quotas::keep(publisher, self.force),
            cluster_quotas::keep(publisher),
            applied::keep(publisher, month_to_date),
        );
    }
}

/// The permissions that it needs beside those to read the workloads.
pub fn permissions() -> Vec<Permission> {
    let mut permissions = applied::permissions();
    for source in [Source::of::<GpuQuota>(), Source::of::<ClusterGpuQuota>()] {
        permissions.extend(Permission::to_read(&source));
        permissions.push(Permission::new(source.resource, &["patch"]).on_subresource("status"));
    }
    permissions
}

#[derive(Clone, Copy)]
struct Publisher<'a> {
    cluster: &'a Cluster,
    live: &'a LiveView,
    metrics: &'a Arc<Metrics>,
}

impl Publisher<'_> {
    /// Applies the `status` of the quota that has `uid`.
    async fn apply_status(
        self,
        resource: &Resource,
        key: &Key,
        uid: &str,
        status: Value,
        force: bool,
    ) -> ApiResult<()> {
        let body = json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind,
            "metadata": {"name": key.name, "uid": uid},
            "status": status,
        });
        let at = Collection::of(resource).within(&key.namespace);
        let how = Change::Apply {
            manager: MANAGER,
            force,
        };
        let outcome = found(self.cluster.patch(&at, &key.name, "status", how, &body).await).map(drop);
        self.record("apply", resource, key, &outcome);
        outcome
    }

    /// Counts a write, and logs its failure.
    fn record(self, verb: &'static str, resource: &Resource, key: &Key, outcome: &ApiResult<()>) {
        let failure = outcome.as_ref().err().filter(|error| !error.is_conflict());
        if let Some(error) = failure {
            warn!(
                kind = resource.kind,
                quota = key.to_string(),
                error = error.message,
                "cannot write a quota's usage"
            );
        }
        let result = if failure.is_some() { "error" } else { "ok" };
        let Metrics {
            reconcile_passes,
            reconcile_writes,
            ..
        } = &**self.metrics;
        reconcile_passes
            .get_or_create(&[("reconciler", ID), ("result", result)])
            .inc();
        if outcome.is_ok() {
            reconcile_writes
                .get_or_create(&[("reconciler", ID), ("verb", verb)])
                .inc();
        }
    }
}

async fn pause(has_failed: bool) {
    tokio::time::sleep(if has_failed { AFTER_FAILURE } else { PERIOD }).await;
}
