//! The ledger as it is stored. While a Job's Pod is being created, it reads:
//!
//! ```json
//! {"format": 2, "watermark": {"pods": 811}, "entries": [{
//!     "write": {"resource": "pods", "object": {"namespace": "team", "name": "sweep-x7k2p"}, "stamp": {"uid": "4f1c…"}},
//!     "charges": [{"kind": "jobs.batch", "name": "sweep", "gpus": 2, "vramBytes": 0, "models": {"h100": 2}}],
//!     "deadline": "2027-01-15T08:01:00Z"
//! }]}
//! ```

mod version_1;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::admit::change::Write;
use crate::amount::{Amount, Measure};
use crate::usage::reservations::Reservations;
use crate::workload::kind::{CLAIM_KIND, POD_KIND, TEMPLATE_KIND};
use crate::workload::owner_reference::ObjectId;

/// The version of the stored format that this release writes. It reads all earlier ones too.
pub const FORMAT: u64 = 2;

/// The writes in flight, and how far a view must be to know of all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// A `resourceVersion` for each resource that usage depends on.
    pub watermark: BTreeMap<String, u64>,
    /// The reservations.
    pub entries: Vec<Entry>,
}

/// One admitted write that no replica has yet seen stored or fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The write.
    pub write: Write,
    /// The whole charge of each workload that grows, if the write succeeds. For a Pod, a ResourceClaim or a claim
    /// template, it is the amount that the write adds to the workload's Pods.
    pub charges: Vec<Reserved>,
    /// The name of the Pod that owns the written ResourceClaim. A Pod's claims are admitted one at a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_pod: Option<String>,
    /// The time by which the write is sure to be over.
    pub deadline: Timestamp,
}

/// The new charge of a workload in the written object's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reserved {
    /// The workload's resource, as `plural.group`.
    pub kind: String,
    pub name: String,
    pub gpus: u64,
    pub vram_bytes: u64,
    /// The number of GPUs that may be of each model.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<Arc<str>, u64>,
}

/// Why stored text is no ledger that we may use or replace.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is corrupt ({0})")]
    Corrupt(#[from] serde_json::Error),
    #[error("it has format {0}, and this admitd reads up to format {FORMAT}")]
    Format(u64),
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u64,
    #[serde(flatten)]
    ledger: T,
}

impl Ledger {
    /// Reads the stored form.
    pub fn parse(text: &str) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Header {
            format: u64,
        }

        match serde_json::from_str::<Header>(text)?.format {
            1 => Ok(version_1::migrate(text)?),
            FORMAT => Ok(serde_json::from_str(text)?),
            other => Err(Unreadable::Format(other)),
        }
    }

    /// The stored form.
    pub fn to_json(&self) -> serde_json::Result<String> {
        serde_json::to_string(&Stored {
            format: FORMAT,
            ledger: self,
        })
    }

    /// The entries, added up by workload.
    pub fn reservations(&self) -> Reservations {
        let mut reservations = Reservations::default();
        for entry in &self.entries {
            entry.add_to(&mut reservations);
        }
        reservations
    }
}

impl Entry {
    pub(super) fn add_to(&self, reservations: &mut Reservations) {
        let Write { resource, object, .. } = &self.write;
        let starting_kind = [POD_KIND, CLAIM_KIND, TEMPLATE_KIND]
            .into_iter()
            .find(|kind| kind == resource);
        for reserved in &self.charges {
            let (kind, name, amount) = (&reserved.kind, &reserved.name, reserved.amount());
            match starting_kind.map(|starting| ObjectId::new(starting, &object.name)) {
                Some(id) => reservations.start(&object.namespace, kind, name, id, amount),
                None => reservations.declare(&object.namespace, kind, name, amount),
            }
        }
        if let Some(pod) = &self.owner_pod {
            let claim = ObjectId::new(CLAIM_KIND, &object.name);
            reservations.start(&object.namespace, POD_KIND, pod, claim, Amount::default());
        }
    }

    /// About how many bytes it takes in the stored form, and never fewer.
    pub(super) fn size(&self) -> usize {
        // The keys, the punctuation and the longest stamp, deadline and numbers.
        const OF_ENTRY: usize = 180;
        const OF_OWNER: usize = 15;
        const OF_CHARGE: usize = 100;
        const OF_MODEL: usize = 24;

        let Write { resource, object, .. } = &self.write;
        let mut size = OF_ENTRY + resource.len() + object.namespace.len() + object.name.len();
        size += self.owner_pod.as_ref().map_or(0, |pod| OF_OWNER + pod.len());
        for Reserved { kind, name, models, .. } in &self.charges {
            size += OF_CHARGE + kind.len() + name.len();
            size += models.keys().map(|model| OF_MODEL + model.len()).sum::<usize>();
        }
        size
    }
}

impl Reserved {
    pub(super) fn new(kind: &str, name: &str, amount: &Amount) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            gpus: amount.gpus(),
            vram_bytes: amount.bytes(),
            models: amount.models().map(|(model, gpus)| (model.clone(), gpus)).collect(),
        }
    }

    fn amount(&self) -> Amount {
        let of_model = |(model, gpus): (&Arc<str>, &u64)| Amount::of(&Measure::Model(model.clone()), *gpus);
        let models: Amount = self.models.iter().map(of_model).sum();
        models + Amount::of(&Measure::Gpus, self.gpus) + Amount::of(&Measure::Memory, self.vram_bytes)
    }
}
