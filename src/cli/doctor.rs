//! `admitd doctor`: whether the install holds.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::flags::{Doctor, Style};
use crate::config::Settings;
use crate::doctor::{self, Level};
use crate::kube::Cluster;
use crate::report::output::write_json;

pub async fn run(flags: &Doctor) -> Result<ExitCode> {
    let (cluster, namespace) = (Cluster::connect(&flags.connection).await?, flags.namespace.resolve());
    let settings = Settings::load_for(Some(&cluster), flags.config.config.as_deref(), &namespace).await?;
    let findings = doctor::examine(&cluster, &settings, &namespace).await?;
    let mut out = std::io::stdout().lock();
    match flags.output {
        Style::Json => write_json(&json!({"findings": findings}), &mut out)?,
        Style::Text => findings.iter().try_for_each(|finding| finding.write(&mut out))?,
    }
    Ok(ExitCode::from(u8::from(
        findings.iter().any(|finding| finding.level == Level::Problem),
    )))
}
