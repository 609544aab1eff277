//! Weights & Biases' installations and Applications, as its two reconcilers see them.

use admitd_core::k8s::object::{Labels, Meta};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::wandb::wandb_networking::{INGRESS_MANAGED, INSTALLS, Networking};
use serde::Deserialize;
use serde_json::Value;

use crate::controller::runtime::{Context, Item, Stop, Watched};

const COMPONENT_LABEL: &str = "weightsandbiases.apps.wandb.com/component";

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct Install {
    pub networking: Networking,
    pub wandb: Hosts,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hosts {
    pub hostname: String,
    pub additional_hostnames: Vec<String>,
}

impl Watched for Install {
    const RESOURCE: Resource = INSTALLS;
    const ANNOTATIONS: &[&str] = &[INGRESS_MANAGED];

    fn terms(install: &Item<Self>) -> Vec<&str> {
        vec![&install.meta.uid]
    }
}

impl Install {
    /// The one with this uid, unless it is being deleted.
    pub fn live<'a>(namespace: &str, uid: &str, cx: &Context<'a>) -> Result<Option<&'a Item<Self>>, Stop> {
        let installs = cx.indexed::<Self>(uid, Some(namespace))?;
        Ok(installs.into_iter().find(|install| install.is_live()))
    }

    /// The uid of the first installation that owns an object.
    pub fn owning(object: &Meta) -> Option<&str> {
        object
            .owner_references
            .iter()
            .find(|owner| owner.kind == INSTALLS.kind)
            .map(|owner| owner.uid.as_str())
    }
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct App {
    /// A Service's `spec`, which is passed on whole.
    pub service_template: Value,
    pub ingress_template: IngressTemplate,
    pub meta_template: MetaTemplate,
    pub pod_template: PodTemplate,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct IngressTemplate {
    pub rules: Vec<Value>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct MetaTemplate {
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct PodTemplate {
    pub spec: PodSpec,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct PodSpec {
    pub containers: Vec<Container>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub ports: Vec<ContainerPort>,
    pub readiness_probe: Probe,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerPort {
    pub name: String,
    pub container_port: u64,
}

/// A 0 counts as absent.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Probe {
    pub http_get: Option<HttpGet>,
    pub period_seconds: i64,
    pub timeout_seconds: i64,
    pub success_threshold: i64,
    pub failure_threshold: i64,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct HttpGet {
    pub scheme: String,
    pub path: String,
    /// A number or a name.
    pub port: Value,
}

impl App {
    pub fn ports(&self) -> &[Value] {
        self.service_template["ports"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The uid of its installation, if it is an app that gets a Service and a route.
    pub fn install_of(app: &Item<Self>) -> Option<&str> {
        let is_infrastructure = app.meta.labels.contains_key(COMPONENT_LABEL);
        if !app.is_live() || is_infrastructure || app.ports().is_empty() {
            return None;
        }
        Install::owning(&app.meta)
    }
}

impl Watched for App {
    const RESOURCE: Resource = Resource::custom("apps.wandb.com", "applications", "Application", &["v2"]);
    const LABELS: &[&str] = &[COMPONENT_LABEL];

    fn terms(app: &Item<Self>) -> Vec<&str> {
        Self::install_of(app).into_iter().collect()
    }
}
