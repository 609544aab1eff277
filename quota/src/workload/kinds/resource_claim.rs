//! DRA's ResourceClaims and their templates.
//!
//! A claim's requests are the tenant's to write, and serve only for the early answer at apply. Its devices count as
//! running from the allocation, which only the scheduler can write.

mod allocation;
mod requests;

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::core::{CLAIM_TEMPLATES, CLAIMS, PODS};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Data, Projection, Projector, Source, Undecided, size};
use serde::Deserialize;

pub use self::allocation::Allocation;
use self::allocation::Status;
pub use self::requests::DeviceRequests;
use crate::amount::Amount;
use crate::priority::Priority;
use crate::requests::hardware::Placed;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::{Assessor, Reference, Role, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};

/// The annotation on the claim that the scheduler makes for a Pod's resource requests.
const BACKS_REQUESTS: &str = "resource.kubernetes.io/extended-resource-claim";
/// The finalizer that keeps a claim while it is allocated.
pub const PROTECTION: &str = "resource.kubernetes.io/delete-protection";

/// A ResourceClaimTemplate.
#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct ResourceClaimTemplate {
    pub spec: DeviceRequests,
}

impl ResourceClaimTemplate {
    pub fn reference() -> Reference {
        Reference {
            path: "spec.spec.devices",
            ..Reference::to::<Self>()
        }
    }

    /// The GPUs that the templates of these names give one Pod. A missing template gives none.
    pub fn charge_of(names: &[Box<str>], placed: Placed, assessor: Assessor) -> Result<Amount, Undecided> {
        let mut charge = Amount::default();
        for name in names {
            if let Some(template) = assessor.read.get::<Self>(assessor.namespace, name)? {
                charge += template.spec.charge(placed);
            }
        }
        Ok(charge)
    }

    /// The first of `names` that no template has.
    pub fn first_missing(names: &[Box<str>], assessor: Assessor) -> Option<String> {
        let is_missing = |name: &&str| matches!(assessor.read.get::<Self>(assessor.namespace, name), Ok(None));
        let name = names.iter().map(AsRef::as_ref).find(is_missing)?;
        Some(format!("ResourceClaimTemplate {}", Quoted(name)))
    }
}

impl Projection for ResourceClaimTemplate {
    const RESOURCE: Resource = CLAIM_TEMPLATES;

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }
}

/// A ResourceClaim for any kind of device. The DeviceClasses decide whether those are GPUs.
#[derive(Debug, PartialEq)]
pub struct ResourceClaim {
    pub name: Box<str>,
    pub requests: DeviceRequests,
    pub allocation: Option<Allocation>,
    /// The Pod that owns the claim. No other kind counts as its owner.
    pub owner: Option<Arc<Owner>>,
    /// Whether the claim says that it stands for its owner's resource requests. A tenant can write that too.
    pub says_it_backs_requests: bool,
    priority: Priority,
}

impl Workload for ResourceClaim {
    fn declare(&self, _: Assessor) -> Result<Assessment, Undecided> {
        Ok(Demand {
            priority: self.priority,
            ..Demand::default()
        }
        .into())
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    spec: DeviceRequests,
    status: Status,
}

struct ClaimProjector {
    pods: OwnerKind,
}

impl Projector for ClaimProjector {
    /// The API server bounds a claim's requests and devices. Its `config` may be large, and is passed over.
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        let Fields { spec, status } = object.pick()?;
        Ok(Some(Box::new(ResourceClaim {
            name: object.meta.name.as_str().into(),
            allocation: Allocation::of(status, &spec),
            requests: spec,
            owner: Owner::of(&object.meta, std::slice::from_ref(&self.pods)),
            says_it_backs_requests: object.meta.annotations.contains_key(BACKS_REQUESTS),
            priority: Priority::labelled(&object.meta).unwrap_or_default(),
        })))
    }

    /// The names of the claim's Pods, and of its Node.
    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let Some(claim) = data.downcast_ref::<ResourceClaim>() else {
            return Vec::new();
        };
        let mut terms: Vec<&str> = claim.owner.iter().map(|owner| &*owner.id.name).collect();
        if let Some(Allocation { pods, node, .. }) = &claim.allocation {
            terms.extend(pods.iter().map(|pod| &*pod.id.name).chain(node.as_deref()));
        }
        terms
    }
}

pub fn kind() -> WorkloadKind {
    let source = Source::sparse(
        &CLAIMS,
        Box::leak(Box::new(ClaimProjector {
            pods: OwnerKind::new(&PODS),
        })),
    );
    let mut kind = WorkloadKind::new::<ResourceClaim>(source, Priority::label_path());
    kind.role = Role::ResourceClaim;
    kind
}
