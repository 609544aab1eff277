//! From a subscription to a DiscoveredCluster.

use admitd_webhooks::k8s::names::is_dns_subdomain;
use admitd_webhooks::policy::builtin::discovery::discovery_config::Filters;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

/// A cluster's ID, and the part of its `spec` that the service gives.
pub struct Cluster {
    pub id: String,
    pub spec: Value,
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
        Some(self.cluster_id.as_str()).filter(|id| !id.is_empty() && matches!(self.kind(), "ROSA" | "ROSA-HyperShift"))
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

    pub fn is_wanted(&self, filters: &Filters, cutoff: Option<Timestamp>) -> bool {
        let passes = |list: &[String], values: &[&str]| {
            list.is_empty() || list.iter().any(|entry| values.contains(&entry.as_str()))
        };
        let minor = self.version().split('.').take(2).collect::<Vec<_>>().join(".");
        !matches!(self.status.as_str(), "Deprovisioned" | "Archived" | "Reserved")
            && !self.metrics.is_empty()
            && is_dns_subdomain(self.id())
            && passes(&filters.cluster_types, &[&self.plan.id, self.kind()])
            && passes(&filters.infrastructure_providers, &[&self.cloud_provider_id])
            && passes(&filters.regions, &[&self.region_id])
            && passes(&filters.open_shift_versions, &[&minor])
            && cutoff.is_none_or(|cutoff| {
                self.last_telemetry_date
                    .parse()
                    .is_ok_and(|last: Timestamp| last > cutoff)
            })
    }

    fn domain(&self) -> Option<&str> {
        let rest = self
            .console_url
            .strip_prefix("https://console-openshift-console.apps.")?;
        Some(rest.rsplit_once(':').map_or(rest, |(domain, _)| domain)).filter(|domain| !domain.is_empty())
    }

    pub fn cluster(&self, api_url: Option<&str>) -> Cluster {
        let id = self.id();
        let display_name = match self.display_name.as_str() {
            given if !given.is_empty() && given != id => given.into(),
            _ => self.domain().map_or(id.into(), |domain| domain.replace('.', "-")),
        };
        let api_url = api_url
            .map(String::from)
            .or(self.domain().map(|domain| format!("https://api.{domain}:6443")));
        let mut spec = json!({"name": id, "ocpClusterId": id, "displayName": display_name, "type": self.kind(), "apiUrl": api_url.unwrap_or_default()});
        let whole_seconds = |text: &str| text.parse().map(|at: Timestamp| format!("{at:.0}")).unwrap_or_default();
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
        for (key, value) in optional.into_iter().filter(|(_, value)| !value.is_empty()) {
            spec[key] = value.into();
        }
        Cluster { id: id.into(), spec }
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
        }));
        let passes = |filters: Value, cutoff: Option<&str>| {
            item.as_ref().unwrap().is_wanted(
                &Filters::deserialize(filters).unwrap(),
                cutoff.map(|text| text.parse().unwrap()),
            )
        };
        for (key, good, bad) in [
            ("clusterTypes", "ROSA", "OCP"),
            ("clusterTypes", "MOA", "rosa"),
            ("infrastructureProviders", "aws", "gcp"),
            ("regions", "eu", "us"),
            ("openShiftVersions", "4.15", "4.1"),
        ] {
            assert!(
                passes(json!({key: [bad, good]}), None) && !passes(json!({key: [bad]}), None),
                "{key}"
            );
        }
        assert!(passes(json!({}), Some("2026-01-01T00:00:00Z")) && !passes(json!({}), Some("2026-01-03T00:00:00Z")));
    }
}
