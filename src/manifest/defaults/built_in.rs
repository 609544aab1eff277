//! Kubernetes' own kinds. A test holds each kind of `built_in.yaml` against a real API server.

use admitd_core::k8s::well_known;
use admitd_webhooks::policy::rules::pod_templates;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Map, Value, json};

use super::table::{self, add_missing, each};
use super::{conversion, pod};
use crate::manifest::identity::Identity;

/// `Pod` or `Job.batch`, as the table names kinds.
fn name_of(Identity { group, kind, .. }: &Identity) -> String {
    format!("{kind}.{group}").trim_end_matches('.').into()
}

pub fn has(identity: &Identity) -> bool {
    well_known::is_known_group(&identity.group) || table::has(&name_of(identity))
}

/// Fills in what the API server does before the mutating phase, and again after each mutation.
pub fn complete(identity: &Identity, object: &mut Value) {
    let name = name_of(identity);
    conversion::convert(object);
    table::fill(&name, object, false);
    for (_, pointer) in pod_templates(&identity.group, &identity.plural, object) {
        object
            .pointer_mut(&format!("{pointer}/spec"))
            .into_iter()
            .for_each(pod::complete_spec);
    }
    match name.as_str() {
        "Namespace" => add_missing(
            object,
            &json!({"metadata": {"labels": {"kubernetes.io/metadata.name": identity.key.name}}}),
        ),
        "Pod" => each(object, "spec", &mut |spec| {
            pod::complete_spec(spec);
            pod::complete_pod(spec);
        }),
        "PodTemplate" => each(object, "template.spec", &mut pod::complete_spec),
        "Secret" => each(object, "", &mut fold_string_data),
        _ => {}
    }
}

/// Fills in what the API server does after the mutating phase. `object` has its name and its uid by then.
pub fn prepare(identity: &Identity, object: &mut Value) {
    let name = name_of(identity);
    table::fill(&name, object, true);
    let own = match name.as_str() {
        "Pod" => json!({"status": {"qosClass": pod::qos_class(&object["spec"])}}),
        "Job.batch" if object["spec"]["manualSelector"] != true => {
            let [uid, name] = ["uid", "name"].map(|field| &object["metadata"][field]);
            let labels = json!({
                "controller-uid": uid, "batch.kubernetes.io/controller-uid": uid,
                "job-name": name, "batch.kubernetes.io/job-name": name,
            });
            let selector = json!({"matchLabels": {"batch.kubernetes.io/controller-uid": uid}});
            let mut own = json!({"spec": {"selector": selector, "template": {"metadata": {"labels": labels}}}});
            // A Job without labels of its own has those of its template.
            if object["metadata"]["labels"] == object["spec"]["template"]["metadata"]["labels"] {
                own["metadata"] = json!({"labels": labels});
            }
            own
        }
        _ => return,
    };
    add_missing(object, &own);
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
