//! The workloads whose GPUs are all idle, the dearest first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::counted;
use admitd_quota::api::applied_gpu_quota::AppliedStatus;
use admitd_quota::api::budget::Decimal;
use jiff::Timestamp;
use serde::Serialize;

use super::quota::figures::age;
use super::table::write_rows;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleReport {
    pub workloads: Vec<IdleWorkload>,
    /// The number of workloads with GPUs that are known to be neither busy nor idle.
    pub unknown_workloads: u64,
    #[serde(skip)]
    has_busy: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct IdleWorkload {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    pub namespace: String,
    /// As `plural.group/name`.
    pub workload: String,
    pub owner: Option<String>,
    pub gpus: i64,
    pub idle_since: Timestamp,
    /// What the idle time has cost, if the GPUs have a price.
    pub cost: Option<Decimal>,
}

impl IdleReport {
    /// Adds the AppliedGPUQuotas of one cluster.
    pub fn add<'a>(
        &mut self,
        cluster: &str,
        applied: impl Iterator<Item = (&'a Key, &'a AppliedStatus)>,
        now: Timestamp,
    ) {
        // Each quota over a namespace lists the same workloads.
        let mut seen = BTreeSet::new();
        for (Key { namespace, .. }, status) in applied {
            for own in status
                .workloads
                .iter()
                .filter(|own| seen.insert((namespace, &own.resource, &own.name)))
            {
                self.has_busy |= own.busy;
                self.unknown_workloads += u64::from(!own.busy && own.idle.is_none());
                self.workloads.extend(own.idle.as_ref().map(|idle| IdleWorkload {
                    cluster: cluster.into(),
                    namespace: namespace.clone(),
                    workload: format!("{}/{}", own.resource, own.name),
                    owner: own.owner.clone(),
                    gpus: idle.amounts.gpus.unwrap_or(0),
                    idle_since: idle.since,
                    cost: idle.cost(now),
                }));
            }
        }
        let gpu_seconds = |own: &IdleWorkload| own.gpus.saturating_mul(now.duration_since(own.idle_since).as_secs());
        self.workloads.sort_by_key(|own| Reverse((own.cost, gpu_seconds(own))));
    }

    /// What the list leaves unsaid.
    pub fn note(&self) -> Option<String> {
        let unknown = counted(self.unknown_workloads, "workload");
        match (self.workloads.is_empty(), self.has_busy, self.unknown_workloads) {
            (true, false, 0) => Some("No workload under a quota has GPUs.".into()),
            (true, false, _) => Some(format!(
                "Activity is unknown for all GPU workloads ({}): no GPU exporter has told of them.",
                self.unknown_workloads
            )),
            (true, true, 0) => Some("No workload is idle.".into()),
            (true, true, _) => Some(format!(
                "No workload is known to be idle. Activity is unknown for {unknown}."
            )),
            (false, _, 0) => None,
            (false, _, _) => Some(format!("Activity is unknown for {unknown}.")),
        }
    }

    pub fn write_text(&self, now: Timestamp, out: &mut dyn Write) -> io::Result<()> {
        let first_column = usize::from(self.workloads.iter().all(|own| own.cluster.is_empty()));
        let header = [
            "CLUSTER",
            "NAMESPACE",
            "WORKLOAD",
            "OWNER",
            "GPUS",
            "IDLE",
            "SINCE",
            "COST",
        ]
        .map(String::from);
        let rows = self.workloads.iter().map(|own| {
            [
                own.cluster.clone(),
                own.namespace.clone(),
                own.workload.clone(),
                own.owner.clone().unwrap_or("-".into()),
                own.gpus.to_string(),
                age(own.idle_since, now),
                own.idle_since.to_string(),
                own.cost.map_or("-".into(), |cost| format!("{cost:.2}")),
            ]
        });
        if !self.workloads.is_empty() {
            write_rows(
                [header]
                    .into_iter()
                    .chain(rows)
                    .map(|row| row[first_column..].to_vec())
                    .collect(),
                out,
            )?;
        }
        self.note().map_or(Ok(()), |note| writeln!(out, "{note}"))
    }
}
