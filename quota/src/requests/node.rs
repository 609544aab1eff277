//! What the view keeps of a Node: whether it is Ready, its models, and the labels of one that has GPUs.

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use admitd_core::k8s::core::{Condition, NODES};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::store::{Data, Projector, Source};
use serde::Deserialize;

use super::model::Eligible;
use super::product::{COUNT_LABEL, Product};
use super::resource_names::USUAL_RESOURCE;
use super::settings::GpuSettings;

/// The source of the Nodes, whose rows are `Arc<Node>`s. The result is never freed.
pub fn source(settings: &GpuSettings) -> Source {
    let projector = NodeProjector {
        settings: settings.clone(),
        labels: Mutex::default(),
    };
    Source::sparse(&NODES, Box::leak(Box::new(projector)))
}

/// A key and its value.
pub type Label = Arc<(Box<str>, Box<str>)>;

/// A Node. A heartbeat changes none of these fields.
#[derive(Debug, PartialEq)]
pub struct Node {
    pub is_ready: bool,
    pub models: Eligible,
    /// Empty unless the Node has GPUs and the config tells models apart by labels.
    pub labels: Box<[Label]>,
    /// The extended resources of which the Node has some.
    pub resources: Box<[Box<str>]>,
    pub product: Option<Box<Product>>,
    /// Whether the Node offers as many `nvidia.com/gpu` as it has cards, so that no two Pods can share one.
    pub has_only_whole_cards: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    capacity: BTreeMap<String, Quantity>,
    conditions: Vec<Condition>,
}

struct NodeProjector {
    settings: GpuSettings,
    labels: Mutex<LabelPool>,
}

impl Projector for NodeProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let Status {
            mut capacity,
            conditions,
        } = object.status()?;
        capacity.retain(|name, amount| name.contains('/') && amount.ceiling() > 0);
        let labels = &object.meta.labels;
        let labelled_models = || {
            self.settings
                .models
                .iter()
                .filter(|model| !model.node_labels.is_empty())
        };
        let offers_gpus = capacity.keys().any(|name| self.settings.names_resource(name));
        let keeps_labels = labelled_models().any(|model| offers_gpus || model.is_on(labels));
        let mut pool = self.labels.lock().unwrap_or_else(PoisonError::into_inner);
        let cards = labels.get(COUNT_LABEL).and_then(|count| count.parse::<u64>().ok());
        let node = Node {
            product: Product::of(labels).map(Box::new),
            has_only_whole_cards: cards.is_some() && cards == capacity.get(USUAL_RESOURCE).map(Quantity::ceiling),
            is_ready: Condition::holds(&conditions, "Ready"),
            models: self.settings.models_on(labels),
            labels: labels
                .iter()
                .filter(|_| keeps_labels)
                .map(|(key, value)| pool.shared(key, value))
                .collect(),
            resources: capacity.into_keys().map(String::into_boxed_str).collect(),
        };
        Ok(Some(Box::new(Arc::new(node))))
    }

    fn index_terms<'a>(&self, _: &'a dyn Any) -> Vec<&'a str> {
        Vec::new()
    }
}

/// One copy of each label. A GPU Node has about a hundred, and nearly all are those of its neighbours.
#[derive(Default)]
struct LabelPool {
    labels: HashSet<Label>,
    /// The size at which the labels that no Node has any more are dropped.
    prune_at: usize,
}

impl LabelPool {
    fn shared(&mut self, key: &str, value: &str) -> Label {
        let label = (key.into(), value.into());
        if let Some(known) = self.labels.get(&label) {
            return known.clone();
        }
        if self.labels.len() >= self.prune_at {
            self.labels.retain(|label| Arc::strong_count(label) > 1);
            self.prune_at = 2 * self.labels.len();
        }
        let label = Arc::new(label);
        self.labels.insert(label.clone());
        label
    }
}
