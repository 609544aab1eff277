//! The kinds that `podTemplates` stands for, and where each keeps its templates.

use serde_json::Value;

use crate::admission::review::Request;
use crate::k8s::core::PODS;
use crate::k8s::json::child_path;
use crate::k8s::resource::Resource;
use crate::policy::Context;
use crate::policy::builtin::kinds::service_kinds;
use crate::quota::layout::{Each, TABLE};

/// Quotas count only the Pods of these two, so they are not in that table.
const FURTHER: [(Resource, &str); 2] = [
    (Resource::built_in("apps", "daemonsets", "DaemonSet"), "template"),
    (
        Resource::built_in("batch", "cronjobs", "CronJob"),
        "jobTemplate.spec.template",
    ),
];

/// Pods, and the kinds that have templates.
pub(super) fn resources() -> impl Iterator<Item = Resource> {
    let counted = TABLE.iter().filter(|row| !row.pods.is_empty()).map(|row| row.resource);
    counted.chain(FURTHER.map(|(resource, _)| resource)).chain([PODS])
}

/// The kinds that admitd knows to have a `/scale`, which writes `spec.replicas`.
pub fn scalable_resources() -> impl Iterator<Item = &'static Resource> {
    let services = service_kinds().iter().filter(|kind| kind.has_scale);
    let rows = TABLE.iter().filter(|row| row.has_scale);
    rows.map(|row| &row.resource)
        .chain(services.map(|kind| kind.source.resource))
}

pub(super) fn is_pod(request: &Request) -> bool {
    request.resource.group.is_empty() && request.resource.resource == PODS.plural
}

/// Whether the object is made from another's template, and is no Pod.
pub(super) fn is_link(cx: &Context) -> bool {
    let controller = cx.object.meta.controller();
    !is_pod(cx.request) && controller.is_some_and(|owner| resources().any(|own| owner.is_a(&own)))
}

/// A field, with its path and its JSON pointer.
#[derive(Clone)]
struct Place<'a> {
    value: &'a Value,
    path: String,
    pointer: String,
}

impl<'a> Place<'a> {
    fn child(&self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            path: child_path(&self.path, key),
            pointer: format!("{}/{}", self.pointer, key.replace('~', "~0").replace('/', "~1")),
        }
    }

    /// `keys` have dots between them.
    fn at(&self, keys: &str) -> Self {
        let keys = keys.split('.').filter(|key| !key.is_empty());
        keys.fold(self.clone(), |place, key| place.child(key))
    }

    fn members(&self) -> Vec<Self> {
        let item = |(index, value)| Self {
            value,
            path: format!("{}[{index}]", self.path),
            pointer: format!("{}/{index}", self.pointer),
        };
        match self.value {
            Value::Array(items) => items.iter().enumerate().map(item).collect(),
            Value::Object(fields) => fields.keys().map(|key| self.child(key)).collect(),
            _ => Vec::new(),
        }
    }
}

/// The path and the JSON pointer of each Pod template in `object`.
pub fn pod_templates(group: &str, plural: &str, object: &Value) -> Vec<(String, String)> {
    let is_its_kind = |resource: &Resource| resource.group == group && resource.plural == plural;
    let root = Place {
        value: object,
        path: String::new(),
        pointer: String::new(),
    };
    let spec = root.child("spec");
    let further = FURTHER.iter().filter(|(resource, _)| is_its_kind(resource));
    let mut templates: Vec<Place> = further.map(|(_, keys)| spec.at(keys)).collect();
    for pods in TABLE
        .iter()
        .filter(|row| is_its_kind(&row.resource))
        .flat_map(|row| row.pods)
    {
        let parent = spec.at(pods.under);
        let groups = match pods.each {
            Each::Itself => vec![parent],
            Each::ItemOf(keys) | Each::ValueOf(keys) => parent.at(keys).members(),
        };
        templates.extend(groups.iter().map(|group| group.at(pods.template)));
    }
    let present = templates.into_iter().filter(|template| template.value.is_object());
    present.map(|template| (template.path, template.pointer)).collect()
}
