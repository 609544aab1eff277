//! Deleting a Model, a runtime or a config frees nothing: the Pods that use it keep running.

use super::Change;
use super::affected::AffectedWorkload;
use super::judge::{Findings, NAMES_SHOWN, names};
use super::kind::Assessor;
use super::rates::Rates;
use super::tree::Node;
use crate::k8s::resource::Key;
use crate::view::{Reader, Undecided};

/// The workloads that `deletion` would stall while they have GPUs, or charge differently.
pub(crate) fn users(deletion: &Change, rates: &Rates, read: Reader) -> Result<Vec<AffectedWorkload>, Undecided> {
    let namespace = &deletion.key.namespace;
    let assessor = Assessor { namespace, rates, read };
    let mut users = Vec::new();
    for in_view in deletion.affected_workloads(rates, read)?.into_iter().filter(is_harmed) {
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

/// What each of `quotas` has against a deletion that has `users`.
pub(crate) fn findings(deletion: &Change, users: &[AffectedWorkload], quotas: &[&Node]) -> Findings {
    let kind = deletion.source.resource.kind;
    let users = names(users);
    let mut findings = Findings::default();
    for quota in quotas {
        let message = format!(
            "the {kind} is in use by {users}, whose GPUs count under {}; delete or stop what uses it first",
            quota.terms
        );
        findings.add(quota, "in-use", "metadata.name", message);
    }
    findings
}
