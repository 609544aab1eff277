//! What the month's records add up to, for each namespace and against each budget.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::totals::Trend;
use super::{Billing, Meter};
use crate::api::budget::{BudgetStatus, Consumption, Level, Metered, MonthlyBudget, NamespaceConsumption};
use crate::api::month::{Month, day_of};
use crate::tree::spec::QuotaSpec;
use crate::usage::Usage;

type ByNamespace = BTreeMap<String, Trend>;

/// One month's use under each quota.
pub struct ConsumptionByQuota {
    now: Timestamp,
    by_quota: BTreeMap<String, ByNamespace>,
}

/// A new `status.spent` for a ClusterGPUQuota.
pub struct BudgetUpdate {
    pub quota: String,
    /// `None` if it no longer has a budget.
    pub spent: Option<BudgetStatus>,
    pub changes_verdicts: bool,
}

impl Meter {
    /// The GPU-hours and cost of a namespace in `month`.
    pub fn consumption_of(&self, namespace: &str, month: Month, billing: &Billing) -> Consumption {
        let account = self.namespaces.get(namespace).and_then(|own| own.accounts.get(&month));
        let mut total = Metered::default();
        for trend in account
            .iter()
            .flat_map(|account| account.totals.by_tags(&billing.currency).into_values())
        {
            total += trend.spent;
        }
        total.consumption()
    }

    /// The GPU-hours and cost under each quota in the month of `now`.
    pub fn consumption_by_quota(&self, now: Timestamp, billing: &Billing) -> ConsumptionByQuota {
        let mut by_quota: BTreeMap<String, ByNamespace> = BTreeMap::new();
        for (namespace, own) in &self.namespaces {
            let account = own.accounts.get(&Month::at(now));
            for (tags, trend) in account
                .into_iter()
                .flat_map(|account| account.totals.by_tags(&billing.currency))
            {
                for quota in &tags.quotas {
                    let by_namespace = by_quota.entry(quota.clone()).or_default();
                    *by_namespace.entry(namespace.clone()).or_default() += trend;
                }
            }
        }
        ConsumptionByQuota { now, by_quota }
    }
}

impl ConsumptionByQuota {
    /// The ClusterGPUQuotas whose `status.spent` says something else.
    pub fn updates(mut self, usage: &Usage) -> Vec<BudgetUpdate> {
        let quotas = usage.tree().quotas().map(|quota| &quota.spec);
        let mut updates = Vec::new();
        for spec in quotas.filter(|spec| spec.id.is_cluster() && spec.fault.is_none()) {
            let by_namespace = self.by_quota.remove(spec.id.name()).unwrap_or_default();
            let spent = (!spec.budget.is_empty()).then(|| spent_under(spec, by_namespace, self.now));
            if spent != spec.spent {
                let stored = spec.spent.as_ref().filter(|stored| stored.month == Month::at(self.now));
                updates.push(BudgetUpdate {
                    quota: spec.id.name().into(),
                    changes_verdicts: levels(spec.budget, stored) != levels(spec.budget, spent.as_ref()),
                    spent,
                });
            }
        }
        updates
    }
}

fn spent_under(spec: &QuotaSpec, by_namespace: ByNamespace, now: Timestamp) -> BudgetStatus {
    // A default quota has a budget for each namespace.
    let mut trends: Vec<(String, Trend)> = Vec::new();
    for (namespace, trend) in by_namespace {
        match trends.last_mut() {
            Some((_, sum)) if !spec.is_default => *sum += trend,
            _ => trends.push((namespace, trend)),
        }
    }
    let seconds_left = |(_, trend): &(_, Trend)| {
        spec.budget
            .seconds_left(trend.spent.consumption(), trend.hourly.consumption())
    };
    let soonest = trends.iter().filter_map(seconds_left).min();
    let runs_out = soonest.and_then(|seconds| now.checked_add(SignedDuration::from_secs(seconds)).ok());

    let month = Month::at(now);
    let mut total = Metered::default();
    let mut near_limit = Vec::new();
    for (namespace, Trend { spent: metered, .. }) in trends {
        total.gpu_microseconds = total.gpu_microseconds.max(metered.gpu_microseconds);
        total.cost = total.cost.max(metered.cost);
        if spec.is_default && spec.budget.level(metered.consumption()) > Level::Ample {
            near_limit.push(NamespaceConsumption {
                namespace,
                consumption: metered.consumption(),
            });
        }
    }
    BudgetStatus {
        month,
        consumption: total.consumption(),
        near_limit,
        runs_out_on: runs_out.filter(|time| *time < month.end()).map(day_of),
    }
}

/// The part of `spent` that decides between a denial, a warning and neither.
fn levels(budget: MonthlyBudget, spent: Option<&BudgetStatus>) -> (Level, Vec<(&str, Level)>) {
    let near_limit = spent.into_iter().flat_map(|spent| &spent.near_limit);
    (
        budget.level(spent.map(|spent| spent.consumption).unwrap_or_default()),
        near_limit
            .map(|own| (own.namespace.as_str(), budget.level(own.consumption)))
            .collect(),
    )
}
