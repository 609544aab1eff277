//! `admitd usage`: GPU-hours and their cost.

use std::io::{BufWriter, Write};

use admitd_core::k8s::text::one_line;
use anyhow::{Result, ensure};

use super::flags::Usage;
use crate::kube::Cluster;
use crate::report::usage::period::Period;
use crate::report::usage::{By, Format, History};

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
    let history = if flags.state.state.is_empty() {
        History::of_cluster(&Cluster::connect(&flags.connection).await?, period).await?
    } else {
        History::of_files(&flags.state.state, period)?
    };

    for note in history.notes(&by, flags.output) {
        let _ = writeln!(std::io::stderr(), "warning: {}", one_line(&note));
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    history.write(&by, flags.output, &mut out)?;
    Ok(out.flush()?)
}
