//! Running the policies of a route, and applying modes and exceptions to what they report.

use std::panic::{AssertUnwindSafe, catch_unwind};

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::{Operation, Request};
use admitd_core::admission::violation::{MAX_MESSAGE, MAX_PATH};
use admitd_core::k8s::json;
use admitd_core::k8s::object::{DecodeError, Object, ROOT};
use admitd_core::k8s::text::clipped;
use admitd_core::store::{Answers, Need, Reader, Undecided};
use jiff::Timestamp;
use serde_json::Value;

use super::active::ActivePolicy;
use super::draft::{self, Draft};
use super::routes::Route;
use super::verdict::{Advice, Effect, Finding, Verdict};
use crate::config::Exception;
use crate::policy::builtin::kserve::connections::SecretValues;
use crate::policy::{Context, Mode, Report, Revision, builtin};
use crate::view::View;

/// How many violations, and how many remarks, are kept of one policy. An answer shows a hundred lines.
const MAX_REPORTED: usize = 1000;

/// All that a verdict depends on, beside the request and the config.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    /// The view.
    pub view: &'a View,
    /// What has been fetched for this request so far.
    pub answers: &'a Answers,
    /// The time, for exceptions that expire.
    pub now: Timestamp,
    /// Who is asking.
    pub caller: Caller,
}

/// Who has sent a review.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// The API server, or someone who could read the view anyway.
    Authenticated,
    /// Anyone who can reach the port. Policies see an empty view, look nothing up and reserve nothing.
    Unauthenticated,
}

/// Which policies of a route run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    BuiltIn,
    /// The user's rules.
    Rules,
}

/// One pass of a request through the policies of a route.
pub(super) struct Evaluation<'a> {
    pub active: &'a [ActivePolicy],
    pub exceptions: &'a [Exception],
    pub own_namespace: &'a str,
    /// The view of a caller that is not authenticated.
    pub empty_view: &'a View,
    pub route: &'a Route,
    pub part: Part,
    /// Whether the part before this one would reserve GPUs.
    pub follows_reservation: bool,
    pub request: &'a Request<'a>,
    pub around: Surroundings<'a>,
}

impl<'a> Evaluation<'a> {
    pub fn verdict(&self) -> Result<Verdict, Need> {
        let mut verdict = Verdict::default();
        let mut policies = self.hooked(&self.route.policies).peekable();
        let follows_reservation = self.follows_reservation;
        if policies.peek().is_none() && !follows_reservation {
            return Ok(verdict);
        }
        let cx = match self.context() {
            Ok(cx) => cx,
            Err(error) => {
                for policy in policies {
                    verdict
                        .findings
                        .push(policy.finding(policy.mode, error.clone().into(), None));
                }
                return Ok(verdict);
            }
        };
        let guards_finalizers = |policy: &ActivePolicy| {
            policy
                .hook(self.route.phase, self.request)
                .is_some_and(|hook| hook.guards_finalizers)
        };
        if is_probe(&cx) || (only_releases(&cx) && !self.hooked(&self.route.policies).any(guards_finalizers)) {
            return Ok(verdict);
        }

        let mut draft = Draft::default();
        for policy in policies {
            let patched = draft.object();
            let object = patched.as_ref().unwrap_or(cx.object);
            let Some(revision) = self.run(policy, &Context { object, ..cx }, &mut verdict)? else {
                continue;
            };
            match draft::change(object, revision) {
                Ok(Some(change)) => draft.take_up(change, &policy.id),
                Ok(None) => {}
                Err(error) => {
                    let exception = self.exception(policy, &cx, false)?;
                    let excepted = exception.map(|exception| exception.reason.as_str());
                    verdict
                        .findings
                        .push(policy.finding(Mode::Enforce, error.into(), excepted));
                }
            }
        }
        if verdict.reservation.is_some() || follows_reservation {
            self.add_denials_of_other_entries(&cx, &mut verdict)?;
        }
        if verdict.allowed() {
            verdict.mutation = draft.finish(cx.object);
        } else {
            verdict.reservation = None;
        }
        Ok(verdict)
    }

    /// Whether a violation of the policy `id` would deny the request. What cannot be told is enforced.
    pub fn enforces(&self, id: &str) -> bool {
        let Some(policy) = self.active.iter().find(|policy| *policy.id == *id) else {
            return false;
        };
        self.context().is_ok_and(|cx| {
            policy.mode_for(&cx).ok().is_none_or(|mode| mode == Mode::Enforce)
                && !matches!(self.exception(policy, &cx, false), Ok(Some(_)))
        })
    }

    /// Those of the policies at `indexes` that have a hook for the request.
    fn hooked(&self, indexes: &[usize]) -> impl Iterator<Item = &ActivePolicy> {
        let policies = indexes.iter().map(|&index| &self.active[index]);
        policies.filter(|policy| {
            policy.hook(self.route.phase, self.request).is_some() && policy.is_rule() == (self.part == Part::Rules)
        })
    }

    /// The API server calls entries side by side, and no GPU may be reserved for a write that one of them denies.
    fn add_denials_of_other_entries(&self, cx: &Context, verdict: &mut Verdict) -> Result<(), Need> {
        let mut theirs = Verdict::default();
        for policy in self.hooked(&self.route.elsewhere) {
            self.run(policy, cx, &mut theirs)?;
        }
        verdict.findings.extend(theirs.denials().cloned());
        Ok(())
    }

    fn context(&self) -> Result<Context<'a>, DecodeError> {
        let request = self.request;
        let object = judged_object(request)?;
        let namespace: &str = if request.namespace.is_empty() {
            &object.meta.namespace
        } else {
            &request.namespace
        };
        let Surroundings {
            view, answers, caller, ..
        } = self.around;
        let (view, read) = match caller {
            Caller::Authenticated => (view, Reader::new(view.store(), answers)),
            Caller::Unauthenticated => {
                let empty = self.empty_view;
                (empty, Reader::unauthenticated(view.store(), empty.store(), answers))
            }
        };
        Ok(Context {
            request,
            object,
            old: replaced_object(request),
            namespace,
            own_namespace: self.own_namespace,
            read,
            view,
        })
    }

    /// Adds one policy's report to `verdict`, and returns the object as the policy may change it.
    fn run(&self, policy: &ActivePolicy, cx: &Context, verdict: &mut Verdict) -> Result<Option<Revision>, Need> {
        let phase = self.route.phase;
        let mode = policy.mode_for(cx)?;
        if mode == Mode::Off {
            return Ok(None);
        }
        let mut report = Report::default();
        let revision = match call_guarded(policy, phase, cx, &mut report) {
            Ok(revision) => revision,
            Err(Undecided::Needs(need)) => return Err(need),
            Err(Undecided::Failed(violation)) => {
                report.violations.push(violation);
                None
            }
        };
        let takes_effect = mode == Mode::Enforce && report.violations.is_empty();
        let excepted = self
            .exception(policy, cx, false)?
            .map(|exception| exception.reason.as_str());
        if report.patch_restricts && excepted.is_some() {
            return Ok(None);
        }
        if mode == Mode::Enforce && excepted.is_none() {
            report.violations.extend(report.missing_patch.take());
        }
        // A rule's message may quote the object.
        if !report.violations.is_empty() {
            let secrets = SecretValues::in_request(self.request);
            for violation in &mut report.violations {
                secrets.conceal(&mut violation.message);
            }
        }
        let is_denied = mode == Mode::Enforce && excepted.is_none() && !report.violations.is_empty();
        let expired = if is_denied {
            self.exception(policy, cx, true)?
        } else {
            None
        };
        for mut violation in report.violations.into_iter().take(MAX_REPORTED) {
            violation.path = clipped(&violation.path, MAX_PATH);
            violation.message = clipped(&violation.message, MAX_MESSAGE);
            if let Some(last_day) = expired.and_then(Exception::last_day) {
                violation.message += &format!(" (an exception for this expired after {last_day})");
            }
            verdict.findings.push(policy.finding(mode, violation, excepted));
        }
        // What a mutator remarks on is its patch, which only `enforce` makes.
        if mode == Mode::Enforce || (mode == Mode::Warn && phase == Phase::Validate) {
            for remark in report.remarks.into_iter().take(MAX_REPORTED) {
                verdict.advice.push(Advice {
                    policy: policy.id.clone(),
                    path: clipped(&remark.path, MAX_PATH),
                    message: clipped(&remark.message, MAX_MESSAGE),
                });
            }
        }
        if !takes_effect {
            return Ok(None);
        }
        for violation in report.reductions {
            verdict.findings.push(Finding {
                policy: policy.id.clone(),
                violation,
                effect: Effect::Reduced,
            });
        }
        if excepted.is_none() && report.reservation.is_some() {
            verdict.reservation = report.reservation;
        }
        Ok(revision)
    }

    /// The first exception to `policy` that covers the request, among those in force or those that have expired.
    fn exception(&self, policy: &ActivePolicy, cx: &Context, has_expired: bool) -> Result<Option<&Exception>, Need> {
        for exception in self.exceptions {
            match exception.covers(&policy.id, cx) {
                Ok(true) if exception.has_expired(self.around.now) == has_expired => return Ok(Some(exception)),
                Err(Undecided::Needs(need)) => return Err(need),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// A panic leaves this one policy undecided, and the others to run.
fn call_guarded(
    policy: &ActivePolicy,
    phase: Phase,
    cx: &Context,
    report: &mut Report,
) -> Result<Option<Revision>, Undecided> {
    match catch_unwind(AssertUnwindSafe(|| call(policy, phase, cx, report))) {
        Ok(outcome) => outcome,
        Err(_) => Err(Undecided::because("the policy panicked; report this")),
    }
}

fn call(active: &ActivePolicy, phase: Phase, cx: &Context, report: &mut Report) -> Result<Option<Revision>, Undecided> {
    if !active.selects(phase, cx)? {
        return Ok(None);
    }
    match phase {
        Phase::Mutate => active.policy.mutate(cx, report),
        Phase::Validate => {
            active.policy.validate(cx, report)?;
            Ok(None)
        }
    }
}

/// The object being written; on DELETE, the one that goes.
fn judged_object<'a>(request: &'a Request<'a>) -> Result<&'a Object<'a>, DecodeError> {
    let sent = match request.operation {
        Operation::Delete => &request.old_object,
        Operation::Create | Operation::Update | Operation::Connect => &request.object,
    };
    match sent {
        Some(Ok(object)) => Ok(object),
        Some(Err(error)) => Err(error.clone()),
        None => Err(DecodeError::at(ROOT, "the request has no object")),
    }
}

/// The stored object on UPDATE, if it is readable.
fn replaced_object<'a>(request: &'a Request<'a>) -> Option<&'a Object<'a>> {
    if request.operation != Operation::Update {
        return None;
    }
    request.old_object.as_ref()?.as_ref().ok()
}

fn is_probe(cx: &Context) -> bool {
    builtin::probes().any(|probe| probe.matches(cx.request, cx.object))
}

/// Whether an update only takes finalizers or owners off an object that is being deleted.
fn only_releases(cx: &Context) -> bool {
    let Some(old) = cx.old else { return false };
    let meta = &cx.object.meta;
    if !meta.terminating() || meta.labels != old.meta.labels || meta.annotations != old.meta.annotations {
        return false;
    }
    let content = without_metadata(cx.object);
    content.is_some() && content == without_metadata(old)
}

fn without_metadata(object: &Object) -> Option<Value> {
    let mut tree = object.to_value().ok()?;
    json::remove(&mut tree, &["metadata"]);
    Some(tree)
}
