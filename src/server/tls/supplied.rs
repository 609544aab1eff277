//! A certificate from files, which someone else renews.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use admitd_certs::{KeyPair, certificates};
use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::CaBundle;
use crate::server::Shared;
use crate::server::file_watch::FileWatch;

/// The API server takes a moment to act on a bundle that it has stored.
const SETTLE: Duration = Duration::from_secs(1);

pub struct Supplied {
    certificate: PathBuf,
    key: PathBuf,
    ca: PathBuf,
    overlap: Duration,
    files: FileWatch,
}

impl Supplied {
    pub fn new(certificate: &Path, key: &Path, ca: Option<&Path>, overlap: Duration) -> Self {
        let [certificate, key, ca] = [certificate, key, ca.unwrap_or(certificate)].map(PathBuf::from);
        Self {
            files: FileWatch::new(vec![certificate.clone(), key.clone(), ca.clone()]),
            certificate,
            key,
            ca,
            overlap,
        }
    }

    /// The pair, and its CAs.
    fn read(&self) -> Result<(KeyPair, String)> {
        let read =
            |path: &Path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let pair = KeyPair {
            certificate: read(&self.certificate)?,
            key: read(&self.key)?,
        };
        pair.certified()
            .with_context(|| format!("{} and {}", self.certificate.display(), self.key.display()))?;
        // The bundle is published, and the file may hold a key too.
        let authorities = certificates(&read(&self.ca)?).with_context(|| self.ca.display().to_string())?;
        Ok((pair, authorities.iter().map(|ca| ca.pem()).collect()))
    }

    /// Serves the files as they are, and returns the task that follows their changes.
    pub fn start(mut self, shared: Arc<Shared>, trust: Arc<CaBundle>) -> Result<impl Future<Output = ()>> {
        let (pair, mut current) = self.read()?;
        shared.certificate.install(&pair)?;
        trust.want(&current);
        Ok(async move {
            loop {
                if timeout(self.overlap.max(SETTLE), self.files.changed()).await.is_err() {
                    // By now every replica has the new files, so the previous CA can go.
                    trust.want(&current);
                    continue;
                }
                let result = match self.reload(&mut current, &shared, &trust).await {
                    Ok(()) => {
                        info!(file = %self.certificate.display(), "reloaded the certificate");
                        "ok"
                    }
                    Err(error) => {
                        warn!(error = format!("{error:#}"), "keeping the last good certificate");
                        "error"
                    }
                };
                shared
                    .metrics
                    .certificate_reloads
                    .get_or_create(&[("result", result)])
                    .inc();
            }
        })
    }

    async fn reload(&self, current: &mut String, shared: &Shared, trust: &CaBundle) -> Result<()> {
        let (pair, authorities) = self.read()?;
        if authorities != *current {
            trust.want(&format!("{authorities}{current}"));
            // The leader publishes it, and its own mount may lag behind ours.
            let published = async {
                while !trust.is_published(&authorities) {
                    sleep(SETTLE / 10).await;
                }
            };
            let _ = timeout(self.overlap, published).await;
            sleep(SETTLE).await;
            *current = authorities;
        }
        Ok(shared.certificate.install(&pair)?)
    }
}
