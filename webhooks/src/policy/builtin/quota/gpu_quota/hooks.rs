//! The requests that `gpu-quota` sees, and which of them can do without it.

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::admission::review::Operation;
use admitd_core::k8s::core::CLAIM_TEMPLATES;
use admitd_quota::workload::kind::{Role, WorkloadKind};
use admitd_quota::workload::pod_sets::PodSetReader;
use admitd_quota::workload::registry::CountedKinds;

use super::match_conditions::{self, MatchConditions};
use super::{FailurePolicy, GpuQuotaPolicy};

impl GpuQuotaPolicy {
    pub(super) fn hooks(&self, counted: &CountedKinds) -> Vec<Hook> {
        let filters = MatchConditions {
            counted,
            with_visible_devices: self.deny_visible_devices,
        };
        let mut hooks = Vec::new();
        for kind in &counted.kinds {
            let hook = Hook::validate(*kind.source.resource).reserving();
            match kind.role {
                Role::Service => hooks.extend(for_service(kind, hook)),
                Role::Templated(reader) => hooks.extend(self.early_checks(kind, hook, reader, &filters)),
                Role::Intermediate => {}
                Role::Pod => hooks.push(self.pod_check(hook).when(filters.pod())),
                Role::ResourceClaim => {
                    let templates = Hook::validate(CLAIM_TEMPLATES).reserving().only(Operation::Create);
                    let hook = hook.when(match_conditions::may_leave_its_pod());
                    for (hook, spec) in [(hook, "spec"), (templates, "spec.spec")] {
                        hooks.push(self.pod_check(hook).when(filters.claim(spec)));
                    }
                }
            }
        }
        hooks
    }

    /// Nothing stands behind such a hook.
    fn pod_check(&self, mut hook: Hook) -> Hook {
        hook.fail_open = self.pod_failure_policy == FailurePolicy::Ignore;
        hook
    }

    /// The hooks that say no at `kubectl apply`. The hook on Pods stands behind them.
    fn early_checks(
        &self,
        kind: &WorkloadKind,
        hook: Hook,
        reader: &dyn PodSetReader,
        filters: &MatchConditions,
    ) -> Vec<Hook> {
        let hook = hook.early_check();
        let mut writes = hook
            .clone()
            .when(match_conditions::may_change_charge())
            .when(filters.is_top_level());
        if let Some(paths) = reader.paths() {
            writes = writes.when(filters.templates(paths));
        }
        let mut hooks = vec![writes];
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

fn for_service(kind: &WorkloadKind, hook: Hook) -> Vec<Hook> {
    let mut hooks = vec![hook.clone()];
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
