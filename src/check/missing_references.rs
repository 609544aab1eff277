//! Workloads whose GPUs depend on an object that is in no file, such as a Model or a ResourceClaimTemplate.

use admitd_core::k8s::object::Object;
use admitd_core::store::Reader;
use admitd_quota::workload::kind::Assessor;

use super::offline::Checker;
use super::report::Outcome;
use crate::manifest::Fault;
use crate::manifest::subject::Subject;

/// One fault for each admitted workload under a quota that lacks such an object. A cluster is known to lack it too.
pub fn find(checker: &Checker, outcomes: &[Outcome]) -> Vec<Fault> {
    let admitted = outcomes
        .iter()
        .filter(|outcome| checker.cluster.is_none() && outcome.verdict.allowed());
    let fault = |Outcome { subject, .. }: &Outcome| {
        let cause = format!(
            "the GPUs of {} depend on {}, which is in no file; pass it with the manifests or in --state, or use --cluster",
            subject.identity,
            missing_for(subject, checker)?
        );
        Some(subject.fault("spec", cause))
    };
    admitted.filter_map(fault).collect()
}

fn missing_for(subject: &Subject, checker: &Checker) -> Option<String> {
    let view = &checker.live.read().view;
    let (usage, read) = (view.usage()?, Reader::as_is(view.store()));
    let namespace = subject.identity.key.namespace.as_str();
    let mut kinds = usage.counted().kinds().iter();
    let kind = kinds.find(|kind| subject.identity.is(kind.source.resource))?;
    usage
        .covering(namespace, read)
        .ok()?
        .into_iter()
        .find(|quota| quota.enforces())?;

    let projection = kind.source.project(&Object::parse(subject.json.get()).ok()?).ok()?;
    let assessor = Assessor {
        namespace,
        hardware: usage.hardware(),
        read,
    };
    kind.workload(&*projection)?.missing_reference(assessor)
}
