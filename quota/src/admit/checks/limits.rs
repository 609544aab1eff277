//! Denials for lack of room.

use std::cmp::Reverse;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::text::{counted, listed};

use super::{Judge, QuotaCheck, names};
use crate::admit::projected::{Overrun, ProjectedUsage, Proposal};
use crate::amount::{Amount, Measure, in_gib};
use crate::tree::Quota;
use crate::tree::sums::Sum;
use crate::usage::UsageView;
use crate::workload::owner_reference::ObjectId;

/// The number of other workloads that a denial names as using the quota, and the number that it looks at.
const CONSUMERS_SHOWN: usize = 3;
const CONSUMERS_SEARCHED: usize = 200;

/// The reason for which a regular Pod waits until preemptible work has stopped.
pub const PREEMPTION: &str = "preemption";

/// The reason of a denial for lack of room.
pub fn reason_for(measure: &Measure) -> &'static str {
    match measure {
        Measure::Gpus => "gpu-count",
        Measure::Memory => "vram",
        Measure::Model(_) => "gpu-model",
    }
}

fn is_lack_of_room(violation: &Violation) -> bool {
    [Measure::Gpus, Measure::Memory, Measure::Model("".into())]
        .iter()
        .any(|measure| violation.reason == reason_for(measure))
        || violation.reason == PREEMPTION
}

/// The first limit of `quota` that `charge` would pass in `sum` even if nothing ran, with the most that `namespace` could get.
pub fn never_fits<'q>(
    charge: &Amount,
    sum: Sum,
    quota: &'q Quota,
    namespace: &str,
    view: UsageView,
) -> Option<(&'q Measure, u64)> {
    let (tree, coverage) = (view.usage.tree(), view.usage.coverage(namespace, view.store));
    let others = tree
        .children(&quota.spec.id)
        .filter(|child| !coverage.has(child))
        .filter_map(|child| tree.quota(child));
    let guaranteed: Amount = others.map(|child| child.kept_in(sum).clone()).sum();
    // Preemptible work can wait for a raise or a booking.
    let limits: Vec<_> = match sum {
        Sum::Running => quota.spec.highest_limits(view.usage.now()).collect(),
        Sum::Used | Sum::Regular => quota.spec.limits(view.usage.now()).collect(),
    };
    let mut most = limits
        .into_iter()
        .map(|(measure, limit)| (measure, limit.saturating_sub(guaranteed.get(measure))));
    most.find(|(measure, most)| charge.exactly(measure) > measure.exactly(*most))
}

/// `8 h100 GPUs`, for the part of `charge` that `measure` is about.
pub fn in_words(charge: &Amount, measure: &Measure) -> String {
    let number = charge.get(measure);
    match measure {
        Measure::Gpus => counted(number, "GPU"),
        Measure::Memory => format!("{} GiB of VRAM", in_gib(number)),
        Measure::Model(name) if charge.models().count() == 1 => counted(number, &format!("{name} GPU")),
        Measure::Model(name) => format!("{} that may be {name}", counted(number, "GPU")),
    }
}

fn is_or_are(number: u64) -> &'static str {
    if number == 1 { "is" } else { "are" }
}

impl<'a> Judge<'a> {
    /// The sums that a denial for lack of room is about: the running sum for preemptible work, and the others for regular.
    pub(super) fn sums_with_a_say(&self) -> impl Iterator<Item = &ProjectedUsage<'a>> {
        let running = self.running.iter().filter(|_| self.proposal.is_preemptible());
        [&self.used].into_iter().chain(&self.regular).chain(running)
    }

    /// Whether the quotas that are enforced have room.
    pub fn has_room(&self) -> bool {
        let fits = |projected: &ProjectedUsage, quota| projected.overruns(quota, &projected.step.after).is_empty();
        let mut enforcing = self.quotas.iter().filter(|quota| quota.enforces());
        enforcing.all(|quota| {
            self.sums_with_a_say().all(|projected| fits(projected, quota)) && self.running_overruns(quota).is_empty()
        })
    }

    /// The charge of the written Pod, once it starts.
    pub fn charge_of_pod(&self) -> Amount {
        let rises = self
            .proposal
            .affected
            .iter()
            .filter_map(|workload| workload.rise.as_ref());
        rises
            .map(|rise| {
                rise.after
                    .largest()
                    .at_least(&rise.after[Sum::Running] + &rise.unallocated)
            })
            .sum()
    }

    /// Whether `charge` would get past all of `obstacles` once other Pods have ended.
    pub fn would_fit_later(&self, charge: &Amount, obstacles: &[Violation]) -> bool {
        let Proposal { change, usage, .. } = self.proposal;
        let sum = if self.proposal.is_preemptible() {
            Sum::Running
        } else {
            Sum::Used
        };
        obstacles.iter().all(|obstacle| {
            let quota = obstacle.quota.as_ref().and_then(|id| usage.tree().quota(id));
            is_lack_of_room(obstacle)
                && quota.is_some_and(|quota| {
                    never_fits(charge, sum, quota, &change.key.namespace, self.proposal.view()).is_none()
                })
        })
    }
}

impl QuotaCheck<'_> {
    pub(super) fn room(&mut self) {
        let judge = self.judge;
        let mut broken: Vec<(&ProjectedUsage, Overrun)> = Vec::new();
        for projected in judge.sums_with_a_say() {
            for overrun in projected.overruns(self.quota, &projected.step.after) {
                if broken.iter().all(|(_, earlier)| earlier.measure != overrun.measure) {
                    broken.push((projected, overrun));
                }
            }
        }
        broken.sort_by_key(|(_, overrun)| overrun.measure);
        for (projected, overrun) in broken {
            let message = self.lack_of_room(projected, &overrun);
            self.deny(reason_for(overrun.measure), self.path, message);
        }
    }

    /// The answer comes first, then what would fit, then who has the room. Argo Workflows and others know by the words
    /// `exceeded quota` that they should try again.
    fn lack_of_room(&self, projected: &ProjectedUsage, overrun: &Overrun) -> String {
        let measure = overrun.measure;
        let taken_with_guarantees = overrun.committed.saturating_sub(projected.step.after.get(measure));
        let free = overrun
            .limit
            .saturating_add(overrun.surge)
            .saturating_sub(taken_with_guarantees);
        // The workload's own GPUs are among those that it could have.
        let for_it = if projected.step.before.get(measure) > 0 {
            " for it"
        } else {
            ""
        };
        let answer = format!(
            "exceeded quota: {}, and {} {} free{for_it} ({}).",
            self.request(projected, measure),
            measure.figure(free),
            is_or_are(free),
            self.numbers(projected, overrun)
        );
        let sentences = [
            Some(answer),
            self.judge.advice(measure),
            self.largest_here(measure),
            self.use_elsewhere(measure),
            self.judge.suggest_borrowing(),
        ];
        sentences.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// `chat needs 4 GPUs`.
    fn request(&self, projected: &ProjectedUsage, measure: &Measure) -> String {
        let amount = in_words(&projected.step.after, measure);
        match (self.new_part(), projected.sum) {
            (None, _) => format!(
                "{} {amount}{}",
                self.needs(),
                self.judge.explain_replicas().unwrap_or_default()
            ),
            (Some(kind), Sum::Used) => format!("{} {amount} with this {kind}", self.needs()),
            (Some(kind), Sum::Regular | Sum::Running) => {
                format!("this {kind} of {} needs {amount}", names(self.affected))
            }
        }
    }

    /// `limits.gpus of ClusterGPUQuota research is 20; 10 are used, 4 guaranteed to others`.
    fn numbers(&self, projected: &ProjectedUsage, overrun: &Overrun) -> String {
        let Overrun {
            measure,
            limit,
            surge,
            committed,
        } = *overrun;
        let quota = &self.quota.spec;
        let requested = projected.step.after.get(measure);
        let reserved = projected.reserved(self.quota).get(measure);
        let taken = projected.others(self.quota).get(measure);
        let used = taken.saturating_sub(reserved);

        let mut text = format!("{} of {quota} is {limit}", quota.field(measure));
        if surge > 0 {
            text += &format!(" with a surge of {surge}");
        }
        text += &format!("; {used} {} ", is_or_are(used));
        text += match projected.sum {
            Sum::Regular | Sum::Running => "held by live Pods",
            Sum::Used if projected.step.before.is_zero() => "used",
            Sum::Used => "used by others",
        };
        if reserved > 0 {
            let are_waiting = self.judge.proposal.reservations.are_for_waiting_pods;
            text += &format!(
                ", {reserved} {}",
                if are_waiting {
                    "kept for Pods that wait"
                } else {
                    "reserved for writes in flight"
                }
            );
        }
        if let for_others @ 1.. = committed.saturating_sub(taken).saturating_sub(requested) {
            text += &format!(", {for_others} guaranteed to others");
            if self.judge.proposal.usage.tree().booked().next().is_some() {
                text += " or booked";
            }
            if projected.is_committed_twice(self.quota) {
                text += " or held twice, since two of its children cover this namespace";
            }
        }
        if *measure == Measure::Memory {
            text += &format!(", {requested} needed");
        }
        text
    }

    /// The kind of the written object, if it is a Pod or a ResourceClaim of another workload.
    fn new_part(&self) -> Option<&'static str> {
        let change = self.judge.proposal.change;
        let is_top_level = self.affected.iter().any(|workload| change.writes(workload));
        (change.kind.is_pod_or_claim() && !is_top_level).then_some(change.source.resource.kind)
    }

    /// The other workloads of the namespace that have the most of `measure`.
    fn largest_here(&self, measure: &Measure) -> Option<String> {
        let Proposal { usage, change, .. } = self.judge.proposal;
        let namespace = &change.key.namespace;
        let is_affected = |id: &ObjectId| {
            self.affected
                .iter()
                .any(|workload| workload.kind == id.kind && *workload.name == *id.name)
        };
        let searched = if *measure == Measure::Gpus {
            CONSUMERS_SHOWN
        } else {
            CONSUMERS_SEARCHED
        };
        let others = usage
            .running_in(namespace)?
            .largest()
            .filter(|id| !is_affected(id))
            .take(searched);
        let mut holders: Vec<_> = others
            .map(|id| (usage.charge(id.kind, namespace, &id.name).get(measure), id))
            .collect();
        holders.retain(|(number, _)| *number > 0);
        holders.sort_by_key(|(number, _)| Reverse(*number));
        let describe = |(number, id): &(u64, &ObjectId)| {
            let kind = usage.counted().kind(id.kind)?.source.resource.kind;
            Some(format!("{kind} {} ({})", id.name, measure.figure(*number)))
        };
        (!holders.is_empty()).then(|| {
            format!(
                "Largest here: {}.",
                listed(holders.iter().take(CONSUMERS_SHOWN).filter_map(describe))
            )
        })
    }

    /// Other tenants' workloads are not for the requester to see, so they are one sum.
    fn use_elsewhere(&self, measure: &Measure) -> Option<String> {
        let Proposal { usage, change, .. } = self.judge.proposal;
        let total = usage.total_for(self.quota, &change.key.namespace, Sum::Used);
        let elsewhere = total
            .beyond(usage.of_namespace(&change.key.namespace, Sum::Used))
            .get(measure);
        (elsewhere > 0).then(|| format!("Other namespaces use {}.", measure.figure(elsewhere)))
    }
}
