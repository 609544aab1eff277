//! Reading a ledger of format 1, which had names for three kinds and no field for models or owners.
//!
//! It kept all else in the `name` of a charge:
//!
//! | `name` | Meaning |
//! | --- | --- |
//! | `chat` | The service `chat`, of the kind that the charge gives. |
//! | `jobs.batch/sweep` | The Job `sweep`. |
//! | `jobs.batch/sweep/h100=4,l4=4`, without GPUs | The models of the charge before it. |
//! | `pods/train-0`, without GPUs, last in a ResourceClaim's entry | The Pod that owns the claim, which reserves nothing. |

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Entry, Ledger, Reserved, StoredAmount};
use crate::admit::change::Write;

#[derive(Deserialize)]
struct OldLedger {
    watermark: BTreeMap<String, u64>,
    entries: Vec<OldEntry>,
}

#[derive(Deserialize)]
struct OldEntry {
    write: Write,
    charges: Vec<OldReserved>,
    deadline: Timestamp,
}

#[derive(Deserialize)]
struct OldReserved {
    kind: String,
    name: String,
    charge: OldCharge,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldCharge {
    gpus: u64,
    vram_bytes: u64,
}

pub(super) fn migrate(text: &str) -> serde_json::Result<Ledger> {
    let OldLedger { watermark, entries } = serde_json::from_str(text)?;
    let entries = entries.into_iter().map(migrate_entry).collect();
    Ok(Ledger {
        watermark,
        entries,
        ..Ledger::default()
    })
}

fn migrate_entry(old: OldEntry) -> Entry {
    let mut entry = Entry {
        write: old.write,
        charges: Vec::new(),

        deadline: old.deadline,
    };
    for OldReserved { kind, name, charge } in &old.charges {
        let (kind, rest) = name.split_once('/').unwrap_or((kind, name));
        let is_empty = charge.gpus == 0 && charge.vram_bytes == 0;
        match rest.split_once('/') {
            Some((name, models)) => {
                // A tenant could write this form into the name of a claim's owner. Then no charge comes before it.
                let before = entry.charges.last_mut();
                if let Some(before) = before.filter(|before| before.kind == kind && before.name == name) {
                    let pairs = models.split(',').filter_map(|pair| pair.split_once('='));
                    before.used.models = pairs
                        .filter_map(|(model, gpus)| Some((model.into(), gpus.parse::<f64>().ok()?.into())))
                        .collect();
                }
            }
            None if is_empty && kind == "pods" => {}
            None => entry.charges.push(Reserved {
                preemptible: false,
                kind: kind.into(),
                name: rest.into(),
                used: StoredAmount {
                    gpus: charge.gpus,
                    vram_bytes: charge.vram_bytes,
                    models: BTreeMap::new(),
                },
                running: None,
            }),
        }
    }
    entry
}
