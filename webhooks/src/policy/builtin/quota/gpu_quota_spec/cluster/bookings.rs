//! Whether the quotas above a ClusterGPUQuota can keep what is booked.

use admitd_core::admission::violation::Violation;
use admitd_quota::amount::{Amount, Measure};
use admitd_quota::api::cluster_gpu_quota::Addition;
use admitd_quota::tree::Quota;
use admitd_quota::tree::sums::Sum;
use admitd_quota::usage::Usage;

use super::Candidate;
use crate::policy::Report;

impl Candidate<'_> {
    /// The bookings that are new, or all if the quota moves to another parent, each with its path.
    fn new_bookings(&self, usage: &Usage) -> Vec<(String, Addition)> {
        let stored = usage.tree().quota(&self.parsed.id).map(|quota| &quota.spec);
        let stored = stored.filter(|spec| spec.parent == self.parsed.parent && self.cx.old.is_some());
        let mut old: Vec<&Addition> = stored.iter().flat_map(|spec| spec.bookings()).collect();
        let readable = self
            .spec
            .additions()
            .filter_map(|(path, addition)| Some((path, addition.ok()?)));
        let mut is_old = |booking: &Addition| {
            let found = old
                .iter()
                .position(|old| (&old.amount, &old.period) == (&booking.amount, &booking.period));
            found.map(|index| old.swap_remove(index)).is_some()
        };
        readable.filter(|(_, own)| own.is_booking() && !is_old(own)).collect()
    }

    /// The faults that this write brings. An overbooking that was there before stops no other change.
    pub(super) fn faults_of_bookings(&self, usage: &Usage) -> Vec<Violation> {
        let (tree, now, id) = (usage.tree(), usage.now(), &self.parsed.id);
        let new = self.new_bookings(usage);
        if new.is_empty() && tree.booked().next().is_none() {
            return Vec::new();
        }
        let mut without_new = self.parsed.clone();
        without_new
            .additions
            .retain(|own| new.iter().all(|(_, new)| new != own));
        let mut calendar = tree.calendar(&without_new, &|_| true);
        let before = calendar.first_overbooking(id, now);

        let mut faults = Vec::new();
        for (path, booking) in &new {
            let Some(obstacle) = calendar.obstacle_to(id, booking, now) else {
                calendar.add(id, booking);
                continue;
            };
            let advice = match calendar.earliest_start(id, booking, now) {
                Some(start) => format!("the earliest start at which it fits is {start:.0}"),
                None => "it fits at no time, so book less or raise that limit".into(),
            };
            faults.push(Violation::new(
                "booking",
                path,
                format!("with this, {obstacle}; {advice}"),
            ));
        }
        let was_overbooked = |stored: &Quota| {
            tree.calendar(&stored.spec, &|_| true)
                .first_overbooking(id, now)
                .is_some()
        };
        let is_by_bookings = || {
            tree.calendar(&without_new, &|_| false)
                .first_overbooking(id, now)
                .is_none()
        };
        if let Some(obstacle) =
            before.filter(|_| faults.is_empty() && !tree.quota(id).is_some_and(was_overbooked) && is_by_bookings())
            && tree
                .calendar(&self.parsed, &|_| true)
                .first_overbooking(id, now)
                .is_some()
        {
            faults.push(Violation::new(
                "booking",
                "spec",
                format!("with this, {obstacle}; change the bookings first"),
            ));
        }
        faults
    }

    pub(super) fn warn_of_weak_bookings(&self, usage: &Usage, report: &mut Report) {
        let tree = usage.tree();
        let Some(parent) = self.parsed.parent.as_ref().and_then(|id| tree.quota(id)) else {
            return;
        };
        let own = tree.quota(&self.parsed.id);
        let taken = own.map_or(Amount::default(), |own| {
            own.committed[Sum::Used].at_least(&own.guaranteed)
        });
        for (path, booking) in self.new_bookings(usage) {
            let needed = (&booking.amount + &self.parsed.guaranteed).beyond(&taken);
            for ancestor in tree.chain(parent).filter(|_| booking.period.until > usage.now()) {
                let name = &ancestor.spec.id;
                for (measure, limit) in ancestor.spec.limits(booking.period.from.max(usage.now())) {
                    let used = ancestor.total(Sum::Used).get(measure);
                    if *measure == Measure::Memory && booking.amount.bytes() == 0 {
                        report.warn(
                            &path,
                            format!("others can fill limits.memory of {name}; book memory too"),
                        );
                    } else if needed.get(measure) > limit.saturating_sub(used) {
                        let [used, limit] = [used, limit].map(|number| measure.figure(number));
                        let message = format!(
                            "regular work holds this room now ({used} of limits.{measure} {limit} of {name}), and is never preempted"
                        );
                        report.warn(&path, message);
                    }
                }
            }
        }
    }
}
