//! The `keda-auth` reconciler.

use admitd_webhooks::apis::kserve::{ISVCS, LLMS};
use admitd_webhooks::k8s::core::{PODS, SECRETS};
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::odh::{Llm, LlmFields, RBAC, ROLE_BINDINGS, SERVICE_ACCOUNTS};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Reference, Stop, Unit, Watched,
};
use crate::kube::permission::{Permission, READ};

const NAME: &str = "inference-prometheus-auth";
const PROMETHEUS: &str = "prometheus";
const ROLES: Resource = Resource::built_in(RBAC, "roles", "Role");
const TRIGGER_AUTHENTICATIONS: Resource = Resource::custom(
    "keda.sh",
    "triggerauthentications",
    "TriggerAuthentication",
    &["v1alpha1"],
);

/// Gives KEDA an account with which to read Prometheus, in namespaces whose services scale by it.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KedaAuth {}

impl Builtin for KedaAuth {
    const ID: &str = "keda-auth";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Isvc {
    predictor: Predictor,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Predictor {
    auto_scaling: AutoScaling,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AutoScaling {
    metrics: Vec<serde_json::Value>,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;

    fn terms(isvc: &Item<Self>) -> Vec<&str> {
        let backends = isvc
            .predictor
            .auto_scaling
            .metrics
            .iter()
            .map(|metric| &metric["external"]["metric"]["backend"]);
        backends
            .filter_map(|backend| backend.as_str())
            .filter(|_| isvc.is_live())
            .collect()
    }
}

/// An LLMInferenceService's `spec`, or its `prefill`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    scaling: Scaling,
    prefill: Option<Box<Workload>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Scaling {
    keda: Keda,
}

#[derive(Default, Deserialize)]
struct Keda {
    triggers: Option<Vec<Trigger>>,
}

#[derive(Default, Deserialize)]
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
    Ok(service.is_live()
        && main
            .into_iter()
            .chain(prefill)
            .flatten()
            .any(|trigger| trigger.r#type == PROMETHEUS))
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
        let scaling = |isvc: &Item<Isvc>| {
            Isvc::terms(isvc)
                .contains(&PROMETHEUS)
                .then(|| Unit::namespace(&isvc.meta.namespace))
        };
        let outputs = [
            &SERVICE_ACCOUNTS,
            &SECRETS,
            &ROLES,
            &ROLE_BINDINGS,
            &TRIGGER_AUTHENTICATIONS,
        ]
        .map(Output::per_namespace);
        let declaration = outputs
            .into_iter()
            .fold(Declaration::default(), Declaration::makes)
            .reads(Input::raising(scaling));
        Llm::<Workload>::declare(declaration, |llm| Some(Unit::namespace(&llm.meta.namespace)))
            .owned_by(ISVCS)
            .owned_by(LLMS)
            // Nobody may grant what they do not hold.
            .needs(Permission::new(&PODS, &["get"]))
            .needs(Permission::new(
                &Resource::built_in("metrics.k8s.io", "pods", "PodMetrics"),
                READ,
            ))
            .needs(Permission::new(
                &Resource::built_in("metrics.k8s.io", "nodes", "NodeMetrics"),
                READ,
            ))
    }

    fn plan(&self, Unit { namespace, .. }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let mut owners: Vec<_> = cx
            .indexed::<Isvc>(PROMETHEUS, Some(namespace))?
            .into_iter()
            .map(Item::reference)
            .collect();
        for llm in cx.list::<Llm<Workload>>(namespace)? {
            owners.extend(scales_by_prometheus(llm, cx)?.then(|| llm.reference()));
        }
        if owners.is_empty() {
            return Ok(());
        }
        owners.extend(unreadable_owners(namespace, cx)?);
        let make = |resource, content| {
            let object =
                Derived::new(resource, namespace, NAME, content).labels([("odh-model-controller", "keda-reconciler")]);
            owners.iter().cloned().fold(object, Derived::shared_by)
        };
        let rules = json!([
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
            {"apiGroups": ["metrics.k8s.io"], "resources": ["pods", "nodes"], "verbs": READ},
        ]);
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        });
        let references = [("bearerToken", "token"), ("ca", "ca.crt")]
            .map(|(p, key)| json!({"parameter": p, "name": NAME, "key": key}));
        // The account comes first: the cluster deletes a token Secret that has none.
        plan.want(make(SERVICE_ACCOUNTS, json!({})));
        let token = make(SECRETS, json!({"type": "kubernetes.io/service-account-token"}));
        plan.want(token.annotations([("kubernetes.io/service-account.name", NAME)]));
        plan.want(make(ROLES, json!({"rules": rules})));
        plan.want(make(ROLE_BINDINGS, binding));
        plan.want(make(
            TRIGGER_AUTHENTICATIONS,
            json!({"spec": {"secretTargetRef": references}}),
        ));
        Ok(())
    }
}
