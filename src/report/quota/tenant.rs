//! The quotas over one namespace and its workloads, as far as its tenants may know them.

use std::collections::BTreeSet;
use std::io::{self, Write};

use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::{listed, one_line};
use admitd_quota::amount::Measure;
use admitd_quota::api::applied_gpu_quota::{AppliedStatus, AppliedWorkload, WaitingPods};
use admitd_quota::api::cluster_gpu_quota::{Amounts, QuotaMode};
use admitd_webhooks::view::View;
use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::figures::{age, borrowing, budget_cells, budget_forecast, figure, label, schedule_line};
use crate::report::applied;
use crate::report::bar::bar;
use crate::report::clusters::Access;
use crate::report::table::write_table;

const QUOTA_HEADER: [&str; 7] = ["QUOTA", "MEASURE", "HERE", "USED", "LIMIT", "USE", "AVAILABLE"];
const WORKLOAD_HEADER: [&str; 7] = ["WORKLOAD", "GPUS", "MEMORY", "MAY BE", "OWNER", "AGE", "IDLE"];
const WAITING_HEADER: [&str; 5] = ["WAITING", "PODS", "GPUS", "SINCE", "FOR"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantReport {
    namespace: String,
    applied_quotas: Vec<AppliedStatus>,
}

impl TenantReport {
    /// The report of a namespace from its AppliedGPUQuotas, which are all that this reads.
    pub async fn of_cluster(access: &Access, namespace: &str) -> Result<Self> {
        let stored = applied::read(access, Some(namespace)).await?;
        Ok(Self {
            namespace: namespace.into(),
            applied_quotas: stored.into_iter().map(|(_, status)| status).collect(),
        })
    }

    pub fn of_view(view: &View, namespace: &str) -> Self {
        let applied = view.usage_view().map(|view| view.applied_in(namespace));
        Self {
            namespace: namespace.into(),
            applied_quotas: applied.unwrap_or_default(),
        }
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        // Each lists the same workloads.
        let Some(first) = self.applied_quotas.first() else {
            return writeln!(out, "No quota is shown for the namespace {}.", self.namespace);
        };
        write_table(QUOTA_HEADER, self.applied_quotas.iter().flat_map(quota_rows), out)?;
        for applied in &self.applied_quotas {
            if let Some(day) = applied.budget_runs_out_on {
                writeln!(out, "{}", budget_forecast(&applied.quota.name, day))?;
            }
            if let Some(borrowed) = applied.preemptible_here.gpus {
                writeln!(out, "{}.", borrowing(&applied.quota.name, borrowed, &applied.spare))?;
            }
            for scheduled in &applied.schedule {
                writeln!(out, "{}", schedule_line(&applied.quota.name, scheduled))?;
            }
        }
        writeln!(out)?;
        if first.workloads.is_empty() {
            writeln!(out, "No workload in {} has GPUs.", self.namespace)?;
        } else {
            write_table(WORKLOAD_HEADER, first.workloads.iter().map(workload_row), out)?;
        }
        if first.more_workloads > 0 {
            writeln!(out, "and {} smaller ones", first.more_workloads)?;
        }
        if !first.waiting.is_empty() {
            writeln!(out)?;
            write_table(WAITING_HEADER, first.waiting.iter().map(waiting_row), out)?;
        }
        if let Some(spent) = first.spent_here {
            writeln!(
                out,
                "\nThis month: {:.2} GPU-hours, costing {:.2}",
                spent.gpu_hours, spent.cost
            )?;
        }
        let contacts: BTreeSet<_> = self
            .applied_quotas
            .iter()
            .filter_map(|quota| quota.contact.as_ref())
            .collect();
        if !contacts.is_empty() {
            writeln!(out, "\nContact: {}", one_line(&listed(contacts)))?;
        }
        Ok(())
    }
}

fn quota_rows(quota: &AppliedStatus) -> Vec<[String; QUOTA_HEADER.len()]> {
    let [limits, used, here, available] =
        [&quota.limits, &quota.used, &quota.used_here, &quota.available].map(Amounts::by_measure);
    let mode = if quota.mode == QuotaMode::Warn { " (warn)" } else { "" };
    let mut title = format!("{}{mode}", Key::new(&quota.quota.namespace, &quota.quota.name));
    let measures: BTreeSet<&Measure> = limits.keys().chain([&Measure::Gpus]).collect();
    let mut rows = Vec::new();
    for measure in measures {
        let fullness = used.get(measure).zip(limits.get(measure));
        rows.push([
            std::mem::take(&mut title),
            label(measure),
            figure(measure, here.get(measure)),
            figure(measure, used.get(measure)),
            figure(measure, limits.get(measure)),
            fullness.map(|(&used, &limit)| bar(used, 0, limit)).unwrap_or_default(),
            figure(measure, available.get(measure)),
        ]);
    }
    let spent_here = quota.spent_here.unwrap_or_default();
    let lines = quota.budget.lines(quota.spent.unwrap_or(spent_here));
    for (line, here) in lines.zip(quota.budget.lines(spent_here)) {
        let [name, spent, limit, bar, left] = budget_cells(line);
        let here = quota.spent_here.map_or("-".into(), |_| format!("{:.1}", here.spent));
        rows.push([String::new(), name, here, spent, limit, bar, left]);
    }
    rows
}

fn workload_row(workload: &AppliedWorkload) -> [String; WORKLOAD_HEADER.len()] {
    let charge = workload.charge.by_measure();
    [
        format!(
            "{}/{}{}",
            workload.resource,
            workload.name,
            if workload.preemptible { " (preemptible)" } else { "" }
        ),
        figure(&Measure::Gpus, charge.get(&Measure::Gpus)),
        figure(&Measure::Memory, charge.get(&Measure::Memory)),
        listed(workload.charge.models.keys()),
        workload.owner.clone().unwrap_or("-".into()),
        workload
            .created
            .map_or("-".into(), |created| age(created, Timestamp::now())),
        match &workload.idle {
            Some(idle) => age(idle.since, Timestamp::now()),
            None if workload.busy => "busy".into(),
            None => "unknown".into(),
        },
    ]
}

fn waiting_row(waiting: &WaitingPods) -> [String; WAITING_HEADER.len()] {
    let [workload, gpus, ..] = workload_row(&waiting.workload);
    let cause = match &*waiting.reason {
        "" => "its turn".into(),
        reason => format!("{} ({reason})", waiting.quota),
    };
    [workload, waiting.pods.to_string(), gpus, waiting.since.clone(), cause]
}
