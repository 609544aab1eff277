//! The parts of release 0.1's interface that admitd itself no longer uses, on top of what it does.

use crate::context::Context;
use crate::gpu::kinds::{self, Assessor};
use crate::gpu::llmkube::Service;
use crate::gpu::settings::DEFAULT_PRESET_PREFIX;
use crate::gpu::{Charge, ChargeSettings, Demand, Isvc, Kind, LlmService, Quota, Tariff, Usage, builtin_kinds, kserve};
use crate::object::DecodeError;
use crate::policies::gpu_quota::GpuQuota;
use crate::quota::affected::AffectedWorkload;
use crate::quota::{Change, Reservations};
use crate::resource::Key;
use crate::store::{Feed, Projection, Reader, Source, Store, Undecided};
use crate::view::{Contents, View, ViewSpec};
use crate::violation::Violation;

impl Kind {
    /// Its objects.
    pub fn source(self) -> Source {
        self.row().source
    }

    /// The objects that its workloads refer to. Its own are indexed by their names.
    pub fn references(self) -> Vec<Source> {
        self.row().references.iter().map(|reference| reference.source).collect()
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.row().name == name)
    }
}

impl Tariff {
    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        ChargeSettings::from(self).sources()
    }
}

impl From<&Tariff> for ChargeSettings {
    fn from(tariff: &Tariff) -> Self {
        let kinds = Kind::ALL.into_iter().filter(|kind| tariff.workloads.contains(kind));
        Self {
            kinds: kinds.map(Kind::row).collect(),
            vram_per_device_gib: tariff.vram_per_device_gib,
            gpu_resource_names: tariff.gpu_resource_names.clone(),
            kserve_namespace: Some(tariff.kserve_namespace.clone()).filter(|name| !name.is_empty()),
            knative_by_default: tariff.serverless_by_default,
            kserve_preset_prefix: DEFAULT_PRESET_PREFIX.into(),
        }
    }
}

impl From<&ChargeSettings> for Tariff {
    fn from(settings: &ChargeSettings) -> Self {
        Self {
            workloads: settings.kinds.iter().filter_map(|kind| kind.released()).collect(),
            vram_per_device_gib: settings.vram_per_device_gib,
            gpu_resource_names: settings.gpu_resource_names.clone(),
            kserve_namespace: settings.kserve_namespace.clone().unwrap_or_default(),
            serverless_by_default: settings.knative_by_default,
        }
    }
}

impl GpuQuota {
    /// How these settings charge workloads.
    pub fn tariff(&self) -> Tariff {
        Tariff::from(&self.charge_settings())
    }
}

impl Contents {
    /// Also holds `sources`, and charges by `tariff` if one is given.
    pub fn extend(&mut self, sources: impl IntoIterator<Item = Source>, tariff: Option<Tariff>) {
        let mut spec = ViewSpec::from(&*self);
        spec.extend(sources, tariff.as_ref().map(ChargeSettings::from));
        self.sources = spec.sources;
        self.tariff = tariff.or(self.tariff.take());
    }
}

impl From<&Contents> for ViewSpec {
    fn from(contents: &Contents) -> Self {
        Self { sources: contents.sources.clone(), charges: contents.tariff.as_ref().map(ChargeSettings::from) }
    }
}

impl From<&ViewSpec> for Contents {
    fn from(spec: &ViewSpec) -> Self {
        Self { sources: spec.sources.clone(), tariff: spec.charges.as_ref().map(Tariff::from) }
    }
}

impl View {
    /// An empty view, to be filled from files.
    pub fn offline(contents: &Contents) -> Self {
        Self::for_files(&contents.into())
    }

    /// Changes what the view holds. Tables that stay keep their rows.
    pub fn configure(&mut self, contents: &Contents, feed: impl Fn(&Source) -> Feed) {
        self.declare(&contents.into(), feed);
    }
}

impl Usage {
    /// Adds up all that `store` holds.
    pub fn of(store: &Store, tariff: Tariff) -> Self {
        let usage = Self::new(store, ChargeSettings::from(&tariff));
        usage.tariff.get_or_init(|| tariff);
        usage
    }

    /// How it charges.
    pub fn tariff(&self) -> &Tariff {
        self.tariff.get_or_init(|| self.settings().into())
    }

    /// What one workload uses.
    pub fn of_workload(&self, kind: Kind, namespace: &str, name: &str) -> Charge {
        self.charge(&kind.row().name, namespace, name)
    }

    /// Every workload that uses some of a quota. This scans, so it is for reports.
    pub fn consumers(&self, quota: &Key) -> Vec<(Kind, Key, Charge)> {
        let workloads = self.workloads_under(quota).into_iter();
        workloads.filter_map(|(kind, key, charge)| Some((Kind::named(kind)?, key, charge))).collect()
    }
}

/// Something that runs on GPUs.
pub trait Workload: Projection + PartialEq {
    /// Its kind.
    const KIND: Kind;

    /// What it asks for in `namespace`, given the objects that it refers to.
    fn demand(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Demand, Undecided>;
}

macro_rules! workload {
    ($projection:ty, $kind:expr) => {
        impl Workload for $projection {
            const KIND: Kind = $kind;

            fn demand(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Demand, Undecided> {
                let assessor = Assessor { namespace, settings: &tariff.into(), read };
                Ok(kinds::Workload::assess(self, assessor)?.demand)
            }
        }
    };
}

workload!(Service, Kind::LlmKube);
workload!(Isvc, Kind::Isvc);
workload!(LlmService, Kind::Llm);

impl Isvc {
    /// Whether a deployment mode leaves scaling to Knative.
    pub fn is_serverless(mode: &str) -> bool {
        kserve::is_knative(mode) == Some(true)
    }
}

/// A workload before and after a change.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Affected {
    pub kind: Kind,
    pub name: String,
    pub old: Demand,
    pub new: Demand,
}

impl Affected {
    /// Whether its GPUs or its VRAM rise.
    pub fn grows(&self) -> bool {
        self.assessed().grows()
    }

    /// Whether no quota could object to its new demand, whatever it says.
    pub fn only_shrinks(&self) -> bool {
        self.assessed().is_harmless()
    }

    fn assessed(&self) -> AffectedWorkload {
        let Self { kind, name, old, new } = self.clone();
        AffectedWorkload { kind: kind.row(), name, old: old.into(), new: new.into() }
    }
}

impl Change {
    /// Reads a request. `None` means that no charge can rise by it.
    pub fn read(cx: &Context, defer_to_kueue: bool) -> Result<Option<Self>, DecodeError> {
        Self::of(cx.written(), builtin_kinds(), defer_to_kueue)
    }

    /// The workloads that it affects. All are in its own namespace. `read` reads `_store`.
    pub fn affected(&self, _store: &Store, tariff: &Tariff, read: Reader) -> Result<Vec<Affected>, Undecided> {
        let released = |AffectedWorkload { kind, name, old, new }| {
            Some(Affected { kind: kind.released()?, name, old: old.demand, new: new.demand })
        };
        Ok(self.affected_workloads(&tariff.into(), read)?.into_iter().filter_map(released).collect())
    }
}

impl Reservations {
    /// What they add to the usage of `quota`, leaving out the workloads for which `skip` holds.
    pub fn beyond_usage(
        &self,
        quota: &Quota,
        usage: &Usage,
        read: Reader,
        skip: impl Fn(&str, Kind, &str) -> bool,
    ) -> Charge {
        let skip =
            |namespace: &str, kind: &str, name: &str| Kind::named(kind).is_some_and(|kind| skip(namespace, kind, name));
        self.under(quota, usage, read, skip)
    }
}

/// Every way in which `change` breaks one of `quotas`, which cover its namespace.
pub fn judge(
    change: &Change,
    affected: &[Affected],
    quotas: &[(Key, &Quota)],
    usage: &Usage,
    reservations: &Reservations,
    read: Reader,
) -> Result<Vec<Violation>, Undecided> {
    let affected: Vec<_> = affected.iter().map(Affected::assessed).collect();
    crate::quota::judge::violations(change, &affected, quotas, usage, reservations, read)
}
