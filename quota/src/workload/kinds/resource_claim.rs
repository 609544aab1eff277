//! DRA's ResourceClaims and their templates.

use std::any::Any;
use std::sync::Arc;

use admitd_core::k8s::core::{CLAIM_TEMPLATES, CLAIMS};
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Data, Projection, Projector, Source, Undecided, size};
use serde::Deserialize;

use crate::amount::{Amount, count};
use crate::priority::Priority;
use crate::requests::model::{Device, Eligible};
use crate::requests::placed::Placed;
use crate::requests::settings::GpuSettings;
use crate::workload::demand::{Assessment, Demand};
use crate::workload::kind::{Assessor, POD_KIND, Reference, Role, Workload, WorkloadKind};
use crate::workload::owner_reference::{Owner, OwnerKind};

/// The annotation on the claim that the scheduler makes for a Pod's resource requests.
pub const BACKS_REQUESTS: &str = "resource.kubernetes.io/extended-resource-claim";
/// The most devices that a claim can be allocated.
pub(crate) const MAX_DEVICES: u64 = 32;

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Spec {
    devices: Devices,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
struct Devices {
    requests: Vec<Request>,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    exactly: Option<Exactly>,
    first_available: Vec<Exactly>,
}

#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Exactly {
    device_class_name: String,
    allocation_mode: String,
    count: Option<i64>,
    admin_access: bool,
}

impl Exactly {
    fn takes_all(&self) -> bool {
        self.allocation_mode == "All"
    }

    fn gpus(&self, gpu_settings: &GpuSettings) -> u64 {
        if self.admin_access || !gpu_settings.is_gpu_class(&self.device_class_name) {
            0
        } else if self.takes_all() {
            MAX_DEVICES
        } else {
            // The API server defaults a 0 too.
            self.count.map_or(1, count).max(1)
        }
    }
}

impl Request {
    fn alternatives(&self) -> impl Iterator<Item = &Exactly> {
        self.exactly.iter().chain(&self.first_available)
    }

    /// The largest of the request's alternatives, by each measure.
    fn charge(&self, placed: Placed) -> Amount {
        let charge = |one: &Exactly| placed.whole(Device::Class(&one.device_class_name), one.gpus(placed.gpu_settings));
        let charges = self.alternatives().map(charge);
        charges.fold(Amount::default(), |most, one| most.at_least(one))
    }
}

impl Spec {
    fn charge(&self, placed: Placed) -> Amount {
        self.devices.requests.iter().map(|request| request.charge(placed)).sum()
    }

    fn takes_all(&self, gpu_settings: &GpuSettings) -> bool {
        let mut alternatives = self.devices.requests.iter().flat_map(Request::alternatives);
        alternatives.any(|one| one.takes_all() && one.gpus(gpu_settings) > 0)
    }
}

/// A ResourceClaimTemplate.
#[derive(Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct ResourceClaimTemplate {
    spec: Spec,
}

impl ResourceClaimTemplate {
    pub fn reference() -> Reference {
        Reference {
            path: "spec.spec.devices",
            ..Reference::to::<Self>()
        }
    }

    /// The GPUs that the templates of these names give one Pod. A missing template gives none.
    pub fn charge_of(names: &[Box<str>], eligible: Eligible, assessor: Assessor) -> Result<Amount, Undecided> {
        let mut charge = Amount::default();
        for name in names {
            if let Some(template) = assessor.read.get::<Self>(assessor.namespace, name)? {
                charge += template.spec.charge(assessor.gpu_settings.on(eligible));
            }
        }
        Ok(charge)
    }

    pub fn takes_all(&self, gpu_settings: &GpuSettings) -> bool {
        self.spec.takes_all(gpu_settings)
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

/// A ResourceClaim for GPUs.
#[derive(Debug, PartialEq)]
pub struct ResourceClaim {
    spec: Spec,
    /// The Pod that owns the claim. No other kind counts as its owner.
    pub owner: Option<Arc<Owner>>,
    /// Whether the claim stands for its owner's resource requests, and not for one of its templates.
    pub backs_requests: bool,
    priority: Priority,
}

impl ResourceClaim {
    pub fn charge(&self, placed: Placed) -> Amount {
        self.spec.charge(placed)
    }

    pub fn takes_all(&self, gpu_settings: &GpuSettings) -> bool {
        self.spec.takes_all(gpu_settings)
    }

    /// Whether its owner's charge may not cover another Pod that uses it: the owner's requests may be met by a
    /// device plugin, and the other Pod may run on a model that the owner rules out.
    pub fn charges_borrowers(&self, gpu_settings: &GpuSettings) -> bool {
        self.backs_requests || (self.owner.is_some() && !gpu_settings.models.is_empty())
    }
}

impl Workload for ResourceClaim {
    fn assess(&self, _: Assessor) -> Result<Assessment, Undecided> {
        let demand = Demand {
            priority: self.priority,
            ..Demand::default()
        };
        Ok(demand.into())
    }

    fn owner(&self) -> Option<&Arc<Owner>> {
        self.owner.as_ref()
    }
}

struct ClaimProjector {
    gpu_settings: GpuSettings,
    owner_kinds: Vec<OwnerKind>,
}

impl Projector for ClaimProjector {
    fn project(&self, object: &Object) -> Result<Option<Data>, DecodeError> {
        size::check_spec(object)?;
        let spec: Spec = object.spec()?;
        if spec.charge(self.gpu_settings.on(Eligible::ALL)).gpus() == 0 {
            return Ok(None);
        }
        let owner = Owner::of(&object.meta, &self.owner_kinds);
        Ok(Some(Box::new(ResourceClaim {
            spec,
            backs_requests: owner.is_some() && object.meta.annotations.contains_key(BACKS_REQUESTS),
            owner,
            priority: Priority::labelled(&object.meta).unwrap_or_default(),
        })))
    }

    fn index_terms<'a>(&self, data: &'a dyn Any) -> Vec<&'a str> {
        let owner = data.downcast_ref::<ResourceClaim>().and_then(Workload::owner);
        owner.map(|owner| &*owner.id.name).into_iter().collect()
    }
}

pub fn kind(gpu_settings: &GpuSettings, owner_kinds: &[OwnerKind]) -> WorkloadKind {
    let projector = ClaimProjector {
        gpu_settings: gpu_settings.clone(),
        owner_kinds: owner_kinds
            .iter()
            .filter(|kind| kind.name == POD_KIND)
            .cloned()
            .collect(),
    };
    let source = Source::sparse(&CLAIMS, Box::leak(Box::new(projector)));
    let mut kind = WorkloadKind::new::<ResourceClaim>(source, Priority::label_path());
    kind.role = Role::ResourceClaim;
    kind
}
