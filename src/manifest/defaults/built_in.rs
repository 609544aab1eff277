//! Kubernetes' own kinds. A test holds each row here against a real API server.

use std::sync::LazyLock;

use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::well_known;
use admitd_webhooks::policy::rules::pod_templates;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value, json};

use crate::manifest::identity::Identity;

/// Each as: what it is for, a path with `*` for each item, and the fields that the map there gets if it lacks them.
/// What it is for is a kind, or one of the parts that many kinds have.
const DEFAULTS: &str = r#"
    container                -                     {"resources": {}, "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File"}
    container                ports.*               {"protocol": "TCP"}
    container                env.*.valueFrom.fieldRef {"apiVersion": "v1"}
    probe                    -                     {"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3}
    probe                    httpGet               {"path": "/", "scheme": "HTTP"}
    podSpec                  -                     {"restartPolicy": "Always", "dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler"}
    podSpec                  -                     {"terminationGracePeriodSeconds": 30, "securityContext": {}}
    podSpec                  volumes.*.configMap   {"defaultMode": 420}
    podSpec                  volumes.*.secret      {"defaultMode": 420}
    podSpec                  volumes.*.projected   {"defaultMode": 420}
    podSpec                  volumes.*.downwardAPI {"defaultMode": 420}
    podSpec                  volumes.*.hostPath    {"type": ""}
    Pod                      spec                  {"enableServiceLinks": true}
    Deployment               spec                  {"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600, "strategy": {}}
    Deployment               spec.strategy         {"type": "RollingUpdate"}
    ReplicaSet               spec                  {"replicas": 1}
    ReplicationController    spec                  {"replicas": 1}
    StatefulSet              spec                  {"replicas": 1, "revisionHistoryLimit": 10, "podManagementPolicy": "OrderedReady", "updateStrategy": {}}
    StatefulSet              spec.updateStrategy   {"type": "RollingUpdate"}
    DaemonSet                spec                  {"revisionHistoryLimit": 10, "updateStrategy": {}}
    DaemonSet                spec.updateStrategy   {"type": "RollingUpdate"}
    Job                      spec                  {"backoffLimit": 6, "parallelism": 1, "completionMode": "NonIndexed", "suspend": false}
    CronJob                  spec                  {"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 1}
    Service                  spec                  {"type": "ClusterIP", "sessionAffinity": "None"}
    Service                  spec.ports.*          {"protocol": "TCP"}
    Secret                   -                     {"type": "Opaque"}
    PersistentVolumeClaim    spec                  {"volumeMode": "Filesystem"}
    HorizontalPodAutoscaler  spec                  {"minReplicas": 1}
    RoleBinding              roleRef               {"apiGroup": "rbac.authorization.k8s.io"}
    ClusterRoleBinding       roleRef               {"apiGroup": "rbac.authorization.k8s.io"}
"#;

/// Maps with keys of the user's own. One goes if it is empty, but nothing in it does.
const USERS_MAPS: [&str; 9] = [
    "annotations",
    "binaryData",
    "data",
    "labels",
    "matchLabels",
    "nodeSelector",
    "parameters",
    "stringData",
    "volumeAttributes",
];
const MAPS_OF_QUANTITIES: [&str; 4] = ["hard", "limits", "overhead", "requests"];
/// Go cannot tell their `false` or `0` from their absence.
const PLAIN_FIELDS: [&str; 17] = [
    "failureThreshold",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "minReadySeconds",
    "nodePort",
    "paused",
    "periodSeconds",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "timeoutSeconds",
    "tty",
];
/// These keep an empty string.
const OPTIONAL_STRINGS: [&str; 4] = ["apiGroup", "ingressClassName", "runtimeClassName", "storageClassName"];

struct Row {
    owner: &'static str,
    path: Vec<&'static str>,
    fields: Map<String, Value>,
}

static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let row = |line: &'static str| {
        let (names, fields) = line.split_at(line.find('{')?);
        let (owner, path) = names.trim().split_once(' ')?;
        Some(Row {
            owner,
            path: path.trim().split('.').filter(|key| *key != "-").collect(),
            fields: serde_json::from_str(fields).expect("the table is JSON"),
        })
    };
    DEFAULTS.lines().filter_map(row).collect()
});

pub fn has_group(group: &str) -> bool {
    well_known::is_known_group(group)
}

pub fn complete(identity: &Identity, object: &mut Value) {
    convert(object);
    match identity.kind.as_str() {
        "Job" => each(object, &["spec"], &mut complete_job),
        "Namespace" => each(object, &["metadata"], &mut |metadata| {
            label_namespace(metadata, &identity.key.name)
        }),
        "Pod" => each(object, &["spec"], &mut complete_pod),
        "Secret" => each(object, &[], &mut fold_string_data),
        "Service" => each(object, &["spec", "ports", "*"], &mut |port| {
            copy(port, "port", "targetPort")
        }),
        _ => {}
    }
    fill(&identity.kind, object);
    let templates = pod_templates(&identity.group, &identity.plural, object)
        .into_iter()
        .map(|(_, pointer)| pointer);
    for pointer in templates.chain((identity.kind == "Pod").then(String::new)) {
        if let Some(spec) = object.pointer_mut(&format!("{pointer}/spec")) {
            complete_pod_spec(spec);
        }
    }
}

/// Calls `change` with each map at `path`.
fn each(value: &mut Value, path: &[&str], change: &mut dyn FnMut(&mut Value)) {
    match (path, value) {
        ([], value @ Value::Object(_)) => change(value),
        (["*", rest @ ..], Value::Array(items)) => items.iter_mut().for_each(|item| each(item, rest, change)),
        ([key, rest @ ..], Value::Object(fields)) => fields
            .get_mut(*key)
            .into_iter()
            .for_each(|field| each(field, rest, change)),
        _ => {}
    }
}

fn fill(owner: &str, value: &mut Value) {
    for row in ROWS.iter().filter(|row| row.owner == owner) {
        each(value, &row.path, &mut |map| {
            for (key, default) in &row.fields {
                if map.get(key).is_none() {
                    map[key] = default.clone();
                }
            }
        });
    }
}

fn copy(map: &mut Value, from: &str, to: &str) {
    if let Some(value) = map.get(from).filter(|_| map.get(to).is_none()).cloned() {
        map[to] = value;
    }
}

/// As by a trip through Go's types.
fn convert(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(convert),
        Value::Object(fields) => fields.retain(|key, field| {
            let key = key.as_str();
            match field {
                Value::Object(own) if USERS_MAPS.contains(&key) => !own.is_empty(),
                Value::Object(amounts) if MAPS_OF_QUANTITIES.contains(&key) => {
                    amounts.values_mut().for_each(make_canonical);
                    !amounts.is_empty()
                }
                _ if key == "sizeLimit" => {
                    make_canonical(field);
                    true
                }
                Value::String(text) => !text.is_empty() || OPTIONAL_STRINGS.contains(&key),
                Value::Array(items) if items.is_empty() => false,
                Value::Bool(_) | Value::Number(_) => !PLAIN_FIELDS.contains(&key) || (*field != false && *field != 0),
                _ => {
                    convert(field);
                    true
                }
            }
        }),
        _ => {}
    }
}

fn make_canonical(amount: &mut Value) {
    let written: Option<Quantity> = serde_json::from_value(amount.clone()).ok();
    if let Some(Quantity(canonical)) = written.and_then(|written| written.canonical()) {
        *amount = canonical.into();
    }
}

fn each_container(spec: &mut Value, change: &mut dyn FnMut(&mut Value)) {
    for list in ["containers", "initContainers"] {
        each(spec, &[list, "*"], change);
    }
}

fn complete_pod_spec(spec: &mut Value) {
    each(spec, &["volumes", "*"], &mut |volume| {
        if volume
            .as_object()
            .is_some_and(|fields| fields.keys().all(|key| key == "name"))
        {
            volume["emptyDir"] = json!({});
        }
    });
    each(spec, &[], &mut |spec| {
        copy(spec, "serviceAccount", "serviceAccountName");
        copy(spec, "serviceAccountName", "serviceAccount");
    });
    fill("podSpec", spec);
    each_container(spec, &mut |container| {
        fill("container", container);
        for probe in ["livenessProbe", "readinessProbe", "startupProbe"] {
            each(container, &[probe], &mut |probe| fill("probe", probe));
        }
        if container.get("imagePullPolicy").is_none() {
            container["imagePullPolicy"] = pull_policy(container["image"].as_str().unwrap_or_default()).into();
        }
    });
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

/// What a Pod gets, and a template does not.
fn complete_pod(spec: &mut Value) {
    let has_host_network = spec["hostNetwork"] == true;
    each_container(spec, &mut |container| {
        each(container, &["resources"], &mut |resources| {
            if let Some(mut requests) = resources.get("limits").cloned() {
                json_patch::merge(&mut requests, resources.get("requests").unwrap_or(&json!({})));
                resources["requests"] = requests;
            }
        });
        if has_host_network {
            each(container, &["ports", "*"], &mut |port| {
                copy(port, "containerPort", "hostPort")
            });
        }
    });
}

fn complete_job(spec: &mut Value) {
    if spec.get("parallelism").is_none() && spec.get("completions").is_none() {
        spec["completions"] = 1.into();
    }
}

fn label_namespace(metadata: &mut Value, name: &str) {
    json_patch::merge(metadata, &json!({"labels": {"kubernetes.io/metadata.name": name}}));
}

fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else {
        return;
    };
    let encoded = |(key, text): (String, Value)| {
        (
            key,
            Value::from(BASE64_STANDARD.encode(text.as_str().unwrap_or_default())),
        )
    };
    json_patch::merge(
        secret,
        &json!({"data": plain.into_iter().map(encoded).collect::<Map<_, _>>()}),
    );
}
