//! The `inference-graph` policy.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admission::hook::Hook;
use crate::apis::kserve::GRAPHS;
use crate::k8s::names::{is_dns_label, is_dns_subdomain, port};
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::settings::ConfigError;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

/// Lets the steps of an InferenceGraph call only Services of their own namespace, as the router
/// can forward the caller's credentials.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct InferenceGraph {
    /// The cluster's DNS domain. Default: cluster.local.
    cluster_domain: String,
}

impl Default for InferenceGraph {
    fn default() -> Self {
        Self {
            cluster_domain: "cluster.local".into(),
        }
    }
}

impl Builtin for InferenceGraph {
    const ID: &str = "inference-graph";

    fn check(&self) -> Result<(), ConfigError> {
        let fault = || ConfigError::new("clusterDomain", "give a lower-case domain without a final dot");
        is_dns_subdomain(&self.cluster_domain).then_some(()).ok_or_else(fault)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    nodes: BTreeMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    steps: Vec<Step>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Step {
    service_url: String,
}

impl InferenceGraph {
    /// The namespace that `url` calls. The error never quotes the URL, which may hold a password.
    ///
    /// Parsed by hand, and strictly: the router uses Go's parser, while a WHATWG one reads `\` as
    /// `/`, drops tabs and decodes hosts, and so would see another host.
    fn namespace_of(&self, url: &str) -> Result<String, &'static str> {
        let url = url.to_ascii_lowercase();
        let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
        let authority = rest
            .ok_or("does not start with http:// or https://")?
            .split(['/', '?', '#'])
            .next();
        let authority = authority.unwrap_or_default();
        let (host, given_port) = authority
            .split_once(':')
            .map_or((authority, None), |(host, port)| (host, Some(port)));
        if !host
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'.')
            || given_port.is_some_and(|digits| port(digits).is_none())
        {
            return Err("has something other than a plain host and port, such as a user name");
        }
        let domain = &self.cluster_domain;
        let in_cluster =
            |tail: &str| ["svc".into(), format!("svc.{domain}"), format!("svc.{domain}.")].contains(&tail.into());
        match host.splitn(3, '.').collect::<Vec<_>>()[..] {
            [service, namespace, tail] if is_dns_label(service) && in_cluster(tail) => Ok(namespace.into()),
            _ => Err("is not that of a Service in this cluster"),
        }
    }
}

impl Policy for InferenceGraph {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(GRAPHS)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let old = cx.old_spec::<Spec>().unwrap_or_default();
        let known: BTreeSet<_> = old
            .nodes
            .values()
            .flat_map(|node| &node.steps)
            .map(|step| &step.service_url)
            .collect();
        for (name, node) in cx.object.spec::<Spec>()?.nodes {
            for (index, Step { service_url }) in node.steps.iter().enumerate() {
                if service_url.is_empty() || known.contains(service_url) {
                    continue;
                }
                let (reason, fault) = match self.namespace_of(service_url) {
                    Ok(namespace) if namespace == cx.namespace => continue,
                    Ok(other) => (
                        "other-namespace",
                        format!("calls another namespace, {}", Quoted(&other)),
                    ),
                    Err(fault) => ("url", fault.into()),
                };
                let message = format!(
                    "the URL {fault}; use http://<service>.{}.svc, or serviceName",
                    cx.namespace
                );
                report.deny(reason, format!("spec.nodes[{name}].steps[{index}].serviceUrl"), message);
            }
        }
        Ok(())
    }
}
