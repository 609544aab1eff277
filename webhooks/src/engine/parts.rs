//! Judging a request in two parts, so that users' rules, which may be slow, need not hold the view.
//!
//! Rules get a view of their own that is empty. The few objects that they read are copied into their answers.

use jiff::Timestamp;

use super::evaluate::{Caller, Part, Surroundings};
use super::verdict::Verdict;
use super::{Engine, Route};
use crate::admission::hook::Hook;
use crate::admission::review::Request;
use crate::k8s::resource::Key;
use crate::policy::rules::Stored;
use crate::view::{Answer, Answers, Namespace, Need, Projection, Source, View};

impl Engine {
    /// Whether a rule may have a say in `request` on `route`.
    pub fn runs_rules(&self, route: &Route, request: &Request) -> bool {
        // Only a claim brings in the policies of other entries.
        let takes = |index: &usize| self.active[*index].hook(route.phase, request);
        let is_rule = |index: &usize| self.active[*index].is_rule() && takes(index).is_some();
        let may_claim = || route.policies.iter().filter_map(takes).any(|hook| hook.reserves);
        self.has_rules && (route.policies.iter().any(is_rule) || (route.elsewhere.iter().any(is_rule) && may_claim()))
    }

    /// Whether rules or modes for this resource go by the labels of its namespace.
    pub fn depends_on_namespace(&self, group: &str, plural: &str) -> bool {
        let is_on_it = |hook: &Hook| hook.resource.group == group && hook.resource.plural == plural;
        let mut policies = self.active.iter();
        policies.any(|policy| policy.hooks.iter().any(is_on_it) && policy.depends_on_namespace())
    }

    /// Like [`Self::evaluate`], without the rules.
    pub fn evaluate_built_in(&self, route: &Route, request: &Request, around: Surroundings) -> Result<Verdict, Need> {
        self.evaluate_part(route, Part::BuiltIn, request, around)
    }

    /// What `view` has of the objects that rules may read for `request`.
    pub fn answers_for_rules(&self, view: &View, request: &Request) -> Answers {
        let mut answers = Answers::default();
        for table in self.rules_view.store().tables() {
            let source = *table.source();
            if source == Source::of::<Namespace>() {
                copy::<Namespace>(view, source, Key::new("", &request.namespace), &mut answers);
            } else if request.sub_resource == "scale" {
                copy::<Stored>(view, source, Key::new(&request.namespace, &request.name), &mut answers);
            }
        }
        answers
    }

    /// Like [`Self::evaluate`], with only the rules. `after_claim` tells that the others would reserve GPUs.
    pub fn evaluate_rules(
        &self,
        route: &Route,
        request: &Request,
        answers: &Answers,
        after_claim: bool,
        now: Timestamp,
        caller: Caller,
    ) -> Result<Verdict, Need> {
        let view = &self.rules_view;
        let around = Surroundings {
            view,
            answers,
            now,
            caller,
        };
        self.evaluate_part(route, Part::Rules { after_claim }, request, around)
    }
}

fn copy<T: Projection + Clone>(view: &View, source: Source, key: Key, answers: &mut Answers) {
    let table = view.store().table(&source).filter(|table| table.health().is_reliable());
    if let Some(row) = table.and_then(|table| table.row(&key.namespace, &key.name)?.copied::<T>()) {
        answers.record(Need::Object(source, key), Ok(Answer::Object(Some(row))));
    }
}
