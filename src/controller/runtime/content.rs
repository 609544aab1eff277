//! The data of a Secret or a ConfigMap.

use std::collections::BTreeMap;

use admitd_core::k8s::core::SECRETS;
use admitd_core::k8s::object::{Labels, Meta};
use admitd_core::k8s::resource::{Key, Resource};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde::Deserialize;

use crate::kube::{ApiResult, Cluster, Collection, decode};

/// A Secret or a ConfigMap. It has no `Debug`, so it cannot end up in a log.
pub struct Content {
    pub meta: Meta,
    pub data: BTreeMap<String, String>,
    /// The length of its JSON.
    pub(super) size: usize,
}

#[derive(Deserialize)]
struct Stored {
    metadata: Meta,
    #[serde(default)]
    data: Labels,
}

impl Content {
    /// One value; empty if it is missing.
    pub fn get(&self, key: &str) -> &str {
        self.data.get(key).map_or("", String::as_str)
    }

    pub(super) async fn fetch(cluster: &Cluster, resource: Resource, key: &Key) -> ApiResult<Option<Self>> {
        let at = Collection::of(&resource).within(&key.namespace);
        let Some(text) = cluster.get(&at, &key.name).await? else {
            return Ok(None);
        };
        let Stored { metadata, mut data } = decode(&text)?;
        if resource == SECRETS {
            for value in data.values_mut() {
                let bytes = BASE64_STANDARD.decode(&*value).unwrap_or_default();
                *value = String::from_utf8_lossy(&bytes).into();
            }
        }
        Ok(Some(Self {
            meta: metadata,
            data,
            size: text.len(),
        }))
    }
}
