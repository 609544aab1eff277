//! Gathering ValidatingAdmissionPolicies, their bindings and their params, from a cluster and from files.

use admitd_core::k8s::resource::ResourceName;
use admitd_webhooks::vap::{AdmissionPolicies, BINDINGS, POLICIES, ParamKind};
use anyhow::{Context, Result};

use super::Findings;
use crate::kube::{Cluster, Collection, found};
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Kinds, Place};

/// `objects` take the place of those of their names in `cluster`, and later ones that of earlier ones.
pub async fn gather(
    cluster: Option<&Cluster>,
    objects: &[&Subject],
    kinds: &mut Kinds,
    findings: &mut Findings,
) -> Result<AdmissionPolicies> {
    let mut policies = AdmissionPolicies::default();
    if let Some(cluster) = cluster {
        add_from_cluster(cluster, &mut policies, findings).await?;
    }
    let is_definition = |subject: &&&Subject| subject.identity.is(&POLICIES) || subject.identity.is(&BINDINGS);
    for subject in objects.iter().filter(is_definition) {
        if let Err(error) = policies.add(&subject.identity.group, &subject.identity.kind, subject.json.get()) {
            findings.faults.push(subject.fault(&error.path, error.to_string()));
        }
    }
    for name in policies.unbound() {
        let is_it = |subject: &&&Subject| subject.identity.is(&POLICIES) && subject.identity.key.name == name;
        let warning = |subject: &&Subject| subject.fault("", "no binding names this policy, so it judges nothing");
        findings.warnings.extend(objects.iter().find(is_it).map(warning));
    }
    for kind in policies.param_kinds() {
        let added = add_params(&kind, cluster, objects, kinds, &mut policies).await;
        added.with_context(|| format!("cannot read the {} params of a ValidatingAdmissionPolicy", kind.kind))?;
    }
    Ok(policies)
}

async fn add_from_cluster(cluster: &Cluster, policies: &mut AdmissionPolicies, findings: &mut Findings) -> Result<()> {
    for resource in [POLICIES, BINDINGS] {
        // One that does not compile says so for each object that it matches.
        let add = |text: &str| drop(policies.add(resource.group, resource.kind, text));
        match found(cluster.list(&Collection::of(&resource), add).await) {
            Err(error) if error.is_forbidden() => {
                findings.warnings.push(Fault {
                    place: Place::whole(resource.to_string()),
                    cause: "you may not list them, so the cluster's policies were not evaluated".into(),
                });
                break;
            }
            listed => drop(listed.with_context(|| format!("cannot list {resource}"))?),
        }
    }
    Ok(())
}

async fn add_params(
    kind: &ParamKind,
    cluster: Option<&Cluster>,
    objects: &[&Subject],
    kinds: &mut Kinds,
    policies: &mut AdmissionPolicies,
) -> Result<()> {
    let (group, version) = kind.api_version.split_once('/').unwrap_or(("", &kind.api_version));
    if let Some(cluster) = cluster {
        kinds.learn_group(cluster, group).await?;
        // Without a cluster, a kind may well exist whose CRD is not among the files.
        if kinds.versions(group, &kind.kind).is_none() {
            return Ok(());
        }
    }
    let mapping = kinds.lookup(group, &kind.kind);
    policies.declare_params(kind, mapping.namespaced);
    let mut texts = Vec::new();
    if let Some(cluster) = cluster {
        let name = ResourceName {
            group: group.into(),
            plural: mapping.plural,
        };
        let all = Collection::named(&name).version(version);
        found(cluster.list(&all, |text| texts.push(text.to_owned())).await)?;
    }
    for subject in objects
        .iter()
        .filter(|subject| subject.identity.group == group && subject.identity.kind == kind.kind)
    {
        let completed = crate::manifest::defaults::completed(&subject.identity, &subject.json, kinds);
        texts.push(completed.as_ref().unwrap_or(&subject.json).get().into());
    }
    for text in texts {
        policies.add_param(kind, &text)?;
    }
    Ok(())
}
