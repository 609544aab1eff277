//! The `ray-tls` reconciler.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use admitd_certs::{Authority, Certificate, KeyPair, Subject};
use admitd_webhooks::apis::kserve::{ISVC_LABEL, RUNTIMES};
use admitd_webhooks::k8s::core::{PODS, SECRETS};
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::ray_tls::{PodSpec, SECRET};
use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::odh::{BY, MANAGED, app_labels};
use crate::controller::Builtin;
use crate::controller::runtime::{
    Content, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};

const CA_SECRET: &str = "ray-ca-tls";
const DAY: SignedDuration = SignedDuration::from_hours(24);
const ORGANIZATION: &str = "opendatahub-self-signed";
const CA: Subject = Subject {
    common_name: "self-signed-ca-cert",
    organization: ORGANIZATION,
    lifetime: DAY.saturating_mul(5 * 365),
};
const LEAF: Subject = Subject {
    common_name: "self-signed-cert",
    organization: ORGANIZATION,
    lifetime: DAY.saturating_mul(3 * 365),
};
const REPLACE_CA_WITHIN: SignedDuration = DAY.saturating_mul(2 * 365);
const REPLACE_LEAF_WITHIN: SignedDuration = DAY.saturating_mul(30);
const RECHECK: Duration = Duration::from_secs(3600);

/// Keeps the CA of Ray clusters, and a certificate for each Ray Pod's IP address.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RayTls {}

impl Builtin for RayTls {
    const ID: &str = "ray-tls";
    const FOLLOWS: Option<&str> = Some("ray-tls");
}

#[derive(Default, Deserialize)]
struct Pod {
    wants_tls: bool,
    /// Its address, while it runs Ray.
    ip: Option<String>,
}

impl Watched for Pod {
    const RESOURCE: Resource = PODS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            #[serde(rename = "podIP")]
            ip: String,
            phase: String,
        }

        let (wants_tls, Status { ip, phase }) = (object.spec::<PodSpec>()?.wants_tls(), object.status()?);
        let runs = wants_tls && ip.parse::<IpAddr>().is_ok() && !matches!(phase.as_str(), "Succeeded" | "Failed");
        Ok(Self {
            wants_tls,
            ip: runs.then_some(ip),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    worker_spec: Option<IgnoredAny>,
}

impl Watched for Runtime {
    const RESOURCE: Resource = RUNTIMES;
}

#[derive(Default, Deserialize)]
struct CaSecret;

impl Watched for CaSecret {
    const RESOURCE: Resource = SECRETS;
    const METADATA_ONLY: bool = true;
}

/// One unit keeps the CA, so that namespaces cannot race to make it.
fn ca_unit() -> Unit {
    Unit::namespace("").in_part("ca")
}

fn units_if(needs_tls: bool, meta: &Meta) -> Vec<Unit> {
    if needs_tls {
        vec![ca_unit(), Unit::namespace(&meta.namespace)]
    } else {
        Vec::new()
    }
}

fn secret(namespace: &str, name: &str, r#type: &str, app: &str) -> Derived {
    Derived::new(SECRETS, namespace, name, json!({"type": r#type}))
        .labels([MANAGED, BY])
        .labels(app_labels(app, "odh-model-serving", "kserve"))
}

fn pair_in(secret: &Content) -> KeyPair {
    KeyPair {
        certificate: secret.get("tls.crt").into(),
        key: secret.get("tls.key").into(),
    }
}

impl Reconciler for RayTls {
    fn declare(&self) -> Declaration {
        let unit_of = |made: &Meta| {
            Some(if made.name == CA_SECRET {
                ca_unit()
            } else {
                Unit::namespace(&made.namespace)
            })
        };
        Declaration::default()
            .reads(
                Input::raising(|pod: &Item<Pod>| units_if(pod.wants_tls, &pod.meta))
                    .labelled(format!("{ISVC_LABEL},!control-plane")),
            )
            .reads(Input::raising(|runtime: &Item<Runtime>| {
                units_if(runtime.worker_spec.is_some(), &runtime.meta)
            }))
            .reads(Input::of::<CaSecret>().named(CA_SECRET).in_own_namespace())
            .makes(Output::new(&SECRETS, unit_of))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let is_ca = *unit == ca_unit();
        if !cx.is_raised && !is_ca {
            // An unreadable object raises no unit, yet may need the Secret.
            cx.keep_while_unreadable::<Runtime>(&unit.namespace)?;
            cx.keep_while_unreadable::<Pod>(&unit.namespace)?;
            return Ok(());
        }
        plan.again_after(RECHECK);
        // The watch says when to look again, but may not show a CA that we have just made.
        cx.get::<CaSecret>(cx.own_namespace(), CA_SECRET)?;
        match cx.content(SECRETS, cx.own_namespace(), CA_SECRET)? {
            stored if is_ca => plan_ca(stored, cx, plan),
            Some(ca) => plan_namespace(&unit.namespace, ca, cx, plan),
            None => {
                plan.keep_the_rest();
                Ok(())
            }
        }
    }
}

fn plan_ca(stored: Option<&Content>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    plan.keep_the_rest();
    let wanted = secret(cx.own_namespace(), CA_SECRET, "kubernetes.io/tls", "self-signed-cert");
    if !stored.map_or(cx.is_raised, |stored| wanted.claims(&stored.meta, RayTls::ID)) {
        return Ok(());
    }
    let lasts = |pair: &KeyPair| {
        Authority::open(pair).is_ok_and(|ca| ca.certificate().not_after.duration_since(cx.now) > REPLACE_CA_WITHIN)
    };
    let pair = stored
        .map(pair_in)
        .filter(lasts)
        .map_or_else(|| Authority::generate(CA, cx.now), Ok)?;
    plan.want(wanted.data([("tls.crt", pair.certificate), ("tls.key", pair.key)]));
    Ok(())
}

fn plan_namespace(namespace: &str, ca: &Content, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let stored = cx.content(SECRETS, namespace, SECRET)?;
    let (pair, pods) = (pair_in(ca), cx.list::<Pod>(namespace)?);
    let authority = Authority::open(&pair).with_context(|| format!("Secret {}", ca.meta.key()))?;
    let mut data = BTreeMap::from([("ca.crt".to_owned(), pair.certificate.clone())]);
    for (pod, ip) in pods.iter().filter_map(|pod| Some((pod, pod.ip.as_ref()?))) {
        // The injected script makes the same key.
        let key = ip.replace(':', "-");
        let entry = stored.map_or("", |stored| stored.get(&key));
        if is_good(entry, authority.certificate(), cx.now) {
            data.insert(key, entry.into());
            continue;
        }
        if !entry.is_empty() {
            plan.warn(
                pod.reference(),
                "CertificateReplaced",
                "its Ray certificate was replaced; restart the Pods of this model",
            );
        }
        let names = [
            ip.clone(),
            "127.0.0.1".into(),
            format!("*.{namespace}.svc.cluster.local"),
            "localhost".into(),
        ];
        let leaf = authority.issue(LEAF, &names, cx.now)?;
        data.insert(key, leaf.certificate + &leaf.key);
    }
    plan.want(secret(namespace, SECRET, "Opaque", "self-signed-ray-cert").data(data));
    Ok(())
}

/// A leaf cannot outlive its CA, so under one that is about to expire a new leaf would be no better.
fn is_good(entry: &str, ca: &Certificate, now: Timestamp) -> bool {
    Certificate::first_in(entry).is_ok_and(|leaf| {
        leaf.is_signed_by(ca)
            && (leaf.not_after.duration_since(now) > REPLACE_LEAF_WITHIN || leaf.not_after >= ca.not_after)
    })
}
