//! The records of a period, from clusters and from files.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use admitd_core::k8s::object::Object;
use admitd_core::store::Projection;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::api::gpu_usage::{GPU_USAGES, GpuUsage, NO_NAMESPACE};
use admitd_quota::meter::RecordKey;
use anyhow::{Context, Result, anyhow, bail};
use jiff::civil::Date;

use super::period::Period;
use super::prices::PriceList;
use super::versions::Version;
use crate::kube::{Cluster, Collection, found};
use crate::manifest::{self, Found, slips};
use crate::quota::meter::records;
use crate::report::clusters::{Access, Origin};

pub struct History {
    pub period: Period,
    /// The one namespace whose records are kept.
    pub only_namespace: Option<String>,
    prices: Option<PriceList>,
    /// The latest version from each cluster.
    records: BTreeMap<RecordKey, Vec<Version>>,
    /// The day on which each budget runs out, by the name of its cluster as it was given, and of its quota.
    pub(super) budgets: BTreeMap<(String, String), Date>,
    pub(super) warnings: Vec<String>,
}

impl History {
    pub fn new(period: Period, prices: Option<PriceList>) -> Self {
        Self {
            period,
            only_namespace: None,
            prices,
            records: BTreeMap::new(),
            budgets: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds the records of `origin`. One that cannot be read is an error, as the sums would be wrong without it.
    pub async fn read(&mut self, origin: &Origin) -> Result<()> {
        match &origin.access {
            Access::Live(cluster) => self.read_cluster(cluster, origin).await,
            Access::Files(paths) => self.read_files(paths, origin),
        }
    }

    async fn read_cluster(&mut self, cluster: &Cluster, origin: &Origin) -> Result<()> {
        let [first, last] = self.period.months();
        let mut outcome = Ok(());
        let mut keep = |text: &str| {
            if outcome.is_ok() {
                outcome = Object::parse(text).map_err(Into::into).and_then(|object| {
                    let name = &object.meta.name;
                    let record =
                        GpuUsage::read(&object).map_err(|fault| anyhow!("cannot read the GPUUsage {name}: {fault}"))?;
                    self.add(record, &object, origin)
                });
            }
        };
        for collection in [records::of_months(first, last), records::of_meter_before(first)] {
            let listed = found(cluster.list(&collection, &mut keep).await);
            if listed.with_context(|| format!("cannot list {GPU_USAGES}"))?.is_none() {
                bail!("the cluster has no CRD {GPU_USAGES}, so nothing is metered; `admitd print crds` gives it");
            }
        }
        outcome?;
        let quotas = Collection::of(&ClusterGpuQuota::RESOURCE);
        match found(cluster.list(&quotas, |text| self.add_budget(text, origin)).await) {
            // Whoever may read only the records gets the report without the budgets.
            Err(error) if !error.is_forbidden() => Err(error).context("cannot list the budgets"),
            _ => Ok(()),
        }
    }

    fn read_files(&mut self, paths: &[PathBuf], origin: &Origin) -> Result<()> {
        let mut outcome = Ok(());
        let mut has_records = false;
        manifest::read_exports(paths, &mut |found| match found {
            _ if outcome.is_err() => {}
            Found::Manifest(document) if document.value["kind"] == GPU_USAGES.kind => {
                has_records = true;
                let text = document.value.to_string();
                outcome = match Object::parse(&text).and_then(|object| Ok((GpuUsage::read(&object)?, object))) {
                    Ok((record, object)) => self.add(record, &object, origin),
                    Err(fault) => {
                        let name = document.value["metadata"]["name"].as_str().unwrap_or_default();
                        Err(document
                            .fault(&fault.path, format!("the GPUUsage {name}: {fault}"))
                            .into())
                    }
                };
            }
            Found::Manifest(document) if document.value["kind"] == ClusterGpuQuota::RESOURCE.kind => {
                self.add_budget(&document.value.to_string(), origin);
            }
            Found::Fault(fault) => outcome = Err(fault.into()),
            Found::Manifest(document) => {
                outcome = slips::in_own_kind(&document).map_or(Ok(()), |fault| Err(fault.into()))
            }
            Found::Skipped | Found::Warning(_) => {}
        });
        if !has_records {
            let name = origin.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
            let advice = "export them with `kubectl get gpuusages -o yaml`";
            self.warnings.push(format!("--state{name} has no GPUUsage; {advice}"));
        }
        outcome
    }

    /// Adds a record. Of two versions of one record, the later counts.
    fn add(&mut self, mut record: GpuUsage, object: &Object, origin: &Origin) -> Result<()> {
        let [first, last] = self.period.months();
        // The meter's own record of an earlier month shows if it has stopped since.
        if record.month > last || (record.month < first && record.namespace != NO_NAMESPACE) {
            return Ok(());
        }
        if self
            .only_namespace
            .as_ref()
            .is_some_and(|only| ![only, NO_NAMESPACE].contains(&&*record.namespace))
        {
            return Ok(());
        }
        let is_live = matches!(origin.access, Access::Live(_));
        let known = |text: &str| (!text.is_empty()).then(|| text.into());
        let cluster = known(&record.cluster).map(|name| (name, record.cluster_uid.as_str().into()));
        if let Some(name) = origin.name.as_ref().filter(|_| !is_live || record.cluster.is_empty()) {
            record.cluster.clone_from(name);
        }
        let new = Version {
            given_name: origin.name.as_deref().filter(|_| !is_live).map(Arc::from),
            is_live,
            uid: known(&object.meta.uid),
            created: object
                .meta
                .creation_timestamp
                .as_ref()
                .and_then(|time| time.parse().ok()),
            cluster,
            through: record.through,
            json: serde_json::to_string(&record)?.as_str().into(),
        };
        let name = &object.meta.name;
        let versions = self.records.entry((record.month, record.namespace)).or_default();
        for old in versions.iter_mut() {
            let Some(is_same) = old.is_same_record(&new) else {
                bail!(
                    "two copies of the GPUUsage {name} may be of one cluster or of two; \
                     give each cluster's exports a name of their own, as in --state eu=eu.json --state us=us.json (--state NAME=PATH)"
                );
            };
            if !is_same {
                continue;
            }
            if old.json != new.json {
                let warning = format!("there are two versions of the GPUUsage {name}; only the later one counts");
                self.warnings.push(warning);
            }
            if new.through > old.through {
                *old = new;
            }
            return Ok(());
        }
        versions.reserve_exact(1);
        versions.push(new);
        Ok(())
    }

    fn add_budget(&mut self, text: &str, origin: &Origin) {
        let Ok(object) = Object::parse(text) else { return };
        let day = ClusterGpuQuota::project(&object)
            .ok()
            .and_then(|quota| quota.spent?.runs_out_on);
        if let Some(day) = day.filter(|day| self.period.has(*day)) {
            let cluster = origin.name.clone().unwrap_or_default();
            self.budgets.insert((cluster, object.meta.name), day);
        }
    }

    /// The records by month and namespace, at the prices of `--prices` if that is given.
    pub(super) fn records(&self) -> impl Iterator<Item = Result<GpuUsage>> {
        self.records.values().flatten().map(|version| {
            let mut record = version.record()?;
            if let Some(prices) = &self.prices {
                prices.apply(&mut record);
            }
            Ok(record)
        })
    }
}
