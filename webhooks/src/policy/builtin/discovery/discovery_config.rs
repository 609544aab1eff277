//! The `discovery-config` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::names::is_dns_subdomain;
use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::{Projection, Undecided};
use schemars::JsonSchema;
use serde::Deserialize;

use super::cluster_import::GROUP;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

/// DiscoveryConfigs.
pub const CONFIGS: Resource = Resource::custom(GROUP, "discoveryconfigs", "DiscoveryConfig", &["v1"]);
/// The only name under which a DiscoveryConfig is read.
pub const NAME: &str = "discovery";

const CLUSTER_TYPES: [&str; 11] = [
    "OCP",
    "OCP-AssistedInstall",
    "OSD",
    "OSDTrial",
    "ARO",
    "RHMI",
    "RHOIC",
    "ROSA",
    "ROSA-HyperShift",
    "MOA",
    "MOA-HostedControlPlane",
];

/// Denies DiscoveryConfigs that would find nothing, or send their credential to an unlisted host.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct DiscoveryConfig {
    /// What the annotations ocmBaseURL and authBaseURL may be. Default: nothing.
    allowed_base_urls: Vec<String>,
}

impl Builtin for DiscoveryConfig {
    const ID: &str = "discovery-config";
}

impl DiscoveryConfig {
    /// Whether credentials may be sent to `base`.
    pub fn allows(&self, base: &str) -> bool {
        let base = base.trim_end_matches('/');
        self.allowed_base_urls
            .iter()
            .any(|allowed| allowed.trim_end_matches('/') == base)
    }

    fn check_base_url(&self, cx: &Context, annotation: &str, report: &mut Report) {
        let Some(base) = cx.object.meta.annotation(annotation) else {
            return;
        };
        let old_base = cx.old.and_then(|old| old.meta.annotation(annotation));
        if self.allows(base) || old_base == Some(base) {
            return;
        }
        // A URL may hold a password, so it is not repeated.
        let message = "the credential would go there; remove it, or ask an admin to add it to allowedBaseUrls";
        report.deny("base-url", child_path("metadata.annotations", annotation), message);
    }
}

/// A DiscoveryConfig's `spec`.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// The name of its Secret.
    pub credential: String,
    /// Which clusters to keep.
    pub filters: Filters,
}

/// Each filter that is not empty must pass.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Filters {
    /// In days.
    pub last_active: i64,
    pub open_shift_versions: Vec<String>,
    pub cluster_types: Vec<String>,
    pub infrastructure_providers: Vec<String>,
    pub regions: Vec<String>,
}

/// A Secret, of which only the existence counts.
struct SecretName;

impl Projection for SecretName {
    const RESOURCE: Resource = SECRETS;
    const WATCHED: bool = false;
    const METADATA_ONLY: bool = true;

    fn project(_: &Object) -> Result<Self, DecodeError> {
        Ok(Self)
    }
}

/// Whether `text` is digits without a leading zero.
fn is_number(text: &str) -> bool {
    text == "0" || (!text.is_empty() && !text.starts_with('0') && text.bytes().all(|b| b.is_ascii_digit()))
}

fn version_fault(entry: &str) -> Option<&'static str> {
    if let Some((major, minor)) = entry.split_once('.')
        && is_number(major)
        && is_number(minor)
    {
        return None;
    }
    Some("is not major.minor; write it as 4.15")
}

fn name_fault(entry: &str) -> Option<&'static str> {
    if entry.is_empty() || entry.trim() != entry {
        return Some("can match nothing; trim or remove it");
    }
    None
}

/// Denies the faulty entries of one filter, but for those that it had before.
fn check_list(
    key: &str,
    entries: &[String],
    old: &[String],
    fault_of: fn(&str) -> Option<&'static str>,
    report: &mut Report,
) {
    for (index, entry) in entries.iter().enumerate() {
        if let Some(fault) = fault_of(entry)
            && !old.contains(entry)
        {
            let path = format!("spec.filters.{key}[{index}]");
            report.deny("filter", path, format!("{} {fault}", Quoted(entry)));
        }
    }
}

fn check_filters(new: &Filters, old: &Filters, report: &mut Report) {
    let days = new.last_active;
    if days < 0 && days != old.last_active {
        let message = format!("{days} is negative; give a number of days, or 0");
        report.deny("filter", "spec.filters.lastActive", message);
    }
    check_list(
        "openShiftVersions",
        &new.open_shift_versions,
        &old.open_shift_versions,
        version_fault,
        report,
    );
    check_list(
        "clusterTypes",
        &new.cluster_types,
        &old.cluster_types,
        name_fault,
        report,
    );
    check_list(
        "infrastructureProviders",
        &new.infrastructure_providers,
        &old.infrastructure_providers,
        name_fault,
        report,
    );
    check_list("regions", &new.regions, &old.regions, name_fault, report);
    for (index, entry) in new.cluster_types.iter().enumerate() {
        if !CLUSTER_TYPES.contains(&entry.as_str()) {
            let path = format!("spec.filters.clusterTypes[{index}]");
            report.warn(path, format!("{} is no known cluster type", Quoted(entry)));
        }
    }
}

impl Policy for DiscoveryConfig {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(CONFIGS)]).reading::<SecretName>()
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let meta = &cx.object.meta;
        if meta.terminating() {
            return Ok(());
        }
        let spec: Spec = cx.object.spec()?;
        let old: Option<Spec> = cx.old_spec();
        if cx.is_create() && meta.name != NAME {
            let message = format!("a config named {} is never read; name it {NAME}", Quoted(&meta.name));
            report.deny("name", "metadata.name", message);
        }
        let secret = Quoted(&spec.credential);
        let secret_changes = old.as_ref().is_none_or(|old| old.credential != spec.credential);
        if secret_changes && !is_dns_subdomain(&spec.credential) {
            let message = format!("{secret} cannot name a Secret; name one of this namespace");
            report.deny("credential", "spec.credential", message);
        }
        check_filters(&spec.filters, &old.unwrap_or_default().filters, report);
        self.check_base_url(cx, "ocmBaseURL", report);
        self.check_base_url(cx, "authBaseURL", report);
        if cx.read.surely_lacks::<SecretName>(cx.namespace, &spec.credential)? {
            report.warn("spec.credential", format!("Secret {secret} does not exist yet"));
        }
        Ok(())
    }
}
