//! Denials for a budget that is spent. None stops a replacement Pod or a rollout.

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::counted;
use admitd_core::store::Undecided;

use super::QuotaCheck;
use crate::amount::Amount;
use crate::api::budget::Level;
use crate::api::month::Month;
use crate::api::token_budget::TokenBudget;

impl QuotaCheck<'_> {
    fn spends_more(&self) -> bool {
        self.expands() || self.replaces_an_orphan()
    }

    fn replaces_an_orphan(&self) -> bool {
        self.affected
            .iter()
            .any(|workload| self.judge.proposal.replaces_an_orphan(workload))
    }

    pub(super) fn token_budget(&mut self) -> Result<(), Undecided> {
        let quota = &self.quota.spec;
        let Some(name) = quota.token_budget.as_ref().filter(|_| self.spends_more()) else {
            return Ok(());
        };
        let (reason, state) = match self
            .judge
            .proposal
            .read
            .get::<TokenBudget>(quota.id.namespace(), name)?
        {
            None => ("budget-missing", "does not exist; create it".to_owned()),
            Some(budget) if budget.is_spent() => (
                "budget-spent",
                format!(
                    "is spent (${:.2} of ${:.2}); raise its limit",
                    budget.spend, budget.limit
                ),
            ),
            Some(_) => return Ok(()),
        };
        let needs = self.needs();
        let budget = Key::new(quota.id.namespace(), name);
        let message = format!("{needs} more, but TokenBudget {budget}, the costBudgetRef of {quota}, {state}");
        self.deny(reason, self.path, message);
        Ok(())
    }

    pub(super) fn monthly_budget(&mut self) {
        let quota = &self.quota.spec;
        if quota.budget.is_empty() || !self.spends_more() {
            return;
        }
        let proposal = &self.judge.proposal;
        let consumption = quota.consumption(Some(&proposal.change.key.namespace), proposal.now);
        let Some(line) = quota.budget.lines(consumption).max_by_key(|line| line.level()) else {
            return;
        };
        let month = Month::at(proposal.now);
        let state = format!(
            "budget.{} of {quota} is {}, and {:.2} is spent in {month}",
            line.field, line.limit, line.spent
        );
        let next_month = month.plus(1).first_day();
        match line.level() {
            Level::Ample => {}
            Level::NearlySpent => {
                let message = format!("{state}; once all is, nothing can grow until {next_month}");
                self.findings
                    .warnings
                    .push(Violation::new("budget", self.path, message));
            }
            Level::Spent => {
                let step = &self.judge.used.step;
                let [before, after] = [&step.before, &step.after].map(Amount::gpus);
                let growth =
                    if self.judge.proposal.is_preemptible() || self.affected.iter().any(|own| own.borrows_more()) {
                        "spare GPUs".into()
                    } else if after > before {
                        format!("{}, up from {before}", counted(after, "GPU"))
                    } else if self.replaces_an_orphan() {
                        "more GPUs beside the Pods that were taken away from it".into()
                    } else {
                        "larger GPUs".into()
                    };
                let needs = self.needs();
                let message =
                    format!("{needs} {growth}, but {state}; wait until {next_month}, or ask for a larger budget");
                self.deny("budget", self.path, message);
            }
        }
    }
}
