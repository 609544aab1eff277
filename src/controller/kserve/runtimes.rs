//! The serving runtimes that `admitd print runtimes` and the chart offer.

mod catalogue;
mod objects;

pub(crate) use catalogue::Catalogue;
pub(crate) use objects::{ServingRuntime, Template};
