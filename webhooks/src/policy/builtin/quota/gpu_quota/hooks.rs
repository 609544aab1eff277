//! The requests that `gpu-quota` sees, and which of them can do without it.

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::admission::review::Operation;
use admitd_core::k8s::core::{CLAIM_TEMPLATES, CLAIMS, PODS};
use admitd_core::k8s::resource::Resource;
use admitd_quota::requests::device_class::GpuClasses;
use admitd_quota::usage::hardware::Discovered;
use admitd_quota::workload::kind::{Role, WorkloadKind};
use admitd_quota::workload::kinds::jobs;
use admitd_quota::workload::kinds::table::CRON_JOBS;
use admitd_quota::workload::pod_sets::PodSetReader;

use super::cron_jobs::JOB_KIND;
use super::match_conditions::{self, MatchConditions, claims};
use super::{FailurePolicy, GpuQuotaPolicy};

impl GpuQuotaPolicy {
    /// Without `discovered`, the conditions know only the device classes that the config names.
    pub(super) fn hooks(&self, discovered: Option<&Discovered>) -> Vec<Hook> {
        let counted = &self.counted_kinds();
        let from_config = Discovered {
            classes: GpuClasses::named_in(&counted.gpu_settings),
            ..Discovered::default()
        };
        let conditions = MatchConditions {
            counted,
            discovered: discovered.unwrap_or(&from_config),
            with_visible_devices: self.deny_visible_devices,
        };
        let mut hooks = Vec::new();
        for kind in &counted.kinds {
            let hook = Hook::validate(*kind.source.resource).reserving();
            match kind.role {
                Role::Service => hooks.extend(for_service(kind, hook)),
                Role::Templated(reader) => hooks.extend(self.early_checks(kind, hook, reader, &conditions)),
                Role::Intermediate => {}
                Role::Pod => hooks.extend(self.for_pods(&conditions)),
                Role::ResourceClaim => hooks.extend(self.for_claims(&conditions)),
            }
        }
        if counted.kind(JOB_KIND).is_some() {
            hooks.push(for_creator(CRON_JOBS).when(conditions.templates(&CRON_JOBS, jobs::CRON_JOB)));
            let cron_jobs = Hook::validate(CRON_JOBS)
                .early_check()
                .when(match_conditions::may_change_charge());
            hooks.push(cron_jobs.when(conditions.templates(&CRON_JOBS, jobs::CRON_JOB)));
        }
        hooks
    }

    /// Makes `hook` one that no later check stands behind, and that thus goes by `podFailurePolicy`.
    fn last_check(&self, mut hook: Hook) -> Hook {
        hook.fail_open = self.pod_failure_policy == FailurePolicy::Ignore;
        hook
    }

    fn for_pods(&self, conditions: &MatchConditions) -> Vec<Hook> {
        let pods = Hook::validate(PODS);
        let evictions = pods.clone().subresource("eviction").only(Operation::Create);
        let mut deletes = vec![match_conditions::cuts_long_grace_period()];
        deletes.extend(
            self.from_reconcilers
                .max_grace_seconds
                .map(match_conditions::delays_preemptible_pod),
        );
        let mut hooks = vec![
            self.last_check(pods.clone().only(Operation::Create).reserving())
                .when(conditions.new_pod()),
            // An entry of its own, so that no create pays for its long condition.
            self.last_check(pods.clone().only(Operation::Update).reserving())
                .in_entry("update.pods")
                .when(conditions.updated_pod()),
            // If this one is skipped, the first denies what it would have mended.
            Hook::mutate(PODS)
                .only(Operation::Create)
                .early_check()
                .in_entry("pods")
                .when(conditions.usual_gpu_pod()),
            pods.clone()
                .only(Operation::Delete)
                .early_check()
                .in_entry("delete.pods")
                .when(deletes.join(" || ")),
            evictions
                .early_check()
                .in_entry("eviction.pods")
                .when(match_conditions::EVICTS_WITH_GRACE_PERIOD),
        ];
        if self.deny_visible_devices {
            let debug_containers = pods
                .subresource("ephemeralcontainers")
                .in_entry("ephemeralcontainers.pods");
            hooks.push(
                self.last_check(debug_containers)
                    .when(match_conditions::debug_container_shows_devices()),
            );
        }
        hooks
    }

    fn for_claims(&self, conditions: &MatchConditions) -> [Hook; 4] {
        let hook = Hook::validate(CLAIMS);
        let protection = Hook {
            operations: vec![Operation::Update, Operation::Delete],
            guards_finalizers: true,
            ..hook.clone()
        };
        let templates = Hook::validate(CLAIM_TEMPLATES)
            .only(Operation::Create)
            .reserving()
            .early_check();
        [
            hook.clone()
                .only(Operation::Create)
                .reserving()
                .early_check()
                .when(claims::HAS_NO_POD)
                .when(claims::asks_for_gpus(conditions, "spec")),
            templates.when(claims::asks_for_gpus(conditions, "spec.spec")),
            self.last_check(hook.subresource("status").reserving())
                .when(claims::GETS_DEVICES_OR_PODS)
                .when(claims::has_gpus(conditions, "object")),
            self.last_check(protection)
                .in_entry("finalizers.resourceclaims")
                .when(claims::loses_protection())
                .when(claims::has_gpus(conditions, "oldObject")),
        ]
    }

    /// The hooks that say no at `kubectl apply`. The hook on Pods stands behind them.
    fn early_checks(
        &self,
        kind: &WorkloadKind,
        hook: Hook,
        reader: &dyn PodSetReader,
        conditions: &MatchConditions,
    ) -> Vec<Hook> {
        let hook = hook.early_check();
        let mut writes = hook
            .clone()
            .when(match_conditions::may_change_charge())
            .when(conditions.is_top_level());
        let mut creates = for_creator(*kind.source.resource);
        if let Some(paths) = reader.paths() {
            let has_gpus = conditions.templates(kind.source.resource, paths);
            writes = writes.when(&has_gpus);
            creates = creates.when(has_gpus);
        }
        let mut hooks = vec![writes, creates];
        if kind.has_scale {
            let scale = hook.subresource("scale").when(match_conditions::SCALES_UP);
            hooks.push(scale.clone());
            if !kind.source.resource.custom && !self.autoscalers.is_empty() {
                let mut cut = scale.when(match_conditions::is_one_of_users(&self.autoscalers));
                cut.phase = Phase::Mutate;
                hooks.push(cut);
            }
        }
        hooks
    }
}

/// The hook that notes who has created a workload.
fn for_creator(resource: Resource) -> Hook {
    Hook::mutate(resource)
        .only(Operation::Create)
        .early_check()
        .when(match_conditions::HAS_NO_CONTROLLER)
}

fn for_service(kind: &WorkloadKind, hook: Hook) -> Vec<Hook> {
    let mut hooks = vec![hook.clone(), for_creator(*kind.source.resource)];
    if kind.has_scale {
        hooks.push(hook.subresource("scale"));
    }
    // A ClusterServingRuntime is an admin's to edit, and usage follows it.
    let references = kind.references.iter().map(|reference| reference.source.resource);
    for resource in references.filter(|resource| resource.namespaced) {
        let hook = Hook::validate(*resource);
        hooks.push(hook.clone().reserving());
        // A namespace must be able to go while admitd is down.
        hooks.push(hook.only(Operation::Delete).fail_open());
    }
    hooks
}
