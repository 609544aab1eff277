//! Whose a workload is, how old, and whether it is safe to stop. No verdict depends on this.

use admitd_core::k8s::object::{Labels, Meta, Object};
use admitd_core::k8s::text::clipped;
use jiff::Timestamp;
use serde::Deserialize;

/// The annotation that has the user who created a workload.
pub const CREATED_BY: &str = "admitd.dev/created-by";

/// In bytes. A tenant can write any number of labels, and annotations of any length.
const LONGEST_VALUE: usize = 128;
const MOST_KEPT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct About {
    pub created: Option<Timestamp>,
    pub has_controller: bool,
    /// Whether Kubernetes would delete the workload's volume claims if it were scaled to 0.
    pub loses_claims: bool,
    /// The labels and annotations that may name the owner, each as a line `key=value`.
    entries: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Retention {
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    policy: Labels,
    leader_worker_template: Option<Box<Self>>,
}

impl About {
    /// Keeps what `owner_keys` may pick. A reader that does not know them passes `None`, and keeps all that is short.
    pub fn of(meta: &Meta, owner_keys: Option<&[String]>) -> Self {
        let may_name_owner = |(key, value): &(&String, &String)| match owner_keys {
            Some(keys) => keys.contains(key),
            None => value.len() <= LONGEST_VALUE && !key.starts_with("admitd.dev/"),
        };
        let others = meta.labels.iter().chain(&meta.annotations).filter(may_name_owner);
        let mut entries = String::new();
        for (key, value) in meta.annotations.get_key_value(CREATED_BY).into_iter().chain(others) {
            if entries.len() < MOST_KEPT && !value.is_empty() {
                entries += &format!("{key}={}\n", clipped(value, LONGEST_VALUE).replace('\n', " "));
            }
        }
        Self {
            created: meta.creation_timestamp.as_ref().and_then(|time| time.parse().ok()),
            has_controller: meta.controller().is_some(),
            loses_claims: false,
            entries: entries.into(),
        }
    }

    /// The same for a kind that may have a `persistentVolumeClaimRetentionPolicy`.
    pub fn with_claims_of(self, workload: &Object) -> Self {
        let spec: Retention = match workload.spec_text().contains("persistentVolumeClaimRetentionPolicy") {
            true => workload.spec().unwrap_or_default(),
            false => return self,
        };
        let deletes = |retention: &Retention, when| retention.policy.get(when).is_some_and(|action| action == "Delete");
        // A LeaderWorkerSet that is scaled down deletes its workers' StatefulSets.
        let of_group = spec.leader_worker_template.as_deref();
        Self {
            loses_claims: deletes(&spec, "whenScaled")
                || of_group.is_some_and(|group| deletes(group, "whenScaled") || deletes(group, "whenDeleted")),
            ..self
        }
    }

    /// The value of the first of `owner_keys` that the workload has, or else the user who created it.
    pub fn owner(&self, owner_keys: &[String]) -> Option<&str> {
        let value_of = |key: &str| {
            self.entries
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        };
        owner_keys
            .iter()
            .map(String::as_str)
            .chain([CREATED_BY])
            .find_map(value_of)
    }
}
