//! Filling a view from files, for `--state`.

use std::path::PathBuf;

use admitd_webhooks::view::{View, ViewSpec};
use anyhow::Result;
use jiff::Timestamp;

use super::slips::Slips;
use super::subject::Subject;
use super::{Findings, Found, Kinds, read_rendered};

/// Fills a view from files, and hands each object to `each`. Returns the view, and what is wrong or
/// doubtful in the objects; a file that cannot be read is an error.
pub fn load_state(
    paths: &[PathBuf],
    spec: &ViewSpec,
    kinds: &mut Kinds,
    mut each: impl FnMut(Subject),
) -> Result<(View, Findings)> {
    for source in &spec.sources {
        kinds.add(source.resource);
    }
    let mut view = View::for_files(spec);
    view.pass_time(Timestamp::now());
    let mut findings = Findings::default();
    let mut slips = Slips::default();
    let mut broken_files = Vec::new();
    read_rendered(paths, "default", &mut |found| match found {
        Found::Manifest(document) => {
            kinds.learn(&document.value);
            match Subject::new(document, kinds, "default") {
                Ok(subject) => {
                    findings.faults.extend(slips.of(&subject, kinds));
                    findings
                        .faults
                        .extend(subject.insert_into(&mut view, subject.json.get()).err());
                    each(subject);
                }
                Err(fault) => findings.faults.push(fault),
            }
        }
        Found::Skipped => {}
        Found::Warning(warning) => findings.warnings.push(warning),
        Found::Fault(fault) => broken_files.push(fault),
    });
    if let Some(fault) = broken_files.into_iter().next() {
        return Err(fault.into());
    }
    Ok((view, findings))
}

/// A view of files, in which an object that cannot be read is an error, as sums would be wrong without it.
pub fn view_of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<View> {
    let (view, findings) = load_state(paths, spec, &mut Kinds::default(), drop)?;
    match findings.faults.into_iter().next() {
        Some(fault) => Err(fault.into()),
        None => Ok(view),
    }
}
