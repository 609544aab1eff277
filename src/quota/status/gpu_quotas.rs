//! The usage in each GPUQuota's status, which LLMKube's operator may write too.

use std::collections::{BTreeMap, HashMap, HashSet};

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Projection, Source};
use admitd_quota::api::gpu_quota::{GpuQuota, GpuQuotaStatus};
use admitd_quota::report::workloads::Charge;
use admitd_webhooks::view::View;
use serde::Serialize;
use serde_json::json;
use tracing::warn;

use super::{Publisher, pause};
use crate::quota::queue::PacedQueue;

/// The most writes in each period.
const WRITES: usize = 50;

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
    stored: GpuQuotaStatus,
}

pub(super) async fn keep(publisher: Publisher<'_>, force: bool) {
    let mut queue = PacedQueue::default();
    // A write that another manager won is not repeated until something changes.
    let mut sent: HashMap<Key, Outdated> = HashMap::new();
    let mut contested_uids = HashSet::new();
    loop {
        let mut outdated = outdated(&publisher.live.read().view);
        sent.retain(|key, quota| outdated.get(key) == Some(quota));
        outdated.retain(|key, _| !sent.contains_key(key));
        for key in outdated.keys() {
            queue.push((), key.clone());
        }
        let due = std::iter::from_fn(|| queue.pop(())).filter_map(|key| outdated.remove(&key));
        let mut has_failed = false;
        for quota in due.take(WRITES) {
            let status = json!(quota.wanted);
            match publisher
                .apply_status(&GpuQuota::RESOURCE, &quota.key, &quota.uid, status, force)
                .await
            {
                Ok(()) => {}
                Err(error) if error.is_conflict() => warn_once(&quota, &mut contested_uids),
                Err(_) => {
                    has_failed = true;
                    continue;
                }
            }
            sent.insert(quota.key.clone(), quota);
        }
        pause(has_failed).await;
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

fn outdated(view: &View) -> BTreeMap<Key, Outdated> {
    let mut outdated = BTreeMap::new();
    let (Some(usage), Some(table)) = (view.reliable_usage(), view.store().table(&Source::of::<GpuQuota>())) else {
        return outdated;
    };
    for (key, row) in table.rows() {
        let (Some(GpuQuota { status, .. }), Some(summary)) = (row.data(), usage.summary(&QuotaId::of(&key))) else {
            continue;
        };
        let used = Charge::from(&summary.used);
        let wanted = UsageFields {
            gpus: used.gpus.try_into().unwrap_or(i32::MAX),
            vram_bytes: used.vram_bytes.try_into().unwrap_or(i64::MAX),
        };
        if status.used_gpu_count != Some(wanted.gpus) || status.used_vram_bytes != Some(wanted.vram_bytes) {
            outdated.insert(
                key.clone(),
                Outdated {
                    key,
                    uid: row.uid.to_string(),
                    wanted,
                    stored: status.clone(),
                },
            );
        }
    }
    outdated
}
