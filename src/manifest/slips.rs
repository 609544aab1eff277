//! Slips in a manifest that would make a policy pass over it, or a quota limit nothing.

use std::collections::HashMap;
use std::sync::LazyLock;

use admitd_core::k8s::text::{Quoted, nearest};
use admitd_quota::api::cluster_gpu_quota::GROUP;
use admitd_webhooks::settings::ConfigError;
use serde_json::Value;

use super::defaults::custom::unknown_fields;
use super::identity::{Identity, ObjectId};
use super::subject::Subject;
use super::{Document, Fault, Kinds, Place};
use crate::crd;

const QUOTA_KINDS: [&str; 2] = ["ClusterGPUQuota", "GPUQuota"];

static OWN_CRDS: LazyLock<Vec<Value>> = LazyLock::new(|| [vec![crd::gpu_quota()], crd::own()].concat());

/// Looks at the objects of one set of files.
#[derive(Default)]
pub struct Slips {
    /// The place and the spec of each quota.
    quotas: HashMap<ObjectId, (Option<Place>, Value)>,
}

impl Slips {
    pub fn of(&mut self, subject: &Subject, kinds: &Kinds) -> Vec<Fault> {
        let identity = &subject.identity;
        let fault = |error: ConfigError| subject.fault(&error.path, error.to_string());
        let own_schema = match own_schema(&identity.api_version(), &identity.kind) {
            Ok(schema) => schema,
            Err(error) => return vec![fault(error)],
        };
        let Some(own_schema) = own_schema.filter(|_| QUOTA_KINDS.contains(&identity.kind.as_str())) else {
            return in_other_case(identity, kinds).map(fault).into_iter().collect();
        };
        let object: Value = serde_json::from_str(subject.json.get()).unwrap_or_default();
        // LLMKube's own CRD may have more fields.
        let mut errors = unknown_fields(kinds.schema_of(identity).unwrap_or(own_schema), &object);
        if errors.is_empty() && object.get("spec").is_none() {
            errors.push(ConfigError::new("spec", "the quota has none; check the indentation"));
        }
        if !identity.key.name.is_empty()
            && let Some((Some(first), spec)) = self
                .quotas
                .insert(identity.id(), (subject.place(""), object["spec"].clone()))
            && spec != object["spec"]
        {
            let cause = format!(
                "{first} has a {identity} too, and only one of them would count; rename one, or check them apart"
            );
            errors.push(ConfigError::new("metadata.name", cause));
        }
        errors.into_iter().map(fault).collect()
    }
}

/// The fault of a manifest whose kind is only nearly one of admitd's.
pub fn in_own_kind(document: &Document) -> Option<Fault> {
    let [api_version, kind] = ["apiVersion", "kind"].map(|field| document.value[field].as_str().unwrap_or_default());
    let error = own_schema(api_version, kind).err()?;
    Some(document.fault(&error.path, error.to_string()))
}

/// The fault of a quota that has a field without a value, as after `gpus:`. The API server would drop the field.
pub fn empty_field(document: &Document) -> Option<Fault> {
    let kind = document.value["kind"].as_str()?;
    own_schema(document.value["apiVersion"].as_str()?, kind)
        .ok()?
        .filter(|_| QUOTA_KINDS.contains(&kind))?;
    let mut pending = vec![("spec".to_owned(), document.value.get("spec")?)];
    while let Some((path, value)) = pending.pop() {
        if value.is_null() {
            return Some(document.fault(&path, format!("{path} has no value; give it one, or leave it out")));
        }
        let fields = value.as_object().into_iter().flatten();
        pending.extend(fields.map(|(key, field)| (format!("{path}.{key}"), field)));
    }
    None
}

/// The schema of the kind, if it is one of admitd's. An error if it is only nearly one.
fn own_schema(given_version: &str, kind: &str) -> Result<Option<&'static Value>, ConfigError> {
    let (group, _) = given_version.split_once('/').unwrap_or((given_version, ""));
    let kind_of = |crd: &'static Value| crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
    let named = OWN_CRDS.iter().find(|crd| kind_of(crd).eq_ignore_ascii_case(kind));
    let unknown_kind = || ConfigError::unknown("kind", "kind", kind, OWN_CRDS.iter().map(kind_of));
    let Some(crd) = named else {
        let is_near = |crd: &'static Value| {
            crd["spec"]["group"] == group
                && kind.to_lowercase().contains("quota")
                && nearest(kind, [kind_of(crd)]).is_some()
        };
        return if group == GROUP || OWN_CRDS.iter().any(is_near) {
            Err(unknown_kind())
        } else {
            Ok(None)
        };
    };
    let version = &crd["spec"]["versions"][0];
    let api_version = [&crd["spec"]["group"], &version["name"]]
        .map(|part| part.as_str().unwrap_or_default())
        .join("/");
    if given_version != api_version {
        // Another product may have a kind of the same name.
        let is_ours = !group.contains('.')
            || ["admit", "llmkube"].iter().any(|name| group.contains(name))
            || nearest(group, crd["spec"]["group"].as_str()).is_some();
        let cause = format!("a {} has the apiVersion {}", kind_of(crd), Quoted(&api_version));
        return if is_ours {
            Err(ConfigError::new("apiVersion", cause))
        } else {
            Ok(None)
        };
    }
    if kind_of(crd) != kind {
        return Err(unknown_kind());
    }
    Ok(Some(&version["schema"]["openAPIV3Schema"]))
}

/// An error if the kind is a known one of its group, but for the case of its letters.
fn in_other_case(Identity { group, kind, .. }: &Identity, kinds: &Kinds) -> Option<ConfigError> {
    let meant = kinds
        .of_group(group)
        .find(|known| known != kind && known.eq_ignore_ascii_case(kind))?;
    Some(ConfigError::unknown("kind", "kind", kind, [meant]))
}
