//! A certificate from files, which someone else renews.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admitd_certs::{KeyPair, certificates};
use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::ca_bundle::CaBundle;
use crate::server::file_watch::FileWatch;
use crate::server::shared::Shared;

/// The API server takes a moment to act on a bundle that it has stored.
const SETTLE: Duration = Duration::from_secs(1);
const PUBLISHED_POLL: Duration = Duration::from_millis(100);

struct Files {
    certificate: PathBuf,
    key: PathBuf,
    ca: PathBuf,
}

impl Files {
    fn read_pair(&self) -> Result<KeyPair> {
        let pair = KeyPair {
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
        };
        pair.certified()
            .with_context(|| format!("{} and {}", self.certificate.display(), self.key.display()))?;
        Ok(pair)
    }

    /// Only the certificates: the bundle is published, and the file may hold a key too.
    fn read_authorities(&self) -> Result<String> {
        let pem = read(&self.ca)?;
        let authorities = certificates(&pem).with_context(|| self.ca.display().to_string())?;
        Ok(authorities.iter().map(|ca| ca.pem()).collect())
    }
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub struct SuppliedCertificate {
    files: Files,
    watch: FileWatch,
    overlap: Duration,
    /// The CAs of the certificate that is served, as PEM.
    authorities: String,
    shared: Arc<Shared>,
    ca_bundle: Arc<CaBundle>,
}

impl SuppliedCertificate {
    /// Serves the files as they are. Without `ca`, the certificate's own chain is published.
    pub fn load(
        certificate: &Path,
        key: &Path,
        ca: Option<&Path>,
        overlap: Duration,
        shared: Arc<Shared>,
        ca_bundle: Arc<CaBundle>,
    ) -> Result<Self> {
        let files = Files {
            certificate: certificate.into(),
            key: key.into(),
            ca: ca.unwrap_or(certificate).into(),
        };
        let watch = FileWatch::new(vec![files.certificate.clone(), files.key.clone(), files.ca.clone()]);
        let pair = files.read_pair()?;
        let authorities = files.read_authorities()?;
        shared.certificate.install(&pair)?;
        ca_bundle.set_wanted(&authorities);
        Ok(Self {
            files,
            watch,
            overlap,
            authorities,
            shared,
            ca_bundle,
        })
    }

    /// Follows the changes of the files.
    pub async fn run(mut self) {
        loop {
            let changed = timeout(self.overlap.max(SETTLE), self.watch.changed()).await;
            if changed.is_err() {
                // By now every replica has the new files, so the previous CA can go.
                self.ca_bundle.set_wanted(&self.authorities);
                continue;
            }
            match self.reload().await {
                Ok(()) => {
                    info!(file = %self.files.certificate.display(), "reloaded the certificate");
                    self.shared.metrics.count_certificate_reload("ok");
                }
                Err(error) => {
                    warn!(error = format!("{error:#}"), "keeping the last good certificate");
                    self.shared.metrics.count_certificate_reload("error");
                }
            }
        }
    }

    async fn reload(&mut self) -> Result<()> {
        let pair = self.files.read_pair()?;
        let authorities = self.files.read_authorities()?;
        if authorities != self.authorities {
            self.ca_bundle.set_wanted(&format!("{authorities}{}", self.authorities));
            // The leader publishes it, and its own mount may lag behind ours.
            let _ = timeout(self.overlap, until_published(&self.ca_bundle, &authorities)).await;
            sleep(SETTLE).await;
            self.authorities = authorities;
        }
        self.shared.certificate.install(&pair)?;
        Ok(())
    }
}

async fn until_published(ca_bundle: &CaBundle, authorities: &str) {
    while !ca_bundle.is_published(authorities) {
        sleep(PUBLISHED_POLL).await;
    }
}
