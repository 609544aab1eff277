//! Open Data Hub's labels and conventions, as several reconcilers share them.

use admitd_webhooks::apis::kserve::{BaseRef, LLM_CONFIGS, LLMS, llm_layers};
use admitd_webhooks::k8s::object::{DecodeError, Meta, Object};
use admitd_webhooks::k8s::resource::{Key, Resource};
use admitd_webhooks::policy::builtin::kserve::platform::Platform;
use admitd_webhooks::view::{Namespace, Projection};
use serde::Deserialize;

use crate::controller::runtime::{Context, Declaration, Input, Item, Stop, Unit, Watched};

pub const MANAGED: (&str, &str) = ("opendatahub.io/managed", "true");
pub const BY: (&str, &str) = ("app.kubernetes.io/managed-by", "odh-model-controller");

pub const SERVICES: Resource = Resource::built_in("", "services", "Service");
pub const SERVICE_ACCOUNTS: Resource = Resource::built_in("", "serviceaccounts", "ServiceAccount");
pub const RBAC: &str = "rbac.authorization.k8s.io";
pub const ROLE_BINDINGS: Resource = Resource::built_in(RBAC, "rolebindings", "RoleBinding");

/// The annotation by which a service asks for KServe's auth proxy.
pub const ENABLE_AUTH: &str = "security.opendatahub.io/enable-auth";

/// The usual three labels of an object that belongs to the platform.
pub fn app_labels<'a>(name: &'a str, component: &'a str, part_of: &'a str) -> [(&'static str, &'a str); 3] {
    [
        ("app.kubernetes.io/name", name),
        ("app.kubernetes.io/component", component),
        ("app.kubernetes.io/part-of", part_of),
    ]
}

/// Whether an annotation has this value, in any letter case.
pub fn is_annotated(meta: &Meta, key: &str, value: &str) -> bool {
    meta.annotation(key)
        .is_some_and(|given| given.eq_ignore_ascii_case(value))
}

/// A reference to an object, whose namespace may be left out.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
    namespace: String,
}

impl Named {
    /// What it names, seen from the namespace `own`.
    pub fn key(&self, own: &str) -> Key {
        Key::new(
            if self.namespace.is_empty() {
                own
            } else {
                &self.namespace
            },
            &self.name,
        )
    }
}

impl Watched for Platform {
    const RESOURCE: Resource = <Self as Projection>::RESOURCE;
}

#[derive(Default, Deserialize)]
pub struct NamespaceMeta;

impl Watched for NamespaceMeta {
    const RESOURCE: Resource = Namespace::RESOURCE;
    const METADATA_ONLY: bool = true;
}

/// The applications namespace; without one, ours.
pub fn applications_namespace<'a>(cx: &Context<'a>) -> Result<&'a str, Stop> {
    Ok(cx
        .list::<Platform>("")?
        .into_iter()
        .find_map(|platform| platform.namespace())
        .unwrap_or(cx.own_namespace()))
}

/// An LLMInferenceService, with the fields `S` of its `spec`.
#[derive(Default, Deserialize)]
pub struct Llm<S> {
    base_refs: Vec<BaseRef>,
    own: S,
}

/// An LLMInferenceServiceConfig, with the fields `S` of its `spec`.
#[derive(Default, Deserialize)]
pub struct LlmConfig<S>(S);

/// Fields of the `spec` that both kinds have.
pub trait LlmFields: serde::de::DeserializeOwned + Default + Send + Sync + 'static {}

impl<S: LlmFields> Watched for LlmConfig<S> {
    const RESOURCE: Resource = LLM_CONFIGS;
}

impl<S: LlmFields> Watched for Llm<S> {
    const RESOURCE: Resource = LLMS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Bases {
            base_refs: Vec<BaseRef>,
        }

        Ok(Self {
            base_refs: object.spec::<Bases>()?.base_refs,
            own: object.spec()?,
        })
    }
}

impl<S: LlmFields> Llm<S> {
    /// Declares the services, which raise `units`, and all that [`Llm::merged`] reads.
    pub fn declare<U: IntoIterator<Item = Unit> + 'static>(
        declaration: Declaration,
        units: fn(&Item<Self>) -> U,
    ) -> Declaration {
        declaration
            .reads(Input::raising(units))
            .reads(Input::of::<LlmConfig<S>>())
            .reads(Input::of::<Platform>())
    }

    /// One field after merging `baseRefs`: the service's own value, else that of the last config
    /// that has one. A list is one value.
    pub fn merged<'a, T>(
        service: &'a Item<Self>,
        cx: &Context<'a>,
        field: fn(&S) -> Option<&T>,
    ) -> Result<Option<&'a T>, Stop> {
        let config = |namespace: &str, name: &str| cx.get::<LlmConfig<S>>(namespace, name).map(|found| Some(&found?.0));
        let namespaces = [&service.meta.namespace, applications_namespace(cx)?];
        Ok(llm_layers(&service.own, &service.base_refs, namespaces, config)?
            .into_iter()
            .rev()
            .find_map(field))
    }
}
