//! Gateways, and which of them serve LLMInferenceServices.

use admitd_core::apis::kserve::STOP;
use admitd_core::k8s::core::CONFIG_MAPS;
use admitd_core::k8s::names::MAX_LABEL;
use admitd_core::k8s::object::Labels;
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::selector::Selector;
use admitd_core::store::Namespace;
use admitd_core::store::size::size_of;
use serde::Deserialize;
use serde_json::Value;

use super::llm::{Llm, LlmFields};
use super::odh::{MANAGED_LABEL, Named, NamespaceMeta, SCRAPE_LABEL, applications_namespace, is_annotated};
use crate::controller::runtime::{Context, Declaration, Input, Item, Stop, Unit, Watched};

pub const GROUP: &str = "gateway.networking.k8s.io";
pub const TLS_BOOTSTRAP: &str = "security.opendatahub.io/authorino-tls-bootstrap";
pub const OBJECTIVE: &str = "inference.opendatahub.io/objective-expression";
const KSERVE_CONFIG: &str = "inferenceservice-config";
const DEFAULT_GATEWAY: &str = "openshift-ingress/openshift-ai-inference";

/// `parent` and `suffix`, made to fit a label in the way that KServe names its own objects.
pub fn child(parent: &str, suffix: &str) -> String {
    if parent.len() + suffix.len() <= MAX_LABEL {
        return format!("{parent}{suffix}");
    }
    let head: String = parent.chars().take(31usize.saturating_sub(suffix.len())).collect();
    format!("{head}{:x}{suffix}", md5::compute(parent))
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct Gateway {
    pub listeners: Vec<Listener>,
}

impl Watched for Gateway {
    const RESOURCE: Resource = Resource::custom(GROUP, "gateways", "Gateway", &["v1"]);
    const LABELS: &[&str] = &[MANAGED_LABEL, SCRAPE_LABEL];
    const ANNOTATIONS: &[&str] = &[MANAGED_LABEL, OBJECTIVE, TLS_BOOTSTRAP];

    /// The API allows 64 listeners, so together they get four times the usual room.
    fn size(&self) -> usize {
        let largest = self.listeners.iter().map(size_of).max().unwrap_or(0);
        let total: usize = self.listeners.iter().map(size_of).sum();
        largest.max(total / 4)
    }
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Listener {
    pub name: String,
    allowed_routes: AllowedRoutes,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct AllowedRoutes {
    namespaces: AllowedNamespaces,
}

#[derive(Debug, Default, Hash, Deserialize)]
struct AllowedNamespaces {
    from: Option<String>,
    selector: Option<Selector>,
}

impl Listener {
    /// Whether this listener of a Gateway in `own` takes routes from a namespace.
    pub fn admits(&self, own: &str, namespace: &str, labels: &Labels) -> bool {
        let AllowedNamespaces { from, selector } = &self.allowed_routes.namespaces;
        match from.as_deref().unwrap_or("Same") {
            "Same" => own == namespace,
            "All" => true,
            "Selector" => selector
                .as_ref()
                .is_some_and(|selector| selector.faults().is_empty() && selector.matches(labels)),
            _ => false,
        }
    }
}

/// An LLMInferenceService's `spec.router`.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub struct Routing {
    router: Router,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Router {
    gateway: References,
    route: Route,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
struct Route {
    http: References,
}

#[derive(Debug, Default, Hash, Deserialize)]
struct References {
    refs: Option<Vec<Named>>,
}

impl LlmFields for Routing {}

/// The names of a service's HTTPRoutes.
pub fn routes_of(service: &Item<Llm<Routing>>, cx: &Context) -> Result<Vec<String>, Stop> {
    let refs = Llm::merged(service, cx, |spec| spec.router.route.http.refs.as_ref())?;
    let mut names: Vec<String> = refs.into_iter().flatten().map(|route| route.name.clone()).collect();
    if names.is_empty() {
        names.push(child(&service.meta.name, "-kserve-route"));
    }
    Ok(names)
}

#[derive(Debug, Default, Deserialize, Hash)]
struct KserveConfig;

impl Watched for KserveConfig {
    const RESOURCE: Resource = CONFIG_MAPS;
    const METADATA_ONLY: bool = true;
}

/// A string in the `ingress` settings of KServe.
pub fn ingress_setting(key: &str, cx: &Context) -> Result<Option<String>, Stop> {
    let namespace = applications_namespace(cx)?;
    let Some(config) = cx.content_of::<KserveConfig>(namespace, KSERVE_CONFIG)? else {
        return Ok(None);
    };
    let ingress: Value = serde_json::from_str(config.get("ingress")).unwrap_or_default();
    Ok(ingress[key].as_str().map(String::from))
}

/// KServe's default Gateway, as `namespace/name`.
fn default_gateway(cx: &Context) -> Result<String, Stop> {
    match ingress_setting("kserveIngressGateway", cx)? {
        Some(name) if name.contains('/') => Ok(name),
        _ => Ok(DEFAULT_GATEWAY.into()),
    }
}

impl Gateway {
    pub const PART: &str = "gateway";

    /// Declares a unit for each Gateway, and what [`Gateway::is_referenced`] reads but for the
    /// Namespaces. The services raise `units`.
    pub fn declare(declaration: Declaration, units: fn(&Item<Llm<Routing>>) -> Option<Unit>) -> Declaration {
        Llm::declare(declaration, units)
            .reads(Input::mapped_to(|gateway: &Item<Self>| {
                Some(Unit::object(&gateway.meta.namespace, &gateway.meta.name).in_part(Self::PART))
            }))
            .reads(Input::of::<KserveConfig>().named(KSERVE_CONFIG))
            .owned_by(Self::RESOURCE)
    }

    /// Whether it is KServe's default, or a running service that it admits names it.
    pub fn is_referenced(gateway: &Item<Self>, cx: &Context) -> Result<bool, Stop> {
        if gateway.meta.key().to_string() == default_gateway(cx)? {
            return Ok(true);
        }
        let services = cx.partition::<Llm<Routing>>(None)?;
        // One tenant's unreadable config must not hide the services of the others.
        let mut undecided = None;
        for service in services.readable {
            let is_named = Self::is_named_by(gateway, service, cx);
            if matches!(is_named, Ok(false)) || !Self::admits(gateway, &service.meta.namespace, cx)? {
                continue;
            }
            match is_named {
                Ok(_) => return Ok(true),
                Err(stop) => undecided = Some(stop),
            }
        }
        for service in services.unreadable {
            if Self::admits(gateway, &service.key.namespace, cx)? {
                cx.keep_while_unreadable::<Llm<Routing>>(&service.key.namespace)?;
            }
        }
        match undecided {
            Some(stop) => Err(stop),
            None => Ok(false),
        }
    }

    fn is_named_by(gateway: &Item<Self>, service: &Item<Llm<Routing>>, cx: &Context) -> Result<bool, Stop> {
        if !service.is_live() || is_annotated(&service.meta, STOP, "true") {
            return Ok(false);
        }
        let key = gateway.meta.key();
        let refs = Llm::merged(service, cx, |spec| spec.router.gateway.refs.as_ref())?;
        let Some(refs) = refs else {
            return Ok(false);
        };
        Ok(refs.iter().any(|named| named.key(&service.meta.namespace) == key))
    }

    fn admits(gateway: &Item<Self>, namespace: &str, cx: &Context) -> Result<bool, Stop> {
        let unlisted = Namespace::unlisted(namespace);
        let labels = match cx.get::<NamespaceMeta>("", namespace)? {
            Some(stored) => &stored.labels,
            None => &unlisted.labels,
        };
        let admits = |listener: &Listener| listener.admits(&gateway.meta.namespace, namespace, labels);
        Ok(gateway.listeners.iter().any(admits))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_name_is_cut_and_gets_its_hash() {
        assert_eq!(child(&"a".repeat(57), "-authn"), "a".repeat(57) + "-authn");
        assert_eq!(
            child(&"a".repeat(58), "-authn"),
            "a".repeat(25) + "dc2f2f2462a0d72358b2f99389458606-authn"
        );
    }
}
