//! The steps of admission, in the API server's order.
//!
//! 1. LimitRanges give a Pod their defaults.
//! 2. MutatingAdmissionPolicies run, and then admitd's mutating webhooks. If anything changed, the policies that ask for
//!    it run once more.
//! 3. The API server adds what it makes up, such as the uid.
//! 4. LimitRanges, ValidatingAdmissionPolicies and admitd's validating webhooks judge the result.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::{Operation, Request};
use admitd_core::k8s::object::Object;
use admitd_core::k8s::well_known;
use admitd_core::store::Reader;
use admitd_webhooks::engine::as_patched;
use admitd_webhooks::engine::verdict::{Finding, Mutation, Verdict};
use admitd_webhooks::policy::builtin::kserve::connections::SecretValues;
use admitd_webhooks::vap::{Mutated, Setting};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::time::Instant;

use super::{Checker, limit_ranges};
use crate::manifest::defaults;
use crate::manifest::identity::Identity;
use crate::manifest::subject::Subject;

const LOOKUP_TIME: Duration = Duration::from_secs(30);

impl Checker {
    /// Judges the write of a manifest, over `old` if that is given.
    pub async fn admit_manifest(&self, subject: &Subject, old: Option<&RawValue>) -> Verdict {
        let request = self.request(subject, old);
        let mutated = self.mutate(&request, &subject.identity).await;
        let json = mutated
            .mutation
            .as_ref()
            .map_or(&subject.json, |mutation| &mutation.object);
        let prepared = defaults::prepared(&subject.identity, json, old);
        self.validate(&request, &subject.identity, mutated, prepared.as_deref())
            .await
    }

    /// Judges a request whose object has all that the API server adds.
    pub async fn admit(&self, request: &Request<'_>) -> Verdict {
        let identity = Identity::of_request(request);
        let mutated = self.mutate(request, &identity).await;
        self.validate(request, &identity, mutated, None).await
    }

    async fn mutate(&self, request: &Request<'_>, identity: &Identity) -> Verdict {
        let mut verdict = self.limit_range_defaults(request, identity);
        let by_policies = self.run_mutating_policies(&as_patched(request, &verdict), identity, false);
        verdict = verdict.followed_by(by_policies);
        let by_webhooks = self.run_webhooks(Phase::Mutate, &as_patched(request, &verdict)).await;
        verdict = verdict.followed_by(by_webhooks);
        if verdict.mutation.is_none() {
            return verdict;
        }
        let again = self.run_mutating_policies(&as_patched(request, &verdict), identity, true);
        verdict.followed_by(again)
    }

    async fn validate(
        &self,
        request: &Request<'_>,
        identity: &Identity,
        mutated: Verdict,
        prepared: Option<&RawValue>,
    ) -> Verdict {
        let mut patched = as_patched(request, &mutated);
        if let Some(prepared) = prepared {
            patched.object = Some(Object::parse(prepared.get()));
        }
        let mut secrets = SecretValues::in_request(request);
        secrets.extend(SecretValues::in_request(&patched));
        let mut validated = Verdict::default();
        if mutated.allowed() {
            validated = self.run_webhooks(Phase::Validate, &patched).await;
            validated
                .findings
                .extend(self.limit_ranges.objections(&patched, identity));
            let objections = self.with_setting(identity, |setting| self.policies.objections(&patched, setting));
            for mut objection in objections {
                secrets.conceal(&mut objection.violation.message);
                validated.findings.push(objection.into());
            }
        }
        Verdict {
            secrets,
            ..mutated.followed_by(validated)
        }
    }

    async fn run_webhooks(&self, phase: Phase, request: &Request<'_>) -> Verdict {
        let deadline = Instant::now() + LOOKUP_TIME;
        let verdict = self
            .live
            .judge(|engine| Some(engine.everything(phase)), request, deadline);
        verdict.await.unwrap_or_default()
    }

    fn limit_range_defaults(&self, request: &Request, identity: &Identity) -> Verdict {
        let applies = request.operation == Operation::Create && self.limit_ranges.apply_to(identity);
        let mutation = applies.then(|| tree_of(request)).flatten().and_then(|mut object| {
            self.limit_ranges.add_defaults(identity, &mut object);
            mutation(request, &object, vec![limit_ranges::ID.into()])
        });
        Verdict {
            mutation,
            ..Verdict::default()
        }
    }

    fn run_mutating_policies(&self, request: &Request, identity: &Identity, is_second_time: bool) -> Verdict {
        let Mutated {
            object,
            policies,
            objections,
        } = self.with_setting(identity, |setting| {
            self.policies.mutate(request, setting, is_second_time)
        });
        Verdict {
            findings: objections.into_iter().map(Finding::from).collect(),
            mutation: object.and_then(|object| mutation(request, &object, policies)),
            ..Verdict::default()
        }
    }

    /// Runs admission policies, unless none may match.
    fn with_setting<T: Default>(&self, identity: &Identity, run: impl FnOnce(&Setting) -> T) -> T {
        let Identity {
            group,
            kind,
            plural,
            key,
            ..
        } = identity;
        if !self.policies.may_match(group, plural) {
            return T::default();
        }
        let state = self.live.read();
        // Of Kubernetes' well-known groups, only `autoscaling` still serves a second version.
        let versions_differ = group == "autoscaling";
        let has_one_version = well_known::is_known_group(group) && !versions_differ;
        run(&Setting {
            namespace: Reader::as_is(state.view.store())
                .get("", &key.namespace)
                .unwrap_or_default(),
            versions: self.kinds.versions(group, kind).or(has_one_version.then_some(&[])),
            versions_differ,
            has_cluster: self.cluster.is_some(),
            is_built_in: defaults::is_built_in(identity),
            schema: self.kinds.schema_of(identity),
            apply_defaults: &|object| defaults::complete(identity, object, &self.kinds),
        })
    }
}

pub(super) fn tree_of(request: &Request) -> Option<Value> {
    request.object.as_ref()?.as_ref().ok()?.to_value().ok()
}

/// The change from the request's object to `object`, if there is one.
fn mutation(request: &Request, object: &Value, policies: Vec<Arc<str>>) -> Option<Mutation> {
    Some(Mutation {
        policies,
        patch: Some(json_patch::diff(&tree_of(request)?, object)).filter(|patch| !patch.is_empty())?,
        object: to_raw_value(object).ok()?,
    })
}
