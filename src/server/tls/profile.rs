//! OpenShift's cluster-wide TLS profile.

use admitd_webhooks::k8s::resource::Resource;
use rustls::version::{TLS12, TLS13};
use rustls::{CipherSuite, ConfigBuilder, ServerConfig, WantsVerifier};
use serde::Deserialize;

use crate::kube::{Cluster, Collection};

pub const API_SERVERS: Resource =
    Resource::custom("config.openshift.io", "apiservers", "APIServer", &["v1"]).cluster_scoped();

/// The TLS 1.2 suites of rustls, by their OpenSSL names.
const SUITES: [(&str, CipherSuite); 6] = [
    (
        "ECDHE-ECDSA-AES128-GCM-SHA256",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
    ),
    (
        "ECDHE-ECDSA-AES256-GCM-SHA384",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
    ),
    (
        "ECDHE-ECDSA-CHACHA20-POLY1305",
        CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
    ),
    (
        "ECDHE-RSA-AES128-GCM-SHA256",
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
    ),
    (
        "ECDHE-RSA-AES256-GCM-SHA384",
        CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
    ),
    (
        "ECDHE-RSA-CHACHA20-POLY1305",
        CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
    ),
];

/// `spec.tlsSecurityProfile`. The default allows TLS 1.2 and 1.3.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profile {
    r#type: String,
    custom: Option<Custom>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Custom {
    #[serde(rename = "minTLSVersion")]
    min_version: String,
    ciphers: Vec<String>,
}

impl Profile {
    /// The cluster's profile; the default if it has none that we can read.
    pub async fn of(cluster: &Cluster) -> Self {
        let server = cluster
            .get_as::<serde_json::Value>(&Collection::of(&API_SERVERS), "cluster")
            .await;
        server
            .ok()
            .flatten()
            .and_then(|server| Self::deserialize(&server["spec"]["tlsSecurityProfile"]).ok())
            .unwrap_or_default()
    }

    fn allows_in_tls12(&self, suite: CipherSuite) -> bool {
        match (self.r#type.as_str(), &self.custom) {
            ("Modern", _) => false,
            ("Custom", Some(Custom { min_version, ciphers })) => {
                let is_listed =
                    |(name, known): &(&str, _)| *known == suite && ciphers.iter().any(|cipher| cipher == name);
                min_version != "VersionTLS13" && SUITES.iter().any(is_listed)
            }
            _ => true,
        }
    }

    pub(super) fn builder(&self) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, rustls::Error> {
        let mut provider = admitd_certs::provider();
        provider
            .cipher_suites
            .retain(|suite| suite.version() == &TLS13 || self.allows_in_tls12(suite.suite()));
        let mut versions = vec![&TLS13, &TLS12];
        versions.retain(|version| provider.cipher_suites.iter().any(|suite| suite.version() == *version));
        ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&versions)
    }
}
