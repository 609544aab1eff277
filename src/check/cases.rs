//! `admitd test`: files of cases, each a request and what should come of it.

mod report;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use admitd_core::admission::review::Operation;
use admitd_webhooks::engine::Engine;
use admitd_webhooks::engine::case::Expect;
use admitd_webhooks::settings::decode;
use admitd_webhooks::view::View;
use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use self::report::CaseResult;
pub use self::report::{Format, Results};
use crate::config::Settings;
use crate::manifest::{self, Document, Found, Kinds};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    name: String,
    /// This and the objects may each be the name of a file instead.
    config: Option<Value>,
    state: Option<Value>,
    object: Option<Value>,
    old_object: Option<Value>,
    operation: Option<Operation>,
    user: Option<String>,
    groups: Option<Vec<String>>,
    #[serde(default)]
    dry_run: bool,
    resource: Option<Value>,
    #[serde(default)]
    sub_resource: String,
    expect: Expect,
}

pub struct Runner {
    /// For the cases that have no config.
    pub settings: Settings,
    pub server_namespace: String,
}

impl Runner {
    pub fn run(&self, paths: &[PathBuf]) -> Result<Results> {
        let mut results = Results::default();
        for path in paths {
            for file in manifest::files(path)? {
                match manifest::strict_documents(&file) {
                    Ok(documents) => self.run_file(&file, &documents, path.is_dir(), &mut results),
                    Err(fault) => results.errors.push(fault),
                }
            }
        }
        ensure!(
            !results.cases.is_empty() || !results.errors.is_empty(),
            "nothing was tested: there is no case in the given paths"
        );
        Ok(results)
    }

    fn run_file(&self, file: &Path, documents: &[Document], in_folder: bool, results: &mut Results) {
        let folder = file.parent().unwrap_or(Path::new(""));
        for document in documents {
            let Some(items) = document.value.as_array() else {
                // A folder also holds the configs and the objects that its cases name.
                if !in_folder || document.value.get("expect").is_some() {
                    results.errors.push(document.fault("", "expected a list of cases"));
                }
                continue;
            };
            for (index, item) in items.iter().enumerate() {
                if item.as_object().is_some_and(|fields| fields.keys().eq(["anchors"])) {
                    continue;
                }
                let path = format!("[{index}]");
                let case: Case = match decode(item.clone(), &[]).map_err(|error| error.below(&path)) {
                    Ok(case) => case,
                    Err(error) => {
                        results.errors.push(document.fault(&error.path, error.to_string()));
                        continue;
                    }
                };
                match self.misses(&case, folder) {
                    Ok(misses) => results
                        .cases
                        .push(CaseResult::new(case.name, document.origin.place(&path), misses)),
                    Err(error) => results
                        .errors
                        .push(document.fault(&path, format!("{}: {error:#}", case.name))),
                }
            }
        }
    }

    fn misses(&self, case: &Case, folder: &Path) -> Result<Vec<String>> {
        let settings = match &case.config {
            None => self.settings.clone(),
            Some(Value::String(file)) => Settings::load(Some(&folder.join(file)))?,
            Some(config) => Settings::parse(config.clone()).context("config")?,
        };
        let engine = settings.engine(&self.server_namespace);
        let object = one_object(case.object.as_ref(), folder).context("object")?;
        let old = one_object(case.old_object.as_ref(), folder).context("oldObject")?;
        let state = objects(case.state.as_ref(), folder).context("state")?;
        let mut kinds = Kinds::of(&engine);
        state.iter().for_each(|object| kinds.learn(object));
        let review = case.review(object, old, &kinds)?;
        let view = self.view(&engine, state, &review["request"]);
        Ok(match engine.admit(review.clone(), &view, Timestamp::now()) {
            Ok(admitted) => case.expect.misses(&review, &admitted),
            Err(cause) => vec![cause],
        })
    }

    /// A namespace that is used but not listed is added, without labels.
    fn view(&self, engine: &Engine, state: Vec<Value>, request: &Value) -> View {
        let named = state.iter().map(|object| &object["metadata"]).chain([request]);
        let mut namespaces: BTreeSet<&str> = named.filter_map(|own| own["namespace"].as_str()).collect();
        namespaces.insert(&self.server_namespace);
        let bare = |name: &&str| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let namespaces: Vec<Value> = namespaces.iter().filter(|name| !name.is_empty()).map(bare).collect();
        let mut view = View::for_files(engine.view_spec());
        view.pass_time(Timestamp::now());
        for object in namespaces.iter().chain(&state) {
            let (group, _, kind) = type_of(object);
            // A case may be about a stored object that cannot be read.
            let _ = view.insert(group, kind, &object.to_string());
        }
        view
    }
}

impl Case {
    fn review(&self, mut object: Option<Value>, mut old: Option<Value>, kinds: &Kinds) -> Result<Value> {
        let operation = self.operation.unwrap_or(if old.is_some() {
            Operation::Update
        } else {
            Operation::Create
        });
        if operation == Operation::Delete && old.is_none() {
            old = object.take();
        }
        let subject = object.as_ref().or(old.as_ref()).context("give object or oldObject")?;
        let (group, version, kind) = type_of(subject);
        let metadata = &subject["metadata"];
        let mapping = kinds.lookup(group, kind);
        let namespace = match metadata["namespace"].as_str() {
            _ if group.is_empty() && kind == "Namespace" => metadata["name"].as_str().unwrap_or_default(),
            None if mapping.namespaced => "default",
            given => given.unwrap_or_default(),
        };
        let own_resource = json!({"group": group, "version": version, "resource": mapping.plural});
        let request = json!({
            "uid": "test",
            "kind": {"group": group, "version": version, "kind": kind},
            "resource": self.resource.as_ref().unwrap_or(&own_resource),
            "subResource": self.sub_resource,
            "name": metadata["name"].as_str().unwrap_or_default(),
            "namespace": namespace,
            "operation": operation,
            "userInfo": {
                "username": self.user.as_deref().unwrap_or("alice"),
                "groups": self.groups.clone().unwrap_or_else(|| vec!["system:authenticated".into()]),
            },
            "dryRun": self.dry_run,
            "object": object,
            "oldObject": old,
        });
        Ok(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}))
    }
}

/// Its group, version and kind.
fn type_of(object: &Value) -> (&str, &str, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    (group, version, object["kind"].as_str().unwrap_or_default())
}

/// From an object, the name of a file or a folder, or a list of any of those.
fn objects(given: Option<&Value>, folder: &Path) -> Result<Vec<Value>> {
    let mut all = Vec::new();
    match given {
        None => {}
        Some(Value::Array(items)) => {
            for item in items {
                all.extend(objects(Some(item), folder)?.into_iter().map(Ok));
            }
        }
        Some(Value::String(file)) => manifest::read_all(&[folder.join(file)], &mut |found| match found {
            Found::Manifest(document) => all.push(Ok(document.value)),
            Found::Fault(fault) => all.push(Err(anyhow!(fault))),
            Found::Skipped | Found::Warning(_) => {}
        }),
        Some(object) if object["apiVersion"].is_string() && object["kind"].is_string() => all.push(Ok(object.clone())),
        Some(_) => bail!("expected an object with apiVersion and kind, or the name of a file"),
    }
    all.into_iter().collect()
}

fn one_object(given: Option<&Value>, folder: &Path) -> Result<Option<Value>> {
    let mut all = objects(given, folder)?;
    ensure!(
        given.is_none() || all.len() == 1,
        "expected one object, found {}",
        all.len()
    );
    Ok(all.pop())
}
