//! The `wandb-services` reconciler.

mod alb;

use admitd_core::k8s::core::SERVICES;
use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::install::{App, Install};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const NAME: &str = "app.kubernetes.io/name";
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Keeps a Service for each Weights & Biases app, with its readiness probe as an AWS ALB health check.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct WandbServices {}

impl Builtin for WandbServices {
    const ID: &str = "wandb-services";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
struct IngressClass {
    controller: String,
}

impl Watched for IngressClass {
    const RESOURCE: Resource =
        Resource::built_in("networking.k8s.io", "ingressclasses", "IngressClass").cluster_scoped();
}

fn unit_of(service: &Meta) -> Option<Unit> {
    let mut owners = service.owner_references.iter();
    if !owners.any(|owner| owner.kind == App::RESOURCE.kind) {
        return None;
    }
    Some(Unit::object(&service.namespace, &service.name))
}

fn is_behind_alb(install: &Install, cx: &Context) -> Result<bool, Stop> {
    let Some(ingress) = install.networking.ingress() else {
        return Ok(false);
    };
    let class = cx.get::<IngressClass>("", &ingress.ingress_class_name)?;
    Ok(class.is_some_and(|class| class.controller == "ingress.k8s.aws/alb"))
}

fn service_spec(app: &App, selector: &[(&str, &str)]) -> Value {
    let mut spec = app.service_template.clone();
    if let Some(ports) = spec["ports"].as_array_mut() {
        for port in ports.iter_mut().filter_map(Value::as_object_mut) {
            port.entry("protocol").or_insert("TCP".into());
        }
    }
    for &(key, value) in selector {
        *slot(&mut spec, &["selector", key]) = value.into();
    }
    spec
}

impl Reconciler for WandbServices {
    fn declare(&self) -> Declaration {
        // The operator applies under this name too, so both must send the same fields and no more.
        let services = Output::new(&SERVICES, unit_of)
            .applied_as("application-controller")
            .unmarked(&format!("{NAME},{INSTANCE}"));
        Declaration::default()
            .reads(Input::each::<App>())
            .reads(Input::of::<Install>())
            .reads(Input::of::<IngressClass>())
            .makes(services.never_deleted())
            .owned_by(App::RESOURCE)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Unit { namespace, name, .. } = unit;
        let Some(app) = cx.get::<App>(namespace, name)? else {
            return Ok(());
        };
        let install_uid = App::install_of(app).unwrap_or_default();
        let Some(install) = Install::live(namespace, install_uid, cx)? else {
            return Ok(());
        };

        let selector = [(NAME, name.as_str()), (INSTANCE, namespace.as_str())];
        let spec = service_spec(app, &selector);
        let mut service = Derived::new(SERVICES, namespace, name, json!({"spec": spec}))
            .labels(&app.meta_template.labels)
            .labels(selector);
        if is_behind_alb(install, cx)?
            && let Some(health_check) = alb::health_check(app, &install.networking.annotations)
        {
            service = service.annotations(health_check);
        }
        // The app's own annotations win.
        service = service.annotations(&app.meta_template.annotations);
        plan.want(service.owned_by(app.reference()));
        Ok(())
    }
}
