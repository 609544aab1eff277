//! Reading the manifests that `check` is given.

use std::path::PathBuf;

use admitd_webhooks::engine::Engine;

use super::offline::{Manifests, Options};
use super::recorded::CONFIG_KIND;
use super::report::Report;
use crate::manifest::slips::Slips;
use crate::manifest::subject::Subject;
use crate::manifest::{self, Found, Kinds};

pub struct Input {
    pub paths: Vec<PathBuf>,
    /// The manifests as they were before the change, if that is given.
    pub base: Vec<PathBuf>,
    /// For objects that name none.
    pub namespace: Option<String>,
    pub renders: bool,
}

impl Input {
    pub fn default_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// What is skipped, doubtful or cannot be read goes into `report`.
    pub fn read(&self, options: &Options, report: &mut Report) -> Manifests {
        let manifests = self.read_paths(&self.paths, options, report);
        let mut slips = Slips::default();
        // A recording starts with a kind of its own, which no CRD describes.
        for subject in manifests.subjects.iter().filter(|own| own.identity.kind != CONFIG_KIND) {
            report.input.faults.extend(slips.of(subject, &manifests.kinds));
        }
        manifests
    }

    /// The slips in the base are not looked for, since the change may be what mends them.
    pub fn read_base(&self, options: &Options, report: &mut Report) -> Manifests {
        self.read_paths(&self.base, options, report)
    }

    fn read_paths(&self, paths: &[PathBuf], options: &Options, report: &mut Report) -> Manifests {
        let namespace = self.default_namespace();
        let mut manifests = Manifests {
            subjects: Vec::new(),
            kinds: Kinds::of(&Engine::new(options.config.clone(), &options.server_namespace)),
            default_namespace: namespace.into(),
        };
        let mut take = |found| match found {
            Found::Manifest(document) => {
                manifests.kinds.learn(&document.value);
                match Subject::new(document, &manifests.kinds, namespace) {
                    Ok(subject) => manifests.subjects.push(subject),
                    Err(fault) => report.input.faults.push(fault),
                }
            }
            Found::Skipped => report.skipped += 1,
            Found::Warning(warning) => report.input.warnings.push(warning),
            Found::Fault(fault) => report.input.faults.push(fault),
        };
        if self.renders {
            manifest::read_rendered(paths, namespace, &mut take);
        } else {
            manifest::read_all(paths, &mut take);
        }
        manifests
    }
}
