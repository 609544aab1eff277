//! `status.admissionDenials`, to which every replica adds its own count.

use std::collections::HashMap;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::api::cluster_gpu_quota::DenialFields;
use admitd_quota::tree::spec::{row_of, source_of};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, found};
use crate::live::LiveView;

const RETRIES_ON_CONFLICT: usize = 5;

/// A quota with its uid, since a quota that is recreated starts again from 0 denials.
#[derive(PartialEq, Eq, Hash)]
struct CountedQuota {
    id: QuotaId,
    uid: String,
}

#[derive(Clone, Copy)]
struct Count {
    denials: i64,
    last: Timestamp,
}

/// This replica's denials that are not in a status yet.
#[derive(Default)]
pub struct Denials(Mutex<HashMap<CountedQuota, Count>>);

impl Denials {
    pub fn add(&self, quota: &QuotaId, live: &LiveView) {
        let state = live.read();
        if let Some(row) = row_of(quota, state.view.store()) {
            let id = CountedQuota {
                id: quota.clone(),
                uid: row.uid.to_string(),
            };
            self.merge(
                id,
                Count {
                    denials: 1,
                    last: Timestamp::now(),
                },
            );
        }
    }

    fn merge(&self, quota: CountedQuota, more: Count) {
        let mut pending = self.0.lock();
        let count = pending.entry(quota).or_insert(Count { denials: 0, ..more });
        count.denials += more.denials;
        count.last = count.last.max(more.last);
    }

    pub fn discard(&self) {
        self.0.lock().clear();
    }

    /// Adds the counts to the statuses. Those that fail wait for the next call.
    pub async fn flush(&self, cluster: &Cluster) -> ApiResult<()> {
        let pending = std::mem::take(&mut *self.0.lock());
        let mut outcome = Ok(());
        for (quota, count) in pending {
            if let Err(error) = add_with_retries(cluster, &quota, count).await {
                self.merge(quota, count);
                outcome = Err(error);
            }
        }
        outcome
    }
}

async fn add_with_retries(cluster: &Cluster, quota: &CountedQuota, count: Count) -> ApiResult<()> {
    for _ in 0..RETRIES_ON_CONFLICT {
        let outcome = add_to_status(cluster, quota, count).await;
        if !outcome.as_ref().is_err_and(ApiError::is_conflict) {
            return outcome;
        }
    }
    add_to_status(cluster, quota, count).await
}

async fn add_to_status(cluster: &Cluster, quota: &CountedQuota, count: Count) -> ApiResult<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        status: DenialFields,
    }

    let at = Collection::of(source_of(&quota.id).resource).within(quota.id.namespace());
    let stored = cluster.get_as::<Stored>(&at, quota.id.name()).await?;
    let Some(Stored { metadata, status }) = stored.filter(|stored| stored.metadata.uid == quota.uid) else {
        return Ok(());
    };
    let denials = status.admission_denials.unwrap_or(0).saturating_add(count.denials);
    let stored_last: Option<Timestamp> = status.last_denial.and_then(|text| text.parse().ok());
    let last = stored_last.map_or(count.last, |stored| stored.max(count.last));
    let patch = json!({
        "metadata": {"resourceVersion": metadata.resource_version},
        "status": {"admissionDenials": denials, "lastDenial": format!("{last:.0}")},
    });
    found(
        cluster
            .patch(&at, quota.id.name(), "status", Change::Merge, &patch)
            .await,
    )?;
    Ok(())
}
