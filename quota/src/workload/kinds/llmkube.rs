//! LLMKube's InferenceServices and Models.

use admitd_core::k8s::object::{DecodeError, Object, Unread};
use admitd_core::k8s::quantity::Quantity;
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Source, Undecided, size};
use serde::Deserialize;

use crate::amount::{Amount, GIB, count};
use crate::priority::Priority;
use crate::requests::hardware::{Device, Hardware};
use crate::requests::node_affinity::{Affinity, NodeSelector, Placement};
use crate::requests::resource_names::{MIG_PREFIX, USUAL_RESOURCE, gib_before_gb};
use crate::workload::about::About;
use crate::workload::demand::{Assessment, Demand, Queueing, Scaling};
use crate::workload::kind::{Assessor, Reference, Workload, WorkloadKind};
use crate::workload::preemptible::Marks;
use crate::workload::switch::Switch;

const fn resource(plural: &'static str, kind: &'static str) -> Resource {
    Resource::custom("inference.llmkube.dev", plural, kind, &["v1alpha1"])
}

pub fn kind() -> WorkloadKind {
    let model = Reference {
        path: "spec.hardware.gpu",
        is_prerequisite: true,
        ..Reference::to::<Model>()
    };
    let mut kind = WorkloadKind::new::<Service>(Source::of::<Service>(), "spec.priority");
    kind.references = vec![model];
    kind.has_scale = true;
    kind.switch = Some(Switch::Suspend("suspend"));
    kind.owns = &["deployments.apps"];
    kind
}

/// How a service takes its GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SharingMode {
    /// Whole devices.
    #[default]
    #[serde(alias = "")]
    Exclusive,
    /// MIG slices.
    Partitioned,
    /// Seats on devices that others use too.
    Shared,
}

/// `spec.resources.gpuSharing`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Sharing {
    /// The mode.
    pub mode: SharingMode,
    /// The MIG profile, when partitioned.
    pub profile: String,
    #[serde(rename = "memoryLimitGiB")]
    memory_limit_gib: i64,
}

impl Sharing {
    /// The GiB of the profile, if it has the form `<N>g.<M>gb`.
    pub fn profile_gib(&self) -> Option<u64> {
        let profile = self.profile.trim();
        let (slices, gib) = profile.strip_suffix("gb")?.split_once("g.")?;
        let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        (is_number(slices) && is_number(gib)).then(|| gib_before_gb(profile))
    }
}

/// An LLMKube InferenceService.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    /// The name of its Model.
    pub model: Box<str>,
    /// How it takes its GPUs.
    pub sharing: Sharing,
    /// `spec.replicas`.
    pub replicas: u64,
    max_replicas: u64,
    gpus: u64,
    suspended: bool,
    priority: Priority,
    queued: Option<Queueing>,
    marks: Marks,
    about: About,
    node_selector: NodeSelector,
    affinity: Affinity,
}

impl Service {
    /// The GPUs of one replica. The Model's count wins over the service's own.
    pub fn gpus_per_replica(&self, model: Option<&Model>) -> u64 {
        model
            .map(|model| count(model.count))
            .filter(|&gpus| gpus > 0)
            .unwrap_or(self.gpus)
    }

    fn charge_of_replica(&self, model: Option<&Model>, hardware: Hardware) -> Amount {
        let placed = hardware.on(hardware.eligible(&Placement::new(&self.node_selector, &self.affinity)));
        let device = Device::Resource(model.map_or(USUAL_RESOURCE, Model::resource));
        let gpus = self.gpus_per_replica(model);
        match (self.sharing.mode, count(self.sharing.memory_limit_gib)) {
            (SharingMode::Exclusive, _) => placed.whole(device, gpus),
            (SharingMode::Partitioned, _) => {
                let profile = self.sharing.profile.trim();
                placed.slices(Device::Resource(&format!("{MIG_PREFIX}{profile}")), profile, gpus)
            }
            (SharingMode::Shared, 0) => placed.sized(device, gpus, model.and_then(Model::memory_bytes).unwrap_or(0)),
            (SharingMode::Shared, gib) => placed.sized(device, gpus, gib.saturating_mul(GIB)),
        }
    }
}

impl Projection for Service {
    const RESOURCE: Resource = resource("inferenceservices", "InferenceService");

    /// The size counts only what admission sees, so that no other write can make an admitted service unreadable, and so
    /// free.
    fn size(&self) -> usize {
        self.model.len() + self.sharing.profile.len()
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            model_ref: String,
            replicas: Option<i64>,
            autoscaling: Autoscaling,
            resources: Resources,
            suspend: bool,
            priority: String,
            node_selector: NodeSelector,
            affinity: Affinity,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Autoscaling {
            max_replicas: i64,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Resources {
            gpu: i64,
            gpu_sharing: Sharing,
        }

        let spec: Spec = object.spec()?;
        Ok(Self {
            model: spec.model_ref.into(),
            sharing: spec.resources.gpu_sharing,
            replicas: spec.replicas.map_or(1, count),
            max_replicas: count(spec.autoscaling.max_replicas),
            gpus: count(spec.resources.gpu),
            suspended: spec.suspend,
            priority: Priority::named(&spec.priority).unwrap_or_default(),
            queued: Queueing::Gates.if_labelled(&object.meta),
            marks: Marks::of(&object.meta),
            about: About::of(&object.meta, None),
            node_selector: spec.node_selector,
            affinity: spec.affinity,
        })
    }

    fn index_terms(&self) -> Vec<&str> {
        vec![&self.model]
    }
}

impl Workload for Service {
    fn about(&self) -> Option<&About> {
        Some(&self.about)
    }

    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let model = assessor.read.get::<Model>(assessor.namespace, &self.model)?;
        let mut assessment = Assessment::from(Demand {
            priority: self.priority,
            queued: self.queued,
            marks: self.marks,
            shared: self.sharing.mode == SharingMode::Shared,
            ..Demand::default()
        });
        if !self.suspended {
            let each = self.charge_of_replica(model, assessor.hardware);
            assessment.add_part(Scaling::new(
                each,
                ("replicas", self.replicas),
                ("maxReplicas", self.max_replicas),
            ));
        }
        assessment.stalled_on = model.is_none().then(|| format!("Model {}", Quoted(&self.model)));
        Ok(assessment)
    }

    fn scaled_to(&self, replicas: u64) -> Option<Box<dyn Workload>> {
        Some(Box::new(Self {
            replicas,
            ..self.clone()
        }))
    }
}

/// A Model's `spec.hardware.gpu`.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[derive(Hash)]
pub struct Model {
    count: i64,
    memory: Option<Quantity>,
    vendor: String,
    /// The extended resource to request in place of the vendor's usual one.
    pub resource_name: String,
    /// The service's DRA claims.
    pub resource_claims: Vec<Unread>,
}

impl Model {
    /// The maker of its GPUs.
    pub fn vendor(&self) -> &str {
        if self.vendor.is_empty() { "nvidia" } else { &self.vendor }
    }

    /// The container resource that its Pods ask for.
    fn resource(&self) -> &str {
        match (self.resource_name.as_str(), self.vendor()) {
            ("", "amd") => "amd.com/gpu",
            ("", "intel") => "gpu.intel.com/i915",
            ("", _) => USUAL_RESOURCE,
            (name, _) => name,
        }
    }

    fn memory_bytes(&self) -> Option<u64> {
        self.memory.as_ref().map(Quantity::ceiling)
    }
}

impl Projection for Model {
    const RESOURCE: Resource = resource("models", "Model");

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            hardware: ModelHardware,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct ModelHardware {
            gpu: Model,
        }

        Ok(object.spec::<Spec>()?.hardware.gpu)
    }
}
