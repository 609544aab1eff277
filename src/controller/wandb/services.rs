//! The `wandb-services` reconciler.

mod alb;

use admitd_webhooks::k8s::json::slot;
use admitd_webhooks::k8s::object::Meta;
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::install::{App, Install};
use crate::controller::Builtin;
use crate::controller::kserve::odh::SERVICES;
use crate::controller::runtime::{Context, Declaration, Derived, Input, Output, Plan, Reconciler, Stop, Unit, Watched};

const NAME: &str = "app.kubernetes.io/name";
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Keeps a Service for each Weights & Biases app, with its readiness probe as an AWS ALB health check.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WandbServices {}

impl Builtin for WandbServices {
    const ID: &str = "wandb-services";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct IngressClass {
    controller: String,
}

impl Watched for IngressClass {
    const RESOURCE: Resource =
        Resource::built_in("networking.k8s.io", "ingressclasses", "IngressClass").cluster_scoped();
}

impl Reconciler for WandbServices {
    fn declare(&self) -> Declaration {
        let unit_of = |service: &Meta| {
            let is_an_apps = service
                .owner_references
                .iter()
                .any(|owner| owner.kind == App::RESOURCE.kind);
            is_an_apps.then(|| Unit::object(&service.namespace, &service.name))
        };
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

    fn plan(&self, Unit { namespace, name, .. }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(app) = cx.get::<App>(namespace, name)? else {
            return Ok(());
        };
        let Some(install) = Install::live(namespace, App::install_of(app).unwrap_or_default(), cx)? else {
            return Ok(());
        };
        let class = install
            .networking
            .ingress()
            .map(|ingress| cx.get::<IngressClass>("", &ingress.ingress_class_name));
        let is_alb = class
            .transpose()?
            .flatten()
            .is_some_and(|class| class.controller == "ingress.k8s.aws/alb");
        let health_check = is_alb
            .then(|| alb::health_check(app, &install.networking.annotations))
            .flatten();

        let (mut spec, identity) = (app.service_template.clone(), [(NAME, name), (INSTANCE, namespace)]);
        for port in spec["ports"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            port.entry("protocol").or_insert("TCP".into());
        }
        for (key, value) in identity {
            *slot(&mut spec, &["selector", key]) = value.as_str().into();
        }
        let service = Derived::new(SERVICES, namespace, name, json!({"spec": spec}))
            .labels(&app.meta_template.labels)
            .labels(identity)
            .annotations(health_check.unwrap_or_default())
            .annotations(&app.meta_template.annotations);
        plan.want(service.owned_by(app.reference()));
        Ok(())
    }
}
