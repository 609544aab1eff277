//! Where the objects of a kind keep their Pod templates, and how many Pods they make of each.

pub(crate) mod field;
pub mod paths;
pub(crate) mod stages;

use admitd_core::k8s::object::{DecodeError, Object};
use serde_json::Value;

use self::paths::Pods;
use super::demand::Scaling;
use crate::amount::Amount;

/// How to read one kind: by a row of the table of kinds, or by the user's own expressions.
pub trait PodSetReader: Sync {
    fn pod_sets(&self, object: &Object) -> Result<Vec<PodSet>, DecodeError>;

    /// Whether the object is suspended or finished, and so declares nothing.
    fn is_idle(&self, object: &Object) -> Result<bool, DecodeError>;

    /// Where its templates are, if that is the same in every object.
    fn paths(&self) -> Option<&'static [Pods]> {
        None
    }
}

/// The Pods that are made from one template.
pub struct PodSet {
    /// The path of the template, for messages.
    pub path: String,
    /// A PodTemplateSpec.
    pub template: Value,
    pub count: Count,
    /// The earlier Pod sets that have finished before this one starts, as a bit for the index of each.
    pub starts_after: u64,
}

impl PodSet {
    pub fn new(path: String, template: Value, count: Count) -> Self {
        Self {
            path,
            template,
            count,
            starts_after: 0,
        }
    }
}

/// The number of Pods that a Pod set can have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    replicas: u64,
    /// The name of the field that gives `replicas`, such as `parallelism`.
    field: &'static str,
    /// Whether `/scale` writes `replicas`.
    is_scaled: bool,
    /// How far the operator may raise `replicas` by itself.
    max_replicas: u64,
    pods_per_replica: u64,
}

impl Count {
    pub fn fixed(replicas: u64) -> Self {
        Self {
            replicas,
            field: "replicas",
            is_scaled: false,
            max_replicas: 0,
            pods_per_replica: 1,
        }
    }

    pub fn scaled(replicas: u64) -> Self {
        Self {
            is_scaled: true,
            ..Self::fixed(replicas)
        }
    }

    pub fn called(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub(crate) fn up_to(self, max_replicas: u64) -> Self {
        Self { max_replicas, ..self }
    }

    pub fn times(self, pods_per_replica: u64) -> Self {
        Self {
            pods_per_replica,
            ..self
        }
    }

    pub fn scale_to(&mut self, replicas: u64) {
        if self.is_scaled {
            self.replicas = replicas;
        }
    }

    pub fn scaling(self, pod: &Amount) -> Scaling {
        let each = pod.times(self.pods_per_replica);
        Scaling::new(each, (self.field, self.replicas), ("maxReplicas", self.max_replicas))
    }

    pub fn replicas(self) -> u64 {
        self.replicas
    }

    pub fn pods(self) -> u64 {
        self.replicas
            .max(self.max_replicas)
            .saturating_mul(self.pods_per_replica)
    }
}
