//! An InferenceService, as `monitoring` sees it.

use admitd_core::apis::kserve::ISVCS;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::size::{MAX_SIZE, size_of};
use serde::Deserialize;

use super::runtime::Model;
use crate::controller::kserve::odh::{ENABLE_AUTH, is_annotated};
use crate::controller::runtime::{Item, Watched};

/// The index term of a service that is not being deleted.
pub(super) const LIVE: &str = "live";
/// The index term of a service that needs a binding, though for which account cannot be read.
pub(super) const UNKNOWN_ACCOUNT: &str = "unknown-account";

#[derive(Debug, Default, Hash, Deserialize)]
pub(super) struct Isvc {
    /// `None` if it is unreadable. The metadata still says what is kept, and when the finalizer goes.
    pub predictor: Option<Predictor>,
    /// The name of its account's ClusterRoleBinding.
    pub binding: Option<String>,
    /// Whether it has auth on, and is not being deleted.
    pub uses_auth: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    predictor: Predictor,
}

#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Predictor {
    pub model: Option<Model>,
    service_account_name: String,
}

impl Predictor {
    pub fn account(&self) -> &str {
        if self.service_account_name.is_empty() {
            "default"
        } else {
            &self.service_account_name
        }
    }
}

impl Isvc {
    pub fn needed_binding(&self) -> Option<&str> {
        if self.uses_auth { self.binding.as_deref() } else { None }
    }
}

impl Watched for Isvc {
    const RESOURCE: Resource = ISVCS;
    const KEEPS_FINALIZERS: bool = true;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        let meta = &object.meta;
        let predictor = object.spec::<Spec>().ok().map(|spec| spec.predictor);
        // Else the whole service would be unreadable, and keep its finalizer.
        let predictor = predictor.filter(|predictor| size_of(predictor) <= MAX_SIZE / 4);
        let account = predictor.as_ref().map(Predictor::account);
        let binding = account.map(|account| format!("{}-{account}-auth-delegator", meta.namespace));
        let uses_auth = !meta.terminating() && is_annotated(meta, ENABLE_AUTH, "true");
        Ok(Self {
            predictor,
            binding,
            uses_auth,
        })
    }

    fn terms(isvc: &Item<Self>) -> Vec<&str> {
        let mut terms = Vec::new();
        if isvc.is_live() {
            terms.push(LIVE);
        }
        if isvc.uses_auth {
            terms.push(isvc.binding.as_deref().unwrap_or(UNKNOWN_ACCOUNT));
        }
        terms
    }
}
