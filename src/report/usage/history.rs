//! The records of a period, from a cluster or from files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_quota::api::gpu_usage::{GPU_USAGES, Gap, GpuUsage};
use admitd_quota::api::month::day_of;
use admitd_quota::meter::RecordKey;
use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;

use super::period::Period;
use crate::kube::{Cluster, found};
use crate::manifest::{self, Found};
use crate::quota::meter::records;

pub struct History {
    pub period: Period,
    records: BTreeMap<RecordKey, GpuUsage>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct NamespaceGap<'a> {
    pub namespace: &'a str,
    #[serde(flatten)]
    pub gap: Gap,
}

fn read(text: &str) -> Result<GpuUsage, DecodeError> {
    GpuUsage::read(&Object::parse(text)?)
}

impl History {
    fn new(period: Period) -> Self {
        Self {
            period,
            records: BTreeMap::new(),
            warnings: Vec::new(),
        }
    }

    /// A record that cannot be read is an error, as the sums would be wrong without it.
    pub async fn of_cluster(cluster: &Cluster, period: Period) -> Result<Self> {
        let mut history = Self::new(period);
        let mut unreadable = None;
        let keep = |text: &str| match read(text) {
            Ok(record) => history.add(record),
            Err(fault) => {
                let name = Object::parse(text).map(|object| object.meta.name).unwrap_or_default();
                unreadable = Some(anyhow!("cannot read the GPUUsage {name}: {fault}"));
            }
        };
        let [first, last] = period.months();
        let listed = found(cluster.list(&records::of_months(first, last), keep).await);
        if listed.with_context(|| format!("cannot list {GPU_USAGES}"))?.is_none() {
            bail!("the cluster has no CRD {GPU_USAGES}, so nothing is metered; `admitd print crds` gives it");
        }
        unreadable.map_or(Ok(history), Err)
    }

    pub fn of_files(paths: &[PathBuf], period: Period) -> Result<Self> {
        let mut history = Self::new(period);
        let mut faults = Vec::new();
        let mut has_records = false;
        manifest::read_all(paths, &mut |found| match found {
            Found::Manifest(document) if document.value["kind"] == GPU_USAGES.kind => {
                has_records = true;
                match read(&document.value.to_string()) {
                    Ok(record) => history.add(record),
                    Err(fault) => faults.push(document.fault(&fault.path, fault.to_string())),
                }
            }
            Found::Fault(fault) => faults.push(fault),
            Found::Manifest(_) | Found::Skipped | Found::Warning(_) => {}
        });
        if let Some(fault) = faults.into_iter().next() {
            return Err(fault.into());
        }
        if !has_records {
            let advice = "--state has no GPUUsage; export them with `kubectl get gpuusages -o yaml`";
            history.warnings.push(advice.into());
        }
        Ok(history)
    }

    /// Adds a record. Of two backups of one record, the later counts.
    fn add(&mut self, record: GpuUsage) {
        let [first, last] = self.period.months();
        if !(first..=last).contains(&record.month) {
            return;
        }
        let key = (record.month, record.namespace.clone());
        if let Some(other) = self.records.get(&key) {
            if *other != record {
                let name = GpuUsage::name_for(record.month, &record.namespace);
                let warning = format!("there are two versions of the GPUUsage {name}; only the later one counts");
                self.warnings.push(warning);
            }
            if other.through >= record.through {
                return;
            }
        }
        self.records.insert(key, record);
    }

    pub fn records(&self) -> impl Iterator<Item = &GpuUsage> {
        self.records.values()
    }

    /// There are several if the setting has changed.
    pub fn currencies(&self) -> BTreeSet<&str> {
        self.records().map(|record| record.currency.as_str()).collect()
    }

    pub fn gaps(&self) -> Vec<NamespaceGap<'_>> {
        let is_in_period = |gap: &&Gap| day_of(gap.from) <= self.period.to && day_of(gap.to) >= self.period.from;
        let mut gaps = Vec::new();
        for record in self.records() {
            let namespace = &record.namespace;
            let own = record.gaps.iter().filter(is_in_period);
            gaps.extend(own.map(|&gap| NamespaceGap { namespace, gap }));
        }
        gaps
    }

    pub fn has_label(&self, key: &str) -> bool {
        let mut groups = self.records().flat_map(|record| &record.groups);
        groups.any(|group| group.tags.labels.contains_key(key))
    }
}
