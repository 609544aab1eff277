//! The numbers of denials and of preemptions in a quota's status, to which every replica adds its own.

use std::collections::HashMap;

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::store::Projection;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::tree::spec::{row_of, source_of};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::kube::permission::Permission;
use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, found};
use crate::live::LiveView;

const RETRIES_ON_CONFLICT: usize = 5;

/// A quota with its uid, since a quota that is recreated starts again from 0.
#[derive(PartialEq, Eq, Hash)]
struct CountedQuota {
    id: QuotaId,
    uid: String,
}

#[derive(Clone, Copy)]
struct Count {
    number: i64,
    last: Timestamp,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Counted {
    #[default]
    Denials,
    /// Only a ClusterGPUQuota has fields for these.
    Preemptions,
}

impl Counted {
    /// The fields of the status that have the number, and the time of the last.
    fn fields(self) -> [&'static str; 2] {
        match self {
            Self::Denials => ["admissionDenials", "lastDenial"],
            Self::Preemptions => ["preemptions", "lastPreemption"],
        }
    }
}

/// This replica's counts that are not in a status yet.
#[derive(Default)]
pub struct Counts {
    counted: Counted,
    pending: Mutex<HashMap<CountedQuota, Count>>,
}

impl Counts {
    pub fn new(counted: Counted) -> Self {
        Self {
            counted,
            ..Self::default()
        }
    }

    /// What a task needs to count in ClusterGPUQuotas, beside reading them.
    pub fn permission() -> Permission {
        Permission::new(&ClusterGpuQuota::RESOURCE, &["patch"]).on_subresource("status")
    }

    pub fn add(&self, quota: &QuotaId, live: &LiveView) {
        let state = live.read();
        let has_fields = quota.is_cluster() || self.counted == Counted::Denials;
        if let Some(row) = row_of(quota, state.view.store()).filter(|_| has_fields) {
            let id = CountedQuota {
                id: quota.clone(),
                uid: row.uid.to_string(),
            };
            self.merge(
                id,
                Count {
                    number: 1,
                    last: Timestamp::now(),
                },
            );
        }
    }

    fn merge(&self, quota: CountedQuota, more: Count) {
        let mut pending = self.pending.lock();
        let count = pending.entry(quota).or_insert(Count { number: 0, ..more });
        count.number += more.number;
        count.last = count.last.max(more.last);
    }

    pub fn discard(&self) {
        self.pending.lock().clear();
    }

    /// Adds the counts to the statuses. Those that fail wait for the next call.
    pub async fn flush(&self, cluster: &Cluster) -> ApiResult<()> {
        let pending = std::mem::take(&mut *self.pending.lock());
        let mut outcome = Ok(());
        for (quota, count) in pending {
            if let Err(error) = add_with_retries(cluster, &quota, self.counted, count).await {
                self.merge(quota, count);
                outcome = Err(error);
            }
        }
        outcome
    }
}

async fn add_with_retries(cluster: &Cluster, quota: &CountedQuota, counted: Counted, count: Count) -> ApiResult<()> {
    for _ in 0..RETRIES_ON_CONFLICT {
        let outcome = add_to_status(cluster, quota, counted, count).await;
        if !outcome.as_ref().is_err_and(ApiError::is_conflict) {
            return outcome;
        }
    }
    add_to_status(cluster, quota, counted, count).await
}

async fn add_to_status(cluster: &Cluster, quota: &CountedQuota, counted: Counted, count: Count) -> ApiResult<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        status: Value,
    }

    let at = Collection::of(source_of(&quota.id).resource).within(quota.id.namespace());
    let stored = cluster.get_as::<Stored>(&at, quota.id.name()).await?;
    let Some(Stored { metadata, status }) = stored.filter(|stored| stored.metadata.uid == quota.uid) else {
        return Ok(());
    };
    let [of_number, of_last] = counted.fields();
    let number = status[of_number].as_i64().unwrap_or(0).saturating_add(count.number);
    let stored_last: Option<Timestamp> = status[of_last].as_str().and_then(|text| text.parse().ok());
    let last = stored_last.map_or(count.last, |stored| stored.max(count.last));
    let patch = json!({
        "metadata": {"resourceVersion": metadata.resource_version},
        "status": {of_number: number, of_last: format!("{last:.0}")},
    });
    found(
        cluster
            .patch(&at, quota.id.name(), "status", Change::Merge, &patch)
            .await,
    )?;
    Ok(())
}
