//! The `ray-tls` reconciler.

mod refresh;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use admitd_certs::{Authority, Certificate, KeyPair, Subject};
use admitd_webhooks::apis::kserve::{ISVC_LABEL, RUNTIMES};
use admitd_webhooks::k8s::core::{PODS, SECRETS};
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::ray_tls::{INIT_CONTAINER, PodSpec, SECRET};
use anyhow::Context as _;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::odh::{MANAGED, MANAGED_BY, app_labels};
use crate::controller::runtime::{
    Builtin, Content, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};
use crate::kube::permission::Permission;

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

#[derive(Debug, Default, Deserialize)]
struct Pod {
    wants_tls: bool,
    /// Its address, while it runs Ray.
    ip: Option<String>,
    /// Whether our init container has yet to finish.
    awaits_certificate: bool,
}

impl Watched for Pod {
    const RESOURCE: Resource = PODS;
    const ANNOTATIONS: &[&str] = &[refresh::ANNOTATION];

    fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Status {
            #[serde(rename = "podIP")]
            ip: String,
            phase: String,
            init_container_statuses: Vec<ContainerStatus>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ContainerStatus {
            name: String,
            ready: bool,
        }

        let wants_tls = object.spec::<PodSpec>()?.wants_tls();
        let Status {
            ip,
            phase,
            init_container_statuses,
        } = object.status()?;
        let is_waiting = |container: &ContainerStatus| container.name == INIT_CONTAINER && !container.ready;
        let has_ended = matches!(phase.as_str(), "Succeeded" | "Failed");
        let runs = wants_tls && !has_ended && ip.parse::<IpAddr>().is_ok();
        Ok(Self {
            wants_tls,
            ip: runs.then_some(ip),
            awaits_certificate: init_container_statuses.iter().any(is_waiting),
        })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Runtime {
    worker_spec: Option<IgnoredAny>,
}

impl Watched for Runtime {
    const RESOURCE: Resource = RUNTIMES;
}

#[derive(Debug, Default, Deserialize)]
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

fn unit_of(secret: &Meta) -> Option<Unit> {
    if secret.name == CA_SECRET {
        return Some(ca_unit());
    }
    Some(Unit::namespace(&secret.namespace))
}

fn secret(namespace: &str, name: &str, r#type: &str, app: &str) -> Derived {
    Derived::new(SECRETS, namespace, name, json!({"type": r#type}))
        .labels([MANAGED, MANAGED_BY])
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
        let pods = Input::mapped_to(|pod: &Item<Pod>| units_if(pod.wants_tls, &pod.meta));
        let runtimes =
            Input::mapped_to(|runtime: &Item<Runtime>| units_if(runtime.worker_spec.is_some(), &runtime.meta));
        Declaration::default()
            .reads(pods.labelled(format!("{ISVC_LABEL},!control-plane")))
            .reads(runtimes)
            .reads(Input::of::<CaSecret>().named(CA_SECRET).in_own_namespace())
            .makes(Output::new(&SECRETS, unit_of))
            .needs(Permission::new(&PODS, &["patch"]))
    }

    fn plan(&self, unit: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        let is_ca = *unit == ca_unit();
        if !cx.is_raised && !is_ca {
            // An unreadable object raises no unit, yet may need the Secret.
            cx.keep_while_unreadable::<Runtime>(&unit.namespace)?;
            cx.keep_while_unreadable::<Pod>(&unit.namespace)?;
            return Ok(());
        }
        plan.requeue_after(RECHECK);
        // The watch says when to look again, but may not show a CA that we have just made.
        cx.get::<CaSecret>(cx.own_namespace(), CA_SECRET)?;
        let stored = cx.content(SECRETS, cx.own_namespace(), CA_SECRET)?;
        if is_ca {
            return plan_ca(stored, cx, plan);
        }
        let Some(ca) = stored else {
            plan.keep_the_rest();
            return Ok(());
        };
        plan_namespace(&unit.namespace, ca, cx, plan)
    }
}

fn plan_ca(stored: Option<&Content>, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    plan.keep_the_rest();
    let wanted = secret(cx.own_namespace(), CA_SECRET, "kubernetes.io/tls", "self-signed-cert");
    let may_write = match stored {
        Some(stored) => wanted.claims(&stored.meta, RayTls::ID),
        None => cx.is_raised,
    };
    if !may_write {
        return Ok(());
    }
    let pair = match stored.map(pair_in) {
        Some(pair) if is_good_ca(&pair, cx.now) => pair,
        _ => Authority::generate(CA, cx.now)?,
    };
    plan.want(wanted.data([("tls.crt", pair.certificate), ("tls.key", pair.key)]));
    Ok(())
}

fn plan_namespace(namespace: &str, ca: &Content, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let stored = cx.content(SECRETS, namespace, SECRET)?;
    let pods = cx.list::<Pod>(namespace)?;
    let pair = pair_in(ca);
    let authority = Authority::open(&pair).with_context(|| format!("Secret {}", ca.meta.key()))?;
    let mut data = BTreeMap::from([("ca.crt".to_owned(), pair.certificate.clone())]);
    for pod in pods {
        let Some(ip) = &pod.ip else { continue };
        // Edits come after the Secret is written.
        refresh::plan(pod, cx.now, plan);
        // The injected script makes the same key.
        let key = ip.replace(':', "-");
        let entry = stored.map_or("", |stored| stored.get(&key));
        if is_good_leaf(entry, authority.certificate(), cx.now) {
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

fn is_good_ca(pair: &KeyPair, now: Timestamp) -> bool {
    let Ok(ca) = Authority::open(pair) else {
        return false;
    };
    ca.certificate().not_after.duration_since(now) > REPLACE_CA_WITHIN
}

/// A leaf cannot outlive its CA, so under one that is about to expire a new leaf would be no better.
fn is_good_leaf(entry: &str, ca: &Certificate, now: Timestamp) -> bool {
    let Ok(leaf) = Certificate::first_in(entry) else {
        return false;
    };
    let lasts = leaf.not_after.duration_since(now) > REPLACE_LEAF_WITHIN;
    leaf.is_signed_by(ca) && (lasts || leaf.not_after >= ca.not_after)
}
