//! The Pods and claims whose GPUs no quota sees.

use std::io::{self, Write};

use admitd_webhooks::quota::charge::Charge;
use admitd_webhooks::quota::settings::ChargeSettings;
use admitd_webhooks::view::View;
use serde::Serialize;

use super::table::write_table;

#[derive(Serialize)]
pub struct Uncounted {
    resource: &'static str,
    namespace: String,
    name: String,
    #[serde(flatten)]
    charge: Charge,
    root: Root,
    reason: Reason,
}

#[derive(Serialize)]
struct Root {
    resource: &'static str,
    name: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Reason {
    NoQuota,
    KindNotCounted,
}

/// `view` counts every kind, and `counted` are the settings in force.
pub fn find(view: &View, counted: &ChargeSettings) -> Vec<Uncounted> {
    let Some(usage) = view.usage() else { return Vec::new() };
    let mut found = Vec::new();
    for holder in usage.all_holders() {
        let reason = if !usage.is_covered(&holder.key.namespace) {
            Reason::NoQuota
        } else if counted.kind(holder.kind).is_none() && counted.kind(holder.root_kind).is_none() {
            Reason::KindNotCounted
        } else {
            continue;
        };
        found.push(Uncounted {
            resource: holder.kind,
            namespace: holder.key.namespace,
            name: holder.key.name,
            charge: holder.charge,
            root: Root {
                resource: holder.root_kind,
                name: holder.root_name,
            },
            reason,
        });
    }
    found.sort_by(|one, other| (&one.namespace, &one.name).cmp(&(&other.namespace, &other.name)));
    found
}

pub fn write(uncounted: &[Uncounted], out: &mut dyn Write) -> io::Result<()> {
    if uncounted.is_empty() {
        return writeln!(out, "Every Pod and claim that holds GPUs counts under a quota.");
    }
    let header = ["NAMESPACE", "NAME", "GPUS", "ROOT", "WHY"];
    write_table(header, uncounted.iter().map(Uncounted::cells), out)
}

impl Uncounted {
    fn cells(&self) -> [String; 5] {
        let why = match self.reason {
            Reason::NoQuota => "no quota covers the namespace",
            Reason::KindNotCounted => "its root's kind is not in gpu-quota.workloads",
        };
        [
            self.namespace.clone(),
            format!("{}/{}", self.resource, self.name),
            self.charge.gpus.to_string(),
            format!("{}/{}", self.root.resource, self.root.name),
            why.into(),
        ]
    }
}
