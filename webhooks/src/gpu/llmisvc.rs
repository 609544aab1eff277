//! The charge of an LLMInferenceService.

use serde::Deserialize;

use super::pod::Pod;
use super::{Charge, Demand, Kind, Marks, Tariff, Workload, count};
use crate::kserve::{BaseRef, LLM_CONFIGS, LLMS, llm_layers};
use crate::object::{DecodeError, Object};
use crate::resource::Resource;
use crate::store::{Projection, Reader, Undecided};

/// An LLMInferenceService.
#[derive(Debug, PartialEq, Eq)]
pub struct LlmService {
    marks: Marks,
    spec: Spec,
}

/// An LLMInferenceServiceConfig.
#[derive(Debug, PartialEq, Eq)]
pub struct LlmConfig(Spec);

/// `spec`, or `spec.prefill`, which has the same fields.
#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    base_refs: Vec<BaseRef>,
    replicas: Option<i64>,
    scaling: Scaling,
    parallelism: Parallelism,
    template: Option<Pod>,
    worker: Option<Pod>,
    prefill: Option<Box<Spec>>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scaling {
    max_replicas: Option<i64>,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parallelism {
    data: Option<i64>,
    data_local: Option<i64>,
    pipeline: Option<i64>,
}

/// The charge of `layers` laid over each other, the last on top.
fn charge(layers: &[&Spec], tariff: &Tariff) -> Charge {
    let number = |of: fn(&Spec) -> Option<i64>| layers.iter().rev().find_map(|layer| of(layer)).map(count);
    let pod = |of: fn(&Spec) -> Option<&Pod>| {
        let mut given = layers.iter().filter_map(|layer| of(layer));
        let mut merged = given.next()?.clone();
        given.for_each(|later| merged.overlay(later));
        Some(merged.charge(tariff))
    };
    let size = match (number(|s| s.parallelism.data), number(|s| s.parallelism.data_local)) {
        (None, None) => number(|s| s.parallelism.pipeline).unwrap_or(1),
        (data, local) => data.unwrap_or(1) / local.unwrap_or(1).max(1),
    };
    let group = match (pod(|s| s.template.as_ref()), pod(|s| s.worker.as_ref())) {
        (leader, Some(worker)) => leader.unwrap_or(worker) + worker.times(size.saturating_sub(1)),
        (leader, None) => leader.unwrap_or_default(),
    };
    group.times(number(|s| s.replicas).max(number(|s| s.scaling.max_replicas)).unwrap_or(1))
}

impl Projection for LlmConfig {
    const RESOURCE: Resource = LLM_CONFIGS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for LlmService {
    const RESOURCE: Resource = LLMS;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        Ok(Self { marks: Marks::of(&object.meta), spec: object.spec()? })
    }

    fn index_terms(&self) -> Vec<&str> {
        self.spec.base_refs.iter().map(|base| base.name.as_str()).collect()
    }
}

impl Workload for LlmService {
    const KIND: Kind = Kind::Llm;

    fn demand(&self, namespace: &str, tariff: &Tariff, read: Reader) -> Result<Demand, Undecided> {
        if self.marks.stopped {
            return Ok(self.marks.demand(Charge::default()));
        }
        let config = |namespace: &str, name: &str| read.get::<LlmConfig>(namespace, name).map(|found| Some(&found?.0));
        let layers = llm_layers(&self.spec, &self.spec.base_refs, [namespace, &tariff.kserve_namespace], config)?;
        let prefill: Vec<&Spec> = layers.iter().filter_map(|layer| layer.prefill.as_deref()).collect();
        Ok(self.marks.demand(charge(&layers, tariff) + charge(&prefill, tariff)))
    }
}
