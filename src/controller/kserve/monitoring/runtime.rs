//! Which runtime serves a model, and where that runtime has its metrics.

use std::cmp::Reverse;

use admitd_core::apis::kserve::{CLUSTER_RUNTIMES, RUNTIMES};
use admitd_core::k8s::names::{MAX_LABEL, port};
use admitd_core::k8s::object::{Labels, Meta};
use admitd_core::k8s::resource::Resource;
use serde::Deserialize;

use crate::controller::runtime::{Context, Item, Plan, Stop, Watched};

const IS_NIM: &str = "runtimes.opendatahub.io/nvidia-nim";

/// `spec.predictor.model`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[derive(Hash)]
pub struct Model {
    runtime: String,
    model_format: Format,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Format {
    name: String,
    auto_select: bool,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    annotations: Labels,
    disabled: bool,
    multi_model: bool,
    supported_model_formats: Vec<Format>,
}

#[derive(Debug, Default, Hash, Deserialize)]
pub struct LocalRuntime(Spec);

impl Watched for LocalRuntime {
    const RESOURCE: Resource = RUNTIMES;
    const ANNOTATIONS: &[&str] = &[IS_NIM];
}

#[derive(Debug, Default, Hash, Deserialize)]
pub struct ClusterRuntime(Spec);

impl Watched for ClusterRuntime {
    const RESOURCE: Resource = CLUSTER_RUNTIMES;
    const ANNOTATIONS: &[&str] = &[IS_NIM];
}

/// A runtime of either kind.
pub struct Runtime<'a> {
    meta: &'a Meta,
    spec: &'a Spec,
}

impl Model {
    pub fn runtime<'a>(&self, namespace: &str, cx: &Context<'a>, plan: &mut Plan) -> Result<Option<Runtime<'a>>, Stop> {
        if !self.runtime.is_empty() {
            if let Some(local) = cx.get(namespace, &self.runtime)? {
                return Ok(Some(Runtime::local(local)));
            }
            let cluster_wide = cx.get("", &self.runtime)?;
            return Ok(cluster_wide.map(Runtime::cluster_wide));
        }
        let local = candidates(namespace, cx, plan)?;
        if let Some(runtime) = self.newest_of(local.into_iter().map(Runtime::local)) {
            return Ok(Some(runtime));
        }
        let cluster_wide = candidates("", cx, plan)?;
        Ok(self.newest_of(cluster_wide.into_iter().map(Runtime::cluster_wide)))
    }

    fn newest_of<'a>(&self, runtimes: impl Iterator<Item = Runtime<'a>>) -> Option<Runtime<'a>> {
        runtimes
            .filter(|runtime| runtime.auto_selects(&self.model_format.name))
            .min_by_key(|runtime| (Reverse(&runtime.meta.creation_timestamp), &runtime.meta.name))
    }
}

/// The readable runtimes. An unreadable one may be the service's, so what it has then stays as it is.
fn candidates<'a, T: Watched>(namespace: &str, cx: &Context<'a>, plan: &mut Plan) -> Result<Vec<&'a Item<T>>, Stop> {
    let runtimes = cx.partition::<T>(Some(namespace))?;
    for runtime in runtimes.unreadable {
        plan.warn_unreadable(
            runtime,
            "the monitoring objects of services that name no runtime stay as they are",
        );
        plan.only_create();
    }
    Ok(runtimes.readable)
}

impl<'a> Runtime<'a> {
    fn local(item: &'a Item<LocalRuntime>) -> Self {
        Self {
            meta: &item.meta,
            spec: &item.0,
        }
    }

    fn cluster_wide(item: &'a Item<ClusterRuntime>) -> Self {
        Self {
            meta: &item.meta,
            spec: &item.0,
        }
    }

    fn auto_selects(&self, format_name: &str) -> bool {
        if self.spec.disabled || self.spec.multi_model {
            return false;
        }
        let mut formats = self.spec.supported_model_formats.iter();
        formats.any(|format| format.auto_select && format.name == format_name)
    }

    pub fn metrics_port(&self) -> Option<u16> {
        port(self.spec.annotations.get("prometheus.io/port")?)
    }

    pub fn metrics_path(&self) -> Option<String> {
        let path = self.spec.annotations.get("prometheus.io/path")?.trim();
        if path.is_empty() {
            return None;
        }
        let relative = path.strip_prefix('/').unwrap_or(path);
        Some(format!("/{relative}"))
    }

    pub fn port_name(&self) -> String {
        let whole = format!("{}-metrics", self.meta.name).replace('.', "-");
        let name: String = whole.chars().take(MAX_LABEL).collect();
        name.trim_end_matches('-').into()
    }

    /// Which metrics it exports.
    pub fn family(&self) -> Option<&'a str> {
        if self.meta.annotation(IS_NIM) == Some("true") {
            return Some("nim");
        }
        self.spec
            .annotations
            .get("opendatahub.io/kserve-runtime")
            .map(String::as_str)
    }
}
