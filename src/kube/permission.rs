//! Permissions, and the RBAC rules that give them.

use std::collections::{BTreeMap, BTreeSet};

use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::view::Source;
use serde_json::{Value, json};

use super::CRDS;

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

    /// What it takes to feed `source`.
    pub fn to_read(source: &Source) -> Vec<Self> {
        let objects = Self::new(source.resource, if source.watched { READ } else { &["get"] });
        let crd = (source.watched && source.resource.custom).then(|| Self::new(&CRDS, READ).named(source.resource));
        [Self {
            name: source.only_named.map(String::from),
            ..objects
        }]
        .into_iter()
        .chain(crd)
        .collect()
    }

    /// What it takes to keep one object in our namespace. A `create` cannot be limited to a name.
    pub fn to_keep(resource: &Resource, name: &str, verbs: &'static [&'static str]) -> Vec<Self> {
        let permissions = [Self::new(resource, &["create"]), Self::new(resource, verbs).named(name)];
        permissions
            .map(|permission| Self {
                in_own_namespace: true,
                ..permission
            })
            .into()
    }
}

/// The rules of the Role, or of the ClusterRole.
pub fn rules(permissions: &[Permission], in_own_namespace: bool) -> Vec<Value> {
    let mut verbs: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for permission in permissions
        .iter()
        .filter(|permission| permission.in_own_namespace == in_own_namespace)
    {
        verbs
            .entry((
                permission.group,
                permission.resource.as_str(),
                permission.name.as_deref(),
            ))
            .or_default()
            .extend(permission.verbs);
    }
    // Resources that differ in nothing else share a rule, and so do the names of one resource.
    let mut merged: BTreeMap<_, (BTreeSet<&str>, BTreeSet<&str>)> = BTreeMap::new();
    for ((group, resource, name), verbs) in verbs {
        let (resources, names) = merged.entry((group, name.map(|_| resource), verbs)).or_default();
        resources.insert(resource);
        names.extend(name);
    }
    let rule = |((group, _, verbs), (resources, names)): (_, (_, BTreeSet<&str>))| {
        let mut rule = json!({"apiGroups": [group], "resources": resources, "verbs": verbs});
        if !names.is_empty() {
            rule["resourceNames"] = json!(names);
        }
        rule
    };
    merged.into_iter().map(rule).collect()
}
