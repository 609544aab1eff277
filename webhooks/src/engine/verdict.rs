//! The result of judging a request, after modes and exceptions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::text::one_line;
use admitd_quota::ledger::ReservationRequest;
use admitd_quota::workload::about::CREATED_BY;
use json_patch::{AddOperation, Patch, PatchOperation};
use serde_json::value::RawValue;

use crate::policy::Mode;
use crate::policy::builtin::kserve::connections::SecretValues;
use crate::vap::Objection;

/// The API server and kubectl handle long answers badly, and nobody reads this far.
const MAX_LINES: usize = 100;

/// What a violation does to its request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The request is denied.
    Denied,
    /// The request is patched to ask for less, as when an autoscaler gets fewer replicas.
    Reduced,
    /// The policy is in `warn` mode.
    Warned,
    /// The policy is in `audit` mode.
    Audited,
    /// An exception applies, for this reason.
    Excepted(String),
}

impl Effect {
    pub(super) fn of(mode: Mode) -> Self {
        match mode {
            Mode::Enforce => Self::Denied,
            Mode::Warn => Self::Warned,
            Mode::Audit | Mode::Off => Self::Audited,
        }
    }

    /// The name in logs, metrics and reports.
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Reduced => "reduced",
            Self::Warned => "warned",
            Self::Audited => "audited",
            Self::Excepted(_) => "excepted",
        }
    }
}

/// A violation of one policy. It displays as `[policy] path: message`, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The policy's id.
    pub policy: Arc<str>,
    /// What is wrong.
    pub violation: Violation,
    /// What follows from it.
    pub effect: Effect,
}

impl From<Objection> for Finding {
    fn from(objection: Objection) -> Self {
        Self {
            policy: objection.policy,
            violation: objection.violation,
            effect: Effect::of(objection.mode),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Violation { path, message, .. } = &self.violation;
        write!(f, "[{}] {}: {}", self.policy, one_line(path), one_line(message))?;
        if let Effect::Excepted(reason) = &self.effect {
            write!(f, " (excepted: {})", one_line(reason))?;
        }
        Ok(())
    }
}

/// A policy's remark on something that it allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Advice {
    /// The policy's id.
    pub policy: Arc<str>,
    /// The field that it is about.
    pub path: String,
    /// The remark.
    pub message: String,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { policy, path, message } = self;
        write!(f, "[{policy}] {}: {}", one_line(path), one_line(message))
    }
}

/// The changes of all mutating policies together.
#[derive(Clone, Debug)]
pub struct Mutation {
    /// The policies that changed something.
    pub policies: Vec<Arc<str>>,
    /// From the request's object to `object`.
    pub patch: Patch,
    /// The object as patched.
    pub object: Box<RawValue>,
}

/// Everything that the policies said about a request.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    /// Violations, in the order of the policies.
    pub findings: Vec<Finding>,
    /// Remarks for the user.
    pub advice: Vec<Advice>,
    /// The changes to make. A denied request has none.
    pub mutation: Option<Mutation>,
    /// GPU growth that fits the view. In a cluster it stands only once the ledger grants it.
    pub reservation: Option<ReservationRequest>,
    /// What a report must not show of the object and its patch. Only `check` and `audit` fill it in.
    pub secrets: SecretValues,
}

impl Verdict {
    /// The policies that changed the object. Noting its creator does not count, since only a server in a cluster does
    /// that, and to every new workload.
    pub fn patched_by(&self) -> &[Arc<str>] {
        let notes_creator = |change: &PatchOperation| {
            let PatchOperation::Add(AddOperation { path, value }) = change else {
                return false;
            };
            let mut added = (path.back().map(|key| key.decoded().into_owned()), value);
            // The patch adds the maps that are missing on the way.
            while let Some((key, inner)) = added
                .1
                .as_object()
                .filter(|map| map.len() == 1)
                .and_then(|map| map.iter().next())
            {
                added = (Some(key.clone()), inner);
            }
            added.0.as_deref() == Some(CREATED_BY)
        };
        let mutation = self
            .mutation
            .as_ref()
            .filter(|mutation| !mutation.patch.iter().all(notes_creator));
        mutation.map_or(&[], |mutation| &mutation.policies)
    }

    /// The findings that deny the request.
    pub fn denials(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.effect == Effect::Denied)
    }

    /// The findings by which the request does not get what it asks for, in whole or in part.
    pub fn refusals(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| matches!(finding.effect, Effect::Denied | Effect::Reduced))
    }

    /// Denies the request because the ledger did not grant its reservation.
    pub fn refuse_reservation(&mut self, policy: &str, violations: Vec<Violation>) {
        for violation in violations {
            self.findings.push(Finding {
                policy: policy.into(),
                violation,
                effect: Effect::Denied,
            });
        }
    }

    /// Joins the verdict of the policies that ran after these, on the object as these have patched it.
    pub fn followed_by(mut self, later: Self) -> Self {
        self.findings.extend(later.findings);
        self.advice.extend(later.advice);
        self.reservation = self.reservation.or(later.reservation);
        self.mutation = match (self.mutation, later.mutation) {
            (Some(mut first), Some(second)) => {
                first.policies.extend(second.policies);
                first.patch.0.extend(second.patch.0);
                first.object = second.object;
                Some(first)
            }
            (first, second) => first.or(second),
        };
        if !self.allowed() {
            self.mutation = None;
            self.reservation = None;
        }
        self
    }

    /// Whether the request is admitted.
    pub fn allowed(&self) -> bool {
        self.denials().next().is_none()
    }

    /// The message of the denial, a line for each violation.
    pub fn denial(&self) -> Option<String> {
        if self.allowed() {
            return None;
        }
        let lines = capped(self.denials().map(Finding::to_string));
        Some(lines.join("\n"))
    }

    /// The patch, if anything changes.
    pub fn patch(&self) -> Option<&Patch> {
        self.mutation.as_ref().map(|mutation| &mutation.patch)
    }

    /// What the user is warned of.
    pub fn warnings(&self) -> Vec<String> {
        let is_warning =
            |finding: &&Finding| matches!(finding.effect, Effect::Reduced | Effect::Warned | Effect::Excepted(_));
        let findings = self.findings.iter().filter(is_warning).map(Finding::to_string);
        let advice = self.advice.iter().map(Advice::to_string);
        capped(findings.chain(advice))
    }

    /// For the API server's audit log: by policy, the violations that did not deny.
    pub fn audit_annotations(&self) -> BTreeMap<&str, String> {
        let mut by_policy: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for finding in &self.findings {
            if finding.effect != Effect::Denied {
                by_policy.entry(&finding.policy).or_default().push(finding.to_string());
            }
        }
        let mut annotations = BTreeMap::new();
        for (policy, lines) in by_policy {
            annotations.insert(policy, capped(lines.into_iter()).join("\n"));
        }
        annotations
    }
}

/// The first [`MAX_LINES`] of `lines`, and a count of the rest.
fn capped(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<String> = lines.by_ref().take(MAX_LINES).collect();
    let more = lines.count();
    if more > 0 {
        shown.push(format!("and {more} more"));
    }
    shown
}
