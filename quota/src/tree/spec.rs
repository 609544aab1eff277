//! What a quota of either kind says, in the one form that is judged.

use std::fmt;
use std::sync::Arc;

use admitd_core::k8s::object::DecodeError;
use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::text::clipped;
use admitd_core::store::{Row, Source, Store};
use jiff::Timestamp;
use jiff::civil::Date;

use super::scope::Scope;
use crate::amount::{Amount, ByMeasure, Measure};
use crate::api::budget::{BudgetStatus, Consumption, Level, MonthlyBudget};
use crate::api::cluster_gpu_quota::{self, Addition, ClusterGpuQuota, ClusterGpuQuotaSpec, IdleRule, QuotaMode};
use crate::api::gpu_quota::{GpuQuota, GpuQuotaSpec};
use crate::api::month::Month;
use crate::priority::Priority;
use crate::requests::settings::GpuSettings;

/// The longest contact that is shown, in bytes.
const MAX_CONTACT: usize = 256;

/// The spec of a GPUQuota or a ClusterGPUQuota. It displays as the quota's kind and name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaSpec {
    pub id: QuotaId,
    pub scope: Scope,
    pub parent: Option<QuotaId>,
    pub is_default: bool,
    /// The guarantee without any bookings.
    pub guaranteed: Amount,
    /// Whether others' preemptible work may run in the unused guarantee.
    pub lends: bool,
    limits: ByMeasure,
    /// The raises and the bookings.
    pub additions: Vec<Addition>,
    pub surge: Amount,
    pub floor: Option<Priority>,
    pub idle: Option<IdleRule>,
    pub budget: MonthlyBudget,
    /// The use against the budget, from the quota's status.
    pub spent: Option<BudgetStatus>,
    /// The name of a TokenBudget.
    pub token_budget: Option<String>,
    pub mode: QuotaMode,
    pub contact: Option<String>,
    /// Why it cannot be read. Then only its scope and its place in the tree are known.
    pub fault: Option<DecodeError>,
    /// The models that the quota limits and the config lacks.
    pub unknown_models: Vec<Arc<str>>,
    /// Whether the limits leave no GPU unlimited: they have one on GPUs, on memory, or on each model.
    limits_all_gpus: bool,
}

/// The table that has the quota's stored object.
pub fn source_of(quota: &QuotaId) -> Source {
    match quota {
        QuotaId::Cluster(_) => Source::of::<ClusterGpuQuota>(),
        QuotaId::Namespaced(_) => Source::of::<GpuQuota>(),
    }
}

/// The stored object of a quota, readable or not.
pub fn row_of<'a>(quota: &QuotaId, store: &'a Store) -> Option<&'a Row> {
    store.table(&source_of(quota))?.row(quota.namespace(), quota.name())
}

impl QuotaSpec {
    pub fn stored(id: &QuotaId, store: &Store, settings: &GpuSettings) -> Option<Self> {
        let row = row_of(id, store)?;
        let spec = match id {
            QuotaId::Cluster(name) => {
                let quota = row.salvaged::<ClusterGpuQuota>()?;
                Self {
                    spent: quota.spent.clone(),
                    ..Self::of_cluster_quota(name, &quota.spec)
                }
            }
            QuotaId::Namespaced(key) => Self::of_gpu_quota(key, &row.salvaged::<GpuQuota>()?.spec),
        };
        let limits = |measure| spec.limits.contains_key(&measure);
        let limits_each_model = settings
            .models
            .iter()
            .all(|model| limits(Measure::Model(model.name.clone())));
        let unknown_model = |measure: &Measure| match measure {
            Measure::Model(name) if settings.model(name).is_none() => Some(name.clone()),
            _ => None,
        };
        Some(Self {
            fault: row.fault().cloned(),
            unknown_models: spec.limits.keys().filter_map(unknown_model).collect(),
            limits_all_gpus: limits(Measure::Gpus)
                || limits(Measure::Memory)
                || (limits_each_model && !settings.models.is_empty()),
            ..spec
        })
    }

    pub fn of_gpu_quota(key: &Key, spec: &GpuQuotaSpec) -> Self {
        let mut limits = ByMeasure::from([(Measure::Gpus, spec.gpu_limit())]);
        limits.extend(spec.vram_limit().map(|bytes| (Measure::Memory, bytes)));
        Self {
            id: QuotaId::Namespaced(key.clone()),
            scope: Scope {
                names: spec.namespace().map(String::from).into_iter().collect(),
                prefixes: Vec::new(),
                selector: spec.selector.clone(),
            },
            limits,
            floor: spec.floor(),
            token_budget: spec.budget().map(String::from),
            parent: None,
            is_default: false,
            guaranteed: Amount::default(),
            lends: true,
            idle: None,
            additions: Vec::new(),
            surge: Amount::default(),
            budget: MonthlyBudget::default(),
            spent: None,
            mode: QuotaMode::Enforce,
            contact: None,
            fault: None,
            unknown_models: Vec::new(),
            limits_all_gpus: false,
        }
    }

    pub fn of_cluster_quota(name: &str, spec: &ClusterGpuQuotaSpec) -> Self {
        let mut scope = Scope {
            selector: spec.namespace_selector.clone(),
            ..Scope::default()
        };
        for pattern in spec
            .namespaces
            .iter()
            .filter_map(|text| cluster_gpu_quota::pattern(text))
        {
            match pattern.prefix() {
                Some(prefix) => scope.prefixes.push(prefix.into()),
                None => scope.names.push(pattern.as_str().into()),
            }
        }
        if spec.default && scope == Scope::default() {
            scope.selector = Some(Selector::default());
        }
        Self {
            id: QuotaId::Cluster(name.into()),
            scope,
            parent: spec
                .parent()
                .filter(|_| !spec.default)
                .map(|name| QuotaId::Cluster(name.into())),
            is_default: spec.default,
            guaranteed: spec.guaranteed.amount(),
            limits: spec.limits.by_measure(),
            idle: spec.idle.as_ref().and_then(|idle| idle.read().ok()),
            lends: spec.lend != Some(false),
            additions: spec.additions().flat_map(|(_, addition)| addition).collect(),
            surge: spec.surge.amount(),
            floor: spec.min_priority.as_deref().and_then(Priority::named),
            budget: spec.budget,
            spent: None,
            token_budget: None,
            mode: spec.mode,
            contact: spec
                .contact
                .as_ref()
                .filter(|text| !text.is_empty())
                .map(|text| clipped(text, MAX_CONTACT)),
            fault: None,
            unknown_models: Vec::new(),
            limits_all_gpus: false,
        }
    }

    pub fn kind(&self) -> &'static str {
        source_of(&self.id).resource.kind
    }

    /// The limits without any raises or bookings.
    pub fn written_limits(&self) -> &ByMeasure {
        &self.limits
    }

    /// The limits, with the raises and bookings that are in force at `time`.
    pub fn limits(&self, time: Timestamp) -> impl Iterator<Item = (&Measure, u64)> {
        self.limits_with(move |addition| addition.period.has(time))
    }

    /// The most that the limits may come to from `now` on.
    pub fn highest_limits(&self, now: Timestamp) -> impl Iterator<Item = (&Measure, u64)> {
        self.limits_with(move |addition| addition.period.current_or_next(now).is_some())
    }

    fn limits_with(&self, is_added: impl Fn(&Addition) -> bool) -> impl Iterator<Item = (&Measure, u64)> {
        let added = self.additions.iter().filter(|addition| is_added(addition));
        let added: Amount = added.map(|addition| addition.amount.clone()).sum();
        let limits = self.limits.iter();
        limits.map(move |(measure, limit)| (measure, limit.saturating_add(added.get(measure))))
    }

    pub fn bookings(&self) -> impl Iterator<Item = &Addition> {
        self.additions.iter().filter(|addition| addition.is_booking())
    }

    /// The guarantee at `time`, with the bookings whose room is kept at `now`.
    pub fn guaranteed_at(&self, time: Timestamp, now: Timestamp) -> Amount {
        let in_force = self
            .bookings()
            .filter(|own| own.hold_from <= Some(now) && own.period.has(time));
        in_force.fold(self.guaranteed.clone(), |sum, booking| sum + &booking.amount)
    }

    /// The first time after `now` at which a raise or a booking changes something, or a month's spending lapses.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let of_additions = self
            .additions
            .iter()
            .flat_map(|own| [own.period.next_change(now), own.hold_from]);
        let of_budget = self.spent.as_ref().map(|spent| spent.month.end());
        of_additions.flatten().chain(of_budget).filter(|time| *time > now).min()
    }

    /// The part of the budget that is spent this month. A default quota knows that only of a `namespace` near the
    /// limit.
    pub fn consumption(&self, namespace: Option<&str>, now: Timestamp) -> Consumption {
        let Some(spent) = self.spent.as_ref().filter(|spent| spent.month == Month::at(now)) else {
            return Consumption::default();
        };
        let Some(namespace) = namespace.filter(|_| self.is_default) else {
            return spent.consumption;
        };
        let own = spent.near_limit.iter().find(|own| own.namespace == namespace);
        own.map(|own| own.consumption).unwrap_or_default()
    }

    /// The day of this month on which the budget runs out at the present rate.
    pub fn budget_runs_out_on(&self, now: Timestamp) -> Option<Date> {
        self.spent
            .as_ref()
            .filter(|spent| spent.month == Month::at(now))?
            .runs_out_on
    }

    pub fn is_spent(&self, namespace: Option<&str>, now: Timestamp) -> bool {
        self.budget.level(self.consumption(namespace, now)) == Level::Spent
    }

    /// The reason why the budget could never be spent, and what to do about that.
    pub fn why_unmetered(&self, gpu_settings: &GpuSettings) -> Option<&'static str> {
        if !self.budget.is_empty() && !gpu_settings.counts_pods {
            Some(r#"Pods are not counted; set policies.gpu-quota.workloads to ["*"]"#)
        } else if self.budget.cost.is_some() && !gpu_settings.models.iter().any(|model| model.has_price) {
            Some("no model has a price; set hourlyCost in policies.gpu-quota.models")
        } else {
            None
        }
    }

    /// The room above the limit for `measure` that a rollout of `pod` may use.
    pub fn surge_for(&self, measure: &Measure, pod: &Amount) -> u64 {
        let for_each_gpu = match measure {
            Measure::Gpus => 0,
            Measure::Memory => pod.divided_by(pod.gpus()).bytes(),
            Measure::Model(_) => 1,
        };
        self.surge
            .get(measure)
            .saturating_add(self.surge.gpus().saturating_mul(for_each_gpu))
    }

    /// The name of the field that has the limit for `measure`.
    pub fn field(&self, measure: &Measure) -> String {
        match measure {
            Measure::Gpus if !self.id.is_cluster() => "gpuCount".into(),
            Measure::Memory if !self.id.is_cluster() => "vramBytes".into(),
            _ => format!("limits.{measure}"),
        }
    }

    /// Whether default quotas give way to this one in `namespace`. Otherwise a trial in warn mode, a mere budget, or a
    /// GPUQuota that a tenant has made in their own namespace would lift the only cap.
    pub fn replaces_default_in(&self, namespace: &str) -> bool {
        self.caps_gpus() && self.id.namespace() != namespace
    }

    fn caps_gpus(&self) -> bool {
        self.mode == QuotaMode::Enforce && self.limits_all_gpus
    }

    /// Whether the two cover the same namespaces, and have the same parent and guarantee.
    pub fn has_place_of(&self, other: &Self) -> bool {
        self.scope == other.scope
            && self.parent == other.parent
            && self.is_default == other.is_default
            && self.guaranteed == other.guaranteed
            && self.caps_gpus() == other.caps_gpus()
    }
}

impl fmt::Display for QuotaSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.id)
    }
}
