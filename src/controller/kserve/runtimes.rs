//! The serving runtimes that `admitd print runtimes` and the chart offer.

mod catalogue;
mod objects;

pub(crate) use self::catalogue::Catalogue;
pub(crate) use self::objects::{ServingRuntime, Template};
