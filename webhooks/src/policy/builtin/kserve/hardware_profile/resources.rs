//! The requests and limits of the container that runs a service's model.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::profile::Profile;
use super::switch::Switch;
use crate::k8s::json;
use crate::k8s::object::{DecodeError, decode_tree};
use crate::k8s::quantity::Quantity;
use crate::k8s::text::Quoted;
use crate::policy::Report;
use crate::policy::builtin::kserve::injection::{Part, Service};

const CONTAINERS: &[&str] = &["containers"];
const RESOURCES: &[&str] = &["resources"];
/// Kubernetes lets only these be requested below their limit.
const OVERCOMMITTABLE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: BTreeMap<String, Quantity>,
    limits: BTreeMap<String, Quantity>,
}

impl Requirements {
    fn decode(path: &str, resources: &Value) -> Result<Self, DecodeError> {
        let decoded: Option<Self> = decode_tree(path, resources.clone())?;
        Ok(decoded.unwrap_or_default())
    }

    /// Those of a stored service. Unreadable ones count as none, so that they can be repaired.
    fn stored(service: &Service) -> Self {
        let resources = if service.is_llm {
            main_resources(service)
        } else {
            service.get(Part::Model, RESOURCES)
        };
        resources
            .and_then(|resources| Self::decode("", resources).ok())
            .unwrap_or_default()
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

/// Gives the model, or the container `main`, the profile's resources.
pub(super) fn apply(
    service: &mut Service,
    profile: &Profile,
    switch: Option<&Switch>,
    report: &mut Report,
) -> Result<(), DecodeError> {
    if profile.identifiers.is_empty() {
        return Ok(());
    }
    edit(service, |resources, path| {
        if let Some(switch) = switch {
            drop_old_accelerators(resources, path, switch, profile, report)?;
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

/// No node may have the accelerators of both profiles, so the old ones go. A count other than the
/// old default is the user's, and only draws a warning.
fn drop_old_accelerators(
    resources: &mut Value,
    path: &str,
    switch: &Switch,
    profile: &Profile,
    report: &mut Report,
) -> Result<(), DecodeError> {
    let Some(old_profile) = switch.old_profile else {
        return Ok(());
    };
    let given = Requirements::decode(path, resources)?;
    let stored = Requirements::stored(&switch.stored);
    for identifier in &old_profile.identifiers {
        let name = identifier.name.as_str();
        if !identifier.is_accelerator() || profile.names(name) {
            continue;
        }
        let request = given.requests.get(name);
        let limit = given.limits.get(name);
        if request.is_none() && limit.is_none() {
            continue;
        }
        let untouched =
            is_absent_or(request, stored.requests.get(name)) && is_absent_or(limit, stored.limits.get(name));
        if !untouched {
            continue;
        }
        if is_absent_or(request, identifier.count()) && is_absent_or(limit, identifier.count()) {
            json::remove(resources, &["requests", name]);
            json::remove(resources, &["limits", name]);
        } else {
            let message = format!(
                "{} stays, as its count is not the old profile's; remove it if it is not needed",
                Quoted(name)
            );
            report.warn(path, message);
        }
    }
    Ok(())
}

/// Whether `given` is absent or the same amount as `expected`, however each is written.
fn is_absent_or(given: Option<&Quantity>, expected: Option<&Quantity>) -> bool {
    let Some(given) = given else { return true };
    expected.is_some_and(|expected| expected.nanos() == given.nanos())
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
