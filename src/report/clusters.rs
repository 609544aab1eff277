//! The clusters that a report is about: kubeconfig contexts, and exports with or without a name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::kube::{Cluster, Connection};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Clusters")]
pub struct ClusterFlags {
    /// Read a cluster's objects from this file or folder, under this name if there are several clusters; repeatable
    #[arg(long, env = "ADMITD_STATE", value_name = "[NAME=]PATH")]
    state: Vec<PathBuf>,
    /// The kubeconfig file [default: in-cluster, else as kubectl finds it]
    #[arg(long, env = "ADMITD_KUBECONFIG", value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A kubeconfig context; repeatable [default: without --state, ADMITD_CONTEXT or the current one]
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,
}

/// One cluster to read.
pub struct Origin {
    /// The name of the context, or the NAME of `--state NAME=PATH`.
    pub name: Option<String>,
    pub access: Access,
}

pub enum Access {
    Live(Cluster),
    Files(Vec<PathBuf>),
}

impl ClusterFlags {
    /// Each context, and the files of each name. The files that have no name come together too.
    pub async fn origins(&self) -> Result<Vec<Origin>> {
        let mut contexts: Vec<Option<String>> = Vec::new();
        for context in self.context.iter().cloned().map(Some) {
            if !contexts.contains(&context) {
                contexts.push(context);
            }
        }
        if contexts.is_empty() && self.state.is_empty() {
            contexts.push(std::env::var("ADMITD_CONTEXT").ok().filter(|name| !name.is_empty()));
        }
        let mut origins = Vec::new();
        for name in contexts {
            let connection = Connection {
                kubeconfig: self.kubeconfig.clone(),
                context: name.clone(),
            };
            let cluster = naming(name.as_deref(), Cluster::connect(&connection).await)?;
            let access = Access::Live(cluster);
            origins.push(Origin { name, access });
        }
        let mut files: Vec<(Option<String>, Vec<PathBuf>)> = Vec::new();
        for (name, path) in self.state.iter().map(|argument| split_name(argument)) {
            match files.iter_mut().find(|(known, _)| *known == name) {
                Some((_, paths)) => paths.push(path),
                None => files.push((name, vec![path])),
            }
        }
        origins.extend(files.into_iter().map(|(name, paths)| Origin {
            name,
            access: Access::Files(paths),
        }));
        Ok(origins)
    }
}

/// Adds the name of the cluster to an error.
pub fn naming<T>(name: Option<&str>, result: Result<T>) -> Result<T> {
    match name {
        Some(name) => result.with_context(|| format!("cannot read the cluster {name}")),
        None => result,
    }
}

/// The two parts of `NAME=PATH`. A file that exists is all path, even with a `=` in its name.
fn split_name(argument: &Path) -> (Option<String>, PathBuf) {
    let parts = argument.to_str().and_then(|text| text.split_once('='));
    match parts.filter(|(name, _)| !name.is_empty() && !argument.exists()) {
        Some((name, path)) => (Some(name.into()), path.into()),
        None => (None, argument.into()),
    }
}
