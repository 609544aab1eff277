//! Telling two versions of one record from the records of two clusters, which have the same name too.

use std::sync::Arc;

use admitd_quota::api::gpu_usage::GpuUsage;
use jiff::Timestamp;

/// A record as it was read.
pub(super) struct Version {
    /// The NAME of `--state NAME=PATH`.
    pub given_name: Option<Arc<str>>,
    pub is_live: bool,
    /// The object's `metadata.uid`, if it has one.
    pub uid: Option<Box<str>>,
    pub created: Option<Timestamp>,
    /// The record's `cluster` and `clusterUid`, if it names its cluster.
    pub cluster: Option<(Box<str>, Box<str>)>,
    pub through: Timestamp,
    /// The record as JSON, which takes half the memory of a [`GpuUsage`].
    pub json: Box<str>,
}

impl Version {
    pub fn record(&self) -> serde_json::Result<GpuUsage> {
        serde_json::from_str(&self.json)
    }

    /// Whether `other`, which has the same month and namespace, is the same record. `None` if that cannot be told.
    pub fn is_same_record(&self, other: &Self) -> Option<bool> {
        let same_name = both_same(&self.given_name, &other.given_name);
        let same_object = both_same(&self.uid, &other.uid);
        if same_name == Some(false) && same_object == Some(true) {
            return None;
        }
        if same_name.is_some() {
            return same_name;
        }
        if same_object == Some(true) || (self.is_live && other.is_live) {
            return same_object;
        }
        let may_be_restored = self.may_be_restored_from(other) || other.may_be_restored_from(self);
        let [uid, other_uid] =
            [self, other].map(|own| own.cluster.as_ref().map(|(_, uid)| uid).filter(|uid| !uid.is_empty()));
        let has_same_uid = both_same(&uid, &other_uid) == Some(true);
        match both_same(&self.cluster, &other.cluster) {
            // A cluster that was restored and renamed looks like a clone of it.
            Some(false) if has_same_uid && may_be_restored => None,
            Some(false) => Some(false),
            None if self.given_name != other.given_name => Some(false),
            _ if same_object.is_none() => Some(true),
            Some(true) if may_be_restored => Some(true),
            _ => None,
        }
    }

    /// A backup that is restored becomes another object, which keeps its cluster.
    fn may_be_restored_from(&self, backup: &Self) -> bool {
        self.created.is_none_or(|created| created >= backup.through)
    }
}

/// `None` unless both are known.
fn both_same<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> Option<bool> {
    Some(one.as_ref()? == other.as_ref()?)
}
