//! From the settings `workloads` and `kinds` to the kinds that count.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use admitd_quota::requests::settings::Rates;
use admitd_quota::workload::kind::CLAIM_KIND;
use admitd_quota::workload::registry::{ChargeSettings, EVERY_KIND, counted, counts_pods, kind_names, names};

use super::custom_kind::OwnKind;
use crate::policy::settings::ConfigError;

pub(super) fn check(workloads: &[String], own_kinds: &[OwnKind]) -> Result<(), ConfigError> {
    let mut known = kind_names();
    for (index, kind) in own_kinds.iter().enumerate() {
        let locate = |error: ConfigError| error.below(&format!("kinds[{index}]"));
        kind.compile().map_err(locate)?;
        if known.contains(&kind.resource) {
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
static ASSEMBLED: Mutex<Vec<(Selection, ChargeSettings)>> = Mutex::new(Vec::new());

#[derive(PartialEq)]
struct Selection {
    builtin: BTreeSet<String>,
    own: Vec<OwnKind>,
    rates: Rates,
}

pub(super) fn charge_settings(workloads: &[String], own_kinds: &[OwnKind], rates: Rates) -> ChargeSettings {
    let selection = Selection {
        builtin: counted(workloads),
        own: own_kinds.to_vec(),
        rates,
    };
    let mut assembled = ASSEMBLED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, settings)) = assembled.iter().find(|(earlier, _)| *earlier == selection) {
        return settings.clone();
    }
    // The custom kinds were checked when the config was loaded.
    let custom = own_kinds.iter().filter_map(|kind| kind.declare().ok()).collect();
    let settings = ChargeSettings::assemble(&selection.builtin, custom, selection.rates.clone());
    assembled.push((selection, settings.clone()));
    settings
}
