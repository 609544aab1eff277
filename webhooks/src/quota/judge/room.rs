//! Denials for lack of room.

use super::{QuotaCheck, names};
use crate::k8s::text::{counted, listed};
use crate::quota::charge::Charge;
use crate::quota::standing::{Running, Standing};

/// How many of the largest consumers a denial names.
const CONSUMERS_SHOWN: usize = 3;

/// Something that a quota caps.
struct Measure {
    reason: &'static str,
    field: &'static str,
    of: fn(Charge) -> u64,
    describe: fn(u64) -> String,
}

const GPUS: Measure = Measure {
    reason: "gpu-count",
    field: "gpuCount",
    of: |charge| charge.gpus,
    describe: |gpus| counted(gpus, "GPU"),
};

const VRAM: Measure = Measure {
    reason: "vram",
    field: "vramBytes",
    of: |charge| charge.vram_bytes,
    describe: |bytes| format!("{bytes} bytes of VRAM"),
};

impl Measure {
    /// `3 are used`, with the part of that which is only reserved.
    fn taken(&self, taken: Charge, reserved: Charge, how: &str) -> String {
        let taken = (self.of)(taken);
        let verb = if taken == 1 { "is" } else { "are" };
        match (self.of)(reserved) {
            0 => format!("{taken} {verb} {how}"),
            reserved => format!("{taken} {verb} {how} ({reserved} reserved for writes in flight)"),
        }
    }
}

impl QuotaCheck<'_> {
    pub(super) fn gpus(&mut self) {
        self.check_room(&GPUS, self.quota.spec.gpu_limit());
    }

    pub(super) fn vram(&mut self) {
        if let Some(limit) = self.quota.spec.vram_limit() {
            self.check_room(&VRAM, limit);
        }
    }

    fn check_room(&mut self, measure: &Measure, limit: u64) {
        let shortfall = self
            .shortfall_in_used(measure, limit)
            .or_else(|| self.shortfall_in_running(measure, limit));
        let Some(shortfall) = shortfall else { return };
        let Measure { reason, field, .. } = measure;
        let quota = self.key;
        let consumers = self.consumers();
        let remedy = self.proposal.change.remedy(&self.proposal.usage.settings().rates);
        let message = format!("{shortfall}, {field} of GPUQuota {quota} is {limit}{consumers}; {remedy}");
        self.deny(reason, self.path, message);
    }

    fn shortfall_in_used(&self, measure: &Measure, limit: u64) -> Option<String> {
        let Standing {
            step, used, reserved, ..
        } = self.standing;
        let requested = (measure.of)(step.after);
        // Sums saturate, so subtract instead: a limit may itself be the largest number.
        let room = limit.saturating_sub((measure.of)(used));
        if requested <= (measure.of)(step.before) || requested <= room {
            return None;
        }
        let needs = self.needs();
        let amount = (measure.describe)(requested);
        let with_it = self
            .new_part()
            .map(|kind| format!(" with this {kind}"))
            .unwrap_or_default();
        Some(format!(
            "{needs} {amount}{with_it}, {}",
            measure.taken(
                used,
                reserved,
                if with_it.is_empty() { "used" } else { "used by others" }
            )
        ))
    }

    fn shortfall_in_running(&self, measure: &Measure, limit: u64) -> Option<String> {
        let Running { held, reserved, added } = self.standing.running?;
        let added = (measure.of)(added);
        if limit.checked_sub((measure.of)(held)).is_some_and(|room| added <= room) {
            return None;
        }
        let needs = match self.new_part() {
            Some(kind) => format!("this {kind} of {} needs", names(self.affected)),
            None => self.needs(),
        };
        let amount = (measure.describe)(added);
        Some(format!(
            "{needs} {amount}, {}",
            measure.taken(held, reserved, "held by live Pods")
        ))
    }

    /// The kind of the written object, if it is a Pod or a claim that belongs to another root.
    fn new_part(&self) -> Option<&'static str> {
        let change = self.proposal.change;
        let is_own_root = self.affected.iter().any(|root| change.writes(root));
        (self.standing.running.is_some() && !is_own_root).then_some(change.source.resource.kind)
    }

    /// Who else uses the quota. Other tenants' workloads are not for the requester to see.
    fn consumers(&self) -> String {
        let usage = self.proposal.usage;
        let namespace = &self.proposal.change.key.namespace;
        if !usage.settings().rates.counts_pods {
            return String::new();
        }
        let mut largest = Vec::new();
        for (id, gpus) in usage
            .running_in(namespace)
            .into_iter()
            .flat_map(|running| running.largest())
        {
            let is_affected = self
                .affected
                .iter()
                .any(|root| root.kind == id.kind && *root.name == *id.name);
            if let Some(kind) = usage.settings().kind(id.kind).filter(|_| !is_affected) {
                largest.push(format!("{} {} ({gpus})", kind.source.resource.kind, id.name));
            }
            if largest.len() == CONSUMERS_SHOWN {
                break;
            }
        }
        let mut elsewhere = usage.of_quota(self.key);
        elsewhere -= usage.of_namespace(namespace);

        let mut text = String::new();
        if !largest.is_empty() {
            text += &format!("; the largest in this namespace: {}", listed(largest));
        }
        if let gpus @ 1.. = elsewhere.charge().gpus {
            text += &format!("; other namespaces use {}", counted(gpus, "GPU"));
        }
        text
    }
}
