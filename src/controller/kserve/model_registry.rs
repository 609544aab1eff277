//! The `model-registry` reconciler.

mod client;

use std::path::PathBuf;
use std::time::Duration;

use admitd_core::apis::kserve::ISVCS;
use admitd_core::k8s::core::SERVICES;
use admitd_core::k8s::json::get_str;
use admitd_core::k8s::names::is_dns_label;
use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::k8s::resource::Resource;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::client::{Registry, Served};
use crate::controller::runtime::{Builtin, Context, Declaration, Input, Item, Plan, Reconciler, Stop, Unit, Watched};
use crate::kube::Change;
use crate::outside::HttpClient;

const REST_ADDRESS: &str = "routing.opendatahub.io/external-address-rest";
const FINALIZER: &str = "modelregistry.opendatahub.io/finalizer";
const RECORD_ID: &str = "modelregistry.opendatahub.io/inference-service-id";
const MODEL_ID: &str = "modelregistry.opendatahub.io/registered-model-id";
const VERSION_ID: &str = "modelregistry.opendatahub.io/model-version-id";
const REGISTRY_NAMESPACE: &str = "modelregistry.opendatahub.io/namespace";
const REGISTRY_NAME: &str = "modelregistry.opendatahub.io/name";
const REGISTRY_URL: &str = "modelregistry.opendatahub.io/url";
/// How often a record is looked at when nothing has changed.
const RESYNC: Duration = Duration::from_secs(600);

/// Keeps a record in a Kubeflow model registry for each InferenceService of a registered model.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[derive(PartialEq)]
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

#[derive(Debug, Default, Deserialize, Hash)]
struct Isvc {
    runtime: Option<String>,
    url: Option<String>,
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;
    const LABELS: &[&str] = &[RECORD_ID, MODEL_ID, VERSION_ID, REGISTRY_NAMESPACE, REGISTRY_NAME];
    const ANNOTATIONS: &[&str] = &[REGISTRY_URL];
    const KEEPS_FINALIZERS: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let spec: Value = object.spec()?;
        let status: Value = object.status()?;
        Ok(Self {
            runtime: get_str(&spec, &["predictor", "model", "runtime"]).map(String::from),
            url: get_str(&status, &["url"]).map(String::from),
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[derive(Hash)]
struct RegistryService {
    ports: Vec<Value>,
}

impl Watched for RegistryService {
    const RESOURCE: Resource = SERVICES;
    const ANNOTATIONS: &[&str] = &[REST_ADDRESS];
}

fn is_registered(isvc: &Meta) -> bool {
    isvc.label(RECORD_ID).is_some() || isvc.label(MODEL_ID).is_some()
}

fn unit_of(isvc: &Item<Isvc>) -> Option<Unit> {
    if !is_registered(&isvc.meta) && !isvc.meta.has_finalizer(FINALIZER) {
        return None;
    }
    Some(Unit::object(&isvc.meta.namespace, &isvc.meta.name))
}

fn served(isvc: &Item<Isvc>) -> Served {
    let meta = &isvc.meta;
    Served {
        environment: meta.namespace.clone(),
        name: format!("{}/{}", meta.name, meta.uid),
        id: meta.label(RECORD_ID).map(String::from),
        model_id: meta.label(MODEL_ID).map(String::from),
        version_id: meta.label(VERSION_ID).map(String::from),
        runtime: isvc.runtime.clone(),
        url: isvc.url.clone(),
        is_deployed: isvc.is_live(),
    }
}

fn url_of(service: &Meta, ports: &[Value]) -> Option<String> {
    if let Some(address) = service.annotation(REST_ADDRESS) {
        return Some(format!("https://{address}"));
    }
    let api = ports.iter().find(|port| port["name"] == "http-api")?;
    Some(format!(
        "http://{}.{}.svc.cluster.local:{}",
        service.name, service.namespace, api["port"]
    ))
}

/// The address of the Service of this name or, without a name, of the namespace's only registry.
fn find_registry(namespace: &str, name: Option<&str>, cx: &Context) -> Result<Option<String>, Stop> {
    let Some(name) = name else {
        return match cx.list::<RegistryService>(namespace)?[..] {
            [sole] => Ok(url_of(&sole.meta, &sole.ports)),
            _ => Ok(None),
        };
    };
    let Some(service) = cx.object(SERVICES, namespace, name)? else {
        return Ok(None);
    };
    let ports: &[Value] = service.spec["ports"].as_array().map_or(&[], Vec::as_slice);
    Ok(url_of(&service.meta, ports))
}

fn origin_of(url: &str) -> Option<String> {
    let uri: http::Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?))
}

impl ModelRegistry {
    /// The registry of a service. Tenants name it and our token goes there, so not any will do.
    fn base_url(&self, isvc: &Meta, cx: &Context) -> Result<Result<String, &'static str>, Stop> {
        if let Some(url) = isvc.annotation(REGISTRY_URL) {
            return Ok(self.check_origin(url.into()));
        }
        let labelled = isvc.label(REGISTRY_NAMESPACE).filter(|name| is_dns_label(name));
        let namespace = labelled.unwrap_or(&self.registries_namespace);
        let Some(url) = find_registry(namespace, isvc.label(REGISTRY_NAME), cx)? else {
            return Ok(Err("no single registry Service with an address is found"));
        };
        if namespace == self.registries_namespace {
            return Ok(Ok(url));
        }
        Ok(self.check_origin(url))
    }

    fn check_origin(&self, url: String) -> Result<String, &'static str> {
        if let Some(origin) = origin_of(&url) {
            for allowed in &self.allowed_origins {
                if allowed.trim_end_matches('/').eq_ignore_ascii_case(&origin) {
                    return Ok(url);
                }
            }
        }
        Err("the registry's origin is not in allowedOrigins, so it is not called")
    }

    async fn sync(self, http: HttpClient, base_url: String, served: Served) -> anyhow::Result<String> {
        let registry = Registry::new(http, &base_url, self.token_file.as_deref(), self.ca_file.as_deref())?;
        registry.sync(&served).await
    }
}

impl Reconciler for ModelRegistry {
    fn declare(&self) -> Declaration {
        Declaration::default()
            .reads(Input::mapped_to(unit_of))
            .reads(Input::of::<RegistryService>().labelled("component=model-registry"))
            .finalizes(ISVCS, FINALIZER)
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let Some(isvc) = cx.get::<Isvc>(&unit.namespace, &unit.name)? else {
            return Ok(());
        };
        let is_registered = is_registered(&isvc.meta);
        // The finalizer goes on before there is a record, and comes off whatever the registry says.
        plan.finalizer(isvc, FINALIZER, is_registered && isvc.is_live());
        if !is_registered || !isvc.meta.has_finalizer(FINALIZER) {
            return Ok(());
        }
        let base_url = match self.base_url(&isvc.meta, cx)? {
            Ok(url) => url,
            Err(fault) => {
                plan.requeue_after(RESYNC / 10);
                plan.warn(isvc.reference(), "RegistryFailed", fault);
                return Ok(());
            }
        };

        let served = served(isvc);
        let synced = cx.poll("record", (&base_url, &served), RESYNC, |environment| {
            self.clone().sync(environment.outside, base_url.clone(), served.clone())
        })?;
        match &synced.result {
            Ok(id) if served.is_deployed && served.id.is_none() => {
                let patch = json!({"metadata": {"labels": {RECORD_ID: id}}});
                plan.edit(isvc, "", Change::Merge, patch);
            }
            Ok(_) => {}
            Err(cause) => plan.warn(isvc.reference(), "RegistryFailed", cause),
        }
        Ok(())
    }
}
