//! The quotas of one cluster in the order of their tree, each with the parts of its bar.

use std::collections::{BTreeMap, BTreeSet};

use admitd_core::k8s::resource::Key;
use admitd_quota::amount::{Amount, ByMeasure, Measure};
use admitd_quota::api::applied_gpu_quota::AppliedStatus;
use admitd_quota::api::cluster_gpu_quota::{ClusterGpuQuotaStatus, Scheduled};
use maud::Markup;

use super::followed::Statuses;
use crate::report::html::{Part, bar};

#[derive(Default)]
pub struct QuotaRow<'a> {
    /// A GPUQuota's is `namespace/name`.
    pub name: String,
    pub depth: usize,
    pub is_default: bool,
    pub limits: ByMeasure,
    pub available: ByMeasure,
    pub used: Amount,
    pub running: Amount,
    pub preemptible: Amount,
    pub guaranteed: Amount,
    /// The part of the guarantees of the quota or its descendants that no Pod of theirs runs on.
    unused_guarantee: Amount,
    /// The GPUs of the idle workloads that are regular, and of those that are preemptible.
    idle: [Amount; 2],
    pub namespaces: Vec<&'a str>,
    pub schedule: &'a [Scheduled],
    pub problem: Option<&'a str>,
}

impl<'a> QuotaRow<'a> {
    fn of_status(status: &'a ClusterGpuQuotaStatus) -> Self {
        let not_ready = status.conditions.iter().find(|condition| condition.status != "True");
        Self {
            limits: status.limits.by_measure(),
            available: status.available.by_measure(),
            used: status.used.amount(),
            running: status.running.amount(),
            preemptible: status.preemptible.amount(),
            guaranteed: status.guaranteed.amount(),
            schedule: &status.schedule,
            problem: not_ready.map(|condition| condition.message.as_str()),
            ..Self::default()
        }
    }

    fn of_applied(status: &'a AppliedStatus) -> Self {
        Self {
            limits: status.limits.by_measure(),
            available: status.available.by_measure(),
            used: status.used.amount(),
            running: status.running.amount(),
            preemptible: status.preemptible.amount(),
            schedule: &status.schedule,
            ..Self::default()
        }
    }

    pub fn idle(&self) -> Amount {
        &self.idle[0] + &self.idle[1]
    }

    /// The bar for `measure`. Without a limit, `scale` is its whole length.
    pub fn bar(&self, measure: &Measure, scale: u64) -> Markup {
        let whole = self.limits.get(measure).copied().unwrap_or(scale);
        let (running, preemptible) = (self.running.get(measure), self.preemptible.get(measure));
        let regular = running.saturating_sub(preemptible);
        let idle = [
            self.idle[0].get(measure).min(regular),
            self.idle[1].get(measure).min(preemptible),
        ];
        let guaranteed = self.unused_guarantee.get(measure).min(whole.saturating_sub(running));
        let parts = [
            (Part::Regular, regular - idle[0]),
            (Part::Preemptible, preemptible - idle[1]),
            (Part::Idle, idle[0] + idle[1]),
            (Part::Guaranteed, guaranteed),
        ];
        let in_words = parts
            .iter()
            .map(|(part, number)| format!("{} {}", measure.figure(*number), part.name()));
        let free = self
            .limits
            .get(measure)
            .map(|limit| format!("{} free", measure.figure(limit.saturating_sub(running + guaranteed))));
        let description = in_words.chain(free).collect::<Vec<_>>().join(", ");
        bar(
            &parts.map(|(part, number)| (part, number as f64)),
            whole as f64,
            &description,
        )
    }
}

pub fn name_of(status: &AppliedStatus) -> String {
    Key::new(&status.quota.namespace, &status.quota.name).to_string()
}

/// Each quota before its descendants. One that only AppliedGPUQuotas tell of has none.
pub fn rows(statuses: &Statuses) -> Vec<QuotaRow<'_>> {
    let mut by_name: BTreeMap<String, QuotaRow> = BTreeMap::new();
    let mut children: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (Key { name, .. }, quota) in &statuses.quotas {
        let row = QuotaRow {
            is_default: quota.default,
            ..QuotaRow::of_status(&quota.status)
        };
        by_name.insert(name.clone(), row);
        if let Some(parent) = quota
            .parent
            .as_deref()
            .filter(|parent| statuses.quotas.contains_key(&Key::new("", parent)))
        {
            children.entry(parent).or_default().push(name);
        }
    }
    for (key, status) in &statuses.applied {
        let row = by_name
            .entry(name_of(status))
            .or_insert_with(|| QuotaRow::of_applied(status));
        row.namespaces.push(&key.namespace);
        // A default quota shows one namespace's use, and not the sum.
        for workload in status.workloads.iter().filter(|_| !row.is_default) {
            if let Some(idle) = &workload.idle {
                row.idle[usize::from(workload.preemptible)] += idle.amounts.amount();
            }
        }
    }

    let below_others: BTreeSet<&str> = children.values().flatten().copied().collect();
    let (roots, others): (Vec<String>, Vec<String>) = by_name
        .keys()
        .cloned()
        .partition(|name| !below_others.contains(name.as_str()));
    let mut rows = Vec::new();
    // The quotas in a cycle of parents have no root.
    for name in roots.iter().chain(&others) {
        add_subtree(name, 0, &mut by_name, &children, &mut rows);
    }
    rows
}

/// Returns the guarantee that is unused in the subtree.
fn add_subtree<'a>(
    name: &str,
    depth: usize,
    left: &mut BTreeMap<String, QuotaRow<'a>>,
    children: &BTreeMap<&str, Vec<&str>>,
    rows: &mut Vec<QuotaRow<'a>>,
) -> Amount {
    let Some((name, row)) = left.remove_entry(name) else {
        return Amount::default();
    };
    let (position, own) = (rows.len(), children.get(name.as_str()));
    rows.push(QuotaRow { name, depth, ..row });
    let below: Amount = own
        .into_iter()
        .flatten()
        .map(|child| add_subtree(child, depth + 1, left, children, rows))
        .sum();
    let row = &mut rows[position];
    row.unused_guarantee = row.guaranteed.beyond(&row.running).at_least(below);
    row.unused_guarantee.clone()
}
