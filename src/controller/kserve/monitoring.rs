//! The `monitoring` reconciler. Beside a unit for each service, it has one for each shared object.

mod account;
mod binding;
mod dashboard;
mod gateway;
mod isvc;
mod runtime;

use admitd_webhooks::apis::kserve::{ISVC_LABEL, ISVCS};
use admitd_webhooks::k8s::core::CONFIG_MAPS;
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::account::{Account, ServiceAccount};
use self::binding::{Binding, CLUSTER_ROLE_BINDINGS, DELEGATOR, Subject, binding_of};
use self::isvc::Isvc;
use self::runtime::{ClusterRuntime, LocalRuntime};
use super::gateways::Gateway;
use super::odh::{BY, MANAGED, NamespaceMeta, RBAC, ROLE_BINDINGS, SERVICE_ACCOUNTS, SERVICES, app_labels};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Context, Declaration, Derived, Input, Item, LABEL, Output, Plan, Reconciler, Stop, Unit,
};
use crate::kube::permission::Permission;

const SERVICE_MONITORS: Resource =
    Resource::custom("monitoring.coreos.com", "servicemonitors", "ServiceMonitor", &["v1"]);
const CLUSTER_ROLES: Resource = Resource::built_in(RBAC, "clusterroles", "ClusterRole").cluster_scoped();

const SCRAPE: (&str, &str) = ("monitoring.opendatahub.io/scrape", "true");
const FINALIZER: &str = "odh.inferenceservice.finalizers";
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

impl Builtin for Monitoring {
    const ID: &str = "monitoring";
}

fn units_of(isvc: &Item<Isvc>) -> Vec<Unit> {
    let Meta { namespace, name, .. } = &isvc.meta;
    let mut units = vec![Unit::object(namespace, name)];
    if isvc.is_live() {
        units.push(Unit::namespace(namespace).in_part(ACCOUNT));
    }
    if let Some(binding) = isvc.needed_binding() {
        units.push(Unit::object("", binding).in_part(BINDING));
    }
    units
}

/// By name, since an owner reference may be lost.
fn per_service(resource: &'static Resource) -> Output {
    Output::new(resource, |made| {
        Some(Unit::object(&made.namespace, made.name.rsplit_once("-metrics")?.0))
    })
}

impl Reconciler for Monitoring {
    fn declare(&self) -> Declaration {
        let own = self.monitoring_namespace.clone();
        let scraped = move |Item { meta, .. }: &Item<NamespaceMeta>| {
            let is_wanted =
                !own.is_empty() && !meta.terminating() && [&own, "openshift-monitoring"].contains(&meta.name.as_str());
            is_wanted.then(|| Unit::namespace(&meta.name).in_part(PROMETHEUS))
        };
        let ours = format!("{LABEL}={}", Self::ID);
        gateway::declare(Declaration::default())
            .reads(Input::raising(units_of))
            .reads(Input::raising(scraped))
            .reads(Input::of::<LocalRuntime>())
            .reads(Input::of::<ClusterRuntime>())
            .reads(Input::of::<Binding>().labelled(&ours))
            .reads(Input::of::<ServiceAccount>().labelled(&ours))
            .makes(per_service(&SERVICES))
            .makes(per_service(&SERVICE_MONITORS))
            .makes(per_service(&CONFIG_MAPS))
            .makes(Output::new(&CLUSTER_ROLE_BINDINGS, |made| {
                Some(Unit::object("", &made.name).in_part(BINDING))
            }))
            .makes(Output::new(&SERVICE_ACCOUNTS, |made| {
                Some(Unit::namespace(&made.namespace).in_part(ACCOUNT))
            }))
            .makes(Output::new(&ROLE_BINDINGS, |made| {
                Some(Unit::namespace(&made.namespace).in_part(PROMETHEUS))
            }))
            .owned_by(ISVCS)
            .finalizes(ISVCS, FINALIZER)
            .needs(Permission::new(&CLUSTER_ROLES, &["bind"]).named(DELEGATOR))
            .needs(Permission::new(&CLUSTER_ROLES, &["bind"]).named(PROMETHEUS_ACCESS))
    }

    fn plan(&self, Unit { part, namespace, name }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        match *part {
            Gateway::PART => gateway::plan(namespace, name, cx, plan)?,
            BINDING => binding::plan(name, cx, plan)?,
            PROMETHEUS if cx.is_raised => {
                let prometheus = Subject::new(&self.monitoring_namespace, "prometheus-custom");
                let content = binding_of(PROMETHEUS_ACCESS, [prometheus]);
                plan.want(Derived::new(ROLE_BINDINGS, namespace, PROMETHEUS_ACCESS, content).labels([MANAGED]));
            }
            PROMETHEUS => {}
            ACCOUNT => {
                if let Some(account) = &self.service_account
                    && cx.is_raised
                {
                    account.plan(namespace, cx, plan)?;
                }
            }
            _ => {
                let Some(isvc) = cx.get::<Isvc>(namespace, name)? else {
                    return Ok(());
                };
                plan.finalizer(isvc, FINALIZER, self.needs_finalizer(isvc, cx)?);
                if isvc.is_live() {
                    plan_metrics(isvc, cx, plan)?;
                }
            }
        }
        Ok(())
    }
}

impl Monitoring {
    /// No garbage collector removes the shared objects, so the service stays until they are right.
    fn needs_finalizer(&self, isvc: &Item<Isvc>, cx: &Context) -> Result<bool, Stop> {
        if isvc.uses_auth {
            return Ok(true);
        }
        if !isvc.meta.has_finalizer(FINALIZER) {
            return Ok(false);
        }
        if binding::is_left_over(isvc, cx)? {
            return Ok(true);
        }
        match &self.service_account {
            Some(account) => account.is_left_over(&isvc.meta.namespace, cx),
            None => Ok(false),
        }
    }
}

fn plan_metrics(isvc: &Item<Isvc>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let Meta { namespace, name, .. } = &isvc.meta;
    let Some(predictor) = &isvc.predictor else {
        plan.warn_unreadable(isvc.reference(), "its monitoring objects stay as they are");
        plan.keep_the_rest();
        return Ok(());
    };
    let runtime = match &predictor.model {
        Some(model) => model.runtime(namespace, cx, plan)?,
        None => None,
    };
    let make = |resource, suffix, content| {
        Derived::new(resource, namespace, &format!("{name}-{suffix}"), content).owned_by(isvc.reference())
    };

    if let Some((runtime, port)) = runtime
        .as_ref()
        .and_then(|runtime| Some((runtime, runtime.metrics_port()?)))
    {
        let (own_label, port_name) = (format!("{name}-metrics"), runtime.port_name());
        let ports = json!([{"name": port_name, "protocol": "TCP", "port": port, "targetPort": port}]);
        let service = json!({"type": "ClusterIP", "selector": {ISVC_LABEL: name}, "ports": ports});
        plan.want(make(SERVICES, "metrics", json!({"spec": service})).labels([SCRAPE, ("name", &own_label)]));
        let endpoints = json!([{"port": port_name, "scheme": "http", "path": runtime.metrics_path()}]);
        let monitor = json!({"selector": {"matchLabels": {"name": own_label}}, "endpoints": endpoints});
        plan.want(make(SERVICE_MONITORS, "metrics", json!({"spec": monitor})).labels([SCRAPE]));
    }
    let metrics = runtime.and_then(|runtime| dashboard::of(runtime.family()?, namespace, name));
    let data = [("supported", metrics.is_some().to_string())]
        .into_iter()
        .chain(metrics.map(|json| ("metrics", json)));
    let labels = app_labels("odh-model-controller", "kserve", "odh-model-serving");
    plan.want(
        make(CONFIG_MAPS, "metrics-dashboard", json!({}))
            .labels([MANAGED, BY])
            .labels(labels)
            .data(data),
    );
    Ok(())
}
