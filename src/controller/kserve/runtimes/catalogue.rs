//! Reading `catalogue.yaml`, and choosing from it.

use std::collections::BTreeMap;

use admitd_core::k8s::text::listed;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Container, Volume};
use serde::{Deserialize, Serialize};

use crate::manifest;

const CATALOGUE: &str = include_str!("catalogue.yaml");

#[derive(Deserialize)]
pub(crate) struct Catalogue {
    /// By their short names.
    runtimes: BTreeMap<String, Definition>,
}

/// What sets one runtime apart. The rest of its objects is the same for all.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Definition {
    /// The default is `<short name>-runtime`.
    object_name: Option<String>,
    pub display_name: String,
    pub image: String,
    pub accelerator: Option<String>,
    /// Picks the queries of the metrics dashboard.
    pub family: Option<String>,
    pub version: Option<String>,
    pub model_type: String,
    pub server_type: Option<String>,
    pub metrics_port: u16,
    pub formats: Vec<ModelFormat>,
    #[serde(default)]
    pub protocols: Vec<String>,
    pub scheduler_name: Option<String>,
    /// Without its name and image.
    pub container: Container,
    #[serde(default)]
    pub volumes: Vec<Volume>,
    pub workers: Option<WorkerSpec>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ModelFormat {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    auto_select: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u32>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WorkerSpec {
    pipeline_parallel_size: u32,
    tensor_parallel_size: u32,
    pub containers: Vec<Container>,
    volumes: Vec<Volume>,
}

/// One runtime of the catalogue.
#[derive(Clone, Copy)]
pub(crate) struct Runtime<'a> {
    pub short_name: &'a str,
    pub(super) definition: &'a Definition,
}

impl Runtime<'_> {
    /// The name by which an InferenceService refers to it.
    pub(super) fn object_name(&self) -> String {
        match &self.definition.object_name {
            Some(name) => name.clone(),
            None => format!("{}-runtime", self.short_name),
        }
    }
}

impl Catalogue {
    pub fn load() -> Result<Self> {
        serde_json::from_value(manifest::built_in(CATALOGUE)).context("cannot read the catalogue of runtimes")
    }

    pub fn set_image(&mut self, name: &str, image: &str) -> Result<()> {
        let short_name = self.find(name)?.short_name.to_owned();
        if let Some(definition) = self.runtimes.get_mut(&short_name) {
            definition.image = image.into();
        }
        Ok(())
    }

    /// The runtimes of these names, each once, or all if there is no name.
    pub fn select(&self, names: &[String]) -> Result<Vec<Runtime<'_>>> {
        if names.is_empty() {
            return Ok(self.all().collect());
        }
        let mut selected: Vec<Runtime> = Vec::new();
        for name in names {
            let runtime = self.find(name)?;
            if selected.iter().all(|earlier| earlier.short_name != runtime.short_name) {
                selected.push(runtime);
            }
        }
        Ok(selected)
    }

    fn all(&self) -> impl Iterator<Item = Runtime<'_>> {
        self.runtimes
            .iter()
            .map(|(short_name, definition)| Runtime { short_name, definition })
    }

    fn find(&self, name: &str) -> Result<Runtime<'_>> {
        let has_name = |runtime: &Runtime| runtime.short_name == name || runtime.object_name() == name;
        let found = self.all().find(has_name);
        found.with_context(|| format!("unknown runtime {name:?}; choose from {}", listed(self.runtimes.keys())))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The Kubernetes types drop a misspelt key silently, so no API server would ever see it.
    #[test]
    fn no_key_of_a_container_or_volume_is_lost() {
        let written = manifest::built_in(CATALOGUE);
        for (name, definition) in Catalogue::load().unwrap().runtimes {
            let written = &written["runtimes"][&name];
            let mut container = json!(definition.container);
            container.as_object_mut().unwrap().remove("name");
            assert_eq!(container, written["container"], "{name}");
            assert_eq!(
                &json!(definition.volumes),
                written.get("volumes").unwrap_or(&json!([])),
                "{name}"
            );

            let mut workers = json!(definition.workers);
            if let Some(container) = workers.pointer_mut("/containers/0") {
                container.as_object_mut().unwrap().remove("name");
            }
            assert_eq!(workers, written["workers"], "{name}");
        }
    }
}
