//! The `protected-namespaces` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::platform::Platform;
use crate::admission::hook::Hook;
use crate::admission::review::Operation;
use crate::apis::kserve::{GRAPHS, ISVCS, LLMS};
use crate::k8s::names::{Pattern, any_matches};
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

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
