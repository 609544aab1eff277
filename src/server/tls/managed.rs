//! The self-managed certificate: one Secret that all replicas read, and any may rotate.

use std::sync::Arc;
use std::time::Duration;

use admitd_certs::{KeyPair, Material, Rotation};
use admitd_core::k8s::core::SECRETS;
use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::ca_bundle::CaBundle;
use crate::kube::{ApiError, Cluster, Collection, decode};
use crate::server::shared::Shared;

pub const SECRET_NAME: &str = "admitd-tls";
const MIN_PAUSE: Duration = Duration::from_secs(1);

pub struct ManagedCertificate {
    cluster: Cluster,
    namespace: String,
    rotation: Rotation,
    shared: Arc<Shared>,
    ca_bundle: Arc<CaBundle>,
    served: Option<Material>,
}

impl ManagedCertificate {
    pub fn new(
        cluster: Cluster,
        namespace: String,
        rotation: Rotation,
        shared: Arc<Shared>,
        ca_bundle: Arc<CaBundle>,
    ) -> Self {
        Self {
            cluster,
            namespace,
            rotation,
            shared,
            ca_bundle,
            served: None,
        }
    }

    /// Serves what the Secret holds, and makes, rotates or restores it when that is due.
    pub async fn run(mut self) {
        let mut last_error = None;
        loop {
            match self.pass().await {
                Ok(()) => last_error = None,
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                Err(error) => {
                    self.shared.metrics.count_certificate_reload("error");
                    let error = Some(error.to_string());
                    if error != last_error {
                        warn!(
                            namespace = self.namespace,
                            secret = SECRET_NAME,
                            error,
                            "cannot keep the certificate"
                        );
                        last_error = error;
                    }
                    sleep(MIN_PAUSE).await;
                }
            }
        }
    }

    fn secrets(&self) -> Collection {
        Collection::of(&SECRETS).within(&self.namespace)
    }

    /// Takes the step that is due, or waits until there may be one.
    async fn pass(&mut self) -> Result<()> {
        let secrets = self.secrets();
        let (text, version) = self.cluster.observe(&secrets, SECRET_NAME).await?;
        let secret = match text {
            Some(text) => decode(&text)?,
            None => Secret::default(),
        };
        let Some(stored) = read_material(&secret) else {
            return self.restore_or_create(secret).await;
        };

        let published = self.ca_bundle.is_published(&stored.authorities.certificate);
        let due = self.rotation.advance(&stored, published, Timestamp::now())?;
        // A leaf that lacks our names is of no use to start with.
        if due.is_none() || self.served.is_some() {
            self.serve(stored)?;
        }
        if let Some((step, next)) = due {
            return self.write(secret, &next, &format!("{step:?}")).await;
        }
        let recheck = self.rotation.overlap.unsigned_abs().max(MIN_PAUSE);
        let _ = timeout(recheck, self.cluster.changed(&secrets, SECRET_NAME, version)).await;
        Ok(())
    }

    async fn restore_or_create(&self, secret: Secret) -> Result<()> {
        // A new CA would fail every call until it is published, so put the old one back.
        if let Some(served) = &self.served {
            return self.write(secret, served, "Restored").await;
        }
        let created = self.rotation.start(Timestamp::now())?;
        self.write(secret, &created, "Created").await
    }

    async fn write(&self, mut secret: Secret, material: &Material, step: &str) -> Result<()> {
        secret.metadata.name = Some(SECRET_NAME.into());
        secret.type_.get_or_insert_with(|| "kubernetes.io/tls".into());
        write_pair(&mut secret, "tls", &material.leaf);
        write_pair(&mut secret, "ca", &material.authorities);
        self.cluster.swap(&self.secrets(), &secret).await?;
        info!(secret = SECRET_NAME, step, "wrote the certificate");
        Ok(())
    }

    fn serve(&mut self, material: Material) -> Result<()> {
        if self.served.as_ref() == Some(&material) {
            return Ok(());
        }
        self.shared.certificate.install(&material.leaf)?;
        self.ca_bundle.set_wanted(&material.authorities.certificate);
        self.shared.metrics.count_certificate_reload("ok");
        self.served = Some(material);
        Ok(())
    }
}

/// `None` if a part is missing or broken.
fn read_material(secret: &Secret) -> Option<Material> {
    let material = Material {
        leaf: read_pair(secret, "tls")?,
        authorities: read_pair(secret, "ca")?,
    };
    material.check().ok()?;
    Some(material)
}

fn read_pair(secret: &Secret, name: &str) -> Option<KeyPair> {
    Some(KeyPair {
        certificate: read_text(secret, &format!("{name}.crt"))?,
        key: read_text(secret, &format!("{name}.key"))?,
    })
}

fn read_text(secret: &Secret, key: &str) -> Option<String> {
    let ByteString(bytes) = secret.data.as_ref()?.get(key)?;
    String::from_utf8(bytes.clone()).ok()
}

fn write_pair(secret: &mut Secret, name: &str, pair: &KeyPair) {
    let data = secret.data.get_or_insert_default();
    data.insert(format!("{name}.crt"), ByteString(pair.certificate.clone().into()));
    data.insert(format!("{name}.key"), ByteString(pair.key.clone().into()));
}
