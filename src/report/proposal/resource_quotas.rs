//! The GPUs that ResourceQuotas allow each namespace.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::listed;
use admitd_core::store::{Projection, Source};
use admitd_quota::usage::UsageView;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::count::Count;

/// The end of the key that limits the devices of a DRA class.
const DEVICES_OF_CLASS: &str = ".deviceclass.resource.k8s.io/devices";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ResourceQuota {
    hard: BTreeMap<String, Count>,
    scopes: Vec<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

impl Projection for ResourceQuota {
    const RESOURCE: Resource = Resource::built_in("", "resourcequotas", "ResourceQuota");

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }
}

/// By namespace: the limit, and where it comes from. The tightest ResourceQuota counts for each kind of GPU, and the
/// kinds are added up. One with scopes limits only some Pods, and so says nothing of the namespace.
pub(super) fn limits(view: UsageView) -> BTreeMap<String, (u64, String)> {
    let hardware = view.usage.hardware();
    let is_of_gpus = |key: &str| {
        key.strip_prefix("requests.")
            .is_some_and(|resource| hardware.is_gpu(resource))
            || key
                .strip_suffix(DEVICES_OF_CLASS)
                .is_some_and(|class| hardware.is_gpu_class(class))
    };
    let mut tightest: BTreeMap<String, BTreeMap<&str, (u64, String)>> = BTreeMap::new();
    for (key, row) in view
        .store
        .table(&Source::of::<ResourceQuota>())
        .iter()
        .flat_map(|table| table.rows())
    {
        let quota = row
            .data::<ResourceQuota>()
            .filter(|quota| quota.scopes.is_empty() && quota.scope_selector.is_none());
        for (resource, hard) in quota
            .iter()
            .flat_map(|quota| &quota.hard)
            .filter(|(resource, _)| is_of_gpus(resource))
        {
            let own = (hard.0, key.name.clone());
            let least = tightest
                .entry(key.namespace.clone())
                .or_default()
                .entry(resource)
                .or_insert(own.clone());
            *least = own.min(least.clone());
        }
    }
    let add_up = |(namespace, by_resource): (String, BTreeMap<&str, (u64, String)>)| {
        let names: BTreeSet<&String> = by_resource.values().map(|(_, name)| name).collect();
        let source = format!("{} of the ResourceQuota {}", listed(by_resource.keys()), listed(names));
        let limit = by_resource.values().map(|(hard, _)| *hard).fold(0, u64::saturating_add);
        (namespace, (limit, source))
    };
    tightest.into_iter().map(add_up).collect()
}
