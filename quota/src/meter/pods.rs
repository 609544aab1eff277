//! The bound Pods of one namespace: from when to when each has which GPUs, and for which workload.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use admitd_core::k8s::object::Labels;
use admitd_core::store::{Row, Table};

use crate::api::month::Second;
use crate::requests::node::NodeModels;
use crate::usage::pod_charge::PodCharges;
use crate::workload::kind::POD_KIND;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::pod::binding::Binding;
use crate::workload::owner_reference::ObjectId;

/// The characters of a uid that a record keeps. They are its random ones.
const ID_LENGTH: usize = 12;
/// The most deleted Pods that are kept while their record cannot be written. They are counted in it already, and are
/// needed again only if the write loses its compare-and-swap.
const MAX_DELETED: usize = 2000;

/// The time and the GPUs of one Pod, as an account needs them.
pub(super) struct PodRun<'a> {
    pub id: &'a str,
    pub created: Second,
    pub from: Second,
    /// The greatest there is, while no end is in sight.
    pub until: Second,
    pub workload: &'a Arc<str>,
    /// The number of GPUs of each model.
    pub gpus: &'a [(Arc<str>, u64)],
}

struct Tracked {
    name: String,
    row: Row,
    /// The end of its grace period, or when it was seen to go.
    deleted: Second,
    is_gone: bool,
    workload: Option<Arc<str>>,
    gpus: Vec<(Arc<str>, u64)>,
    /// Whether the Pod has ended, and has been looked up since.
    is_settled: bool,
}

impl Tracked {
    fn until(&self) -> Second {
        let finished = bound_pod(&self.row).and_then(|(_, binding)| binding.finished);
        self.deleted.min(finished.unwrap_or(Second::MAX))
    }

    /// Finds the Pod's workload and GPUs. Its owners, claims and Node may go before it does; then what was known stays.
    fn look_up(&mut self, pod_charges: PodCharges, nodes: &Table) {
        let Some((pod, Binding { node, .. })) = bound_pod(&self.row) else {
            return;
        };
        let id = ObjectId::new(POD_KIND, &self.name);
        let (top, is_top_level) = pod_charges.owners.highest_known(&id, pod.owner.as_ref());
        if is_top_level || self.workload.is_none() {
            self.workload = Some(format!("{}/{}", top.kind, top.name).into());
        }
        let charge = pod_charges.used_by(&id, &self.row.uid, pod).unwrap_or_default();
        let known: u64 = self.gpus.iter().map(|(_, count)| count).sum();
        match nodes.row("", node).and_then(Row::typed::<NodeModels>) {
            Some(models) if charge.gpus() >= known => self.gpus = models.split(&charge),
            None if charge.gpus() > known => {
                self.gpus = NodeModels::of(&Labels::new(), &pod_charges.owners.counted.gpu_settings).split(&charge);
            }
            _ => {}
        }
    }
}

#[derive(Default)]
pub(super) struct Pods {
    by_id: BTreeMap<String, Tracked>,
    /// The ids of the Pods that exist, by name.
    ids: HashMap<String, String>,
}

impl Pods {
    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.ids.contains_key(name)
    }

    pub fn put(&mut self, name: String, row: Row, now: Second) {
        let Some((pod, _)) = bound_pod(&row) else {
            return self.delete(&name, now);
        };
        let id = id_of(&row.uid);
        let deleted = pod.ends_at.map_or(Second::MAX, |time| time.as_second());
        self.ids.insert(name.clone(), id.clone());
        let new = match self.by_id.remove(&id) {
            Some(old) => Tracked {
                row,
                // Cutting a grace period short dates its end back, but gives no time back.
                deleted: match old.deleted {
                    Second::MAX => deleted,
                    earlier => deleted.max(earlier.min(now)),
                },
                is_gone: false,
                is_settled: false,
                ..old
            },
            None => Tracked {
                name,
                row,
                deleted,
                is_gone: false,
                workload: None,
                gpus: Vec::new(),
                is_settled: false,
            },
        };
        self.by_id.insert(id, new);
    }

    pub fn delete(&mut self, name: &str, now: Second) {
        if let Some(pod) = self.ids.remove(name).and_then(|id| self.by_id.get_mut(&id)) {
            pod.deleted = pod.deleted.min(now);
            pod.is_gone = true;
            pod.is_settled = false;
        }
    }

    /// Takes a list. A Pod that it lacks went unseen, so it is dropped unless its end is known.
    pub fn replace(&mut self, listed: Vec<(String, Row)>, now: Second) {
        self.ids.clear();
        for pod in self.by_id.values_mut() {
            pod.is_gone = true;
        }
        for (name, row) in listed {
            self.put(name, row, now);
        }
        self.by_id.retain(|_, pod| !pod.is_gone || pod.until() <= now);
    }

    pub fn runs(&mut self, pod_charges: PodCharges, nodes: &Table, now: Second) -> Vec<PodRun<'_>> {
        if self.by_id.len() > self.ids.len() + MAX_DELETED {
            self.forget_deleted();
        }
        for pod in self.by_id.values_mut().filter(|pod| !pod.is_settled) {
            pod.look_up(pod_charges, nodes);
            pod.is_settled = pod.until() <= now;
        }
        let with_gpus = self.by_id.iter().filter(|(_, pod)| !pod.gpus.is_empty());
        let runs = with_gpus.filter_map(|(id, pod)| {
            let (_, bound) = bound_pod(&pod.row)?;
            Some(PodRun {
                id,
                created: bound.created,
                from: bound.bound,
                until: pod.until(),
                workload: pod.workload.as_ref()?,
                gpus: &pod.gpus,
            })
        });
        runs.collect()
    }

    /// Drops the Pods that are gone. Call it when all that has been counted is stored.
    pub fn forget_deleted(&mut self) {
        self.by_id.retain(|_, pod| !pod.is_gone || !pod.is_settled);
    }
}

fn bound_pod(row: &Row) -> Option<(&LivePod, &Binding)> {
    let pod: &LivePod = row.typed()?;
    Some((pod, pod.binding.as_ref()?))
}

fn id_of(uid: &str) -> String {
    uid.chars()
        .skip(uid.chars().count().saturating_sub(ID_LENGTH))
        .collect()
}
