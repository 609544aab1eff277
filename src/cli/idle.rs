//! `admitd idle`: the workloads whose GPUs do nothing.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use super::flags::{Idle, Style};
use crate::report::applied;
use crate::report::clusters::{Origin, naming};
use crate::report::idle::IdleReport;
use crate::report::output::write_json;

pub async fn run(flags: &Idle) -> Result<()> {
    let (mut report, now) = (IdleReport::default(), Timestamp::now());
    for Origin { name, access } in flags.clusters.origins().await? {
        let all = naming(
            name.as_deref(),
            applied::read(&access, flags.namespace.as_deref()).await,
        )?;
        report.add(
            &name.unwrap_or_default(),
            all.iter().map(|(key, status)| (key, status)),
            now,
        );
    }
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!(report), &mut out)?,
        Style::Text => report.write_text(now, &mut out)?,
    }
    Ok(())
}
