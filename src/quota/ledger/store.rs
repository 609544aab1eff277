//! The ledger's ConfigMap.

use admitd_core::k8s::core::CONFIG_MAPS;
use admitd_quota::ledger::{Ledger, round};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::json;

use crate::kube::{ApiError, ApiResult, Change, Cluster, Collection, decode, found};

pub const NAME: &str = "admitd-ledger";
const LEDGER_KEY: &str = "ledger.json";
/// The ConfigMap's key for the note of a replica that asks for its turn.
const TURN_KEY: &str = "turn";

/// The ledger, with the rest of its ConfigMap to swap it in.
pub type Stored = round::Stored<ConfigMap>;

/// A missing ledger is empty. An unreadable one is an error, and so is never replaced.
fn parse(text: Option<String>) -> ApiResult<Stored> {
    let Some(text) = text else { return Ok(Stored::default()) };
    let mut config_map: ConfigMap = decode(&text)?;
    let data = config_map.data.get_or_insert_default();
    let ledger = Ledger::parse(&data.remove(LEDGER_KEY).unwrap_or_default()).map_err(|cause| ApiError {
        code: 422,
        message: format!("{cause}; an admin must upgrade admitd or delete it"),
    })?;
    Ok(Stored {
        ledger,
        turn: data.remove(TURN_KEY),
        version: config_map,
    })
}

fn config_maps(namespace: &str) -> Collection {
    Collection::of(&CONFIG_MAPS).within(namespace)
}

pub async fn read(cluster: &Cluster, namespace: &str) -> ApiResult<Stored> {
    parse(cluster.get(&config_maps(namespace), NAME).await?)
}

/// Reads the ledger and, in the same call, asks the other replicas to let the next swap be ours.
pub(super) async fn ask_for_turn(cluster: &Cluster, namespace: &str, note: &str) -> ApiResult<Stored> {
    let patch = json!({"data": {TURN_KEY: note}});
    match found(
        cluster
            .patch(&config_maps(namespace), NAME, "", Change::Merge, &patch)
            .await,
    ) {
        // Turns only make it fair. Without the right to patch, we go on racing.
        Err(error) if !error.is_transient() => read(cluster, namespace).await,
        patched => parse(patched?),
    }
}

/// Stores a ledger, unless someone else has written since its ConfigMap was read. This ends any turn.
pub(super) async fn swap(cluster: &Cluster, namespace: &str, mut stored: Stored) -> ApiResult<Stored> {
    let text = stored.ledger.to_json().map_err(|error| ApiError {
        code: 422,
        message: error.to_string(),
    })?;
    let config_map = &mut stored.version;
    config_map.metadata.name = Some(NAME.into());
    // One empty entry turns the tracking of field managers off, which spares the API server work.
    config_map.metadata.managed_fields = Some(vec![ManagedFieldsEntry::default()]);
    let data = config_map.data.get_or_insert_default();
    data.insert(LEDGER_KEY.into(), text);

    #[derive(serde::Deserialize)]
    struct Written {
        metadata: ObjectMeta,
    }
    let written = cluster.swap(&config_maps(namespace).metadata(), config_map).await?;
    config_map.metadata = decode::<Written>(&written)?.metadata;
    Ok(stored)
}
