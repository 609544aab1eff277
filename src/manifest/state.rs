//! Filling a view from files, for `--state`.

use std::path::PathBuf;

use admitd_webhooks::view::{View, ViewSpec};
use anyhow::Result;
use jiff::Timestamp;

use super::subject::Subject;
use super::{Fault, Found, Kinds, read_all};

/// Fills a view from files, and hands each object to `each`. Returns the view, and the objects
/// that it could not read; a file that cannot be read is an error.
pub fn load_state(
    paths: &[PathBuf],
    spec: &ViewSpec,
    kinds: &mut Kinds,
    mut each: impl FnMut(Subject),
) -> Result<(View, Vec<Fault>)> {
    for source in &spec.sources {
        kinds.add(source.resource);
    }
    let mut view = View::for_files(spec);
    view.pass_time(Timestamp::now());
    let mut unreadable_objects = Vec::new();
    let mut broken_files = Vec::new();
    read_all(paths, &mut |found| match found {
        Found::Manifest(document) => {
            kinds.learn(&document.value);
            match Subject::new(document, kinds, "default") {
                Ok(subject) => {
                    if let Err(fault) = subject.insert_into(&mut view, subject.json.get()) {
                        unreadable_objects.push(fault);
                    }
                    each(subject);
                }
                Err(fault) => unreadable_objects.push(fault),
            }
        }
        Found::Skipped | Found::Warning(_) => {}
        Found::Fault(fault) => broken_files.push(fault),
    });
    if let Some(fault) = broken_files.into_iter().next() {
        return Err(fault.into());
    }
    Ok((view, unreadable_objects))
}

/// A view of files, in which an object that cannot be read is an error, as sums would be wrong without it.
pub fn view_of_files(paths: &[PathBuf], spec: &ViewSpec) -> Result<View> {
    let (view, unreadable) = load_state(paths, spec, &mut Kinds::default(), drop)?;
    match unreadable.into_iter().next() {
        Some(fault) => Err(fault.into()),
        None => Ok(view),
    }
}
