//! What the AuthPolicies and EnvoyFilters have in common.

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::resource::Resource;
use serde_json::{Value, json};

use crate::controller::kserve::gateways::GROUP;
use crate::controller::kserve::odh::{MANAGED_BY, MANAGED_LABEL, app_labels};
use crate::controller::runtime::Derived;

pub const AUTH_POLICIES: Resource = Resource::custom("kuadrant.io", "authpolicies", "AuthPolicy", &["v1"]);
pub const ENVOY_FILTERS: Resource =
    Resource::custom("networking.istio.io", "envoyfilters", "EnvoyFilter", &["v1alpha3"]);

/// On a Gateway this opts out, and on one of our objects it makes that the user's.
pub fn is_unmanaged(meta: &Meta) -> bool {
    let managed = meta.label(MANAGED_LABEL).or(meta.annotation(MANAGED_LABEL));
    managed.is_some_and(|value| value.eq_ignore_ascii_case("false"))
}

pub fn policy_object(resource: Resource, namespace: &str, name: &str, app: &str, spec: Value) -> Derived {
    Derived::new(resource, namespace, name, json!({"spec": spec}))
        .labels([MANAGED_BY])
        .labels(app_labels(app, "llminferenceservice-policies", "llminferenceservice"))
        .released_when(is_unmanaged)
}

pub fn target_ref(kind: &str, name: &str) -> Value {
    json!({"group": GROUP, "kind": kind, "name": name})
}
