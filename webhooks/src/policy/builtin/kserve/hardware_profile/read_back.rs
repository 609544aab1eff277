//! Reading back from a service what a HardwareProfile has put into it.

use admitd_core::k8s::object::{Labels, Object};
use admitd_core::k8s::resource::Key;
use serde_json::Value;

use super::profile::{Profile, has_toleration};
use super::resources::Requirements;
use super::scheduling::{NODE_SELECTOR, QUEUE, TOLERATIONS};
use super::written::Written;
use super::{NAME, NAMESPACE};
use crate::policy::builtin::kserve::injection::note::Note;
use crate::policy::builtin::kserve::injection::{Part, Service};

/// More than a readable profile can have. A tenant could list thousands, each to be compared with each of theirs.
const MAX_TOLERATIONS: usize = 256;

impl Written {
    /// For a service that was stored without a note: those of its values that equal the profile's.
    pub fn inferred(stored: &Service, key: Key, profile: &Profile) -> Self {
        let node = &profile.scheduling.node;
        let accelerators = profile.identifiers.iter().filter(|own| own.is_accelerator());
        let inferred = Self {
            profile: key,
            node_selector: node.node_selector.clone(),
            tolerations: node.tolerations.clone(),
            queue: profile.queue().map(String::from),
            accelerators: accelerators
                .filter_map(|own| Some((own.name.clone(), own.count()?.0.clone())))
                .collect(),
        };
        inferred.still_in(stored)
    }
}

impl Note for Written {
    type Reference = Key;

    const ANNOTATION: &str = "admitd.dev/hardware-profile";
    const REFERENCE_ANNOTATION: &str = NAME;

    fn reference_in(service: &Object, namespace: &str) -> Option<Key> {
        let name = service.meta.annotation(NAME)?;
        Some(Key::new(service.meta.annotation(NAMESPACE).unwrap_or(namespace), name))
    }

    fn new(profile: Key) -> Self {
        Self {
            profile,
            node_selector: Labels::new(),
            tolerations: Vec::new(),
            queue: None,
            accelerators: Labels::new(),
        }
    }

    fn reference(&self) -> &Key {
        &self.profile
    }

    fn still_in(mut self, service: &Service) -> Self {
        let selected = |key: &str| service.get(Part::Pod, &[NODE_SELECTOR, key]);
        self.node_selector
            .retain(|key, value| selected(key).is_some_and(|given| given == value));
        let tolerations: Vec<Value> = service.typed(Part::Pod, &[TOLERATIONS]).unwrap_or_default();
        self.tolerations.truncate(MAX_TOLERATIONS);
        self.tolerations.retain(|own| has_toleration(&tolerations, own));
        self.queue
            .take_if(|queue| service.text(Part::Root, QUEUE) != Some(queue));
        let resources = Requirements::of(service);
        self.accelerators
            .retain(|name, count| resources.has_exactly(name, count));
        self
    }
}
