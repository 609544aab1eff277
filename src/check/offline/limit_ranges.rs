//! LimitRanges: the defaults that they give a Pod, and the bounds that they hold Pods and PersistentVolumeClaims to.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::admission::review::{Operation, Request};
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::core::LIMIT_RANGES;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::quantity::{NANOS, Quantity};
use admitd_webhooks::engine::verdict::{Effect, Finding};
use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::admission::tree_of;
use crate::kube::{Cluster, Collection};
use crate::manifest::Kinds;
use crate::manifest::defaults::pod::{amounts, containers, total};
use crate::manifest::defaults::{self, add_missing, each};
use crate::manifest::identity::Identity;
use crate::manifest::subject::Subject;

/// The id in reports. A denial has the name of its LimitRange after it.
pub const ID: &str = "limit-range";
const ANNOTATION: &str = "kubernetes.io/limit-ranger";
const CONTAINER_LISTS: [(&str, &str); 2] = [("containers", "container"), ("initContainers", "init container")];

type Amounts = BTreeMap<String, Quantity>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    limits: Vec<Limits>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Limits {
    r#type: String,
    min: Amounts,
    max: Amounts,
    default: Amounts,
    default_request: Amounts,
    max_limit_request_ratio: Amounts,
}

/// By namespace, and then by name.
#[derive(Default)]
pub struct LimitRanges(BTreeMap<String, BTreeMap<String, Spec>>);

fn is_limited(identity: &Identity) -> bool {
    identity.group.is_empty() && matches!(identity.kind.as_str(), "Pod" | "PersistentVolumeClaim")
}

impl LimitRanges {
    /// Those that bear on `manifests`, from `cluster` and then from `objects`.
    pub async fn gather(
        cluster: Option<&Cluster>,
        objects: &[&Subject],
        manifests: &[Subject],
        kinds: &Kinds,
    ) -> Result<Self> {
        let limited = manifests.iter().filter(|subject| is_limited(&subject.identity));
        let namespaces: BTreeSet<&str> = limited.map(|subject| subject.identity.key.namespace.as_str()).collect();
        let mut ranges = Self::default();
        for (cluster, namespace) in cluster
            .into_iter()
            .flat_map(|cluster| namespaces.iter().map(move |name| (cluster, name)))
        {
            // The API server stores none that cannot be read.
            let collection = Collection::of(&LIMIT_RANGES).within(namespace);
            let listed = cluster.list(&collection, |text| drop(ranges.add(text))).await;
            listed.with_context(|| format!("cannot list the LimitRanges of {namespace}"))?;
        }
        for subject in objects {
            let identity = &subject.identity;
            if identity.is(&LIMIT_RANGES) && namespaces.contains(identity.key.namespace.as_str()) {
                let completed = defaults::completed(identity, &subject.json, kinds);
                let added = ranges.add(completed.as_ref().unwrap_or(&subject.json).get());
                added.map_err(|error| subject.fault(&error.path, error.to_string()))?;
            }
        }
        Ok(ranges)
    }

    fn add(&mut self, text: &str) -> Result<(), DecodeError> {
        let object = Object::parse(text)?;
        let spec = object.spec()?;
        self.0
            .entry(object.meta.namespace)
            .or_default()
            .insert(object.meta.name, spec);
        Ok(())
    }

    pub fn apply_to(&self, identity: &Identity) -> bool {
        is_limited(identity) && self.0.contains_key(&identity.key.namespace)
    }

    /// Each entry of the LimitRanges over an object, with the name of its LimitRange.
    fn over(&self, identity: &Identity) -> impl Iterator<Item = (&String, &Limits)> {
        let ranges = self.0.get(&identity.key.namespace).into_iter().flatten();
        ranges.flat_map(|(name, spec)| spec.limits.iter().map(move |limits| (name, limits)))
    }

    /// Gives each container the requests and limits that it lacks, and notes that as the API server does.
    pub fn add_defaults(&self, identity: &Identity, pod: &mut Value) {
        for (_, limits) in self.over(identity).filter(|(_, limits)| limits.r#type == "Container") {
            let mut notes = Vec::new();
            for (list, noun) in CONTAINER_LISTS {
                each(pod, &format!("spec.{list}.*"), &mut |container| {
                    for (field, word, defaults) in [
                        ("requests", "request", &limits.default_request),
                        ("limits", "limit", &limits.default),
                    ] {
                        let own = amounts(container, field);
                        let lacking: Vec<&str> = defaults
                            .keys()
                            .filter(|name| !own.contains_key(*name))
                            .map(String::as_str)
                            .collect();
                        if !lacking.is_empty() {
                            add_missing(container, &json!({"resources": {field: defaults}}));
                            let name = container["name"].as_str().unwrap_or_default();
                            notes.push(format!("{} {word} for {noun} {name}", lacking.join(", ")));
                        }
                    }
                });
            }
            if !notes.is_empty() {
                let note = format!("LimitRanger plugin set: {}", notes.join("; "));
                json_patch::merge(pod, &json!({"metadata": {"annotations": {ANNOTATION: note}}}));
            }
        }
    }

    /// The resources of a Pod that exists are not looked at again.
    pub fn objections(&self, request: &Request, identity: &Identity) -> Vec<Finding> {
        let is_pod = identity.kind == "Pod";
        let applies = self.apply_to(identity) && (request.operation == Operation::Create || !is_pod);
        let Some(object) = applies.then(|| tree_of(request)).flatten() else {
            return Vec::new();
        };
        let spec = &object["spec"];
        let mut findings = Vec::new();
        for (name, limits) in self.over(identity) {
            let own = |owner| ["requests", "limits"].map(|field| amounts(owner, field));
            let bounded: Vec<(String, [Amounts; 2])> = match (limits.r#type.as_str(), is_pod) {
                ("Container", true) => {
                    let of_list = |(list, _)| {
                        containers(spec, list)
                            .enumerate()
                            .map(move |(index, container)| (format!("spec.{list}[{index}].resources"), own(container)))
                    };
                    CONTAINER_LISTS.into_iter().flat_map(of_list).collect()
                }
                ("Pod", true) => vec![(
                    "spec".into(),
                    ["requests", "limits"].map(|field| limits.totals_of(spec, field)),
                )],
                // A claim has only a request, which stands for its limit too.
                ("PersistentVolumeClaim", false) => vec![(
                    "spec.resources".into(),
                    ["requests"; 2].map(|field| amounts(spec, field)),
                )],
                _ => Vec::new(),
            };
            for (path, [requests, own_limits]) in bounded {
                findings.extend(
                    limits
                        .faults(&requests, &own_limits)
                        .into_iter()
                        .map(|message| Finding {
                            policy: format!("{ID}/{name}").into(),
                            violation: Violation::new("Forbidden", path.clone(), message),
                            effect: Effect::Denied,
                        }),
                );
            }
        }
        findings
    }
}

impl Limits {
    /// A Pod's own `requests` or `limits` of the resources that are bounded, or else those of its containers together.
    fn totals_of(&self, spec: &Value, field: &str) -> Amounts {
        let bounded = [&self.min, &self.max, &self.max_limit_request_ratio]
            .into_iter()
            .flat_map(Amounts::keys);
        let of_containers = bounded.filter_map(|name| Some((name.clone(), total(spec, field, name)?)));
        of_containers.chain(amounts(spec, field)).collect()
    }

    fn faults(&self, requests: &Amounts, limits: &Amounts) -> Vec<String> {
        let kind = &self.r#type;
        let number = |amounts: &Amounts, name: &str| amounts.get(name).and_then(Quantity::nanos);
        let mut faults = Vec::new();
        for (name, Quantity(default)) in &self.default {
            if number(requests, name) > number(limits, name) && number(limits, name) == number(&self.default, name) {
                faults.push(format!(
                    "a {kind} requests more {name} than its default limit of {default}; give it a limit"
                ));
            }
        }
        for (name, Quantity(min)) in &self.min {
            let [bound, request, limit] = [&self.min, requests, limits].map(|amounts| number(amounts, name));
            if request.is_none() || request < bound || limit.is_some_and(|limit| Some(limit) < bound) {
                faults.push(format!("a {kind} must request at least {min} of {name}"));
            }
        }
        for (name, Quantity(max)) in &self.max {
            let [bound, request, limit] = [&self.max, requests, limits].map(|amounts| number(amounts, name));
            if limit.is_none() || limit.max(request) > bound {
                faults.push(format!("a {kind} must be limited to at most {max} of {name}"));
            }
        }
        for (name, Quantity(ratio)) in &self.max_limit_request_ratio {
            let all = [&self.max_limit_request_ratio, requests, limits];
            let [bound, request, limit] = all.map(|amounts| number(amounts, name).unwrap_or(0) as f64);
            if request == 0.0 || limit == 0.0 || limit / request > bound / NANOS as f64 {
                faults.push(format!(
                    "a {kind} must have a request and a limit of {name}, the limit at most {ratio} times the request"
                ));
            }
        }
        faults
    }
}
