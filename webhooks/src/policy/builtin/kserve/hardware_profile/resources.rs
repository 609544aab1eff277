//! The requests and limits of the container that runs a service's model.

use std::collections::BTreeMap;

use admitd_core::k8s::json;
use admitd_core::k8s::object::{DecodeError, decode_tree};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::text::Quoted;
use serde::Deserialize;
use serde_json::{Value, json};

use super::profile::Profile;
use super::written::Written;
use crate::policy::Report;
use crate::policy::builtin::kserve::injection::{Part, Service};

const CONTAINERS: &[&str] = &["containers"];
const RESOURCES: &[&str] = &["resources"];
/// Kubernetes lets only these be requested below their limit.
const OVERCOMMITTABLE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Requirements {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

impl Requirements {
    fn decode(path: &str, resources: &Value) -> Result<Self, DecodeError> {
        let decoded: Option<Self> = decode_tree(path, resources.clone())?;
        Ok(decoded.unwrap_or_default())
    }

    /// Those of the container that runs the model. Unreadable ones count as none, so that they can be repaired.
    pub fn of(service: &Service) -> Self {
        let resources = if service.is_llm {
            main_resources(service)
        } else {
            service.get(Part::Model, RESOURCES)
        };
        resources
            .and_then(|resources| Self::decode("", resources).ok())
            .unwrap_or_default()
    }

    fn has(&self, name: &str) -> bool {
        self.requests.contains_key(name) || self.limits.contains_key(name)
    }

    /// Whether `name` is asked for, and its request and its limit are `count` where they are given.
    pub fn has_exactly(&self, name: &str, count: &str) -> bool {
        let count = Quantity(count.into()).nanos();
        let mut given = [&self.requests, &self.limits]
            .into_iter()
            .filter_map(|own| own.get(name));
        self.has(name) && given.all(|given| given.nanos() == count)
    }
}

fn is_main(container: &Value) -> bool {
    container["name"] == "main"
}

fn main_resources(service: &Service) -> Option<&Value> {
    let containers = service.get(Part::Pod, CONTAINERS)?.as_array()?;
    let main = containers.iter().find(|container| is_main(container))?;
    json::get(main, RESOURCES)
}

/// Whether it is an LLMInferenceService that has containers, but not the one for a profile.
pub(super) fn lacks_main(service: &Service) -> Result<bool, DecodeError> {
    let containers: Vec<Value> = service.typed(Part::Pod, CONTAINERS)?;
    Ok(service.is_llm && !containers.is_empty() && !containers.iter().any(is_main))
}

/// Gives the model, or the container `main`, the resources of `profile`, and lists in `written` the accelerators
/// that were not there. `old_profile` is the one that it takes the place of.
pub(super) fn apply(
    service: &mut Service,
    profile: &Profile,
    old_profile: Option<&Profile>,
    written: &mut Written,
    report: &mut Report,
) -> Result<(), DecodeError> {
    if profile.identifiers.is_empty() {
        return Ok(());
    }
    edit(service, |resources, path| {
        // No node may have the accelerators of both profiles, so the old ones go.
        for (name, _) in written.accelerators.extract_if(.., |name, _| !profile.names(name)) {
            json::remove(resources, &["requests", &name]);
            json::remove(resources, &["limits", &name]);
        }
        let given = Requirements::decode(path, resources)?;
        for old in old_profile.iter().flat_map(|old| &old.identifiers) {
            if old.is_accelerator() && !profile.names(&old.name) && given.has(&old.name) {
                let name = Quoted(&old.name);
                report.warn(
                    path,
                    format!("{name} stays, as you set it; remove it if it is not needed"),
                );
            }
        }
        for identifier in profile.identifiers.iter().filter(|own| own.is_accelerator()) {
            if let Some(count) = identifier.count().filter(|_| !given.has(&identifier.name)) {
                written.accelerators.insert(identifier.name.clone(), count.0.clone());
            }
        }
        complete(resources, path, profile)
    })
}

/// Calls `change` with the service's `resources` and their path, wherever its kind has them.
fn edit(
    service: &mut Service,
    change: impl FnOnce(&mut Value, &str) -> Result<(), DecodeError>,
) -> Result<(), DecodeError> {
    if service.is_llm {
        let mut containers: Vec<Value> = service.typed(Part::Pod, CONTAINERS)?;
        if containers.is_empty() {
            containers.push(json!({"name": "main"}));
        }
        let Some(index) = containers.iter().position(is_main) else {
            return Ok(());
        };
        let path = format!("spec.template.containers[{index}].resources");
        change(json::slot(&mut containers[index], RESOURCES), &path)?;
        return service.set(Part::Pod, CONTAINERS, containers);
    }
    if !service.needs_model() {
        return Ok(());
    }
    let mut resources = service.get(Part::Model, RESOURCES).cloned().unwrap_or_default();
    change(&mut resources, &service.field(Part::Model, RESOURCES))?;
    service.set(Part::Model, RESOURCES, resources)
}

/// Fills in the requests and limits that are missing, and never changes one that is there.
fn complete(resources: &mut Value, path: &str, profile: &Profile) -> Result<(), DecodeError> {
    for identifier in &profile.identifiers {
        let name = identifier.name.as_str();
        let Some(default) = identifier.count() else { continue };
        let given = Requirements::decode(path, resources)?;
        let default_is_lower = given
            .limits
            .get(name)
            .is_some_and(|limit| default.nanos() < limit.nanos());
        // A limit alone is also the request, unless the profile's lower one is allowed.
        let requests_default = default_is_lower && OVERCOMMITTABLE.contains(&name);
        let limit = json::get(resources, &["limits", name]).cloned();
        let request = if let Some(request) = json::get(resources, &["requests", name]) {
            request.clone()
        } else if let Some(limit) = &limit
            && !requests_default
        {
            limit.clone()
        } else {
            default.0.as_str().into()
        };
        *json::slot(resources, &["limits", name]) = limit.unwrap_or_else(|| request.clone());
        *json::slot(resources, &["requests", name]) = request;
    }
    Ok(())
}
