//! The Nodes by name and by label, so that a selector is resolved without a look at each of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use admitd_core::k8s::selector::Requirement;

use super::model::{Eligible, GpuModel};
use super::node::Node;
use super::node_affinity::{NODE_NAME, Placement, is_met_by};

/// `Gt` and `Lt` have to try each value of their label. With more values than this, they rule nothing out.
const MOST_VALUES_TRIED: usize = 64;

#[derive(Debug, Default)]
pub struct NodeIndex {
    /// Each Node with its number, which is its bit in the sets.
    by_name: HashMap<Box<str>, (usize, Arc<Node>)>,
    free_numbers: Vec<usize>,
    /// The Nodes that have GPUs. Only these are in the other sets.
    with_gpus: NodeSet,
    by_key: HashMap<Box<str>, LabelIndex>,
    /// By the place of the model in the settings.
    by_model: Vec<NodeSet>,
}

/// The Nodes that have one label.
#[derive(Debug, Default)]
struct LabelIndex {
    all: NodeSet,
    by_value: HashMap<Box<str>, NodeSet>,
}

impl NodeIndex {
    pub fn new(models: usize) -> Self {
        Self {
            by_model: vec![NodeSet::default(); models],
            ..Self::default()
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name).map(|(_, node)| &**node)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.by_name.values().map(|(_, node)| &**node)
    }

    /// Adds, replaces or removes a Node.
    pub fn set(&mut self, name: &str, node: Option<Arc<Node>>) {
        if let Some((number, old)) = self.by_name.remove(name) {
            self.mark(name, number, &old, false);
            self.free_numbers.push(number);
        }
        if let Some(node) = node {
            let number = self.free_numbers.pop().unwrap_or(self.by_name.len());
            self.mark(name, number, &node, true);
            self.by_name.insert(name.into(), (number, node));
        }
    }

    /// Puts a Node into its sets, or takes it out.
    fn mark(&mut self, name: &str, number: usize, node: &Node, is_in: bool) {
        if node.labels.is_empty() {
            return;
        }
        self.with_gpus.set(number, is_in);
        for (model, nodes) in self.by_model.iter_mut().enumerate() {
            nodes.set(number, is_in && node.models.has(model));
        }
        let labels = node.labels.iter().map(|label| (&*label.0, &*label.1));
        for (key, value) in labels.chain([(NODE_NAME, name)]) {
            let index = self.by_key.entry(key.into()).or_default();
            index.all.set(number, is_in);
            let nodes = index.by_value.entry(value.into()).or_default();
            nodes.set(number, is_in);
            if nodes.0.is_empty() {
                index.by_value.remove(value);
            }
        }
    }

    /// Takes out of `eligible` each model of which the cluster has Nodes, while `placement` fits none of them.
    ///
    /// If that leaves nothing and the placement fits no Node at all, the Pod waits for a Node that an autoscaler has yet
    /// to add. That one may be of any model, so nothing is taken out.
    pub fn narrow(&self, eligible: Eligible, placement: &Placement, models: &[GpuModel]) -> Eligible {
        if self.with_gpus.0.is_empty() {
            return eligible;
        }
        let fitting = self.fitting(placement);
        let is_left = |index: usize| {
            let nodes = &self.by_model[index];
            eligible.has(index) && (models[index].node_labels.is_empty() || nodes.0.is_empty() || nodes.meets(&fitting))
        };
        let has_labelled_model = (0..models.len()).any(|index| !models[index].node_labels.is_empty() && is_left(index));
        if has_labelled_model || self.with_gpus.meets(&fitting) {
            Eligible::of((0..models.len()).map(is_left))
        } else {
            eligible
        }
    }

    fn fitting(&self, placement: &Placement) -> Bits {
        let terms = placement.affinity.terms();
        let mut fitting = self.bits(terms.is_empty().then_some(&self.with_gpus));
        for term in terms {
            let mut of_term = self.bits([&self.with_gpus]);
            term.requirements()
                .for_each(|requirement| self.keep_meeting(&mut of_term, requirement));
            combine(&mut fitting, &of_term, |one, other| one | other);
        }
        for (key, value) in placement.selector.labels() {
            let nodes = self
                .by_key
                .get(key.as_str())
                .and_then(|index| index.by_value.get(value.as_str()));
            combine(&mut fitting, &self.bits(nodes), |one, other| one & other);
        }
        fitting
    }

    fn keep_meeting(&self, nodes: &mut Bits, requirement: &Requirement) {
        let absent = LabelIndex::default();
        let LabelIndex { all, by_value } = self.by_key.get(requirement.key.as_str()).unwrap_or(&absent);
        let operator = requirement.operator.as_str();
        let named = match operator {
            "In" | "NotIn" => self.bits(
                requirement
                    .values
                    .iter()
                    .filter_map(|value| by_value.get(value.as_str())),
            ),
            "Gt" | "Lt" if by_value.len() <= MOST_VALUES_TRIED => {
                let met = by_value.iter().filter(|(value, _)| is_met_by(requirement, value));
                self.bits(met.map(|(_, nodes)| nodes))
            }
            _ => self.bits([all]),
        };
        let excludes = matches!(operator, "NotIn" | "DoesNotExist");
        combine(nodes, &named, |own, named| own & if excludes { !named } else { named });
    }

    /// The union of `sets`.
    fn bits<'a>(&self, sets: impl IntoIterator<Item = &'a NodeSet>) -> Bits {
        let mut bits = vec![0; (self.by_name.len() + self.free_numbers.len()).div_ceil(64)];
        for (word, members) in sets.into_iter().flat_map(|set| &set.0) {
            bits[*word] |= members;
        }
        bits
    }
}

/// A bit for each Node.
type Bits = Vec<u64>;

fn combine(bits: &mut Bits, other: &Bits, with: impl Fn(u64, u64) -> u64) {
    for (own, other) in bits.iter_mut().zip(other) {
        *own = with(*own, *other);
    }
}

/// The words of [`Bits`] that are not 0, by their index. Most sets have one Node, such as that of a hostname.
#[derive(Clone, Debug, Default)]
struct NodeSet(BTreeMap<usize, u64>);

impl NodeSet {
    fn set(&mut self, number: usize, is_in: bool) {
        let (word, bit) = (number / 64, 1 << (number % 64));
        let others = self.0.remove(&word).unwrap_or(0) & !bit;
        let members = if is_in { others | bit } else { others };
        if members != 0 {
            self.0.insert(word, members);
        }
    }

    fn meets(&self, bits: &Bits) -> bool {
        self.0.iter().any(|(word, members)| bits[*word] & members != 0)
    }
}
