//! The warning about a rollout that fits when it is done, but not on its way.

use admitd_core::k8s::json::{get, join_path};
use admitd_core::k8s::object::Object;
use admitd_core::k8s::text::counted;
use admitd_core::store::Undecided;
use admitd_quota::admit::projected::ProjectedUsage;
use admitd_quota::amount::Amount;
use admitd_quota::tree::Quota;
use admitd_quota::tree::spec::QuotaSpec;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kind::{Assessor, Rollout, WorkloadKind};
use serde::Deserialize;
use serde_json::Value;

use crate::policy::{Context, Report};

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

/// An update to a workload that may replace its Pods.
pub(super) struct Update<'a> {
    pub cx: &'a Context<'a>,
    pub kind: &'static WorkloadKind,
    pub usage: &'a Usage,
    pub assessor: Assessor<'a>,
}

impl Update<'_> {
    pub fn warn_of_stalls(&self, quotas: &[&Quota], report: &mut Report) -> Result<(), Undecided> {
        let Some(old) = self.cx.old else { return Ok(()) };
        let (declared, rollouts) = self.read(self.cx.object)?;
        if rollouts.is_empty() {
            return Ok(());
        }
        let (_, old_rollouts) = self.read(old)?;
        let old_spec: Value = old.spec()?;
        let new_spec: Value = self.cx.object.spec()?;
        for rollout in rollouts {
            let path = rollout.part.as_slice();
            let Some((old, new)) = get(&old_spec, path).zip(get(&new_spec, path)) else {
                continue;
            };
            let available = min_available(&new[rollout.strategy], rollout.replicas);
            if available == 0 || template_of(old) == template_of(new) {
                continue;
            }
            let old_pod = old_rollouts
                .iter()
                .find(|old| old.part == rollout.part)
                .map_or(Amount::NONE, |old| &old.pod);
            let peak = peak(old_pod, &rollout.pod, available);
            let other_parts = declared.beyond(rollout.pod.times(rollout.replicas));
            let projected = self.projected(&rollout);
            for quota in quotas.iter().filter(|quota| quota.enforces()) {
                if !projected.overruns(quota, &(&other_parts + &peak)).is_empty() {
                    report.warn(strategy_path(&rollout), stall_message(&peak, &quota.spec));
                }
            }
        }
        Ok(())
    }

    /// The charge that one version of the workload declares, and its rollouts that have GPUs.
    fn read(&self, object: &Object) -> Result<(Amount, Vec<Rollout>), Undecided> {
        let data = self.kind.source.project(object)?;
        let Some(workload) = self.kind.workload(&*data) else {
            return Ok(Default::default());
        };
        let mut rollouts = workload.rollouts(self.assessor)?;
        rollouts.retain(|rollout| rollout.pod.gpus() > 0);
        Ok((workload.assess(self.assessor)?.demand.charge, rollouts))
    }

    fn projected(&self, rollout: &Rollout) -> ProjectedUsage<'_> {
        let Context {
            namespace,
            object,
            view,
            ..
        } = *self.cx;
        let own = self.usage.charge(self.kind.name, namespace, &object.meta.name);
        ProjectedUsage::of_rollout(
            own.clone(),
            rollout.pod.clone(),
            namespace,
            self.usage,
            view.store(),
            self.usage.now(),
        )
    }
}

/// The most that a rollout needs at once: the Pods that stay `available`, one of them old, and a new one.
fn peak(old_pod: &Amount, new_pod: &Amount, available: u64) -> Amount {
    old_pod + old_pod.at_least(new_pod).times(available - 1) + new_pod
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

/// The number of Pods that must be ready throughout.
fn min_available(strategy: &Value, replicas: u64) -> u64 {
    const DEFAULT_PERCENT: u64 = 25;
    let strategy = Strategy::deserialize(strategy).unwrap_or_default();
    if strategy.r#type == "Recreate" {
        return 0;
    }
    let hundredths_of_pods = |limit: Option<IntOrPercent>| match limit {
        Some(IntOrPercent::Int(pods)) => pods.saturating_mul(100),
        Some(IntOrPercent::Percent(text)) => replicas.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0)),
        None => replicas.saturating_mul(DEFAULT_PERCENT),
    };
    let limits = strategy.rolling_update.unwrap_or(strategy.limits);
    // Kubernetes rounds the surge up and the other down, and takes one Pod down if both come to 0.
    let at_least = u64::from(hundredths_of_pods(limits.max_surge) == 0);
    replicas.saturating_sub((hundredths_of_pods(limits.max_unavailable) / 100).max(at_least))
}

fn strategy_path(rollout: &Rollout) -> String {
    join_path(&join_path("spec", rollout.part.unwrap_or_default()), rollout.strategy)
}

fn stall_message(peak: &Amount, quota: &QuotaSpec) -> String {
    format!(
        "the rollout will wait, as it needs {} at once, for which {quota} has no room; \
         raise maxUnavailable and set maxSurge to 0, or free some GPUs",
        counted(peak.gpus(), "GPU")
    )
}
