//! Whether the quotas above a ClusterGPUQuota can keep what it and its descendants are guaranteed.

use admitd_core::admission::violation::Violation;
use admitd_core::store::Undecided;
use admitd_quota::amount::{Amount, ByMeasure, Measure};
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuotaSpec;
use admitd_quota::tree::sums::Sum;
use admitd_quota::usage::{Usage, UsageView};

use super::{Candidate, MAX_DEPTH};
use crate::policy::Report;

impl Candidate<'_> {
    pub(super) fn faults_of_guarantees(&self) -> Result<Vec<Violation>, Undecided> {
        let limits = self.parsed.written_limits();
        let below = self.guarantees_under(self.name, "", MAX_DEPTH)?;
        let mut faults = Vec::new();
        for (measure, guaranteed, limit) in excesses(&self.parsed.guaranteed, limits) {
            let message =
                format!("{guaranteed} is guaranteed, but limits.{measure} is {limit}; lower it or raise the limit");
            faults.push(Violation::new(
                "guarantee",
                format!("spec.guaranteed.{measure}"),
                message,
            ));
        }
        for (measure, guaranteed, limit) in excesses(&below, limits) {
            let message = format!(
                "{limit} is less than the {guaranteed} that its children are guaranteed; lower theirs first, or if this change does so later on, apply it again"
            );
            faults.push(Violation::new("guarantee", format!("spec.limits.{measure}"), message));
        }
        faults.extend(self.faults_in_ancestors(&below)?);
        Ok(faults)
    }

    /// The fault of the nearest ancestor that would be overbooked. `below` is guaranteed to the candidate's
    /// descendants.
    fn faults_in_ancestors(&self, below: &Amount) -> Result<Vec<Violation>, Undecided> {
        let old: Option<ClusterGpuQuotaSpec> = self.cx.old_spec();
        let in_same_place = old.filter(|old| old.parent() == self.spec.parent());
        // The guarantees of the branch that leads here, in each ancestor in turn, without this write and with it.
        let mut before = in_same_place
            .map(|old| old.guaranteed.amount().at_least(below))
            .unwrap_or_default();
        let mut after = self.parsed.guaranteed.at_least(below);
        let mut branch = self.name;
        let mut next = self.spec.parent();
        let mut faults = Vec::new();
        for _ in 0..MAX_DEPTH {
            let Some(name) = next.filter(|_| faults.is_empty() && after.exceeds(&before)) else {
                break;
            };
            let Some(ancestor) = self.stored(name)? else { break };
            let others = self.guarantees_under(name, branch, MAX_DEPTH)?;
            before += &others;
            after += &others;
            for (measure, guaranteed, limit) in excesses(&after, &ancestor.spec.limits.by_measure()) {
                if after.get(measure) > before.get(measure) {
                    let message = format!(
                        "with this, {guaranteed} is guaranteed to the children of {name}, whose limits.{measure} is {limit}; \
                         lower it or raise that limit, or if this change does so later on, apply it again"
                    );
                    faults.push(Violation::new(
                        "guarantee",
                        format!("spec.guaranteed.{measure}"),
                        message,
                    ));
                }
            }
            let own = ancestor.spec.guaranteed.amount();
            before = before.at_least(&own);
            after = after.at_least(&own);
            branch = name;
            next = ancestor.spec.parent();
        }
        Ok(faults)
    }

    /// The amount that `parent` keeps for its descendants while they are idle, without those of the child `except`.
    /// Stored quotas may form a cycle.
    fn guarantees_under(&self, parent: &str, except: &str, levels: usize) -> Result<Amount, Undecided> {
        let mut total = Amount::default();
        for (key, child) in self.children_of(parent)? {
            if levels > 0 && key.name != except {
                let below = self.guarantees_under(&key.name, "", levels - 1)?;
                total += child.spec.guaranteed.amount().at_least(below);
            }
        }
        Ok(total)
    }

    pub(super) fn warn_of_weak_guarantees(&self, usage: &Usage, report: &mut Report) {
        let own = &self.parsed.guaranteed;
        let tree = usage.tree();
        let Some(parent) = self
            .parsed
            .parent
            .as_ref()
            .and_then(|key| tree.quota(key))
            .filter(|_| !own.is_zero())
        else {
            return;
        };
        let used = usage.would_use(&self.parsed, self.cx.view.store()).unwrap_or_default();
        let stored = tree.quota(&self.parsed.id).map(|quota| quota.spec.guaranteed.clone());
        let added = own.beyond(used.at_least(stored.unwrap_or_default()));
        let store = self.cx.view.store();
        let headroom = UsageView { usage, store }.headroom(tree.chain(parent), Sum::Used, Amount::NONE);
        for ancestor in tree.chain(parent) {
            for (measure, limit) in ancestor.spec.limits(usage.now()) {
                let name = &ancestor.spec.id;
                let is_of_every_gpu = !matches!(measure, Measure::Model(_));
                if own.get(measure) == 0 && is_of_every_gpu {
                    let message = format!(
                        "others can fill limits.{measure} of {name}, and so take this room; guarantee {measure} too"
                    );
                    report.warn("spec.guaranteed", message);
                } else if !headroom.fits(ancestor, measure, limit, added.exactly(measure)) {
                    let message = format!("{name} has no room for it now, and will pass its limit if this is used");
                    report.warn(format!("spec.guaranteed.{measure}"), message);
                }
            }
        }
    }
}

/// The measures by which `amount` is over `limits`, with both numbers as people write them.
fn excesses<'a>(amount: &Amount, limits: &'a ByMeasure) -> Vec<(&'a Measure, String, String)> {
    let mut found = Vec::new();
    for (measure, &limit) in limits.iter().filter(|(measure, limit)| amount.get(measure) > **limit) {
        found.push((measure, measure.figure(amount.get(measure)), measure.figure(limit)));
    }
    found
}
