//! The objects that bindings hand to their policies.

use std::collections::BTreeMap;

use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::selector::Selector;
use serde::Deserialize;

use crate::cel::Input;

/// The kind of a policy's params.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ParamKind {
    pub api_version: String,
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ParamRef {
    name: String,
    namespace: String,
    selector: Option<Selector>,
    parameter_not_found_action: NotFound,
}

#[derive(Default, PartialEq, Deserialize)]
enum NotFound {
    Allow,
    #[default]
    Deny,
}

struct OfKind {
    is_namespaced: bool,
    /// By namespace, then by name.
    objects: BTreeMap<String, BTreeMap<String, (Labels, Input)>>,
}

#[derive(Default)]
pub(super) struct Params(BTreeMap<ParamKind, OfKind>);

impl Params {
    pub fn declare(&mut self, kind: &ParamKind, is_namespaced: bool) {
        let objects = BTreeMap::new();
        self.0.insert(kind.clone(), OfKind { is_namespaced, objects });
    }

    pub fn add(&mut self, kind: &ParamKind, object: &Object) -> Result<(), DecodeError> {
        if let Some(of_kind) = self.0.get_mut(kind) {
            let namespace = if of_kind.is_namespaced {
                &object.meta.namespace
            } else {
                ""
            };
            let param = (object.meta.labels.clone(), object.to_value()?.into());
            of_kind
                .objects
                .entry(namespace.into())
                .or_default()
                .insert(object.meta.name.clone(), param);
        }
        Ok(())
    }

    /// Those for a request in `own_namespace`. An error is a mistake in the binding or the policy.
    pub fn find(&self, kind: &ParamKind, reference: &ParamRef, own_namespace: &str) -> Result<Vec<&Input>, String> {
        let name = &kind.kind;
        let of_kind = self
            .0
            .get(kind)
            .ok_or_else(|| format!("the cluster has no kind {name} in {}", kind.api_version))?;
        let namespace = match (of_kind.is_namespaced, reference.namespace.as_str()) {
            (false, "") => "",
            (false, _) => return Err(format!("its paramRef has a namespace, but a {name} has none")),
            (true, "") if own_namespace.is_empty() => {
                return Err("its paramRef needs a namespace for this object".into());
            }
            (true, "") => own_namespace,
            (true, given) => given,
        };
        let is_picked = |(own, (labels, _)): &(&String, &(Labels, Input))| match &reference.selector {
            Some(selector) if reference.name.is_empty() => selector.matches(labels),
            _ => **own == reference.name,
        };
        let in_namespace = of_kind.objects.get(namespace).into_iter().flatten();
        let found: Vec<_> = in_namespace.filter(is_picked).map(|(_, (_, param))| param).collect();
        if found.is_empty() && reference.parameter_not_found_action == NotFound::Deny {
            return Err(format!(
                "there is no {name} for its paramRef, and parameterNotFoundAction is Deny"
            ));
        }
        Ok(found)
    }
}
