//! The ledger's ConfigMap.

use admitd_webhooks::k8s::core::CONFIG_MAPS;
use admitd_webhooks::quota::ledger::Ledger;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::json;

use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, decode, found};

pub const NAME: &str = "admitd-ledger";
const LEDGER_KEY: &str = "ledger.json";
/// Holds the note of a replica that asks for its turn.
const TURN_KEY: &str = "turn";

/// The ledger as it was read, with the ConfigMap to swap it in.
#[derive(Default)]
pub struct Stored {
    pub ledger: Ledger,
    config_map: ConfigMap,
}

impl Stored {
    /// A missing ledger is empty. An unreadable one is an error, and so is never replaced.
    fn parse(text: Option<String>) -> ApiResult<Self> {
        let Some(text) = text else { return Ok(Self::default()) };
        let mut config_map: ConfigMap = decode(&text)?;
        let text = config_map
            .data
            .get_or_insert_default()
            .remove(LEDGER_KEY)
            .unwrap_or_default();
        match Ledger::parse(&text) {
            Ok(ledger) => Ok(Self { ledger, config_map }),
            Err(cause) => Err(ApiError {
                code: 422,
                message: format!("{cause}; an admin must upgrade admitd or delete it"),
            }),
        }
    }

    pub(super) fn turn(&self) -> Option<&str> {
        self.config_map.data.as_ref()?.get(TURN_KEY).map(String::as_str)
    }
}

fn config_maps(namespace: &str) -> Collection {
    Collection::of(&CONFIG_MAPS).within(namespace)
}

pub async fn read(cluster: &Cluster, namespace: &str) -> ApiResult<Stored> {
    Stored::parse(cluster.get(&config_maps(namespace), NAME).await?)
}

/// Reads the ledger and, in the same call, asks the other replicas to let the next swap be ours.
pub(super) async fn ask_for_turn(cluster: &Cluster, namespace: &str, note: &str) -> ApiResult<Stored> {
    let patch = json!({"data": {TURN_KEY: note}});
    match found(
        cluster
            .patch(&config_maps(namespace), NAME, "", Change::Merge, &patch)
            .await,
    ) {
        // Turns are a courtesy. Without the right to patch, we go on racing.
        Err(error) if !error.is_transient() => read(cluster, namespace).await,
        patched => Stored::parse(patched?),
    }
}

/// Replaces `before` with `ledger`, unless someone else has written since. This ends any turn.
pub(super) async fn swap(cluster: &Cluster, namespace: &str, before: Stored, ledger: Ledger) -> ApiResult<Stored> {
    let text = ledger.to_json().map_err(|error| ApiError {
        code: 422,
        message: error.to_string(),
    })?;
    let mut config_map = before.config_map;
    config_map.metadata.name = Some(NAME.into());
    // One empty entry turns the tracking of field managers off, which spares the API server work.
    config_map.metadata.managed_fields = Some(vec![ManagedFieldsEntry::default()]);
    let data = config_map.data.get_or_insert_default();
    data.remove(TURN_KEY);
    data.insert(LEDGER_KEY.into(), text);

    #[derive(serde::Deserialize)]
    struct Written {
        metadata: ObjectMeta,
    }
    let written = cluster.swap(&config_maps(namespace).metadata(), &config_map).await?;
    config_map.metadata = decode::<Written>(&written)?.metadata;
    Ok(Stored { ledger, config_map })
}
