//! The warning about a write that fits, but leaves little room.

use crate::k8s::resource::Key;
use crate::policy::Report;
use crate::quota::gpu_quota::Quota;
use crate::quota::standing::Proposal;

/// Tells a root that grows what room it leaves: on a dry run, or if that is under a tenth of a cap.
pub(super) fn room_left(proposal: &Proposal, quotas: &[(Key, &Quota)], dry_run: bool, report: &mut Report) {
    if !proposal.affected.iter().any(|root| proposal.change.writes(root)) {
        return;
    }
    for (key, quota) in quotas {
        let standing = proposal.standing(key, quota);
        let step = standing.step;
        let used = standing.used + step.after;
        let measures = [
            (
                "GPUs",
                Some(quota.spec.gpu_limit()),
                used.gpus,
                step.after.gpus > step.before.gpus,
            ),
            (
                "bytes of VRAM",
                quota.spec.vram_limit(),
                used.vram_bytes,
                step.after.vram_bytes > step.before.vram_bytes,
            ),
        ];
        for (unit, limit, used, rises) in measures {
            let Some(limit) = limit.filter(|_| rises) else { continue };
            let free = limit.saturating_sub(used);
            if dry_run || free.saturating_mul(10) < limit {
                let message = format!("this leaves {free} of the {limit} {unit} of GPUQuota {key} free");
                report.warn(proposal.change.path(), message);
            }
        }
    }
}
