//! An object to judge, as the API server would hand it to us.

use admitd_core::k8s::json::{drop_nulls, get_str};
use admitd_core::k8s::resource::Key;
use admitd_webhooks::view::View;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::identity::Identity;
use super::{Document, Fault, Kinds, Origin, Place, defaults};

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
