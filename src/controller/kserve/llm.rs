//! LLMInferenceServices, and the configs that their `baseRefs` name.

use std::fmt::Debug;
use std::hash::Hash;

use admitd_core::apis::kserve::{BaseRef, LLM_CONFIGS, LLMS, STOP, llm_layers};
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use serde::Deserialize;

use super::odh::{ENABLE_AUTH, applications_namespace};
use crate::controller::runtime::{Context, Declaration, Input, Item, Stop, Unit, Watched};

pub const ROUTING_GROUP: &str = "serving.kserve.io/routing-group";

/// An LLMInferenceService, with the fields `S` of its `spec`.
#[derive(Debug, Default, Hash, Deserialize)]
pub struct Llm<S> {
    base_refs: Vec<BaseRef>,
    own: S,
}

/// An LLMInferenceServiceConfig, with the fields `S` of its `spec`.
#[derive(Debug, Default, Hash, Deserialize)]
pub struct LlmConfig<S>(S);

/// Fields of the `spec` that both kinds have.
pub trait LlmFields: Hash + serde::de::DeserializeOwned + Debug + Default + Send + Sync + 'static {}

impl<S: LlmFields> Watched for LlmConfig<S> {
    const RESOURCE: Resource = LLM_CONFIGS;
}

impl<S: LlmFields> Watched for Llm<S> {
    const RESOURCE: Resource = LLMS;
    const LABELS: &[&str] = &[ROUTING_GROUP];
    const ANNOTATIONS: &[&str] = &[ENABLE_AUTH, STOP];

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
            .reads(Input::mapped_to(units))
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
        let find_config = |namespace: &str, name: &str| -> Result<Option<&'a S>, Stop> {
            let config = cx.get::<LlmConfig<S>>(namespace, name)?;
            Ok(config.map(|config| &config.0))
        };
        let namespaces = [&service.meta.namespace, applications_namespace(cx)?];
        let layers = llm_layers(&service.own, &service.base_refs, namespaces, find_config)?;
        Ok(layers.into_iter().rev().find_map(field))
    }
}
