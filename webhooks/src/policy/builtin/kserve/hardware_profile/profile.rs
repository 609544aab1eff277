//! A HardwareProfile, as the view keeps it.

use admitd_core::k8s::json;
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_core::store::size::size_of;
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Profile {
    pub identifiers: Vec<Identifier>,
    pub scheduling: Scheduling,
}

#[derive(Debug, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Identifier {
    #[serde(rename = "identifier")]
    pub name: String,
    default_count: Option<Quantity>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Scheduling {
    kueue: Kueue,
    pub node: Node,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kueue {
    local_queue_name: String,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Node {
    pub node_selector: Labels,
    pub tolerations: Vec<Value>,
}

impl Projection for Profile {
    const RESOURCE: Resource = Resource::custom(
        "infrastructure.opendatahub.io",
        "hardwareprofiles",
        "HardwareProfile",
        &["v1", "v1alpha1"],
    );

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }

    fn size(&self) -> usize {
        size_of(self)
    }
}

impl Identifier {
    /// Its `defaultCount`, if that is a quantity.
    pub fn count(&self) -> Option<&Quantity> {
        self.default_count.as_ref().filter(|count| count.nanos().is_some())
    }

    /// Devices are extended resources, whose names have a domain. A profile's `resourceType` is
    /// optional, and so cannot tell.
    pub fn is_accelerator(&self) -> bool {
        self.name.contains('/')
    }
}

impl Profile {
    pub fn names(&self, resource: &str) -> bool {
        self.identifiers.iter().any(|identifier| identifier.name == resource)
    }

    pub fn queue(&self) -> Option<&str> {
        match self.scheduling.kueue.local_queue_name.as_str() {
            "" => None,
            queue => Some(queue),
        }
    }

    /// Its node scheduling, which a queue overrides.
    pub fn node(&self) -> Option<&Node> {
        match self.queue() {
            Some(_) => None,
            None => Some(&self.scheduling.node),
        }
    }
}

/// What tells tolerations apart, with the API server's defaults filled in.
#[derive(PartialEq)]
struct Toleration<'a> {
    key: &'a str,
    operator: &'a str,
    value: &'a str,
    effect: &'a str,
    seconds: Option<i64>,
}

impl<'a> Toleration<'a> {
    fn of(toleration: &'a Value) -> Self {
        let text = |field| json::get_str(toleration, &[field]);
        Self {
            key: text("key").unwrap_or_default(),
            operator: text("operator").unwrap_or("Equal"),
            value: text("value").unwrap_or_default(),
            effect: text("effect").unwrap_or_default(),
            seconds: toleration["tolerationSeconds"].as_i64(),
        }
    }
}

pub(super) fn has_toleration(list: &[Value], toleration: &Value) -> bool {
    let wanted = Toleration::of(toleration);
    list.iter().any(|other| Toleration::of(other) == wanted)
}
