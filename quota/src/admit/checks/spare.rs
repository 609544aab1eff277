//! The checks that are about preemptible work.

use admitd_core::admission::violation::Violation;

use super::limits::{PREEMPTION, in_words, never_fits, reason_for};
use super::{Judge, QuotaCheck};
use crate::admit::projected::{Overrun, Proposal};
use crate::amount::{Amount, Measure};
use crate::tree::Quota;
use crate::tree::sums::Sum;
use crate::workload::preemptible::PREEMPTIBLE_LABEL;

/// The reason for which preemptible work waits.
pub const NO_SPARE_GPUS: &str = "no-spare-gpus";

impl<'a> Judge<'a> {
    /// The limits of `quota` that the running sum would pass. Regular work is held to them only as far as preemptible
    /// work is in its way, so that such work never changes its verdict.
    pub(super) fn running_overruns<'q>(&self, quota: &'q Quota) -> Vec<Overrun<'q>> {
        let Some(running) = &self.running else {
            return Vec::new();
        };
        let mut overruns = running.overruns(quota, &running.step.after);
        if let Some(regular) = &self.regular {
            overruns.retain(|overrun| overrun.committed > regular.committed(quota, overrun.measure)[1]);
        }
        overruns
    }

    /// This judge, as if no preemptible work ran.
    pub fn after_preemption(self) -> Self {
        Self { running: None, ..self }
    }

    /// Whether the written Pod would fit the quotas that are enforced, if nothing else ran.
    pub fn could_ever_borrow(&self) -> bool {
        let (charge, namespace) = (self.charge_of_pod(), &self.proposal.change.key.namespace);
        let mut enforcing = self.quotas.iter().filter(|quota| quota.enforces());
        enforcing.all(|quota| never_fits(&charge, Sum::Running, quota, namespace, self.proposal.view()).is_none())
    }

    /// The first quota that is enforced and has no spare room for `amount`, with the measure that it lacks.
    fn lacks_spare_room(&self, amount: &Amount) -> Option<(&'a Quota, &'a Measure)> {
        let Proposal { change, .. } = self.proposal;
        self.proposal.view().lacks_spare_room(&change.key.namespace, amount)
    }

    /// The sentence for a denial of regular work that could run as preemptible work.
    pub(super) fn suggest_borrowing(&self) -> Option<String> {
        let Proposal {
            change,
            usage,
            affected,
            ..
        } = self.proposal;
        usage.counted().gpu_settings.max_grace_seconds?;
        let [workload] = affected else { return None };
        let is_own_choice =
            change.writes(workload) && workload.old.demand.preemptible.is_zero() && change.old_pod().is_none();
        let running = &usage.pods_of(&change.key.namespace, workload.kind, &workload.name)[Sum::Running];
        let has_labels = change.pod().is_some() || !change.kind.is_pod_or_claim();
        (is_own_choice
            && has_labels
            && self.regular_is_refused()
            && self.lacks_spare_room(&self.used.step.after.beyond(running)).is_none())
        .then(|| format!("With the label {PREEMPTIBLE_LABEL}: \"true\" it could borrow spare GPUs."))
    }

    fn regular_is_refused(&self) -> bool {
        !self.proposal.is_preemptible() && !self.has_room()
    }

    /// The warning for a preemptible workload that cannot start at once.
    pub(super) fn warning_of_waiting(&self) -> Option<Violation> {
        let Proposal {
            change,
            usage,
            affected,
            ..
        } = self.proposal;
        let workload = affected.iter().find(|workload| workload.borrows_more())?;
        let running = usage.pods_of(&change.key.namespace, workload.kind, &workload.name);
        let needed = workload.new.demand.preemptible.beyond(&running[Sum::Running]);
        let (quota, measure) = self.lacks_spare_room(&needed)?;
        let message = format!(
            "{} is preemptible and will wait: it needs {}, and {} has fewer to spare",
            workload.label,
            in_words(&needed, measure),
            quota.spec
        );
        Some(Violation::new(NO_SPARE_GPUS, change.path(), message))
    }
}

impl QuotaCheck<'_> {
    /// A regular Pod that fits, but whose room preemptible work still runs in.
    pub(super) fn preemption(&mut self) {
        let judge = self.judge;
        let (Some(running), true) = (&judge.running, self.quota.enforces() && judge.regular.is_some()) else {
            return;
        };
        if let Some(Overrun { measure, .. }) = judge.running_overruns(self.quota).first() {
            let message = format!(
                "exceeded quota: {} {} that preemptible work under {} has yet to give back",
                self.needs(),
                in_words(&running.step.after, measure),
                self.quota.spec
            );
            self.deny(PREEMPTION, self.path, message);
        }
    }

    pub(super) fn preemptible_size(&mut self) {
        let proposal = self.judge.proposal;
        for workload in self.affected.iter().filter(|workload| workload.borrows_more()) {
            let declared = &workload.new.demand.preemptible;
            let namespace = &proposal.change.key.namespace;
            if let Some((measure, most)) = never_fits(declared, Sum::Running, self.quota, namespace, proposal.view()) {
                let spec = &self.quota.spec;
                let message = format!(
                    "exceeded quota: {} needs {}, and could never borrow so many ({} of {spec} leaves it at most {}).",
                    workload.label,
                    in_words(declared, measure),
                    spec.field(measure),
                    measure.figure(most)
                );
                self.deny(reason_for(measure), self.path, message);
            }
        }
    }
}
