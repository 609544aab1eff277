//! Denials for lack of room.

use admitd_core::k8s::text::{counted, listed};

use super::{QuotaCheck, names};
use crate::admit::projected::{Overrun, ProjectedUsage};
use crate::amount::{Measure, in_gib};
use crate::tree::sums::Sum;

/// The number of other workloads that a denial names as using the quota.
const CONSUMERS_SHOWN: usize = 3;

impl QuotaCheck<'_> {
    pub(super) fn room(&mut self) {
        let judge = self.judge;
        let mut broken: Vec<(&ProjectedUsage, Overrun)> = Vec::new();
        for projected in [&judge.used].into_iter().chain(&judge.running) {
            for overrun in projected.overruns(self.quota, &projected.step.after) {
                if broken.iter().all(|(_, earlier)| earlier.measure != overrun.measure) {
                    broken.push((projected, overrun));
                }
            }
        }
        broken.sort_by_key(|(_, overrun)| overrun.measure);
        for (projected, overrun) in broken {
            let reason = match overrun.measure {
                Measure::Gpus => "gpu-count",
                Measure::Memory => "vram",
                Measure::Model(_) => "gpu-model",
            };
            let message = self.lack_of_room(projected, &overrun);
            self.deny(reason, self.path, message);
        }
    }

    fn lack_of_room(&self, projected: &ProjectedUsage, overrun: &Overrun) -> String {
        let proposal = &self.judge.proposal;
        let Overrun {
            measure,
            limit,
            surge,
            committed,
        } = *overrun;
        let quota = &self.quota.spec;
        let requested = projected.step.after.get(measure);
        let taken = projected.others(self.quota).get(measure);
        let verb = |number| if number == 1 { "is" } else { "are" };

        let mut message = format!(
            "{}, {taken} {}",
            self.request(projected.sum, measure, requested),
            verb(taken)
        );
        message += match (projected.sum, self.new_part()) {
            (Sum::Running, _) => " held by live Pods",
            (Sum::Used, Some(_)) => " used by others",
            (Sum::Used, None) => " used",
        };
        if let reserved @ 1.. = projected.reserved(self.quota).get(measure) {
            message += &format!(" ({reserved} reserved for writes in flight)");
        }
        if let for_others @ 1.. = committed.saturating_sub(taken).saturating_sub(requested) {
            message += &format!(", {for_others} more {} guaranteed to other quotas", verb(for_others));
            if projected.is_committed_twice(self.quota) {
                message += " or held twice, since two of its children cover this namespace";
            }
        }
        message += &format!(", {} of {quota} is {limit}", quota.field(measure));
        if surge > 0 {
            message += &format!(" with a surge of {surge}");
        }
        message += &self.consumers();
        message += &format!("; {}", proposal.change.remedy(proposal.usage.hardware()));

        let mut notes = Vec::new();
        if *measure == Measure::Memory {
            let [requested, taken, limit] = [requested, taken, limit].map(in_gib);
            notes.push(format!("that is {requested} GiB beside {taken} GiB, of {limit} GiB"));
        }
        notes.extend(self.judge.explain_replicas());
        if *measure != Measure::Gpus {
            notes.extend(self.judge.suggest_model());
        }
        if !notes.is_empty() {
            message += &format!(" ({})", notes.join("; "));
        }
        message
    }

    /// `chat needs 4 GPUs`.
    fn request(&self, sum: Sum, measure: &Measure, number: u64) -> String {
        let amount = match measure {
            Measure::Gpus => counted(number, "GPU"),
            Measure::Memory => format!("{number} bytes of VRAM"),
            Measure::Model(name) => format!("{} that may be {name}", counted(number, "GPU")),
        };
        match (self.new_part(), sum) {
            (None, _) => format!("{} {amount}", self.needs()),
            (Some(kind), Sum::Used) => format!("{} {amount} with this {kind}", self.needs()),
            (Some(kind), Sum::Running) => format!("this {kind} of {} needs {amount}", names(self.affected)),
        }
    }

    /// The kind of the written object, if it is a Pod or a ResourceClaim of another workload.
    fn new_part(&self) -> Option<&'static str> {
        let change = self.judge.proposal.change;
        let is_top_level = self.affected.iter().any(|workload| change.writes(workload));
        (change.kind.is_pod_or_claim() && !is_top_level).then_some(change.source.resource.kind)
    }

    /// Who else uses the quota. Other tenants' workloads are not for the requester to see.
    fn consumers(&self) -> String {
        let usage = self.judge.proposal.usage;
        let namespace = &self.judge.proposal.change.key.namespace;
        let mut largest = Vec::new();
        for (id, gpus) in usage
            .running_in(namespace)
            .into_iter()
            .flat_map(|running| running.largest())
        {
            let is_affected = self
                .affected
                .iter()
                .any(|workload| workload.kind == id.kind && *workload.name == *id.name);
            if let Some(kind) = usage.counted().kind(id.kind).filter(|_| !is_affected) {
                largest.push(format!("{} {} ({gpus})", kind.source.resource.kind, id.name));
            }
            if largest.len() == CONSUMERS_SHOWN {
                break;
            }
        }
        let total = usage.total_for(self.quota, namespace, Sum::Used);
        let elsewhere = total.beyond(usage.of_namespace(namespace, Sum::Used));

        let mut text = String::new();
        if !largest.is_empty() {
            text += &format!("; the largest in this namespace: {}", listed(largest));
        }
        if let gpus @ 1.. = elsewhere.gpus() {
            text += &format!("; other namespaces use {}", counted(gpus, "GPU"));
        }
        text
    }
}
