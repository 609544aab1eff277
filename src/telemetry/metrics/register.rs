//! Declaring metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

/// Counters with `N` labels, whose values are of the type `V`.
pub type Counters<const N: usize, V = &'static str> = Family<[(&'static str, V); N], Counter>;
/// Gauges with `N` labels, whose values are of the type `V`.
pub type Gauges<const N: usize, V = &'static str> = Family<[(&'static str, V); N], Gauge>;

/// A new metric in `registry`.
pub fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}
