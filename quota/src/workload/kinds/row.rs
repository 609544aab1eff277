//! A row of the table of kinds.

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use serde_json::Value;

use super::templated::{Kept, TemplatedKind};
use crate::workload::demand::Queueing;
use crate::workload::kind::Upgrade;
use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::paths::{Each, Found, Idle, Pods, ReadCount};
use crate::workload::pod_sets::{Count, PodSet, PodSetReader};
use crate::workload::switch::Switch;

pub struct KindRow {
    pub resource: Resource,
    /// The places of the kind's Pod templates. A kind without any only stands between others, and has no hook.
    pub pods: &'static [Pods],
    pub has_scale: bool,
    /// Whether preemptible Pods of the kind start and stop only all together.
    pub starts_whole: bool,
    /// How a workload is turned off, if there is a safe way.
    pub switch: Option<Switch>,
    pub is_model_service: bool,
    pub(crate) idle_when: &'static [Idle],
    /// The kinds that its operator makes, Pods aside.
    pub owns: &'static [&'static str],
    pub kept: Kept,
    /// How the kind replaces its Pods, if it may start new ones before it stops the old.
    pub upgrade: Option<Upgrade>,
    /// Whether quotas count the kind. If not, they count only what it makes, and the row is for rules on Pod templates.
    pub is_counted: bool,
    /// How Kueue makes the kind wait, if Kueue knows it.
    pub queueing: Option<Queueing>,
    /// Reads the Pod sets from `spec` and `status`, for a kind that has more to it than templates at `pods`.
    pub(crate) read: Option<ReadPodSets>,
}

pub(crate) type ReadPodSets = fn(&Field, &Field) -> Result<Vec<PodSet>, DecodeError>;

impl KindRow {
    pub(super) const fn new(resource: Resource, pods: &'static [Pods]) -> Self {
        Self {
            resource,
            pods,
            has_scale: false,
            starts_whole: true,
            switch: None,
            is_model_service: false,
            idle_when: &[],
            owns: &[],
            kept: Kept::WithGpus,
            upgrade: None,
            is_counted: true,
            queueing: None,
            read: None,
        }
    }

    /// A kind that declares nothing itself, and is charged the Pods below it.
    pub(super) const fn owner_only(resource: Resource, owns: &'static [&'static str]) -> Self {
        Self {
            owns,
            kept: Kept::Always,
            starts_whole: false,
            ..Self::new(resource, &[])
        }
    }

    /// The path and the JSON pointer of each Pod template in `object`.
    pub fn templates_in(&self, object: &Value) -> Vec<(String, String)> {
        let found = self
            .pods
            .iter()
            .flat_map(|pods| pods.find(&object["spec"], &Value::Null).unwrap_or_default());
        let templates = found
            .map(|found| found.template)
            .filter(|template| template.value.is_object());
        templates.map(|template| (template.path, template.pointer)).collect()
    }
}

impl From<&'static KindRow> for TemplatedKind {
    fn from(row: &'static KindRow) -> Self {
        Self {
            resource: &row.resource,
            queueing: row.queueing,
            reader: (!row.pods.is_empty() || row.read.is_some()).then_some(row as &dyn PodSetReader),
            has_scale: row.has_scale,
            upgrade: row.upgrade,
            kept: row.kept,
            starts_whole: row.starts_whole,
            switch: row.switch,
            is_model_service: row.is_model_service,
        }
    }
}

impl PodSetReader for KindRow {
    fn pod_sets(&self, object: &Object) -> Result<Vec<PodSet>, DecodeError> {
        let spec: Value = object.spec()?;
        // A status that cannot be read says nothing.
        let status: Value = object.status().unwrap_or_default();
        match self.read {
            Some(read) => read(&Field::new("spec", &spec), &Field::new("status", &status)),
            None => pod_sets_at(self.pods, &spec, &status),
        }
    }

    fn is_idle(&self, object: &Object) -> Result<bool, DecodeError> {
        for sign in self.idle_when {
            if sign.is_met(object)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn paths(&self) -> Option<&'static [Pods]> {
        Some(self.pods).filter(|pods| !pods.is_empty())
    }
}

/// The Pod sets whose templates are at `paths`.
pub(super) fn pod_sets_at(paths: &[Pods], spec: &Value, status: &Value) -> Result<Vec<PodSet>, DecodeError> {
    let mut pod_sets = Vec::new();
    for pods in paths {
        for found in pods.find(spec, status)? {
            let count = (pods.count)(&found)?;
            pod_sets.push(PodSet::new(found.template.path, found.template.value.clone(), count));
        }
    }
    Ok(pod_sets)
}

/// One template at `spec.<template>`.
pub(super) const fn template(template: &'static str, count: ReadCount) -> Pods {
    Pods {
        under: "",
        each: Each::Itself,
        template,
        count,
    }
}

pub(super) fn one(_: &Found) -> Result<Count, DecodeError> {
    Ok(Count::fixed(1))
}
