//! The `keda-auth` reconciler.

use admitd_core::apis::kserve::{ISVCS, LLMS};
use admitd_core::k8s::core::{PODS, SECRETS};
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::llm::{Llm, LlmFields};
use super::odh::{RBAC, ROLE_BINDINGS, SERVICE_ACCOUNTS};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Reference, Stop, Unit, Watched,
};
use crate::kube::permission::{Permission, READ};

const NAME: &str = "inference-prometheus-auth";
const PROMETHEUS: &str = "prometheus";
const ROLES: Resource = Resource::built_in(RBAC, "roles", "Role");
const POD_METRICS: Resource = Resource::built_in("metrics.k8s.io", "pods", "PodMetrics");
const NODE_METRICS: Resource = Resource::built_in("metrics.k8s.io", "nodes", "NodeMetrics");
const TRIGGER_AUTHENTICATIONS: Resource = Resource::custom(
    "keda.sh",
    "triggerauthentications",
    "TriggerAuthentication",
    &["v1alpha1"],
);

/// Gives KEDA an account with which to read Prometheus, in namespaces whose services scale by it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct KedaAuth {}

impl Builtin for KedaAuth {
    const ID: &str = "keda-auth";
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Isvc {
    predictor: Predictor,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Predictor {
    auto_scaling: AutoScaling,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct AutoScaling {
    metrics: Vec<Value>,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;

    fn terms(isvc: &Item<Self>) -> Vec<&str> {
        if !isvc.is_live() {
            return Vec::new();
        }
        let metrics = isvc.predictor.auto_scaling.metrics.iter();
        metrics
            .filter_map(|metric| metric["external"]["metric"]["backend"].as_str())
            .collect()
    }
}

/// An LLMInferenceService's `spec`, or its `prefill`.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Workload {
    scaling: Scaling,
    prefill: Option<Box<Workload>>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Scaling {
    keda: Keda,
}

#[derive(Debug, Default, Hash, Deserialize)]
struct Keda {
    triggers: Option<Vec<Trigger>>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Trigger {
    r#type: String,
}

impl LlmFields for Workload {}

fn scales_by_prometheus(service: &Item<Llm<Workload>>, cx: &Context) -> Result<bool, Stop> {
    let main = Llm::merged(service, cx, |spec| spec.scaling.keda.triggers.as_ref())?;
    let prefill = Llm::merged(service, cx, |spec| {
        spec.prefill.as_ref()?.scaling.keda.triggers.as_ref()
    })?;
    let mut triggers = main.into_iter().chain(prefill).flatten();
    Ok(service.is_live() && triggers.any(|trigger| trigger.r#type == PROMETHEUS))
}

fn unit_of_isvc(isvc: &Item<Isvc>) -> Option<Unit> {
    if !Isvc::terms(isvc).contains(&PROMETHEUS) {
        return None;
    }
    Some(Unit::namespace(&isvc.meta.namespace))
}

/// The services that scale by Prometheus.
fn readable_owners(namespace: &str, cx: &Context) -> Result<Vec<Reference>, Stop> {
    let mut owners = Vec::new();
    for isvc in cx.indexed::<Isvc>(PROMETHEUS, Some(namespace))? {
        owners.push(isvc.reference());
    }
    for llm in cx.list::<Llm<Workload>>(namespace)? {
        if scales_by_prometheus(llm, cx)? {
            owners.push(llm.reference());
        }
    }
    Ok(owners)
}

/// An unreadable service stays an owner: else the garbage collector would take the set with the others.
fn unreadable_owners(namespace: &str, cx: &Context) -> Result<Vec<Reference>, Stop> {
    let mut services = cx.partition::<Isvc>(Some(namespace))?.unreadable;
    services.extend(cx.partition::<Llm<Workload>>(Some(namespace))?.unreadable);
    if !services.is_empty() {
        let account = cx.object(SERVICE_ACCOUNTS, namespace, NAME)?;
        services.retain(|service| account.is_some_and(|account| account.meta.is_owned_by(&service.uid)));
    }
    Ok(services)
}

impl Reconciler for KedaAuth {
    fn declare(&self) -> Declaration {
        let declaration = Declaration::default()
            .makes(Output::per_namespace(&SERVICE_ACCOUNTS))
            .makes(Output::per_namespace(&SECRETS).named(NAME))
            .makes(Output::per_namespace(&ROLES))
            .makes(Output::per_namespace(&ROLE_BINDINGS))
            .makes(Output::per_namespace(&TRIGGER_AUTHENTICATIONS))
            .reads(Input::mapped_to(unit_of_isvc));
        Llm::<Workload>::declare(declaration, |llm| Some(Unit::namespace(&llm.meta.namespace)))
            .owned_by(ISVCS)
            .owned_by(LLMS)
            // Nobody may grant what they do not hold.
            .needs(Permission::new(&PODS, &["get"]))
            .needs(Permission::new(&POD_METRICS, READ))
            .needs(Permission::new(&NODE_METRICS, READ))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let mut owners = readable_owners(&unit.namespace, cx)?;
        if owners.is_empty() {
            return Ok(());
        }
        owners.extend(unreadable_owners(&unit.namespace, cx)?);
        for mut object in objects(&unit.namespace) {
            for owner in &owners {
                object = object.shared_by(owner.clone());
            }
            plan.want(object.labels([("odh-model-controller", "keda-reconciler")]));
        }
        Ok(())
    }
}

fn objects(namespace: &str) -> [Derived; 5] {
    let token = json!({"type": "kubernetes.io/service-account-token"});
    let role = json!({"rules": [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
        {"apiGroups": ["metrics.k8s.io"], "resources": ["pods", "nodes"], "verbs": READ},
    ]});
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    });
    let authentication = json!({"spec": {"secretTargetRef": [
        {"parameter": "bearerToken", "name": NAME, "key": "token"},
        {"parameter": "ca", "name": NAME, "key": "ca.crt"},
    ]}});
    [
        // The account comes first: the cluster deletes a token Secret that has none.
        Derived::new(SERVICE_ACCOUNTS, namespace, NAME, json!({})),
        Derived::new(SECRETS, namespace, NAME, token).annotations([("kubernetes.io/service-account.name", NAME)]),
        Derived::new(ROLES, namespace, NAME, role),
        Derived::new(ROLE_BINDINGS, namespace, NAME, binding),
        Derived::new(TRIGGER_AUTHENTICATIONS, namespace, NAME, authentication),
    ]
}
