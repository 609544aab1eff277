//! Judging a request: the built-in policies under the view's lock, users' rules without it, and the lookups between.

use std::convert::Infallible;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::admission::review::Request;
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::engine::{Caller, Engine, Route, Surroundings};
use admitd_webhooks::k8s::object::Object;
use admitd_webhooks::view::{Answers, Need};
use jiff::Timestamp;
use tokio::time::{Instant, timeout_at};

use super::{LiveView, State};

/// A manifest can refer to any number of objects, so one request's lookups are limited.
pub(super) const MAX_NEEDS: usize = 100;

/// One pass of users' rules. It holds no lock, and may take long.
pub type RulesPass<'a> = &'a dyn Fn() -> Result<Verdict, Need>;

impl LiveView {
    /// Judges `request` on the route that `route` picks, if the current config has it.
    /// Lookups that are not done by `deadline` leave their policies undecided.
    pub async fn judge(
        &self,
        route: impl Fn(&Engine) -> Option<&Route>,
        request: &Request<'_>,
        deadline: Instant,
    ) -> Option<Verdict> {
        let in_place = |pass: RulesPass| Ok::<_, Infallible>(pass());
        let Ok(verdict) = self
            .judge_with(route, request, Caller::Authenticated, deadline, in_place)
            .await;
        verdict
    }

    /// The same for any `caller`. `run_rules` says where users' rules run, or refuses to run them.
    pub async fn judge_with<E>(
        &self,
        route: impl Fn(&Engine) -> Option<&Route>,
        request: &Request<'_>,
        caller: Caller,
        deadline: Instant,
        run_rules: impl Fn(RulesPass) -> Result<Result<Verdict, Need>, E>,
    ) -> Result<Option<Verdict>, E> {
        let for_rules = {
            let State { engine, view } = &*self.read();
            let has_rules = route(engine).is_some_and(|route| engine.runs_rules(route, request));
            has_rules.then(|| (engine.clone(), engine.answers_for_rules(view, request)))
        };
        let Some((engine, mut answers)) = for_rules else {
            return Ok(self.judge_built_in(&route, request, caller, deadline).await);
        };
        let Some(own_route) = route(&engine) else {
            return Ok(None);
        };
        // Rules patch first, and validate last.
        let is_mutating = own_route.phase == Phase::Mutate;
        let mut verdict = Some(Verdict::default());
        if !is_mutating {
            verdict = self.judge_built_in(&route, request, caller, deadline).await;
        }
        let Some(verdict) = verdict else { return Ok(None) };
        let after_claim = verdict.claim.is_some();
        let of_rules = loop {
            match run_rules(&|| {
                engine.evaluate_rules(own_route, request, &answers, after_claim, Timestamp::now(), caller)
            })? {
                Ok(of_rules) => break of_rules,
                Err(need) => self.answer(need, request, &mut answers, deadline).await,
            }
        };
        if !is_mutating {
            return Ok(Some(verdict.followed_by(of_rules)));
        }
        let later = self
            .judge_built_in(&route, &as_patched(request, &of_rules), caller, deadline)
            .await;
        Ok(later.map(|later| of_rules.followed_by(later)))
    }

    async fn judge_built_in(
        &self,
        route: impl Fn(&Engine) -> Option<&Route>,
        request: &Request<'_>,
        caller: Caller,
        deadline: Instant,
    ) -> Option<Verdict> {
        let mut answers = Answers::default();
        let mut needs = 0;
        loop {
            let outcome = {
                let State { engine, view } = &*self.read();
                let surroundings = Surroundings {
                    view,
                    answers: &answers,
                    now: Timestamp::now(),
                    caller,
                };
                engine.evaluate_built_in(route(engine)?, request, surroundings)
            };
            needs += 1;
            match outcome {
                Ok(verdict) => return Some(verdict),
                Err(need) if needs > MAX_NEEDS => {
                    answers.record(need, Err(format!("the object refers to over {MAX_NEEDS} others")));
                }
                Err(need) => self.answer(need, request, &mut answers, deadline).await,
            }
        }
    }

    async fn answer(&self, need: Need, request: &Request<'_>, answers: &mut Answers, deadline: Instant) {
        // Boxed, because few requests get here and all would carry its size.
        let met = timeout_at(deadline, Box::pin(self.meet(&need, &request.user_info))).await;
        let answer = met.unwrap_or_else(|_| Err(format!("{need} timed out")));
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
