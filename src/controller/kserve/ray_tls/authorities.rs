//! Where the keys of the Ray CAs are.
//!
//! Ray accepts any client whose certificate chains to its CA. So each namespace has a CA of its own, in a Secret in
//! admitd's namespace. That is never changed, so admitd needs no right to change or to list Secrets there.

use std::time::Duration;

use admitd_certs::{Authority, Certificate, KeyPair, Subject};
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::core::SECRETS;
use admitd_core::store::{Namespace, Projection};
use anyhow::Context as _;
use jiff::SignedDuration;
use serde_json::json;

use crate::controller::runtime::{Content, Context, Declaration, Derived, Input, Plan, Reference, Stop};
use crate::kube::permission::Permission;

/// The Secret of a CA that serves all namespaces, as odh-model-controller makes it and admitd 0.1.0 did.
const SHARED_CA: &str = "ray-ca-tls";
/// The label that tells which namespace a CA is for.
const NAMESPACE_LABEL: &str = "admitd.dev/ray-namespace";
/// A CA goes with its namespace, and is not renewed.
const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 365 * 24);

pub(super) fn declare(declaration: Declaration) -> Declaration {
    declaration
        .reads(Input::of::<Platform>())
        .needs(Permission::new(&Namespace::RESOURCE, &["get"]))
        .needs(Permission::new(&SECRETS, &["get"]))
        .needs(Permission::new(&SECRETS, &["create"]).in_own_namespace())
}

/// The CA of `namespace`. If there is none yet, this plans to make it, and the unit runs again.
pub(super) fn of_namespace(namespace: &str, cx: &Context, plan: &mut Plan) -> Result<Option<Authority>, Stop> {
    let Some(owner) = cx.object(Namespace::RESOURCE, "", namespace)? else {
        return Ok(None);
    };
    // By uid, since a namespace that is made again under its name may be another team's.
    let uid = &owner.meta.uid;
    let name = format!("ray-ca.{namespace}.{uid}");
    if let Some(secret) = cx.content(SECRETS, cx.own_namespace(), &name)? {
        let authority = Authority::open(&pair_in(secret));
        return Ok(Some(
            authority.with_context(|| format!("Secret {}", secret.meta.key()))?,
        ));
    }
    let subject = Subject {
        common_name: &format!("Ray CA of {}", cx.now),
        organization: namespace,
        lifetime: LIFETIME,
    };
    let pair = Authority::generate(subject, cx.now)?;
    let secret = Derived::new(SECRETS, cx.own_namespace(), &name, json!({"type": "kubernetes.io/tls"}))
        .labels([(NAMESPACE_LABEL, namespace)])
        .attached_to(Reference::to(Namespace::RESOURCE, &owner.meta));
    plan.create(secret.data([("tls.crt", pair.certificate), ("tls.key", pair.key)]));
    plan.requeue_after(Duration::ZERO);
    Ok(None)
}

/// The CA with this `certificate`, if it is a shared one in admitd's namespace or in Open Data Hub's.
pub(super) fn shared(certificate: &Certificate, cx: &Context) -> Result<Option<Authority>, Stop> {
    let usual = Platform::default();
    let platforms = cx.list::<Platform>("")?;
    let platforms = platforms.iter().map(|platform| &***platform).chain([&usual]);
    for namespace in [cx.own_namespace()]
        .into_iter()
        .chain(platforms.filter_map(Platform::namespace))
    {
        if let Some(secret) = cx.content(SECRETS, namespace, SHARED_CA)?
            && let Ok(authority) = Authority::open(&pair_in(secret))
            && authority.certificate().fingerprint() == certificate.fingerprint()
        {
            return Ok(Some(authority));
        }
    }
    Ok(None)
}

fn pair_in(secret: &Content) -> KeyPair {
    KeyPair {
        certificate: secret.get("tls.crt").into(),
        key: secret.get("tls.key").into(),
    }
}
