//! Writes that would lower a charge while the operator keeps the Pods.
//!
//! Deleting a Model, a runtime or a config is one of them: the Pods that use it keep running.

use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::counted;
use admitd_core::store::{Reader, Undecided};

use super::{Findings, NAMES_SHOWN, QuotaCheck, names};
use crate::admit::affected::AffectedWorkload;
use crate::admit::change::Change;
use crate::requests::hardware::Hardware;
use crate::tree::Quota;
use crate::workload::kind::Assessor;

/// The workloads that `deletion` would stall while they have GPUs, or charge differently.
pub fn users_of_deleted(
    deletion: &Change,
    hardware: Hardware,
    read: Reader,
) -> Result<Vec<AffectedWorkload>, Undecided> {
    let namespace = &deletion.key.namespace;
    let assessor = Assessor {
        namespace,
        hardware,
        read,
    };
    let mut users = Vec::new();
    for in_view in deletion
        .affected_declarations(hardware, read)?
        .into_iter()
        .filter(is_harmed)
    {
        // Clients delete or change a service and then delete its Model, sooner than a watch can tell.
        let current = read.current_row(deletion.kind.source, &Key::new(namespace, &in_view.name))?;
        let Some(row) = current.filter(|row| !row.terminating) else {
            continue;
        };
        users.extend(
            deletion
                .dependent(deletion.kind, in_view.name, row, assessor)?
                .filter(is_harmed),
        );
        if users.len() == NAMES_SHOWN {
            break;
        }
    }
    Ok(users)
}

fn is_harmed(workload: &AffectedWorkload) -> bool {
    workload.stalls_on().is_some() || workload.changes_charge()
}

/// The denial that each of `quotas` gives for deleting an object that `users` still need.
pub fn findings_of_deletion(deletion: &Change, users: &[AffectedWorkload], quotas: &[&Quota]) -> Findings {
    let kind = deletion.source.resource.kind;
    let users = names(users);
    let mut findings = Findings::default();
    for quota in quotas {
        let message = format!(
            "the {kind} is in use by {users}, whose GPUs count under {}; delete or stop what uses it first",
            quota.spec
        );
        findings.add(quota, "in-use", "metadata.name", message);
    }
    findings
}

impl QuotaCheck<'_> {
    pub(super) fn unbounded(&mut self) {
        let quota = &self.quota.spec;
        for workload in self.affected {
            let name = &workload.name;
            for component in workload.unbounded_components() {
                let message =
                    format!("Knative may scale {name} without bound, which {quota} cannot hold; set maxReplicas");
                self.deny("unbounded", format!("spec.{component}.maxReplicas"), message);
            }
        }
    }

    pub(super) fn stalls(&mut self) {
        let quota = &self.quota.spec;
        for workload in self.affected {
            let Some(missing) = workload.stalls_on() else { continue };
            let message = format!(
                "{} would lack {missing}, so its Pods would keep GPUs that {quota} could not count; \
                 create that before this write, or stop the service first",
                workload.name
            );
            self.deny("stalled", self.path, message);
        }
    }

    pub(super) fn dropped_replicas(&mut self) {
        let quota = &self.quota.spec;
        for workload in self.affected {
            let name = &workload.name;
            for (path, replicas) in workload.dropped_replicas() {
                let message = format!(
                    "without the field, KServe keeps the {replicas} replicas of {name}, and {quota} \
                     could not count them; set it to the number that you want"
                );
                self.deny("replicas-removed", path, message);
            }
        }
    }

    pub(super) fn hidden_revisions(&mut self) {
        let quota = &self.quota.spec;
        for workload in self.affected {
            for revision in workload.hidden_revisions() {
                let message = format!(
                    "while traffic is split, the larger revision of {} keeps up to {}, which {quota} \
                     could not count; send all traffic to the new revision",
                    workload.name,
                    counted(revision.charge.gpus(), "GPU")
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
