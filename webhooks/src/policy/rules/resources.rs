//! An entry of a rule's `resources`.

use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain};
use admitd_core::k8s::resource::ResourceName;
use admitd_core::k8s::text::{Quoted, nearest};
use admitd_core::k8s::well_known;
use admitd_quota::workload::registry::service_kinds;

use super::templates;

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
        || is_group_version(entry)
    {
        let cause = "is not a lower-case plural.group, such as deployments.apps";
        return Some(format!("{} {cause}", Quoted(entry)));
    }
    let name = |(group, plural): (&str, &str)| ResourceName {
        group: group.into(),
        plural: plural.into(),
    };
    let built_in: Vec<ResourceName> = well_known::resources().map(name).collect();
    if built_in.contains(&resource) || is_other_real_group(&resource.group) {
        return None;
    }
    let services = service_kinds().iter().map(|kind| *kind.source.resource);
    let guarded = templates::resources().chain(services).map(|known| known.name());
    let known: Vec<ResourceName> = built_in.into_iter().chain(guarded).collect();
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

/// As in `apps/v1`.
fn is_group_version(entry: &str) -> bool {
    let (_, subresource) = split(entry);
    subresource
        .strip_prefix('v')
        .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

/// The group of a CRD has a dot, and does not start with a version as in kubectl's `deployments.v1.apps`.
fn is_other_real_group(group: &str) -> bool {
    let without_version = group.strip_prefix("v1.").unwrap_or(group);
    group.contains('.') && !well_known::is_known_group(without_version)
}
