//! The `protected-namespaces` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::admission::review::Operation;
use admitd_core::apis::kserve::{GRAPHS, ISVCS, LLMS};
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::names::{Pattern, any_matches};
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

/// Keeps KServe's services and graphs out of system namespaces and Open Data Hub's own.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProtectedNamespaces {
    /// The protected namespaces; a final `*` makes a prefix. Default: kube-system, kube-public and
    /// kube-node-lease. The applications namespace and admitd's own are always protected.
    namespaces: Option<Vec<Pattern>>,
}

impl Builtin for ProtectedNamespaces {
    const ID: &str = "protected-namespaces";
}

impl Policy for ProtectedNamespaces {
    fn declare(&self) -> Declaration {
        let hooks = [ISVCS, LLMS, GRAPHS].map(|resource| Hook::validate(resource).only(Operation::Create));
        Declaration::new(hooks).reading::<Platform>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let listed = match &self.namespaces {
            Some(patterns) => any_matches(patterns, cx.namespace),
            None => ["kube-system", "kube-public", "kube-node-lease"].contains(&cx.namespace),
        };
        if listed
            || cx.namespace == cx.own_namespace
            || Platform::namespaces(cx.read)?.any(|namespace| namespace == cx.namespace)
        {
            let message = format!(
                "namespace {} is protected; serve models from a namespace of your own",
                Quoted(cx.namespace)
            );
            report.deny("protected", "metadata.namespace", message);
        }
        Ok(())
    }
}
