//! An object to judge, as the API server would hand it to us.

use std::fmt;

use admitd_webhooks::admission::review::{GroupVersionKind, GroupVersionResource, Request};
use admitd_webhooks::k8s::json::{drop_nulls, get_str, remove, slot};
use admitd_webhooks::k8s::resource::{Key, Resource};
use admitd_webhooks::k8s::text::one_line;
use admitd_webhooks::view::View;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::check::defaults;
use crate::check::manifest::{Document, Fault, Kinds, Origin, Place, RestMapping};

/// Which object.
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
    fn place(&mut self, object: &mut Value, mapping: &RestMapping, default_namespace: &str) {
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
    pub(super) fn request(&self) -> Request<'_> {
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

pub struct Subject {
    pub identity: Identity,
    pub json: Box<RawValue>,
    /// Its file and the lines in it, unless it comes from a cluster.
    pub origin: Option<Origin>,
    /// `json` before it got the API server's defaults, if it did.
    pub as_written: Option<Box<RawValue>>,
    /// Whether its manifest names no namespace.
    pub has_assumed_namespace: bool,
}

impl Subject {
    /// Gives a manifest its namespace and drops its nulls, as kubectl and the API server do.
    pub fn new(mut document: Document, kinds: &Kinds, default_namespace: &str) -> Result<Self, Fault> {
        let name = metadata_string(&document, "name")?;
        let generate_name = metadata_string(&document, "generateName")?;
        let namespace = metadata_string(&document, "namespace")?;
        let api_version = get_str(&document.value, &["apiVersion"]).unwrap_or_default();
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let kind = get_str(&document.value, &["kind"]).unwrap_or_default();
        let resource = kinds.lookup(group, kind);
        let mut identity = Identity {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            plural: resource.plural.clone(),
            key: Key { namespace, name },
            generate_name,
        };

        let has_assumed_namespace = identity.key.namespace.is_empty();
        if !identity.is_review() {
            if identity.key.name.is_empty() && identity.generate_name.is_empty() {
                return Err(document.fault("metadata", "the manifest has no metadata.name"));
            }
            drop_nulls(&mut document.value);
            identity.place(&mut document.value, &resource, default_namespace);
        }
        let json = to_raw_value(&document.value).map_err(|error| document.fault("", error.to_string()))?;
        Ok(Self {
            origin: Some(document.origin),
            has_assumed_namespace,
            ..Self::of(identity, json)
        })
    }

    /// One that comes from no file.
    pub fn of(identity: Identity, json: Box<RawValue>) -> Self {
        Self {
            identity,
            json,
            origin: None,
            as_written: None,
            has_assumed_namespace: false,
        }
    }

    /// Corrects what was guessed of its kind before all CRDs were known.
    pub fn map_by(&mut self, kinds: &Kinds, default_namespace: &str) {
        let mapping = kinds.lookup(&self.identity.group, &self.identity.kind);
        let has_other_scope =
            mapping.namespaced == self.identity.key.namespace.is_empty() && !self.identity.is_review();
        if has_other_scope && let Ok(mut object) = serde_json::from_str(self.json.get()) {
            self.identity.place(&mut object, &mapping, default_namespace);
            self.json = to_raw_value(&object).unwrap_or_default();
        }
        self.identity.plural = mapping.plural;
    }

    /// Fills in what the API server would. That comes after kubectl's merge.
    pub fn apply_defaults(&mut self, kinds: &Kinds) {
        if let Some(completed) = defaults::completed(&self.identity, &self.json, kinds) {
            self.as_written = Some(std::mem::replace(&mut self.json, completed));
        }
    }

    /// Where the field at `path` is, or else its nearest parent.
    pub fn place(&self, path: &str) -> Option<Place> {
        self.origin.as_ref().map(|origin| origin.place(path))
    }

    pub fn fault(&self, path: &str, cause: impl Into<String>) -> Fault {
        let place = self
            .place(path)
            .unwrap_or_else(|| Place::whole(self.identity.to_string()));
        Fault {
            place,
            cause: cause.into(),
        }
    }

    /// Puts `json`, which is this object in some form, into the view.
    pub fn insert_into(&self, view: &mut View, json: &str) -> Result<(), Fault> {
        view.insert(&self.identity.group, &self.identity.kind, json)
            .map_err(|error| self.fault(&error.path, error.to_string()))
    }
}

/// Empty if the field is missing.
fn metadata_string(document: &Document, field: &str) -> Result<String, Fault> {
    match &document.value["metadata"][field] {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        other => {
            let path = format!("metadata.{field}");
            Err(document.fault(&path, format!("{path} is read as {other}; quote it")))
        }
    }
}
