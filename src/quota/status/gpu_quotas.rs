//! The usage in each GPUQuota's status, which LLMKube's operator may write too.

use std::collections::{HashMap, HashSet};

use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::gpu_quota::{Quota, QuotaStatus};
use admitd_webhooks::view::{Projection, View};
use serde::Serialize;
use serde_json::json;
use tracing::warn;

use super::{Publisher, pause};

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
    stored: QuotaStatus,
}

pub(super) async fn keep(publisher: Publisher<'_>, force: bool) {
    // By uid. A write that another manager won is not repeated until something changes.
    let mut sent: HashMap<String, Outdated> = HashMap::new();
    let mut contested_uids = HashSet::new();
    loop {
        let outdated = outdated(&publisher.live.read().view);
        let mut sent_before = std::mem::take(&mut sent);
        let mut has_failed = false;
        for quota in outdated {
            if sent_before.remove(&quota.uid).as_ref() != Some(&quota) {
                let status = json!(quota.wanted);
                match publisher
                    .apply_status(&Quota::RESOURCE, &quota.key, &quota.uid, status, force)
                    .await
                {
                    Ok(()) => {}
                    Err(error) if error.is_conflict() => warn_once(&quota, &mut contested_uids),
                    Err(_) => {
                        has_failed = true;
                        continue;
                    }
                }
            }
            sent.insert(quota.uid.clone(), quota);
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

fn outdated(view: &View) -> Vec<Outdated> {
    if view.reliable_usage().is_none() {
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
