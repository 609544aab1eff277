//! Folders whose files are not what the cluster gets: kustomizations and Helm charts.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use admitd_core::k8s::names::is_dns_label;
use serde_json::Value;

use super::strict_documents;

const CHART: &str = "Chart.yaml";
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const CHART_INPUTS: [&str; 6] = [
    "values.yaml",
    "values.schema.json",
    "templates",
    "crds",
    "charts",
    "files",
];
/// Helm allows 53 characters, which leaves room for a number.
const LONGEST_RELEASE: usize = 48;
const SOURCE: &str = "# Source: ";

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

    /// Whether it is a chart that only other charts use.
    pub fn is_library(&self) -> bool {
        let documents = strict_documents(&self.folder.join(CHART)).unwrap_or_default();
        self.kustomization.is_none() && documents.iter().any(|chart| chart.value["type"] == "library")
    }

    /// The files and folders that it is rendered from, as canonical paths.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let mut names = Vec::new();
        match &self.kustomization {
            None => names.extend(CHART_INPUTS.map(String::from)),
            Some(kustomization) => {
                let documents = strict_documents(kustomization).unwrap_or_default();
                let mut pending: Vec<Value> = documents.into_iter().map(|document| document.value).collect();
                while let Some(value) = pending.pop() {
                    match value {
                        Value::Array(items) => pending.extend(items),
                        Value::Object(fields) => pending.extend(fields.into_values()),
                        // A generator names a file as `key=path`.
                        Value::String(text) => names.extend(text.rsplit('=').next().map(String::from)),
                        _ => {}
                    }
                }
            }
        }
        names.retain(|name| !name.is_empty());
        names
            .iter()
            .flat_map(|name| self.folder.join(name).canonicalize())
            .collect()
    }

    /// Whether `other` is rendered as a part of this one: a base, a component or a subchart.
    fn includes(&self, other: &Self) -> bool {
        if self.kustomization.is_none() {
            return other.folder.starts_with(self.folder.join("charts"));
        }
        other
            .folder
            .canonicalize()
            .is_ok_and(|wanted| self.inputs().contains(&wanted))
    }

    /// The folder's name as that of a release, with a number if it is `taken`. Objects are often named after it.
    fn release(&self, taken: &mut HashSet<String>) -> String {
        let folder = self.folder.canonicalize().unwrap_or_default();
        let name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let name = if is_dns_label(&name) && name.len() < LONGEST_RELEASE {
            &name
        } else {
            "release"
        };
        let numbered = (2..).map(|number| format!("{name}-{number}"));
        let mut names = std::iter::once(name.to_owned()).chain(numbered);
        names.find(|name| taken.insert(name.clone())).unwrap_or_default()
    }

    /// `releases` has the names of the releases so far.
    pub fn render(&self, namespace: &str, releases: &mut HashSet<String>) -> Result<String, String> {
        let [program, verb] = self.tool();
        let mut command = Command::new(program);
        command.arg(verb);
        if self.kustomization.is_none() {
            command.args([&self.release(releases), "--include-crds", "--namespace", namespace]);
        }
        // With `./`, a folder cannot pass for a flag, a URL or a repository's chart.
        command.arg(Path::new(".").join(&self.folder));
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
        let text = String::from_utf8_lossy(&output.stdout);
        if text.trim().is_empty() {
            return Err(format!(
                "{program} {verb} gives nothing for it, so nothing in it was checked"
            ));
        }
        Ok(self.with_sources(&text))
    }

    /// `rendered` with a `# Source:` line before each document that names a file as the repository has it.
    fn with_sources(&self, rendered: &str) -> String {
        if let Some(kustomization) = &self.kustomization {
            let start = format!("\n---\n{SOURCE}{}\n", kustomization.display());
            return rendered
                .split("\n---\n")
                .flat_map(|document| [&start, document])
                .collect();
        }
        // Helm starts each path with the chart's name.
        let in_folder = |line: &str| match line.strip_prefix(SOURCE).and_then(|path| path.split_once('/')) {
            Some((_, path)) => format!("{SOURCE}{}\n", self.folder.join(path).display()),
            None => format!("{line}\n"),
        };
        rendered.lines().map(in_folder).collect()
    }
}
