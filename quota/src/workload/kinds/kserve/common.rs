//! What both of KServe's kinds share: their metadata, and the way that KServe is installed.

use admitd_core::apis::kserve::STOP;
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::core::CONFIG_MAPS;
use admitd_core::k8s::object::{DecodeError, Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, Reader, Source, Undecided};
use serde::Deserialize;

use crate::priority::Priority;
use crate::requests::settings::GpuSettings;
use crate::workload::about::About;
use crate::workload::demand::{Demand, Queueing};
use crate::workload::preemptible::Marks;

const CONFIG_NAME: &str = "inferenceservice-config";

/// The settings in a service's labels and annotations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ServiceMeta {
    priority: Priority,
    queued: Option<Queueing>,
    marks: Marks,
    pub about: About,
    pub stopped: bool,
}

impl ServiceMeta {
    pub fn of(meta: &Meta) -> Self {
        Self {
            priority: Priority::labelled(meta).unwrap_or_default(),
            queued: Queueing::Gates.if_labelled(meta),
            marks: Marks::of(meta),
            about: About::of(meta, None),
            stopped: meta.annotation(STOP).is_some_and(means_stop),
        }
    }

    /// The demand of such a service while nothing of it runs.
    pub fn idle_demand(&self) -> Demand {
        Demand {
            priority: self.priority,
            queued: self.queued,
            marks: self.marks,
            ..Demand::default()
        }
    }
}

pub(super) fn means_stop(annotation: &str) -> bool {
    annotation.eq_ignore_ascii_case("true")
}

/// Whether a deployment mode leaves scaling to Knative. `None` if KServe has no such mode.
pub fn is_knative(mode: &str) -> Option<bool> {
    let (_, is_knative) = DEPLOYMENT_MODES.iter().find(|(name, _)| *name == mode)?;
    Some(*is_knative)
}

/// KServe's deployment modes, each with whether it is Knative's.
pub const DEPLOYMENT_MODES: [(&str, bool); 5] = [
    ("Standard", false),
    ("RawDeployment", false),
    ("Knative", true),
    ("Serverless", true),
    ("ModelMesh", false),
];

/// Where KServe keeps its ConfigMap, its presets and the shared configs.
pub(super) fn namespace<'a>(gpu_settings: &'a GpuSettings, read: Reader<'a>) -> Result<&'a str, Undecided> {
    match &gpu_settings.kserve_namespace {
        Some(namespace) => Ok(namespace),
        None => Ok(Platform::namespaces(read)?.next().unwrap_or("kserve")),
    }
}

pub(super) fn shared_namespace(gpu_settings: &GpuSettings, read: Reader) -> Option<String> {
    namespace(gpu_settings, read).ok().map(String::from)
}

/// Whether a service that names no deployment mode runs under Knative.
pub(super) fn is_knative_by_default(gpu_settings: &GpuSettings, read: Reader) -> Result<bool, Undecided> {
    // Its absence is usual, so it is not worth a GET.
    let table = read.table(Source::of::<KserveConfig>())?;
    let namespace = namespace(gpu_settings, read)?;
    let config = table.and_then(|table| table.row(namespace, CONFIG_NAME)?.data::<KserveConfig>());
    Ok(config
        .and_then(|config| config.is_knative)
        .unwrap_or(gpu_settings.knative_by_default))
}

/// KServe's own ConfigMap.
pub(super) struct KserveConfig {
    is_knative: Option<bool>,
}

impl Projection for KserveConfig {
    const RESOURCE: Resource = CONFIG_MAPS;
    const ONLY_NAMED: Option<&str> = Some(CONFIG_NAME);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: Data,
        }
        #[derive(Deserialize)]
        struct Data {
            deploy: String,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Deploy {
            default_deployment_mode: String,
        }

        // Any tenant can make a ConfigMap of this name, so what does not parse names no mode.
        let config_map = object.decode::<ConfigMap>().ok();
        let deploy = config_map.and_then(|map| serde_json::from_str::<Deploy>(&map.data.deploy).ok());
        Ok(Self {
            is_knative: deploy.and_then(|deploy| is_knative(&deploy.default_deployment_mode)),
        })
    }
}
