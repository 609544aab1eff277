//! An entry of a rule's `resources`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain};
use admitd_core::k8s::resource::{ResourceName, is_version};
use admitd_core::k8s::text::{Quoted, nearest};
use admitd_core::k8s::well_known;
use serde_json::Value;

use super::templates;
use crate::policy::builtin;
use crate::view::ViewSpec;

/// The resources that admitd's own policies guard or read, whether those are on or not.
static KNOWN: LazyLock<BTreeSet<ResourceName>> = LazyLock::new(|| {
    let policies = builtin::ALL.iter().flat_map(|listing| listing.build(Value::Null));
    let mut known: BTreeSet<_> = templates::resources().map(|resource| resource.name()).collect();
    for declaration in policies.map(|policy| policy.declare()) {
        let mut read = ViewSpec::default();
        read.extend(declaration.sources, declaration.charges);
        known.extend(declaration.hooks.into_iter().map(|hook| hook.resource));
        known.extend(read.sources.iter().map(|source| source.resource.name()));
    }
    known
});

/// The resource and the subresource; the latter may be empty.
pub(super) fn split(entry: &str) -> (ResourceName, &str) {
    let (resource, subresource) = entry.split_once('/').unwrap_or((entry, ""));
    (resource.into(), subresource)
}

/// What keeps it from ever matching.
pub(super) fn fault(entry: &str) -> Option<String> {
    let (resource, subresource) = split(entry);
    if !is_dns_subdomain(&resource.to_string())
        || (entry.contains('/') && !is_dns_label(subresource))
        || is_version(subresource)
    {
        let cause = "is not a lower-case plural.group, such as deployments.apps";
        return Some(format!("{} {cause}", Quoted(entry)));
    }
    let name = |(group, plural): (&str, &str)| ResourceName {
        group: group.into(),
        plural: plural.into(),
    };
    let built_in: Vec<ResourceName> = well_known::resources().map(name).collect();
    if built_in.contains(&resource) {
        return None;
    }
    let known: Vec<ResourceName> = built_in.into_iter().chain(KNOWN.iter().cloned()).collect();
    if is_other_real_group(&resource.group) {
        let meant = resource.misspells(&known)?;
        return Some(format!(
            "there is no resource {}; did you mean {}?",
            Quoted(&resource.to_string()),
            Quoted(&meant.to_string())
        ));
    }
    let plural = nearest(&resource.plural, known.iter().map(|known| known.plural.as_str()));
    let hint = match known.iter().find(|known| Some(known.plural.as_str()) == plural) {
        Some(near) => format!("did you mean {}?", Quoted(&near.to_string())),
        None => "give its group too, as in deployments.apps".into(),
    };
    Some(format!(
        "Kubernetes has no resource {}; {hint}",
        Quoted(&resource.to_string())
    ))
}

/// The group of a CRD has a dot, and does not start with a version as in kubectl's `deployments.v1.apps`.
fn is_other_real_group(group: &str) -> bool {
    let without_version = group.strip_prefix("v1.").unwrap_or(group);
    group.contains('.') && !well_known::is_known_group(without_version)
}
