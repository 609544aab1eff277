//! A CronJob takes no room until it runs. But one whose Job could never fit would fail every night, with nobody looking.

use admitd_core::k8s::object::Object;
use admitd_core::store::Undecided;
use admitd_quota::admit::checks::Findings;
use admitd_quota::admit::checks::limits::{in_words, never_fits, reason_for};
use admitd_quota::amount::Amount;
use admitd_quota::tree::Quota;
use admitd_quota::tree::sums::Sum;
use serde::Deserialize;
use serde_json::Value;

use super::validate::Verdicts;

/// The name of the kind that a CronJob makes.
pub(super) const JOB_KIND: &str = "jobs.batch";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: bool,
    job_template: Option<Value>,
}

impl Verdicts<'_> {
    pub(super) fn check_cron_job(&self, quotas: &[&Quota]) -> Result<Findings, Undecided> {
        let mut findings = Findings::default();
        let (charge, sum) = self.charge_of_one_run(self.cx.object)?;
        let old = self.cx.old.and_then(|old| self.charge_of_one_run(old).ok());
        if old.is_some_and(|(old, old_sum)| old_sum == sum && !charge.exceeds(old)) {
            return Ok(findings);
        }
        for quota in quotas {
            if let Some((measure, most)) = never_fits(&charge, sum, quota, self.cx.namespace, self.view()) {
                let message = format!(
                    "exceeded quota: each Job of CronJob {} needs {}, and could never start ({} of {} leaves it at most {most}).",
                    self.cx.object.meta.name_or_prefix(),
                    in_words(&charge, measure),
                    quota.spec.field(measure),
                    quota.spec
                );
                findings.add(quota, reason_for(measure), "spec.jobTemplate", message);
            }
        }
        Ok(findings)
    }

    /// The GPUs of one Job, and the sum that they must fit.
    fn charge_of_one_run(&self, cron_job: &Object) -> Result<(Amount, Sum), Undecided> {
        let Spec { suspend, job_template } = cron_job.spec()?;
        let (Some(jobs), Some(template), false) = (self.usage.counted().kind(JOB_KIND), job_template, suspend) else {
            return Ok((Amount::default(), Sum::Used));
        };
        let job = jobs.source.project(&Object::parse(&template.to_string())?)?;
        let demand = jobs
            .workload(&*job)
            .map(|job| job.assess(self.assessor()))
            .transpose()?
            .unwrap_or_default()
            .demand;
        let is_left_to_kueue = self.policy.defer_to_kueue && demand.queued.is_some();
        Ok(if is_left_to_kueue {
            (Amount::default(), Sum::Used)
        } else if demand.preemptible.is_zero() {
            (demand.charge, Sum::Used)
        } else {
            (demand.preemptible, Sum::Running)
        })
    }
}
