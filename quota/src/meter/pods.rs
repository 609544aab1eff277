//! The bound Pods of one namespace: from when to when each has which GPUs, and for which workload.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use admitd_core::store::Row;

use super::devices::{self, Devices};
use crate::api::month::Second;
use crate::usage::activity::{GpuStates, NamespaceActivity};
use crate::usage::pod_charge::PodCharges;
use crate::workload::kinds::pod::LivePod;
use crate::workload::kinds::pod::binding::Binding;
use crate::workload::owner_reference::{ObjectId, POD_KIND};

/// The characters of a uid that a record keeps. They are its random ones.
const ID_LENGTH: usize = 12;
/// The most deleted Pods of a namespace that a replica remembers.
const MAX_DELETED: usize = 2000;

/// The time and the GPUs of one Pod, as an account needs them.
pub(super) struct PodRun<'a> {
    pub id: &'a str,
    pub created: Second,
    pub from: Second,
    /// The greatest there is, while no end is in sight.
    pub until: Second,
    pub workload: &'a Arc<str>,
    pub devices: &'a [Devices],
    pub is_preemptible: bool,
    pub owner: Option<&'a Arc<str>>,
    /// The states of the Pod's GPUs, and the time since which they are known.
    pub activity: Option<(GpuStates, Second)>,
}

struct Tracked {
    name: String,
    row: Row,
    /// The time at which the Pod was seen to go.
    gone_at: Option<Second>,
    /// The last time at which the Pod was seen to be live.
    live_at: Second,
    is_on_ready_node: bool,
    /// Whether the Pod has been preemptible whenever it was seen. A label for the last second earns no discount.
    is_preemptible: bool,
    workload: Option<Arc<str>>,
    owner: Option<Arc<str>>,
    activity: Option<(GpuStates, Second)>,
    devices: Vec<Devices>,
    /// Whether the Pod has ended, and has been looked up since.
    is_settled: bool,
}

impl Tracked {
    /// The Pod ends as it does for the quotas: its grace period counts only on a Node that is not Ready. A tenant can
    /// date that back, so it never takes back time for which the Pod was seen to be live.
    fn until(&self) -> Second {
        let Some((pod, binding)) = bound_pod(&self.row) else {
            return Second::MIN;
        };
        let lost = pod
            .ends_at
            .filter(|_| !self.is_on_ready_node)
            .map(|end| end.as_second().max(self.live_at));
        [self.gone_at, binding.finished, lost]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(Second::MAX)
    }

    /// Finds the Pod's workload and GPUs. Its owners, claims and Node may go before it does; then what was known stays.
    fn look_up(&mut self, charges: PodCharges, now: Second) {
        let Some((pod, binding)) = bound_pod(&self.row) else {
            return;
        };
        let PodCharges { owners, hardware, .. } = charges;
        self.is_on_ready_node = pod.is_on_ready_node(hardware.nodes);
        if pod
            .ends_at
            .is_none_or(|end| self.is_on_ready_node || now < end.as_second())
        {
            self.live_at = now;
        }

        let (top, is_top_level) = owners.highest_known(&ObjectId::new(POD_KIND, &self.name), pod.owner.as_ref());
        if is_top_level || self.workload.is_none() {
            let billed = owners.scheduled_by(&top).unwrap_or(&top);
            let uncounted = binding.controller.clone();
            self.workload = Some(uncounted.unwrap_or_else(|| format!("{}/{}", billed.kind, billed.name).into()));
        }
        if self.owner.is_none() {
            self.owner = owners.belongs_to(&top).map(Arc::from);
        }
        let (devices, is_exact) = devices::of(&self.name, pod, charges);
        if self.devices.is_empty() || (is_exact && !devices.is_empty()) {
            self.devices = devices;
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
        let Some(is_preemptible) = bound_pod(&row).map(|(pod, _)| pod.marks.is_preemptible) else {
            return self.delete(&name, now);
        };
        let id = id_of(&row.uid);
        self.ids.insert(name.clone(), id.clone());
        let new = match self.by_id.remove(&id) {
            Some(old) => {
                // A second delete may cut the grace period short, but not from before this event.
                let was_stopping = bound_pod(&old.row).is_some_and(|(pod, _)| pod.ends_at.is_some());
                let live_at = if was_stopping && old.until() > now {
                    now
                } else {
                    old.live_at
                };
                Tracked {
                    row,
                    gone_at: None,
                    live_at,
                    is_preemptible: is_preemptible && old.is_preemptible,
                    is_settled: false,
                    ..old
                }
            }
            None => Tracked {
                name,
                row,
                gone_at: None,
                live_at: Second::MIN,
                is_on_ready_node: false,
                is_preemptible,
                workload: None,
                owner: None,
                activity: None,
                devices: Vec::new(),
                is_settled: false,
            },
        };
        self.by_id.insert(id, new);
    }

    pub fn delete(&mut self, name: &str, now: Second) {
        if let Some(pod) = self.ids.remove(name).and_then(|id| self.by_id.get_mut(&id)) {
            pod.gone_at = Some(now);
            pod.is_settled = false;
        }
    }

    /// Takes a list. A Pod that it lacks went unseen, so it is dropped unless its end is known.
    pub fn replace(&mut self, listed: Vec<(String, Row)>, now: Second) {
        let known = std::mem::take(&mut self.ids);
        for (name, row) in listed {
            self.put(name, row, now);
        }
        for (_, id) in known
            .into_iter()
            .filter(|(name, id)| self.ids.get(name) != Some(id))
            .collect::<Vec<_>>()
        {
            match self.by_id.get_mut(&id) {
                Some(pod) if pod.until() <= now => pod.gone_at = Some(now),
                _ => drop(self.by_id.remove(&id)),
            }
        }
    }

    /// Looks up the Pods that may have changed, while their owners, claims and Nodes are in the view.
    pub fn look_up(&mut self, pod_charges: PodCharges, activity: Option<&NamespaceActivity>, now: Second) {
        for pod in self.by_id.values_mut().filter(|pod| !pod.is_settled) {
            pod.look_up(pod_charges, now);
            let known = activity
                .and_then(|all| all.pods.get(&*pod.name))
                .filter(|known| known.uid == pod.row.uid);
            pod.activity = known.map(|known| (known.gpus, known.known_since.as_second()));
            // A Pod on a Node that is not Ready runs on if that comes back.
            let finished = bound_pod(&pod.row).and_then(|(_, binding)| binding.finished);
            pod.is_settled = pod.gone_at.or(finished).is_some();
        }
    }

    /// Without `can_be_preempted`, the label means nothing.
    pub fn runs(&self, can_be_preempted: bool) -> Vec<PodRun<'_>> {
        let with_gpus = self.by_id.iter().filter(|(_, pod)| !pod.devices.is_empty());
        let runs = with_gpus.filter_map(|(id, pod)| {
            let (_, bound) = bound_pod(&pod.row)?;
            Some(PodRun {
                id,
                created: bound.created,
                from: bound.bound,
                until: pod.until(),
                workload: pod.workload.as_ref()?,
                devices: &pod.devices,
                is_preemptible: pod.is_preemptible && can_be_preempted,
                owner: pod.owner.as_ref(),
                activity: pod.activity,
            })
        });
        runs.collect()
    }

    /// Drops the Pods that went before `time`, and the oldest beyond [`MAX_DELETED`].
    /// Returns the last time at which one of them went that had GPUs.
    pub fn forget_deleted_before(&mut self, time: Second) -> Option<Second> {
        let mut deleted: Vec<Second> = self.by_id.values().filter_map(|pod| pod.gone_at).collect();
        let time = match deleted.len().checked_sub(MAX_DELETED + 1) {
            Some(surplus) => time.max(*deleted.select_nth_unstable(surplus).1 + 1),
            None => time,
        };
        let is_over = |_: &String, pod: &mut Tracked| {
            pod.is_settled && pod.gone_at.is_some_and(|gone| gone < time || pod.devices.is_empty())
        };
        let forgotten = self.by_id.extract_if(.., is_over);
        forgotten
            .filter(|(_, pod)| !pod.devices.is_empty())
            .filter_map(|(_, pod)| pod.gone_at)
            .max()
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
