//! KServe's probe, which no policy may judge.
//!
//! On every reconcile, KServe dry-runs a merged copy of an LLMInferenceService without its labels,
//! and deploys nothing unless that passes. Judged, the copy would be charged beside its original.
//! A dry run stores nothing, so imitating the probe gains nobody anything.

use admitd_core::admission::review::{Operation, Request};
use admitd_core::apis::kserve::LLMS;
use admitd_core::k8s::object::Object;

use crate::policy::builtin::system::Probe;

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";
const NAME_SUFFIX: &str = "-validation-";

pub(super) const PROBE: Probe = Probe {
    resource: LLMS,
    recognize,
    match_condition,
};

fn recognize(request: &Request, object: &Object) -> bool {
    request.dry_run
        && request.operation == Operation::Create
        && request.user_info.username.starts_with(SERVICE_ACCOUNT)
        && object.meta.generate_name.ends_with(NAME_SUFFIX)
}

fn match_condition() -> String {
    format!(
        "!(request.operation == 'CREATE' && request.?dryRun.orValue(false) \
         && request.userInfo.?username.orValue('').startsWith('{SERVICE_ACCOUNT}') \
         && object.metadata.?generateName.orValue('').endsWith('{NAME_SUFFIX}'))"
    )
}
