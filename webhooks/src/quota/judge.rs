//! Holding the workloads that a change affects against each quota.

mod room;

use super::affected::AffectedWorkload;
use super::budget::Budget;
use super::gpu_quota::Quota;
use super::standing::{Proposal, Standing};
use crate::admission::violation::Violation;
use crate::k8s::object::DecodeError;
use crate::k8s::resource::Key;
use crate::k8s::text::{counted, listed};
use crate::view::{Reader, Undecided};

/// How many workloads a denial names.
pub(super) const NAMES_SHOWN: usize = 20;

impl Proposal<'_> {
    /// Every way in which it breaks one of `quotas`, which cover its namespace.
    pub fn violations(&self, quotas: &[(Key, &Quota)]) -> Result<Vec<Violation>, Undecided> {
        let mut violations = Vec::new();
        for (key, quota) in quotas {
            let mut check = QuotaCheck {
                key,
                quota,
                proposal: *self,
                affected: self.affected,
                path: self.change.path(),
                standing: self.standing(key, quota),
                violations: &mut violations,
            };
            check.run(self.read)?;
        }
        Ok(violations)
    }
}

/// `chat`, or `chat, code`.
pub(super) fn names(workloads: &[AffectedWorkload]) -> String {
    let shown = listed(workloads.iter().take(NAMES_SHOWN).map(|workload| &workload.label));
    match workloads.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// One change before one quota.
struct QuotaCheck<'a> {
    key: &'a Key,
    quota: &'a Quota,
    proposal: Proposal<'a>,
    affected: &'a [AffectedWorkload],
    path: &'static str,
    standing: Standing,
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

    fn something_grows(&self) -> bool {
        self.affected.iter().any(AffectedWorkload::grows)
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
        let expands = || self.affected.iter().any(|workload| self.proposal.expands(workload));
        let Some(name) = self.quota.spec.budget().filter(|_| expands()) else {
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

    fn unsized_gpus(&mut self) {
        let step = self.standing.step;
        if self.quota.spec.vram_limit().is_none() || step.after.unsized_gpus <= step.before.unsized_gpus {
            return;
        }
        let mut demands = self.affected.iter().map(|workload| &workload.new.demand);
        let fix = if demands.any(|demand| demand.shared && demand.charge.unsized_gpus > 0) {
            "set spec.resources.gpuSharing.memoryLimitGiB"
        } else {
            "ask an admin to set policies.gpu-quota.vramPerDeviceGiB"
        };
        let needs = self.needs();
        let gpus = counted(step.after.unsized_gpus, "GPU");
        let message = format!(
            "{needs} {gpus} of unknown size, and GPUQuota {} caps vramBytes; {fix}",
            self.key
        );
        self.deny("vram-unknown", self.path, message);
    }

    fn priorities(&mut self) {
        let Some(floor) = self.quota.spec.floor() else { return };
        for workload in self.affected {
            let new = &workload.new.demand;
            let is_below = new.priority < floor && (new.charge.gpus > 0 || workload.start.is_some());
            if is_below && (self.proposal.expands(workload) || workload.old.demand.priority > new.priority) {
                let message = format!(
                    "{} has priority {}, minPriority of GPUQuota {} is {}; raise its priority",
                    workload.label,
                    new.priority.as_str(),
                    self.key,
                    floor.as_str()
                );
                self.deny("priority", &self.proposal.change.kind.priority_path, message);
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
