//! What a request costs on the cluster's hardware, when its Pod may land on several models.
//!
//! With the models `h100` (80 GiB) and `l4` (24 GiB):
//!
//! | A Pod with 2 of `nvidia.com/gpu` | counts as |
//! | --- | --- |
//! | with no selector | 2 H100s, 2 L4s and 160 GiB |
//! | with a selector that fits only Nodes with L4s, or bound to one | 2 L4s and 48 GiB |

pub(super) mod billed;

use std::cell::RefCell;

use admitd_core::k8s::object::Labels;

use self::billed::Portion;
use super::device_class::GpuClasses;
use super::model::{Eligible, GpuModel};
use super::node::Node;
use super::node_affinity::Placement;
use super::node_index::NodeIndex;
use super::resource_names::{
    DEVICE_CLASS_PREFIX, DRIVERS_OF_RESOURCES, MIG_PREFIX, USUAL_DRIVER, gib_before_gb, is_count,
};
use super::settings::GpuSettings;
use crate::amount::{Amount, GIB, Measure};

/// The settings, together with the Nodes and the DeviceClasses that the cluster has now.
#[derive(Clone, Copy)]
pub struct Hardware<'a> {
    pub settings: &'a GpuSettings,
    pub nodes: &'a NodeIndex,
    pub classes: &'a GpuClasses,
    /// Collects the placements that are resolved, for a caller who must count again when the Nodes change.
    pub(crate) resolved: Option<&'a RefCell<Vec<(Placement, Eligible)>>>,
    /// Whether devices are charged as they are [billed], and not as limits count them.
    pub(crate) is_for_bill: bool,
}

/// How a GPU is asked for.
#[derive(Clone, Copy)]
pub enum Device<'a> {
    /// As a container resource of a device plugin.
    Resource(&'a str),
    /// Through DRA.
    Claimed {
        class: &'a str,
        driver: &'a str,
        is_slice: bool,
    },
}

impl<'a> Hardware<'a> {
    pub fn is_gpu(&self, resource: &str) -> bool {
        self.settings.names_resource(resource)
            || self
                .classes
                .behind(resource)
                .is_some_and(|class| self.is_gpu_class(class))
    }

    pub fn is_gpu_class(&self, class: &str) -> bool {
        self.classes.classes.contains_key(class) || self.settings.names_class(class)
    }

    /// The models that a Pod may get before it is bound.
    pub fn eligible(&self, placement: &Placement) -> Eligible {
        if placement.is_empty() || self.settings.models.is_empty() {
            return Eligible::ALL;
        }
        let eligible = self
            .nodes
            .narrow(self.settings.eligible(placement), placement, &self.settings.models);
        if let Some(resolved) = self.resolved {
            resolved.borrow_mut().push((placement.clone(), eligible));
        }
        eligible
    }

    /// The hardware for a Pod that may get the `eligible` models.
    pub fn on(self, eligible: Eligible) -> Placed<'a> {
        Placed {
            hardware: self,
            eligible,
            node: None,
        }
    }

    /// The hardware of one Node, if that is known.
    pub fn on_node(self, name: &str) -> Option<Placed<'a>> {
        let node = self.nodes.get(name)?;
        Some(Placed {
            node: Some(node),
            ..self.on(node.models)
        })
    }

    /// The hardware of a Node that has no labels.
    pub fn on_unlabelled_node(self) -> Placed<'a> {
        self.on(self.settings.models_on(&Labels::new()))
    }

    /// The DRA driver that hands out whole GPUs of `model`.
    fn driver_of(&self, model: &'a GpuModel) -> Option<&'a str> {
        match (&model.device_class, &model.resource) {
            (Some(class), _) => (!self.classes.has_slices(class)).then(|| self.classes.driver_of(class)),
            (None, Some(resource)) => DRIVERS_OF_RESOURCES
                .iter()
                .find(|(own, _)| own == resource)
                .map(|(_, driver)| *driver),
            (None, None) => Some(USUAL_DRIVER),
        }
    }

    fn fits(&self, model: &'a GpuModel, device: Device) -> bool {
        let is_of_class = |model: &GpuModel, class| model.device_class.as_deref() == Some(class);
        match device {
            Device::Resource(name) => model.resource.as_deref() == Some(name) || (model.is_usual() && is_count(name)),
            Device::Claimed { class, .. } if is_of_class(model, class) => true,
            // A class that stands for no model of its own gives whatever its driver has on the Node.
            Device::Claimed {
                class,
                driver,
                is_slice,
            } => {
                let is_general = class == driver || !self.settings.models.iter().any(|other| is_of_class(other, class));
                let is_told_by_node = model.is_usual() || !model.node_labels.is_empty();
                !is_slice && is_general && is_told_by_node && self.driver_of(model) == Some(driver)
            }
        }
    }
}

/// The hardware that one Pod may get.
#[derive(Clone, Copy)]
pub struct Placed<'a> {
    pub hardware: Hardware<'a>,
    eligible: Eligible,
    /// The Pod's Node, if it is bound to a known one.
    pub(super) node: Option<&'a Node>,
}

impl<'a> Placed<'a> {
    fn models(&self) -> impl Iterator<Item = &'a GpuModel> {
        let indexed = self.hardware.settings.models.iter().enumerate();
        indexed
            .filter(|(index, _)| self.eligible.has(*index))
            .map(|(_, model)| model)
    }

    /// Whether the Pod gets whole cards, whatever size it gives. A kubelet passes over resources that its Node lacks.
    pub(super) fn has_only_whole_cards(&self) -> bool {
        self.node.is_some_and(|node| node.has_only_whole_cards)
    }

    pub(super) fn candidates(&self, device: Device) -> impl Iterator<Item = &'a GpuModel> {
        self.models().filter(move |model| self.hardware.fits(model, device))
    }

    /// The memory of the largest GPU that `device` could be; 0 if that is unknown.
    pub fn size_of(&self, device: Device) -> u64 {
        let settings = self.hardware.settings;
        self.candidates(device)
            .map(|model| settings.memory_of(model))
            .max()
            .unwrap_or(settings.device_bytes())
    }

    /// `count` GPUs of `bytes` each. They count toward every model that they could be.
    pub fn sized(&self, device: Device, count: u64, bytes: u64) -> Amount {
        let of_model = |model: &GpuModel| Amount::of(&Measure::Model(model.name.clone()), count);
        Amount::sized(count, bytes) + self.candidates(device).map(of_model).sum::<Amount>()
    }

    pub fn whole(&self, device: Device, count: u64) -> Amount {
        if self.hardware.is_for_bill {
            return self.billed(device, count, Portion::Whole);
        }
        self.sized(device, count, self.size_of(device))
    }

    /// `count` MIG slices of a `profile` such as `1g.10gb`. Where the slice is no model of its own, it counts toward the
    /// model of its card: 10 GiB of a card of 80 GiB are an eighth of one.
    pub fn slices(&self, device: Device, profile: &str, count: u64) -> Amount {
        if self.hardware.is_for_bill {
            return self.billed(device, count, Portion::Slice(profile));
        }
        let bytes = match gib_before_gb(profile) {
            0 => self
                .candidates(device)
                .filter_map(|model| model.memory_bytes)
                .max()
                .unwrap_or(0),
            gib => gib.saturating_mul(GIB),
        };
        let mut charge = self.sized(device, count, bytes);
        for card in self
            .models()
            .filter(|model| self.hardware.driver_of(model) == Some(USUAL_DRIVER))
        {
            let card_bytes = self.hardware.settings.memory_of(card);
            let has_own_model = self
                .candidates(device)
                .any(|own| self.node.is_some() || own.is_on(&card.node_labels));
            if !has_own_model && (card_bytes == 0 || card_bytes >= bytes) {
                charge += Amount::part_of(&card.name, bytes, card_bytes).times(count);
            }
        }
        charge
    }

    /// The charge for `count` devices of a DRA class.
    pub fn of_class(&self, class: &str, count: u64) -> Amount {
        if !self.hardware.is_gpu_class(class) {
            return Amount::default();
        }
        let classes = self.hardware.classes;
        let is_slice = classes.has_slices(class);
        let device = Device::Claimed {
            class,
            driver: classes.driver_of(class),
            is_slice,
        };
        if is_slice && self.hardware.is_for_bill {
            // Only the allocation tells the profile.
            return self.slices(device, "", count);
        }
        self.whole(device, count)
    }

    /// The charge for `count` of a container resource.
    pub fn charge_for(&self, resource: &str, count: u64) -> Amount {
        let is_named = self.hardware.settings.names_resource(resource);
        match (
            resource.strip_prefix(MIG_PREFIX),
            self.hardware.classes.behind(resource),
        ) {
            (Some(profile), _) if is_named => self.slices(Device::Resource(resource), profile, count),
            // A device plugin may serve the same resource on other Nodes.
            (_, Some(class)) if is_named && !resource.starts_with(DEVICE_CLASS_PREFIX) => {
                let of_plugin = self.whole(Device::Resource(resource), count);
                match self.hardware.is_for_bill {
                    true => of_plugin,
                    false => of_plugin.at_least(self.of_class(class, count)),
                }
            }
            (_, Some(class)) => self.of_class(class, count),
            _ if is_named => self.whole(Device::Resource(resource), count),
            _ => Amount::default(),
        }
    }
}
