//! The permissions that a config needs, derived from what its policies and reconcilers declare.

use std::collections::BTreeMap;

use admitd_core::admission::hook::Phase;
use admitd_core::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_core::store::{Namespace, Source};
use admitd_quota::workload::registry::kind_names;
use admitd_webhooks::config::Config;
use admitd_webhooks::policy::builtin::kserve::ray_tls::RayTls;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuotaPolicy;
use admitd_webhooks::policy::builtin::{self, Builtin};
use admitd_webhooks::policy::rules::scalable_resources;
use admitd_webhooks::policy::{Declaration, Mode, Policy};
use anyhow::Result;
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde::Serialize;
use serde_json::{Value, json};

use crate::config::Settings;
use crate::kube::permission::{Permission, rules};
use crate::kube::{LEASE_NAME, LEASES, access};
use crate::leader::{self, OnByDefault};
use crate::quota::{activity, ledger};
use crate::server::{events, registration, serving_api, tls, tokens};

fn always() -> Vec<Permission> {
    let mut permissions = Vec::new();
    for phase in [Phase::Mutate, Phase::Validate] {
        let configurations = Permission::new(&registration::resource(phase), &["get", "list", "watch", "patch"]);
        permissions.push(configurations.named(registration::NAME));
    }
    permissions.push(registration::endpoints::permission());
    permissions.extend(tokens::permissions());
    permissions.extend(access::permissions());
    permissions.push(Permission::new(&tls::API_SERVERS, &["get"]).named("cluster"));
    // Any rule may come to need them, with no more than a reload.
    permissions.extend(Permission::to_read(&Source::of::<Namespace>()));
    permissions.extend(Permission::to_keep(&LEASES, LEASE_NAME, &["get", "update"]));
    permissions
}

fn managed_tls() -> Vec<Permission> {
    Permission::to_keep(&SECRETS, tls::SECRET_NAME, &["list", "watch", "update"])
}

fn of_policy(declaration: Declaration) -> Vec<Permission> {
    let mut permissions: Vec<Permission> = declaration.sources.iter().flat_map(Permission::to_read).collect();
    if let Some(charges) = declaration.charges {
        permissions.extend(charges.sources().iter().flat_map(Permission::to_read));
        permissions.extend(Permission::to_keep(
            &CONFIG_MAPS,
            ledger::NAME,
            &["get", "update", "patch"],
        ));
    }
    permissions
}

/// All that `settings` need.
pub fn needed(settings: &Settings, supplied_tls: bool) -> Vec<Permission> {
    let mut permissions = always();
    if !supplied_tls {
        permissions.extend(managed_tls());
    }
    for configured in &settings.config.policies {
        if configured.mode != Mode::Off {
            permissions.extend(of_policy(configured.declare()));
        }
    }
    if settings.reconcilers.need_usage() {
        let (_, policy) = settings.config.builtin::<GpuQuotaPolicy>();
        let charged = policy.counted_kinds().sources();
        permissions.extend(charged.iter().flat_map(Permission::to_read));
    }
    for task in &settings.reconcilers.tasks {
        permissions.extend(task.permissions());
    }
    if settings.config.events {
        permissions.extend(events::permissions());
    }
    if settings.serving_api.is_some() {
        permissions.extend(serving_api::permissions());
    }
    permissions
}

/// The ClusterRole, and the Role in `namespace`, that grant `permissions`.
pub fn roles(permissions: &[Permission], namespace: &str) -> [Value; 2] {
    let cluster_role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": registration::NAME},
        "rules": rules(permissions, false),
    });
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": registration::NAME, "namespace": namespace},
        "rules": rules(permissions, true),
    });
    [cluster_role, role]
}

/// The rules of one feature, as the chart reads them.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Feature {
    cluster: Vec<PolicyRule>,
    namespace: Vec<PolicyRule>,
    /// For a reconciler: the policy that turns it on by default, in one of `in_modes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    follows: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    in_modes: Option<&'static [&'static str]>,
    /// Whether that takes Pods to be counted too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    with_pods: bool,
}

impl Feature {
    fn new(permissions: &[Permission]) -> Self {
        Self {
            cluster: rules(permissions, false),
            namespace: rules(permissions, true),
            follows: None,
            in_modes: None,
            with_pods: false,
        }
    }

    fn on_by_default(mut self, when: OnByDefault) -> Self {
        let (policy, modes): (_, &[_]) = match when {
            OnByDefault::Never => return self,
            OnByDefault::Always => (GpuQuotaPolicy::ID, &["enforce", "warn", "audit", "off"]),
            OnByDefault::WhenEnforced(policy) => (policy, &["enforce"]),
            OnByDefault::WhenQuotasAreOn | OnByDefault::WhenPodsAreCounted => {
                (GpuQuotaPolicy::ID, &["enforce", "warn", "audit"])
            }
        };
        self.follows = Some(policy);
        self.in_modes = Some(modes);
        self.with_pods = matches!(when, OnByDefault::WhenPodsAreCounted);
        self
    }
}

/// What each entry of `workloads` adds: by itself, and beside `pods`, where it brings in all that it owns.
fn of_workloads() -> Result<Vec<(String, Feature)>> {
    let sources = |workloads: &[&str]| -> Result<Vec<Source>> {
        let policy: GpuQuotaPolicy = serde_json::from_value(json!({"workloads": workloads}))?;
        Ok([policy.declare().sources, policy.counted_kinds().sources()].concat())
    };
    let added = |kind: &str, to: &[&str]| -> Result<Feature> {
        let before = sources(to)?;
        let mut added = sources(&[to, &[kind]].concat())?;
        added.retain(|source| before.iter().all(|other| other.resource != source.resource));
        let permissions: Vec<_> = added.iter().flat_map(Permission::to_read).collect();
        Ok(Feature::new(&permissions))
    };
    let mut features = Vec::new();
    for kind in kind_names() {
        features.push((format!("workload/{kind}"), added(&kind, &[])?));
        features.push((format!("workload-beside-pods/{kind}"), added(&kind, &["pods"])?));
    }
    Ok(features)
}

/// The rules of each feature, from which the chart picks those that are on.
pub fn by_feature() -> Result<Value> {
    let mut features = BTreeMap::<String, Feature>::new();
    features.insert("always".into(), Feature::new(&always()));
    features.insert("managed-tls".into(), Feature::new(&managed_tls()));
    features.insert("events".into(), Feature::new(&events::permissions()));
    for resource in scalable_resources() {
        features.insert(
            format!("scaled/{resource}"),
            Feature::new(&[Permission::new(resource, &["get"])]),
        );
    }
    features.insert("stop-idle".into(), Feature::new(&activity::permissions_to_stop()));
    features.insert("serving-api".into(), Feature::new(&serving_api::permissions()));

    for listing in builtin::ALL {
        // The least that it can need. What its settings add is a feature of its own.
        let least = match listing.id {
            GpuQuotaPolicy::ID => json!({"workloads": []}),
            RayTls::ID => json!({"image": "given"}),
            _ => Value::Null,
        };
        let policy = listing.build(least)?;
        features.insert(
            format!("policy/{}", listing.id),
            Feature::new(&of_policy(policy.declare())),
        );
    }
    let image_lookup = Feature::new(&of_policy(RayTls::default().declare()));
    features.insert("ray-tls-image-lookup".into(), image_lookup);
    features.extend(of_workloads()?);

    let config = Config::parse(Value::Null)?;
    for listing in leader::ALL {
        let permissions = listing.build(Value::Null, &config)?.permissions();
        let feature = Feature::new(&permissions).on_by_default(listing.on_by_default);
        features.insert(format!("reconciler/{}", listing.id), feature);
    }
    Ok(serde_json::to_value(features)?)
}
