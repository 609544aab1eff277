//! How a charge that does not fit comes about, and what would fit in its place.

use admitd_core::k8s::text::counted;

use super::Judge;
use crate::admit::projected::ProjectedUsage;
use crate::amount::{Amount, Measure};
use crate::requests::model::GpuModel;
use crate::requests::node_affinity::NodeSelector;
use crate::tree::available::largest_fitting;
use crate::tree::sums::Sum;
use crate::workload::demand::Scaling;

impl Judge<'_> {
    /// Whether the quotas that have a say have room if the change asks for `instead` in place of `asked`.
    fn would_fit(&self, asked: &Amount, instead: &Amount) -> bool {
        let only_warnings = self.has_room();
        let has_room_in = |projected: &ProjectedUsage| {
            let after = projected.step.after.beyond(asked) + instead;
            let mut quotas = self.quotas.iter().filter(|quota| quota.enforces() || only_warnings);
            quotas.all(|quota| projected.overruns(quota, &after).is_empty())
        };
        self.sums_with_a_say().all(has_room_in)
    }

    /// A sentence on what would fit, if the writer can change anything to that end.
    pub(super) fn advice(&self, measure: &Measure) -> Option<String> {
        if self.proposal.change.takes_all_devices(self.proposal.usage.hardware()) {
            return Some("allocationMode All counts as the most that a claim can hold, so give a count.".into());
        }
        if self.proposal.is_preemptible() {
            return None;
        }
        let other_model = (*measure != Measure::Gpus).then(|| self.suggest_model()).flatten();
        let ways: Vec<String> = self.suggest_replicas().into_iter().chain(other_model).collect();
        (!ways.is_empty()).then(|| format!("It would fit {}.", ways.join(", or ")))
    }

    /// The field that multiplies the written workload's charge, if it is above 1.
    fn scaling(&self) -> Option<&Scaling> {
        let [workload] = self.proposal.affected else {
            return None;
        };
        workload
            .new
            .scaling
            .as_ref()
            .filter(|scaling| scaling.replicas > 1 && workload.rise.is_none() && self.proposal.change.writes(workload))
    }

    /// ` (2 GPUs × maxReplicas 5)`, where the GPUs are not simply the replicas.
    pub(super) fn explain_replicas(&self) -> Option<String> {
        let Scaling {
            field, replicas, each, ..
        } = self
            .scaling()
            .filter(|scaling| scaling.each.gpus() > 1 || scaling.field != "replicas")?;
        Some(format!(" ({} × {field} {replicas})", counted(each.gpus(), "GPU")))
    }

    /// `with maxReplicas: 4`.
    fn suggest_replicas(&self) -> Option<String> {
        let scaling = self.scaling()?;
        let asked = scaling.charge();
        let fits = |replicas| Ok::<_, std::convert::Infallible>(self.would_fit(&asked, &scaling.each.times(replicas)));
        let Ok(most) = largest_fitting(0, scaling.replicas, fits);
        (most >= scaling.fewest.max(1) && most < scaling.replicas).then(|| format!("with {}: {most}", scaling.field))
    }

    /// A `nodeSelector` that rules out the models that have no room.
    fn suggest_model(&self) -> Option<String> {
        let [workload] = self.proposal.affected else {
            return None;
        };
        let asked = workload
            .rise
            .as_ref()
            .map_or(&workload.new.demand.charge, |rise| &rise.after[Sum::Used]);
        let gpu_settings = &self.proposal.usage.counted().gpu_settings;
        let candidates: Vec<&GpuModel> = asked
            .models()
            .filter_map(|(name, _)| gpu_settings.model(name))
            .collect();
        let pinned_to = |model: &GpuModel| {
            let selector = NodeSelector::from(model.node_labels.clone());
            let mut amount = Amount::default();
            let mut size = 0;
            for left in candidates.iter().filter(|other| selector.allows(&other.node_labels)) {
                let measure = Measure::Model(left.name.clone());
                amount += Amount::of_exactly(&measure, asked.exactly(&measure));
                size = size.max(gpu_settings.memory_of(left));
            }
            // A slice or a share keeps its own size.
            let bytes = asked.bytes().min(size.saturating_mul(asked.gpus()));
            amount + Amount::of(&Measure::Gpus, asked.gpus()) + Amount::of(&Measure::Memory, bytes)
        };
        let mut labelled = candidates.iter().filter(|model| !model.node_labels.is_empty());
        let model = labelled.find(|model| self.would_fit(asked, &pinned_to(model)))?;
        let selector = serde_json::json!(model.node_labels);
        Some(format!("on {} with nodeSelector: {selector}", model.name))
    }
}
