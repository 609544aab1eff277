//! From the settings `workloads` and `kinds` to the kinds that count.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::own_kind::OwnKind;
use crate::policy::builtin::kinds::service_kinds;
use crate::policy::settings::ConfigError;
use crate::quota::claim::CLAIM_KIND;
use crate::quota::declared::DeclaredKind;
use crate::quota::layout::TABLE;
use crate::quota::live_pod::POD_KIND;
use crate::quota::rates::Rates;
use crate::quota::settings::ChargeSettings;

/// In `workloads`, it stands for Pods and every other kind.
pub const EVERY_KIND: &str = "*";

/// What `workloads` can name, the user's own kinds aside.
pub fn kind_names() -> Vec<String> {
    let services = service_kinds().iter().map(|kind| kind.name.into());
    let rows = TABLE.iter().map(|row| row.resource.to_string());
    services
        .chain(rows)
        .chain([POD_KIND.into(), CLAIM_KIND.into()])
        .collect()
}

fn names(workloads: &[String], kind: &str) -> bool {
    workloads.iter().any(|name| name == kind || name == EVERY_KIND)
}

pub(super) fn counts_pods(workloads: &[String]) -> bool {
    names(workloads, POD_KIND)
}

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

/// The built-in kinds that count. With Pods, a kind brings in all that it owns, or they would be roots beside it.
fn counted(workloads: &[String]) -> BTreeSet<String> {
    let mut counted = BTreeSet::new();
    let mut named = kind_names();
    named.retain(|kind| names(workloads, kind));
    while let Some(kind) = named.pop() {
        if counts_pods(workloads) && !counted.contains(&kind) {
            named.extend(owned_by(&kind).iter().map(|owned| owned.to_string()));
        }
        counted.insert(kind);
    }
    counted
}

fn owned_by(kind: &str) -> &'static [&'static str] {
    let service = service_kinds().iter().find(|service| service.name == kind);
    let row = TABLE.iter().find(|row| row.resource.to_string() == kind);
    service
        .map(|service| service.owns)
        .or(row.map(|row| row.owns))
        .unwrap_or_default()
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
    let settings = selection.assemble();
    assembled.push((selection, settings.clone()));
    settings
}

impl Selection {
    fn assemble(&self) -> ChargeSettings {
        let services = service_kinds().iter().filter(|kind| self.builtin.contains(kind.name));
        let rows = TABLE
            .iter()
            .filter(|row| self.builtin.contains(&row.resource.to_string()));
        let mut declared: Vec<DeclaredKind> = rows.map(DeclaredKind::from).collect();
        // They were checked when the config was loaded.
        declared.extend(self.own.iter().filter_map(|kind| kind.declare().ok()));
        ChargeSettings::assemble(services.collect(), &declared, self.rates.clone())
    }
}
