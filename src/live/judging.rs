//! Judging a request: the built-in policies under the view's lock, users' rules without it, and the lookups between.

use std::convert::Infallible;

use admitd_core::admission::review::Request;
use admitd_core::store::{Answers, Need};
use admitd_webhooks::engine::verdict::Verdict;
use admitd_webhooks::engine::{Caller, Engine, Part, Route, Surroundings};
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
        let engine = self.read().engine.clone();
        let Some(own_route) = route(&engine) else {
            return Ok(None);
        };
        let mut verdict = Verdict::default();
        for &part in engine.parts(own_route, request) {
            let later = match part {
                Part::BuiltIn => self.judge_built_in(&route, request, &verdict, caller, deadline).await,
                Part::Rules => {
                    let mut answers = engine.answers_for_rules(&self.read().view, &Answers::default(), request);
                    loop {
                        let around = Surroundings {
                            view: engine.rules_view(),
                            answers: &answers,
                            now: Timestamp::now(),
                            caller,
                        };
                        match run_rules(&|| engine.evaluate_part(part, own_route, request, &verdict, around))? {
                            Ok(of_rules) => break Some(of_rules),
                            Err(need) => self.answer(need, request, &mut answers, deadline).await,
                        }
                    }
                }
            };
            let Some(later) = later else { return Ok(None) };
            verdict = verdict.followed_by(later);
        }
        Ok(Some(verdict))
    }

    /// Each pass takes the engine that goes with the view, which a reload may have replaced.
    async fn judge_built_in(
        &self,
        route: impl Fn(&Engine) -> Option<&Route>,
        request: &Request<'_>,
        earlier: &Verdict,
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
                engine.evaluate_part(Part::BuiltIn, route(engine)?, request, earlier, surroundings)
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
