//! The `monitoring` reconciler. Beside a unit for each service, it has one for each shared object.

mod dashboard;
mod gateway;
mod runtime;

use std::collections::BTreeSet;

use admitd_webhooks::core::CONFIG_MAPS;
use admitd_webhooks::kserve::{ISVC_LABEL, ISVCS};
use admitd_webhooks::object::{DecodeError, Meta, Object};
use admitd_webhooks::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::runtime::{ClusterRuntime, LocalRuntime, Model};
use super::Builtin;
use super::gateways::Gateway;
use super::odh::{
    BY, ENABLE_AUTH, MANAGED, NamespaceMeta, RBAC, ROLE_BINDINGS, SERVICE_ACCOUNTS, SERVICES, app_labels, is_annotated,
};
use crate::grant::Grant;
use crate::reconcile::{
    Context, Declaration, Derived, Input, Item, LABEL, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const SERVICE_MONITORS: Resource =
    Resource::custom("monitoring.coreos.com", "servicemonitors", "ServiceMonitor", &["v1"]);
const CLUSTER_ROLES: Resource = Resource::built_in(RBAC, "clusterroles", "ClusterRole").cluster_scoped();
const CLUSTER_ROLE_BINDINGS: Resource =
    Resource::built_in(RBAC, "clusterrolebindings", "ClusterRoleBinding").cluster_scoped();

const SCRAPE: (&str, &str) = ("monitoring.opendatahub.io/scrape", "true");
const FINALIZER: &str = "odh.inferenceservice.finalizers";
const DELEGATOR: &str = "system:auth-delegator";
const PROMETHEUS_ACCESS: &str = "prometheus-ns-access";

const BINDING: &str = "auth-delegator";
const ACCOUNT: &str = "account";
const PROMETHEUS: &str = "prometheus";

/// Keeps each KServe InferenceService's metrics Service, ServiceMonitor and console dashboard, and
/// the bindings that its auth proxy and Prometheus need.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Monitoring {
    /// Where Open Data Hub's Prometheus runs. If set, it gets its RoleBindings.
    monitoring_namespace: String,
    /// A ServiceAccount to keep in each namespace that has a service.
    service_account: Option<Account>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(inline)]
struct Account {
    /// Its name.
    name: String,
    /// The names of its image pull Secrets.
    #[serde(default)]
    image_pull_secrets: Vec<PullSecret>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a Secret's name")]
#[schemars(inline)]
enum PullSecret {
    Name(String),
    Reference { name: String },
}

impl Builtin for Monitoring {
    const ID: &str = "monitoring";
}

#[derive(Default, Deserialize)]
struct Isvc {
    model: Option<Model>,
    account: String,
    /// The name of the account's ClusterRoleBinding.
    binding: String,
    needs_binding: bool,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            predictor: Predictor,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Predictor {
            model: Option<Model>,
            service_account_name: String,
        }

        let (meta, Predictor { model, service_account_name: given }) = (&object.meta, object.spec::<Spec>()?.predictor);
        let account = if given.is_empty() { "default".into() } else { given };
        let needs_binding = !meta.terminating() && is_annotated(meta, ENABLE_AUTH, "true");
        Ok(Self { model, binding: format!("{}-{account}-auth-delegator", meta.namespace), account, needs_binding })
    }

    fn terms(isvc: &Item<Self>) -> Vec<&str> {
        isvc.needs_binding.then_some(isvc.binding.as_str()).into_iter().collect()
    }
}

/// One of our ClusterRoleBindings.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Binding {
    subjects: Vec<Value>,
}

impl Watched for Binding {
    const RESOURCE: Resource = CLUSTER_ROLE_BINDINGS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        object.decode()
    }
}

fn subject(namespace: &str, account: &str) -> Value {
    json!({"kind": "ServiceAccount", "namespace": namespace, "name": account})
}

fn binding_of(cluster_role: &str, subjects: impl IntoIterator<Item = Value>) -> Value {
    json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": cluster_role}, "subjects": Value::from_iter(subjects)})
}

fn units_of(isvc: &Item<Isvc>) -> impl Iterator<Item = Unit> + use<> {
    let Meta { namespace, name, .. } = &isvc.meta;
    let account = isvc.is_live().then(|| Unit::namespace(namespace).in_part(ACCOUNT));
    let binding = isvc.needs_binding.then(|| Unit::object("", &isvc.binding).in_part(BINDING));
    [Some(Unit::object(namespace, name)), account, binding].into_iter().flatten()
}

/// By name, since an owner reference may be lost.
fn per_service(resource: &'static Resource) -> Output {
    Output::new(resource, |made| Some(Unit::object(&made.namespace, made.name.rsplit_once("-metrics")?.0)))
}

impl Reconciler for Monitoring {
    fn declare(&self) -> Declaration {
        let own = self.monitoring_namespace.clone();
        let scraped = move |Item { meta, .. }: &Item<NamespaceMeta>| {
            let is_wanted =
                !own.is_empty() && !meta.terminating() && [&own, "openshift-monitoring"].contains(&meta.name.as_str());
            is_wanted.then(|| Unit::namespace(&meta.name).in_part(PROMETHEUS))
        };
        gateway::declare(Declaration::default())
            .reads(Input::raising(units_of))
            .reads(Input::raising(scraped))
            .reads(Input::of::<LocalRuntime>())
            .reads(Input::of::<ClusterRuntime>())
            .reads(Input::of::<Binding>().labelled(format!("{LABEL}={}", Self::ID)))
            .makes(per_service(&SERVICES))
            .makes(per_service(&SERVICE_MONITORS))
            .makes(per_service(&CONFIG_MAPS))
            .makes(Output::new(&CLUSTER_ROLE_BINDINGS, |made| Some(Unit::object("", &made.name).in_part(BINDING))))
            .makes(Output::new(&SERVICE_ACCOUNTS, |made| Some(Unit::namespace(&made.namespace).in_part(ACCOUNT))))
            .makes(Output::new(&ROLE_BINDINGS, |made| Some(Unit::namespace(&made.namespace).in_part(PROMETHEUS))))
            .owned_by(ISVCS)
            .finalizes(ISVCS, FINALIZER)
            .needs(Grant::new(&CLUSTER_ROLES, &["bind"]).named(DELEGATOR))
            .needs(Grant::new(&CLUSTER_ROLES, &["bind"]).named(PROMETHEUS_ACCESS))
    }

    fn plan(&self, Unit { part, namespace, name }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        match (*part, &self.service_account) {
            _ if !cx.is_raised => {}
            (Gateway::PART, _) => gateway::plan(namespace, name, cx, plan)?,
            (BINDING, _) => {
                // Different pairs can spell one name.
                let subjects =
                    subjects_of(name, cx)?.into_iter().map(|(namespace, account)| subject(namespace, account));
                plan.want(Derived::new(CLUSTER_ROLE_BINDINGS, "", name, binding_of(DELEGATOR, subjects)));
            }
            (PROMETHEUS, _) => {
                let content = binding_of(PROMETHEUS_ACCESS, [subject(&self.monitoring_namespace, "prometheus-custom")]);
                plan.want(Derived::new(ROLE_BINDINGS, namespace, PROMETHEUS_ACCESS, content).labels([MANAGED]));
            }
            (ACCOUNT, None) => {}
            (ACCOUNT, Some(Account { name, image_pull_secrets })) => {
                let listed =
                    |(PullSecret::Name(name) | PullSecret::Reference { name }): &PullSecret| json!({"name": name});
                let secrets =
                    Some(image_pull_secrets.iter().map(listed).collect::<Vec<_>>()).filter(|all| !all.is_empty());
                plan.want(Derived::new(SERVICE_ACCOUNTS, namespace, name, json!({"imagePullSecrets": secrets})));
            }
            _ => {
                let Some(isvc) = cx.get::<Isvc>(namespace, name)? else { return Ok(()) };
                plan_finalizer(isvc, cx, plan)?;
                if isvc.is_live() {
                    plan_metrics(isvc, cx, plan)?;
                }
            }
        }
        Ok(())
    }
}

/// The namespaces and accounts that a binding must have.
fn subjects_of<'a>(binding: &str, cx: &Context<'a>) -> Result<BTreeSet<(&'a str, &'a str)>, Stop> {
    Ok(cx
        .indexed::<Isvc>(binding, None)?
        .into_iter()
        .map(|user| (user.meta.namespace.as_str(), user.account.as_str()))
        .collect())
}

/// No garbage collector removes a cluster-scoped binding, so the service stays until it is right.
fn plan_finalizer(isvc: &Item<Isvc>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let (namespace, account) = (isvc.meta.namespace.as_str(), isvc.account.as_str());
    let is_bound = |binding: &Item<Binding>| binding.subjects.contains(&subject(namespace, account));
    let must_wait = isvc.meta.has_finalizer(FINALIZER)
        && !isvc.needs_binding
        && cx.get::<Binding>("", &isvc.binding)?.is_some_and(is_bound)
        && !subjects_of(&isvc.binding, cx)?.contains(&(namespace, account));
    plan.finalizer(isvc, FINALIZER, isvc.needs_binding || must_wait);
    Ok(())
}

fn plan_metrics(isvc: &Item<Isvc>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let Meta { namespace, name, .. } = &isvc.meta;
    let runtime = isvc.model.as_ref().map(|model| model.runtime(namespace, cx)).transpose()?.flatten();
    let make = |resource, suffix, content| {
        Derived::new(resource, namespace, &format!("{name}-{suffix}"), content).owned_by(isvc.reference())
    };

    if let Some((runtime, port)) = runtime.as_ref().and_then(|runtime| Some((runtime, runtime.metrics_port()?))) {
        let (own_label, port_name) = (format!("{name}-metrics"), runtime.port_name());
        let ports = json!([{"name": port_name, "protocol": "TCP", "port": port, "targetPort": port}]);
        let service = json!({"type": "ClusterIP", "selector": {ISVC_LABEL: name}, "ports": ports});
        plan.want(make(SERVICES, "metrics", json!({"spec": service})).labels([SCRAPE, ("name", &own_label)]));
        let endpoints = json!([{"port": port_name, "scheme": "http", "path": runtime.metrics_path()}]);
        let monitor = json!({"selector": {"matchLabels": {"name": own_label}}, "endpoints": endpoints});
        plan.want(make(SERVICE_MONITORS, "metrics", json!({"spec": monitor})).labels([SCRAPE]));
    }
    let metrics = runtime.and_then(|runtime| dashboard::of(runtime.family()?, namespace, name));
    let data = [("supported", metrics.is_some().to_string())].into_iter().chain(metrics.map(|json| ("metrics", json)));
    let labels = app_labels("odh-model-controller", "kserve", "odh-model-serving");
    plan.want(make(CONFIG_MAPS, "metrics-dashboard", json!({})).labels([MANAGED, BY]).labels(labels).data(data));
    Ok(())
}
