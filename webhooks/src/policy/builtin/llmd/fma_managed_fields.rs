//! The `fma-managed-fields` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::admission::review::Operation;
use crate::apis::llmd::PREFIX;
use crate::k8s::core::PODS;
use crate::k8s::json::child_path;
use crate::k8s::names::{is_dns_label, is_dns_subdomain};
use crate::k8s::object::Meta;
use crate::policy::builtin::listing::Builtin;
use crate::policy::settings::ConfigError;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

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
        let is_account = |text: &String| {
            text.split_once('/')
                .is_some_and(|(ns, name)| is_dns_label(ns) && is_dns_subdomain(name))
        };
        match self
            .controller_service_accounts
            .iter()
            .position(|text| !is_account(text))
        {
            Some(index) => Err(ConfigError::new(
                format!("controllerServiceAccounts[{index}]"),
                "write it as namespace/name",
            )),
            None => Ok(()),
        }
    }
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
        let Some(old) = cx.old.map(|old| &old.meta).filter(|_| !self.is_controller(cx)) else {
            return Ok(());
        };
        let key = |name: &str| format!("{PREFIX}{name}");
        let bound = old.annotation(&key(CONFIG)).is_some() && old.label(&key("dual")).is_some();
        let mut guard = |map: &str, name: &str, of: for<'m> fn(&'m Meta, &str) -> Option<&'m str>| {
            let key = key(name);
            if of(old, &key) != of(&cx.object.meta, &key) {
                report.deny(
                    "managed",
                    child_path(map, &key),
                    "only FMA's controllers may change it; leave it as it was",
                );
            }
        };
        for name in ANNOTATIONS.into_iter().chain(bound.then_some(CONFIG)) {
            guard("metadata.annotations", name, Meta::annotation);
        }
        for name in LABELS {
            guard("metadata.labels", name, Meta::label);
        }
        Ok(())
    }
}
