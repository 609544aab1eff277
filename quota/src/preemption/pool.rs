//! A copy of the quotas with what runs under each, on which stops and starts are tried out.

use std::collections::HashMap;

use admitd_core::k8s::quota_id::QuotaId;

use crate::amount::{Amount, ByMeasure, Measure};
use crate::tree::Quota;
use crate::tree::sums::Sum;
use crate::usage::UsageView;

/// The position of a quota in a [`Pool`].
pub(super) type Index = usize;

/// The quotas themselves, which no trial changes. A default quota is there once for each of its namespaces.
#[derive(Default)]
pub(super) struct Quotas {
    pub all: Vec<Entry>,
    by_id: HashMap<QuotaId, Index>,
    of_namespaces: HashMap<(QuotaId, Box<str>), Index>,
    /// What each has committed to regular Pods.
    regular: Vec<Amount>,
}

pub(super) struct Entry {
    pub id: QuotaId,
    parent: Option<Index>,
    /// Empty in warn mode.
    limits: ByMeasure,
    guaranteed: Amount,
    /// The part of the guarantee that the parent does not lend.
    kept: Amount,
}

/// What each quota has committed in the running sum.
#[derive(Clone)]
pub(super) struct Pool<'a> {
    quotas: &'a [Entry],
    committed: Vec<Amount>,
}

impl Quotas {
    pub fn of(view: UsageView) -> Self {
        let tree = view.usage.tree();
        let mut listed: Vec<&Quota> = tree.quotas().filter(|quota| !quota.spec.is_default).collect();
        listed.sort_by_cached_key(|quota| (tree.chain(quota).count(), &quota.spec.id));
        let mut quotas = Self::default();
        for quota in listed {
            let parent = tree
                .chain(quota)
                .nth(1)
                .and_then(|parent| quotas.by_id.get(&parent.spec.id).copied());
            let index = quotas.push(quota, parent, tree.outside_children(quota, Sum::Regular), view);
            quotas.by_id.insert(quota.spec.id.clone(), index);
        }
        for (index, entry) in quotas.all.iter().enumerate().rev() {
            let taken = quotas.regular[index].at_least(&entry.kept);
            entry
                .parent
                .into_iter()
                .for_each(|parent| quotas.regular[parent] += &taken);
        }
        quotas
    }

    fn push(&mut self, quota: &Quota, parent: Option<Index>, regular: Amount, view: UsageView) -> Index {
        let limits = quota.spec.limits(view.usage.now()).filter(|_| quota.enforces());
        self.all.push(Entry {
            id: quota.spec.id.clone(),
            parent,
            limits: limits.map(|(measure, limit)| (measure.clone(), limit)).collect(),
            guaranteed: quota.guaranteed.clone(),
            kept: quota.kept_in(Sum::Running).clone(),
        });
        self.regular.push(regular);
        self.all.len() - 1
    }

    /// The lowest quotas over `namespace`.
    pub fn leaves_of(&mut self, namespace: &str, view: UsageView) -> Vec<Index> {
        let coverage = view.usage.coverage(namespace, view.store);
        let mut leaves = Vec::new();
        for quota in coverage.leaves.iter().filter_map(|id| view.usage.tree().quota(id)) {
            let id = &quota.spec.id;
            if !quota.spec.is_default {
                leaves.extend(self.by_id.get(id));
                continue;
            }
            let key = (id.clone(), namespace.into());
            let index = self.of_namespaces.get(&key).copied().unwrap_or_else(|| {
                self.push(
                    quota,
                    None,
                    view.usage.of_namespace(namespace, Sum::Regular).clone(),
                    view,
                )
            });
            self.of_namespaces.insert(key, index);
            leaves.push(index);
        }
        leaves
    }

    /// The pool with only the regular Pods that run.
    pub fn pool(&self) -> Pool<'_> {
        Pool {
            quotas: &self.all,
            committed: self.regular.clone(),
        }
    }
}

impl<'a> Pool<'a> {
    /// `quota`, and then its ancestors.
    pub fn chain(&self, quota: Index) -> impl Iterator<Item = Index> + use<'a> {
        let quotas = self.quotas;
        std::iter::successors(Some(quota), |index| quotas[*index].parent)
    }

    pub fn add(&mut self, leaves: &[Index], amount: &Amount) {
        self.replace(leaves, Amount::NONE, amount, &mut |_, _, _| {});
    }

    pub fn remove(&mut self, leaves: &[Index], amount: &Amount) {
        self.replace(leaves, amount, Amount::NONE, &mut |_, _, _| {});
    }

    /// Adds `amount` if it fits. If not, returns the first limit that it would pass.
    pub fn try_add(&mut self, leaves: &[Index], amount: &Amount) -> Result<(), (Index, &'a Measure)> {
        let (quotas, mut outcome) = (self.quotas, Ok(()));
        self.replace(leaves, Amount::NONE, amount, &mut |index, before, after| {
            let is_passed = |(measure, limit): &(&Measure, &u64)| {
                after.exactly(measure) > before.exactly(measure).max(measure.exactly(**limit))
            };
            let passed = quotas[index].limits.iter().find(is_passed);
            outcome = outcome.and(passed.map_or(Ok(()), |(measure, _)| Err((index, measure))));
        });
        outcome.inspect_err(|_| self.remove(leaves, amount))
    }

    /// The same answer as [`Self::try_add`], with nothing added.
    pub fn fits(&mut self, leaves: &[Index], amount: &Amount) -> Result<(), (Index, &'a Measure)> {
        self.try_add(leaves, amount).map(|()| self.remove(leaves, amount))
    }

    /// `changed` is told what each quota had committed, and has now.
    fn replace(
        &mut self,
        leaves: &[Index],
        before: &Amount,
        after: &Amount,
        changed: &mut dyn FnMut(Index, &Amount, &Amount),
    ) {
        for leaf in leaves {
            let (mut before, mut after) = (before.clone(), after.clone());
            for index in self.chain(*leaf) {
                let new = (&self.committed[index] + after).beyond(before);
                changed(index, &self.committed[index], &new);
                let kept = &self.quotas[index].kept;
                (before, after) = (self.committed[index].at_least(kept), new.at_least(kept));
                self.committed[index] = new;
            }
        }
    }

    /// The [exact](Amount::exactly) amount by which `quota` is over its limit for `measure`.
    pub fn excess(&self, quota: Index, measure: &Measure) -> u128 {
        let limit = self.quotas[quota].limits.get(measure);
        limit.map_or(0, |limit| {
            self.committed[quota]
                .exactly(measure)
                .saturating_sub(measure.exactly(*limit))
        })
    }

    /// The limits that are passed, those of children before those of their parents.
    pub fn overruns(&self) -> Vec<(Index, &'a Measure)> {
        let quotas = self.quotas.iter().enumerate().rev();
        let limits = quotas.flat_map(|(index, quota)| quota.limits.keys().map(move |measure| (index, measure)));
        limits
            .filter(|(index, measure)| self.excess(*index, measure) > 0)
            .collect()
    }

    /// Whether a quota between one of `leaves` and `ancestor` has all that it runs of `measure` within its guarantee.
    pub fn is_within_guarantee(&self, leaves: &[Index], ancestor: Index, measure: &Measure) -> bool {
        let mut between = leaves
            .iter()
            .flat_map(|leaf| self.chain(*leaf).take_while(|index| *index != ancestor));
        between.any(|index| self.committed[index].exactly(measure) <= self.quotas[index].guaranteed.exactly(measure))
    }
}
