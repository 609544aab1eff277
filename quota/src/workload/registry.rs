//! The kinds that one config counts.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::object::Meta;
use admitd_core::store::{Namespace, Source};

use super::kind::{CLAIM_KIND, POD_KIND, Role, WorkloadKind};
use super::kinds::kserve::{isvc, llmisvc};
use super::kinds::table::KindRow;
use super::kinds::templated::{Kept, TemplatedKind};
use super::kinds::{llmkube, pod, resource_claim};
use super::owner_reference::OwnerKind;
use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::api::gpu_quota::GpuQuota;
use crate::requests::node;
use crate::requests::settings::GpuSettings;

/// How workloads are charged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountedKinds {
    pub kinds: Vec<&'static WorkloadKind>,
    pub gpu_settings: GpuSettings,
    /// The Nodes, by their models. Only where Pods count.
    pub nodes: Option<Source>,
}

impl CountedKinds {
    /// Counts the `built_in` kinds and the user's `custom` ones; Pods and claims too if `gpu_settings` say so.
    ///
    /// The result is never freed, as sources are copied about. So call this once for each distinct config.
    pub fn assemble(built_in: &BTreeSet<String>, custom: Vec<TemplatedKind>, gpu_settings: GpuSettings) -> Self {
        let services: Vec<_> = service_kinds()
            .iter()
            .filter(|kind| built_in.contains(kind.name))
            .collect();
        let rows = KindRow::counted().filter(|row| built_in.contains(&row.resource.to_string()));
        let declared: Vec<_> = rows.map(TemplatedKind::from).chain(custom).collect();
        let service_resources = services.iter().map(|kind| kind.source.resource);
        let resources = service_resources.chain(declared.iter().map(|kind| kind.resource));
        let mut owners: Vec<OwnerKind> = resources.map(OwnerKind::new).collect();
        if gpu_settings.counts_pods {
            owners.push(OwnerKind::new(&PODS));
        }

        let mut made: Vec<WorkloadKind> = declared.iter().map(|kind| kind.build(&gpu_settings, &owners)).collect();
        if gpu_settings.counts_pods {
            let with_leaders = declared.iter().filter(|kind| kind.kept != Kept::WithGpus);
            let leaders = with_leaders.map(|kind| OwnerKind::new(kind.resource)).collect();
            made.push(pod::kind(&gpu_settings, &owners, leaders));
            made.push(resource_claim::kind(&gpu_settings, &owners));
        }
        let mut kinds = services;
        kinds.extend(made.leak().iter());
        Self {
            kinds,
            nodes: gpu_settings.counts_pods.then(|| node::source(&gpu_settings)),
            gpu_settings,
        }
    }

    /// The kinds that count.
    pub fn kinds(&self) -> &[&'static WorkloadKind] {
        &self.kinds
    }

    /// Whether Pods, and with them ResourceClaims, are among the counted kinds.
    pub fn counts_pods(&self) -> bool {
        self.gpu_settings.counts_pods
    }

    /// The counted kind of this name.
    pub fn kind(&self, name: &str) -> Option<&'static WorkloadKind> {
        self.kinds.iter().copied().find(|kind| kind.name == name)
    }

    /// Whether the controller of an object is of a counted kind.
    pub fn has_counted_owner(&self, meta: &Meta) -> bool {
        let mut owning = self
            .kinds
            .iter()
            .filter(|kind| !matches!(kind.role, Role::ResourceClaim));
        meta.controller()
            .is_some_and(|owner| owning.any(|kind| owner.is_a(kind.source.resource)))
    }

    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        let mut sources = vec![
            Source::of::<Namespace>(),
            Source::of::<GpuQuota>(),
            Source::of::<ClusterGpuQuota>(),
        ];
        for source in self.kinds.iter().flat_map(|kind| kind.sources()) {
            if !sources.contains(&source) {
                sources.push(source);
            }
        }
        sources
    }
}

/// The three kinds of model service, which need code of their own. Nothing else lists them.
pub fn service_kinds() -> &'static [WorkloadKind] {
    static SERVICES: LazyLock<[WorkloadKind; 3]> = LazyLock::new(|| [llmkube::kind(), isvc::kind(), llmisvc::kind()]);
    &*SERVICES
}

/// The entry of the setting `workloads` that stands for Pods and every other kind.
pub const EVERY_KIND: &str = "*";

/// The names that the setting `workloads` can have, the user's own kinds aside.
pub fn kind_names() -> Vec<String> {
    let services = service_kinds().iter().map(|kind| kind.name.into());
    let rows = KindRow::counted().map(|row| row.resource.to_string());
    services
        .chain(rows)
        .chain([POD_KIND.into(), CLAIM_KIND.into()])
        .collect()
}

/// Whether the setting `workloads` has `kind`.
pub fn names(workloads: &[String], kind: &str) -> bool {
    workloads.iter().any(|name| name == kind || name == EVERY_KIND)
}

pub fn counts_pods(workloads: &[String]) -> bool {
    names(workloads, POD_KIND)
}

/// The built-in kinds that count. With Pods, a kind brings in all that it owns, or those would be charged beside it.
pub fn counted(workloads: &[String]) -> BTreeSet<String> {
    let mut counted = BTreeSet::new();
    let mut named = kind_names();
    named.retain(|kind| names(workloads, kind));
    while let Some(kind) = named.pop() {
        if counts_pods(workloads) && !counted.contains(&kind) {
            named.extend(owned_by(&kind).iter().map(|owned| owned.to_string()));
        }
        counted.insert(kind);
    }
    counted
}

fn owned_by(kind: &str) -> &'static [&'static str] {
    let service = service_kinds().iter().find(|service| service.name == kind);
    let row = KindRow::counted().find(|row| row.resource.to_string() == kind);
    service
        .map(|service| service.owns)
        .or(row.map(|row| row.owns))
        .unwrap_or_default()
}
