//! The `gpu-quota-status` reconciler. It reads the admission view, so that a status shows the very
//! numbers that decisions use, and so it does not run on the shared engine.

mod denials;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::gpu_quota::{Quota, QuotaStatus as Status};
use admitd_webhooks::view::{Projection, View};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

pub use denials::Denials;

use crate::kube::live_view::LiveView;
use crate::kube::{ApiResult, Change, Cluster, Collection, MANAGER, found};
use crate::telemetry::metrics::Metrics;

pub const ID: &str = "gpu-quota-status";

/// A burst of changes within this time costs one write.
const PERIOD: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

/// Writes each GPUQuota's usage and denials to its status.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct QuotaStatus {
    /// Whether to take the usage fields over from LLMKube's operator. Default: false.
    force: bool,
}

#[derive(PartialEq, Serialize)]
struct UsageFields {
    #[serde(rename = "usedGPUCount")]
    gpus: i32,
    #[serde(rename = "usedVRAMBytes")]
    vram_bytes: i64,
}

/// A quota whose status differs from the view.
#[derive(PartialEq)]
struct Outdated {
    key: Key,
    uid: String,
    wanted: UsageFields,
    stored: Status,
}

impl QuotaStatus {
    /// Keeps `usedGPUCount` and `usedVRAMBytes`. Only the leader runs this.
    pub async fn keep_usage(self, cluster: &Cluster, live: &LiveView, metrics: &Metrics) {
        // By uid. A write that another manager won is not repeated until something changes.
        let mut sent: HashMap<String, Outdated> = HashMap::new();
        let mut contested_uids = HashSet::new();
        loop {
            let outdated = outdated(&live.read().view);
            let mut sent_before = std::mem::take(&mut sent);
            let mut pause = PERIOD;
            for quota in outdated {
                if sent_before.remove(&quota.uid).as_ref() != Some(&quota) {
                    let outcome = self.apply(cluster, &quota).await;
                    count(&outcome, metrics);
                    match outcome {
                        Ok(()) => {}
                        Err(error) if error.is_conflict() => warn_once(&quota, &mut contested_uids),
                        Err(error) => {
                            warn!(
                                quota = quota.key.to_string(),
                                error = error.message,
                                "cannot write a quota's usage"
                            );
                            pause = AFTER_FAILURE;
                            continue;
                        }
                    }
                }
                sent.insert(quota.uid.clone(), quota);
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn apply(self, cluster: &Cluster, quota: &Outdated) -> ApiResult<()> {
        let body = json!({
            "apiVersion": Quota::RESOURCE.api_version(),
            "kind": Quota::RESOURCE.kind,
            "metadata": {"name": quota.key.name, "uid": quota.uid},
            "status": quota.wanted,
        });
        let at = Collection::of(&Quota::RESOURCE).within(&quota.key.namespace);
        let how = Change::Apply {
            manager: MANAGER,
            force: self.force,
        };
        found(cluster.patch(&at, &quota.key.name, "status", how, &body).await)?;
        Ok(())
    }
}

fn count(outcome: &ApiResult<()>, metrics: &Metrics) {
    let has_failed = outcome.as_ref().is_err_and(|error| !error.is_conflict());
    let result = if has_failed { "error" } else { "ok" };
    metrics
        .reconcile_passes
        .get_or_create(&[("reconciler", ID), ("result", result)])
        .inc();
    if outcome.is_ok() {
        metrics
            .reconcile_writes
            .get_or_create(&[("reconciler", ID), ("verb", "apply")])
            .inc();
    }
}

fn warn_once(quota: &Outdated, contested_uids: &mut HashSet<String>) {
    if contested_uids.insert(quota.uid.clone()) {
        warn!(
            quota = quota.key.to_string(),
            "another manager writes this quota's usage; set force to take over"
        );
    }
}

fn outdated(view: &View) -> Vec<Outdated> {
    if !has_reliable_usage(view) {
        return Vec::new();
    }
    let mut outdated = Vec::new();
    for (key, uid, Quota { status, .. }, used) in view.quotas() {
        let wanted = UsageFields {
            gpus: used.gpus.try_into().unwrap_or(i32::MAX),
            vram_bytes: used.vram_bytes.try_into().unwrap_or(i64::MAX),
        };
        if status.used_gpu_count != Some(wanted.gpus) || status.used_vram_bytes != Some(wanted.vram_bytes) {
            outdated.push(Outdated {
                key,
                uid: uid.into(),
                wanted,
                stored: status.clone(),
            });
        }
    }
    outdated
}

fn has_reliable_usage(view: &View) -> bool {
    let Some(usage) = view.usage() else { return false };
    let is_reliable = |source| {
        view.store()
            .table(source)
            .is_some_and(|table| table.health().is_reliable())
    };
    usage.settings().sources().iter().all(is_reliable)
}
