//! The meter's own record for each month: up to when all ended Pods are stored, and when no replica watched.
//!
//! A Pod that has ended and gone lives on only in the replicas' memory, until its namespace's record is written. A new
//! leader compares the two: if the record says 10:00:40, and the leader remembers all Pods since 09:30, nothing is lost.
//! If it has watched only since 10:01:15, Pods may have come and gone unseen, and those 35 seconds are a gap.

use std::collections::BTreeMap;

use super::Meter;
use super::account::{Account, Pending};
use super::interval::timestamp;
use crate::api::gpu_usage::Gap;
use crate::api::month::{Month, Second};

/// The time between two writes while no GPU is in use. They let a reader tell an idle cluster from a broken meter.
const IDLE_PERIOD: Second = 600;

#[derive(Default)]
pub(super) struct Progress {
    pub accounts: BTreeMap<Month, Account>,
    /// The time up to which this leader, or the one before it, has counted all Pods.
    counted_through: Option<Second>,
    /// Whether the records are to be brought up to date without waiting for [`IDLE_PERIOD`].
    pub is_due: bool,
}

impl Progress {
    pub fn adopt(&mut self, month: Month, account: Account) {
        self.counted_through = self.counted_through.max(Some(account.through));
        self.accounts.insert(month, account);
    }

    pub fn counted_through(&self) -> Option<Second> {
        self.counted_through
    }

    /// Notes that all Pods are counted up to `now`, that those which ended up to `stored_through` are in stored records,
    /// and that this replica has seen all that ended since `watched_since`.
    pub fn advance(&mut self, watched_since: Second, stored_through: Second, now: Second) {
        let unwatched_from = self.counted_through.replace(now).filter(|from| *from < watched_since);
        // A cluster that has never used a GPU has no records at all.
        if self.accounts.is_empty() && !self.is_due {
            return;
        }
        let [last_month, this_month] = Meter::open_months(timestamp(now));
        self.accounts.retain(|month, _| *month >= last_month);
        self.accounts
            .entry(this_month)
            .or_insert_with(|| Account::new(this_month));
        for (month, account) in &mut self.accounts {
            if let Some(from) = unwatched_from {
                account.note(Gap {
                    from: timestamp(from),
                    to: timestamp(watched_since),
                    pods: 0,
                });
            }
            let rest = if self.is_due || account.pending.is_some() {
                0
            } else {
                IDLE_PERIOD
            };
            let is_open = account.through < month.end().as_second();
            if is_open && stored_through > account.through + rest {
                account.through = stored_through;
                account.pending = Some(Pending::Ending);
            }
        }
        let has_caught_up = |account: &Account| account.pending.is_some();
        self.is_due &= !self.accounts.values().any(has_caught_up);
    }
}
