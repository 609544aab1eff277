//! The GPU models that a Node has.

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::core::NODES;
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::store::{Data, Projector, Source};

use super::model::GpuModel;
use super::settings::GpuSettings;
use crate::amount::Amount;

const UNKNOWN_MODEL: &str = "unknown";

/// The source of the Nodes that have a model of their own. What this makes is never freed.
pub fn source(gpu_settings: &GpuSettings) -> Source {
    let mut nodes = Source::sparse(&NODES, Box::leak(Box::new(NodeProjector(gpu_settings.clone()))));
    nodes.metadata_only = true;
    nodes
}

/// The models that a Node has: for each way of asking for a GPU, the first by name.
#[derive(PartialEq)]
pub(crate) struct NodeModels(Vec<Arc<str>>);

impl NodeModels {
    pub fn of(labels: &Labels, gpu_settings: &GpuSettings) -> Self {
        let mut found: Vec<&GpuModel> = Vec::new();
        for model in &gpu_settings.models {
            let is_on_node = model
                .node_labels
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value));
            let is_asked_alike =
                |other: &&GpuModel| other.resource == model.resource && other.device_class == model.device_class;
            if is_on_node && !found.iter().any(is_asked_alike) {
                found.push(model);
            }
        }
        Self(found.into_iter().map(|model| model.name.clone()).collect())
    }

    /// The GPUs of `charge`, which counts each toward every model that it may be, by the model that they are.
    pub fn split(&self, charge: &Amount) -> Vec<(Arc<str>, u64)> {
        let mut left = charge.gpus();
        let mut gpus = Vec::new();
        for (model, count) in charge.models().filter(|(model, _)| self.0.contains(model)) {
            let count = count.min(left);
            left -= count;
            gpus.push((model.clone(), count));
        }
        gpus.push((UNKNOWN_MODEL.into(), left));
        gpus.retain(|(_, count)| *count > 0);
        gpus
    }
}

struct NodeProjector(GpuSettings);

impl Projector for NodeProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let models = NodeModels::of(&object.meta.labels, &self.0);
        let has_own_models = models != NodeModels::of(&Labels::new(), &self.0);
        Ok(has_own_models.then(|| Box::new(models) as Data))
    }

    fn index_terms<'a>(&self, _: &'a dyn Any) -> Vec<&'a str> {
        Vec::new()
    }
}
