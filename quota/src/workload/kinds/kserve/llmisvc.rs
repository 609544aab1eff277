//! The charge of an LLMInferenceService.

use admitd_core::apis::kserve::{BaseRef, LLM_CONFIGS, LLMS, STOP};
use admitd_core::apis::platform::Platform;
use admitd_core::k8s::names::is_dns_subdomain;
use admitd_core::k8s::object::{DecodeError, Labels, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Source, Undecided, size};
use serde::Deserialize;

use super::common::{self, ServiceMeta};
use crate::amount::count;
use crate::priority::Priority;
use crate::requests::hardware::Hardware;
use crate::requests::pod_spec::PodSpec;
use crate::workload::about::About;
use crate::workload::demand::{Assessment, ReplicaField, Scaling};
use crate::workload::kind::{Assessor, Reference, Rollout, UNNAMED, Upgrade, Workload, WorkloadKind};
use crate::workload::switch::Switch;

/// The start of every preset's name, after the installation's prefix.
const PRESET: &str = "config-llm-";

const SINGLE_NODE: &str = "template";
const DATA_PARALLEL: &str = "worker-data-parallel";
const PIPELINE_PARALLEL: &str = "worker-pipeline-parallel";
const PREFILL: &str = "prefill-";
const DECODE: &str = "decode-";

/// KServe also has presets for routers and tracing.
fn bears_on_charge(preset: &str) -> bool {
    let Some(rest) = preset.strip_prefix(PRESET) else {
        return false;
    };
    let shape = rest.strip_prefix(PREFILL).or(rest.strip_prefix(DECODE)).unwrap_or(rest);
    [SINGLE_NODE, DATA_PARALLEL, PIPELINE_PARALLEL].contains(&shape)
}

pub fn kind() -> WorkloadKind {
    let config = Reference {
        may_be_implied: |name| name.contains(PRESET),
        ..Reference::to::<LlmConfig>()
    };
    let mut kind = WorkloadKind::new::<LlmService>(Source::of::<LlmService>(), Priority::label_path());
    kind.references = vec![config];
    kind.operator_settings = vec![Source::of::<Platform>()];
    kind.switch = Some(Switch::Annotation(STOP));
    kind.shared_namespace = common::shared_namespace;
    kind.owns = &["deployments.apps", "leaderworkersets.leaderworkerset.x-k8s.io"];
    kind
}

/// An LLMInferenceService.
#[derive(Debug, PartialEq, Eq)]
pub struct LlmService {
    meta: ServiceMeta,
    spec: Spec,
    /// The configs that KServe has tied it to, by preset, so that an upgrade does not restart it.
    pinned_presets: Vec<(String, String)>,
}

/// An LLMInferenceServiceConfig.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct LlmConfig(Spec);

/// `spec`, or `spec.prefill`, which has the same fields.
#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    base_refs: Vec<BaseRef>,
    replicas: Option<i64>,
    scaling: Autoscaling,
    parallelism: Parallelism,
    template: Option<PodSpec>,
    worker: Option<PodSpec>,
    prefill: Option<Box<Spec>>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Autoscaling {
    max_replicas: Option<i64>,
}

#[derive(Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parallelism {
    data: Option<i64>,
    data_local: Option<i64>,
    pipeline: Option<i64>,
}

/// Specs laid over each other, the last on top.
struct Overlay<'a>(Vec<&'a Spec>);

impl Overlay<'_> {
    fn prefill(&self) -> Option<Self> {
        let layers: Vec<&Spec> = self.0.iter().filter_map(|layer| layer.prefill.as_deref()).collect();
        (!layers.is_empty()).then_some(Self(layers))
    }

    fn number(&self, field: fn(&Spec) -> Option<i64>) -> Option<u64> {
        self.0.iter().rev().find_map(|layer| field(layer)).map(count)
    }

    fn pod(&self, field: fn(&Spec) -> Option<&PodSpec>) -> Option<PodSpec> {
        let mut layers = self.0.iter().filter_map(|layer| field(layer));
        let mut pod = layers.next()?.clone();
        for later in layers {
            pod.overlay(later);
        }
        Some(pod)
    }

    fn replicas(&self) -> Option<u64> {
        let fixed = self.number(|spec| spec.replicas);
        fixed.max(self.number(|spec| spec.scaling.max_replicas))
    }

    /// The Pods of one replica, if its data is parallel.
    fn data_parallel_size(&self) -> Option<u64> {
        let data = self.number(|spec| spec.parallelism.data);
        let data_local = self.number(|spec| spec.parallelism.data_local);
        data.or(data_local)?;
        Some(data.unwrap_or(1) / data_local.unwrap_or(1).max(1))
    }

    fn pipeline_size(&self) -> Option<u64> {
        self.number(|spec| spec.parallelism.pipeline)
    }

    /// The end of the name of the preset that KServe lays under it.
    fn shape(&self) -> Option<&'static str> {
        if self.0.iter().all(|layer| layer.worker.is_none()) {
            Some(SINGLE_NODE)
        } else if self.data_parallel_size().is_some() {
            Some(DATA_PARALLEL)
        } else {
            self.pipeline_size().map(|_| PIPELINE_PARALLEL)
        }
    }

    fn presets(&self) -> Vec<String> {
        let shapes = match self.prefill() {
            Some(prefill) => vec![(PREFILL, prefill.shape()), (DECODE, self.shape())],
            None => vec![("", self.shape())],
        };
        shapes
            .into_iter()
            .filter_map(|(role, shape)| Some(format!("{PRESET}{role}{}", shape?)))
            .collect()
    }

    fn scaling(&self, hardware: Hardware) -> Scaling {
        let leader = self.pod(|spec| spec.template.as_ref()).map(|pod| pod.charge(hardware));
        let worker = self.pod(|spec| spec.worker.as_ref()).map(|pod| pod.charge(hardware));
        let size = self.data_parallel_size().or(self.pipeline_size()).unwrap_or(1);
        let group = match worker {
            Some(worker) => worker.times(size.saturating_sub(1)) + leader.unwrap_or(worker),
            None => leader.unwrap_or_default(),
        };
        let max_replicas = self.number(|spec| spec.scaling.max_replicas);
        let replicas = self
            .number(|spec| spec.replicas)
            .unwrap_or(max_replicas.is_none().into());
        Scaling::new(
            group,
            ("replicas", replicas),
            ("maxReplicas", max_replicas.unwrap_or(0)),
        )
    }
}

impl Projection for LlmConfig {
    const RESOURCE: Resource = LLM_CONFIGS;

    fn size(&self) -> usize {
        size::size_of(self)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for LlmService {
    const RESOURCE: Resource = LLMS;

    /// The size counts only what admission sees, so that no other write can make an admitted service unreadable, and so
    /// free.
    fn size(&self) -> usize {
        size::size_of(&self.spec)
    }

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Status {
            annotations: Labels,
        }

        let status: Status = object.status().unwrap_or_default();
        let pinned = status.annotations.into_iter().filter_map(|(key, name)| {
            let preset = key.strip_prefix("serving.kserve.io/")?;
            (bears_on_charge(preset) && is_dns_subdomain(&name)).then(|| (preset.to_owned(), name))
        });
        Ok(Self {
            meta: ServiceMeta::of(&object.meta),
            spec: object.spec()?,
            pinned_presets: pinned.collect(),
        })
    }

    fn index_terms(&self) -> Vec<&str> {
        let bases = self.spec.base_refs.iter().map(|base| base.name.as_str());
        let pinned = self.pinned_presets.iter().map(|(_, name)| name.as_str());
        bases.chain(pinned).chain([UNNAMED]).collect()
    }
}

impl LlmService {
    fn name_of_preset(&self, preset: &str, hardware: Hardware) -> String {
        match self.pinned_presets.iter().find(|(pinned, _)| pinned == preset) {
            Some((_, name)) => name.clone(),
            None => format!("{}{preset}", hardware.settings.kserve_preset_prefix),
        }
    }
}

/// The config of this name in the service's namespace, else in KServe's.
fn config<'a>(name: &str, assessor: Assessor<'a>) -> Result<Option<&'a Spec>, Undecided> {
    let Assessor {
        namespace,
        hardware,
        read,
    } = assessor;
    let found = match read.get::<LlmConfig>(namespace, name)? {
        None => read.get::<LlmConfig>(common::namespace(hardware.settings, read)?, name)?,
        local => local,
    };
    Ok(found.map(|config| &config.0))
}

/// The parts of a service that run, with its configs and presets laid under them.
#[derive(Default)]
struct Resolved<'a> {
    main: Option<Overlay<'a>>,
    prefill: Option<Overlay<'a>>,
    missing_config: Option<&'a str>,
}

impl LlmService {
    fn resolve<'a>(&'a self, assessor: Assessor<'a>) -> Result<Resolved<'a>, Undecided> {
        let mut resolved = Resolved::default();
        let mut own = Overlay(Vec::new());
        for BaseRef { name } in &self.spec.base_refs {
            match config(name, assessor)? {
                Some(base) => own.0.push(base),
                None => resolved.missing_config = Some(name),
            }
        }
        own.0.push(&self.spec);
        if self.meta.stopped {
            return Ok(resolved);
        }

        let mut whole = Overlay(Vec::new());
        for preset in own.presets() {
            let name = self.name_of_preset(&preset, assessor.hardware);
            whole.0.extend(config(&name, assessor)?);
        }
        whole.0.extend(own.0);
        resolved.prefill = whole.prefill();
        resolved.main = Some(whole);
        Ok(resolved)
    }
}

impl Workload for LlmService {
    fn about(&self) -> Option<&About> {
        Some(&self.meta.about)
    }

    fn declare(&self, assessor: Assessor) -> Result<Assessment, Undecided> {
        let resolved = self.resolve(assessor)?;
        let mut assessment = Assessment::from(self.meta.idle_demand());
        let missing = |name| format!("LLMInferenceServiceConfig {}", Quoted(name));
        assessment.stalled_on = resolved.missing_config.map(missing);
        for (path, part) in [
            ("spec.replicas", resolved.main),
            ("spec.prefill.replicas", resolved.prefill),
        ] {
            let Some(part) = part else { continue };
            assessment.demand.starts_whole |= part.0.iter().any(|layer| layer.worker.is_some());
            assessment.add_part(part.scaling(assessor.hardware));
            assessment.replica_fields.push(ReplicaField {
                path,
                replicas: part.replicas(),
            });
        }
        Ok(assessment)
    }

    fn rollouts(&self, assessor: Assessor) -> Result<Vec<Rollout>, Undecided> {
        let resolved = self.resolve(assessor)?;
        let mut rollouts = Vec::new();
        for (key, part) in [(None, resolved.main), (Some("prefill"), resolved.prefill)] {
            // With workers it is a LeaderWorkerSet, which takes a group down first.
            let Some(part) = part.filter(|part| part.shape() == Some(SINGLE_NODE)) else {
                continue;
            };
            let Scaling { each, replicas, .. } = part.scaling(assessor.hardware);
            rollouts.push(Rollout {
                part: key,
                strategy: "rolloutStrategy",
                upgrade: Upgrade::Deployment,
                pod: each,
                replicas,
            });
        }
        Ok(rollouts)
    }
}
