//! The two CSV formats.

use std::borrow::Cow;
use std::io::Write;

use admitd_quota::api::gpu_usage::GpuUsage;
use anyhow::Result;
use jiff::civil::Date;

use super::period::Period;
use super::sums::{By, Sums};

/// The mandatory columns of FOCUS 1.2, and then our own.
const FOCUS_COLUMNS: [&str; 23] = [
    "BilledCost",
    "BillingAccountId",
    "BillingAccountName",
    "BillingCurrency",
    "BillingPeriodEnd",
    "BillingPeriodStart",
    "ChargeCategory",
    "ChargeClass",
    "ChargeDescription",
    "ChargePeriodEnd",
    "ChargePeriodStart",
    "ContractedCost",
    "EffectiveCost",
    "InvoiceIssuerName",
    "ListCost",
    "PricingQuantity",
    "PricingUnit",
    "ProviderName",
    "PublisherName",
    "ServiceCategory",
    "ServiceName",
    "x_Model",
    "x_Workload",
];

/// A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first.
fn as_text(cell: &str) -> Cow<'_, str> {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) || cell.starts_with(['\t', '\r']) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

/// Through a buffer, since the CSV writer would hide that the reader of `out` has gone.
fn write_rows(out: &mut dyn Write, rows: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> Result<()>) -> Result<()> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    rows(&mut csv)?;
    Ok(out.write_all(&csv.into_inner()?)?)
}

pub fn write_csv(sums: &Sums, out: &mut dyn Write) -> Result<()> {
    write_rows(out, |csv| add_sums(sums, csv))
}

fn add_sums(sums: &Sums, csv: &mut csv::Writer<Vec<u8>>) -> Result<()> {
    let header = sums.by.iter().map(By::to_string);
    csv.write_record(header.chain(["gpuHours".into(), "cost".into()]))?;
    for (values, metered) in &sums.rows {
        let consumption = metered.consumption();
        let cells = values.iter().map(|value| as_text(value).into_owned());
        csv.write_record(cells.chain([consumption.gpu_hours.to_string(), consumption.cost.to_string()]))?;
    }
    Ok(())
}

pub fn write_focus<'a>(records: impl Iterator<Item = &'a GpuUsage>, period: Period, out: &mut dyn Write) -> Result<()> {
    write_rows(out, |csv| Ok(csv.write_record(FOCUS_COLUMNS)?))?;
    for record in records {
        write_rows(out, |csv| add_charges(record, period, csv))?;
    }
    Ok(())
}

fn add_charges(record: &GpuUsage, period: Period, csv: &mut csv::Writer<Vec<u8>>) -> Result<()> {
    let midnight = |day: Date| format!("{day}T00:00:00Z");
    let mut sums = Sums::new(&[By::Day, By::Namespace, By::Model, By::Workload], period);
    sums.add(record);
    let currency = as_text(&record.currency);
    let month_start = midnight(record.month.first_day());
    let month_end = midnight(record.month.plus(1).first_day());
    for (values, metered) in &sums.rows {
        let [day, namespace, model, workload] = &values[..] else {
            continue;
        };
        let day: Date = day.parse()?;
        let consumption = metered.consumption();
        let cost = consumption.cost.to_string();
        let namespace = as_text(namespace);
        let row: [&str; FOCUS_COLUMNS.len()] = [
            &cost,
            &namespace,
            &namespace,
            &currency,
            &month_end,
            &month_start,
            "Usage",
            "",
            &format!("GPUs of the model {model}, held by {workload}"),
            &midnight(day.tomorrow()?),
            &midnight(day),
            &cost,
            &cost,
            "admitd",
            &cost,
            &consumption.gpu_hours.to_string(),
            "GPU-Hours",
            "admitd",
            "admitd",
            "Compute",
            "Kubernetes GPUs",
            &as_text(model),
            &as_text(workload),
        ];
        csv.write_record(row)?;
    }
    Ok(())
}
