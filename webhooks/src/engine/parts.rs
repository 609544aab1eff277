//! Judging a request in two parts, so that users' rules, which may be slow, need not hold the view.
//!
//! The server, `check`, `audit` and `test` all run the [parts](Engine::parts) in order, and join their verdicts.
//! Rules get a view of their own that is empty. The few objects that they read are copied into their answers.

use std::sync::Arc;

use admitd_core::admission::hook::{Hook, Phase};
use admitd_core::admission::review::{Request, Review};
use admitd_core::k8s::object::Object;
use admitd_core::k8s::resource::Key;
use admitd_core::store::{Answer, Answers, Feed, Namespace, Need, Projection, Source};
use jiff::Timestamp;
use serde_json::json;

use super::evaluate::{Evaluation, Part, Surroundings};
use super::verdict::Verdict;
use super::{Caller, Engine, Route};
use crate::policy::rules::Stored;
use crate::view::View;

impl Engine {
    /// The parts that have a say in `request` on `route`, in the order in which they run.
    ///
    /// Rules patch first, as their defaults may be what a built-in policy acts on. Were they filled in afterwards, a second
    /// pass would change the object again.
    pub fn parts(&self, route: &Route, request: &Request) -> &'static [Part] {
        match route.phase {
            _ if !self.runs_rules(route, request) => &[Part::BuiltIn],
            Phase::Mutate => &[Part::Rules, Part::BuiltIn],
            Phase::Validate => &[Part::BuiltIn, Part::Rules],
        }
    }

    /// Runs one part, after those whose verdict is `earlier`. On a [`Need`], meet it, record the answer and call again.
    ///
    /// For [`Part::Rules`], `around` has the [`Self::rules_view`] and the [`Self::answers_for_rules`].
    pub fn evaluate_part(
        &self,
        part: Part,
        route: &Route,
        request: &Request,
        earlier: &Verdict,
        around: Surroundings,
    ) -> Result<Verdict, Need> {
        let patched = earlier.mutation.is_some().then(|| as_patched(request, earlier));
        let evaluation = Evaluation {
            active: &self.active,
            exceptions: &self.config.exceptions,
            own_namespace: &self.own_namespace,
            empty_view: &self.empty_view,
            route,
            part,
            follows_reservation: earlier.reservation.is_some(),
            request: patched.as_ref().unwrap_or(request),
            around,
        };
        evaluation.verdict()
    }

    /// Whether the policy `id` denies in `namespace`, by its modes and by the exceptions for whole namespaces.
    pub fn enforces_in(&self, id: &str, namespace: &str, view: &View, now: Timestamp) -> bool {
        let request = json!({
            "uid": "1", "resource": {"group": "", "version": "v1", "resource": "pods"}, "namespace": namespace, "operation": "UPDATE", "object": {},
        });
        let body =
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
        let Ok(review) = Review::parse(body.as_bytes()) else {
            return true;
        };
        let evaluation = Evaluation {
            active: &self.active,
            exceptions: &self.config.exceptions,
            own_namespace: &self.own_namespace,
            empty_view: &self.empty_view,
            route: self.everything(Phase::Validate),
            part: Part::BuiltIn,
            follows_reservation: false,
            request: &review.request,
            around: Surroundings {
                view,
                answers: &Answers::default(),
                now,
                caller: Caller::Authenticated,
            },
        };
        evaluation.enforces(id)
    }

    /// Runs all parts, for a caller that has no lock to let go of between them.
    pub fn evaluate(&self, route: &Route, request: &Request, around: Surroundings) -> Result<Verdict, Need> {
        let mut verdict = Verdict::default();
        for &part in self.parts(route, request) {
            let answers = (part == Part::Rules).then(|| self.answers_for_rules(around.view, around.answers, request));
            let around = match &answers {
                Some(answers) => Surroundings {
                    view: &self.rules_view,
                    answers,
                    ..around
                },
                None => around,
            };
            let later = self.evaluate_part(part, route, request, &verdict, around)?;
            verdict = verdict.followed_by(later);
        }
        Ok(verdict)
    }

    /// A view with a table for all that rules read, and nothing in them.
    pub fn rules_view(&self) -> &View {
        &self.rules_view
    }

    fn runs_rules(&self, route: &Route, request: &Request) -> bool {
        // Only a reservation brings in the policies of other entries.
        let takes = |index: &usize| self.active[*index].hook(route.phase, request);
        let is_rule = |index: &usize| self.active[*index].is_rule() && takes(index).is_some();
        let may_reserve = || route.policies.iter().filter_map(takes).any(|hook| hook.reserves);
        self.has_rules && (route.policies.iter().any(is_rule) || (route.elsewhere.iter().any(is_rule) && may_reserve()))
    }

    /// The id of a rule on this resource whose expressions read the labels or the annotations of the namespace.
    pub fn rule_reading_namespace_metadata(&self, group: &str, plural: &str) -> Option<Arc<str>> {
        let is_on_it = |hook: &Hook| hook.resource.group == group && hook.resource.plural == plural;
        let mut policies = self.active.iter().filter(|policy| policy.hooks.iter().any(is_on_it));
        policies
            .find(|policy| policy.reads_namespace_metadata())
            .map(|policy| policy.id.clone())
    }

    /// What `view` and `fetched` have of the objects that rules may read for `request`.
    pub fn answers_for_rules(&self, view: &View, fetched: &Answers, request: &Request) -> Answers {
        let mut answers = Answers::default();
        for table in self.rules_view.store().tables() {
            let source = *table.source();
            if source == Source::of::<Namespace>() {
                copy::<Namespace>(view, fetched, source, Key::new("", &request.namespace), &mut answers);
            } else if request.sub_resource == "scale" {
                copy::<Stored>(
                    view,
                    fetched,
                    source,
                    Key::new(&request.namespace, &request.name),
                    &mut answers,
                );
            }
        }
        answers
    }
}

fn copy<T: Projection + Clone>(view: &View, fetched: &Answers, source: Source, key: Key, answers: &mut Answers) {
    let table = view.store().table(&source).filter(|table| table.health().is_reliable());
    let row = table.and_then(|table| table.row(&key.namespace, &key.name)?.copied::<T>());
    let need = Need::Object(source, key);
    if row.is_some() || table.is_some_and(|table| table.feed() == Feed::Complete) {
        answers.record(need, Ok(Answer::Object(row)));
    } else if let Some(answer) = fetched.copy_of::<T>(&need) {
        answers.record(need, answer);
    }
}

/// `request`, with its object as `verdict` has patched it.
pub fn as_patched<'a>(request: &Request<'a>, verdict: &'a Verdict) -> Request<'a> {
    let mut patched = request.clone();
    if let Some(mutation) = &verdict.mutation {
        patched.object = Some(Object::parse(mutation.object.get()));
    }
    patched
}
