//! The GPU models of a cluster, as its Nodes' labels and capacity show them.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::names::is_label_value;
use admitd_core::k8s::object::Labels;
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::text::listed;
use admitd_core::store::{Reader, Source};
use admitd_quota::requests::product::VENDORS;
use admitd_quota::requests::resource_names::{TIME_SLICED_RESOURCE, USUAL_RESOURCE, is_count};
use admitd_quota::requests::settings::GpuSettings;
use admitd_webhooks::view::{View, ViewSpec};
use serde::Serialize;
use serde_json::{Value, json};

use super::nodes::Node;

const NODES_SHOWN: usize = 5;
const GIB: u64 = 1 << 30;

/// What tells one model from another.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Model {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    node_labels: Labels,
    #[serde(skip_serializing_if = "is_usual")]
    resource: String,
}

fn is_usual(resource: &str) -> bool {
    resource == USUAL_RESOURCE
}

#[derive(Default)]
pub struct Fleet {
    /// Each with the most memory that a node gives for it, in bytes.
    models: BTreeMap<Model, u64>,
    /// The nodes whose GPUs no label names, by resource.
    unlabelled: BTreeMap<String, Vec<String>>,
}

impl Fleet {
    pub fn view_spec() -> ViewSpec {
        let mut spec = ViewSpec::default();
        spec.extend([Source::of::<Node>()], None);
        spec
    }

    pub fn of(view: &View, settings: &GpuSettings) -> Self {
        let mut fleet = Self::default();
        for (name, node) in Reader::as_is(view.store()).list::<Node>("").unwrap_or_default() {
            for resource in node.gpus(settings).map(|(resource, _)| resource) {
                // HAMi and Volcano share out NVIDIA's cards under names of their own.
                fleet.add(name, node, if is_count(resource) { USUAL_RESOURCE } else { resource });
            }
        }
        fleet
    }

    fn add(&mut self, name: &str, node: &Node, resource: &str) {
        let mut model = Model {
            node_labels: Labels::new(),
            resource: resource.into(),
        };
        let Some(vendor) = VENDORS.iter().find(|vendor| vendor.resources.contains(&resource)) else {
            // The resource's own name is the model, as with a MIG slice or a Gaudi.
            self.models.insert(model, 0);
            return;
        };
        let Some((key, product)) = vendor.product_label(&node.labels) else {
            self.unlabelled.entry(resource.into()).or_default().push(name.into());
            return;
        };
        model.node_labels.insert(key.clone(), product.clone());
        let most = self.models.entry(model).or_default();
        *most = vendor.memory(&node.labels).max(*most);
    }

    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for (resource, nodes) in &self.unlabelled {
            let shown = listed(nodes.iter().take(NODES_SHOWN));
            let more = if nodes.len() > NODES_SHOWN { " and others" } else { "" };
            warnings.push(format!(
                "no known label names the {resource} of {shown}{more}; add that model yourself"
            ));
        }
        let usual = self.models.keys().filter(|model| is_usual(&model.resource));
        let keys: BTreeSet<&String> = usual.flat_map(|model| model.node_labels.keys()).collect();
        if keys.len() > 1 {
            let keys = listed(keys);
            warnings.push(format!("the models go by different labels ({keys}), so pinning one does not rule out all others; give the Nodes one"));
        }
        if self.models.is_empty() && self.unlabelled.is_empty() {
            warnings.push("no Node has GPUs in its capacity; give a model that only DRA offers its deviceClass".into());
        }
        warnings
    }

    /// A config file that has only the models.
    pub fn config(&self) -> Value {
        let mut by_name = BTreeMap::new();
        for (model, &bytes) in &self.models {
            let mut settings = json!(model);
            if bytes > 0 {
                // A driver reports a little less than the card has.
                settings["memory"] = json!(Quantity::of_bytes(bytes.div_ceil(GIB).saturating_mul(GIB)));
            }
            let is_ambiguous = self.models.keys().any(|other| {
                other != model && other.resource == model.resource && other.short_name() == model.short_name()
            });
            let mut wanted = if is_ambiguous {
                model.words().join("-")
            } else {
                model.short_name()
            };
            if model.resource == TIME_SLICED_RESOURCE && !wanted.ends_with("-shared") {
                wanted += "-shared";
            }
            let is_free = |name: &String| !name.is_empty() && is_label_value(name) && !by_name.contains_key(name);
            let name = Some(wanted)
                .filter(is_free)
                .unwrap_or(format!("model-{}", by_name.len() + 1));
            by_name.insert(name, settings);
        }
        json!({"policies": {"gpu-quota": {"models": by_name}}})
    }
}

impl Model {
    /// Those of its product's name, or else of its resource, that say more than who made it.
    fn words(&self) -> Vec<String> {
        let resource = self.resource.rsplit('/').next().unwrap_or_default();
        let text = self
            .node_labels
            .values()
            .next()
            .map_or(resource, String::as_str)
            .to_lowercase();
        let words = text
            .split(['-', '_'])
            .filter(|word| !["", "nvidia", "tesla", "amd", "instinct"].contains(word));
        words.map(String::from).collect()
    }

    /// `h100` for `NVIDIA-H100-80GB-HBM3`, and `a100-mig-1g.10gb` for `NVIDIA-A100-SXM4-80GB-MIG-1g.10gb`.
    fn short_name(&self) -> String {
        let words = self.words();
        let numbered = words
            .iter()
            .position(|word| word.contains(|c: char| c.is_ascii_digit()));
        let (card, rest) = words.split_at(numbered.map_or(words.len(), |index| index + 1));
        let slice = rest
            .iter()
            .position(|word| word == "mig")
            .map_or(&[][..], |start| &rest[start..]);
        [card, slice].concat().join("-")
    }
}
