//! Keeping a URI that came from a Secret, and may hold a token, out of messages, reports and recordings.

use std::fmt;

use admitd_core::admission::review::Request;
use admitd_core::apis::kserve::{ISVCS, LLMS};
use admitd_core::k8s::names::is_dns_subdomain;
use admitd_core::k8s::object::{Meta, Object};
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Field, Written};
use super::secret::{ANNOTATION, Reference};
use crate::policy::builtin::kserve::injection::Service;
use crate::policy::builtin::kserve::injection::note::Note;

/// As in `s3://b`. A shorter text is no URI, and replacing it wherever it occurs would garble and swell the output.
const SHORTEST_URI: usize = 6;
const INITIALIZER: &str = "storage-initializer";
const SOURCE_URI: &str = "internal.serving.kserve.io/storage-initializer-sourceuri";
const PLACEHOLDER_START: &str = "<from Secret ";

/// The values in a request that may have been copied from a Secret.
#[derive(Clone, Default)]
pub struct SecretValues(Vec<SecretValue>);

#[derive(Clone)]
struct SecretValue {
    value: String,
    secret: String,
}

impl SecretValues {
    /// Those in the new and the old object of `request`.
    pub fn in_request(request: &Request) -> Self {
        let is_llm = request.is_for(LLMS);
        let objects = [&request.object, &request.old_object].into_iter().flatten().flatten();
        if is_llm || request.is_for(ISVCS) {
            Self(objects.filter_map(|object| uri_of(object, is_llm)).collect())
        } else {
            Self(objects.flat_map(uris_in_pods).collect())
        }
    }

    /// Adds those of `other`.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Puts `<from Secret NAME>` in the place of each value in `text`.
    pub fn conceal(&self, text: &mut String) {
        // The longest first, since a URI may be another with a token added.
        let mut values: Vec<_> = self.0.iter().collect();
        values.sort_by_key(|own| std::cmp::Reverse(own.value.len()));
        values.dedup_by_key(|own| &own.value);
        for SecretValue { value, secret } in values {
            let placeholder = format!("{PLACEHOLDER_START}{secret}>");
            *text = text.replace(value, &placeholder);
            // kubectl keeps a copy of the manifest in an annotation, with Go's escapes.
            if value.contains('&') {
                *text = text.replace(&value.replace('&', r"\u0026"), &placeholder);
            }
        }
    }

    /// Whether `text` is what stands for a value.
    pub fn is_placeholder(text: &str) -> bool {
        let secret = text
            .strip_prefix(PLACEHOLDER_START)
            .and_then(|rest| rest.strip_suffix('>'));
        secret.is_some_and(is_dns_subdomain)
    }

    /// [`Self::conceal`] for each string in `json`.
    pub fn conceal_json(&self, json: &mut Value) {
        match json {
            _ if self.0.is_empty() => {}
            Value::String(text) => self.conceal(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.conceal_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.conceal_json(field)),
            _ => {}
        }
    }
}

/// The URI of a service that has a connection, unless its note shows that this connection gives none.
fn uri_of(object: &Object, is_llm: bool) -> Option<SecretValue> {
    let note = Written::of(object).or_else(|| Reference::of(object).map(Written::new))?;
    let service = Service::read(object, is_llm).ok()?;
    let uri = Field::Uri.of(&service)?;
    let is_secret =
        note.may_give_uri(&service) && uri.len() >= SHORTEST_URI && is_dns_subdomain(&note.reference.secret);
    is_secret.then(|| SecretValue {
        value: uri.into(),
        secret: note.reference.secret,
    })
}

/// A Pod, or an object that has a Pod template.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: Meta,
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    init_containers: Vec<Container>,
    template: Option<Box<Pod>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    args: Vec<String>,
}

/// KServe copies a service's URI into its Pods and their templates: into an annotation, and into the first argument
/// of the init container that fetches the model.
fn uris_in_pods(object: &Object) -> Vec<SecretValue> {
    let outer = object.text().contains(INITIALIZER).then(|| object.pick::<Pod>().ok());
    let outer = outer.flatten();
    let mut values = Vec::new();
    for pod in std::iter::successors(outer.as_ref(), |pod| pod.spec.template.as_deref()).take(2) {
        let secret = pod
            .metadata
            .annotation(ANNOTATION)
            .filter(|name| is_dns_subdomain(name));
        let initializer = pod
            .spec
            .init_containers
            .iter()
            .find(|container| container.name == INITIALIZER);
        let argument = initializer.and_then(|container| container.args.first());
        for uri in pod
            .metadata
            .annotation(SOURCE_URI)
            .into_iter()
            .chain(argument.map(String::as_str))
        {
            // Not every Pod names its connection, but a query or a user may be a credential in any case.
            if uri.len() >= SHORTEST_URI && (secret.is_some() || uri.contains(['?', '@'])) {
                let (value, secret) = (uri.into(), secret.unwrap_or("unknown").into());
                values.push(SecretValue { value, secret });
            }
        }
    }
    values
}

impl fmt::Debug for SecretValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|own| &own.secret)).finish()
    }
}
