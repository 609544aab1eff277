//! From a subscription to a DiscoveredCluster.

use admitd_core::k8s::names::is_dns_subdomain;
use admitd_webhooks::policy::builtin::discovery::discovery_config::Filters;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

/// A cluster's ID, and the part of its `spec` that the service gives.
pub struct Cluster {
    pub id: String,
    pub spec: Value,
    /// Whether its `apiUrl` is only a guess, because the lookup has failed.
    pub lookup_failed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subscription {
    external_cluster_id: String,
    cluster_id: String,
    display_name: String,
    console_url: String,
    plan: Plan,
    metrics: Vec<Metrics>,
    status: String,
    cloud_provider_id: String,
    region_id: String,
    provenance: String,
    usage: String,
    support_level: String,
    last_telemetry_date: String,
    created_at: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    id: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metrics {
    openshift_version: String,
}

impl Subscription {
    pub fn id(&self) -> &str {
        &self.external_cluster_id
    }

    pub fn rosa_id(&self) -> Option<&str> {
        let is_rosa = matches!(self.kind(), "ROSA" | "ROSA-HyperShift");
        if !is_rosa || self.cluster_id.is_empty() {
            return None;
        }
        Some(&self.cluster_id)
    }

    fn kind(&self) -> &str {
        match self.plan.id.as_str() {
            "MOA" | "MOA-HostedControlPlane" => "ROSA",
            other => other,
        }
    }

    fn version(&self) -> &str {
        self.metrics.first().map_or("", |metrics| &metrics.openshift_version)
    }

    /// Such as `4.15`.
    fn minor_version(&self) -> String {
        let parts: Vec<&str> = self.version().split('.').take(2).collect();
        parts.join(".")
    }

    pub fn is_wanted(&self, filters: &Filters, cutoff: Option<Timestamp>) -> bool {
        let is_inactive = matches!(self.status.as_str(), "Deprovisioned" | "Archived" | "Reserved");
        if is_inactive || self.metrics.is_empty() || !is_dns_subdomain(self.id()) {
            return false;
        }
        let has_type = passes(&filters.cluster_types, &self.plan.id) || passes(&filters.cluster_types, self.kind());
        has_type
            && passes(&filters.infrastructure_providers, &self.cloud_provider_id)
            && passes(&filters.regions, &self.region_id)
            && passes(&filters.open_shift_versions, &self.minor_version())
            && cutoff.is_none_or(|cutoff| self.was_active_after(cutoff))
    }

    fn was_active_after(&self, cutoff: Timestamp) -> bool {
        let last = self.last_telemetry_date.parse::<Timestamp>();
        last.is_ok_and(|last| last > cutoff)
    }

    fn domain(&self) -> Option<&str> {
        let rest = self
            .console_url
            .strip_prefix("https://console-openshift-console.apps.")?;
        let domain = rest.rsplit_once(':').map_or(rest, |(domain, _port)| domain);
        if domain.is_empty() { None } else { Some(domain) }
    }

    fn display_name(&self) -> String {
        if !self.display_name.is_empty() && self.display_name != self.id() {
            return self.display_name.clone();
        }
        match self.domain() {
            Some(domain) => domain.replace('.', "-"),
            None => self.id().into(),
        }
    }

    fn default_api_url(&self) -> String {
        match self.domain() {
            Some(domain) => format!("https://api.{domain}:6443"),
            None => String::new(),
        }
    }

    pub fn cluster(&self, api_url: Option<&str>) -> Cluster {
        let id = self.id();
        let mut spec = json!({
            "name": id,
            "ocpClusterId": id,
            "displayName": self.display_name(),
            "type": self.kind(),
            "apiUrl": api_url.unwrap_or(&self.default_api_url()),
        });
        let optional: [(&str, &str); 11] = [
            ("openshiftVersion", self.version()),
            ("activityTimestamp", &whole_seconds(&self.last_telemetry_date)),
            ("creationTimestamp", &whole_seconds(&self.created_at)),
            ("rhocmClusterId", &self.cluster_id),
            ("cloudProvider", &self.cloud_provider_id),
            ("region", &self.region_id),
            ("console", &self.console_url),
            ("status", &self.status),
            ("provenance", &self.provenance),
            ("usage", &self.usage),
            ("supportLevel", &self.support_level),
        ];
        for (key, value) in optional {
            if !value.is_empty() {
                spec[key] = value.into();
            }
        }
        Cluster {
            id: id.into(),
            spec,
            lookup_failed: self.rosa_id().is_some() && api_url.is_none(),
        }
    }
}

/// An empty filter lets everything pass.
fn passes(filter: &[String], value: &str) -> bool {
    filter.is_empty() || filter.iter().any(|entry| entry == value)
}

/// Empty if `text` is no time.
fn whole_seconds(text: &str) -> String {
    match text.parse::<Timestamp>() {
        Ok(time) => format!("{time:.0}"),
        Err(_) => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_filter_must_pass() {
        let item = Subscription::deserialize(json!({
            "external_cluster_id": "a", "plan": {"id": "MOA"}, "metrics": [{"openshift_version": "4.15.2"}],
            "cloud_provider_id": "aws", "region_id": "eu", "last_telemetry_date": "2026-01-02T00:00:00Z",
        }))
        .unwrap();
        let passes = |filters: Value, cutoff: Option<&str>| {
            let filters = Filters::deserialize(filters).unwrap();
            item.is_wanted(&filters, cutoff.map(|text| text.parse().unwrap()))
        };
        for (key, good, bad) in [
            ("clusterTypes", "ROSA", "OCP"),
            ("clusterTypes", "MOA", "rosa"),
            ("infrastructureProviders", "aws", "gcp"),
            ("regions", "eu", "us"),
            ("openShiftVersions", "4.15", "4.1"),
        ] {
            assert!(passes(json!({key: [bad, good]}), None), "{key}");
            assert!(!passes(json!({key: [bad]}), None), "{key}");
        }
        assert!(passes(json!({}), Some("2026-01-01T00:00:00Z")));
        assert!(!passes(json!({}), Some("2026-01-03T00:00:00Z")));
    }
}
