//! How long an admitted write may still be stored, and so how long its GPUs stay reserved if it never is.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, Reader, Source};
use jiff::SignedDuration;
use serde::Deserialize;

use crate::admit::change::Change;

/// A write has 34 s in the API server. The rest allows for clocks that differ.
pub(super) const LONGEST: SignedDuration = SignedDuration::from_secs(60);
/// Beside the validating webhooks: our swap of the ledger (4 s at most), ResourceQuota (10 s at most), and etcd.
const AFTER_WEBHOOKS: SignedDuration = SignedDuration::from_secs(16);
const DEFAULT_TIMEOUT_SECONDS: u8 = 10;

impl Change {
    /// A controller retries a create under a new name each time. If a later check keeps refusing them, their
    /// reservations would pile up and shut out the first that could pass, so they end as soon as we can know.
    pub(super) fn lifetime(&self, read: Reader) -> SignedDuration {
        let table = read.store().table(&Source::of::<OtherWebhooks>());
        let Some(table) = table.filter(|table| self.has_generated_name() && table.health().is_reliable()) else {
            return LONGEST;
        };
        let mut slowest = 0;
        for (_, row) in table.rows_in("") {
            let Some(webhooks) = row.data::<OtherWebhooks>() else {
                return LONGEST;
            };
            slowest = slowest.max(webhooks.timeout_for(self.source.resource));
        }
        SignedDuration::from_secs(slowest.into()) + AFTER_WEBHOOKS
    }
}

/// The webhooks of a ValidatingWebhookConfiguration, which run beside those of the quota.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OtherWebhooks {
    webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Webhook {
    name: String,
    rules: Vec<Rule>,
    timeout_seconds: Option<u8>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rule {
    operations: Vec<String>,
    resources: Vec<String>,
}

impl OtherWebhooks {
    /// The longest that one of these webhooks may take over a create of `resource`, in seconds.
    fn timeout_for(&self, resource: &Resource) -> u8 {
        let takes_creates = |rule: &Rule| {
            let is_create = |operation: &String| operation == "CREATE" || operation == "*";
            let is_resource = |name: &String| name.starts_with('*') || name.split('/').next() == Some(resource.plural);
            rule.operations.iter().any(is_create) && rule.resources.iter().any(is_resource)
        };
        let called = self
            .webhooks
            .iter()
            .filter(|webhook| webhook.rules.iter().any(takes_creates));
        let timeouts = called.map(|webhook| webhook.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
        timeouts.max().unwrap_or(0)
    }
}

impl Projection for OtherWebhooks {
    const RESOURCE: Resource = Resource::built_in(
        "admissionregistration.k8s.io",
        "validatingwebhookconfigurations",
        "ValidatingWebhookConfiguration",
    )
    .cluster_scoped();

    fn project(object: &Object) -> Result<Self, DecodeError> {
        let mut all: Self = object.decode()?;
        let is_the_quotas = |name: &str| name.starts_with("gpu-quota.") && name.ends_with(".admitd.dev");
        all.webhooks.retain(|webhook| !is_the_quotas(&webhook.name));
        Ok(all)
    }
}
