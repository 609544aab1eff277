//! The `model-registry` reconciler.

mod client;

use std::path::PathBuf;
use std::time::Duration;

use admitd_webhooks::apis::kserve::ISVCS;
use admitd_webhooks::k8s::names::is_dns_label;
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::client::{Registry, Served};
use super::odh::SERVICES;
use crate::controller::Builtin;
use crate::controller::runtime::{Context, Declaration, Input, Item, Plan, Reconciler, Stop, Unit, Watched};
use crate::kube::Change;

const FINALIZER: &str = "modelregistry.opendatahub.io/finalizer";
const RECORD_ID: &str = "inference-service-id";
const MODEL_ID: &str = "registered-model-id";
/// How often a record is looked at when nothing has changed.
const RESYNC: Duration = Duration::from_secs(600);

/// Keeps a record in a Kubeflow model registry for each InferenceService of a registered model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelRegistry {
    /// Where the registries' Services are. Default: odh-model-registries.
    registries_namespace: String,
    /// Registries elsewhere that may be called, each as scheme, host and port. Default: none.
    allowed_origins: Vec<String>,
    /// A file with a bearer token for the registries. Default: none.
    token_file: Option<PathBuf>,
    /// A file with further CAs to trust. Default: none.
    ca_file: Option<PathBuf>,
}

impl Default for ModelRegistry {
    fn default() -> Self {
        Self {
            registries_namespace: "odh-model-registries".into(),
            allowed_origins: Vec::new(),
            token_file: None,
            ca_file: None,
        }
    }
}

impl Builtin for ModelRegistry {
    const ID: &str = "model-registry";
}

fn key(name: &str) -> String {
    format!("modelregistry.opendatahub.io/{name}")
}

#[derive(Default, Deserialize)]
struct Isvc {
    runtime: Option<String>,
    url: Option<String>,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        Ok(Self {
            runtime: text(&object.spec::<Value>()?["predictor"]["model"]["runtime"]),
            url: text(&object.status::<Value>()?["url"]),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RegistryService {
    ports: Vec<Value>,
}

impl Watched for RegistryService {
    const RESOURCE: Resource = SERVICES;
}

fn is_registered(isvc: &Meta) -> bool {
    [RECORD_ID, MODEL_ID]
        .iter()
        .any(|label| isvc.label(&key(label)).is_some())
}

fn url_of(service: &Meta, ports: &[Value]) -> Option<String> {
    let inside = || {
        let port = &ports.iter().find(|port| port["name"] == "http-api")?["port"];
        Some(format!(
            "http://{}.{}.svc.cluster.local:{port}",
            service.name, service.namespace
        ))
    };
    service
        .annotation("routing.opendatahub.io/external-address-rest")
        .map(|address| format!("https://{address}"))
        .or_else(inside)
}

impl ModelRegistry {
    /// The registry of a service. Tenants name it and our token goes there, so not any will do.
    fn base_url(&self, isvc: &Meta, cx: &Context) -> Result<Result<String, &'static str>, Stop> {
        let namespace = isvc
            .label(&key("namespace"))
            .filter(|name| is_dns_label(name))
            .unwrap_or(&self.registries_namespace);
        let given = isvc.annotation(&key("url"));
        let url = match (given, isvc.label(&key("name"))) {
            (Some(url), _) => Some(url.into()),
            (None, Some(name)) => cx.object(SERVICES, namespace, name)?.and_then(|service| {
                url_of(
                    &service.meta,
                    service.spec["ports"].as_array().map_or(&[], Vec::as_slice),
                )
            }),
            (None, None) => match cx.list::<RegistryService>(namespace)?[..] {
                [sole] => url_of(&sole.meta, &sole.ports),
                _ => None,
            },
        };
        let Some(url) = url else {
            return Ok(Err("no single registry Service with an address is found"));
        };
        let origin = url
            .parse::<http::Uri>()
            .ok()
            .and_then(|uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?)));
        let is_listed = origin.is_some_and(|origin| {
            self.allowed_origins
                .iter()
                .any(|own| own.trim_end_matches('/').eq_ignore_ascii_case(&origin))
        });
        let is_trusted = given.is_none() && namespace == self.registries_namespace;
        Ok((is_trusted || is_listed)
            .then_some(url)
            .ok_or("the registry's origin is not in allowedOrigins, so it is not called"))
    }
}

impl Reconciler for ModelRegistry {
    fn declare(&self) -> Declaration {
        let unit = |Item { meta, .. }: &Item<Isvc>| {
            (is_registered(meta) || meta.has_finalizer(FINALIZER)).then(|| Unit::object(&meta.namespace, &meta.name))
        };
        Declaration::default()
            .reads(Input::raising(unit))
            .reads(Input::of::<RegistryService>().labelled("component=model-registry"))
            .finalizes(ISVCS, FINALIZER)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(isvc) = cx.get::<Isvc>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let (meta, is_wanted) = (&isvc.meta, is_registered(&isvc.meta) && isvc.is_live());
        // The finalizer goes on before there is a record, and comes off whatever the registry says.
        plan.finalizer(isvc, FINALIZER, is_wanted);
        if !meta.has_finalizer(FINALIZER) || !is_registered(meta) {
            return Ok(());
        }
        let label = |name| meta.label(&key(name)).map(String::from);
        let served = Served {
            environment: meta.namespace.clone(),
            name: format!("{}/{}", meta.name, meta.uid),
            id: label(RECORD_ID),
            model_id: label(MODEL_ID),
            version_id: label("model-version-id"),
            runtime: isvc.runtime.clone(),
            url: isvc.url.clone(),
            is_deployed: is_wanted,
        };
        let synced = match self.base_url(meta, cx)? {
            Ok(base) => {
                let sync = |environment: crate::controller::runtime::Environment| {
                    let (settings, base, served) = (self.clone(), base.clone(), served.clone());
                    async move {
                        Registry::new(environment.outside, &base, &settings)?
                            .sync(&served)
                            .await
                    }
                };
                cx.poll("record", (&base, &served), RESYNC, sync)?
                    .result
                    .as_deref()
                    .map_err(String::as_str)
            }
            Err(fault) => {
                plan.again_after(RESYNC / 10);
                Err(fault)
            }
        };
        match synced {
            Ok(id) if is_wanted && served.id.is_none() => plan.edit(
                isvc,
                "",
                Change::Merge,
                json!({"metadata": {"labels": {key(RECORD_ID): id}}}),
            ),
            Ok(_) => {}
            Err(cause) => plan.warn(isvc.reference(), "RegistryFailed", cause),
        }
        Ok(())
    }
}
