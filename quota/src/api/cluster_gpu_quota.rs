//! ClusterGPUQuotas. These types also generate the CRD.

mod additions;
mod idle;

use std::collections::BTreeMap;

use admitd_core::k8s::json::child_path;
use admitd_core::k8s::names::{Pattern, is_dns_label};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::Selector;
use admitd_core::k8s::text::{Quoted, listed};
use admitd_core::store::{Projection, Source, Store};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::additions::{Addition, Booking, Raise, Scheduled};
pub use self::idle::{Bursty, IdleRule, IdleSpec};
use super::budget::{BudgetStatus, Consumption, MonthlyBudget};
use super::period::Fault;
use crate::amount::{Amount, ByMeasure, Measure, count};
use crate::priority::Priority;

/// The API group of admitd's own kinds.
pub const GROUP: &str = "admitd.dev";
const MAX_BOOKINGS: usize = 64;

/// GPUs, their memory, and how many of each model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Amounts {
    /// Whole devices, slices and shares alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpus: Option<i64>,
    /// GPU memory, as a quantity such as 640Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// The number of GPUs of each model, by the names in admitd's config.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<String, i64>,
}

impl Amounts {
    /// The measures that it gives.
    pub fn by_measure(&self) -> ByMeasure {
        let mut numbers = ByMeasure::new();
        numbers.extend(self.gpus.map(|gpus| (Measure::Gpus, count(gpus))));
        numbers.extend(self.memory.as_ref().map(|memory| (Measure::Memory, memory.ceiling())));
        for (name, gpus) in &self.models {
            numbers.insert(Measure::Model(name.as_str().into()), count(*gpus));
        }
        numbers
    }

    pub fn amount(&self) -> Amount {
        let numbers = self.by_measure();
        numbers
            .iter()
            .map(|(measure, number)| Amount::of(measure, *number))
            .sum()
    }

    fn faults(&self, path: &str) -> Vec<Fault> {
        let negative =
            |path: String, number: &dyn std::fmt::Display| (path, format!("{number} is negative; use 0 or more"));
        let mut faults = Vec::new();
        if let Some(gpus @ ..0) = self.gpus {
            faults.push(negative(format!("{path}.gpus"), &gpus));
        }
        if let Some(memory) = &self.memory {
            let path = format!("{path}.memory");
            match memory.nanos() {
                None => faults.push((
                    path,
                    format!("{} is no quantity; write it like 640Gi", Quoted(&memory.0)),
                )),
                Some(..0) => faults.push(negative(path, &memory.0)),
                Some(_) => {}
            }
        }
        for (name, gpus) in self.models.iter().filter(|(_, gpus)| **gpus < 0) {
            faults.push(negative(child_path(&format!("{path}.models"), name), gpus));
        }
        faults
    }
}

impl From<&ByMeasure> for Amounts {
    fn from(numbers: &ByMeasure) -> Self {
        let mut amounts = Self::default();
        for (measure, &number) in numbers {
            let signed = i64::try_from(number).unwrap_or(i64::MAX);
            match measure {
                Measure::Gpus => amounts.gpus = Some(signed),
                Measure::Memory => amounts.memory = Some(Quantity::of_bytes(number)),
                Measure::Model(name) => drop(amounts.models.insert(name.to_string(), signed)),
            }
        }
        amounts
    }
}

/// A cap on the GPUs of some namespaces, which may be part of a larger one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterGpuQuotaSpec {
    /// The ClusterGPUQuota that this one is a part of.
    pub parent: Option<String>,
    /// The namespaces that it covers, beside those of its children. A final * makes a prefix.
    pub namespaces: Vec<String>,
    /// Selects further namespaces that the quota covers. An empty selector selects all.
    pub namespace_selector: Option<Selector>,
    /// The cap. A measure that is absent has no limit.
    pub limits: Amounts,
    /// The amount that the parent keeps for this quota, in use or not.
    pub guaranteed: Amounts,
    /// Whether others' preemptible work may run in the part of the guarantee that is not in use. Default: true.
    pub lend: Option<bool>,
    /// Room above the limits, only for the Pods of a rollout.
    pub(crate) surge: Amounts,
    /// The lowest priority that may take GPUs.
    #[schemars(extend("enum" = Priority::ALL.map(Priority::as_str)))]
    pub min_priority: Option<String>,
    pub budget: MonthlyBudget,
    /// Additions to the limits, each for a time.
    pub raises: Vec<Raise>,
    /// Additions to both the limits and the guarantee, each for a time.
    pub bookings: Vec<Booking>,
    pub idle: Option<IdleSpec>,
    /// Whether the limits apply separately to each namespace that no other quota covers.
    pub default: bool,
    /// The quota's mode. With warn, a request that this quota alone would deny is admitted with a warning.
    pub mode: QuotaMode,
    /// Whom to ask. It ends each denial.
    pub contact: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum QuotaMode {
    #[default]
    Enforce,
    Warn,
}

impl ClusterGpuQuotaSpec {
    pub fn parent(&self) -> Option<&str> {
        self.parent.as_deref().filter(|name| !name.is_empty())
    }

    /// The spec's amounts, each with its path.
    pub fn amounts(&self) -> Vec<(String, &Amounts)> {
        let own = [
            ("limits", &self.limits),
            ("guaranteed", &self.guaranteed),
            ("surge", &self.surge),
        ];
        let own = own
            .into_iter()
            .map(|(field, amounts)| (format!("spec.{field}"), amounts));
        let raises = self.raises.iter().enumerate();
        let bookings = self.bookings.iter().enumerate();
        own.chain(raises.map(|(index, raise)| (format!("spec.raises[{index}]"), &raise.amounts)))
            .chain(bookings.map(|(index, booking)| (format!("spec.bookings[{index}]"), &booking.amounts)))
            .collect()
    }

    /// The raises and the bookings, each with its path.
    pub fn additions(&self) -> impl Iterator<Item = (String, Result<Addition, Fault>)> {
        let raises = self.raises.iter().enumerate();
        let bookings = self.bookings.iter().enumerate();
        raises
            .map(|(index, raise)| (format!("spec.raises[{index}]"), raise.read()))
            .chain(bookings.map(|(index, booking)| (format!("spec.bookings[{index}]"), booking.read())))
    }

    /// The faults that make the quota unreadable. Passing over one could lift a limit that someone meant to set.
    pub fn faults(&self) -> Vec<Fault> {
        let mut faults: Vec<Fault> = self
            .amounts()
            .iter()
            .flat_map(|(path, amounts)| amounts.faults(path))
            .collect();
        for line in self.budget.lines(Consumption::default()) {
            if line.limit.millionths() < 0 {
                let cause = format!("{} is negative; use 0 or more", line.limit);
                faults.push((format!("spec.budget.{}", line.field), cause));
            }
        }
        for (index, name) in self
            .namespaces
            .iter()
            .enumerate()
            .filter(|(_, name)| pattern(name).is_none())
        {
            let cause = format!(
                "{} is neither a namespace's name nor a prefix that ends in *; correct it",
                Quoted(name)
            );
            faults.push((format!("spec.namespaces[{index}]"), cause));
        }
        for (path, cause) in self.namespace_selector.iter().flat_map(Selector::faults) {
            faults.push((format!("spec.namespaceSelector.{path}"), format!("{cause}; correct it")));
        }
        if let Some(name) = self
            .min_priority
            .as_ref()
            .filter(|name| Priority::named(name).is_none())
        {
            let known = listed(Priority::ALL.map(Priority::as_str));
            faults.push((
                "spec.minPriority".into(),
                format!("{} is no priority; use one of {known}", Quoted(name)),
            ));
        }
        faults.extend(self.idle.as_ref().and_then(|idle| idle.read().err()));
        if self.bookings.len() > MAX_BOOKINGS {
            let cause = format!("there may be {MAX_BOOKINGS} at most; remove those that have ended");
            faults.push(("spec.bookings".into(), cause));
        }
        for (path, addition) in self.additions() {
            faults.extend(addition.err().map(|(field, cause)| (format!("{path}.{field}"), cause)));
        }
        let of_raises = self.raises.iter().map(|raise| &raise.reason);
        let reasons = of_raises.chain(self.bookings.iter().map(|booking| &booking.reason));
        for ((path, _), _) in self
            .additions()
            .zip(reasons)
            .filter(|(_, reason)| reason.trim().is_empty())
        {
            faults.push((format!("{path}.reason"), "it is missing; say what it is for".into()));
        }
        faults
    }
}

/// An entry of `namespaces`, if it can match one.
pub fn pattern(text: &str) -> Option<Pattern> {
    let pattern = Pattern::try_from(text.to_owned()).ok()?;
    let example = pattern.prefix().map_or(text.into(), |prefix| format!("{prefix}x"));
    is_dns_label(&example).then_some(pattern)
}

/// The usage of the quota's namespaces, and the room that is left.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterGpuQuotaStatus {
    /// The limits, with the raises and bookings that are in force.
    pub limits: Amounts,
    /// The guarantee, with the bookings that are in force.
    pub guaranteed: Amounts,
    /// The charges of the workloads. For a default quota, those of the namespace that uses most.
    pub used: Amounts,
    /// The GPUs of live Pods and ResourceClaims, preemptible ones included.
    pub running: Amounts,
    /// The part of running that is preemptible.
    pub preemptible: Amounts,
    /// The amount that no Pod runs on, and that preemptible work may borrow.
    pub spare: Amounts,
    /// The bookings and raises that are in force or are to come.
    pub schedule: Vec<Scheduled>,
    /// The amount that could be admitted now, after ancestors, guarantees and raises.
    pub available: Amounts,
    /// Ready is false while the quota cannot work as it is written.
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// The part of the status that the meter writes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MeterFields {
    spent: Option<BudgetStatus>,
}

/// The fields that both kinds of quota have for them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DenialFields {
    /// The number of requests that the quota has denied.
    pub admission_denials: Option<i64>,
    /// The time of the last denial.
    #[schemars(extend("format" = "date-time"))]
    pub last_denial: Option<String>,
}

/// The part of the status that `gpu-preemption` writes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PreemptionFields {
    /// The number of times that work was preempted for this quota.
    pub preemptions: Option<i64>,
    /// The time of the last preemption.
    #[schemars(extend("format" = "date-time"))]
    pub last_preemption: Option<String>,
}

/// Whether a quota works as it is written.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// A ClusterGPUQuota.
#[derive(Debug)]
pub struct ClusterGpuQuota {
    pub spec: ClusterGpuQuotaSpec,
    pub created: Option<Timestamp>,
    generation: i64,
    status: ClusterGpuQuotaStatus,
    pub spent: Option<BudgetStatus>,
    pub preemptions: PreemptionFields,
}

impl ClusterGpuQuota {
    /// The uid, the generation and the status of a quota, readable or not. Decisions never read these.
    pub fn stored_status<'a>(name: &str, store: &'a Store) -> Option<(&'a str, i64, &'a ClusterGpuQuotaStatus)> {
        let row = store.table(&Source::of::<Self>())?.row("", name)?;
        let quota = row.salvaged::<Self>()?;
        Some((&row.uid, quota.generation, &quota.status))
    }
}

impl Projection for ClusterGpuQuota {
    const RESOURCE: Resource =
        Resource::custom(GROUP, "clustergpuquotas", "ClusterGPUQuota", &["v1alpha1"]).cluster_scoped();

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let spec: ClusterGpuQuotaSpec = object.spec()?;
        if let Some((path, cause)) = spec.faults().into_iter().next() {
            return Err(DecodeError::at(&path, cause));
        }
        Ok(Self {
            spec,
            created: object
                .meta
                .creation_timestamp
                .as_ref()
                .and_then(|time| time.parse().ok()),
            generation: object.meta.generation,
            status: object.status().unwrap_or_default(),
            preemptions: object.status().unwrap_or_default(),
            spent: object.status::<MeterFields>().unwrap_or_default().spent,
        })
    }

    fn salvage(object: &Object) -> Option<Self> {
        fn field<T: DeserializeOwned + Default>(spec: &Value, name: &str) -> T {
            T::deserialize(&spec[name]).unwrap_or_default()
        }

        let spec: Value = object.spec().ok()?;
        // A selector that cannot be read at all may be meant for any namespace.
        let selector = Option::deserialize(&spec["namespaceSelector"]).unwrap_or(Some(Selector::default()));
        let namespaces: Vec<Value> = field(&spec, "namespaces");
        Some(Self {
            spec: ClusterGpuQuotaSpec {
                parent: field(&spec, "parent"),
                namespaces: namespaces.iter().filter_map(Value::as_str).map(String::from).collect(),
                namespace_selector: selector.map(Selector::sound_parts),
                default: field(&spec, "default"),
                contact: field(&spec, "contact"),
                ..ClusterGpuQuotaSpec::default()
            },
            created: object
                .meta
                .creation_timestamp
                .as_ref()
                .and_then(|time| time.parse().ok()),
            generation: object.meta.generation,
            status: object.status().unwrap_or_default(),
            preemptions: object.status().unwrap_or_default(),
            spent: None,
        })
    }

    fn index_terms(&self) -> Vec<&str> {
        self.spec.parent().into_iter().collect()
    }
}
