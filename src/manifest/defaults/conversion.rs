//! What a trip through Go's types does to a built-in kind: empty fields go, and quantities get one spelling.

use admitd_core::k8s::quantity::Quantity;
use serde_json::Value;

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
const MAPS_OF_QUANTITIES: [&str; 10] = [
    "capacity",
    "default",
    "defaultRequest",
    "hard",
    "limits",
    "max",
    "maxLimitRequestRatio",
    "min",
    "overhead",
    "requests",
];
const QUANTITIES: [&str; 2] = ["divisor", "sizeLimit"];
/// Go cannot tell their `false` or `0` from their absence.
const PLAIN_FIELDS: [&str; 18] = [
    "failureThreshold",
    "globalDefault",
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
const OPTIONAL_STRINGS: [&str; 3] = ["ingressClassName", "runtimeClassName", "storageClassName"];

pub fn convert(value: &mut Value) {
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
                // A Service's selector is a map of labels too, and another kind's has only maps and lists in it.
                Value::Object(own) if key == "selector" && own.values().any(Value::is_string) => true,
                Value::Object(target) if key == "target" => {
                    target
                        .iter_mut()
                        .filter(|(key, _)| ["value", "averageValue"].contains(&key.as_str()))
                        .for_each(|(_, amount)| make_canonical(amount));
                    true
                }
                _ if QUANTITIES.contains(&key) => {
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
