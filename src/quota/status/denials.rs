//! `status.admissionDenials`, to which every replica adds its own count.

use std::collections::HashMap;

use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::quota::terms::source_of;
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::kube::live_view::LiveView;
use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, found};

const RETRIES_ON_CONFLICT: usize = 5;

/// The fields that both kinds of quota have for them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DenialFields {
    /// How many requests the quota has denied.
    admission_denials: Option<i64>,
    /// When it last denied one.
    #[schemars(extend("format" = "date-time"))]
    last_denial: Option<String>,
}

/// With its uid, since a quota that is recreated starts again from 0.
#[derive(PartialEq, Eq, Hash)]
struct QuotaId {
    key: Key,
    uid: String,
}

#[derive(Clone, Copy)]
struct Count {
    denials: i64,
    last: Timestamp,
}

/// This replica's denials that are not in a status yet.
#[derive(Default)]
pub struct Denials(Mutex<HashMap<QuotaId, Count>>);

impl Denials {
    pub fn add(&self, quota: &Key, live: &LiveView) {
        let state = live.read();
        let table = state.view.store().table(&source_of(quota));
        if let Some(row) = table.and_then(|table| table.row(&quota.namespace, &quota.name)) {
            let id = QuotaId {
                key: quota.clone(),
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

    fn merge(&self, quota: QuotaId, more: Count) {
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

async fn add_with_retries(cluster: &Cluster, quota: &QuotaId, count: Count) -> ApiResult<()> {
    for _ in 0..RETRIES_ON_CONFLICT {
        let outcome = add_to_status(cluster, quota, count).await;
        if !outcome.as_ref().is_err_and(ApiError::is_conflict) {
            return outcome;
        }
    }
    add_to_status(cluster, quota, count).await
}

async fn add_to_status(cluster: &Cluster, quota: &QuotaId, count: Count) -> ApiResult<()> {
    #[derive(Deserialize)]
    struct Stored {
        metadata: Meta,
        #[serde(default)]
        status: DenialFields,
    }

    let at = Collection::of(source_of(&quota.key).resource).within(&quota.key.namespace);
    let stored = cluster.get_as::<Stored>(&at, &quota.key.name).await?;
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
            .patch(&at, &quota.key.name, "status", Change::Merge, &patch)
            .await,
    )?;
    Ok(())
}
