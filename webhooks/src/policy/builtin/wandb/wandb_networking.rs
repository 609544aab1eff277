//! The `wandb-networking` policy.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::admission::hook::Hook;
use crate::admission::violation::Violation;
use crate::k8s::json::slot;
use crate::k8s::object::{DecodeError, Labels, Meta, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

/// Weights & Biases installations.
pub const INSTALLS: Resource = Resource::custom("apps.wandb.com", "weightsandbiases", "WeightsAndBiases", &["v2"]);

/// The annotation that the operator's conversion leaves on an object written as `v1`.
const V1_VALUES: &str = "legacy.operator.wandb.com/v1-values";
const CLASS_NAME: &str = "spec.networking.ingress.ingressClassName";

/// Denies a Weights & Biases installation whose networking settings contradict their mode.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WandbNetworking {}

impl Builtin for WandbNetworking {
    const ID: &str = "wandb-networking";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    networking: Networking,
}

/// An installation's `spec.networking`.
#[derive(Default, Deserialize)]
#[serde(default)]
#[allow(missing_docs)]
pub struct Networking {
    mode: String,
    ingress: Option<Ingress>,
    #[serde(rename = "gatewayAPI")]
    gateway_api: Option<GatewayApi>,
    pub annotations: Labels,
    pub tls: Tls,
}

/// `spec.networking.ingress`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Ingress {
    pub name: String,
    pub ingress_class_name: String,
    managed: Option<bool>,
}

/// `spec.networking.tls`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct Tls {
    pub secret_name: String,
    pub cert_manager: Option<CertManager>,
}

/// `spec.networking.tls.certManager`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
pub struct CertManager {
    pub cluster_issuer: String,
    pub issuer: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GatewayApi {
    gateway: Gateway,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gateway {
    managed: bool,
    gateway_class_name: String,
    gateway_ref: Option<GatewayRef>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GatewayRef {
    name: String,
}

impl Ingress {
    /// Whether someone else keeps the Ingress. Older CRDs prune the field, hence the annotation.
    pub fn is_external(&self, install: &Meta) -> bool {
        self.managed == Some(false) || install.annotation("admitd.dev/ingress-managed") == Some("false")
    }
}

impl Networking {
    /// The Ingress settings, if the mode is `ingress`.
    pub fn ingress(&self) -> Option<Ingress> {
        (self.mode == "ingress").then(|| self.ingress.clone().unwrap_or_default())
    }

    /// Whether this is what a `v1` object converts to by default. Its author has no class to set.
    fn is_converted_default(&self, install: &Meta) -> bool {
        self.mode == "ingress" && self.ingress.is_none() && install.annotation(V1_VALUES).is_some()
    }

    fn faults(&self) -> Vec<Violation> {
        let mut faults = Vec::new();
        let mut deny_if = |broken: bool, reason, field: &str, message: &str| {
            faults.extend(broken.then(|| Violation::new(reason, format!("spec.networking.{field}"), message)));
        };
        match self.mode.as_str() {
            "" => {}
            "ingress" => {
                let classless = self
                    .ingress
                    .as_ref()
                    .is_none_or(|ingress| ingress.ingress_class_name.is_empty());
                deny_if(
                    classless,
                    "missing",
                    "ingress.ingressClassName",
                    "mode ingress needs it; name an IngressClass",
                );
                deny_if(
                    self.gateway_api.is_some(),
                    "conflict",
                    "gatewayAPI",
                    "mode ingress does not use it; remove it",
                );
            }
            "gateway" => {
                deny_if(
                    self.ingress.is_some(),
                    "conflict",
                    "ingress",
                    "mode gateway does not use it; remove it",
                );
                deny_if(
                    self.gateway_api.is_none(),
                    "missing",
                    "gatewayAPI",
                    "mode gateway needs it; add it",
                );
                if let Some(GatewayApi { gateway }) = &self.gateway_api {
                    let Gateway {
                        managed,
                        gateway_class_name: class,
                        gateway_ref: other,
                    } = gateway;
                    let unnamed = other.as_ref().is_some_and(|other| other.name.is_empty());
                    for (broken, reason, field, message) in [
                        (
                            *managed && class.is_empty(),
                            "missing",
                            "gatewayClassName",
                            "a managed Gateway needs it; name one",
                        ),
                        (
                            *managed && other.is_some(),
                            "conflict",
                            "gatewayRef",
                            "the Gateway is managed; remove it",
                        ),
                        (
                            !managed && other.is_none(),
                            "missing",
                            "gatewayRef",
                            "no Gateway is given; add it, or set managed",
                        ),
                        (
                            !managed && unnamed,
                            "missing",
                            "gatewayRef.name",
                            "it is empty; name a Gateway",
                        ),
                    ] {
                        deny_if(broken, reason, &format!("gatewayAPI.gateway.{field}"), message);
                    }
                }
            }
            other => deny_if(
                true,
                "mode",
                "mode",
                &format!("{} is no mode; use ingress or gateway", Quoted(other)),
            ),
        }
        faults
    }
}

/// An IngressClass, of which only the existence counts.
struct IngressClass;

impl Projection for IngressClass {
    const RESOURCE: Resource =
        Resource::built_in("networking.k8s.io", "ingressclasses", "IngressClass").cluster_scoped();
    const WATCHED: bool = false;
    const METADATA_ONLY: bool = true;

    fn project(_: &Object) -> Result<Self, DecodeError> {
        Ok(Self)
    }
}

/// Version 1 of the resource has no such settings.
fn networking(cx: &Context) -> Result<Networking, DecodeError> {
    Ok(if cx.request.resource.version == "v2" {
        cx.object.spec::<Spec>()?.networking
    } else {
        Networking::default()
    })
}

impl Policy for WandbNetworking {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::mutate(INSTALLS), Hook::validate(INSTALLS)]).reading::<IngressClass>()
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Value>, Undecided> {
        let networking = networking(cx)?;
        let undecided = |ingress: &Ingress| ingress.managed.is_none() && !ingress.is_external(&cx.object.meta);
        if networking.mode != "ingress" || !networking.ingress.as_ref().is_some_and(undecided) {
            return Ok(None);
        }
        let mut object = cx.object.to_value()?;
        *slot(&mut object, &["spec", "networking", "ingress", "managed"]) = true.into();
        Ok(Some(object))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let networking = networking(cx)?;
        let before = cx
            .old_spec::<Spec>()
            .map(|old| old.networking.faults())
            .unwrap_or_default();
        let is_new = |fault: &Violation| {
            !before
                .iter()
                .any(|old| (old.reason, &old.path) == (fault.reason, &fault.path))
        };
        let mut faults = networking.faults();
        if networking.is_converted_default(&cx.object.meta) {
            faults.retain(|fault| fault.path != CLASS_NAME);
            report.warn(
                CLASS_NAME,
                "this object, converted from v1, has none, so the cluster's default class is used",
            );
        }
        report.deny_all(faults.into_iter().filter(is_new));

        if networking.mode.is_empty() && networking.tls.cert_manager.is_some() {
            report.warn("spec.networking.tls.certManager", "it has no effect without a mode");
        }
        if let Some(class) = networking
            .ingress()
            .map(|i| i.ingress_class_name)
            .filter(|class| !class.is_empty())
            && cx.read.surely_lacks::<IngressClass>("", &class)?
        {
            let message = format!("IngressClass {} does not exist", Quoted(&class));
            report.warn(CLASS_NAME, message);
        }
        Ok(())
    }
}
