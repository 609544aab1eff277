//! What each namespace has used this month, for its AppliedGPUQuotas.

use std::collections::HashMap;

use admitd_quota::api::budget::Consumption;
use admitd_quota::api::month::Month;

/// The meter sets it as it writes records, so that it changes no more often than they do.
#[derive(Default)]
pub struct MonthToDate {
    /// `None` while nothing is metered.
    month: Option<Month>,
    by_namespace: HashMap<String, Consumption>,
    revision: u64,
}

impl MonthToDate {
    pub fn of(&self, namespace: &str) -> Option<Consumption> {
        self.month?;
        Some(self.by_namespace.get(namespace).copied().unwrap_or_default())
    }

    /// A number that rises with each change.
    pub fn revision(&self) -> u64 {
        self.revision
    }

    /// Starts anew, unless it is about `month` already.
    pub(super) fn turn_to(&mut self, month: Option<Month>) {
        if std::mem::replace(&mut self.month, month) != month {
            self.by_namespace.clear();
            self.revision += 1;
        }
    }

    pub(super) fn set(&mut self, month: Month, namespace: &str, consumption: Consumption) {
        if self.month == Some(month) {
            self.by_namespace.insert(namespace.into(), consumption);
            self.revision += 1;
        }
    }
}
