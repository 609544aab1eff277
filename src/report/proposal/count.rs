//! A quantity that must be one, since a slip in a file would otherwise propose a limit of 0.

use admitd_core::k8s::quantity::Quantity;
use serde::Deserialize;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Quantity")]
pub(super) struct Count(pub u64);

impl TryFrom<Quantity> for Count {
    type Error = &'static str;

    fn try_from(quantity: Quantity) -> Result<Self, Self::Error> {
        quantity
            .nanos()
            .map(|_| Self(quantity.ceiling()))
            .ok_or("expected a quantity, such as 8")
    }
}
