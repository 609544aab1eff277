//! The Secret in which the replicas share the key of the tokens, and the generation that should be registered.

use std::sync::Arc;
use std::time::Duration;

use admitd_core::k8s::core::SECRETS;
use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use ring::rand::{SystemRandom, generate};
use tokio::time::sleep;
use tracing::warn;

use super::{Signer, Tokens};
use crate::kube::permission::Permission;
use crate::kube::{ApiError, Cluster, Collection, decode};

pub const SECRET_NAME: &str = "admitd-webhook-key";
const KEY_BYTES: usize = 32;
pub(super) const RETRY: Duration = Duration::from_secs(1);

pub fn permissions() -> Vec<Permission> {
    Permission::to_keep(&SECRETS, SECRET_NAME, &["get", "list", "watch", "update"])
}

/// The data of the Secret.
#[derive(Clone, PartialEq)]
struct Data {
    key: Vec<u8>,
    generation: u64,
}

impl Data {
    fn generate() -> Result<Self> {
        let random = generate::<[u8; KEY_BYTES]>(&SystemRandom::new());
        let key = random.map_err(|_| anyhow!("the system gives no random bytes"))?;
        let data = Self {
            key: key.expose().into(),
            generation: 0,
        };
        Ok(data.changed())
    }

    /// With the next generation. That is the time, so that none comes twice after etcd has been restored.
    fn changed(mut self) -> Self {
        let now = Timestamp::now().as_second().unsigned_abs();
        self.generation = now.max(self.generation.saturating_add(1));
        self
    }

    /// `None` if a part is missing or broken.
    fn of(secret: &Secret) -> Option<Self> {
        let data = secret.data.as_ref()?;
        let ByteString(key) = data.get("key").filter(|key| key.0.len() >= KEY_BYTES)?;
        let ByteString(generation) = data.get("generation")?;
        Some(Self {
            key: key.clone(),
            generation: std::str::from_utf8(generation).ok()?.parse().ok()?,
        })
    }
}

#[derive(Clone)]
pub struct KeySecret {
    cluster: Cluster,
    secrets: Collection,
}

impl KeySecret {
    pub fn new(cluster: Cluster, namespace: &str) -> Self {
        let secrets = Collection::of(&SECRETS).within(namespace);
        Self { cluster, secrets }
    }

    /// Passes on to `tokens` what the Secret holds, and makes or restores it when that is needed.
    pub async fn keep(self, tokens: Arc<Tokens>) {
        let mut known = None;
        let mut last_error = None;
        loop {
            match self.pass(&tokens, &mut known).await {
                Ok(()) => last_error = None,
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_conflict) => {}
                Err(error) => {
                    let error = Some(error.to_string());
                    if error != last_error {
                        warn!(secret = SECRET_NAME, error, "cannot keep the key of the tokens");
                        last_error = error;
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn pass(&self, tokens: &Tokens, known: &mut Option<Data>) -> Result<()> {
        let (text, version) = self.cluster.observe(&self.secrets, SECRET_NAME).await?;
        let secret: Secret = text.as_deref().map(decode).transpose()?.unwrap_or_default();
        let Some(stored) = Data::of(&secret) else {
            // Under a new key the registered tokens would not count, so put the old one back.
            let data = known.clone().map_or_else(Data::generate, Ok)?;
            return self.write(secret, data).await;
        };
        if known.as_ref() != Some(&stored) {
            let signer = Signer::new(&stored.key, stored.generation);
            tokens.signer.send_replace(Some(signer));
            *known = Some(stored);
        }
        self.cluster.changed(&self.secrets, SECRET_NAME, version).await;
        Ok(())
    }

    /// Stores the next generation, which the leader then registers.
    pub(super) async fn change_generation(&self) -> Result<()> {
        let secret: Secret = self
            .cluster
            .get_as(&self.secrets, SECRET_NAME)
            .await?
            .unwrap_or_default();
        let data = Data::of(&secret).context("there is no key")?;
        self.write(secret, data.changed()).await
    }

    async fn write(&self, mut secret: Secret, Data { key, generation }: Data) -> Result<()> {
        secret.metadata.name = Some(SECRET_NAME.into());
        let data = secret.data.get_or_insert_default();
        data.insert("key".into(), ByteString(key));
        data.insert("generation".into(), ByteString(generation.to_string().into()));
        self.cluster.swap(&self.secrets, &secret).await?;
        Ok(())
    }
}
