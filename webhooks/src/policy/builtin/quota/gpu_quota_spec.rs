//! The `gpu-quota-spec` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::admission::violation::Violation;
use crate::k8s::names::{Pattern, any_matches};
use crate::k8s::text::{Quoted, listed};
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::quota::charge::Priority;
use crate::quota::gpu_quota::{Quota, QuotaSpec};
use crate::view::{Projection, Undecided};

/// Denies malformed GPUQuotas, and those by which a tenant would limit other namespaces.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuQuotaSpec {
    /// Where quotas that cover other namespaces may live. Default: admitd's own and llmkube-system.
    admin_namespaces: Option<Vec<Pattern>>,
    /// Who may write such quotas anywhere, beside system:masters. Default: kubeadm:cluster-admins.
    admin_groups: Vec<String>,
}

impl Default for GpuQuotaSpec {
    fn default() -> Self {
        Self {
            admin_namespaces: None,
            admin_groups: vec!["kubeadm:cluster-admins".into()],
        }
    }
}

impl Builtin for GpuQuotaSpec {
    const ID: &str = "gpu-quota-spec";
}

impl GpuQuotaSpec {
    fn may_cover_others(&self, cx: &Context) -> bool {
        let is_admin = |group: &String| group == "system:masters" || self.admin_groups.contains(group);
        cx.request.user_info.groups.iter().any(is_admin)
            || match &self.admin_namespaces {
                Some(patterns) => any_matches(patterns, cx.namespace),
                None => [cx.own_namespace, "llmkube-system"].contains(&cx.namespace),
            }
    }
}

fn field_faults(spec: &QuotaSpec) -> Vec<Violation> {
    let mut faults = Vec::new();
    let mut fault = |path, message: String| faults.push(Violation::new("field", path, message));
    if spec.selector.is_some() == spec.namespace().is_some() {
        let given = if spec.selector.is_some() {
            "both are"
        } else {
            "neither is"
        };
        fault(
            "spec",
            format!("of selector and namespaceRef, {given} set; set exactly one"),
        );
    }
    match spec.gpu_count {
        None => fault("spec.gpuCount", "it is missing; set it, to 0 for no GPUs".into()),
        Some(count) if count < 0 || i32::try_from(count).is_err() => {
            fault(
                "spec.gpuCount",
                format!("{count} is out of range; use 0 to {}", i32::MAX),
            );
        }
        Some(_) => {}
    }
    if let Some(bytes) = spec.vram_bytes.filter(|&bytes| bytes < 0) {
        fault("spec.vramBytes", format!("{bytes} is negative; use 0 for no cap"));
    }
    if let Some(name) = spec
        .min_priority
        .as_ref()
        .filter(|name| !name.is_empty() && spec.floor().is_none())
    {
        let known = listed(Priority::ALL.map(Priority::as_str));
        fault(
            "spec.minPriority",
            format!("{} is no priority; use one of {known}", Quoted(name)),
        );
    }
    faults
}

impl Policy for GpuQuotaSpec {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(Quota::RESOURCE)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let (spec, old) = (cx.object.spec::<QuotaSpec>()?, cx.old_spec::<QuotaSpec>());
        if old.as_ref() == Some(&spec) {
            return Ok(());
        }
        report.deny_new(field_faults(&spec), old.as_ref().map(field_faults));
        if let Some(selector) = spec
            .selector
            .as_ref()
            .filter(|_| old.is_none_or(|old| old.selector != spec.selector))
        {
            for (path, fault) in selector.faults() {
                report.deny(
                    "selector",
                    format!("spec.selector.{path}"),
                    format!("{fault}; correct it"),
                );
            }
        }
        let reach = match spec.namespace() {
            _ if spec.selector.is_some() => Some("spec.selector"),
            Some(namespace) if namespace != cx.namespace => Some("spec.namespaceRef"),
            _ => None,
        };
        if let Some(path) = reach.filter(|_| !self.may_cover_others(cx)) {
            let message = format!(
                "the quota reaches beyond {}, which is not in adminNamespaces; cover only that namespace, or ask an admin",
                Quoted(cx.namespace)
            );
            report.deny("scope", path, message);
        }
        Ok(())
    }
}
