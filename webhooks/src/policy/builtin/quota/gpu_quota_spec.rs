//! The `gpu-quota-spec` policy.

mod cluster;
mod reach;

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::names::{Pattern, any_matches};
use admitd_core::k8s::text::{Quoted, listed};
use admitd_core::store::{Projection, Undecided};
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::api::gpu_quota::{GpuQuota, GpuQuotaSpec};
use admitd_quota::priority::Priority;
use admitd_quota::tree::spec::QuotaSpec;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

/// Denies malformed GPUQuotas and ClusterGPUQuotas, and those by which a tenant would limit other namespaces.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct GpuQuotaSpecPolicy {
    /// Where quotas that cover other namespaces may live. Default: admitd's own and llmkube-system.
    admin_namespaces: Option<Vec<Pattern>>,
    /// Who may write such quotas anywhere, beside system:masters. Default: kubeadm:cluster-admins.
    admin_groups: Vec<String>,
}

impl Default for GpuQuotaSpecPolicy {
    fn default() -> Self {
        Self {
            admin_namespaces: None,
            admin_groups: vec!["kubeadm:cluster-admins".into()],
        }
    }
}

impl Builtin for GpuQuotaSpecPolicy {
    const ID: &str = "gpu-quota-spec";
}

impl GpuQuotaSpecPolicy {
    fn may_cover_others(&self, cx: &Context) -> bool {
        let is_admin = |group: &String| group == "system:masters" || self.admin_groups.contains(group);
        if cx.request.user_info.groups.iter().any(is_admin) {
            return true;
        }
        match &self.admin_namespaces {
            Some(patterns) => any_matches(patterns, cx.namespace),
            None => [cx.own_namespace, "llmkube-system"].contains(&cx.namespace),
        }
    }
}

fn field_faults(spec: &GpuQuotaSpec) -> Vec<Violation> {
    let mut faults = Vec::new();
    if spec.selector.is_some() == spec.namespace().is_some() {
        let given = if spec.selector.is_some() {
            "both are"
        } else {
            "neither is"
        };
        let message = format!("of selector and namespaceRef, {given} set; set exactly one");
        faults.push(Violation::new("field", "spec", message));
    }
    if let Some(message) = gpu_count_fault(spec.gpu_count) {
        faults.push(Violation::new("field", "spec.gpuCount", message));
    }
    if let Some(bytes) = spec.vram_bytes
        && bytes < 0
    {
        let message = format!("{bytes} is negative; use 0 for no cap");
        faults.push(Violation::new("field", "spec.vramBytes", message));
    }
    if let Some(name) = &spec.min_priority
        && !name.is_empty()
        && spec.floor().is_none()
    {
        let known = listed(Priority::ALL.map(Priority::as_str));
        let message = format!("{} is no priority; use one of {known}", Quoted(name));
        faults.push(Violation::new("field", "spec.minPriority", message));
    }
    faults
}

fn gpu_count_fault(count: Option<i64>) -> Option<String> {
    let Some(count) = count else {
        return Some("it is missing; set it, to 0 for no GPUs".into());
    };
    if count < 0 || count > i64::from(i32::MAX) {
        return Some(format!("{count} is out of range; use 0 to {}", i32::MAX));
    }
    None
}

/// The field by which a quota in `own_namespace` may cover others.
fn field_reaching_out(spec: &GpuQuotaSpec, own_namespace: &str) -> Option<&'static str> {
    if spec.selector.is_some() {
        return Some("spec.selector");
    }
    if spec.namespace()? != own_namespace {
        return Some("spec.namespaceRef");
    }
    None
}

impl Policy for GpuQuotaSpecPolicy {
    fn declare(&self) -> Declaration {
        let hooks = [GpuQuota::RESOURCE, ClusterGpuQuota::RESOURCE].map(Hook::validate);
        Declaration::new(hooks).reading::<ClusterGpuQuota>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        if cx.is(ClusterGpuQuota::RESOURCE) {
            return cluster::validate(cx, report);
        }
        let spec: GpuQuotaSpec = cx.object.spec()?;
        let old: Option<GpuQuotaSpec> = cx.old_spec();
        if old.as_ref() == Some(&spec) {
            return Ok(());
        }
        report.deny_new(field_faults(&spec), old.as_ref().map(field_faults));

        let selector_changes = old.is_none_or(|old| old.selector != spec.selector);
        if selector_changes && let Some(selector) = &spec.selector {
            for (path, fault) in selector.faults() {
                let message = format!("{fault}; correct it");
                report.deny("selector", format!("spec.selector.{path}"), message);
            }
        }
        if let Some(path) = field_reaching_out(&spec, cx.namespace)
            && !self.may_cover_others(cx)
        {
            let message = format!(
                "the quota reaches beyond {}, which is not in adminNamespaces; cover only that namespace, or ask an admin",
                Quoted(cx.namespace)
            );
            report.deny("scope", path, message);
        }
        reach::advise(&QuotaSpec::of_gpu_quota(&cx.key(), &spec), cx, report);
        Ok(())
    }
}
