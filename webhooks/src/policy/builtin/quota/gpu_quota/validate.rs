//! What `gpu-quota` says of one request.

use std::sync::Arc;

use admitd_core::admission::review::Operation;
use admitd_core::admission::violation::Violation;
use admitd_core::k8s::object::Object;
use admitd_core::store::Undecided;
use admitd_quota::admit::affected::AffectedWorkload;
use admitd_quota::admit::change::{Change, Written};
use admitd_quota::admit::checks::{Findings, Judge, hidden_gpus};
use admitd_quota::admit::projected::Proposal;
use admitd_quota::ledger::ReservationRequest;
use admitd_quota::tree::Quota;
use admitd_quota::usage::reservations::Reservations;
use admitd_quota::usage::{Usage, UsageView};
use admitd_quota::workload::kind::{Assessor, Role, WorkloadKind};
use admitd_quota::workload::kinds::pod::LivePod;
use admitd_quota::workload::kinds::table::CRON_JOBS;

use super::rollout::Update;
use super::visible_devices::VisibleDevices;
use super::{GpuQuotaPolicy, advice, claim_protection, default_gpus, forced_deletion, fractions, kueue};
use crate::policy::{Context, Report};

type Quotas<'a> = Vec<&'a Quota>;

pub(super) struct Verdicts<'a> {
    pub policy: &'a GpuQuotaPolicy,
    pub cx: &'a Context<'a>,
    pub usage: &'a Usage,
}

impl<'a> Verdicts<'a> {
    pub fn new(policy: &'a GpuQuotaPolicy, cx: &'a Context<'a>) -> Result<Self, Undecided> {
        let usage = cx.view.usage();
        Ok(Self {
            policy,
            cx,
            usage: usage.ok_or_else(|| Undecided::because("the view keeps no GPU usage"))?,
        })
    }

    pub fn validate(&self, report: &mut Report) -> Result<(), Undecided> {
        let outcome = match self.is_deletion() {
            true => self.validate_deletion(report),
            false => self.validate_write(report),
        };
        match outcome {
            Err(Undecided::Failed(violation)) if self.passes_undecided() || self.only_warns() => {
                warn_of([violation], report);
            }
            outcome => outcome?,
        }
        let has_a_say = report.reservation.is_some() || report.missing_patch.is_some() || !report.violations.is_empty();
        if has_a_say && self.only_warns() {
            warn_of(report.missing_patch.take(), report);
            report.reservation = None;
            warn_of(std::mem::take(&mut report.violations), report);
        }
        Ok(())
    }

    /// Whether every quota over the namespace is in `warn` mode, so that nothing may deny, not even the ledger.
    fn only_warns(&self) -> bool {
        let quotas = self.quotas().unwrap_or_default();
        !quotas.is_empty() && !quotas.iter().any(|quota| quota.enforces())
    }

    /// A namespace must be able to go, a CronJob starts nothing itself, and a `/scale` does not show whether it is about GPUs.
    fn passes_undecided(&self) -> bool {
        let is_declared = self.kind().is_some_and(|kind| matches!(kind.role, Role::Templated(_)));
        self.is_deletion() || self.cx.is(CRON_JOBS) || (is_declared && self.cx.request.sub_resource == "scale")
    }

    fn is_deletion(&self) -> bool {
        self.cx.request.operation == Operation::Delete || self.cx.request.sub_resource == "eviction"
    }

    fn validate_write(&self, report: &mut Report) -> Result<(), Undecided> {
        // Shrinking must work even while the quotas cannot be read.
        let quotas = self.quotas();
        if quotas.as_ref().is_ok_and(Vec::is_empty) {
            return Ok(());
        }
        if self.cx.request.sub_resource.is_empty() {
            self.check_label(self.kind(), report)?;
        }
        if self.cx.is(CRON_JOBS) {
            record(self.check_cron_job(&quotas?)?, report);
            return Ok(());
        }
        if let Some(kind) = self
            .kind()
            .filter(|_| !["scale", "status"].contains(&&*self.cx.request.sub_resource))
        {
            match &quotas {
                Ok(quotas) => self.check_pod_specs(kind, quotas, report)?,
                // What would be denied under a quota must not pass because no quota can be read.
                Err(undecided) if self.has_faulty_pod_specs(kind)? => return Err(undecided.clone()),
                Err(_) => {}
            }
        }
        let with_defaults = self.change_with_default_gpus()?;
        // The view will not have the defaults, so no reservation could be settled. The Pods are checked as they come.
        let reserves = with_defaults.is_none();
        let change = match with_defaults {
            Some(change) => change,
            None => self.change()?,
        };
        let Some(change) = change else {
            return Ok(());
        };
        let affected = change.affected_workloads(self.usage, self.cx.read)?;
        if affected.iter().all(AffectedWorkload::is_harmless) {
            return Ok(());
        }
        if self.policy.defer_to_kueue && kueue::is_admission(self.cx, &change, &affected)? {
            return Ok(());
        }
        let grows = affected.iter().any(AffectedWorkload::grows);
        let kept = self.kept_for_waiting_pods(&change, &affected);
        let proposal = self.proposal(&change, &affected, &kept);
        if grows {
            self.require_tables(&proposal)?;
        }
        let quotas = quotas?;
        let judge = Judge::new(proposal, &quotas);
        let mut findings = judge.findings()?;
        if findings.violations.is_empty() {
            findings.violations.extend(self.out_of_turn(&proposal)?);
        }
        if grows && reserves && findings.violations.is_empty() {
            change.reach_base(self.cx.read)?;
            let dry_run = self.cx.request.dry_run;
            advice::room_left(&judge, dry_run, report);
            report.reservation = Some(ReservationRequest {
                change: Arc::new(change),
                dry_run,
            });
        }
        record(findings, report);
        Ok(())
    }

    /// Checks what matters about a Pod or its template beside its charge.
    fn check_pod_specs(
        &self,
        kind: &'static WorkloadKind,
        quotas: &Quotas,
        report: &mut Report,
    ) -> Result<(), Undecided> {
        if self.policy.deny_visible_devices {
            VisibleDevices {
                cx: self.cx,
                kind,
                usage: self.usage,
            }
            .check(report)?;
        }
        if matches!(kind.role, Role::Pod) {
            report.deny_all(self.oversized_borrower());
        }
        match (kind.role, self.cx.old) {
            (Role::ResourceClaim, _) => report.deny_all(claim_protection::violation(self.cx, kind, self.usage)?),
            (Role::Pod, Some(old)) => report.deny_all(fractions::changed_annotations(old, self.cx.object)),
            (Role::Pod, None) if self.cx.object.spec_text().contains("nodeName") => {
                let pod = kind.source.project(self.cx.object)?;
                // A Pod that is stored, as `audit` sees it, has had its scheduler.
                let is_new = self.cx.object.meta.version() == 0;
                report.deny_all(
                    pod.downcast_ref::<LivePod>()
                        .filter(|_| is_new)
                        .and_then(fractions::without_scheduler),
                );
            }
            _ => {}
        }
        if kind.is_pod_or_claim() {
            return Ok(());
        }
        let update = Update {
            cx: self.cx,
            kind,
            usage: self.usage,
            assessor: self.assessor(),
        };
        match update.warn_of_stalls(quotas, report) {
            Err(Undecided::Failed(_)) => Ok(()),
            outcome => outcome,
        }
    }

    fn has_faulty_pod_specs(&self, kind: &'static WorkloadKind) -> Result<bool, Undecided> {
        let mut report = Report::default();
        self.check_pod_specs(kind, &Quotas::new(), &mut report)?;
        Ok(!report.violations.is_empty() || report.missing_patch.is_some())
    }

    /// Makes sure that the tables can be relied on. A Pod within its workload's charge needs only the running sum, so a
    /// kind that cannot be listed stops no replacement.
    fn require_tables(&self, proposal: &Proposal) -> Result<(), Undecided> {
        let rises = |workload| {
            let step = proposal.step_of(workload);
            step.after.exceeds(step.before)
        };
        if !proposal.change.kind.is_pod_or_claim() || proposal.affected.iter().any(rises) {
            for source in self.usage.sources() {
                self.cx.read.table(*source)?;
            }
            return Ok(());
        }
        let pods_and_claims = self.usage.counted().kinds.iter().filter(|kind| kind.is_pod_or_claim());
        for source in pods_and_claims.flat_map(|kind| kind.sources()) {
            self.cx.read.table(source)?;
        }
        Ok(())
    }

    fn validate_deletion(&self, report: &mut Report) -> Result<(), Undecided> {
        let quotas = self.quotas()?;
        if quotas.is_empty() {
            return Ok(());
        }
        if let Some(kind) = self.kind().filter(|kind| kind.is_pod_or_claim()) {
            report.deny_all(match kind.role {
                Role::ResourceClaim => claim_protection::violation(self.cx, kind, self.usage)?,
                _ if self.cx.is_create() => forced_deletion::of_eviction(self.cx, kind, self.usage)?,
                _ => forced_deletion::of_delete(self.cx, kind, self.usage)?,
            });
            return Ok(());
        }
        let Some(change) = self.change()? else {
            return Ok(());
        };
        let users = hidden_gpus::users_of_deleted(&change, self.usage.hardware(), self.cx.read)?;
        if !users.is_empty() {
            record(hidden_gpus::findings_of_deletion(&change, &users, &quotas), report);
        }
        Ok(())
    }

    pub fn kind(&self) -> Option<&'static WorkloadKind> {
        let mut kinds = self.usage.counted().kinds.iter().copied();
        kinds.find(|kind| self.cx.is(*kind.source.resource))
    }

    pub fn quotas(&self) -> Result<Quotas<'a>, Undecided> {
        self.usage.covering(self.cx.namespace, self.cx.read)
    }

    pub fn assessor(&self) -> Assessor<'a> {
        Assessor {
            namespace: self.cx.namespace,
            hardware: self.usage.hardware(),
            read: self.cx.read,
        }
    }

    pub fn change(&self) -> Result<Option<Change>, Undecided> {
        Ok(Change::of(self.cx.written(), &self.usage.counted().kinds)?)
    }

    /// The change with the GPUs that a LimitRange will add. The outer `None` means that it adds none.
    fn change_with_default_gpus(&self) -> Result<Option<Option<Change>>, Undecided> {
        let Some(new) = default_gpus::filled_in(self.cx.object, self.cx, self.usage)? else {
            return Ok(None);
        };
        let old = self
            .cx
            .old
            .map(|old| default_gpus::filled_in(old, self.cx, self.usage))
            .transpose()?
            .flatten();
        let old = old.as_deref().map(Object::parse).transpose()?;
        Ok(Some(self.change_to(&new, old.as_ref().or(self.cx.old))?))
    }

    /// The change, if the request wrote the JSON `new` over `old`.
    pub fn change_to(&self, new: &str, old: Option<&Object>) -> Result<Option<Change>, Undecided> {
        let written = Written {
            object: &Object::parse(new)?,
            old,
            ..self.cx.written()
        };
        Ok(Change::of(written, &self.usage.counted().kinds)?)
    }

    pub fn view(&self) -> UsageView<'a> {
        UsageView {
            usage: self.usage,
            store: self.cx.read.store(),
        }
    }

    /// The only reservations that a policy knows. Those of writes in flight are in the ledger.
    pub fn kept_for_waiting_pods(&self, change: &Change, affected: &[AffectedWorkload]) -> Reservations {
        let mut kept = Reservations::default();
        self.view()
            .keep_room_ahead_of(self.proposal(change, affected, &Reservations::default()), &mut kept);
        kept
    }

    pub fn proposal<'b>(
        &'b self,
        change: &'b Change,
        affected: &'b [AffectedWorkload],
        reservations: &'b Reservations,
    ) -> Proposal<'b> {
        Proposal {
            change,
            affected,
            usage: self.usage,
            reservations,
            read: self.cx.read,
            now: self.usage.now(),
        }
    }
}

fn record(findings: Findings, report: &mut Report) {
    report.deny_all(findings.violations);
    warn_of(findings.warnings, report);
}

fn warn_of(violations: impl IntoIterator<Item = Violation>, report: &mut Report) {
    for Violation { path, message, .. } in violations {
        report.warn(path, message);
    }
}
