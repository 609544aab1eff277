//! One quota in the tree, and what it takes of its parent.
//!
//! Usage can rise with no request to deny, as when a cap is lowered or an owner is deleted. So that a team over its
//! limit blocks only itself, a quota counts toward its parent with no more than its limits and surge, or with what it
//! really runs if that is more. A team with a limit of 4 that declares 40 and runs 4 takes 4 of its parent.

use std::sync::Arc;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_core::k8s::text::{Quoted, listed};
use jiff::Timestamp;

use super::spec::QuotaSpec;
use super::sums::{Sum, Sums};
use crate::amount::{Amount, ByMeasure, Measure};
use crate::api::cluster_gpu_quota::QuotaMode;

/// A GPUQuota or a ClusterGPUQuota, with its place in the tree and its sums.
#[derive(Debug)]
pub struct Quota {
    pub spec: QuotaSpec,
    /// `None` also if the parent is missing, or is this quota's descendant.
    pub parent: Option<Arc<QuotaId>>,
    pub is_in_cycle: bool,
    /// The usage of the namespaces that the quota covers, each counted once.
    pub(super) total: Sums,
    /// The amount that counts against the limits: the usage of the namespaces that no child covers, and for each child
    /// what that takes of its parent. `available` has an example.
    pub committed: Sums,
    /// The part of the used total that descendants have beyond their own limits, and that counts only against those.
    pub(super) overrun_below: Amount,
    /// The limits and the surge of a quota that enforces them.
    ceiling: ByMeasure,
    /// The guarantee, with the bookings that are in force.
    pub guaranteed: Amount,
}

/// The amounts that a quota adds to those of its parent.
#[derive(Default, PartialEq)]
pub(super) struct InParent {
    pub committed: Sums,
    pub overrun: Amount,
}

impl Quota {
    pub fn new(spec: QuotaSpec, now: Timestamp) -> Self {
        let mut quota = Self {
            spec,
            parent: None,
            is_in_cycle: false,
            total: Sums::default(),
            committed: Sums::default(),
            overrun_below: Amount::default(),
            ceiling: ByMeasure::new(),
            guaranteed: Amount::default(),
        };
        quota.pass_time(now);
        quota
    }

    /// Works the ceiling and the guarantee out anew, since raises and bookings start and end.
    pub(super) fn pass_time(&mut self, now: Timestamp) {
        let limits = self.spec.limits(now).filter(|_| self.spec.mode == QuotaMode::Enforce);
        let with_surge = |(measure, limit): (&Measure, u64)| {
            (
                measure.clone(),
                limit.saturating_add(self.spec.surge_for(measure, Amount::NONE)),
            )
        };
        self.ceiling = limits.map(with_surge).collect();
        self.guaranteed = self.spec.guaranteed_at(now, now);
    }

    /// The usage of the quota's namespaces, without what its descendants have beyond their own limits.
    pub fn total(&self, sum: Sum) -> Amount {
        match sum {
            Sum::Used => self.total[sum].beyond(&self.overrun_below),
            Sum::Regular | Sum::Running => self.total[sum].clone(),
        }
    }

    /// Whether this quota denies requests. A quota in a cycle of parents always does, even in warn mode.
    pub fn enforces(&self) -> bool {
        self.spec.mode == QuotaMode::Enforce || self.is_in_cycle
    }

    /// The reason why the quota's limits are not known, so that nothing under it may grow.
    pub fn defect(&self) -> Option<String> {
        match &self.spec.fault {
            Some(fault) => Some(format!("is unreadable at {fault}")),
            None => self
                .is_in_cycle
                .then(|| "is its own ancestor, by a cycle of parents".into()),
        }
    }

    /// The same for a limit on a model that the config lacks. It may have been renamed there, so the limit may be meant for any.
    pub fn unknown_models(&self) -> Option<String> {
        let names = &self.spec.unknown_models;
        (!names.is_empty()).then(|| {
            format!(
                "limits the model {}, which the config does not have",
                listed(names.iter().map(|name| Quoted(name)))
            )
        })
    }

    /// The amount that the quota would take of its parent in one sum, if it had committed `committed` there.
    pub(super) fn taken_of_parent(&self, sum: Sum, committed: &Amount) -> Amount {
        self.contained(sum, committed).at_least(self.kept_in(sum))
    }

    /// The amount that the parent keeps for this quota in one sum. A guarantee that is lent keeps no Pod from running.
    pub fn kept_in(&self, sum: Sum) -> &Amount {
        match sum {
            Sum::Running if self.spec.lends => Amount::NONE,
            _ => &self.guaranteed,
        }
    }

    pub(super) fn contained(&self, sum: Sum, committed: &Amount) -> Amount {
        if sum != Sum::Used {
            return committed.clone();
        }
        let cut = committed.at_most(&self.ceiling);
        if cut == *committed {
            return cut;
        }
        let running_beyond = self.committed[Sum::Regular].beyond(committed);
        cut.at_least(self.committed[Sum::Regular].beyond(running_beyond))
    }

    /// Makes an `edit`. If the parent must follow, returns it with what this quota added to it before and adds now.
    pub(super) fn edited(&mut self, edit: impl FnOnce(&mut Self)) -> Option<(Arc<QuotaId>, InParent, InParent)> {
        let before = self.parent.clone().map(|parent| (parent, self.in_parent()));
        edit(self);
        let (parent, before) = before?;
        let after = self.in_parent();
        (before != after).then_some((parent, before, after))
    }

    pub(super) fn in_parent(&self) -> InParent {
        let committed = Sums::from_fn(|sum| self.taken_of_parent(sum, &self.committed[sum]));
        InParent {
            overrun: self.committed[Sum::Used].beyond(&committed[Sum::Used]) + &self.overrun_below,
            committed,
        }
    }

    /// Replaces what one child adds.
    pub(super) fn replace_child(&mut self, before: &InParent, after: &InParent) {
        self.committed = self.committed.plus(&after.committed).beyond(&before.committed);
        self.overrun_below = (&self.overrun_below + &after.overrun).beyond(&before.overrun);
    }
}
