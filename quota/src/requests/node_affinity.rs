//! Which nodes a Pod rules out, by its `nodeSelector` and its required node affinity.

use admitd_core::k8s::object::Labels;
use admitd_core::k8s::selector::Requirement;
use admitd_core::store::size::size_of;
use serde::Deserialize;

/// The longest selector or affinity that is kept, in bytes. A longer one rules nothing out.
const MAX_SIZE: usize = 2 << 10;

/// The key under which `matchFields` name a Node.
pub const NODE_NAME: &str = "metadata.name";

/// The Nodes that a Pod may run on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub selector: NodeSelector,
    pub affinity: Affinity,
}

impl Placement {
    pub fn new(selector: &NodeSelector, affinity: &Affinity) -> Self {
        Self {
            selector: selector.clone(),
            affinity: affinity.clone(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.selector.labels().next().is_none() && self.affinity.terms().is_empty()
    }

    /// Whether a Node with these labels, and any others, would do.
    pub fn allows(&self, node: &Labels) -> bool {
        self.selector.allows(node) && self.affinity.allows(node)
    }
}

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

    /// The labels that a Node must have.
    pub fn labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.labels.iter().filter(|_| !self.is_too_long)
    }

    /// Whether a Node with these labels, and any others, would do.
    pub fn allows(&self, node: &Labels) -> bool {
        self.labels()
            .all(|(key, value)| node.get(key).is_none_or(|own| own == value))
    }
}

/// The terms of a required node affinity, of which one must be met. `None` if none is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "AffinitySpec")]
pub struct Affinity(Option<Vec<Term>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

impl Term {
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.match_expressions.iter().chain(&self.match_fields)
    }

    /// The one Node that the term names.
    pub fn node_name(&self) -> Option<&str> {
        match &self
            .match_fields
            .iter()
            .find(|field| field.key == NODE_NAME && field.operator == "In")?
            .values[..]
        {
            [name] => Some(name),
            _ => None,
        }
    }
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

/// A NodeSelector, as a required affinity and an allocation have it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Required {
    pub node_selector_terms: Vec<Term>,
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

    pub fn terms(&self) -> &[Term] {
        self.0.as_deref().unwrap_or_default()
    }

    fn allows(&self, node: &Labels) -> bool {
        // The Node may have any labels beside those that are known.
        let may_meet = |requirement: &Requirement| {
            node.get(&requirement.key)
                .is_none_or(|value| is_met_by(requirement, value))
        };
        self.terms().is_empty() || self.terms().iter().any(|term| term.requirements().all(may_meet))
    }
}

/// Whether a Node whose label `requirement.key` has `value` meets the requirement.
pub fn is_met_by(requirement: &Requirement, value: &str) -> bool {
    let numbers = || {
        Some((
            value.parse::<i64>().ok()?,
            requirement.values.first()?.parse::<i64>().ok()?,
        ))
    };
    let is_listed = || requirement.values.iter().any(|listed| listed == value);
    match requirement.operator.as_str() {
        "In" => is_listed(),
        "NotIn" => !is_listed(),
        "Exists" => true,
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
