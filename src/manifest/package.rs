//! Folders whose files are not what the cluster gets: kustomizations and Helm charts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::strict_documents;

const CHART: &str = "Chart.yaml";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Clone)]
pub struct Package {
    pub folder: PathBuf,
    /// `None` for a chart.
    kustomization: Option<PathBuf>,
}

impl Package {
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let kustomization = KUSTOMIZATIONS
            .iter()
            .map(|name| folder.join(name))
            .find(|file| file.is_file());
        (kustomization.is_some() || folder.join(CHART).is_file()).then(|| Self {
            folder: folder.into(),
            kustomization,
        })
    }

    /// The folder of `file`, if that is a kustomization or a chart's own file.
    pub fn folder_defined_by(file: &Path) -> Option<&Path> {
        let name = file.file_name()?.to_str()?;
        let folder = file
            .parent()
            .filter(|_| name == CHART || KUSTOMIZATIONS.contains(&name))?;
        Some(if folder.as_os_str().is_empty() {
            Path::new(".")
        } else {
            folder
        })
    }

    /// The folders of those of `all` that are rendered with an outermost one. Those in a cycle are not.
    pub fn parts_of_others(all: &[Self]) -> HashSet<PathBuf> {
        let is_outermost = |package: &&Self| !all.iter().any(|other| other.includes(package));
        let mut pending: Vec<&Self> = all.iter().filter(is_outermost).collect();
        let mut parts = HashSet::new();
        while let Some(package) = pending.pop() {
            pending.extend(
                all.iter()
                    .filter(|other| package.includes(other) && parts.insert(other.folder.clone())),
            );
        }
        parts
    }

    fn tool(&self) -> [&'static str; 2] {
        match self.kustomization {
            Some(_) => ["kubectl", "kustomize"],
            None => ["helm", "template"],
        }
    }

    pub fn warning(&self) -> String {
        let command = format!("{} {}", self.tool().join(" "), self.folder.display());
        format!("its files were read as they lie, and not as `{command}` gives them")
    }

    /// Whether `other` is rendered as a part of this one: a base, a component or a subchart.
    fn includes(&self, other: &Self) -> bool {
        let Some(kustomization) = &self.kustomization else {
            return other.folder != self.folder && other.folder.starts_with(&self.folder);
        };
        let documents = strict_documents(kustomization).unwrap_or_default();
        let lists = documents
            .iter()
            .flat_map(|document| ["resources", "bases", "components"].map(|key| &document.value[key]));
        let mut named = lists
            .filter_map(|list| list.as_array())
            .flatten()
            .filter_map(|entry| entry.as_str());
        let wanted = other.folder.canonicalize().ok();
        named.any(|entry| self.folder.join(entry).canonicalize().ok() == wanted)
    }

    pub fn render(&self, namespace: &str) -> Result<String, String> {
        let [program, verb] = self.tool();
        let mut command = Command::new(program);
        // With `./`, a folder cannot pass for a flag, a URL or a repository's chart.
        command.arg(verb).arg(Path::new(".").join(&self.folder));
        if self.kustomization.is_none() {
            command.args(["--include-crds", "--namespace", namespace]);
        }
        let output = command.stdin(Stdio::null()).output();
        let output = output.map_err(|error| {
            format!("cannot run {program} to render it: {error}; install {program}, or pass the rendered manifests")
        })?;
        if !output.status.success() {
            return Err(format!(
                "{program} {verb} failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}
