//! Which object a manifest, a review or an item of a list is about.

use std::fmt;

use admitd_core::admission::review::{GroupVersionKind, GroupVersionResource, Request};
use admitd_core::k8s::json::{remove, slot};
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::k8s::text::one_line;
use serde_json::Value;

use super::RestMapping;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    /// With an empty name, if that is still to be generated.
    pub key: Key,
    pub generate_name: String,
}

/// Equal for one object in any version.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ObjectId {
    group: String,
    kind: String,
    key: Key,
}

impl Identity {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    pub fn id(&self) -> ObjectId {
        ObjectId {
            group: self.group.clone(),
            kind: self.kind.clone(),
            key: self.key.clone(),
        }
    }

    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.kind == "Namespace"
    }

    pub fn is_review(&self) -> bool {
        self.kind == "AdmissionReview"
    }

    pub fn is(&self, resource: &Resource) -> bool {
        self.group == resource.group && self.kind == resource.kind
    }

    /// Gives itself and `object` a namespace, or takes it away, as their kind wants.
    pub(crate) fn place(&mut self, object: &mut Value, mapping: &RestMapping, default_namespace: &str) {
        if !mapping.namespaced {
            remove(object, &["metadata", "namespace"]);
            self.key.namespace.clear();
        } else if self.key.namespace.is_empty() {
            *slot(object, &["metadata", "namespace"]) = default_namespace.into();
            self.key.namespace = default_namespace.into();
        }
    }

    pub fn of_request(request: &Request) -> Self {
        Self {
            group: request.kind.group.to_string(),
            version: request.kind.version.to_string(),
            kind: request.kind.kind.to_string(),
            plural: request.resource.resource.to_string(),
            key: Key::new(&request.namespace, &request.name),
            generate_name: String::new(),
        }
    }

    /// A request for this object that is complete but for its user, operation and objects.
    pub(crate) fn request(&self) -> Request<'_> {
        let namespace = if self.is_namespace() {
            &self.key.name
        } else {
            &self.key.namespace
        };
        Request {
            kind: GroupVersionKind {
                group: self.group.as_str().into(),
                version: self.version.as_str().into(),
                kind: self.kind.as_str().into(),
            },
            resource: GroupVersionResource {
                group: self.group.as_str().into(),
                version: self.version.as_str().into(),
                resource: self.plural.as_str().into(),
            },
            name: self.key.name.as_str().into(),
            namespace: namespace.into(),
            uid: Default::default(),
            sub_resource: Default::default(),
            operation: Default::default(),
            user_info: Default::default(),
            object: None,
            old_object: None,
            dry_run: false,
            options: None,
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{} {}", self.kind, self.key);
        if self.key.name.is_empty() {
            text += &format!("{}*", self.generate_name);
        }
        f.write_str(&one_line(&text))
    }
}
