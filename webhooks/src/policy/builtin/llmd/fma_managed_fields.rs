//! The `fma-managed-fields` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::admission::review::Operation;
use admitd_core::apis::llmd::PREFIX;
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain};
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::settings::ConfigError;

const ANNOTATIONS: [&str; 6] = [
    "requester",
    "status",
    "instance-id",
    "server-port",
    "vllm-config",
    "isc-routing-metadata",
];
const LABELS: [&str; 3] = ["dual", "launcher-config-name", "sleeping"];
/// The annotation that is a user's to set, until the Pod is bound.
const CONFIG: &str = "inference-server-config";
const MESSAGE: &str = "only FMA's controllers may change it; leave it as it was";

/// Lets only the controllers of llm-d's Fast Model Actuation change the Pod labels and annotations
/// in which they keep their state.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct FmaManagedFields {
    /// The controllers, each as namespace/name. Default: the accounts of the Pod's namespace
    /// whose names end in -fma-controllers.
    controller_service_accounts: Vec<String>,
}

impl Builtin for FmaManagedFields {
    const ID: &str = "fma-managed-fields";

    fn check(&self) -> Result<(), ConfigError> {
        for (index, account) in self.controller_service_accounts.iter().enumerate() {
            if !is_service_account(account) {
                let path = format!("controllerServiceAccounts[{index}]");
                return Err(ConfigError::new(path, "write it as namespace/name"));
            }
        }
        Ok(())
    }
}

fn is_service_account(text: &str) -> bool {
    let Some((namespace, name)) = text.split_once('/') else {
        return false;
    };
    is_dns_label(namespace) && is_dns_subdomain(name)
}

impl FmaManagedFields {
    fn is_controller(&self, cx: &Context) -> bool {
        let account = cx.request.user_info.username.strip_prefix("system:serviceaccount:");
        let Some((namespace, name)) = account.and_then(|account| account.split_once(':')) else {
            return false;
        };
        if self.controller_service_accounts.is_empty() {
            namespace == cx.namespace && name.ends_with("-fma-controllers")
        } else {
            self.controller_service_accounts
                .contains(&format!("{namespace}/{name}"))
        }
    }
}

impl Policy for FmaManagedFields {
    fn declare(&self) -> Declaration {
        let has_keys = format!(
            "[object, oldObject].exists(o, [o.metadata.?labels, o.metadata.?annotations]\
             .exists(m, m.orValue({{}}).exists(k, k.startsWith('{PREFIX}'))))"
        );
        // `pods/status` can change labels too, but the kubelet's updates never do.
        let hook = Hook::validate(PODS)
            .only(Operation::Update)
            .when(has_keys)
            .when(Hook::METADATA_CHANGES);
        Declaration::new([hook.clone(), hook.subresource("status")])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let Some(old) = cx.old else { return Ok(()) };
        if self.is_controller(cx) {
            return Ok(());
        }
        let old = &old.meta;
        let new = &cx.object.meta;
        let mut annotations = ANNOTATIONS.to_vec();
        let is_bound = old.annotation(&prefixed(CONFIG)).is_some() && old.label(&prefixed("dual")).is_some();
        if is_bound {
            annotations.push(CONFIG);
        }
        for key in annotations.into_iter().map(prefixed) {
            if old.annotation(&key) != new.annotation(&key) {
                report.deny("managed", child_path("metadata.annotations", &key), MESSAGE);
            }
        }
        for key in LABELS.map(prefixed) {
            if old.label(&key) != new.label(&key) {
                report.deny("managed", child_path("metadata.labels", &key), MESSAGE);
            }
        }
        Ok(())
    }
}

fn prefixed(name: &str) -> String {
    format!("{PREFIX}{name}")
}
