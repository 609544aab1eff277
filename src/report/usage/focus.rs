//! The report in the FinOps Foundation's format, FOCUS 1.2.

use std::collections::BTreeMap;
use std::io::Write;

use admitd_core::k8s::object::Labels;
use admitd_quota::api::budget::{Decimal, Metered};
use admitd_quota::api::gpu_usage::GpuUsage;
use anyhow::Result;
use jiff::civil::Date;

use super::history::History;
use super::period::{Period, midnight};
use super::spreadsheet::{as_text, write_rows};

/// What tells one row of a record from another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Charge<'a> {
    day: Date,
    model: &'a str,
    workload: &'a str,
    is_preemptible: bool,
    labels: &'a Labels,
    currency: &'a str,
}

struct Row<'a> {
    record: &'a GpuUsage,
    charge: Charge<'a>,
    metered: Metered,
}

type Column = (&'static str, fn(&Row) -> String);

/// The columns of FOCUS, and then our own.
const COLUMNS: &[Column] = &[
    ("BilledCost", cost),
    ("BillingAccountId", namespace),
    ("BillingAccountName", namespace),
    ("BillingCurrency", |row| row.charge.currency.into()),
    ("BillingPeriodEnd", |row| row.record.month.end().to_string()),
    ("BillingPeriodStart", |row| row.record.month.start().to_string()),
    ("ChargeCategory", |_| "Usage".into()),
    ("ChargeClass", |_| String::new()),
    ("ChargeDescription", description),
    ("ChargePeriodEnd", |row| day_of(row).end().to_string()),
    ("ChargePeriodStart", |row| midnight(row.charge.day).to_string()),
    ("ContractedCost", cost),
    ("EffectiveCost", cost),
    ("InvoiceIssuerName", provider),
    ("ListCost", cost),
    ("PricingQuantity", hours),
    ("PricingUnit", unit),
    ("ProviderName", provider),
    ("PublisherName", provider),
    ("ServiceCategory", |_| "Compute".into()),
    ("ServiceName", |_| "Kubernetes GPUs".into()),
    ("ChargeFrequency", |_| "Usage-Based".into()),
    ("ConsumedQuantity", hours),
    ("ConsumedUnit", unit),
    ("InvoiceId", |_| String::new()),
    ("ResourceId", resource_id),
    ("ResourceName", |row| kind_and_name(row).1.into()),
    ("ResourceType", |row| kind_and_name(row).0.into()),
    ("ServiceSubcategory", |_| "Containers".into()),
    ("Tags", |row| serde_json::json!(row.charge.labels).to_string()),
    ("x_Model", |row| row.charge.model.into()),
    ("x_Workload", |row| row.charge.workload.into()),
    ("x_Preemptible", |row| row.charge.is_preemptible.to_string()),
    ("x_Cluster", |row| row.record.cluster.clone()),
    ("x_UnpricedQuantity", |row| decimal(row.metered.unpriced_gpu_hours())),
];

pub(super) fn write(history: &History, out: &mut dyn Write) -> Result<()> {
    write_rows(out, |csv| Ok(csv.write_record(COLUMNS.iter().map(|(title, _)| title))?))?;
    for record in history.records() {
        let record = &record?;
        write_rows(out, |csv| {
            for (charge, metered) in charges(record, history.period) {
                let row = Row {
                    record,
                    charge,
                    metered,
                };
                csv.write_record(COLUMNS.iter().map(|(_, cell)| as_text(&cell(&row)).into_owned()))?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn charges(record: &GpuUsage, period: Period) -> BTreeMap<Charge<'_>, Metered> {
    let mut charges: BTreeMap<Charge, Metered> = BTreeMap::new();
    for group in &record.groups {
        for usage in &group.workloads {
            for (day, metered) in usage.days(record.month).filter(|(day, _)| period.has(*day)) {
                let charge = Charge {
                    day,
                    model: &usage.model,
                    workload: &usage.workload,
                    is_preemptible: usage.preemptible,
                    labels: &group.tags.labels,
                    currency: usage.currency.as_deref().unwrap_or(&record.currency),
                };
                *charges.entry(charge).or_default() += metered;
            }
        }
    }
    charges
}

/// `24.0` and never `24`, since tools take a column of whole numbers for one of integers.
fn decimal(number: Decimal) -> String {
    let text = number.to_string();
    if text.contains('.') { text } else { text + ".0" }
}

fn cost(row: &Row) -> String {
    decimal(row.metered.cost)
}

fn hours(row: &Row) -> String {
    decimal(row.metered.consumption().gpu_hours)
}

fn namespace(row: &Row) -> String {
    row.record.namespace.clone()
}

fn provider(_: &Row) -> String {
    "admitd".into()
}

fn unit(_: &Row) -> String {
    "GPU-Hours".into()
}

fn description(Row { charge, .. }: &Row) -> String {
    format!("GPUs of the model {}, held by {}", charge.model, charge.workload)
}

fn day_of(row: &Row) -> Period {
    let day = row.charge.day;
    Period { from: day, to: day }
}

/// `eu/vision/jobs.batch/train`, without the cluster if the record names none.
fn resource_id(Row { record, charge, .. }: &Row) -> String {
    let id = format!("{}/{}/{}", record.cluster, record.namespace, charge.workload);
    id.trim_start_matches('/').into()
}

/// `jobs.batch` and `train`. The workloads that were folded together are `other` in both.
fn kind_and_name<'a>(row: &Row<'a>) -> (&'a str, &'a str) {
    let workload = row.charge.workload;
    workload.split_once('/').unwrap_or((workload, workload))
}
