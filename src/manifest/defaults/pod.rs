//! The defaults of Pods and their templates that depend on more than a field being missing.

use std::collections::BTreeMap;

use admitd_core::k8s::quantity::Quantity;
use serde::Deserialize;
use serde_json::{Value, json};

use super::table::{add_missing, each};

/// The resources that a Pod can ask for as a whole, and that decide its QoS class.
const CPU_AND_MEMORY: [&str; 2] = ["cpu", "memory"];
/// The taints that every Pod tolerates for five minutes, unless it says otherwise.
const NODE_FAULTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// Completes the spec of a Pod or a template.
pub fn complete_spec(spec: &mut Value) {
    each(spec, "volumes.*", &mut |volume| {
        if volume
            .as_object()
            .is_some_and(|fields| fields.keys().all(|key| key == "name"))
        {
            volume["emptyDir"] = json!({});
        }
    });
    for (path, image, policy) in [
        ("containers.*", "image", "imagePullPolicy"),
        ("initContainers.*", "image", "imagePullPolicy"),
        ("volumes.*.image", "reference", "pullPolicy"),
    ] {
        each(spec, path, &mut |map| {
            let default = pull_policy(map.get(image).and_then(Value::as_str).unwrap_or_default());
            add_missing(&mut map[policy], &default.into());
        });
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unwrap_or((image, ""));
    let last_part = name.rsplit('/').next().unwrap_or_default();
    match last_part.split_once(':') {
        Some((_, "latest")) => "Always",
        None if digest.is_empty() && !image.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}

/// Completes the spec of a Pod, with what a template does not get.
pub fn complete_pod(spec: &mut Value) {
    for name in CPU_AND_MEMORY
        .into_iter()
        .filter(|_| spec.pointer("/resources/limits").is_some())
        .collect::<Vec<_>>()
    {
        let of_containers = total(spec, "requests", name).map(|total| json!(total));
        if let Some(request) = of_containers.or_else(|| spec["resources"]["limits"].get(name).cloned()) {
            add_missing(spec, &json!({"resources": {"requests": {name: request}}}));
        }
    }
    for taint in NODE_FAULTS {
        let is_for_it = |toleration: &Value| {
            toleration.get("key").is_none_or(|key| key == taint)
                && toleration.get("effect").is_none_or(|effect| effect == "NoExecute")
        };
        add_missing(&mut spec["tolerations"], &json!([]));
        if let Some(tolerations) = spec["tolerations"]
            .as_array_mut()
            .filter(|all| !all.iter().any(is_for_it))
        {
            tolerations
                .push(json!({"key": taint, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
        }
    }
}

/// The `requests` or the `limits` of a container or a Pod, by resource.
pub fn amounts(owner: &Value, field: &str) -> BTreeMap<String, Quantity> {
    BTreeMap::deserialize(&owner["resources"][field]).unwrap_or_default()
}

pub fn containers<'a>(spec: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    spec[list].as_array().into_iter().flatten()
}

/// The most of a resource that the containers have in their `requests` or `limits` at one time. `None` if none has it.
pub fn total(spec: &Value, field: &str, resource: &str) -> Option<Quantity> {
    let (mut running, mut starting, mut is_binary) = (None, 0, false);
    let init_containers = containers(spec, "initContainers").map(|own| (own, own["restartPolicy"] == "Always"));
    for (container, keeps_running) in init_containers.chain(containers(spec, "containers").map(|own| (own, true))) {
        let Some(amount) = amounts(container, field).remove(resource) else {
            continue;
        };
        is_binary |= amount.0.ends_with('i');
        let running = running.get_or_insert(0_i128);
        let with_it = running.saturating_add(amount.nanos().unwrap_or(0));
        starting = starting.max(with_it);
        if keeps_running {
            *running = with_it;
        }
    }
    Some(Quantity::of_nanos(running?.max(starting), is_binary))
}

pub fn qos_class(spec: &Value) -> &'static str {
    let asks = |owner: &Value, field| {
        CPU_AND_MEMORY.map(|name| {
            amounts(owner, field)
                .get(name)
                .and_then(Quantity::nanos)
                .filter(|amount| *amount > 0)
        })
    };
    let asks_nothing = |owner: &&Value| [asks(owner, "requests"), asks(owner, "limits")] == [[None; 2]; 2];
    let owners: Vec<&Value> = match asks_nothing(&spec) {
        true => containers(spec, "initContainers")
            .chain(containers(spec, "containers"))
            .collect(),
        false => vec![spec],
    };
    let is_guaranteed =
        |owner: &&Value| !asks(owner, "limits").contains(&None) && asks(owner, "requests") == asks(owner, "limits");
    if owners.iter().all(asks_nothing) {
        "BestEffort"
    } else if owners.iter().all(is_guaranteed) {
        "Guaranteed"
    } else {
        "Burstable"
    }
}
