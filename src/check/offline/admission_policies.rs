//! Gathering admission policies, their bindings and their params, from a cluster and from files.

use admitd_core::k8s::resource::ResourceName;
use admitd_core::k8s::text::Quoted;
use admitd_webhooks::vap::{AdmissionPolicies, POLICY_KINDS, ParamKind, PolicyKind};
use anyhow::{Context, Result};

use crate::kube::{Cluster, Collection, found};
use crate::manifest::subject::Subject;
use crate::manifest::{Fault, Findings, Kinds, Place};

/// `objects` take the place of those of their names in `cluster`, and later ones that of earlier ones.
pub async fn gather(
    cluster: Option<&Cluster>,
    objects: &[&Subject],
    kinds: &mut Kinds,
    undecided: &mut Vec<Fault>,
    findings: &mut Findings,
) -> Result<AdmissionPolicies> {
    let mut policies = AdmissionPolicies::default();
    if let Some(cluster) = cluster {
        add_from_cluster(cluster, &mut policies, kinds, undecided).await?;
    }
    for subject in objects {
        if let Err(error) = policies.add(&subject.identity.group, &subject.identity.kind, subject.json.get()) {
            findings.faults.push(subject.fault(&error.path, error.to_string()));
        }
    }
    for PolicyKind {
        phase,
        policies: resource,
        bindings,
    } in POLICY_KINDS
    {
        let own = objects.iter().filter(|subject| subject.identity.is(&resource));
        let unbound = own.filter(|subject| !policies.is_bound(phase, &subject.identity.key.name));
        findings
            .warnings
            .extend(unbound.map(|subject| subject.fault("", "no binding names this policy, so it does nothing")));
        for binding in objects.iter().filter(|subject| subject.identity.is(&bindings)) {
            let missing = policies.missing_policy(phase, &binding.identity.key.name);
            undecided.extend(missing.filter(|_| cluster.is_none()).map(|name| {
                let cause = format!("its policy {} is in no file; pass it, or use --cluster", Quoted(name));
                binding.fault("spec.policyName", cause)
            }));
        }
    }
    for kind in policies.param_kinds() {
        let added = add_params(&kind, cluster, objects, kinds, &mut policies).await;
        added.with_context(|| format!("cannot read the {} params of an admission policy", kind.kind))?;
    }
    Ok(policies)
}

async fn add_from_cluster(
    cluster: &Cluster,
    policies: &mut AdmissionPolicies,
    kinds: &mut Kinds,
    undecided: &mut Vec<Fault>,
) -> Result<()> {
    kinds.learn_group(cluster, POLICY_KINDS[0].policies.group).await?;
    for resource in POLICY_KINDS.iter().flat_map(|own| [own.policies, own.bindings]) {
        // The mutating kinds are behind a feature gate before Kubernetes 1.36.
        let Some([version, ..]) = kinds.versions(resource.group, resource.kind) else {
            continue;
        };
        // One that does not compile says so for each object that it matches.
        let add = |text: &str| drop(policies.add(resource.group, resource.kind, text));
        match found(
            cluster
                .list(&Collection::named(&resource.name()).version(version), add)
                .await,
        ) {
            Err(error) if error.is_forbidden() => undecided.push(Fault {
                place: Place::whole(resource.to_string()),
                cause: "you may not list them, so the cluster's policies were not evaluated; ask for that right".into(),
            }),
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
