//! What the writes in flight hold.

use std::collections::BTreeMap;

use super::charge::Charge;
use super::gpu_quota::Quota;
use super::usage::Usage;
use crate::view::Reader;

/// The largest charge that a write in flight may give each workload: by namespace, kind and name.
#[derive(Debug, Default)]
pub struct Reservations(BTreeMap<String, BTreeMap<(String, String), Charge>>);

impl Reservations {
    pub(super) fn add(&mut self, namespace: &str, kind: &str, name: &str, charge: Charge) {
        let workloads = self.0.entry(namespace.into()).or_default();
        let largest = workloads.entry((kind.into(), name.into())).or_default();
        *largest = largest.at_least(charge);
    }

    /// What they add to the usage of `quota`. `skip` picks workloads to leave out, by namespace, kind and name.
    #[doc(hidden)]
    pub fn under(&self, quota: &Quota, usage: &Usage, read: Reader, skip: impl Fn(&str, &str, &str) -> bool) -> Charge {
        let mut reserved = Charge::default();
        for (namespace, workloads) in &self.0 {
            if quota.covers(namespace, read) != Ok(true) {
                continue;
            }
            for ((kind, name), charge) in workloads {
                if !skip(namespace, kind, name) {
                    reserved = reserved + charge.beyond(usage.charge(kind, namespace, name));
                }
            }
        }
        reserved
    }
}
