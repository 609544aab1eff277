//! KServe's probe, which no policy may judge.
//!
//! On every reconcile, KServe dry-runs a merged copy of an LLMInferenceService without its labels,
//! and deploys nothing unless that passes. Judged, the copy would be charged beside its original.
//! A dry run stores nothing, so imitating the probe gains nobody anything.

use crate::admission::review::{Operation, Request};
use crate::apis::kserve::LLMS;
use crate::k8s::object::Object;

const SERVICE_ACCOUNT: &str = "system:serviceaccount:";
const NAME_SUFFIX: &str = "-validation-";

pub(crate) fn is_probe(request: &Request, object: &Object) -> bool {
    request.dry_run
        && request.operation == Operation::Create
        && request.resource.group == LLMS.group
        && request.resource.resource == LLMS.plural
        && request.user_info.username.starts_with(SERVICE_ACCOUNT)
        && object.meta.generate_name.ends_with(NAME_SUFFIX)
}

/// The `matchCondition` that keeps the probe from being sent at all.
pub(crate) fn condition() -> String {
    format!(
        "!(request.operation == 'CREATE' && request.?dryRun.orValue(false) \
         && request.userInfo.?username.orValue('').startsWith('{SERVICE_ACCOUNT}') \
         && object.metadata.?generateName.orValue('').endsWith('{NAME_SUFFIX}'))"
    )
}
