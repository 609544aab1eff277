//! The `admitd` binary as users run it, most of the time behind a real API server.
//! One test program, so that it links once.

mod callers;
mod generated;
mod headline;
mod imports;
mod memory;
mod offline;
mod operations;
mod page;
mod policies;
mod protocol;
mod quota;
mod reconcilers;
mod rules;
mod runtimes;
mod serving_api;
mod throttling;
mod traces;
mod view;

use std::path::Path;
use std::process::Command;

use admitd_testkit::objects::named;
use admitd_testkit::{Admitd, ControlPlane, Launch, Output, run};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use regex::Regex;
use serde_json::Value;

const BINARY: &str = env!("CARGO_BIN_EXE_admitd");

fn launch() -> Launch {
    Launch::new(BINARY)
}

/// A cluster with admitd as its webhook.
fn guarded(config: Value) -> (ControlPlane, Admitd) {
    let plane = ControlPlane::start();
    let admitd = launch().config(config).start_behind(&plane);
    (plane, admitd)
}

/// Runs a command that has no cluster.
fn admitd(arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
    let mut command = Command::new(BINARY);
    run(
        command
            .env("KUBECONFIG", "/dev/null")
            .env_remove("KUBERNETES_SERVICE_HOST")
            .args(arguments),
        input,
    )
}

/// Runs a command against `plane`.
fn admitd_on(plane: &ControlPlane, arguments: &[&str]) -> Output {
    run(plane.command(Path::new(BINARY)).args(arguments), "")
}

fn validating_configuration() -> Value {
    named(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        "",
        "admitd",
    )
}

/// The entries of the validating configuration, without the tokens, which keep changing.
fn entries_without_tokens(plane: &ControlPlane) -> Value {
    let entries = plane.get(&validating_configuration()).unwrap()["webhooks"].to_string();
    json(&Regex::new(r"/\d+-[0-9a-f]{64}").unwrap().replace_all(&entries, ""))
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The text in a base64 field, or none if the field is absent.
fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap()).unwrap()
}

fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

/// A file in a folder that lives as long as `folder`. Returns its path.
fn write(folder: &tempfile::TempDir, name: &str, content: impl AsRef<[u8]>) -> String {
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path.to_str().unwrap().into()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
