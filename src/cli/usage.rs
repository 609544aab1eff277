//! `admitd usage`: GPU-hours and their cost.

use std::io::{BufWriter, Write};

use admitd_core::k8s::text::one_line;
use anyhow::{Result, ensure};

use super::flags::Usage;
use crate::config::Settings;
use crate::report::clusters::naming;
use crate::report::usage::period::Period;
use crate::report::usage::{By, Format, History, PriceList};

pub async fn run(flags: &Usage) -> Result<()> {
    ensure!(
        flags.output != Format::Focus || flags.by.is_empty(),
        "the rows of FOCUS are fixed; leave out --by, or use -o csv"
    );
    let mut by = Vec::new();
    for key in &flags.by {
        if !by.contains(key) {
            by.push(key.clone());
        }
    }
    if by.is_empty() {
        by.push(By::Namespace);
    }
    let period = Period::new(flags.month, flags.from, flags.to)?;
    let load = |path| PriceList::of(&Settings::load(Some(path))?.config, path);
    let prices = flags.prices.as_deref().map(load).transpose()?;
    let mut history = History::new(period, prices);
    history.only_namespace.clone_from(&flags.namespace);
    for origin in flags.clusters.origins().await? {
        naming(origin.name.as_deref(), history.read(&origin).await)?;
    }

    let mut out = BufWriter::new(std::io::stdout().lock());
    let notes = history.write(by, flags.output, &mut out)?;
    out.flush()?;
    for note in notes {
        let _ = writeln!(std::io::stderr(), "warning: {}", one_line(&note));
    }
    Ok(())
}
