//! Reading, writing and dropping GPUUsage records.

use admitd_core::k8s::object::Object;
use admitd_quota::api::gpu_usage::{GPU_USAGES, GpuUsage, METER_LABEL, MONTH_LABEL};
use admitd_quota::api::month::Month;
use admitd_quota::meter::RecordKey;
use serde_json::Value;

use crate::kube::{ApiError, ApiResult, Cluster, Collection};

/// A record, and its `resourceVersion`.
pub(super) type Stored = (GpuUsage, String);

/// The records from the month `first` to the month `last`.
pub fn of_months(first: Month, last: Month) -> Collection {
    let before = first.plus(-1).number();
    let after = last.plus(1).number();
    Collection::of(&GPU_USAGES).labelled(&format!("{MONTH_LABEL}>{before},{MONTH_LABEL}<{after}"))
}

/// The meter's own records from before `month`.
pub fn of_meter_before(month: Month) -> Collection {
    Collection::of(&GPU_USAGES).labelled(&format!("{METER_LABEL},{MONTH_LABEL}<{}", month.number()))
}

fn unreadable(cause: impl std::fmt::Display) -> ApiError {
    ApiError {
        code: 422,
        message: format!("the stored record is left alone: {cause}"),
    }
}

fn read(text: &str) -> ApiResult<Stored> {
    let object = Object::parse(text).map_err(unreadable)?;
    let record = GpuUsage::read(&object).map_err(unreadable)?;
    if GpuUsage::name_for(record.month, &record.namespace) != object.meta.name {
        return Err(unreadable("its name is not that of its month and namespace"));
    }
    Ok((record, object.meta.resource_version))
}

/// Loads the stored records. An unreadable one is passed over here, and fails when it is to be written.
pub(super) async fn load(cluster: &Cluster, months: [Month; 2], mut each: impl FnMut(Stored)) -> ApiResult<()> {
    let collection = of_months(months[0], months[1]);
    let listed = cluster.list(&collection, |text| read(text).into_iter().for_each(&mut each));
    listed.await.map(drop)
}

pub(super) enum Outcome {
    /// At this version.
    Written(String),
    /// Someone else wrote first.
    Lost(Box<Stored>),
    Deleted,
}

pub(super) async fn write(cluster: &Cluster, (month, namespace): &RecordKey, manifest: &Value) -> ApiResult<Outcome> {
    let all = Collection::of(&GPU_USAGES);
    match cluster.swap(&all.clone().metadata(), manifest).await {
        Ok(answer) => {
            let written = Object::parse(&answer).map_err(unreadable)?;
            Ok(Outcome::Written(written.meta.resource_version))
        }
        Err(error) if error.is_conflict() => match cluster.get(&all, &GpuUsage::name_for(*month, namespace)).await? {
            Some(text) => Ok(Outcome::Lost(Box::new(read(&text)?))),
            None => Ok(Outcome::Deleted),
        },
        Err(error) => Err(error),
    }
}

/// The names of the records from before `month`.
pub(super) async fn before(cluster: &Cluster, month: Month) -> ApiResult<Vec<String>> {
    let selector = format!("{MONTH_LABEL}<{}", month.number());
    let expired = Collection::of(&GPU_USAGES).labelled(&selector).metadata();
    let mut names = Vec::new();
    let keep = |text: &str| names.extend(Object::parse(text).map(|object| object.meta.name));
    cluster.list(&expired, keep).await?;
    Ok(names)
}
