//! The `monitoring` reconciler. Beside a unit for each service, it has one for each shared object.

mod account;
mod binding;
mod dashboard;
mod gateway;
mod isvc;
mod metrics;
mod runtime;

use admitd_core::apis::kserve::ISVCS;
use admitd_core::k8s::core::{CONFIG_MAPS, SERVICES};
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;

use self::account::{Account, ServiceAccount};
use self::binding::{Binding, CLUSTER_ROLE_BINDINGS, DELEGATOR, Subject, binding_of};
use self::isvc::Isvc;
use self::metrics::SERVICE_MONITORS;
use self::runtime::{ClusterRuntime, LocalRuntime};
use super::gateways::Gateway;
use super::odh::{MANAGED, NamespaceMeta, RBAC, ROLE_BINDINGS, SERVICE_ACCOUNTS};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, LABEL, Output, Plan, Reconciler, Stop, Unit,
};
use crate::kube::permission::Permission;

const CLUSTER_ROLES: Resource = Resource::built_in(RBAC, "clusterroles", "ClusterRole").cluster_scoped();

const FINALIZER: &str = "odh.inferenceservice.finalizers";
const PROMETHEUS_ACCESS: &str = "prometheus-ns-access";

const BINDING: &str = "auth-delegator";
const ACCOUNT: &str = "account";
const PROMETHEUS: &str = "prometheus";

/// Keeps each KServe InferenceService's metrics Service, ServiceMonitor and console dashboard, and
/// the bindings that its auth proxy and Prometheus need.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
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
        units.push(account_unit(namespace));
    }
    if let Some(binding) = isvc.needed_binding() {
        units.push(binding_unit(binding));
    }
    units
}

/// By name, since an owner reference may be lost.
fn service_unit(made: &Meta) -> Option<Unit> {
    let (service, _) = made.name.rsplit_once("-metrics")?;
    Some(Unit::object(&made.namespace, service))
}

fn binding_unit(name: &str) -> Unit {
    Unit::object("", name).in_part(BINDING)
}

fn account_unit(namespace: &str) -> Unit {
    Unit::namespace(namespace).in_part(ACCOUNT)
}

fn prometheus_unit(namespace: &str) -> Unit {
    Unit::namespace(namespace).in_part(PROMETHEUS)
}

/// Whether Prometheus gets a RoleBinding in `namespace`.
fn is_scraped(namespace: &Meta, monitoring_namespace: &str) -> bool {
    if monitoring_namespace.is_empty() || namespace.terminating() {
        return false;
    }
    namespace.name == monitoring_namespace || namespace.name == "openshift-monitoring"
}

impl Reconciler for Monitoring {
    fn declare(&self) -> Declaration {
        let monitoring_namespace = self.monitoring_namespace.clone();
        let namespaces = Input::mapped_to(move |namespace: &Item<NamespaceMeta>| {
            if !is_scraped(&namespace.meta, &monitoring_namespace) {
                return None;
            }
            Some(prometheus_unit(&namespace.meta.name))
        });
        let ours = format!("{LABEL}={}", Self::ID);
        gateway::declare(Declaration::default())
            .reads(Input::mapped_to(units_of))
            .reads(namespaces)
            .reads(Input::of::<LocalRuntime>())
            .reads(Input::of::<ClusterRuntime>())
            .reads(Input::of::<Binding>().labelled(&ours))
            .reads(Input::of::<ServiceAccount>().labelled(&ours))
            .makes(Output::new(&SERVICES, service_unit))
            .makes(Output::new(&SERVICE_MONITORS, service_unit))
            .makes(Output::new(&CONFIG_MAPS, service_unit))
            .makes(Output::new(&CLUSTER_ROLE_BINDINGS, |made| {
                Some(binding_unit(&made.name))
            }))
            .makes(Output::new(&SERVICE_ACCOUNTS, |made| {
                Some(account_unit(&made.namespace))
            }))
            .makes(Output::new(&ROLE_BINDINGS, |made| {
                Some(prometheus_unit(&made.namespace))
            }))
            .owned_by(ISVCS)
            .finalizes(ISVCS, FINALIZER)
            .needs(Permission::new(&CLUSTER_ROLES, &["bind"]).named(DELEGATOR))
            .needs(Permission::new(&CLUSTER_ROLES, &["bind"]).named(PROMETHEUS_ACCESS))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Unit { namespace, name, .. } = unit;
        match unit.part {
            Gateway::PART => gateway::plan(namespace, name, cx, plan)?,
            BINDING => binding::plan(name, cx, plan)?,
            PROMETHEUS => {
                if cx.is_raised {
                    plan.want(self.prometheus_binding(namespace));
                }
            }
            ACCOUNT => {
                if let Some(account) = &self.service_account
                    && cx.is_raised
                {
                    account.plan(namespace, cx, plan)?;
                }
            }
            _ => self.plan_service(namespace, name, cx, plan)?,
        }
        Ok(())
    }
}

impl Monitoring {
    fn prometheus_binding(&self, namespace: &str) -> Derived {
        let prometheus = Subject::new(&self.monitoring_namespace, "prometheus-custom");
        let content = binding_of(PROMETHEUS_ACCESS, [prometheus]);
        Derived::new(ROLE_BINDINGS, namespace, PROMETHEUS_ACCESS, content).labels([MANAGED])
    }

    fn plan_service(&self, namespace: &str, name: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(isvc) = cx.get::<Isvc>(namespace, name)? else {
            return Ok(());
        };
        plan.finalizer(isvc, FINALIZER, self.needs_finalizer(isvc, cx)?);
        if isvc.is_live() {
            metrics::plan(isvc, cx, plan)?;
        }
        Ok(())
    }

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
