//! Where one change would leave one quota, in numbers.

use super::affected::AffectedWorkload;
use super::charge::Charge;
use super::gpu_quota::Quota;
use super::usage::Usage;
use super::{Change, Reservations};
use crate::k8s::resource::Key;
use crate::view::Reader;

/// A change, and what it is held against.
#[derive(Clone, Copy)]
pub(crate) struct Proposal<'a> {
    pub change: &'a Change,
    pub affected: &'a [AffectedWorkload],
    pub usage: &'a Usage,
    pub reservations: &'a Reservations,
    pub read: Reader<'a>,
}

/// The charge of one root, or of all that a change affects.
#[derive(Clone, Copy, Default)]
pub(crate) struct Step {
    pub before: Charge,
    pub after: Charge,
}

pub(crate) struct Standing {
    pub step: Step,
    /// By all other roots, reservations included.
    pub used: Charge,
    pub reserved: Charge,
    /// `None` unless the change starts a Pod or a claim.
    pub running: Option<Running>,
}

/// The running sum.
#[derive(Clone, Copy)]
pub(crate) struct Running {
    /// By all other Pods and claims, reservations included.
    pub held: Charge,
    pub reserved: Charge,
    pub added: Charge,
}

impl Proposal<'_> {
    fn namespace(&self) -> &str {
        &self.change.key.namespace
    }

    /// A root is charged the larger of what it declares and what its Pods hold.
    pub fn step_of(&self, root: &AffectedWorkload) -> Step {
        let start = root.start.unwrap_or_default();
        let mut held = Charge::default();
        if self.usage.settings().rates.counts_pods {
            let namespace = self.namespace();
            let stored = self.usage.held_by(namespace, root.kind, &root.name);
            let in_flight =
                self.reservations
                    .started_for(namespace, root.kind, &root.name, self.usage, &self.change.object_id());
            held = stored.beyond(start.replaced) + in_flight;
        }
        Step {
            before: root.old.demand.charge.at_least(held),
            after: root.new.demand.charge.at_least(held + start.added),
        }
    }

    /// Whether the root takes GPUs that it has not had, unlike a replacement Pod or one of a rollout.
    pub fn expands(&self, root: &AffectedWorkload) -> bool {
        let Step { before, after } = self.step_of(root);
        let is_rollout = !root.declares_more() && !after.exceeds(root.new.demand.charge.times(2));
        after.exceeds(before) && !is_rollout
    }

    pub fn standing(&self, key: &Key, quota: &Quota) -> Standing {
        let mut step = Step::default();
        let mut others = self.usage.of_quota(key);
        for root in self.affected {
            let own = self.step_of(root);
            step.before = step.before + own.before;
            step.after = step.after + own.after;
            others -= self.usage.charge(root.kind, self.namespace(), &root.name);
            others -= root.absorbed;
        }
        let is_own = |namespace: &str, kind: &str, name: &str| namespace == self.namespace() && self.is_own(kind, name);
        let reserved = self.reservations.under(quota, self.usage, self.read, is_own);
        Standing {
            step,
            used: others.charge() + reserved,
            reserved,
            running: self.running(key, quota),
        }
    }

    /// What is reserved for an earlier try of the same write does not count against it.
    fn is_own(&self, kind: &str, name: &str) -> bool {
        let is_written = name == self.change.key.name && kind == self.change.source.resource.to_string();
        is_written || self.affected.iter().any(|root| root.kind == kind && root.name == name)
    }

    fn running(&self, key: &Key, quota: &Quota) -> Option<Running> {
        let starts = || self.affected.iter().filter_map(|root| root.start);
        starts().next()?;
        let mut held = self.usage.running_under(key);
        held -= starts().map(|start| start.replaced).sum::<Charge>();
        let id = self.change.object_id();
        let reserved = self
            .reservations
            .running_under(quota, self.usage, self.read, self.namespace(), &id);
        Some(Running {
            held: held.charge() + reserved,
            reserved,
            added: starts().map(|start| start.added).sum(),
        })
    }
}
