//! From the settings `workloads` and `kinds` to the kinds that count.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use admitd_quota::requests::settings::GpuSettings;
use admitd_quota::workload::kinds::table::counted_rows;
use admitd_quota::workload::owner_reference::CLAIM_KIND;
use admitd_quota::workload::registry::{self, CountedKinds, EVERY_KIND, counts_pods, kind_names, names};

use super::custom_kind::CustomKind;
use crate::settings::ConfigError;

pub(super) fn check(workloads: &[String], custom_kinds: &[CustomKind]) -> Result<(), ConfigError> {
    let mut known = kind_names();
    for (index, kind) in custom_kinds.iter().enumerate() {
        let locate = |error: ConfigError| error.below(&format!("kinds[{index}]"));
        kind.compile().map_err(locate)?;
        // A config may describe a kind that a later release learns. Its description then takes the place of the row.
        let replaces_row = counted_rows().any(|row| row.resource.custom && row.resource.to_string() == kind.resource);
        let is_repeated = custom_kinds[..index]
            .iter()
            .any(|earlier| earlier.resource == kind.resource);
        if is_repeated || (known.contains(&kind.resource) && !replaces_row) {
            return Err(locate(ConfigError::new("resource", "admitd knows this kind already")));
        }
        if !names(workloads, &kind.resource) {
            let message = format!("it would not count; add it or \"{EVERY_KIND}\" to workloads");
            return Err(locate(ConfigError::new("resource", message)));
        }
        known.push(kind.resource.clone());
    }
    for (index, name) in workloads.iter().enumerate() {
        let path = format!("workloads[{index}]");
        if name != EVERY_KIND && !known.contains(name) {
            return Err(ConfigError::unknown(
                &path,
                "value",
                name,
                known.iter().map(String::as_str),
            ));
        }
        if name == CLAIM_KIND && !counts_pods(workloads) {
            return Err(ConfigError::new(path, "claims count only where Pods do; add pods"));
        }
    }
    Ok(())
}

/// Settings that have been assembled. Equal ones give the same sources, so a reload keeps their watches.
static ASSEMBLED: Mutex<Vec<(Selection, CountedKinds)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
struct Selection {
    builtin: BTreeSet<String>,
    own: Vec<CustomKind>,
    gpu_settings: GpuSettings,
}

pub(super) fn counted_kinds(
    workloads: &[String],
    custom_kinds: &[CustomKind],
    gpu_settings: GpuSettings,
) -> CountedKinds {
    let selection = Selection {
        builtin: registry::counted(workloads),
        own: custom_kinds.to_vec(),
        gpu_settings,
    };
    let mut assembled = ASSEMBLED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, counted)) = assembled.iter().find(|(earlier, _)| *earlier == selection) {
        return counted.clone();
    }
    // The custom kinds were checked when the config was loaded.
    let custom = custom_kinds.iter().filter_map(|kind| kind.declare().ok()).collect();
    let counted = CountedKinds::assemble(&selection.builtin, custom, selection.gpu_settings.clone());
    assembled.push((selection, counted.clone()));
    counted
}
