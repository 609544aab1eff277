//! The self-managed certificate: one Secret that all replicas read, and any may rotate.

use std::sync::Arc;
use std::time::Duration;

use admitd_certs::{KeyPair, Material, Rotation};
use admitd_webhooks::k8s::core::SECRETS;
use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use tracing::{info, warn};

use super::CaBundle;
use crate::kube::{ApiError, Cluster, Collection, decode};
use crate::server::Shared;

pub const SECRET_NAME: &str = "admitd-tls";

fn material_in(secret: &Secret) -> Option<Material> {
    let text = |key: &str| String::from_utf8(secret.data.as_ref()?.get(key)?.0.clone()).ok();
    let pair = |name| {
        Some(KeyPair {
            certificate: text(&format!("{name}.crt"))?,
            key: text(&format!("{name}.key"))?,
        })
    };
    Some(Material {
        leaf: pair("tls")?,
        authorities: pair("ca")?,
    })
    .filter(|material| material.check().is_ok())
}

fn put(material: &Material, secret: &mut Secret) {
    secret.metadata.name = Some(SECRET_NAME.into());
    secret.type_.get_or_insert_with(|| "kubernetes.io/tls".into());
    for (name, KeyPair { certificate, key }) in [("tls", &material.leaf), ("ca", &material.authorities)] {
        let entries = [(format!("{name}.crt"), certificate), (format!("{name}.key"), key)];
        secret
            .data
            .get_or_insert_default()
            .extend(entries.map(|(key, pem)| (key, ByteString(pem.clone().into()))));
    }
}

/// Serves what the Secret holds, and makes, rotates or restores it when that is due.
pub async fn keep_secret(
    cluster: Cluster,
    namespace: String,
    rotation: Rotation,
    shared: Arc<Shared>,
    trust: Arc<CaBundle>,
) {
    let at = Collection::of(&SECRETS).within(&namespace);
    let mut keeper = LedgerWriter {
        cluster,
        at,
        rotation,
        shared,
        trust,
        served: None,
    };
    let mut complaint = None;
    loop {
        match keeper.pass().await {
            Ok(()) => complaint = None,
            Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
            Err(error) => {
                keeper.count("error");
                if complaint.replace(error.to_string()) != complaint {
                    warn!(
                        namespace,
                        secret = SECRET_NAME,
                        error = complaint,
                        "cannot keep the certificate"
                    );
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

struct LedgerWriter {
    cluster: Cluster,
    at: Collection,
    rotation: Rotation,
    shared: Arc<Shared>,
    trust: Arc<CaBundle>,
    served: Option<Material>,
}

impl LedgerWriter {
    async fn pass(&mut self) -> Result<()> {
        let (text, version) = self.cluster.observe(&self.at, SECRET_NAME).await?;
        let mut secret: Secret = text.as_deref().map(decode).transpose()?.unwrap_or_default();
        let (step, next) = match (material_in(&secret), &self.served) {
            // A new CA would fail every call until it is published, so put the old one back.
            (None, Some(served)) => ("Restored".into(), served.clone()),
            (None, None) => ("Created".into(), self.rotation.start(Timestamp::now())?),
            (Some(stored), _) => {
                let published = self.trust.is_published(&stored.authorities.certificate);
                let due = self.rotation.advance(&stored, published, Timestamp::now())?;
                // A leaf that lacks our names is of no use to start with.
                if due.is_none() || self.served.is_some() {
                    self.serve(stored)?;
                }
                let Some((step, next)) = due else {
                    let patience = self.rotation.overlap.unsigned_abs().max(Duration::from_secs(1));
                    let _ = tokio::time::timeout(patience, self.cluster.changed(&self.at, SECRET_NAME, version)).await;
                    return Ok(());
                };
                (format!("{step:?}"), next)
            }
        };
        put(&next, &mut secret);
        self.cluster.swap(&self.at, &secret).await?;
        info!(secret = SECRET_NAME, step, "wrote the certificate");
        Ok(())
    }

    fn serve(&mut self, material: Material) -> Result<()> {
        if self.served.as_ref() != Some(&material) {
            self.shared.certificate.install(&material.leaf)?;
            self.trust.want(&material.authorities.certificate);
            self.count("ok");
            self.served = Some(material);
        }
        Ok(())
    }

    fn count(&self, result: &'static str) {
        self.shared
            .metrics
            .certificate_reloads
            .get_or_create(&[("result", result)])
            .inc();
    }
}
