//! `admitd check` and `admitd audit`.

mod audit;
mod check;
mod files;
mod outputs;

use serde_json::Value;

use crate::{admitd, json};

/// The exit code and the JSON report of a check.
fn check(arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, Value) {
    let output = admitd(&[&["check", "-o", "json"], arguments].concat(), input);
    (output.code.unwrap(), json(&output.stdout))
}

/// The results of a report as `name: policy policy`, for those that have findings.
fn findings(report: &Value) -> Vec<String> {
    let line = |result: &Value| {
        let policies: Vec<_> = result["findings"]
            .as_array()?
            .iter()
            .map(|finding| finding["policy"].as_str().unwrap())
            .collect();
        (!policies.is_empty()).then(|| format!("{}: {}", result["name"].as_str().unwrap(), policies.join(" ")))
    };
    report["results"].as_array().unwrap().iter().filter_map(line).collect()
}

fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}
