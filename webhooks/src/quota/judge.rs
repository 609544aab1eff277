//! Holding the workloads that a change affects against each quota.

use std::collections::BTreeMap;

use super::{Affected, Change};
use crate::gpu::{Budget, Charge, Kind, PRIORITY_LABEL, Quota, Usage};
use crate::resource::Key;
use crate::store::{Reader, Undecided};
use crate::text::{counted, listed};
use crate::violation::Violation;

/// The largest charge that a write in flight may give each workload: by namespace, kind and name.
#[derive(Debug, Default)]
pub struct Reservations(BTreeMap<String, BTreeMap<(Kind, String), Charge>>);

impl Reservations {
    pub(super) fn add(&mut self, namespace: &str, kind: Kind, name: &str, charge: Charge) {
        let largest = self.0.entry(namespace.into()).or_default().entry((kind, name.into())).or_default();
        *largest = largest.at_least(charge);
    }

    /// What they add to the usage of `quota`, leaving out the workloads for which `skip` holds.
    pub fn beyond_usage(
        &self,
        quota: &Quota,
        usage: &Usage,
        read: Reader,
        skip: impl Fn(&str, Kind, &str) -> bool,
    ) -> Charge {
        let covered = self.0.iter().filter(|(namespace, _)| quota.covers(namespace, read) == Ok(true));
        let all = covered.flat_map(|(namespace, workloads)| workloads.iter().map(move |entry| (namespace, entry)));
        all.filter(|(namespace, ((kind, name), _))| !skip(namespace, *kind, name))
            .map(|(namespace, ((kind, name), charge))| charge.beyond(usage.of_workload(*kind, namespace, name)))
            .sum()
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
    let own_namespace = change.key.namespace.as_str();
    let is_affected = |namespace: &str, kind, name: &str| {
        namespace == own_namespace && affected.iter().any(|workload| workload.kind == kind && workload.name == name)
    };
    let mut violations = Vec::new();
    for (key, quota) in quotas {
        let mut others = usage.of_quota(key);
        affected.iter().for_each(|workload| others -= usage.of_workload(workload.kind, own_namespace, &workload.name));
        let reserved = reservations.beyond_usage(quota, usage, read, is_affected);
        let case = Case {
            key,
            quota,
            affected,
            path: change.path(),
            before: affected.iter().map(|workload| workload.old.charge).sum(),
            requested: affected.iter().map(|workload| workload.new.charge).sum(),
            used: others.charge() + reserved,
            reserved,
        };
        let found = (case.budget(read)?.into_iter().chain(case.unbounded()))
            .chain([case.gpus(), case.unsized_gpus(), case.vram()].into_iter().flatten())
            .chain(case.priorities());
        violations.extend(found.map(|violation| Violation { quota: Some(key.clone()), ..violation }));
    }
    Ok(violations)
}

/// One change before one quota.
struct Case<'a> {
    key: &'a Key,
    quota: &'a Quota,
    affected: &'a [Affected],
    path: &'static str,
    before: Charge,
    requested: Charge,
    /// By all other workloads, reservations included.
    used: Charge,
    reserved: Charge,
}

impl Case<'_> {
    /// `chat needs`, or `chat, code need`.
    fn needs(&self) -> String {
        const SHOWN: usize = 20;
        let names = listed(self.affected.iter().take(SHOWN).map(|workload| &workload.name));
        match self.affected.len() {
            1 => format!("{names} needs"),
            count if count > SHOWN => format!("{names} and {} more need", count - SHOWN),
            _ => format!("{names} need"),
        }
    }

    fn in_use(&self, part: fn(Charge) -> u64) -> String {
        let used = part(self.used);
        let verb = if used == 1 { "is" } else { "are" };
        match part(self.reserved) {
            0 => format!("{used} {verb} used"),
            reserved => format!("{used} {verb} used ({reserved} reserved for writes in flight)"),
        }
    }

    fn budget(&self, read: Reader) -> Result<Option<Violation>, Undecided> {
        let Some(name) = self.quota.spec.budget().filter(|_| self.affected.iter().any(Affected::grows)) else {
            return Ok(None);
        };
        let (reason, state, fix) = match read.get::<Budget>(&self.key.namespace, name)? {
            None => ("budget-missing", "does not exist".to_owned(), "create it"),
            Some(budget) if budget.is_spent() => {
                ("budget-spent", format!("is spent (${:.2} of ${:.2})", budget.spend, budget.limit), "raise its limit")
            }
            Some(_) => return Ok(None),
        };
        let (needs, quota, budget) = (self.needs(), self.key, Key::new(&self.key.namespace, name));
        let message =
            format!("{needs} more, but TokenBudget {budget}, the costBudgetRef of GPUQuota {quota}, {state}; {fix}");
        Ok(Some(Violation::new(reason, self.path, message)))
    }

    fn unbounded(&self) -> impl Iterator<Item = Violation> {
        self.affected.iter().flat_map(move |workload| {
            let (name, quota) = (&workload.name, self.key);
            let worse = |component: &&&str| workload.grows() || !workload.old.unbounded.contains(component);
            workload.new.unbounded.iter().filter(worse).map(move |component| {
                let message = format!(
                    "Knative may scale {name} without bound, which GPUQuota {quota} cannot hold; set maxReplicas"
                );
                Violation::new("unbounded", format!("spec.{component}.maxReplicas"), message)
            })
        })
    }

    fn overruns(&self, limit: u64, part: fn(Charge) -> u64) -> bool {
        // Sums saturate, so subtract instead: a limit may itself be the largest number.
        part(self.requested) > part(self.before) && part(self.requested) > limit.saturating_sub(part(self.used))
    }

    fn gpus(&self) -> Option<Violation> {
        let limit = self.quota.spec.gpu_limit();
        self.overruns(limit, |charge| charge.gpus).then(|| {
            let (needs, gpus, used) = (self.needs(), counted(self.requested.gpus, "GPU"), self.in_use(|c| c.gpus));
            let message = format!(
                "{needs} {gpus}, {used}, gpuCount of GPUQuota {} is {limit}; lower replicas or raise the quota",
                self.key
            );
            Violation::new("gpu-count", self.path, message)
        })
    }

    fn unsized_gpus(&self) -> Option<Violation> {
        self.quota.spec.vram_limit().filter(|_| self.requested.unsized_gpus > self.before.unsized_gpus)?;
        let shared = self.affected.iter().any(|workload| workload.new.shared && workload.new.charge.unsized_gpus > 0);
        let fix = if shared {
            "set spec.resources.gpuSharing.memoryLimitGiB"
        } else {
            "ask an admin to set policies.gpu-quota.vramPerDeviceGiB"
        };
        let (needs, gpus) = (self.needs(), counted(self.requested.unsized_gpus, "GPU"));
        let message = format!("{needs} {gpus} of unknown size, and GPUQuota {} caps vramBytes; {fix}", self.key);
        Some(Violation::new("vram-unknown", self.path, message))
    }

    fn vram(&self) -> Option<Violation> {
        let limit = self.quota.spec.vram_limit().filter(|&limit| self.overruns(limit, |charge| charge.vram_bytes))?;
        let (needs, bytes, used) = (self.needs(), self.requested.vram_bytes, self.in_use(|charge| charge.vram_bytes));
        let message = format!(
            "{needs} {bytes} bytes of VRAM, {used}, vramBytes of GPUQuota {} is {limit}; lower replicas or raise the quota",
            self.key
        );
        Some(Violation::new("vram", self.path, message))
    }

    fn priorities(&self) -> impl Iterator<Item = Violation> {
        self.affected.iter().filter_map(|workload| {
            let (old, new) = (&workload.old, &workload.new);
            let floor = self.quota.spec.floor().filter(|&floor| new.priority < floor && new.charge.gpus > 0)?;
            (workload.grows() || old.priority > new.priority).then(|| {
                let path = match workload.kind {
                    Kind::LlmKube => "spec.priority".into(),
                    Kind::Isvc | Kind::Llm => format!("metadata.labels[{PRIORITY_LABEL}]"),
                };
                let (name, own, floor) = (&workload.name, new.priority.as_str(), floor.as_str());
                let message = format!(
                    "{name} has priority {own}, minPriority of GPUQuota {} is {floor}; raise its priority",
                    self.key
                );
                Violation::new("priority", path, message)
            })
        })
    }
}
