//! The permissions that a config needs, derived from what its policies and reconcilers declare.

use std::collections::BTreeMap;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::config::Config;
use admitd_webhooks::k8s::core::{CONFIG_MAPS, SECRETS};
use admitd_webhooks::policy::builtin::kinds::builtin_kinds;
use admitd_webhooks::policy::builtin::kserve::ray_tls::RayTls;
use admitd_webhooks::policy::builtin::quota::gpu_quota::GpuQuota;
use admitd_webhooks::policy::builtin::{self, Builtin};
use admitd_webhooks::policy::{Mode, Policy};
use admitd_webhooks::quota::gpu_quota::Quota;
use admitd_webhooks::view::{Namespace, Projection, Source};
use serde_json::{Value, json};

use crate::config::Settings;
use crate::controller;
use crate::kube::permission::{Permission, rules};
use crate::kube::{LEASE_NAME, LEASES};
use crate::quota::{ledger, status};
use crate::server::{registration, serving_api, tls};

fn always() -> Vec<Permission> {
    let fill = |phase| {
        Permission::new(&registration::resource(phase), &["get", "list", "watch", "patch"]).named(registration::NAME)
    };
    let mut permissions = vec![
        fill(Phase::Mutate),
        fill(Phase::Validate),
        Permission::new(&tls::API_SERVERS, &["get"]).named("cluster"),
    ];
    // Any rule may come to need them, with no more than a reload.
    permissions.extend(Permission::to_read(&Source::of::<Namespace>()));
    permissions.extend(Permission::to_keep(&LEASES, LEASE_NAME, &["get", "update"]));
    permissions
}

fn managed_tls() -> Vec<Permission> {
    Permission::to_keep(&SECRETS, tls::SECRET_NAME, &["list", "watch", "update"])
}

fn of_policy(policy: &dyn Policy) -> Vec<Permission> {
    let mut permissions: Vec<Permission> = policy.declare().sources.iter().flat_map(Permission::to_read).collect();
    if let Some(charges) = policy.charges() {
        permissions.extend(charges.sources().iter().flat_map(Permission::to_read));
        permissions.extend(Permission::to_keep(&CONFIG_MAPS, ledger::NAME, &["get", "update"]));
    }
    permissions
}

fn of_quota_status() -> Vec<Permission> {
    let status = Permission::new(&Quota::RESOURCE, &["patch"]).on_subresource("status");
    Permission::to_read(&Source::of::<Quota>())
        .into_iter()
        .chain([status])
        .collect()
}

/// All that `settings` need.
pub fn needed(settings: &Settings, supplied_tls: bool) -> Vec<Permission> {
    let mut permissions = always();
    permissions.extend(managed_tls().into_iter().filter(|_| !supplied_tls));
    let on = settings
        .config
        .policies
        .iter()
        .filter(|policy| policy.mode != Mode::Off);
    permissions.extend(on.flat_map(|configured| of_policy(&*configured.policy)));
    if settings.reconcilers.quota_status.is_some() {
        let charged = settings.config.builtin::<GpuQuota>().1.charge_settings().sources();
        permissions.extend(charged.iter().flat_map(Permission::to_read).chain(of_quota_status()));
    }
    permissions.extend(
        settings
            .reconcilers
            .running
            .iter()
            .flat_map(|running| running.reconciler.declare().permissions()),
    );
    permissions.extend(settings.serving_api.iter().flat_map(|_| serving_api::permissions()));
    permissions
}

/// The rules of each feature, from which the chart picks those that are on.
pub fn by_feature() -> anyhow::Result<Value> {
    let mut features = BTreeMap::from([("always".to_owned(), always()), ("managed-tls".into(), managed_tls())]);
    for listing in builtin::ALL {
        // The least that it can need. What its settings add is a feature of its own.
        let least = match listing.id {
            GpuQuota::ID => json!({"workloads": []}),
            RayTls::ID => json!({"image": "given"}),
            _ => Value::Null,
        };
        features.insert(format!("policy/{}", listing.id), of_policy(&*listing.build(least)?));
    }
    features.insert("ray-tls-image-lookup".into(), of_policy(&RayTls::default()));
    for kind in builtin_kinds() {
        let permissions = kind.sources().flat_map(|source| Permission::to_read(&source));
        features.insert(format!("workload/{}", kind.name), permissions.collect());
    }
    features.insert(format!("reconciler/{}", status::ID), of_quota_status());
    features.insert("serving-api".into(), serving_api::permissions());
    let config = Config::parse(Value::Null)?;
    for listing in controller::ALL {
        features.insert(
            format!("reconciler/{}", listing.id),
            listing.build(Value::Null, &config)?.declare().permissions(),
        );
    }
    let scoped = |permissions: &[Permission]| json!({"cluster": rules(permissions, false), "namespace": rules(permissions, true)});
    let mut all = Value::Object(
        features
            .into_iter()
            .map(|(feature, permissions)| (feature, scoped(&permissions)))
            .collect(),
    );
    let following = controller::ALL
        .iter()
        .filter_map(|listing| Some((listing.id, listing.follows?, &["enforce"][..])));
    for (id, policy, modes) in following.chain([(status::ID, GpuQuota::ID, &["enforce", "warn", "audit"][..])]) {
        json_patch::merge(
            &mut all[format!("reconciler/{id}")],
            &json!({"follows": policy, "inModes": modes}),
        );
    }
    Ok(all)
}
