//! Noting who has created a workload with GPUs.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::text::clipped;
use admitd_core::store::{Feed, Source, Undecided};
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::workload::about::CREATED_BY;
use admitd_quota::workload::kinds::table::CRON_JOBS;
use serde_json::Value;

use super::validate::Verdicts;

const LONGEST_USER: usize = 253;

impl Verdicts<'_> {
    /// The new object with the annotation, or else `patched`, which is the object with the changes so far.
    pub(super) fn with_creator(&self, patched: Option<Value>) -> Result<Option<Value>, Undecided> {
        let (object, user) = (self.cx.object, &self.cx.request.user_info.username);
        // Only a server in a cluster knows who applies, and only a person's object says anything of its owner.
        let quotas = self.cx.read.store().table(&Source::of::<ClusterGpuQuota>());
        let is_in_cluster = quotas.is_some_and(|table| table.feed() == Feed::Watch);
        let may_have_gpus = self.kind().is_none_or(|kind| {
            kind.source
                .project(object)
                .is_ok_and(|data| kind.workload(&*data).is_some())
        });
        if !is_in_cluster || !may_have_gpus || object.meta.controller().is_some() || user.is_empty() {
            return Ok(patched);
        }
        let mut tree = patched.map_or_else(|| object.to_value(), Ok)?;
        let user = Value::from(clipped(user, LONGEST_USER));
        if self.cx.is(CRON_JOBS) {
            *slot(
                &mut tree,
                &["spec", "jobTemplate", "metadata", "annotations", CREATED_BY],
            ) = user.clone();
        }
        *slot(&mut tree, &["metadata", "annotations", CREATED_BY]) = user;
        Ok(Some(tree))
    }
}
