//! Reading AppliedGPUQuotas, from a cluster or from exports.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::{Key, Resource};
use admitd_core::store::Projection;
use admitd_quota::api::applied_gpu_quota::{APPLIED_QUOTAS, AppliedStatus};
use anyhow::{Context, Result};

use super::clusters::Access;
use crate::kube::Collection;
use crate::manifest::{self, Found};

/// An AppliedGPUQuota.
pub struct Applied(pub AppliedStatus);

impl Projection for Applied {
    const RESOURCE: Resource = APPLIED_QUOTAS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.status().map(Self)
    }
}

/// Those of `namespace`, or of all namespaces.
pub async fn read(access: &Access, namespace: Option<&str>) -> Result<Vec<(Key, AppliedStatus)>> {
    let mut all: Vec<Result<(Key, AppliedStatus)>> = Vec::new();
    let parse = |text: &str| {
        let object = Object::parse(text)?;
        Ok((Key::new(&object.meta.namespace, &object.meta.name), object.status()?))
    };
    match access {
        Access::Live(cluster) => {
            let collection = Collection::of(&APPLIED_QUOTAS).within(namespace.unwrap_or_default());
            let listed = cluster.list(&collection, |text| all.push(parse(text))).await;
            listed.with_context(|| match namespace {
                Some(namespace) => format!("cannot list {APPLIED_QUOTAS} in {namespace}"),
                None => format!("cannot list {APPLIED_QUOTAS} (with a tenant's rights, pass -n)"),
            })?;
        }
        Access::Files(paths) => manifest::read_exports(paths, &mut |found| match found {
            Found::Manifest(document) if document.value["kind"] == APPLIED_QUOTAS.kind => {
                all.push(parse(&document.value.to_string()))
            }
            Found::Fault(fault) => all.push(Err(fault.into())),
            _ => {}
        }),
    }
    let mut all = all.into_iter().collect::<Result<Vec<_>>>()?;
    all.retain(|(key, _)| namespace.is_none_or(|namespace| key.namespace == namespace));
    Ok(all)
}
