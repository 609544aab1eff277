//! The `wandb-networking` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::{DecodeError, Labels, Meta, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};

/// Weights & Biases installations.
pub const INSTALLS: Resource = Resource::custom("apps.wandb.com", "weightsandbiases", "WeightsAndBiases", &["v2"]);

/// The annotation that the operator's conversion leaves on an object written as `v1`.
const V1_VALUES: &str = "legacy.operator.wandb.com/v1-values";
const CLASS_NAME: &str = "spec.networking.ingress.ingressClassName";
/// The annotation that [`Ingress::is_external`] reads.
pub const INGRESS_MANAGED: &str = "admitd.dev/ingress-managed";

/// Denies a Weights & Biases installation whose networking settings contradict their mode.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WandbNetworking {}

impl Builtin for WandbNetworking {
    const ID: &str = "wandb-networking";
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    networking: Networking,
}

/// An installation's `spec.networking`.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct Networking {
    mode: String,
    ingress: Option<Ingress>,
    #[serde(rename = "gatewayAPI")]
    gateway_api: Option<GatewayApi>,
    pub annotations: Labels,
    pub tls: Tls,
}

/// `spec.networking.ingress`.
#[derive(Clone, Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ingress {
    pub name: String,
    pub ingress_class_name: String,
    managed: Option<bool>,
}

/// `spec.networking.tls`.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub secret_name: String,
    pub cert_manager: Option<CertManager>,
}

/// `spec.networking.tls.certManager`.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertManager {
    pub cluster_issuer: String,
    pub issuer: String,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct GatewayApi {
    gateway: Gateway,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gateway {
    managed: bool,
    gateway_class_name: String,
    gateway_ref: Option<GatewayRef>,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct GatewayRef {
    name: String,
}

impl Ingress {
    /// Whether someone else keeps the Ingress. Older CRDs prune the field, hence the annotation.
    pub fn is_external(&self, install: &Meta) -> bool {
        self.managed == Some(false) || install.annotation(INGRESS_MANAGED) == Some("false")
    }
}

impl Networking {
    /// The Ingress settings, if the mode is `ingress`.
    pub fn ingress(&self) -> Option<Ingress> {
        if self.mode != "ingress" {
            return None;
        }
        Some(self.ingress.clone().unwrap_or_default())
    }

    /// Whether this is what a `v1` object converts to by default. Its author has no class to set.
    fn is_converted_default(&self, install: &Meta) -> bool {
        self.mode == "ingress" && self.ingress.is_none() && install.annotation(V1_VALUES).is_some()
    }

    /// Whether it has an Ingress of which nothing says who keeps it.
    fn lacks_managed(&self, install: &Meta) -> bool {
        let Some(ingress) = &self.ingress else { return false };
        self.mode == "ingress" && ingress.managed.is_none() && !ingress.is_external(install)
    }

    fn faults(&self) -> Vec<Violation> {
        match self.mode.as_str() {
            "" => Vec::new(),
            "ingress" => self.ingress_mode_faults(),
            "gateway" => self.gateway_mode_faults(),
            other => {
                let message = format!("{} is no mode; use ingress or gateway", Quoted(other));
                vec![Violation::new("mode", "spec.networking.mode", message)]
            }
        }
    }

    fn ingress_mode_faults(&self) -> Vec<Violation> {
        let mut faults = Vec::new();
        let has_class = self
            .ingress
            .as_ref()
            .is_some_and(|ingress| !ingress.ingress_class_name.is_empty());
        if !has_class {
            faults.push(missing(
                "ingress.ingressClassName",
                "mode ingress needs it; name an IngressClass",
            ));
        }
        if self.gateway_api.is_some() {
            faults.push(conflict("gatewayAPI", "mode ingress does not use it; remove it"));
        }
        faults
    }

    fn gateway_mode_faults(&self) -> Vec<Violation> {
        let mut faults = Vec::new();
        if self.ingress.is_some() {
            faults.push(conflict("ingress", "mode gateway does not use it; remove it"));
        }
        match &self.gateway_api {
            Some(api) => faults.extend(api.gateway.faults()),
            None => faults.push(missing("gatewayAPI", "mode gateway needs it; add it")),
        }
        faults
    }
}

impl Gateway {
    fn faults(&self) -> Vec<Violation> {
        const CLASS: &str = "gatewayAPI.gateway.gatewayClassName";
        const REF: &str = "gatewayAPI.gateway.gatewayRef";
        const REF_NAME: &str = "gatewayAPI.gateway.gatewayRef.name";

        let mut faults = Vec::new();
        if self.managed {
            if self.gateway_class_name.is_empty() {
                faults.push(missing(CLASS, "a managed Gateway needs it; name one"));
            }
            if self.gateway_ref.is_some() {
                faults.push(conflict(REF, "the Gateway is managed; remove it"));
            }
        } else if let Some(reference) = &self.gateway_ref {
            if reference.name.is_empty() {
                faults.push(missing(REF_NAME, "it is empty; name a Gateway"));
            }
        } else {
            faults.push(missing(REF, "no Gateway is given; add it, or set managed"));
        }
        faults
    }
}

fn missing(field: &str, message: &str) -> Violation {
    Violation::new("missing", format!("spec.networking.{field}"), message)
}

fn conflict(field: &str, message: &str) -> Violation {
    Violation::new("conflict", format!("spec.networking.{field}"), message)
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
    if cx.request.resource.version != "v2" {
        return Ok(Networking::default());
    }
    Ok(cx.object.spec::<Spec>()?.networking)
}

impl Policy for WandbNetworking {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::mutate(INSTALLS), Hook::validate(INSTALLS)]).reading::<IngressClass>()
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Revision>, Undecided> {
        if !networking(cx)?.lacks_managed(&cx.object.meta) {
            return Ok(None);
        }
        let mut object = cx.object.to_value()?;
        *slot(&mut object, &["spec", "networking", "ingress", "managed"]) = true.into();
        Ok(Some(Revision::Object(object)))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let networking = networking(cx)?;
        let mut faults = networking.faults();
        if networking.is_converted_default(&cx.object.meta) {
            faults.retain(|fault| fault.path != CLASS_NAME);
            let message = "this object, converted from v1, has none, so the cluster's default class is used";
            report.warn(CLASS_NAME, message);
        }
        if let Some(old) = cx.old_spec::<Spec>() {
            for stored in old.networking.faults() {
                faults.retain(|fault| fault.reason != stored.reason || fault.path != stored.path);
            }
        }
        report.deny_all(faults);

        if networking.mode.is_empty() && networking.tls.cert_manager.is_some() {
            report.warn("spec.networking.tls.certManager", "it has no effect without a mode");
        }
        let class = networking.ingress().unwrap_or_default().ingress_class_name;
        if !class.is_empty() && cx.read.surely_lacks::<IngressClass>("", &class)? {
            let message = format!("IngressClass {} does not exist", Quoted(&class));
            report.warn(CLASS_NAME, message);
        }
        Ok(())
    }
}
