//! The ledger as it is stored. While a Job's Pod is being created, it reads:
//!
//! ```json
//! {"format": 2, "watermark": {"pods": 811}, "entries": [{
//!     "write": {"resource": "pods", "object": {"namespace": "team", "name": "sweep-x7k2p"}, "stamp": {"uid": "4f1c…"}},
//!     "charges": [{"kind": "jobs.batch", "name": "sweep", "gpus": 2, "vramBytes": 0, "models": {"h100": 2.0}}],
//!     "deadline": "2027-01-15T08:01:00Z"
//! }]}
//! ```

mod version_1;

use std::collections::BTreeMap;
use std::sync::Arc;

use admitd_core::k8s::resource::Key;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::expiry::LONGEST;
use crate::admit::change::{Stamp, Write};
use crate::amount::{Amount, Measure, count};
use crate::api::budget::Decimal;
use crate::tree::sums::{Sum, Sums};
use crate::usage::reservations::Reservations;
use crate::workload::owner_reference::{CLAIM_KIND, ObjectId, POD_KIND};

/// The version of the stored format that this release writes. It reads all earlier ones too.
pub const FORMAT: u64 = 2;

/// The writes in flight, and how far a view must be to know of all others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ledger {
    /// A `resourceVersion` for each resource that usage depends on.
    pub watermark: BTreeMap<String, u64>,
    /// The reservations.
    pub entries: Vec<Entry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowances: Vec<Allowance>,
}

/// Room in one namespace, from which one replica admits writes to one resource without asking the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Allowance {
    /// The replica's random identity.
    pub holder: String,
    /// The number that tells it from the holder's other allowances.
    pub serial: u64,
    pub namespace: String,
    pub resource: String,
    #[serde(flatten)]
    pub amount: StoredAmount,
    /// The time after which the holder admits nothing more.
    pub usable_until: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recall: Option<Recall>,
}

/// The mark of an allowance whose room a request waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recall {
    /// The quota under which that request lacks room.
    pub quota: String,
    pub since: Timestamp,
}

impl Allowance {
    /// The time by which all writes that it has admitted are sure to be over.
    pub(super) fn deadline(&self) -> Timestamp {
        self.usable_until.saturating_add(LONGEST).unwrap_or(Timestamp::MAX)
    }

    /// Stands for whatever it has admitted. The object has no name.
    pub fn any_write(&self) -> Write {
        Write {
            resource: self.resource.clone(),
            object: Key::new(&self.namespace, ""),
            stamp: Stamp::Uid(String::new()),
        }
    }

    /// Counts it `times` over, as one workload or Pod under a name that no real one can have.
    pub(super) fn add_to(&self, reservations: &mut Reservations, times: u64) {
        let name = format!("{}/{}", self.holder, self.serial);
        let amount = Amount::from(&self.amount).times(times);
        match pod_or_claim(&self.resource) {
            Some(kind) => {
                let sums = Sums::of_regular(amount.clone(), amount);
                reservations.start(&self.namespace, kind, &name, ObjectId::new(kind, &name), &sums);
            }
            None => reservations.declare(&self.namespace, &self.resource, &name, amount),
        }
    }
}

pub(super) fn pod_or_claim(resource: &str) -> Option<&'static str> {
    [POD_KIND, CLAIM_KIND].into_iter().find(|kind| *kind == resource)
}

/// One admitted write that no replica has yet seen stored or fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// The write.
    pub write: Write,
    /// The whole charge of each workload that grows, if the write succeeds. For a Pod or a ResourceClaim, it is that
    /// object's own charge, under the name of its workload.
    pub charges: Vec<Reserved>,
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
    #[serde(flatten)]
    pub used: StoredAmount,
    /// The part of a Pod's or a claim's charge that counts as running, if that differs from `used`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running: Option<StoredAmount>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredAmount {
    pub gpus: u64,
    pub vram_bytes: u64,
    /// The number of GPUs that may be of each model. A slice is a part of one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub models: BTreeMap<Arc<str>, Decimal>,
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
        for Reserved {
            kind,
            name,
            used,
            running,
            preemptible,
        } in &self.charges
        {
            match pod_or_claim(resource) {
                Some(own_kind) => {
                    let running = running.as_ref().unwrap_or(used).into();
                    let sums = if *preemptible {
                        Sums::of_preemptible(running)
                    } else {
                        Sums::of_regular(used.into(), running)
                    };
                    reservations.start(
                        &object.namespace,
                        kind,
                        name,
                        ObjectId::new(own_kind, &object.name),
                        &sums,
                    );
                }
                None => reservations.declare(&object.namespace, kind, name, used.into()),
            }
        }
    }

    /// The most that the write can add to any sum. `None` if it is for preemptible work.
    pub(super) fn most_added(&self) -> Option<Amount> {
        let of = |own: &Reserved| {
            let running = own.running.as_ref().map(Amount::from).unwrap_or_default();
            (!own.preemptible).then(|| running.at_least(Amount::from(&own.used)))
        };
        self.charges.iter().map(of).sum()
    }

    /// About how many bytes the entry takes in the stored form, and never fewer.
    pub(super) fn size(&self) -> usize {
        // The keys, the punctuation and the longest stamp, deadline and numbers.
        const OF_ENTRY: usize = 180;
        const OF_CHARGE: usize = 100;
        const OF_MODEL: usize = 28;

        let Write { resource, object, .. } = &self.write;
        let mut size = OF_ENTRY + resource.len() + object.namespace.len() + object.name.len();
        for Reserved {
            kind,
            name,
            used,
            running,
            ..
        } in &self.charges
        {
            size += kind.len() + name.len();
            for amount in running.iter().chain([used]) {
                size += OF_CHARGE + amount.models.keys().map(|model| OF_MODEL + model.len()).sum::<usize>();
            }
        }
        size
    }
}

impl Reserved {
    pub(super) fn new(kind: &str, name: &str, amount: &Amount) -> Self {
        Self {
            kind: kind.into(),
            name: name.into(),
            used: amount.into(),
            running: None,
            preemptible: false,
        }
    }

    pub(super) fn of_pod_or_claim(kind: &str, name: &str, sums: &Sums) -> Self {
        let (used, running) = (&sums[Sum::Used], &sums[Sum::Running]);
        Self {
            running: (running != used).then(|| running.into()),
            preemptible: running.exceeds(&sums[Sum::Regular]),
            ..Self::new(kind, name, used)
        }
    }
}

impl From<&Amount> for StoredAmount {
    fn from(amount: &Amount) -> Self {
        let models = amount
            .exact_models()
            .map(|(model, millionths)| (model.clone(), Decimal::from_millionths(millionths)));
        Self {
            gpus: amount.gpus(),
            vram_bytes: amount.bytes(),
            models: models.collect(),
        }
    }
}

impl From<&StoredAmount> for Amount {
    fn from(stored: &StoredAmount) -> Self {
        let of_model = |(model, gpus): (&Arc<str>, &Decimal)| {
            Self::of_exactly(&Measure::Model(model.clone()), count(gpus.millionths()).into())
        };
        let models: Self = stored.models.iter().map(of_model).sum();
        models + Self::of(&Measure::Gpus, stored.gpus) + Self::of(&Measure::Memory, stored.vram_bytes)
    }
}
