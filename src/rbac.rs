//! The permissions that a config needs, derived from what its policies and reconcilers declare.

use std::collections::BTreeMap;

use admitd_webhooks::config::Config;
use admitd_webhooks::core::{CONFIG_MAPS, Namespace, SECRETS};
use admitd_webhooks::gpu::{Kind, Quota};
use admitd_webhooks::hook::Phase;
use admitd_webhooks::policies::gpu_quota::GpuQuota;
use admitd_webhooks::policies::{self, Builtin};
use admitd_webhooks::policy::{Declaration, Mode};
use admitd_webhooks::store::{Projection, Source};
use serde_json::{Value, json};

use crate::cluster::{LEASE_NAME, LEASES};
use crate::config::Settings;
use crate::grant::{Grant, rules};
use crate::{ledger, quota_status, reconcilers, registration, serving_api, tls};

fn always() -> Vec<Grant> {
    let fill = |phase| {
        Grant::new(&registration::resource(phase), &["get", "list", "watch", "patch"]).named(registration::NAME)
    };
    let mut grants =
        vec![fill(Phase::Mutate), fill(Phase::Validate), Grant::new(&tls::API_SERVERS, &["get"]).named("cluster")];
    // Any rule may come to need them, with no more than a reload.
    grants.extend(Grant::to_read(&Source::of::<Namespace>()));
    grants.extend(Grant::to_keep(&LEASES, LEASE_NAME, &["get", "update"]));
    grants
}

fn managed_tls() -> Vec<Grant> {
    Grant::to_keep(&SECRETS, tls::SECRET_NAME, &["list", "watch", "update"])
}

fn of_policy(Declaration { sources, tariff, .. }: Declaration) -> Vec<Grant> {
    let ledger = tariff.iter().flat_map(|_| Grant::to_keep(&CONFIG_MAPS, ledger::NAME, &["get", "update"]));
    let charged = tariff.iter().flat_map(|tariff| tariff.sources());
    sources.into_iter().chain(charged).flat_map(|source| Grant::to_read(&source)).chain(ledger).collect()
}

fn of_quota_status() -> Vec<Grant> {
    let status = Grant::new(&Quota::RESOURCE, &["patch"]).on_subresource("status");
    Grant::to_read(&Source::of::<Quota>()).into_iter().chain([status]).collect()
}

/// All that `settings` need.
pub fn needed(settings: &Settings, supplied_tls: bool) -> Vec<Grant> {
    let mut grants = always();
    grants.extend(managed_tls().into_iter().filter(|_| !supplied_tls));
    let on = settings.config.policies.iter().filter(|policy| policy.mode != Mode::Off);
    grants.extend(on.flat_map(|configured| of_policy(configured.policy.declare())));
    if settings.reconcilers.quota_status.is_some() {
        let charged = settings.config.builtin::<GpuQuota>().1.tariff().sources();
        grants.extend(charged.iter().flat_map(Grant::to_read).chain(of_quota_status()));
    }
    grants.extend(settings.reconcilers.running.iter().flat_map(|running| running.reconciler.declare().grants()));
    grants.extend(settings.serving_api.iter().flat_map(|_| serving_api::grants()));
    grants
}

/// The rules of each feature, from which the chart picks those that are on.
pub fn by_feature() -> anyhow::Result<Value> {
    let mut features = BTreeMap::from([("always".to_owned(), always()), ("managed-tls".into(), managed_tls())]);
    let declared = |id: &str, settings: Value| {
        let listing = policies::ALL.iter().find(|listing| listing.id == id);
        listing.map(|listing| listing.build(settings).map(|policy| policy.declare())).transpose()
    };
    for listing in policies::ALL {
        // The least that it can need. What its settings add is a feature of its own, below.
        let least = match listing.id {
            GpuQuota::ID => json!({"workloads": []}),
            "ray-tls" => json!({"image": "given"}),
            _ => Value::Null,
        };
        features
            .insert(format!("policy/{}", listing.id), declared(listing.id, least)?.map(of_policy).unwrap_or_default());
    }
    features
        .insert("ray-tls-image-lookup".into(), declared("ray-tls", Value::Null)?.map(of_policy).unwrap_or_default());
    for kind in Kind::ALL {
        let sources = [kind.source()].into_iter().chain(kind.references());
        features
            .insert(format!("workload/{}", kind.source().resource), sources.flat_map(|s| Grant::to_read(&s)).collect());
    }
    features.insert(format!("reconciler/{}", quota_status::ID), of_quota_status());
    features.insert("serving-api".into(), serving_api::grants());
    let config = Config::parse(Value::Null)?;
    for listing in reconcilers::ALL {
        features.insert(format!("reconciler/{}", listing.id), listing.build(Value::Null, &config)?.declare().grants());
    }
    let scoped = |grants: &[Grant]| json!({"cluster": rules(grants, false), "namespace": rules(grants, true)});
    let mut all = Value::Object(features.into_iter().map(|(feature, grants)| (feature, scoped(&grants))).collect());
    let following =
        reconcilers::ALL.iter().filter_map(|listing| Some((listing.id, listing.follows?, &["enforce"][..])));
    for (id, policy, modes) in following.chain([(quota_status::ID, GpuQuota::ID, &["enforce", "warn", "audit"][..])]) {
        json_patch::merge(&mut all[format!("reconciler/{id}")], &json!({"follows": policy, "inModes": modes}));
    }
    Ok(all)
}
