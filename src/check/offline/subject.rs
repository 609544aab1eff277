//! An object to judge, as the API server would hand it to us.

use std::fmt;
use std::sync::Arc;

use admitd_webhooks::admission::review::{GroupVersionKind, GroupVersionResource, Request};
use admitd_webhooks::k8s::json::{drop_nulls, get_str, remove, slot};
use admitd_webhooks::k8s::resource::Key;
use admitd_webhooks::k8s::text::one_line;
use admitd_webhooks::view::View;
use serde_json::value::{RawValue, to_raw_value};

use crate::check::manifest::{Document, Fault, Kinds, Lines, Place};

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

impl Identity {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }

    /// Equal for one object in any version.
    pub fn slot(&self) -> (String, String, Key) {
        (self.group.clone(), self.kind.clone(), self.key.clone())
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
        let Self {
            group,
            version,
            kind,
            plural,
            key,
            ..
        } = self;
        let is_namespace = group.is_empty() && kind == "Namespace";
        Request {
            kind: GroupVersionKind {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
            },
            resource: GroupVersionResource {
                group: group.into(),
                version: version.into(),
                resource: plural.into(),
            },
            name: (&key.name).into(),
            namespace: if is_namespace { &key.name } else { &key.namespace }.into(),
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
        let generated = if self.key.name.is_empty() {
            format!("{}*", self.generate_name)
        } else {
            String::new()
        };
        f.write_str(&one_line(&format!("{} {}{generated}", self.kind, self.key)))
    }
}

pub struct Subject {
    pub identity: Identity,
    pub json: Box<RawValue>,
    /// Its file and the lines in it, unless it comes from a cluster.
    pub origin: Option<(Arc<str>, Lines)>,
}

impl Subject {
    /// Gives a manifest its namespace and drops its nulls, as kubectl and the API server do.
    pub fn new(mut document: Document, kinds: &Kinds, default_namespace: &str) -> Result<Self, Fault> {
        for field in ["name", "generateName", "namespace"] {
            let value = &document.value["metadata"][field];
            if !value.is_string() && !value.is_null() {
                return Err(document.fault(
                    &format!("metadata.{field}"),
                    format!("metadata.{field} is read as {value}; quote it"),
                ));
            }
        }
        let text = |path: &[&str]| get_str(&document.value, path).unwrap_or_default().to_owned();
        let (api_version, kind) = (text(&["apiVersion"]), text(&["kind"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let [name, generate_name, namespace] =
            ["name", "generateName", "namespace"].map(|field| text(&["metadata", field]));
        let (plural, namespaced) = kinds.lookup(group, &kind);
        let mut key = Key { namespace, name };
        if kind != "AdmissionReview" {
            if key.name.is_empty() && generate_name.is_empty() {
                return Err(document.fault("metadata", "the manifest has no metadata.name"));
            }
            drop_nulls(&mut document.value);

            if !namespaced {
                remove(&mut document.value, &["metadata", "namespace"]);
                key.namespace.clear();
            } else if key.namespace.is_empty() {
                *slot(&mut document.value, &["metadata", "namespace"]) = default_namespace.into();
                key.namespace = default_namespace.into();
            }
        }
        let json = to_raw_value(&document.value).map_err(|error| document.fault("", error.to_string()))?;
        let identity = Identity {
            group: group.into(),
            version: version.into(),
            kind,
            plural,
            key,
            generate_name,
        };
        Ok(Self {
            identity,
            json,
            origin: Some((document.file, document.lines)),
        })
    }

    /// Fills in what its CRD would. That happens in the API server, so after kubectl's merge.
    pub fn apply_defaults(&mut self) {
        if let Some(defaulted) = Kinds::defaulted(&self.identity.group, &self.identity.kind, &self.json) {
            self.json = defaulted;
        }
    }

    /// Where the field at `path` is, or else its nearest parent.
    pub fn place(&self, path: &str) -> Option<Place> {
        self.origin.as_ref().map(|(file, lines)| Place {
            file: file.clone(),
            line: lines.of(path),
        })
    }

    pub fn fault(&self, path: &str, cause: impl Into<String>) -> Fault {
        Fault {
            place: self.place(path).unwrap_or(Place {
                file: self.identity.to_string().into(),
                line: 0,
            }),
            cause: cause.into(),
        }
    }

    /// Puts `json`, which is this object in some form, into the view.
    pub fn insert_into(&self, view: &mut View, json: &str) -> Result<(), Fault> {
        view.insert(&self.identity.group, &self.identity.kind, json)
            .map_err(|error| self.fault(&error.path, error.to_string()))
    }
}
