//! The `gpu-quota-status` reconciler. It reads the admission view, so that a status shows the very
//! numbers that decisions use, and so it does not run on the shared engine.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::gpu_quota::{Quota, QuotaStatus as Status};
use admitd_webhooks::view::{Projection, Source};
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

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

fn quotas_in(namespace: &str) -> Collection {
    Collection::of(&Quota::RESOURCE).within(namespace)
}

impl QuotaStatus {
    /// Keeps `usedGPUCount` and `usedVRAMBytes`. Only the leader runs this.
    pub async fn keep_usage(self, cluster: &Cluster, live: &LiveView, metrics: &Metrics) {
        // What was sent last for each uid, and against which status: a write that lost is not repeated.
        let mut tried: HashMap<String, (Value, Status)> = HashMap::new();
        let mut contested = HashSet::new();
        loop {
            let (outdated, mut pause) = (outdated(live), PERIOD);
            tried.retain(|uid, _| outdated.iter().any(|(_, other, ..)| other == uid));
            for (key, uid, wanted, stored) in outdated {
                if tried
                    .get(&uid)
                    .is_some_and(|(sent, against)| (sent, against) == (&wanted, &stored))
                {
                    continue;
                }
                let (resource, metadata) = (Quota::RESOURCE, json!({"name": key.name, "uid": uid}));
                let body = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": metadata, "status": wanted});
                let how = Change::Apply {
                    manager: MANAGER,
                    force: self.force,
                };
                let result = found(
                    cluster
                        .patch(&quotas_in(&key.namespace), &key.name, "status", how, &body)
                        .await,
                );
                let failed = result.as_ref().is_err_and(|error| !error.is_conflict());
                metrics
                    .reconcile_passes
                    .get_or_create(&[("reconciler", ID), ("result", if failed { "error" } else { "ok" })])
                    .inc();
                match result {
                    Ok(_) => {
                        metrics
                            .reconcile_writes
                            .get_or_create(&[("reconciler", ID), ("verb", "apply")])
                            .inc();
                    }
                    Err(error) if failed => {
                        warn!(
                            quota = key.to_string(),
                            error = error.message,
                            "cannot write a quota's usage"
                        );
                        pause = AFTER_FAILURE;
                        continue;
                    }
                    Err(_) if contested.insert(uid.clone()) => {
                        warn!(
                            quota = key.to_string(),
                            "another manager writes this quota's usage; set force to take over"
                        );
                    }
                    Err(_) => {}
                }
                tried.insert(uid, (wanted, stored));
            }
            tokio::time::sleep(pause).await;
        }
    }
}

/// The quotas whose status differs from the view: key, uid, the wanted fields and the stored status.
fn outdated(live: &LiveView) -> Vec<(Key, String, Value, Status)> {
    let view = &live.read().view;
    let is_reliable = |source: &Source| {
        view.store()
            .table(source)
            .is_some_and(|table| table.health().is_reliable())
    };
    if !view
        .usage()
        .is_some_and(|usage| usage.settings().sources().iter().all(is_reliable))
    {
        return Vec::new();
    }
    let differing = view
        .quotas()
        .into_iter()
        .filter_map(|(key, uid, Quota { status, .. }, used)| {
            let (gpus, bytes) = (
                used.gpus.try_into().unwrap_or(i32::MAX),
                used.vram_bytes.try_into().unwrap_or(i64::MAX),
            );
            ((status.used_gpu_count, status.used_vram_bytes) != (Some(gpus), Some(bytes))).then(|| {
                (
                    key,
                    uid.into(),
                    json!({"usedGPUCount": gpus, "usedVRAMBytes": bytes}),
                    status.clone(),
                )
            })
        });
    differing.collect()
}

/// This replica's denials that are not in a status yet: by quota and uid, how many and the last one's time.
#[derive(Default)]
pub struct Denials(Mutex<HashMap<(Key, String), (i64, Timestamp)>>);

impl Denials {
    pub fn add(&self, quota: &Key, live: &LiveView) {
        let state = live.read();
        let table = state.view.store().table(&Source::of::<Quota>());
        if let Some(row) = table.and_then(|table| table.row(&quota.namespace, &quota.name)) {
            self.merge((quota.clone(), row.uid.to_string()), 1, Timestamp::now());
        }
    }

    fn merge(&self, quota: (Key, String), count: i64, at: Timestamp) {
        let mut pending = self.0.lock();
        let (total, last) = pending.entry(quota).or_insert((0, at));
        (*total, *last) = (*total + count, at.max(*last));
    }

    pub fn discard(&self) {
        self.0.lock().clear();
    }

    /// Adds the counts to the statuses. Those that fail wait for the next call.
    pub async fn flush(&self, cluster: &Cluster) -> ApiResult<()> {
        let (pending, mut outcome) = (std::mem::take(&mut *self.0.lock()), Ok(()));
        for (quota, (count, last)) in pending {
            let mut added = add_to_status(cluster, &quota, count, last).await;
            for _ in 0..5 {
                if added.as_ref().is_err_and(|error| error.is_conflict()) {
                    added = add_to_status(cluster, &quota, count, last).await;
                }
            }
            if added.is_err() {
                self.merge(quota, count, last);
                outcome = added;
            }
        }
        outcome
    }
}

async fn add_to_status(cluster: &Cluster, (key, uid): &(Key, String), count: i64, last: Timestamp) -> ApiResult<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        status: Status,
    }

    let at = quotas_in(&key.namespace);
    let stored = cluster.get_as::<Stored>(&at, &key.name).await?;
    // A quota that was recreated starts again from 0.
    let Some(Stored { metadata, status }) = stored.filter(|stored| stored.metadata.uid == *uid) else {
        return Ok(());
    };
    let last = status
        .last_denial
        .and_then(|text| text.parse().ok())
        .unwrap_or(last)
        .max(last);
    let patch = json!({
        "metadata": {"resourceVersion": metadata.resource_version},
        "status": {"admissionDenials": status.admission_denials.unwrap_or(0).saturating_add(count), "lastDenial": format!("{last:.0}")},
    });
    found(cluster.patch(&at, &key.name, "status", Change::Merge, &patch).await).map(drop)
}
