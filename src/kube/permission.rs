//! Permissions, and the RBAC rules that give them.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::resource::Resource;
use admitd_core::store::Source;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::rbac::v1::PolicyRule;

use super::collection::CRDS;

pub const READ: &[&str] = &["get", "list", "watch"];

/// Leave to do some things with one resource.
#[derive(Clone, Debug)]
pub struct Permission {
    group: &'static str,
    resource: String,
    verbs: &'static [&'static str],
    name: Option<String>,
    in_own_namespace: bool,
}

impl Permission {
    pub fn new(resource: &Resource, verbs: &'static [&'static str]) -> Self {
        Self {
            group: resource.group,
            resource: resource.plural.into(),
            verbs,
            name: None,
            in_own_namespace: false,
        }
    }

    pub fn on_subresource(self, subresource: &str) -> Self {
        Self {
            resource: format!("{}/{subresource}", self.resource),
            ..self
        }
    }

    pub fn named(self, name: impl ToString) -> Self {
        Self {
            name: Some(name.to_string()),
            ..self
        }
    }

    pub fn in_own_namespace(self) -> Self {
        Self {
            in_own_namespace: true,
            ..self
        }
    }

    /// What it takes to feed `source`.
    pub fn to_read(source: &Source) -> Vec<Self> {
        let mut objects = Self::new(source.resource, if source.watched { READ } else { &["get"] });
        objects.name = source.only_named.map(String::from);
        let mut permissions = vec![objects];
        if source.watched && source.resource.custom {
            permissions.push(Self::new(&CRDS, READ).named(source.resource));
        }
        permissions
    }

    /// What it takes to keep one object in our namespace. A `create` cannot be limited to a name.
    pub fn to_keep(resource: &Resource, name: &str, verbs: &'static [&'static str]) -> Vec<Self> {
        vec![
            Self::new(resource, &["create"]).in_own_namespace(),
            Self::new(resource, verbs).named(name).in_own_namespace(),
        ]
    }
}

/// Each thing that `permissions` allow, as a SubjectAccessReview asks about it.
pub fn attributes(permissions: &[Permission], own_namespace: &str) -> Vec<ResourceAttributes> {
    let each = permissions.iter().flat_map(|own| {
        own.verbs
            .iter()
            .map(move |verb| (own.group, &own.resource, &own.name, own.in_own_namespace, *verb))
    });
    let describe = |(group, resource, name, in_own_namespace, verb): (&str, &String, &Option<String>, bool, &str)| {
        let mut path = resource.split('/').map(String::from);
        ResourceAttributes {
            verb: Some(verb.into()),
            group: Some(group.into()),
            resource: path.next(),
            subresource: path.next(),
            name: name.clone(),
            namespace: in_own_namespace.then(|| own_namespace.into()),
            ..ResourceAttributes::default()
        }
    };
    each.collect::<BTreeSet<_>>().into_iter().map(describe).collect()
}

/// What a permission is for.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Target<'a> {
    group: &'a str,
    resource: &'a str,
    name: Option<&'a str>,
}

/// Resources that differ in nothing else share a rule, and so do the names of one resource.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RuleKey<'a> {
    group: &'a str,
    named_resource: Option<&'a str>,
    verbs: BTreeSet<&'a str>,
}

/// The rules of the Role, or of the ClusterRole.
pub fn rules(permissions: &[Permission], in_own_namespace: bool) -> Vec<PolicyRule> {
    let mut verbs_by_target: BTreeMap<Target, BTreeSet<&str>> = BTreeMap::new();
    for permission in permissions
        .iter()
        .filter(|permission| permission.in_own_namespace == in_own_namespace)
    {
        let target = Target {
            group: permission.group,
            resource: &permission.resource,
            name: permission.name.as_deref(),
        };
        verbs_by_target.entry(target).or_default().extend(permission.verbs);
    }
    let mut targets_by_rule: BTreeMap<RuleKey, Vec<Target>> = BTreeMap::new();
    for (target, verbs) in verbs_by_target {
        let key = RuleKey {
            group: target.group,
            named_resource: target.name.and(Some(target.resource)),
            verbs,
        };
        targets_by_rule.entry(key).or_default().push(target);
    }
    targets_by_rule
        .into_iter()
        .map(|(key, targets)| rule(key, &targets))
        .collect()
}

fn rule(key: RuleKey, targets: &[Target]) -> PolicyRule {
    let mut resources: Vec<String> = targets.iter().map(|target| target.resource.into()).collect();
    resources.dedup();
    PolicyRule {
        api_groups: Some(vec![key.group.into()]),
        resources: Some(resources),
        resource_names: targets.iter().map(|target| target.name.map(String::from)).collect(),
        verbs: key.verbs.into_iter().map(String::from).collect(),
        non_resource_urls: None,
    }
}
