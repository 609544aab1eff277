//! The model, and the part of it, that a device is billed as.
//!
//! A limit counts a GPU toward every model that it may be, and a share as a whole GPU. A bill has each device under
//! one model, and the parts of a card never come to more than the card. With a model `h100` of 80 GiB:
//!
//! | A Pod on an H100 with | is billed as |
//! | --- | --- |
//! | 2 of `nvidia.com/gpu` | 2 of `h100` |
//! | a share of 10 %, or of 8 GiB | 0.1 of `h100` |
//! | a slice `1g.10gb` | 0.125 of `h100`, unless the slice is a model with a price of its own |

use std::sync::Arc;

use super::{Device, Placed};
use crate::amount::{Amount, GIB, Measure, WHOLE_GPU};
use crate::requests::model::GpuModel;
use crate::requests::product::{Product, mig_profile, names_a_part, tells_of_parts};
use crate::requests::resource_names::{
    MIG_PREFIX, TIME_SLICED_RESOURCE, USUAL_DRIVER, USUAL_RESOURCE, gib_before_gb, is_count,
};

/// The model of a GPU that neither the config nor its Node names.
const UNKNOWN_MODEL: &str = "unknown";
/// Ends the model of a part whose size cannot be told, so that it does not get the price of the whole card.
const PART_SUFFIX: &str = "-part";
/// MIG hands out a card's memory in eighths. The sizes in the profiles' names are rounded.
const MIG_EIGHTHS: f64 = 8.0;

/// How much of their cards some devices are.
#[derive(Clone, Copy)]
pub(in crate::requests) enum Portion<'a> {
    Whole,
    /// Each is a MIG slice of this profile.
    Slice(&'a str),
    /// Together they are `bytes` of memory, and `cards` times a whole card.
    Share {
        bytes: u64,
        cards: f64,
    },
}

impl Portion<'_> {
    /// The number of cards that `count` devices come to. `None` if that needs `card_bytes`, and that is 0.
    fn in_cards(self, count: u64, card_bytes: u64) -> Option<f64> {
        let of_card = |bytes: u64| (card_bytes > 0).then(|| bytes as f64 / card_bytes as f64);
        let cards = match self {
            Self::Whole => count as f64,
            Self::Slice(profile) => {
                let bytes = Some(gib_before_gb(profile).saturating_mul(GIB)).filter(|bytes| *bytes > 0)?;
                (of_card(bytes)? * MIG_EIGHTHS).round().max(1.0) / MIG_EIGHTHS * compute_part(profile) * count as f64
            }
            Self::Share { bytes: 0, cards } => cards,
            Self::Share { bytes, cards } => cards + of_card(bytes)?,
        };
        Some(cards.min(count as f64))
    }
}

impl<'a> Placed<'a> {
    /// `count` devices as one model.
    pub(in crate::requests) fn billed(&self, device: Device, count: u64, asked: Portion) -> Amount {
        let product = self.product_for(device);
        let product_name = product.map_or_else(|| UNKNOWN_MODEL.into(), |product| product.name.clone());
        let whole = |model: &Arc<str>| Amount::of(&Measure::Model(model.clone()), count);
        let (portion, replicas) = as_offered(asked, product, device);
        if matches!(portion, Portion::Whole) && replicas == 1 {
            return whole(
                self.candidates(device)
                    .next()
                    .map_or(&product_name, |model| &model.name),
            );
        }

        let own_model = self.candidates(device).find(|model| self.is_model_of_a_part(model));
        if let Some(own) = own_model.filter(|own| own.has_price) {
            return whole(&own.name);
        }
        let usual = self.candidates(Device::Resource(USUAL_RESOURCE));
        let card = usual
            .chain(self.candidates(device))
            .find(|model| !self.is_model_of_a_part(model));
        let labelled = product.filter(|product| mig_profile(&product.name).is_none());
        let card_bytes = card.map_or(0, |card| self.hardware.settings.memory_of(card));
        let card_bytes = card_bytes.max(labelled.map_or(0, |product| product.memory_bytes));
        match (
            card,
            portion.in_cards(count, card_bytes).map(|cards| cards / replicas as f64),
            own_model,
        ) {
            (Some(card), Some(cards), _) => part_of(&card.name, cards),
            (_, _, Some(own)) => whole(&own.name),
            (None, _, None) if names_a_part(&product_name) => whole(&product_name),
            (None, Some(cards), None) => part_of(&product_name, cards),
            (_, None, None) => {
                let card = card.map_or(&product_name, |card| &card.name);
                whole(&format!("{card}{PART_SUFFIX}").into())
            }
        }
    }

    /// The Node's product, if `device` is of its vendor.
    fn product_for(&self, device: Device) -> Option<&'a Product> {
        let product = self.node?.product.as_deref()?;
        let vendor = product.vendor;
        let is_of_vendor = match device {
            Device::Resource(name) if is_count(name) || name.starts_with(MIG_PREFIX) => vendor.driver == USUAL_DRIVER,
            Device::Resource(name) => vendor.resources.contains(&name),
            Device::Claimed { driver, .. } => vendor.driver == driver,
        };
        is_of_vendor.then_some(product)
    }

    /// Whether the model stands for a slice or a share, so that its price is not that of a card.
    fn is_model_of_a_part(&self, model: &GpuModel) -> bool {
        let is_part = |name: &str| name.starts_with(MIG_PREFIX) || name == TIME_SLICED_RESOURCE;
        let has_slices = |class: &str| self.hardware.classes.has_slices(class);
        let mut labels = model.node_labels.iter();
        model.resource.as_deref().is_some_and(is_part)
            || model.device_class.as_deref().is_some_and(has_slices)
            || labels.any(|label @ (_, value)| tells_of_parts(label) || names_a_part(value))
    }
}

/// What a device plugin hands out for `asked`, and among how many devices time-slicing divides each of those.
fn as_offered<'a>(asked: Portion<'a>, product: Option<&'a Product>, device: Device) -> (Portion<'a>, u64) {
    match (asked, product, device) {
        (Portion::Whole, Some(product), Device::Resource(_)) => (
            product.profile.as_deref().map_or(Portion::Whole, Portion::Slice),
            product.replicas,
        ),
        (Portion::Slice(profile), Some(product), Device::Resource(_)) => (asked, product.replicas_of(profile)),
        _ => (asked, 1),
    }
}

/// A `1c.3g.40gb` is one third of the slice `3g.40gb`, whose memory it shares. Any other profile is all of its slice.
fn compute_part(profile: &str) -> f64 {
    let number = |unit| {
        profile
            .split('.')
            .find_map(|part| part.strip_suffix(unit)?.parse::<u8>().ok())
    };
    let both = number('c').zip(number('g')).filter(|(own, all)| own < all);
    both.map_or(1.0, |(own, all)| f64::from(own) / f64::from(all))
}

/// A part is rounded down to millionths, but never to nothing.
fn part_of(model: &Arc<str>, cards: f64) -> Amount {
    // As a float, 0.29 is a little less than 290,000 millionths.
    let millionths = (cards * WHOLE_GPU as f64 + 1e-6) as u128;
    Amount::of_exactly(&Measure::Model(model.clone()), millionths.max(1))
}
