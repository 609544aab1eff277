//! The `hardware-profile` policy.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Builtin;
use super::injection::{self, Part, Problem, Service};
use crate::json;
use crate::kserve::QUEUE_LABEL;
use crate::object::{DecodeError, Labels, Object, decode_tree};
use crate::policy::{Context, Declaration, Policy, Report};
use crate::quantity::Quantity;
use crate::resource::{Key, Resource};
use crate::store::{Projection, Undecided};
use crate::text::Quoted;

const NAME: &str = "opendatahub.io/hardware-profile-name";
const NAMESPACE: &str = "opendatahub.io/hardware-profile-namespace";
const NAMESPACE_ANNOTATION: &[&str] = &["metadata", "annotations", NAMESPACE];
const QUEUE: &[&str] = &["metadata", "labels", QUEUE_LABEL];
const NODE_SELECTOR: &str = "nodeSelector";
const TOLERATIONS: &str = "tolerations";

/// Gives a KServe service the resources and the scheduling of the HardwareProfile that its
/// annotation names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HardwareProfile {}

impl Builtin for HardwareProfile {
    const ID: &str = "hardware-profile";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Profile {
    identifiers: Vec<Identifier>,
    scheduling: Scheduling,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identifier {
    identifier: String,
    default_count: Option<Quantity>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scheduling {
    kueue: Kueue,
    node: Node,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kueue {
    local_queue_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    node_selector: Labels,
    tolerations: Vec<Value>,
}

impl Projection for Profile {
    const RESOURCE: Resource =
        Resource::custom("infrastructure.opendatahub.io", "hardwareprofiles", "HardwareProfile", &["v1", "v1alpha1"]);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }
}

impl Identifier {
    fn count(&self) -> Option<&Quantity> {
        self.default_count.as_ref().filter(|count| count.nanos().is_some())
    }
}

impl Profile {
    fn queue(&self) -> Option<&str> {
        Some(self.scheduling.kueue.local_queue_name.as_str()).filter(|queue| !queue.is_empty())
    }

    /// Its node scheduling, which a queue overrides.
    fn node(&self) -> Option<&Node> {
        self.queue().is_none().then_some(&self.scheduling.node)
    }
}

impl Node {
    fn selects(&self, key: &str, value: &Value) -> bool {
        self.node_selector.get(key).is_some_and(|own| value == own)
    }
}

fn has_toleration(list: &[Value], toleration: &Value) -> bool {
    fn identity(toleration: &Value) -> ([&str; 4], Option<i64>) {
        let text = |key, default| json::get_str(toleration, &[key]).unwrap_or(default);
        let texts = [text("key", ""), text("operator", "Equal"), text("value", ""), text("effect", "")];
        (texts, toleration["tolerationSeconds"].as_i64())
    }
    list.iter().any(|other| identity(other) == identity(toleration))
}

fn reference(object: &Object, namespace: &str) -> Option<Key> {
    Some(Key::new(object.meta.annotation(NAMESPACE).unwrap_or(namespace), object.meta.annotation(NAME)?))
}

fn usable<'a>(profile: Option<&'a Profile>, key: &Key) -> Result<&'a Profile, Problem> {
    let problem = |reason, fault| Problem { reason, message: format!("HardwareProfile {} {fault}", Quoted(&key.name)) };
    let missing =
        || problem("missing", format!("is not in namespace {}; create it, or name another", Quoted(&key.namespace)));
    let profile = profile.ok_or_else(missing)?;
    match profile.identifiers.iter().find(|identifier| identifier.count().is_none()) {
        Some(bad) => Err(problem(
            "quantity",
            format!("has no quantity as defaultCount of {}; correct it", Quoted(&bad.identifier)),
        )),
        None => Ok(profile),
    }
}

impl Policy for HardwareProfile {
    fn declare(&self) -> Declaration {
        Declaration::new(injection::hooks(NAME)).reading::<Profile>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let (new, old) = (reference(cx.object, cx.namespace), cx.old.and_then(|old| reference(old, cx.namespace)));
        let Some(key) = new.as_ref().or(old.as_ref()) else { return Ok(None) };
        let Some((mut service, stored)) = Service::pair(cx)? else { return Ok(None) };
        let profile = cx.read.get::<Profile>(&key.namespace, &key.name)?;
        if new.is_none() {
            service.remove(Part::Root, NAMESPACE_ANNOTATION);
            match profile.zip(stored) {
                Some((profile, stored)) => withdraw(&mut service, &stored, profile),
                None => report.warn(
                    json::child_path("metadata.annotations", NAME),
                    format!("HardwareProfile {} is gone, so its scheduling stays", Quoted(&key.name)),
                ),
            }
            return Ok(service.finish(report));
        }
        let profile = match usable(profile, key) {
            Ok(profile) => profile,
            Err(problem) => {
                problem.report(NAME, old == new, report);
                return Ok(None);
            }
        };
        service.set(Part::Root, NAMESPACE_ANNOTATION, key.namespace.as_str())?;
        let containers: Vec<Value> = service.typed(Part::Pod, &["containers"])?;
        if service.is_llm && !containers.is_empty() && !containers.iter().any(|container| container["name"] == "main") {
            report.warn("spec.template.containers", "none is named \"main\", so the profile is not applied");
            return Ok(service.finish(report));
        }
        if let Some(stored) = stored.filter(|_| old.is_some() && old != new) {
            clear_for_switch(&mut service, &stored, profile)?;
        }
        if !profile.identifiers.is_empty() {
            complete_resources(&mut service, containers, profile)?;
        }
        schedule(&mut service, profile, report)?;
        Ok(service.finish(report))
    }
}

/// Takes out the scheduling of a profile that is no longer named.
fn withdraw(service: &mut Service, stored: &Service, profile: &Profile) {
    let node = &profile.scheduling.node;
    service.prune(NODE_SELECTOR, |key, value| node.selects(key, value));
    service.prune(TOLERATIONS, |_, toleration| has_toleration(&node.tolerations, toleration));
    if profile.queue().is_some() && service.is_untouched(stored, Part::Root, QUEUE) {
        service.remove(Part::Root, QUEUE);
    }
}

/// Drops the scheduling that was there before, unless the new profile has it too.
fn clear_for_switch(service: &mut Service, stored: &Service, profile: &Profile) -> Result<(), DecodeError> {
    let (node, tolerated) = (profile.node(), stored.typed::<Vec<Value>>(Part::Pod, &[TOLERATIONS])?);
    service.prune(NODE_SELECTOR, |key, value| {
        stored.get(Part::Pod, &[NODE_SELECTOR, key]) == Some(value)
            && !node.is_some_and(|node| node.selects(key, value))
    });
    service.prune(TOLERATIONS, |_, item| {
        has_toleration(&tolerated, item) && !node.is_some_and(|node| has_toleration(&node.tolerations, item))
    });
    if service.is_untouched(stored, Part::Root, QUEUE) && service.text(Part::Root, QUEUE) != profile.queue() {
        service.remove(Part::Root, QUEUE);
    }
    Ok(())
}

fn complete_resources(service: &mut Service, mut containers: Vec<Value>, profile: &Profile) -> Result<(), DecodeError> {
    if !service.is_llm {
        if !service.needs_model() {
            return Ok(());
        }
        let mut resources = service.get(Part::Model, &["resources"]).cloned().unwrap_or_default();
        complete(&mut resources, &service.field(Part::Model, &["resources"]), profile)?;
        return service.set(Part::Model, &["resources"], resources);
    }
    if containers.is_empty() {
        containers.push(json!({"name": "main"}));
    }
    if let Some((index, main)) = containers.iter_mut().enumerate().find(|(_, container)| container["name"] == "main") {
        complete(json::slot(main, &["resources"]), &format!("spec.template.containers[{index}].resources"), profile)?;
    }
    service.set(Part::Pod, &["containers"], containers)
}

/// Fills in the requests and limits that are missing, and never changes one that is there.
fn complete(resources: &mut Value, path: &str, profile: &Profile) -> Result<(), DecodeError> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Given {
        requests: BTreeMap<String, Quantity>,
        limits: BTreeMap<String, Quantity>,
    }

    for (name, default) in profile.identifiers.iter().filter_map(|id| Some((id.identifier.as_str(), id.count()?))) {
        let Given { requests, limits } = decode_tree::<Option<Given>>(path, resources.clone())?.unwrap_or_default();
        let given = |side| json::get(resources, &[side, name]).cloned();
        // Kubernetes lets only these be requested below their limit.
        let may_be_lower = ["cpu", "memory", "ephemeral-storage"].contains(&name);
        let request = match limits.get(name) {
            _ if requests.contains_key(name) => given("requests"),
            Some(limit) if !(may_be_lower && default.nanos() < limit.nanos()) => given("limits"),
            _ => None,
        };
        let request = request.unwrap_or_else(|| default.0.as_str().into());
        *json::slot(resources, &["limits", name]) = given("limits").unwrap_or_else(|| request.clone());
        *json::slot(resources, &["requests", name]) = request;
    }
    Ok(())
}

fn schedule(service: &mut Service, profile: &Profile, report: &mut Report) -> Result<(), DecodeError> {
    let mut overwrite = |part, field: &[&str], value: &str| {
        if service.text(part, field).is_some_and(|given| given != value) {
            report.warn(service.field(part, field), format!("the profile overwrites it with {}", Quoted(value)));
        }
        service.set(part, field, value)
    };
    if let Some(queue) = profile.queue() {
        return overwrite(Part::Root, QUEUE, queue);
    }
    let node = &profile.scheduling.node;
    node.node_selector.iter().try_for_each(|(key, value)| overwrite(Part::Pod, &[NODE_SELECTOR, key], value))?;
    let (given, mut missing) = (service.typed::<Vec<Value>>(Part::Pod, &[TOLERATIONS])?, Vec::new());
    for toleration in &node.tolerations {
        if !has_toleration(&given, toleration) && !has_toleration(&missing, toleration) {
            missing.push(toleration.clone());
        }
    }
    if missing.is_empty() { Ok(()) } else { service.set(Part::Pod, &[TOLERATIONS], [missing, given].concat()) }
}
