//! What the month's records add up to, for each namespace and against each budget.

use std::collections::BTreeMap;

use super::Meter;
use crate::api::budget::{Level, Metered, MonthlyBudget, NamespaceSpend, Spend, Spent};
use crate::api::month::Month;
use crate::tree::quota::Terms;
use crate::usage::Usage;

type ByNamespace = BTreeMap<String, Metered>;

/// One month's use under each quota.
pub struct Spending {
    month: Month,
    by_quota: BTreeMap<String, ByNamespace>,
}

/// What the status of a ClusterGPUQuota should say, and does not.
pub struct SpentUpdate {
    pub quota: String,
    /// `None` if it no longer has a budget.
    pub spent: Option<Spent>,
    pub changes_verdicts: bool,
}

impl Meter {
    /// What a namespace has used in `month`.
    pub fn spend_of(&self, namespace: &str, month: Month) -> Spend {
        let account = self.namespaces.get(namespace).and_then(|own| own.accounts.get(&month));
        let mut total = Metered::default();
        for metered in account
            .iter()
            .flat_map(|account| account.totals.by_tags().into_values())
        {
            total += metered;
        }
        total.spend()
    }

    /// What has been used in `month`, by quota.
    pub fn spending(&self, month: Month) -> Spending {
        let mut by_quota: BTreeMap<String, ByNamespace> = BTreeMap::new();
        for (namespace, own) in &self.namespaces {
            let account = own.accounts.get(&month);
            for (tags, metered) in account.into_iter().flat_map(|account| account.totals.by_tags()) {
                for quota in &tags.quotas {
                    let by_namespace = by_quota.entry(quota.clone()).or_default();
                    *by_namespace.entry(namespace.clone()).or_default() += metered;
                }
            }
        }
        Spending { month, by_quota }
    }
}

impl Spending {
    /// The ClusterGPUQuotas whose `status.spent` says something else.
    pub fn updates(mut self, usage: &Usage) -> Vec<SpentUpdate> {
        let quotas = usage.tree().nodes().map(|node| &node.terms);
        let mut updates = Vec::new();
        for terms in quotas.filter(|terms| terms.id.is_cluster() && terms.fault.is_none()) {
            let by_namespace = self.by_quota.remove(terms.id.name()).unwrap_or_default();
            let spent = (!terms.budget.is_empty()).then(|| spent_under(terms, by_namespace, self.month));
            if spent != terms.spent {
                let stored = terms.spent.as_ref().filter(|stored| stored.month == self.month);
                updates.push(SpentUpdate {
                    quota: terms.id.name().into(),
                    changes_verdicts: levels(terms.budget, stored) != levels(terms.budget, spent.as_ref()),
                    spent,
                });
            }
        }
        updates
    }
}

fn spent_under(terms: &Terms, by_namespace: ByNamespace, month: Month) -> Spent {
    let mut total = Metered::default();
    let mut near_limit = Vec::new();
    for (namespace, metered) in by_namespace {
        if !terms.is_default {
            total += metered;
            continue;
        }
        total.gpu_seconds = total.gpu_seconds.max(metered.gpu_seconds);
        total.cost = total.cost.max(metered.cost);
        if terms.budget.level(metered.spend()) > Level::Ample {
            near_limit.push(NamespaceSpend {
                namespace,
                spend: metered.spend(),
            });
        }
    }
    Spent {
        month,
        spend: total.spend(),
        near_limit,
    }
}

/// All of `spent` that decides between a denial, a warning and neither.
fn levels(budget: MonthlyBudget, spent: Option<&Spent>) -> (Level, Vec<(&str, Level)>) {
    let near_limit = spent.into_iter().flat_map(|spent| &spent.near_limit);
    (
        budget.level(spent.map(|spent| spent.spend).unwrap_or_default()),
        near_limit
            .map(|own| (own.namespace.as_str(), budget.level(own.spend)))
            .collect(),
    )
}
