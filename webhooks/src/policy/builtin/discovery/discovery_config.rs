//! The `discovery-config` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::cluster_import::GROUP;
use crate::admission::hook::Hook;
use crate::k8s::core::SECRETS;
use crate::k8s::json::child_path;
use crate::k8s::names::is_dns_subdomain;
use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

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
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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
        self.allowed_base_urls
            .iter()
            .any(|allowed| allowed.trim_end_matches('/') == base.trim_end_matches('/'))
    }
}

/// A DiscoveryConfig's `spec`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Spec {
    /// The name of its Secret.
    pub credential: String,
    /// Which clusters to keep.
    pub filters: Filters,
}

/// Each filter that is not empty must pass.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[allow(missing_docs)]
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

fn is_minor_version(text: &str) -> bool {
    let is_number =
        |n: &str| n == "0" || (!n.is_empty() && !n.starts_with('0') && n.bytes().all(|b| b.is_ascii_digit()));
    text.split_once('.')
        .is_some_and(|(major, minor)| is_number(major) && is_number(minor))
}

fn check_filters(filters: &Filters, old: Option<&Filters>, report: &mut Report) {
    let days = filters.last_active;
    if days < 0 && old.is_none_or(|old| old.last_active != days) {
        report.deny(
            "filter",
            "spec.filters.lastActive",
            format!("{days} is negative; give a number of days, or 0"),
        );
    }
    let mut check_list = |key: &str, of: fn(&Filters) -> &Vec<String>, is_valid: fn(&str) -> bool, fault: &str| {
        for (index, entry) in of(filters).iter().enumerate() {
            if !is_valid(entry) && old.is_none_or(|old| !of(old).contains(entry)) {
                report.deny(
                    "filter",
                    format!("spec.filters.{key}[{index}]"),
                    format!("{} {fault}", Quoted(entry)),
                );
            }
        }
    };
    let (is_tidy, untidy) = (
        |entry: &str| !entry.is_empty() && entry.trim() == entry,
        "can match nothing; trim or remove it",
    );
    check_list(
        "openShiftVersions",
        |f| &f.open_shift_versions,
        is_minor_version,
        "is not major.minor; write it as 4.15",
    );
    check_list("clusterTypes", |f| &f.cluster_types, is_tidy, untidy);
    check_list(
        "infrastructureProviders",
        |f| &f.infrastructure_providers,
        is_tidy,
        untidy,
    );
    check_list("regions", |f| &f.regions, is_tidy, untidy);
    for (index, entry) in filters
        .cluster_types
        .iter()
        .enumerate()
        .filter(|(_, e)| !CLUSTER_TYPES.contains(&e.as_str()))
    {
        report.warn(
            format!("spec.filters.clusterTypes[{index}]"),
            format!("{} is no known cluster type", Quoted(entry)),
        );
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
        let (spec, old) = (cx.object.spec::<Spec>()?, cx.old_spec::<Spec>());
        if cx.is_create() && meta.name != NAME {
            report.deny(
                "name",
                "metadata.name",
                format!("a config named {} is never read; name it {NAME}", Quoted(&meta.name)),
            );
        }
        let secret = Quoted(&spec.credential);
        if !is_dns_subdomain(&spec.credential) && old.as_ref().is_none_or(|old| old.credential != spec.credential) {
            report.deny(
                "credential",
                "spec.credential",
                format!("{secret} cannot name a Secret; name one of this namespace"),
            );
        }
        check_filters(&spec.filters, old.as_ref().map(|old| &old.filters), report);
        for key in ["ocmBaseURL", "authBaseURL"] {
            let base = meta.annotation(key);
            if base.is_some_and(|base| !self.allows(base)) && cx.old.is_none_or(|old| old.meta.annotation(key) != base)
            {
                // A URL may hold a password, so it is not repeated.
                let message = "the credential would go there; remove it, or ask an admin to add it to allowedBaseUrls";
                report.deny("base-url", child_path("metadata.annotations", key), message);
            }
        }
        if cx.read.surely_lacks::<SecretName>(cx.namespace, &spec.credential)? {
            report.warn("spec.credential", format!("Secret {secret} does not exist yet"));
        }
        Ok(())
    }
}
