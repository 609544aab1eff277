//! The requests that `gpu-quota` sees, and which of them can do without it.

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::admission::review::Operation;
use admitd_core::k8s::core::CLAIM_TEMPLATES;
use admitd_quota::workload::kind::{Role, WorkloadKind};
use admitd_quota::workload::pod_sets::Layout;
use admitd_quota::workload::registry::ChargeSettings;

use super::match_conditions::Filters;
use super::{FailurePolicy, GpuQuota, match_conditions as filters};

impl GpuQuota {
    pub(super) fn hooks(&self, settings: &ChargeSettings) -> Vec<Hook> {
        let filters = Filters {
            settings,
            with_back_door: self.deny_visible_devices,
        };
        let mut hooks = Vec::new();
        for kind in &settings.kinds {
            let hook = Hook::validate(*kind.source.resource).reserving();
            match kind.role {
                Role::Service => hooks.extend(for_service(kind, hook)),
                Role::Declared(layout) => hooks.extend(self.early_checks(kind, hook, layout, &filters)),
                Role::Link => {}
                Role::Pod => hooks.push(self.backstop(hook).when(filters.pod())),
                Role::Claim => {
                    let templates = Hook::validate(CLAIM_TEMPLATES).reserving().only(Operation::Create);
                    let hook = hook.when(filters::may_leave_its_pod());
                    for (hook, spec) in [(hook, "spec"), (templates, "spec.spec")] {
                        hooks.push(self.backstop(hook).when(filters.claim(spec)));
                    }
                }
            }
        }
        hooks
    }

    /// Nothing stands behind such a hook.
    fn backstop(&self, mut hook: Hook) -> Hook {
        hook.fail_open = self.pod_failure_policy == FailurePolicy::Ignore;
        hook
    }

    /// The hooks that say no at `kubectl apply`. The hook on Pods stands behind them.
    fn early_checks(&self, kind: &WorkloadKind, hook: Hook, layout: &dyn Layout, filters: &Filters) -> Vec<Hook> {
        let hook = hook.early_check();
        let mut writes = hook.clone().when(filters::may_change_charge()).when(filters.root());
        if let Some(paths) = layout.paths() {
            writes = writes.when(filters.templates(paths));
        }
        let mut hooks = vec![writes];
        if kind.has_scale {
            let scale = hook.subresource("scale").when(filters::SCALES_UP);
            hooks.push(scale.clone());
            if !kind.source.resource.custom && !self.autoscalers.is_empty() {
                let mut cut = scale.when(filters::is_one_of_users(&self.autoscalers));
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
