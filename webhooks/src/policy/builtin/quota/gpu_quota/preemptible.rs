//! What a review does about the label `admitd.dev/preemptible`, apart from counting GPUs.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Undecided;
use admitd_quota::admit::projected::Proposal;
use admitd_quota::workload::kind::{Role, WorkloadKind};
use admitd_quota::workload::kinds::pod::LivePod;
use admitd_quota::workload::kinds::table::CRON_JOBS;
use admitd_quota::workload::preemptible::{DEFAULT_GRACE_SECONDS, INHERITED, PREEMPTIBLE_LABEL, has_label};
use serde_json::Value;

use super::reconcilers::PREEMPTION;
use super::validate::Verdicts;
use crate::policy::Report;

/// admitd writes this as it preempts, and no tenant may.
const POD_STATUSES: Resource = Resource::built_in("", "pods/status", "Pod");

/// etcd refuses an object beyond 1.5 MiB. A Pod near that could be neither marked nor deleted.
const MAX_POD_BYTES: usize = 1 << 20;

fn label_path() -> String {
    format!("metadata.labels[{PREEMPTIBLE_LABEL}]")
}

impl Verdicts<'_> {
    fn max_grace_seconds(&self) -> Option<i64> {
        self.usage.counted().gpu_settings.max_grace_seconds.map(i64::from)
    }

    /// The new Pod with its workload's label and a grace period that is short enough, if it is preemptible.
    /// `patched` is the Pod with the changes so far.
    ///
    /// A kubelet keeps to the first grace period that it sees, and a Job's controller deletes a Pod with the Pod's own.
    pub(super) fn as_preemptible(
        &self,
        pods: &WorkloadKind,
        patched: Option<&Value>,
    ) -> Result<Option<Value>, Undecided> {
        let meta = &self.cx.object.meta;
        let Some(longest) = self.max_grace_seconds().filter(|_| meta.version() == 0) else {
            return Ok(None);
        };
        let inherits = meta.label(PREEMPTIBLE_LABEL).is_none()
            && meta.controller().is_some()
            && self.has_labelled_workload(pods)?;
        if !inherits && !has_label(meta) {
            return Ok(None);
        }
        let mut pod = patched.cloned().map_or_else(|| self.cx.object.to_value(), Ok)?;
        if inherits {
            *slot(&mut pod, &["metadata", "labels", PREEMPTIBLE_LABEL]) = "true".into();
            *slot(&mut pod, &["metadata", "annotations", INHERITED]) = "true".into();
        }
        if pod["spec"]["terminationGracePeriodSeconds"]
            .as_i64()
            .unwrap_or(DEFAULT_GRACE_SECONDS)
            > longest
        {
            *slot(&mut pod, &["spec", "terminationGracePeriodSeconds"]) = longest.into();
        }
        Ok(Some(pod))
    }

    fn has_labelled_workload(&self, pods: &WorkloadKind) -> Result<bool, Undecided> {
        let pod = pods.source.project(self.cx.object)?;
        let owners = self.usage.owners(self.cx.namespace, self.cx.read);
        let top = owners.top_level(pod.downcast_ref::<LivePod>().and_then(|pod| pod.owner.as_ref()))?;
        let workload = top.and_then(|top| {
            self.usage
                .counted()
                .kind(top.kind)?
                .workload(owners.row(&top)?.untyped()?)
        });
        Ok(workload
            .map(|workload| workload.assess(self.assessor()))
            .transpose()?
            .is_some_and(|own| own.demand.marks.is_labelled))
    }

    /// The denial of a preemptible Pod that would pass others. Only the leader may let it start then.
    pub(super) fn out_of_turn(&self, proposal: &Proposal) -> Result<Option<Violation>, Undecided> {
        let Some(obstacle) = proposal.reason_to_queue() else {
            return Ok(None);
        };
        let is_admitd = self.cx.read.user_may("patch", &POD_STATUSES, &Key::default())?;
        Ok((is_admitd == Some(false)).then_some(obstacle))
    }

    /// The denial of a preemptible Pod that is too large to be sure of stopping. One that is too large already may shrink.
    pub(super) fn oversized_borrower(&self) -> Option<Violation> {
        let size = self.cx.object.text().len();
        let shrinks = |old: &Object| has_label(&old.meta) && old.text().len() >= size;
        let is_too_large = size > MAX_POD_BYTES && has_label(&self.cx.object.meta) && !self.cx.old.is_some_and(shrinks);
        let message = || format!("a preemptible Pod may have {MAX_POD_BYTES} bytes, and this one has {size}");
        is_too_large.then(|| Violation::new("too-large", label_path(), message()))
    }

    /// Warns of a label that will not do what its writer expects, and denies taking it off a Pod that is being preempted.
    pub(super) fn check_label(&self, kind: Option<&WorkloadKind>, report: &mut Report) -> Result<(), Undecided> {
        let meta = &self.cx.object.meta;
        let [old, new] = [self.cx.old.map(|old| &old.meta), Some(meta)].map(|meta| meta?.label(PREEMPTIBLE_LABEL));
        if old == new {
            return Ok(());
        }
        let pods = kind.filter(|kind| matches!(kind.role, Role::Pod));
        if let Some((pods, old)) = pods.zip(self.cx.old)
            && pods
                .source
                .project(old)?
                .downcast_ref::<LivePod>()
                .is_some_and(|pod| pod.marks.is_target)
        {
            let message = "the Pod is being preempted, so it is too late to make it regular";
            report.deny_all([Violation::new("preempted", label_path(), message)]);
        }
        let warning = match new {
            None | Some("false") => return Ok(()),
            Some(value) if value != "true" => format!("{} does not make it preemptible; write \"true\"", Quoted(value)),
            _ if self.max_grace_seconds().is_none() => format!("it has no effect, since {PREEMPTION} is off"),
            _ if self.cx.is(CRON_JOBS) => {
                "a CronJob's Jobs do not get it; put it in spec.jobTemplate.metadata.labels".into()
            }
            _ if pods.is_some() && meta.controller().is_none() => {
                "if this Pod is preempted it is gone, since nothing makes a new one".into()
            }
            _ => return Ok(()),
        };
        report.warn(label_path(), warning);
        Ok(())
    }
}
