//! OpenShift's cluster-wide TLS profile.

use admitd_core::k8s::resource::Resource;
use rustls::version::{TLS12, TLS13};
use rustls::{CipherSuite, ConfigBuilder, ServerConfig, WantsVerifier};
use serde::Deserialize;

use crate::kube::{Cluster, Collection};

pub const API_SERVERS: Resource =
    Resource::custom("config.openshift.io", "apiservers", "APIServer", &["v1"]).cluster_scoped();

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

#[derive(Deserialize)]
struct ApiServer {
    spec: ApiServerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApiServerSpec {
    tls_security_profile: Profile,
}

impl Profile {
    /// The cluster's profile; the default if it has none that we can read.
    pub async fn of(cluster: &Cluster) -> Self {
        let api_servers = Collection::of(&API_SERVERS);
        match cluster.get_as::<ApiServer>(&api_servers, "cluster").await {
            Ok(Some(server)) => server.spec.tls_security_profile,
            _ => Self::default(),
        }
    }

    fn allows_in_tls12(&self, suite: CipherSuite) -> bool {
        match self.r#type.as_str() {
            "Modern" => false,
            "Custom" => self.custom.as_ref().is_none_or(|custom| custom.allows_in_tls12(suite)),
            _ => true,
        }
    }

    pub(super) fn builder(&self) -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, rustls::Error> {
        let mut provider = admitd_certs::provider();
        // rustls would ask for the strongest group that both sides have. The API server sends its first key for X25519,
        // so each new connection would take a second round trip.
        provider
            .kx_groups
            .retain(|group| group.name() != rustls::NamedGroup::secp384r1);
        let suites = &mut provider.cipher_suites;
        suites.retain(|suite| suite.version() == &TLS13 || self.allows_in_tls12(suite.suite()));
        let mut versions = vec![&TLS13];
        if suites.iter().any(|suite| suite.version() == &TLS12) {
            versions.push(&TLS12);
        }
        ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(&versions)
    }
}

impl Custom {
    fn allows_in_tls12(&self, suite: CipherSuite) -> bool {
        if self.min_version == "VersionTLS13" {
            return false;
        }
        self.ciphers.iter().any(|name| suite_named(name) == Some(suite))
    }
}

/// The TLS 1.2 suites of rustls, by their OpenSSL names.
fn suite_named(name: &str) -> Option<CipherSuite> {
    match name {
        "ECDHE-ECDSA-AES128-GCM-SHA256" => Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
        "ECDHE-ECDSA-AES256-GCM-SHA384" => Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
        "ECDHE-ECDSA-CHACHA20-POLY1305" => Some(CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
        "ECDHE-RSA-AES128-GCM-SHA256" => Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256),
        "ECDHE-RSA-AES256-GCM-SHA384" => Some(CipherSuite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384),
        "ECDHE-RSA-CHACHA20-POLY1305" => Some(CipherSuite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256),
        _ => None,
    }
}
