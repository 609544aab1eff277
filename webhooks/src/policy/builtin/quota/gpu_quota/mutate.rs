//! What `gpu-quota` changes in a request, where a denial would serve its writer worse.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::{push, slot};
use admitd_core::store::Undecided;
use admitd_quota::admit::change::Change;
use admitd_quota::admit::checks::Judge;
use admitd_quota::admit::checks::limits::PREEMPTION;
use admitd_quota::tree::available::largest_fitting;
use admitd_quota::workload::kind::WorkloadKind;
use admitd_quota::workload::kinds::pod::QUOTA_GATE;
use admitd_quota::workload::preemptible::AWAITS_PREEMPTION;
use serde_json::{Value, json};

use super::validate::Verdicts;
use super::visible_devices::VisibleDevices;
use crate::policy::Report;

impl Verdicts<'_> {
    /// The object as it should be: a new workload or Pod, or an autoscaler's `/scale`. Whatever stays undecided is left to `validate`.
    pub fn mutate(&self, report: &mut Report) -> Result<Option<Value>, Undecided> {
        if !self.cx.is_create() {
            report.patch_restricts = true;
            return unless_undecided(self.cut_scale(report));
        }
        let pods = self.kind().filter(|kind| kind.is_pod_or_claim());
        let pod = pods.map_or(Ok(None), |kind| unless_undecided(self.mend_pod(kind, report)))?;
        report.patch_restricts = pod.is_some();
        unless_undecided(self.with_creator(pod))
    }

    fn mend_pod(&self, kind: &WorkloadKind, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let quotas = self.quotas()?;
        if !quotas.iter().any(|quota| quota.enforces()) {
            return if quotas.is_empty() {
                Ok(None)
            } else {
                self.as_preemptible(kind, None)
            };
        }
        let mut pod = None;
        if self.policy.deny_visible_devices {
            pod = VisibleDevices {
                cx: self.cx,
                kind,
                usage: self.usage,
            }
            .without_variable(report)?;
        }
        let preemptible = unless_undecided(self.as_preemptible(kind, pod.as_ref()))?;
        let obstacle = unless_undecided(self.reason_to_wait(preemptible.as_ref()))?;
        let pod = preemptible.or(pod);
        let Some(obstacle) = obstacle else {
            return Ok(pod);
        };
        let mut pod = pod.map_or_else(|| self.cx.object.to_value(), Ok)?;
        if obstacle.reason == PREEMPTION {
            *slot(&mut pod, &["metadata", "annotations", AWAITS_PREEMPTION]) = "true".into();
            pin_by_affinity(&mut pod);
        } else if let Some(annotations) = pod.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
            // It may have been copied from a Pod that had it.
            annotations.remove(AWAITS_PREEMPTION);
        }
        let gates = slot(&mut pod, &["spec", "schedulingGates"]);
        let others = gates.as_array().into_iter().flatten().cloned();
        *gates = others.chain([json!({"name": QUOTA_GATE})]).collect();
        report.warn(
            "spec.schedulingGates",
            format!("the Pod will wait for room: {}", obstacle.message),
        );
        Ok(Some(pod))
    }

    /// The lack of room for which a new Pod should wait. A controller that is denied backs off for up to 1,000 s, and
    /// free room does not wake it. A person wants the answer at once, unless preemptible work is all that is in the way.
    /// `preemptible` is the Pod as it has been patched, if it is that.
    fn reason_to_wait(&self, preemptible: Option<&Value>) -> Result<Option<Violation>, Undecided> {
        // A Pod that is stored, as `audit` sees it, can get no gate.
        let meta = &self.cx.object.meta;
        let has_controller = meta.controller().is_some();
        if meta.version() != 0 || !(has_controller || preemptible.is_some() || self.usage.has_borrowers()) {
            return Ok(None);
        }
        let change = preemptible.map_or_else(|| self.change(), |pod| self.change_to(&pod.to_string(), None))?;
        let Some(change) = change.filter(|change| change.pod().is_some_and(|pod| !pod.gates.quota)) else {
            return Ok(None);
        };
        let names_node = change.pod().is_some_and(|pod| pod.node.is_some());
        if names_node && (preemptible.is_some() || !self.usage.has_borrowers()) {
            return Ok(None);
        }
        let (quotas, affected) = (self.quotas()?, change.affected_workloads(self.usage, self.cx.read)?);
        if affected.is_empty() {
            return Ok(None);
        }
        let kept = self.kept_for_waiting_pods(&change, &affected);
        let judge = Judge::new(self.proposal(&change, &affected, &kept), &quotas);
        let is_preemptible = judge.proposal.is_preemptible();
        if !is_preemptible && judge.has_room() {
            return Ok(None);
        }
        let obstacles = judge.findings()?.violations;
        let Some(first) = obstacles.first() else {
            return Ok(judge.proposal.reason_to_queue());
        };
        let waits = match (is_preemptible, has_controller && !names_node) {
            // The replacement of a Pod that was preempted for a spent budget waits for the next month.
            (true, true) => judge.could_ever_borrow(),
            (true, false) | (false, true) => judge.would_fit_later(&judge.charge_of_pod(), &obstacles),
            (false, false) => first.reason == PREEMPTION,
        };
        Ok(waits.then(|| first.clone()))
    }

    /// An autoscaler gets the replicas that fit, and not none.
    fn cut_scale(&self, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let user = &self.cx.request.user_info.username;
        if !self.policy.autoscalers.iter().any(|autoscaler| autoscaler == user) {
            return Ok(None);
        }
        let Some(mut change) = self.change()? else {
            return Ok(None);
        };
        let (Some((old, asked)), Some(mut obstacle)) = (change.scale(), self.first_obstacle(&change)?) else {
            return Ok(None);
        };
        let replicas = largest_fitting(old, asked, |replicas| {
            change.scale_to(replicas);
            Ok::<_, Undecided>(self.first_obstacle(&change)?.is_none())
        })?;
        // The autoscaler itself will report that it got all that it asked for.
        obstacle.message = format!(
            "the autoscaler gets {replicas} of {asked} replicas: {}",
            obstacle.message
        );
        report.reductions.push(obstacle);

        let mut scale = self.cx.object.to_value()?;
        *slot(&mut scale, &["spec", "replicas"]) = replicas.into();
        Ok(Some(scale))
    }

    fn first_obstacle(&self, change: &Change) -> Result<Option<Violation>, Undecided> {
        let (quotas, affected) = (self.quotas()?, change.affected_workloads(self.usage, self.cx.read)?);
        let findings = Judge::new(self.proposal(change, &affected, &Default::default()), &quotas).findings()?;
        Ok(findings.violations.into_iter().next())
    }
}

/// Replaces a Pod's `nodeName` with an affinity for that Node, as a DaemonSet's Pods have, since only such a Pod can
/// have a gate. The toleration lets the Pod on a tainted Node, as `nodeName` did.
fn pin_by_affinity(pod: &mut Value) {
    let name = pod["spec"].as_object_mut().and_then(|spec| spec.remove("nodeName"));
    let Some(name) = name.filter(|name| name != "") else {
        return;
    };
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let terms = slot(
        pod,
        &["spec", "affinity", "nodeAffinity", required, "nodeSelectorTerms"],
    );
    if !terms.is_array() {
        *terms = json!([{}]);
    }
    for term in terms.as_array_mut().into_iter().flatten() {
        push(
            term,
            &["matchFields"],
            json!({"key": "metadata.name", "operator": "In", "values": [name]}),
        );
    }
    push(
        pod,
        &["spec", "tolerations"],
        json!({"operator": "Exists", "effect": "NoSchedule"}),
    );
}

fn unless_undecided<T>(outcome: Result<Option<T>, Undecided>) -> Result<Option<T>, Undecided> {
    match outcome {
        Err(Undecided::Failed(_)) => Ok(None),
        outcome => outcome,
    }
}
