//! Which quota is not ready, when two writes at once have booked the same room.

use admitd_core::k8s::quota_id::QuotaId;

use crate::api::cluster_gpu_quota::ClusterGpuQuota;
use crate::tree::Quota;
use crate::tree::calendar::Overbooking;
use crate::tree::spec::row_of;
use crate::usage::UsageView;

/// The reason of the condition `Ready` of such a quota.
pub(super) const OVERBOOKED: &str = "Overbooked";

/// What a quota's status says of its present spec. The least has the first claim to the room.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Fits,
    NotYetJudged,
    Overbooked,
}

impl UsageView<'_> {
    /// The first time at which a booking of `quota` does not fit beside those that were there before it.
    pub(super) fn overbooking(&self, quota: &Quota) -> Option<Overbooking> {
        let (spec, now) = (&quota.spec, self.usage.now());
        spec.bookings().next()?;
        let own = self.seniority(&spec.id);
        let mut calendar = self.usage.tree().calendar(spec, &|other| {
            self.seniority(other) < own || self.is_above(other, quota)
        });
        spec.bookings().find_map(|booking| {
            let obstacle = calendar.obstacle_to(&spec.id, booking, now);
            calendar.add(&spec.id, booking);
            obstacle
        })
    }

    /// An ancestor's booking adds to its limits, however late it came.
    fn is_above(&self, other: &QuotaId, quota: &Quota) -> bool {
        self.usage
            .tree()
            .chain(quota)
            .skip(1)
            .any(|ancestor| ancestor.spec.id == *other)
    }

    /// A booking has no time of its own, and a quota's version rises with each write of its status too. So the version
    /// decides only between quotas whose status does not yet.
    fn seniority(&self, id: &QuotaId) -> (Standing, u64) {
        let standing = match ClusterGpuQuota::stored_status(id.name(), self.store) {
            Some((_, generation, status)) if status.observed_generation == Some(generation) => {
                match status.conditions.iter().any(|condition| condition.reason == OVERBOOKED) {
                    true => Standing::Overbooked,
                    false => Standing::Fits,
                }
            }
            _ => Standing::NotYetJudged,
        };
        (standing, row_of(id, self.store).map_or(0, |row| row.version))
    }
}
