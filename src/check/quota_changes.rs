//! What a change does to the quotas, for `--base`.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::text::listed;
use admitd_core::store::Reader;
use admitd_quota::amount::{ByMeasure, Measure};
use admitd_quota::tree::spec::source_of;
use admitd_webhooks::view::View;

use super::report::{GpuChange, QuotaChange};
use crate::manifest::{Fault, Place};

/// Each quota's use and its limits, at one time.
pub struct Quotas {
    figures: BTreeMap<QuotaId, (ByMeasure, ByMeasure)>,
    /// Each quota with limits, with each of the manifests' namespaces that it covers.
    capped: BTreeSet<(QuotaId, String)>,
}

impl Quotas {
    pub fn of(view: &View, namespaces: &BTreeSet<String>) -> Self {
        let summaries = view.usage_view().into_iter().flat_map(|view| view.summaries());
        let mut capped = BTreeSet::new();
        for (usage, namespace) in view
            .usage()
            .into_iter()
            .flat_map(|usage| namespaces.iter().map(move |name| (usage, name)))
        {
            let covering = usage
                .covering(namespace, Reader::as_is(view.store()))
                .unwrap_or_default();
            let limiting = covering
                .into_iter()
                .filter(|quota| !quota.spec.written_limits().is_empty());
            capped.extend(limiting.map(|quota| (quota.spec.id.clone(), namespace.clone())));
        }
        Self {
            figures: summaries.map(|own| (own.id, (own.used, own.limits))).collect(),
            capped,
        }
    }

    fn used(&self, quota: &QuotaId, measure: &Measure) -> Option<u64> {
        self.figures
            .get(quota)
            .map(|(used, _)| used.get(measure).copied().unwrap_or(0))
    }

    fn limit(&self, quota: &QuotaId, measure: &Measure) -> Option<u64> {
        self.figures.get(quota)?.1.get(measure).copied()
    }

    fn limited(&self, quota: &QuotaId) -> impl Iterator<Item = &Measure> {
        self.figures
            .get(quota)
            .into_iter()
            .flat_map(|(_, limits)| limits.keys())
    }

    pub fn changes_to(&self, after: &Self) -> Vec<QuotaChange> {
        let quotas: BTreeSet<&QuotaId> = self.figures.keys().chain(after.figures.keys()).collect();
        let of_quota = |quota: &QuotaId| {
            let change = |measure: &Measure| GpuChange {
                gpus_before: self.used(quota, measure),
                gpus_after: after.used(quota, measure),
                limit: after.limit(quota, measure),
                limit_before: self
                    .limit(quota, measure)
                    .filter(|before| Some(*before) != after.limit(quota, measure)),
            };
            let of_model = |measure: &Measure| match measure {
                Measure::Model(name) => Some((name.to_string(), change(measure))),
                _ => None,
            };
            QuotaChange {
                quota: quota.to_string(),
                gpus: change(&Measure::Gpus),
                models: self
                    .limited(quota)
                    .chain(after.limited(quota))
                    .filter_map(of_model)
                    .collect(),
            }
        };
        quotas.into_iter().map(of_quota).collect()
    }

    /// A warning for each quota that has lost a limit in `after`, or is gone with its limits.
    pub fn caps_lifted_in(&self, after: &Self) -> Vec<Fault> {
        let warning = |quota: &QuotaId| {
            let lifted: Vec<_> = self
                .limited(quota)
                .filter(|measure| after.limit(quota, measure).is_none())
                .collect();
            let what = if after.figures.contains_key(quota) {
                "its"
            } else {
                "it, and with it its"
            };
            (!lifted.is_empty()).then(|| Fault {
                place: Place::whole(format!("{} {quota}", source_of(quota).resource.kind)),
                cause: format!("the change deletes {what} cap on {}", listed(lifted)),
            })
        };
        self.figures.keys().filter_map(warning).collect()
    }

    /// A warning for each namespace that leaves a quota which keeps its limits.
    pub fn namespaces_freed_in(&self, after: &Self) -> Vec<Fault> {
        let left = self.capped.difference(&after.capped);
        left.filter(|(quota, _)| after.limited(quota).next().is_some())
            .map(|(quota, namespace)| Fault {
                place: Place::whole(format!("{} {quota}", source_of(quota).resource.kind)),
                cause: format!("the change takes the namespace {namespace} out from under its cap"),
            })
            .collect()
    }
}
