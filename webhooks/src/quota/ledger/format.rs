//! The ledger as it is stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::quota::amount::{Amount, Measure};
use crate::quota::change::Write;
use crate::quota::charge::Charge;
use crate::quota::claim::{CLAIM_KIND, TEMPLATE_KIND};
use crate::quota::live_pod::POD_KIND;
use crate::quota::owner::ObjectId;
use crate::quota::reservations::Reservations;
use crate::view::contents::Kind;

/// The version of the stored format that this release reads and writes.
pub const FORMAT: u64 = 1;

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
pub struct Entry {
    /// The write.
    pub write: Write,
    /// What each workload that grows will cost in all, if the write succeeds. For a Pod, a claim or a
    /// claim template, it is what the write adds to the workload's Pods.
    pub charges: Vec<Reserved>,
    /// When the write is sure to be over.
    pub deadline: Timestamp,
}

/// The new charge of a workload in the written object's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Reserved {
    pub kind: Kind,
    pub name: String,
    pub charge: Charge,
}

/// Why stored text is no ledger that we may use or replace.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Unreadable {
    #[error("it is corrupt ({0})")]
    Corrupt(#[from] serde_json::Error),
    #[error("it has format {0}, and this admitd reads format {FORMAT}")]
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

    /// What the entries hold.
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
            let (kind, name, amount) = reserved.read();
            match starting_kind.map(|starting| ObjectId::new(starting, &object.name)) {
                Some(id) => reservations.start(&object.namespace, kind, name, id, amount),
                None => reservations.declare(&object.namespace, kind, name, amount),
            }
        }
    }

    /// About how many bytes it takes in the stored form, and never fewer.
    pub(super) fn size(&self) -> usize {
        // The keys, the punctuation and the longest stamp, deadline, kind and numbers.
        const OF_ENTRY: usize = 180;
        const OF_CHARGE: usize = 140;
        let Write { resource, object, .. } = &self.write;
        let charges: usize = self
            .charges
            .iter()
            .map(|reserved| OF_CHARGE + reserved.name.len())
            .sum();
        OF_ENTRY + resource.len() + object.namespace.len() + object.name.len() + charges
    }
}

impl Reserved {
    /// Format 1 has names for three resources. An object of another is named `<resource>/<name>`, which
    /// no workload can be, so that a replica that does not know this form counts its charge in full.
    pub(super) fn new(resource: &str, name: &str, amount: &Amount) -> Self {
        let charge = Charge {
            unsized_gpus: 0,
            ..amount.into()
        };
        match Kind::named(resource) {
            Some(kind) => Self {
                kind,
                name: name.into(),
                charge,
            },
            None => Self {
                kind: Kind::LlmKube,
                name: format!("{resource}/{name}"),
                charge,
            },
        }
    }

    /// Format 1 has no field for models, and a replica drops the fields that it does not know. So they go into the
    /// name of a second one that has no charge: `<resource>/<name>/h100=4,l4=4`.
    pub(super) fn with_models(resource: &str, name: &str, amount: &Amount) -> Vec<Self> {
        let mut all = vec![Self::new(resource, name, amount)];
        let models: Vec<String> = amount.models().map(|(model, gpus)| format!("{model}={gpus}")).collect();
        if !models.is_empty() {
            all.push(Self {
                kind: Kind::LlmKube,
                name: format!("{resource}/{name}/{}", models.join(",")),
                charge: Charge::default(),
            });
        }
        all
    }

    /// The resource, the name and the amount that it was made with.
    fn read(&self) -> (&str, &str, Amount) {
        let (resource, rest) = self.name.split_once('/').unwrap_or((self.kind.name(), &self.name));
        let (name, models) = rest.split_once('/').unwrap_or((rest, ""));
        let mut amount = Amount::from(self.charge);
        for (model, gpus) in models.split(',').filter_map(|pair| pair.split_once('=')) {
            amount += Amount::of(&Measure::Model(model.into()), gpus.parse().unwrap_or(0));
        }
        (resource, name, amount)
    }
}
