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
use admitd_quota::workload::kind::{Assessor, Rollout, Upgrade, WorkloadKind};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::policy::{Context, Report};

/// The fields of a workload, or of a part of one, whose change replaces no Pod.
const OUTSIDE_THE_TEMPLATE: [&str; 19] = [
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
    "scaleStrategy",
    "scaleTarget",
    "scaling",
    "serveConfigV2",
    "strategy",
    "upgradeStrategy",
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
            let pace = Pace::of(rollout.upgrade, &new[rollout.strategy], rollout.replicas);
            if matches!(pace, Pace::Rolling { available: 0 }) || template_of(old) == template_of(new) {
                continue;
            }
            let before = old_rollouts.iter().find(|old| old.part == rollout.part);
            let (old_pod, old_replicas) = before.map_or((Amount::NONE, 0), |old| (&old.pod, old.replicas));
            let peak = match pace {
                Pace::Rolling { available } => peak(old_pod, &rollout.pod, available),
                Pace::SecondSet => old_pod.times(old_replicas) + rollout.pod.times(rollout.replicas),
            };
            let other_parts = declared.beyond(rollout.pod.times(rollout.replicas));
            let projected = self.projected(&rollout);
            for quota in quotas.iter().filter(|quota| quota.enforces()) {
                if !projected.overruns(quota, &(&other_parts + &peak)).is_empty() {
                    report.warn(strategy_path(&rollout), stall_message(&peak, &quota.spec, pace));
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
        let demand = workload.assess(self.assessor)?.demand;
        rollouts.retain(|rollout| rollout.pod.gpus() > 0 && demand.preemptible.is_zero());
        Ok((demand.charge, rollouts))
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

fn template_of(part: &Value) -> Value {
    let mut template = part.clone();
    let strip = |fields: &mut Value| {
        if let Value::Object(fields) = fields {
            fields.retain(|key, _| !OUTSIDE_THE_TEMPLATE.contains(&key.as_str()));
        }
    };
    strip(&mut template);
    // KubeRay scales a group in the cluster that runs.
    if let Some(Value::Array(groups)) = template.pointer_mut("/rayClusterConfig/workerGroupSpecs") {
        groups.iter_mut().for_each(strip);
    }
    template
}

/// How many old Pods stay while new ones start.
#[derive(Clone, Copy)]
enum Pace {
    /// This many replicas must be ready throughout.
    Rolling { available: u64 },
    /// All new Pods start before an old one stops.
    SecondSet,
}

impl Pace {
    fn of(upgrade: Upgrade, strategy: &Value, replicas: u64) -> Self {
        let strategy = Strategy::deserialize(strategy).unwrap_or_default();
        let limits = match upgrade {
            _ if ["Recreate", "None"].contains(&&*strategy.r#type) => return Self::Rolling { available: 0 },
            Upgrade::RayService => return Self::SecondSet,
            Upgrade::ArgoRollout if strategy.blue_green.is_some() => return Self::SecondSet,
            Upgrade::ArgoRollout | Upgrade::Deployment => strategy.rolling_update.unwrap_or(strategy.limits),
            Upgrade::LeaderWorkerSet => {
                let limits = strategy.rolling_update.unwrap_or_default();
                Limits {
                    max_surge: limits.max_surge.or(Some(IntOrPercent::Int(0))),
                    max_unavailable: limits.max_unavailable.or(Some(IntOrPercent::Int(1))),
                }
            }
        };
        Self::Rolling {
            available: min_available(limits, replicas),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    r#type: String,
    #[serde(alias = "rollingUpdateConfiguration", alias = "canary")]
    rolling_update: Option<Limits>,
    blue_green: Option<IgnoredAny>,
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
fn min_available(limits: Limits, replicas: u64) -> u64 {
    const DEFAULT_PERCENT: u64 = 25;
    let hundredths_of_pods = |limit: Option<IntOrPercent>| match limit {
        Some(IntOrPercent::Int(pods)) => pods.saturating_mul(100),
        Some(IntOrPercent::Percent(text)) => replicas.saturating_mul(text.trim_end_matches('%').parse().unwrap_or(0)),
        None => replicas.saturating_mul(DEFAULT_PERCENT),
    };
    // Kubernetes rounds the surge up and the other down, and takes one Pod down if both come to 0.
    let at_least = u64::from(hundredths_of_pods(limits.max_surge) == 0);
    replicas.saturating_sub((hundredths_of_pods(limits.max_unavailable) / 100).max(at_least))
}

fn strategy_path(rollout: &Rollout) -> String {
    join_path(&join_path("spec", rollout.part.unwrap_or_default()), rollout.strategy)
}

fn stall_message(peak: &Amount, quota: &QuotaSpec, pace: Pace) -> String {
    let advice = match pace {
        Pace::Rolling { .. } => "raise maxUnavailable and set maxSurge to 0, or free some GPUs",
        Pace::SecondSet => "all new Pods start before the old ones stop, so free some GPUs, or ask for a surge",
    };
    format!(
        "the rollout will wait, as it needs {} at once, for which {quota} has no room; {advice}",
        counted(peak.gpus(), "GPU")
    )
}
