//! How an AppliedGPUQuota is named, and the little that is kept of a stored one.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::Projection;
use admitd_quota::api::applied_gpu_quota::{APPLIED_QUOTAS, AppliedStatus, QuotaReference};

const MAX_NAME: usize = 253;

/// A ClusterGPUQuota's own name, or a GPUQuota's `<namespace>.<name>`.
pub(super) fn name_for(quota: &QuotaReference) -> String {
    let QuotaReference { namespace, name, .. } = quota;
    if namespace.is_empty() {
        name.clone()
    } else if namespace.len() + name.len() < MAX_NAME {
        format!("{namespace}.{name}")
    } else {
        format!("{namespace}.{:x}", md5::compute(name))
    }
}

#[derive(PartialEq, Eq)]
pub(super) struct Digests {
    whole: u64,
    /// A hash of the fields that neither other namespaces' workloads nor time change.
    pub own: u64,
}

impl Digests {
    pub fn of(status: &AppliedStatus) -> Self {
        Self {
            whole: digest(status),
            own: digest((
                &status.limits,
                &status.workloads,
                &status.waiting,
                &status.schedule,
                &status.contact,
                status.mode,
                status.budget,
            )),
        }
    }
}

fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl Projection for Digests {
    const RESOURCE: Resource = APPLIED_QUOTAS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self::of(&object.status()?))
    }
}
