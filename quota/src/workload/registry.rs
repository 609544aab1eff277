//! The kinds that one config counts.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use admitd_core::k8s::core::PODS;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Namespace, Source};

use super::kind::{Role, WorkloadKind};
use super::kinds::kserve::{isvc, llmisvc};
use super::kinds::row::KindRow;
use super::kinds::table::{CRON_JOBS, DEPLOYMENTS, ROLLOUTS, TRAIN_JOBS, counted_rows};
use super::kinds::templated::{Kept, Related, TemplatedKind};
use super::kinds::{llmkube, pod, resource_claim, train_job};
use super::owner_reference::{CLAIM_KIND, OwnerKind, POD_KIND};
use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::api::gpu_quota::GpuQuota;
use crate::requests::device_class::DeviceClass;
use crate::requests::limit_range::LimitRange;
use crate::requests::node;
use crate::requests::settings::GpuSettings;

/// How workloads are charged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CountedKinds {
    pub kinds: Vec<&'static WorkloadKind>,
    pub gpu_settings: GpuSettings,
    /// The table of Nodes, where Pods count or the config has models.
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
        // A kind that the user has described takes the place of its row.
        let is_custom = |row: &KindRow| custom.iter().any(|kind| kind.resource.name() == row.resource.name());
        let rows = counted_rows().filter(|row| built_in.contains(&row.resource.to_string()) && !is_custom(row));
        let mut declared: Vec<_> = rows.map(TemplatedKind::from).collect();
        let rows = declared.len();
        declared.extend(custom);

        let service_resources = services.iter().map(|kind| kind.source.resource);
        let resources = service_resources.chain(declared.iter().map(|kind| kind.resource));
        let mut owners: Vec<OwnerKind> = resources.map(OwnerKind::new).collect();
        if gpu_settings.counts_pods {
            owners.push(OwnerKind::new(&PODS));
        }

        let mut made: Vec<WorkloadKind> = Vec::new();
        for (index, kind) in declared.iter().enumerate() {
            let is_row_of = |resource: Resource| index < rows && *kind.resource == resource;
            let deployments = made
                .iter()
                .map(|kind| kind.source)
                .find(|source| *source.resource == DEPLOYMENTS);
            let related = Related {
                owners: owners.clone(),
                cron_jobs: OwnerKind::new(&CRON_JOBS),
                deployments: deployments.filter(|_| is_row_of(ROLLOUTS)),
            };
            made.push(match kind.reader {
                Some(row) if is_row_of(TRAIN_JOBS) => train_job::kind(row, &owners),
                _ => kind.build(&gpu_settings, related),
            });
        }
        if gpu_settings.counts_pods {
            let with_leaders = declared
                .iter()
                .filter(|kind| kind.kept != Kept::WithGpus && kind.reader.is_some());
            let leaders = with_leaders.map(|kind| OwnerKind::new(kind.resource)).collect();
            made.push(pod::kind(&gpu_settings, &owners, leaders));
            made.push(resource_claim::kind());
        }
        let mut kinds = services;
        kinds.extend(made.leak().iter());
        Self {
            kinds,
            nodes: (gpu_settings.counts_pods || !gpu_settings.models.is_empty()).then(|| node::source(&gpu_settings)),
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
        [self.workload_sources(), self.hardware_sources()].concat()
    }

    /// The tables that turn requests into GPUs. Only administrators and kubelets write them.
    fn hardware_sources(&self) -> Vec<Source> {
        let mut sources: Vec<_> = self.nodes.into_iter().collect();
        if self.counts_pods() {
            sources.extend([Source::of::<DeviceClass>(), Source::of::<LimitRange>()]);
        }
        sources
    }

    /// The tables of the quotas and the workloads, on which the replicas must agree before they grant room.
    pub fn workload_sources(&self) -> Vec<Source> {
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
    let rows = counted_rows().map(|row| row.resource.to_string());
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
    let row = counted_rows().find(|row| row.resource.to_string() == kind);
    service
        .map(|service| service.owns)
        .or(row.map(|row| row.owns))
        .unwrap_or_default()
}
