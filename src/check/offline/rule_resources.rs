//! Finding the rules that name a resource which does not exist, and so match nothing.

use std::collections::BTreeSet;

use admitd_core::k8s::resource::ResourceName;
use admitd_core::k8s::text::Quoted;
use admitd_webhooks::config::Config;

use crate::kube::Cluster;
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Findings, Kinds, Place};

/// A slip for a resource that the files or the cluster know is a fault. One that the cluster lacks gets a warning.
pub async fn check(
    config: &Config,
    cluster: Option<&Cluster>,
    kinds: &Kinds,
    objects: &[&Subject],
    findings: &mut Findings,
) {
    let name = |subject: &&Subject| ResourceName {
        group: subject.identity.group.clone(),
        plural: subject.identity.plural.clone(),
    };
    let of_objects: BTreeSet<ResourceName> = objects.iter().map(name).collect();
    for (rule, resource) in config.resources_of_rules() {
        let mut known = kinds.resources();
        known.extend(of_objects.iter().cloned());
        if let Some(cluster) = cluster {
            if cluster.serves(&resource).await.unwrap_or(true) {
                continue;
            }
            let mut served = Kinds::default();
            for group in cluster.groups().await.unwrap_or_default() {
                // An aggregated API that is down gives no hint.
                let _ = served.learn_group(cluster, &group).await;
            }
            known.extend(served.resources());
        }
        let fault = |cause| Fault {
            place: Place::whole(format!("rule {rule}")),
            cause,
        };
        match resource.misspells(&known) {
            Some(meant) if cluster.is_none() && !kinds.resources().contains(meant) => findings.faults.push(fault(format!(
                "there is no resource {resource}; did you mean {}? That plural is a guess, so if yours is right, pass the CRD",
                Quoted(&meant.to_string())
            ))),
            Some(meant) => findings.faults.push(fault(format!(
                "there is no resource {resource}; did you mean {}?",
                Quoted(&meant.to_string())
            ))),
            None if cluster.is_some() => findings
                .warnings
                .push(fault(format!("the cluster has no resource {resource}"))),
            None => {}
        }
    }
}
