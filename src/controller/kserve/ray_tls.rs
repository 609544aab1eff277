//! The `ray-tls` reconciler.

mod authorities;
mod certificates;
mod refresh;

use std::net::IpAddr;
use std::time::Duration;

use admitd_core::apis::kserve::{ISVC_LABEL, RUNTIMES};
use admitd_core::k8s::core::{PODS, SECRETS};
use admitd_core::k8s::object::{DecodeError, Meta, Object, Unread};
use admitd_core::k8s::resource::Resource;
use admitd_webhooks::policy::builtin::kserve::ray_tls::{INIT_CONTAINER, PodSpec, SECRET};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::certificates::{Certificates, Problem};
use super::odh::{MANAGED, MANAGED_BY, app_labels};
use crate::controller::runtime::{
    Builtin, Context, Declaration, Derived, Input, Item, Output, Plan, Reconciler, Stop, Unit, Watched,
};
use crate::kube::permission::Permission;

const RECHECK: Duration = Duration::from_secs(3600);

/// Keeps a CA for each namespace that has Ray clusters, and a certificate for each Ray Pod's IP address.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[derive(PartialEq)]
pub struct RayTls {}

impl Builtin for RayTls {
    const ID: &str = "ray-tls";
    const FOLLOWS: Option<&str> = Some("ray-tls");
}

#[derive(Debug, Default, Deserialize, Hash)]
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
#[derive(Hash)]
struct Runtime {
    worker_spec: Option<Unread>,
}

impl Watched for Runtime {
    const RESOURCE: Resource = RUNTIMES;
}

fn unit_if(needs_tls: bool, meta: &Meta) -> Option<Unit> {
    needs_tls.then(|| Unit::namespace(&meta.namespace))
}

impl Reconciler for RayTls {
    fn declare(&self) -> Declaration {
        let pods = Input::mapped_to(|pod: &Item<Pod>| unit_if(pod.wants_tls, &pod.meta));
        let runtimes =
            Input::mapped_to(|runtime: &Item<Runtime>| unit_if(runtime.worker_spec.is_some(), &runtime.meta));
        let declaration = Declaration::default()
            .reads(pods.labelled(format!("{ISVC_LABEL},!control-plane")))
            .reads(runtimes)
            .makes(Output::per_namespace(&SECRETS).named(SECRET))
            .needs(Permission::new(&PODS, &["patch"]));
        authorities::declare(declaration)
    }

    fn plan(&self, Unit { namespace, .. }: &Unit, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
        if !cx.is_raised {
            // An unreadable object raises no unit, yet may need the Secret.
            cx.keep_while_unreadable::<Runtime>(namespace)?;
            cx.keep_while_unreadable::<Pod>(namespace)?;
            return Ok(());
        }
        plan.requeue_after(RECHECK);
        let Some(own_ca) = authorities::of_namespace(namespace, cx, plan)? else {
            plan.keep_the_rest();
            return Ok(());
        };
        let mut pods = cx.list::<Pod>(namespace)?;
        pods.retain(|pod| pod.ip.is_some());
        let ips = pods.iter().filter_map(|pod| pod.ip.as_deref());
        let stored = cx.content(SECRETS, namespace, SECRET)?.map(|secret| &secret.data);
        let certificates = Certificates::read(namespace, &own_ca, stored, ips, cx.now);
        let shared_ca = match certificates.required_signer() {
            Some(certificate) => authorities::shared(certificate, cx)?,
            None => None,
        };
        let (data, problems) = certificates.complete(shared_ca.as_ref())?;
        for (pod, problem) in pods.into_iter().zip(problems) {
            // Edits come after the Secret is written.
            refresh::plan(pod, cx.now, plan);
            if let Some(problem) = problem {
                warn_of(problem, pod, plan);
            }
        }
        let secret = Derived::new(SECRETS, namespace, SECRET, json!({"type": "Opaque"}))
            .labels([MANAGED, MANAGED_BY])
            .labels(app_labels("self-signed-ray-cert", "odh-model-serving", "kserve"));
        plan.want(secret.data(data));
        Ok(())
    }
}

fn warn_of(problem: Problem, pod: &Item<Pod>, plan: &mut Plan) {
    let (reason, message) = match problem {
        Problem::Replaced => (
            "CertificateReplaced",
            "its Ray certificate was replaced; restart the Pods of this model",
        ),
        Problem::NotTrusted => (
            "CertificateNotTrusted",
            "older Ray Pods here trust only a CA whose key admitd lacks; if they are of this model, restart them",
        ),
        Problem::EarlierCa => (
            "EarlierCertificateAuthority",
            "it trusts a Ray CA that other namespaces may share; \
             stop all Ray Pods of this namespace, and start them again once all have gone",
        ),
    };
    plan.warn(pod.reference(), reason, message);
}
