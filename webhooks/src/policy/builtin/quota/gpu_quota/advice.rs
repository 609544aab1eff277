//! Warnings about a write that fits, but leaves little room.

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::json::{get, join_path};
use crate::k8s::resource::Key;
use crate::k8s::text::counted;
use crate::policy::{Context, Report};
use crate::quota::charge::Charge;
use crate::quota::gpu_quota::Quota;
use crate::quota::kind::{Assessor, Rollout, WorkloadKind};
use crate::quota::standing::Proposal;
use crate::quota::usage::Usage;
use crate::view::Undecided;

/// The fields of a workload, or of a part of one, whose change replaces no Pod.
const OUTSIDE_THE_TEMPLATE: [&str; 16] = [
    "autoScaling",
    "deploymentStrategy",
    "maxReplicas",
    "minReadySeconds",
    "minReplicas",
    "paused",
    "prefill",
    "progressDeadlineSeconds",
    "replicas",
    "revisionHistoryLimit",
    "rolloutStrategy",
    "router",
    "scaleMetric",
    "scaleTarget",
    "scaling",
    "strategy",
];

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

/// An update to a workload that may replace its Pods.
pub(super) struct Update<'a> {
    pub cx: &'a Context<'a>,
    pub kind: &'static WorkloadKind,
    pub usage: &'a Usage,
    pub assessor: Assessor<'a>,
}

impl Update<'_> {
    /// Warns of each rollout that must start a Pod first, and has no room for it.
    pub fn warn_of_stalls(&self, quotas: &[(Key, &Quota)], report: &mut Report) -> Result<(), Undecided> {
        let Some(old) = self.cx.old else { return Ok(()) };
        let data = self.kind.source.project(self.cx.object)?;
        let Some(workload) = self.kind.workload(&*data) else {
            return Ok(());
        };
        let mut rollouts = workload.rollouts(self.assessor)?;
        rollouts.retain(|rollout| rollout.pod.gpus > 0 && rollout.replicas > 0);
        if rollouts.is_empty() {
            return Ok(());
        }
        let old_spec: Value = old.spec()?;
        let new_spec: Value = self.cx.object.spec()?;
        for rollout in rollouts {
            let path = rollout.part.as_slice();
            let Some((old, new)) = get(&old_spec, path).zip(get(&new_spec, path)) else {
                continue;
            };
            if template_of(old) == template_of(new) || !must_surge(&new[rollout.strategy], rollout.replicas) {
                continue;
            }
            for (key, _) in quotas
                .iter()
                .filter(|(key, quota)| !self.has_room_for(rollout.pod, key, quota))
            {
                report.warn(strategy_path(&rollout), stall_message(&rollout, key));
            }
        }
        Ok(())
    }

    /// Beside all that the workload runs now.
    fn has_room_for(&self, pod: Charge, key: &Key, quota: &Quota) -> bool {
        let used = self.usage.of_quota(key).charge() + pod;
        used.gpus <= quota.spec.gpu_limit() && quota.spec.vram_limit().is_none_or(|limit| used.vram_bytes <= limit)
    }
}

fn template_of(part: &Value) -> Vec<(&String, &Value)> {
    let fields = part.as_object().into_iter().flatten();
    fields
        .filter(|(key, _)| !OUTSIDE_THE_TEMPLATE.contains(&key.as_str()))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    rolling_update: Option<Limits>,
    /// An LLMInferenceService has them here.
    #[serde(flatten)]
    limits: Limits,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limits {
    max_surge: Option<IntOrPercent>,
    max_unavailable: Option<IntOrPercent>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum IntOrPercent {
    Int(u64),
    Percent(String),
}

/// Whether no old Pod may go before a new one is ready.
fn must_surge(strategy: &Value, replicas: u64) -> bool {
    const DEFAULT_PERCENT: u64 = 25;
    let strategy = Strategy::deserialize(strategy).unwrap_or_default();
    let hundredths_of_pods = |limit: Option<IntOrPercent>| match limit {
        Some(IntOrPercent::Int(pods)) => pods.saturating_mul(100),
        Some(IntOrPercent::Percent(text)) => replicas.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0)),
        None => replicas.saturating_mul(DEFAULT_PERCENT),
    };
    let limits = strategy.rolling_update.unwrap_or(strategy.limits);
    // Kubernetes rounds the surge up and the other down, and takes one Pod down if both come to 0.
    strategy.r#type != "Recreate"
        && hundredths_of_pods(limits.max_surge) > 0
        && hundredths_of_pods(limits.max_unavailable) < 100
}

fn strategy_path(rollout: &Rollout) -> String {
    join_path(&join_path("spec", rollout.part.unwrap_or_default()), rollout.strategy)
}

fn stall_message(rollout: &Rollout, quota: &Key) -> String {
    let gpus = counted(rollout.pod.gpus, "GPU");
    format!(
        "the rollout will wait, as GPUQuota {quota} has no room for one more Pod of {gpus}; \
         set maxUnavailable to 1 and maxSurge to 0, or free some GPUs"
    )
}
