//! The functions of release 0.1 that speak of a `Kind`, a `Tariff` or `Contents`.

use jiff::Timestamp;

use crate::admission::review::Operation;
use crate::k8s::object::DecodeError;
use crate::k8s::resource::Key;
use crate::policy::Context;
use crate::policy::builtin::kserve::charge::common::is_knative;
use crate::policy::builtin::kserve::charge::isvc::Isvc;
use crate::policy::builtin::kserve::charge::llmisvc::LlmService;
use crate::policy::builtin::llmkube::service::Service;
use crate::policy::builtin::quota::gpu_quota::GpuQuota;
use crate::quota::affected::AffectedWorkload;
use crate::quota::amount::Amount;
use crate::quota::charge::{Charge, Total};
use crate::quota::first_release::Demand;
use crate::quota::gpu_quota::Quota;
use crate::quota::kind::{self, Assessor};
use crate::quota::settings::ChargeSettings;
use crate::quota::sums::Sum;
use crate::quota::usage::Usage;
use crate::quota::view::ViewSpec;
use crate::quota::{Affected, Change, Reservations};
use crate::view::contents::{Kind, Tariff};
use crate::view::{Contents, Feed, Projection, Reader, Source, Store, Undecided, View};

impl Kind {
    /// Its objects.
    pub fn source(self) -> Source {
        self.row().source
    }

    /// The objects that its workloads refer to. Its own are indexed by their names.
    pub fn references(self) -> Vec<Source> {
        self.row().references.iter().map(|reference| reference.source).collect()
    }
}

impl Tariff {
    /// Everything that usage depends on.
    pub fn sources(&self) -> Vec<Source> {
        ChargeSettings::from(self).sources()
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
        Self {
            sources: contents.sources.clone(),
            charges: contents.tariff.as_ref().map(ChargeSettings::from),
        }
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
        let usage = Self::new(store, ChargeSettings::from(&tariff), Timestamp::UNIX_EPOCH);
        usage.tariff.get_or_init(|| tariff);
        usage
    }

    /// How it charges.
    pub fn tariff(&self) -> &Tariff {
        self.tariff.get_or_init(|| self.settings().into())
    }

    /// What the namespaces of a quota use together.
    pub fn of_quota(&self, quota: &Key) -> Total {
        let used = self.tree().node(quota).map(|node| Charge::from(&node.total[Sum::Used]));
        used.map(Total::from).unwrap_or_default()
    }

    /// What one workload uses.
    pub fn of_workload(&self, kind: Kind, namespace: &str, name: &str) -> Charge {
        self.charge(kind.name(), namespace, name).into()
    }

    /// Every workload that uses some of a quota. This scans, so it is for reports.
    pub fn consumers(&self, quota: &Key) -> Vec<(Kind, Key, Charge)> {
        let workloads = self.workloads_under(quota).into_iter();
        workloads
            .filter_map(|(kind, key, charge)| Some((Kind::named(kind)?, key, charge)))
            .collect()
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
                let assessor = Assessor {
                    namespace,
                    rates: &ChargeSettings::from(tariff).rates,
                    read,
                };
                Ok(kind::Workload::assess(self, assessor)?.into())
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
        is_knative(mode) == Some(true)
    }
}

impl Change {
    /// Reads a request. `None` means that no charge can rise by it.
    pub fn read(cx: &Context, defer_to_kueue: bool) -> Result<Option<Self>, DecodeError> {
        if cx.request.operation == Operation::Delete {
            return Ok(None);
        }
        Self::of(cx.written(), &Kind::ALL.map(Kind::row), defer_to_kueue)
    }

    /// The workloads that it affects. All are in its own namespace. `read` reads `_store`.
    pub fn affected(&self, _store: &Store, tariff: &Tariff, read: Reader) -> Result<Vec<Affected>, Undecided> {
        let released = |AffectedWorkload {
                            kind, name, old, new, ..
                        }| {
            Some(Affected {
                kind: Kind::named(kind)?,
                name,
                old: old.into(),
                new: new.into(),
            })
        };
        Ok(self
            .affected_workloads(&ChargeSettings::from(tariff).rates, read)?
            .into_iter()
            .filter_map(released)
            .collect())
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
        let by_namespace = self.used(usage, skip).into_iter();
        let covered = by_namespace.filter(|(namespace, _)| quota.covers(namespace, read) == Ok(true));
        let sum: Amount = covered.map(|(_, amount)| amount).sum();
        Charge::from(&sum)
    }
}
