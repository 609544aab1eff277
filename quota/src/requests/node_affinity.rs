//! Which nodes a Pod rules out, by its `nodeSelector` and its required node affinity.

use admitd_core::k8s::object::Labels;
use admitd_core::k8s::selector::Requirement;
use admitd_core::store::size::size_of;
use serde::Deserialize;

/// The longest selector or affinity that is kept, in bytes. A longer one rules nothing out.
const MAX_SIZE: usize = 2 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Labels")]
pub struct NodeSelector {
    labels: Labels,
    is_too_long: bool,
}

impl From<Labels> for NodeSelector {
    fn from(labels: Labels) -> Self {
        let is_too_long = size_of(&labels) > MAX_SIZE;
        Self {
            labels: if is_too_long { Labels::new() } else { labels },
            is_too_long,
        }
    }
}

impl NodeSelector {
    pub fn overlay(&mut self, later: &Self) {
        self.labels.extend(later.labels.clone());
        self.is_too_long |= later.is_too_long;
    }

    /// Whether a node with these labels, and any others, would do.
    pub fn allows(&self, node: &Labels) -> bool {
        let agrees = |(key, value)| node.get(key).is_none_or(|own| own == value);
        self.is_too_long || self.labels.iter().all(agrees)
    }
}

/// The terms of a required node affinity, of which one must be met. `None` if none is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "AffinitySpec")]
pub struct Affinity(Option<Vec<Term>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AffinitySpec {
    node_affinity: NodeAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeAffinity {
    required_during_scheduling_ignored_during_execution: Option<Required>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Required {
    node_selector_terms: Vec<Term>,
}

impl From<AffinitySpec> for Affinity {
    fn from(spec: AffinitySpec) -> Self {
        let required = spec.node_affinity.required_during_scheduling_ignored_during_execution;
        let terms = required.map(|required| required.node_selector_terms);
        Self(terms.map(|terms| if size_of(&terms) > MAX_SIZE { Vec::new() } else { terms }))
    }
}

impl Affinity {
    pub fn overlay(&mut self, later: &Self) {
        if later.0.is_some() {
            self.clone_from(later);
        }
    }

    pub fn allows(&self, node: &Labels) -> bool {
        let terms = self.0.as_deref().unwrap_or_default();
        let holds = |term: &Term| {
            term.match_expressions
                .iter()
                .all(|requirement| may_hold(requirement, node))
        };
        terms.is_empty() || terms.iter().any(holds)
    }
}

/// The node may have any labels beside those that are known.
fn may_hold(requirement: &Requirement, node: &Labels) -> bool {
    let Some(value) = node.get(&requirement.key) else {
        return true;
    };
    let number = |text: &String| text.parse::<i64>().ok();
    let numbers = number(value).zip(requirement.values.first().and_then(number));
    match requirement.operator.as_str() {
        "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
        _ => requirement.holds(node),
    }
}
