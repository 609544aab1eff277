//! Holding the workloads that a change affects against each quota.

use super::affected::AffectedWorkload;
use super::budget::Budget;
use super::charge::Charge;
use super::gpu_quota::Quota;
use super::usage::Usage;
use super::{Change, Reservations};
use crate::admission::violation::Violation;
use crate::k8s::object::DecodeError;
use crate::k8s::resource::Key;
use crate::k8s::text::{counted, listed};
use crate::view::{Reader, Undecided};

/// How many workloads a denial names.
pub(super) const NAMES_SHOWN: usize = 20;

/// Every way in which `change` breaks one of `quotas`, which cover its namespace.
pub(crate) fn violations(
    change: &Change,
    affected: &[AffectedWorkload],
    quotas: &[(Key, &Quota)],
    usage: &Usage,
    reservations: &Reservations,
    read: Reader,
) -> Result<Vec<Violation>, Undecided> {
    let own_namespace = change.key.namespace.as_str();
    let written_resource = change.source.resource.to_string();
    // What is reserved for an earlier try of the same write does not count against it.
    let is_affected = |namespace: &str, kind: &str, name: &str| {
        let is_written = kind == written_resource && name == change.key.name;
        let is_among_affected = || change.kind.name == kind && affected.iter().any(|workload| workload.name == name);
        namespace == own_namespace && (is_written || is_among_affected())
    };
    let mut violations = Vec::new();
    for (key, quota) in quotas {
        let mut others = usage.of_quota(key);
        for workload in affected {
            others -= usage.charge(&change.kind.name, own_namespace, &workload.name);
        }
        let reserved = reservations.under(quota, usage, read, is_affected);
        let mut check = QuotaCheck {
            key,
            quota,
            affected,
            path: change.path(),
            priority_path: &change.kind.priority_path,
            before: affected.iter().map(|workload| workload.old.demand.charge).sum(),
            requested: affected.iter().map(|workload| workload.new.demand.charge).sum(),
            used: others.charge() + reserved,
            reserved,
            violations: &mut violations,
        };
        check.run(read)?;
    }
    Ok(violations)
}

/// `chat`, or `chat, code`.
pub(super) fn names(workloads: &[AffectedWorkload]) -> String {
    let shown = listed(workloads.iter().take(NAMES_SHOWN).map(|workload| &workload.name));
    match workloads.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// One change before one quota.
struct QuotaCheck<'a> {
    key: &'a Key,
    quota: &'a Quota,
    affected: &'a [AffectedWorkload],
    path: &'static str,
    priority_path: &'a str,
    before: Charge,
    requested: Charge,
    /// By all other workloads, reservations included.
    used: Charge,
    reserved: Charge,
    violations: &'a mut Vec<Violation>,
}

impl QuotaCheck<'_> {
    fn run(&mut self, read: Reader) -> Result<(), Undecided> {
        self.budget(read)?;
        self.unbounded();
        match Quota::fault(self.key, read) {
            Some(fault) => self.unreadable(fault),
            None => self.gpus(),
        }
        self.unsized_gpus();
        self.vram();
        self.priorities();
        self.stalls();
        self.dropped_replicas();
        self.hidden_revisions();
        Ok(())
    }

    fn deny(&mut self, reason: &'static str, path: impl Into<String>, message: String) {
        self.violations.push(Violation {
            quota: Some(self.key.clone()),
            ..Violation::new(reason, path, message)
        });
    }

    /// `chat needs`, or `chat, code need`.
    fn needs(&self) -> String {
        let verb = if self.affected.len() == 1 { "needs" } else { "need" };
        format!("{} {verb}", names(self.affected))
    }

    fn in_use(&self, part: fn(Charge) -> u64) -> String {
        let used = part(self.used);
        let verb = if used == 1 { "is" } else { "are" };
        match part(self.reserved) {
            0 => format!("{used} {verb} used"),
            reserved => format!("{used} {verb} used ({reserved} reserved for writes in flight)"),
        }
    }

    fn something_grows(&self) -> bool {
        self.affected.iter().any(AffectedWorkload::grows)
    }

    fn overruns(&self, limit: u64, part: fn(Charge) -> u64) -> bool {
        // Sums saturate, so subtract instead: a limit may itself be the largest number.
        let room = limit.saturating_sub(part(self.used));
        part(self.requested) > part(self.before) && part(self.requested) > room
    }

    fn unreadable(&mut self, fault: &DecodeError) {
        if self.something_grows() {
            let needs = self.needs();
            let quota = self.key;
            let message =
                format!("{needs} more, but GPUQuota {quota} is unreadable at {fault}; ask an admin to correct it");
            self.deny("quota-unreadable", self.path, message);
        }
    }

    fn budget(&mut self, read: Reader) -> Result<(), Undecided> {
        let Some(name) = self.quota.spec.budget().filter(|_| self.something_grows()) else {
            return Ok(());
        };
        let (reason, state) = match read.get::<Budget>(&self.key.namespace, name)? {
            None => ("budget-missing", "does not exist; create it".to_owned()),
            Some(budget) if budget.is_spent() => (
                "budget-spent",
                format!(
                    "is spent (${:.2} of ${:.2}); raise its limit",
                    budget.spend, budget.limit
                ),
            ),
            Some(_) => return Ok(()),
        };
        let needs = self.needs();
        let quota = self.key;
        let budget = Key::new(&quota.namespace, name);
        let message = format!("{needs} more, but TokenBudget {budget}, the costBudgetRef of GPUQuota {quota}, {state}");
        self.deny(reason, self.path, message);
        Ok(())
    }

    fn unbounded(&mut self) {
        let quota = self.key;
        for workload in self.affected {
            let name = &workload.name;
            for component in workload.unbounded_components() {
                let message = format!(
                    "Knative may scale {name} without bound, which GPUQuota {quota} cannot hold; set maxReplicas"
                );
                self.deny("unbounded", format!("spec.{component}.maxReplicas"), message);
            }
        }
    }

    fn gpus(&mut self) {
        let limit = self.quota.spec.gpu_limit();
        if !self.overruns(limit, |charge| charge.gpus) {
            return;
        }
        let message = format!(
            "{} {}, {}, gpuCount of GPUQuota {} is {limit}; lower replicas or raise the quota",
            self.needs(),
            counted(self.requested.gpus, "GPU"),
            self.in_use(|charge| charge.gpus),
            self.key
        );
        self.deny("gpu-count", self.path, message);
    }

    fn unsized_gpus(&mut self) {
        if self.quota.spec.vram_limit().is_none() || self.requested.unsized_gpus <= self.before.unsized_gpus {
            return;
        }
        let mut demands = self.affected.iter().map(|workload| &workload.new.demand);
        let fix = if demands.any(|demand| demand.shared && demand.charge.unsized_gpus > 0) {
            "set spec.resources.gpuSharing.memoryLimitGiB"
        } else {
            "ask an admin to set policies.gpu-quota.vramPerDeviceGiB"
        };
        let needs = self.needs();
        let gpus = counted(self.requested.unsized_gpus, "GPU");
        let message = format!(
            "{needs} {gpus} of unknown size, and GPUQuota {} caps vramBytes; {fix}",
            self.key
        );
        self.deny("vram-unknown", self.path, message);
    }

    fn vram(&mut self) {
        let Some(limit) = self.quota.spec.vram_limit() else {
            return;
        };
        if !self.overruns(limit, |charge| charge.vram_bytes) {
            return;
        }
        let message = format!(
            "{} {} bytes of VRAM, {}, vramBytes of GPUQuota {} is {limit}; lower replicas or raise the quota",
            self.needs(),
            self.requested.vram_bytes,
            self.in_use(|charge| charge.vram_bytes),
            self.key
        );
        self.deny("vram", self.path, message);
    }

    fn priorities(&mut self) {
        let Some(floor) = self.quota.spec.floor() else { return };
        for workload in self.affected {
            let new = &workload.new.demand;
            let is_below = new.priority < floor && new.charge.gpus > 0;
            if is_below && (workload.grows() || workload.old.demand.priority > new.priority) {
                let message = format!(
                    "{} has priority {}, minPriority of GPUQuota {} is {}; raise its priority",
                    workload.name,
                    new.priority.as_str(),
                    self.key,
                    floor.as_str()
                );
                self.deny("priority", self.priority_path, message);
            }
        }
    }

    fn stalls(&mut self) {
        let quota = self.key;
        for workload in self.affected {
            let Some(missing) = workload.stalls_on() else { continue };
            let message = format!(
                "{} would lack {missing}, so its Pods would keep GPUs that GPUQuota {quota} could not count; \
                 create that before this write, or stop the service first",
                workload.name
            );
            self.deny("stalled", self.path, message);
        }
    }

    fn dropped_replicas(&mut self) {
        let quota = self.key;
        for workload in self.affected {
            let name = &workload.name;
            for (path, replicas) in workload.dropped_replicas() {
                let message = format!(
                    "without the field, KServe keeps the {replicas} replicas of {name}, and GPUQuota {quota} \
                     could not count them; set it to the number that you want"
                );
                self.deny("replicas-removed", path, message);
            }
        }
    }

    fn hidden_revisions(&mut self) {
        let quota = self.key;
        for workload in self.affected {
            for revision in workload.hidden_revisions() {
                let message = format!(
                    "while traffic is split, the larger revision of {} keeps up to {}, which GPUQuota {quota} \
                     could not count; send all traffic to the new revision",
                    workload.name,
                    counted(revision.charge.gpus, "GPU")
                );
                self.deny(
                    "split",
                    format!("spec.{}.canaryTrafficPercent", revision.component),
                    message,
                );
            }
        }
    }
}
