//! The checks of a write against each quota that covers its namespace.

mod budgets;
pub mod hidden_gpus;
pub mod limits;
pub mod spare;
mod suggestions;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::text::{counted, listed};
use admitd_core::store::Undecided;

use super::affected::AffectedWorkload;
use super::projected::{ProjectedUsage, Proposal};
use crate::amount::Measure;
use crate::priority::Priority;
use crate::tree::Quota;
use crate::tree::sums::Sum;

/// The most workloads that a denial names.
pub(crate) const NAMES_SHOWN: usize = 20;

/// The denials and warnings that the quotas over a namespace give for a write.
#[derive(Default)]
pub struct Findings {
    pub violations: Vec<Violation>,
    /// The denials of the quotas in `warn` mode, and the notices of budgets that are nearly spent.
    pub warnings: Vec<Violation>,
}

impl Findings {
    pub fn add(&mut self, quota: &Quota, reason: &'static str, path: impl Into<String>, mut message: String) {
        if !quota.enforces() {
            message = format!("in warn mode: {message}");
        }
        if let Some(contact) = &quota.spec.contact {
            message = format!("{}. Ask {contact}.", message.trim_end_matches('.'));
        }
        let list = if quota.enforces() {
            &mut self.violations
        } else {
            &mut self.warnings
        };
        list.push(Violation {
            quota: Some(quota.spec.id.clone()),
            ..Violation::new(reason, path, message)
        });
    }
}

/// Checks one write against all the quotas that cover its namespace.
pub struct Judge<'a> {
    pub proposal: Proposal<'a>,
    pub quotas: &'a [&'a Quota],
    pub used: ProjectedUsage<'a>,
    regular: Option<ProjectedUsage<'a>>,
    /// `None` also while no work is preemptible, since it then tells nothing that `regular` does not.
    running: Option<ProjectedUsage<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(proposal: Proposal<'a>, quotas: &'a [&'a Quota]) -> Self {
        let has_preemptible =
            proposal.is_preemptible() || proposal.usage.has_borrowers() || proposal.reservations.has_preemptible;
        Self {
            used: proposal.used(),
            regular: proposal.running(Sum::Regular),
            running: has_preemptible.then(|| proposal.running(Sum::Running)).flatten(),
            proposal,
            quotas,
        }
    }

    pub fn findings(&self) -> Result<Findings, Undecided> {
        let mut findings = Findings::default();
        for quota in self.quotas {
            let mut check = QuotaCheck {
                judge: self,
                quota,
                affected: self.proposal.affected,
                path: self.proposal.change.path(),
                findings: &mut findings,
            };
            check.run()?;
        }
        // A Pod that lacks more than a preemption has the verdict that it would have with no preemptible work.
        if findings
            .violations
            .iter()
            .any(|violation| violation.reason != limits::PREEMPTION)
        {
            findings
                .violations
                .retain(|violation| violation.reason != limits::PREEMPTION);
        } else {
            findings.warnings.extend(self.warning_of_waiting());
        }
        Ok(findings)
    }
}

/// `chat`, or `chat, code`.
pub fn names(workloads: &[AffectedWorkload]) -> String {
    let shown = listed(workloads.iter().take(NAMES_SHOWN).map(|workload| &workload.label));
    match workloads.len().saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Checks one write against one quota.
struct QuotaCheck<'a> {
    judge: &'a Judge<'a>,
    quota: &'a Quota,
    affected: &'a [AffectedWorkload],
    path: &'static str,
    findings: &'a mut Findings,
}

impl QuotaCheck<'_> {
    fn run(&mut self) -> Result<(), Undecided> {
        self.token_budget()?;
        self.monthly_budget();
        self.unbounded();
        match self.quota.defect() {
            Some(defect) => self.broken(&defect),
            None => self.room(),
        }
        self.preemption();
        self.preemptible_size();
        self.unknown_models();
        self.unsized_gpus();
        self.priorities();
        self.stalls();
        self.dropped_replicas();
        self.hidden_revisions();
        Ok(())
    }

    fn deny(&mut self, reason: &'static str, path: impl Into<String>, message: String) {
        self.findings.add(self.quota, reason, path, message);
    }

    /// `chat needs`, or `chat, code need`.
    fn needs(&self) -> String {
        let verb = if self.affected.len() == 1 { "needs" } else { "need" };
        format!("{} {verb}", names(self.affected))
    }

    fn expands(&self) -> bool {
        self.affected
            .iter()
            .any(|workload| self.judge.proposal.expands(workload))
    }

    fn broken(&mut self, defect: &str) {
        if self
            .affected
            .iter()
            .any(|workload| workload.grows() || workload.borrows_more())
        {
            let needs = self.needs();
            let quota = &self.quota.spec;
            let message = format!("{needs} more, but {quota} {defect}; ask an admin to correct it");
            self.deny("quota-unreadable", self.path, message);
        }
    }

    /// The quota's other limits are known, so this stops no replacement Pod and no rollout.
    fn unknown_models(&mut self) {
        if let Some(problem) = self.quota.unknown_models().filter(|_| self.expands()) {
            self.broken(&problem);
        }
    }

    fn unsized_gpus(&mut self) {
        let quota = &self.quota.spec;
        let step = &self.judge.used.step;
        let caps_memory = quota.written_limits().contains_key(&Measure::Memory);
        if !caps_memory || step.after.unsized_gpus() <= step.before.unsized_gpus() {
            return;
        }
        let mut demands = self.affected.iter().map(|workload| &workload.new.demand);
        let fix = if demands.any(|demand| demand.shared && demand.charge.unsized_gpus() > 0) {
            "set spec.resources.gpuSharing.memoryLimitGiB"
        } else {
            "ask an admin to set policies.gpu-quota.vramPerDeviceGiB"
        };
        let needs = self.needs();
        let gpus = counted(step.after.unsized_gpus(), "GPU");
        let message = format!(
            "{needs} {gpus} of unknown size, and {quota} caps {}; {fix}",
            quota.field(&Measure::Memory)
        );
        self.deny("vram-unknown", self.path, message);
    }

    fn priorities(&mut self) {
        let Some(floor) = self.quota.spec.floor else { return };
        for workload in self.affected {
            let new = &workload.new.demand;
            let is_below = new.priority < floor
                && (new.charge.gpus() > 0 || new.preemptible.gpus() > 0 || workload.rise.is_some());
            if is_below && (self.judge.proposal.expands(workload) || workload.old.demand.priority > new.priority) {
                let advice = match new.priority {
                    Priority::Unknown => format!("use one of {}", listed(Priority::ALL.map(Priority::as_str))),
                    _ => "raise its priority".into(),
                };
                let message = format!(
                    "{} has priority {}, minPriority of {} is {}; {advice}",
                    workload.label,
                    new.priority.as_str(),
                    self.quota.spec,
                    floor.as_str()
                );
                self.deny("priority", &self.judge.proposal.change.kind.priority_path, message);
            }
        }
    }
}
