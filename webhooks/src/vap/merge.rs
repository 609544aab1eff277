//! Merging an apply configuration into an object, as server-side apply does.
//!
//! Maps are merged by their keys. A list is merged if its kind says which fields name an item, such as `name` for
//! `containers`. Any other list, and a few maps, can only be replaced whole, which a mutation may not do.

use serde_json::Value;

use super::Setting;
use super::outcome::Outcome;

/// The lists of Kubernetes' own kinds that are merged, and the fields that name an item. An item of `finalizers` names itself.
const LIST_KEYS: [(&str, &[&str]); 9] = [
    (
        "claims containers env ephemeralContainers imagePullSecrets initContainers resourceClaims schedulingGates secrets volumes",
        &["name"],
    ),
    ("volumeMounts", &["mountPath"]),
    ("volumeDevices", &["devicePath"]),
    ("ports", &["containerPort", "port", "protocol"]),
    ("hostAliases", &["ip"]),
    ("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    ("conditions", &["type"]),
    ("ownerReferences", &["uid"]),
    ("finalizers", &[]),
];
/// The maps of Kubernetes' own kinds that are not merged.
const ATOMIC_MAPS: &str = "configMapKeyRef fieldRef imagePullSecrets labelSelector namespaceSelector nodeSelector ownerReferences \
    podSelector requiredDuringSchedulingIgnoredDuringExecution resourceFieldRef roleRef secretKeyRef selector";

/// What is known of the type of a field.
#[derive(Clone, Copy)]
enum Type<'a> {
    BuiltIn,
    /// Its schema in the CRD.
    Custom(&'a Value),
    Unknown,
}

impl Type<'_> {
    fn of_field(self, key: &str) -> Self {
        match self {
            _ if key == "metadata" => Self::BuiltIn,
            Self::Custom(schema) => {
                Self::Custom(schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]))
            }
            other => other,
        }
    }
}

pub(super) fn merge(object: &mut Value, configuration: Value, setting: &Setting) -> Result<(), Outcome> {
    let of_object = match setting.schema {
        Some(schema) => Type::Custom(schema),
        None if setting.is_built_in => Type::BuiltIn,
        None => Type::Unknown,
    };
    merge_field("", object, configuration, of_object)
}

fn merge_field(name: &str, field: &mut Value, new: Value, of_field: Type) -> Result<(), Outcome> {
    let is_named = |names: &str| names.split_whitespace().any(|own| own == name);
    let atomic = || {
        Outcome::Misconfigured(format!(
            "an applyConfiguration may not set {name}, which is atomic; use a jsonPatch"
        ))
    };
    match new {
        Value::Object(entries) => {
            match of_field {
                Type::BuiltIn if is_named(ATOMIC_MAPS) => return Err(atomic()),
                Type::Custom(schema) if schema["x-kubernetes-map-type"] == "atomic" => return Err(atomic()),
                _ if !field.is_object() => *field = Value::Object(Default::default()),
                _ => {}
            }
            for (key, value) in entries {
                merge_field(&key, &mut field[&key], value, of_field.of_field(&key))?;
            }
        }
        Value::Array(items) => {
            let (keys, of_item) = match of_field {
                Type::BuiltIn => {
                    let (_, keys) = LIST_KEYS.iter().find(|(names, _)| is_named(names)).ok_or_else(atomic)?;
                    (keys.to_vec(), of_field)
                }
                Type::Custom(schema) if matches!(schema["x-kubernetes-list-type"].as_str(), Some("map" | "set")) => {
                    let keys = schema["x-kubernetes-list-map-keys"].as_array().into_iter().flatten();
                    (keys.filter_map(Value::as_str).collect(), Type::Custom(&schema["items"]))
                }
                Type::Custom(_) => return Err(atomic()),
                Type::Unknown => {
                    return Err(Outcome::Undecided(format!(
                        "only the kind's CRD tells how {name} is merged; pass that"
                    )));
                }
            };
            let old = serde_json::from_value(field.take()).unwrap_or_default();
            let merge_item = |item: &mut Value, new| merge_field(name, item, new, of_item);
            *field = merge_list(old, items, &keys, merge_item)?.into();
        }
        scalar => *field = scalar,
    }
    Ok(())
}

/// The items of `new` keep their order, and so do the others of `old`. `[a, b]` with `[c]` is `[a, b, c]`, and with
/// `[c, b]` it is `[a, c, b]`.
fn merge_list(
    old: Vec<Value>,
    new: Vec<Value>,
    keys: &[&str],
    merge_item: impl Fn(&mut Value, Value) -> Result<(), Outcome>,
) -> Result<Vec<Value>, Outcome> {
    let key_of = |item: &Value| -> Value {
        let field = |key: &&str| {
            item.get(key)
                .cloned()
                .or_else(|| (*key == "protocol").then(|| "TCP".into()))
        };
        if keys.is_empty() {
            item.clone()
        } else {
            keys.iter().map(field).collect()
        }
    };
    let in_old: Vec<Option<usize>> = new
        .iter()
        .map(|item| old.iter().position(|own| key_of(own) == key_of(item)))
        .collect();
    let mut only_old = old
        .iter()
        .enumerate()
        .filter(|(index, _)| !in_old.contains(&Some(*index)))
        .peekable();
    let mut merged = Vec::new();
    for (index, item) in new.into_iter().enumerate() {
        let next_shared = in_old[index..].iter().find_map(|place| *place).unwrap_or(old.len());
        while let Some((_, own)) = only_old.next_if(|(place, _)| *place < next_shared) {
            merged.push(own.clone());
        }
        let mut own = in_old[index].map(|place| old[place].clone()).unwrap_or_default();
        merge_item(&mut own, item)?;
        merged.push(own);
    }
    merged.extend(only_old.map(|(_, own)| own.clone()));
    Ok(merged)
}
