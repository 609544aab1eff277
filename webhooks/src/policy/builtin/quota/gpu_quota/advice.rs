//! The warning about a write that fits, but leaves little room.

use admitd_quota::admit::checks::Judge;
use admitd_quota::amount::Measure;

use crate::policy::Report;

/// Tells a workload that grows what room it leaves: on a dry run, or if that is under a tenth of a cap.
pub(super) fn room_left(judge: &Judge, dry_run: bool, report: &mut Report) {
    let Judge { proposal, used, .. } = judge;
    if !proposal
        .affected
        .iter()
        .any(|workload| proposal.change.writes(workload))
    {
        return;
    }
    for quota in judge.quotas {
        for (measure, limit) in quota.spec.limits(proposal.now) {
            let [before, after] = used.committed(quota, measure);
            let Some(free) = limit.checked_sub(after) else {
                continue;
            };
            let is_worth_telling = dry_run || free.saturating_mul(10) < limit;
            if !is_worth_telling || after <= before {
                continue;
            }
            let unit = match measure {
                Measure::Gpus => "GPUs".into(),
                Measure::Memory => "bytes of VRAM".into(),
                Measure::Model(name) => format!("{name} GPUs"),
            };
            let message = format!("this leaves {free} of the {limit} {unit} of {} free", quota.spec);
            report.warn(proposal.change.path(), message);
        }
    }
}
