//! The quotas and labels under which a namespace's GPU time is recorded.

use admitd_core::store::{Namespace, Reader};

use super::Billing;
use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::api::gpu_usage::Tags;
use crate::api::month::Second;
use crate::usage::UsageView;

/// Tenants may be able to create any number of GPUQuotas. ClusterGPUQuotas come first, and are all kept.
const MAX_QUOTAS: usize = 32;
/// The time for which a ClusterGPUQuota is new, since its namespaces may get their labels after it is made.
const NEW_FOR: Second = 3600;

/// The tags of a namespace now. `None` if it is not in the view.
pub(super) fn of(namespace: &str, UsageView { usage, store }: UsageView, billing: &Billing) -> Option<Tags> {
    let Namespace { labels, .. } = Reader::as_is(store).get("", namespace).ok()??;
    let coverage = usage.coverage(namespace, store);
    let numbered = coverage.quotas.iter().enumerate();
    let kept = numbered.filter(|(index, quota)| *index < MAX_QUOTAS || quota.namespace() != namespace);
    let label = |key: &String| Some((key.clone(), labels.get(key)?.clone()));
    Some(Tags {
        quotas: kept.map(|(_, quota)| quota.to_string()).collect(),
        labels: billing.labels.iter().filter_map(label).collect(),
    })
}

/// Whether the namespace is under a quota that would preempt, and that its tenant cannot have made.
pub(super) fn can_be_preempted(namespace: &str, UsageView { usage, store }: UsageView) -> bool {
    let coverage = usage.coverage(namespace, store);
    let mut from_outside = coverage.quotas.iter().filter(|id| id.namespace() != namespace);
    from_outside.any(|id| usage.tree().quota(id).is_some_and(|quota| quota.enforces()))
}

/// The part of `tags` that also goes for the time that is counted up to `through`: the labels, and the new
/// ClusterGPUQuotas. A namespace that moves under an old quota does not bring its past along.
pub(super) fn for_past(tags: &Tags, through: Second, view: UsageView) -> Tags {
    let created = |name: &str| {
        Reader::as_is(view.store)
            .get::<ClusterGpuQuota>("", name)
            .ok()??
            .created
    };
    let is_new = |name: &&String| created(name).is_some_and(|created| created.as_second() + NEW_FOR >= through);
    Tags {
        quotas: tags.quotas.iter().filter(is_new).cloned().collect(),
        labels: tags.labels.clone(),
    }
}
