//! Which requests a policy or a binding is about.

use admitd_core::admission::review::Request;
use admitd_core::k8s::core::NAME_LABEL;
use admitd_core::k8s::object::{Labels, Object};
use admitd_core::k8s::selector::Selector;
use admitd_core::store::Namespace;
use serde::Deserialize;

use super::Setting;

const ANY: &str = "*";

/// A request, as matching sees it.
pub(super) struct Attributes<'a> {
    pub request: &'a Request<'a>,
    pub setting: &'a Setting<'a>,
    /// The new one first.
    objects: Vec<&'a Object<'a>>,
    /// `None` for a cluster-scoped object that is no Namespace.
    namespace_labels: Option<Labels>,
}

impl<'a> Attributes<'a> {
    pub fn new(request: &'a Request<'a>, setting: &'a Setting<'a>) -> Self {
        let sent = [&request.object, &request.old_object];
        let objects: Vec<_> = sent.into_iter().flatten().flatten().collect();
        let namespace_labels = match (objects.first(), setting.namespace) {
            (Some(itself), _) if is_of_namespace(request) => {
                let mut labels = itself.meta.labels.clone();
                labels.insert(NAME_LABEL.into(), itself.meta.name.clone());
                Some(labels)
            }
            _ if request.namespace.is_empty() => None,
            (_, Some(namespace)) => Some(namespace.labels.clone()),
            (_, None) => Some(Namespace::unlisted(&request.namespace).labels),
        };
        Self {
            request,
            setting,
            objects,
            namespace_labels,
        }
    }

    pub fn is_namespaced(&self) -> bool {
        !self.request.namespace.is_empty() && !is_of_namespace(self.request)
    }
}

fn is_of_namespace(request: &Request) -> bool {
    request.resource.group.is_empty() && request.resource.resource == "namespaces"
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MatchResources {
    pub namespace_selector: Selector,
    object_selector: Selector,
    resource_rules: Vec<ResourceRule>,
    exclude_resource_rules: Vec<ResourceRule>,
    match_policy: MatchPolicy,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
enum MatchPolicy {
    #[default]
    Equivalent,
    Exact,
}

impl MatchResources {
    /// Whether the selector may pick the namespace of this name, whatever its other labels are.
    pub fn may_select_namespace(&self, name: &str) -> bool {
        let mut by_name = self.namespace_selector.clone();
        by_name.match_labels.retain(|key, _| key == NAME_LABEL);
        by_name.match_expressions.retain(|own| own.key == NAME_LABEL);
        by_name.matches(&[(NAME_LABEL.into(), name.into())].into())
    }

    pub fn may_match(&self, group: &str, plural: &str) -> bool {
        let names = |rule: &ResourceRule| {
            has(&rule.api_groups, group) && rule.resources().any(|(own, _)| own == ANY || own == plural)
        };
        self.resource_rules.is_empty() || self.resource_rules.iter().any(names)
    }

    /// Whether a rule names the request's own version, so that the API server need not convert the object.
    pub fn matches_exactly(&self, attributes: &Attributes) -> bool {
        let mut rules = self.resource_rules.iter();
        rules.any(|rule| rule.matches(attributes, MatchPolicy::Exact))
    }

    pub fn matches(&self, attributes: &Attributes) -> bool {
        let any_of = |rules: &[ResourceRule]| rules.iter().any(|rule| rule.matches(attributes, self.match_policy));
        let has_labels = |object: &&Object| self.object_selector.matches(&object.meta.labels);
        (self.resource_rules.is_empty() || any_of(&self.resource_rules))
            && !any_of(&self.exclude_resource_rules)
            && attributes
                .namespace_labels
                .as_ref()
                .is_none_or(|labels| self.namespace_selector.matches(labels))
            && (self.object_selector.is_empty() || attributes.objects.iter().any(has_labels))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceRule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    scope: String,
}

fn has(list: &[String], value: &str) -> bool {
    list.iter().any(|own| own == ANY || own == value)
}

impl ResourceRule {
    /// Each with its subresource.
    fn resources(&self) -> impl Iterator<Item = (&str, &str)> {
        self.resources
            .iter()
            .map(|entry| entry.split_once('/').unwrap_or((entry, "")))
    }

    fn matches(&self, attributes: &Attributes, policy: MatchPolicy) -> bool {
        let request = attributes.request;
        let is_its_resource = |(plural, subresource): (&str, &str)| {
            (plural == ANY || plural == request.resource.resource)
                && (subresource == ANY || subresource == request.sub_resource)
        };
        let is_served = |version: &String| {
            attributes
                .setting
                .versions
                .is_none_or(|served| served.contains(version))
        };
        let has_equivalent = || policy == MatchPolicy::Equivalent && self.api_versions.iter().any(is_served);
        let has_scope = match self.scope.as_str() {
            "Cluster" => !attributes.is_namespaced(),
            "Namespaced" => attributes.is_namespaced(),
            _ => true,
        };
        self.resources().any(is_its_resource)
            && has(&self.api_groups, &request.resource.group)
            && has(&self.operations, request.operation.as_str())
            && (has(&self.api_versions, &request.resource.version) || has_equivalent())
            && (self.resource_names.is_empty() || self.resource_names.iter().any(|name| *name == request.name))
            && has_scope
    }
}
