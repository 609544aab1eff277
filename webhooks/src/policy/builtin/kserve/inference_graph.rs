//! The `inference-graph` policy.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::admission::hook::Hook;
use admitd_core::apis::kserve::GRAPHS;
use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain, port};
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::settings::ConfigError;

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
        if !is_dns_subdomain(&self.cluster_domain) {
            let message = "give a lower-case domain without a final dot";
            return Err(ConfigError::new("clusterDomain", message));
        }
        Ok(())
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

impl Spec {
    fn service_urls(&self) -> BTreeSet<&str> {
        let steps = self.nodes.values().flat_map(|node| &node.steps);
        steps.map(|step| step.service_url.as_str()).collect()
    }
}

/// The host of a lower-case `url`. The error never quotes the URL, which may hold a password.
///
/// Parsed by hand, and strictly: the router uses Go's parser, while a WHATWG one reads `\` as
/// `/`, drops tabs and decodes hosts, and so would see another host.
fn host_of(url: &str) -> Result<&str, &'static str> {
    const NOT_PLAIN: &str = "has something other than a plain host and port, such as a user name";

    let Some(rest) = url.strip_prefix("http://").or(url.strip_prefix("https://")) else {
        return Err("does not start with http:// or https://");
    };
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let host = match authority.split_once(':') {
        Some((host, digits)) => {
            if port(digits).is_none() {
                return Err(NOT_PLAIN);
            }
            host
        }
        None => authority,
    };
    if !host
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'.')
    {
        return Err(NOT_PLAIN);
    }
    Ok(host)
}

impl InferenceGraph {
    /// The namespace of the Service that `url` calls.
    fn namespace_of(&self, url: &str) -> Result<String, &'static str> {
        let url = url.to_ascii_lowercase();
        let parts: Vec<&str> = host_of(&url)?.splitn(3, '.').collect();
        if let [service, namespace, domain] = parts[..]
            && is_dns_label(service)
            && self.is_service_domain(domain)
        {
            return Ok(namespace.into());
        }
        Err("is not that of a Service in this cluster")
    }

    fn is_service_domain(&self, domain: &str) -> bool {
        let full = format!("svc.{}", self.cluster_domain);
        domain == "svc" || domain == full || domain.strip_suffix('.') == Some(&full)
    }

    /// Denies `url`, which is at `path`, unless it calls a Service of the namespace `own`.
    fn check_url(&self, url: &str, path: String, own: &str, report: &mut Report) {
        let fix = format!("use http://<service>.{own}.svc, or serviceName");
        match self.namespace_of(url) {
            Ok(namespace) => {
                if namespace != own {
                    let message = format!("the URL calls another namespace, {}; {fix}", Quoted(&namespace));
                    report.deny("other-namespace", path, message);
                }
            }
            Err(fault) => report.deny("url", path, format!("the URL {fault}; {fix}")),
        }
    }
}

impl Policy for InferenceGraph {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(GRAPHS)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let old = cx.old_spec::<Spec>().unwrap_or_default();
        let old_urls = old.service_urls();
        for (name, node) in cx.object.spec::<Spec>()?.nodes {
            for (index, step) in node.steps.iter().enumerate() {
                let url = step.service_url.as_str();
                if !url.is_empty() && !old_urls.contains(url) {
                    let path = format!("spec.nodes[{name}].steps[{index}].serviceUrl");
                    self.check_url(url, path, cx.namespace, report);
                }
            }
        }
        Ok(())
    }
}
