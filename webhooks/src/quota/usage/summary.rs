//! Usage as people see it: for each quota, and for each namespace under it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Usage;
use crate::k8s::resource::Key;
use crate::k8s::text::{Quoted, listed};
use crate::quota::Reservations;
use crate::quota::amount::{Amount, ByMeasure, Measure};
use crate::quota::applied::{AppliedStatus, AppliedWorkload, QuotaReference};
use crate::quota::cluster_quota::{Amounts, ClusterQuotaStatus, Condition, QuotaMode};
use crate::quota::spend::{MonthlyBudget, Spend};
use crate::quota::sums::Sum;
use crate::quota::tree::Node;
use crate::view::Store;

/// Keeps an AppliedGPUQuota small.
const WORKLOADS_SHOWN: usize = 500;
/// Whoever may create GPUQuotas in a namespace must not be able to keep us writing. ClusterGPUQuotas come first.
const QUOTAS_SHOWN: usize = 32;

/// Where one quota stands.
pub struct Summary {
    pub key: Key,
    /// Unless it is missing, or makes a cycle.
    pub parent: Option<String>,
    pub is_default: bool,
    pub mode: QuotaMode,
    /// With the raises that have not ended.
    pub limits: ByMeasure,
    pub guaranteed: ByMeasure,
    /// For a default quota, this and `running` are the most of any one namespace.
    pub used: ByMeasure,
    pub running: ByMeasure,
    pub available: ByMeasure,
    pub budget: MonthlyBudget,
    /// What has gone of `budget` this month.
    pub spent: Spend,
    /// Why it does not work as it is written: a reason, and a message that follows its name.
    pub problem: Option<(&'static str, String)>,
}

impl Summary {
    /// As the status of a ClusterGPUQuota.
    pub fn status(&self) -> ClusterQuotaStatus {
        let (reason, message) = match &self.problem {
            Some((reason, problem)) => (*reason, format!("it {problem}")),
            None => ("Valid", String::new()),
        };
        ClusterQuotaStatus {
            limits: Amounts::from(&self.limits),
            used: Amounts::from(&self.used),
            running: Amounts::from(&self.running),
            available: Amounts::from(&self.available),
            conditions: vec![Condition {
                r#type: "Ready".into(),
                status: if self.problem.is_none() { "True" } else { "False" }.into(),
                reason: reason.into(),
                message,
            }],
        }
    }
}

impl Usage {
    /// A number that rises whenever a summary may have changed.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// The same, as the successor of a usage that got to `revision`.
    pub(in crate::quota) fn following(mut self, revision: u64) -> Self {
        self.revision = revision + 1;
        for usage in self.namespaces.values_mut() {
            usage.revision = 0;
        }
        self
    }

    /// The namespaces whose own workloads have changed after `revision`.
    pub fn namespaces_changed_since(&self, revision: u64) -> impl Iterator<Item = &str> {
        let changed = self
            .namespaces
            .iter()
            .filter(move |(_, usage)| usage.revision > revision);
        changed.map(|(namespace, _)| &**namespace)
    }

    /// Every quota of either kind, in order.
    pub fn quota_keys(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.tree.nodes().map(|node| node.terms.key.clone()).collect();
        keys.sort();
        keys
    }

    /// What the writes in flight add to each quota that has some.
    pub fn reserved_by_quota(&self, reservations: &Reservations, store: &Store) -> BTreeMap<Key, ByMeasure> {
        let mut sums: BTreeMap<Key, Amount> = BTreeMap::new();
        for (namespace, amount) in reservations.used(self, |_, _, _| false) {
            for quota in &self.coverage(namespace, store).quotas {
                *sums.entry(Key::clone(quota)).or_default() += &amount;
            }
        }
        sums.into_iter().map(|(quota, sum)| (quota, sum.by_measure())).collect()
    }

    /// Where a quota stands.
    pub fn summary(&self, quota: &Key) -> Option<Summary> {
        let node = self.tree.node(quota)?;
        let total = |sum| {
            if !node.terms.is_default {
                return node.total[sum].clone();
            }
            let each = self
                .namespaces_under(quota)
                .map(|namespace| self.of_namespace(namespace, sum));
            each.fold(Amount::default(), |most, one| most.at_least(one))
        };
        let used = total(Sum::Used);
        Some(Summary {
            key: quota.clone(),
            parent: self.tree.chain(node).nth(1).map(|parent| parent.terms.key.name.clone()),
            is_default: node.terms.is_default,
            mode: node.terms.mode,
            limits: self.limits(node),
            guaranteed: node.terms.guaranteed.by_measure(),
            available: self.available(node, node, None, &used),
            budget: node.terms.budget,
            spent: node.terms.spend(None, self.now),
            used: shown(&used, node),
            running: shown(&total(Sum::Running), node),
            problem: self.problem(node),
        })
    }

    /// What the tenants of a namespace may know of each quota that covers it.
    pub fn applied_in(&self, namespace: &str, store: &Store) -> Vec<AppliedStatus> {
        let coverage = self.coverage(namespace, store);
        if coverage.quotas.is_empty() {
            return Vec::new();
        }
        let (workloads, more_workloads) = self.workloads_in(namespace);
        let here = self.of_namespace(namespace, Sum::Used);
        let leaves: Vec<&Node> = coverage.leaves.iter().filter_map(|key| self.tree.node(key)).collect();
        let mut applied = Vec::new();
        for node in coverage
            .quotas
            .iter()
            .take(QUOTAS_SHOWN)
            .filter_map(|key| self.tree.node(key))
        {
            let terms = &node.terms;
            let is_below = |leaf: &&Node| self.tree.chain(leaf).any(|above| above.terms.key == terms.key);
            let leaf = leaves.iter().copied().find(is_below).unwrap_or(node);
            applied.push(AppliedStatus {
                quota: QuotaReference {
                    kind: terms.kind().into(),
                    namespace: terms.key.namespace.clone(),
                    name: terms.key.name.clone(),
                },
                limits: Amounts::from(&self.limits(node)),
                used: Amounts::from(&shown(
                    if terms.is_default { here } else { &node.total[Sum::Used] },
                    node,
                )),
                used_here: Amounts::from(&shown(here, node)),
                available: Amounts::from(&self.available(node, leaf, Some(namespace), here)),
                budget: terms.budget,
                spent: (!terms.budget.is_empty() && !terms.is_default).then(|| terms.spend(None, self.now)),
                spent_here: None,
                mode: terms.mode,
                contact: terms.contact.clone(),
                workloads: workloads.clone(),
                more_workloads,
            });
        }
        applied
    }

    /// The largest, and how many others there are.
    fn workloads_in(&self, namespace: &str) -> (Vec<AppliedWorkload>, usize) {
        let mut all: Vec<_> = self.charges_in(namespace).collect();
        all.sort_by_key(|(_, _, charge)| Reverse(charge.gpus()));
        let more = all.len().saturating_sub(WORKLOADS_SHOWN);
        let workload = |(resource, name, charge): (&str, &str, &Amount)| AppliedWorkload {
            resource: resource.into(),
            name: name.into(),
            charge: Amounts::from(&charge.by_measure()),
        };
        (all.into_iter().take(WORKLOADS_SHOWN).map(workload).collect(), more)
    }

    fn limits(&self, node: &Node) -> ByMeasure {
        let limits = node.terms.limits(self.now);
        limits.map(|(measure, limit)| (measure.clone(), limit)).collect()
    }

    /// What `quota` and its ancestors would let a `namespace` of `leaf` add. That one uses `in_namespace`.
    fn available(&self, quota: &Node, leaf: &Node, namespace: Option<&str>, in_namespace: &Amount) -> ByMeasure {
        let mut available = ByMeasure::new();
        // What the quotas so far are guaranteed and do not use is counted already by those above them.
        let mut unused = Amount::default();
        let mut has_reached_quota = false;
        for node in self.tree.chain(leaf) {
            let is_quota = node.terms.key == quota.terms.key;
            has_reached_quota |= is_quota;
            let applies = is_quota || (has_reached_quota && node.enforces());
            if (has_reached_quota && node.defect().is_some()) || (applies && node.terms.is_spent(namespace, self.now)) {
                return ByMeasure::from([(Measure::Gpus, 0)]);
            }
            let held = if node.terms.is_default {
                in_namespace
            } else {
                &node.held[Sum::Used]
            };
            if applies {
                for (measure, limit) in node.terms.limits(self.now) {
                    let room = limit
                        .saturating_sub(held.get(measure))
                        .saturating_add(unused.get(measure));
                    let least = available.entry(measure.clone()).or_insert(room);
                    *least = room.min(*least);
                }
            }
            unused += node.terms.guaranteed.beyond(held);
        }
        if let Some(&gpus) = available.get(&Measure::Gpus) {
            for (_, room) in available
                .iter_mut()
                .filter(|(measure, _)| matches!(measure, Measure::Model(_)))
            {
                *room = gpus.min(*room);
            }
        }
        available
    }

    fn problem(&self, node: &Node) -> Option<(&'static str, String)> {
        if let Some(defect) = node.defect() {
            let reason = if node.terms.fault.is_some() {
                "Unreadable"
            } else {
                "Cycle"
            };
            return Some((reason, format!("{defect}; nothing under it can grow")));
        }
        if let Some(parent) = node
            .terms
            .parent
            .as_ref()
            .filter(|_| self.tree.named_parent(node).is_none())
        {
            return Some((
                "ParentMissing",
                format!("has the parent {}, which does not exist", Quoted(&parent.name)),
            ));
        }
        if let Some(cause) = node.terms.why_unmetered(&self.settings.rates) {
            return Some(("NotMetered", format!("has a budget that never runs out: {cause}")));
        }
        let mut unknown = Vec::new();
        for measure in node.terms.written_limits().keys() {
            if let Measure::Model(name) = measure
                && self.settings.rates.model(name).is_none()
            {
                unknown.push(Quoted(name));
            }
        }
        let message = || format!("limits the model {}, which the config does not have", listed(&unknown));
        (!unknown.is_empty()).then(|| ("UnknownModel", message()))
    }
}

/// `amount`, with a 0 for the GPUs and for all that `node` limits.
fn shown(amount: &Amount, node: &Node) -> ByMeasure {
    let mut numbers = amount.by_measure();
    for measure in node.terms.written_limits().keys().chain([&Measure::Gpus]) {
        numbers.entry(measure.clone()).or_insert(0);
    }
    numbers
}
