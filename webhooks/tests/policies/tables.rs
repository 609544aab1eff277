//! The cases in `cases/`. Each says exactly which denials and warnings a request gets, and how it
//! is changed; whatever a case does not mention must not happen.

use std::collections::BTreeMap;

use admitd_core::k8s::quota_id::QuotaId;
use admitd_quota::report::workloads::{Charge, Consumer};
use admitd_webhooks::engine::case::Expect;
use admitd_webhooks::view::View;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{NOW, Thing, engine, thing, view};
use crate::injection::{CONNECTION_NOTE, PROFILE_NOTE};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Group {
    #[serde(default)]
    config: Value,
    #[serde(default)]
    state: Vec<Value>,
    /// Each case's objects are this one, with their own fields merged in.
    base: Value,
    cases: BTreeMap<String, Row>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Row {
    config: Option<Value>,
    state: Vec<Value>,
    old: Option<Value>,
    new: Option<Value>,
    request: Value,
    /// For each line in order, parts of it with ` … ` between them.
    denied: Vec<String>,
    warned: Vec<String>,
    /// Values in the request that no denial or warning may repeat.
    unsaid: Vec<String>,
    /// A merge patch from the object to what is stored, but for the notes, which `injection.rs` tests.
    patched: Option<Value>,
    /// Its GPUs and GiB once it is stored.
    charge: Option<ExpectedCharge>,
}

/// Written as `[gpus, gib]`.
#[derive(Deserialize)]
#[serde(from = "[u64; 2]")]
struct ExpectedCharge {
    gpus: u64,
    vram_bytes: u64,
}

impl From<[u64; 2]> for ExpectedCharge {
    fn from([gpus, gib]: [u64; 2]) -> Self {
        Self {
            gpus,
            vram_bytes: gib << 30,
        }
    }
}

pub struct Case {
    pub name: String,
    pub config: Value,
    pub state: Vec<Thing>,
    pub old: Option<Value>,
    pub new: Thing,
    pub request: Value,
    row: Row,
}

impl Case {
    fn new(name: String, group: &Group, row: Row) -> Self {
        let based = |own: Option<&Value>| {
            let mut object = group.base.clone();
            if let Some(own) = own {
                json_patch::merge(&mut object, own);
            }
            thing(object)
        };
        Self {
            name,
            config: row.config.as_ref().unwrap_or(&group.config).clone(),
            state: group.state.iter().chain(&row.state).cloned().map(thing).collect(),
            old: row.old.as_ref().map(|old| based(Some(old)).json),
            new: based(row.new.as_ref()),
            request: row.request.clone(),
            row,
        }
    }

    pub fn is_create(&self) -> bool {
        self.old.is_none() && self.request["operation"] != "DELETE"
    }
}

pub fn cases() -> Vec<Case> {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/policies/cases")).unwrap();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    let mut all = Vec::new();
    for path in paths {
        let text = std::fs::read_to_string(&path).unwrap();
        let groups: BTreeMap<String, Group> = serde_saphyr::from_str(&text).unwrap();
        for (title, mut group) in groups {
            for (name, row) in std::mem::take(&mut group.cases) {
                all.push(Case::new(format!("{title}: {name}"), &group, row));
            }
        }
    }
    all
}

impl Row {
    /// In the terms of `admitd test`.
    fn expect(&self) -> Expect {
        let mut expect = Expect::default();
        expect.denial_lines = Some(self.denied.clone());
        expect.warning_lines = Some(self.warned.clone());
        expect.unsaid = self.unsaid.clone();
        expect
    }
}

/// Puts its image in the place of Ray's init container, whose script has tests of its own.
fn abbreviate_init_container(pod: &mut Value) {
    let Some(Value::Array(containers)) = pod.pointer_mut("/spec/initContainers") else {
        return;
    };
    for container in containers {
        if container["name"] == "ray-tls-generator" {
            *container = container["image"].clone();
        }
    }
}

fn remove_notes(service: &mut Value) {
    if let Some(Value::Object(annotations)) = service.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| ![CONNECTION_NOTE, PROFILE_NOTE].contains(&key.as_str()));
    }
}

/// What the workload `team/x` is charged, whatever its kind.
fn charge(view: &mut View) -> Charge {
    let quota = thing(json!({"is": "quota meter/all", "spec": {"namespaceRef": "team"}}));
    view.insert(quota.group, quota.kind, &quota.json.to_string()).unwrap();
    let workloads = view.usage_view().unwrap().workloads_under(&QuotaId::parse("meter/all"));
    let mut sum = Charge::default();
    for Consumer { charge, .. } in workloads.into_iter().filter(|workload| workload.name == "x") {
        sum.gpus += charge.gpus;
        sum.vram_bytes += charge.vram_bytes;
    }
    sum
}

fn faults(case: &Case) -> Vec<String> {
    let engine = engine(case.config.clone());
    let mut view = view(&engine, &case.state);
    let review = case.new.review(case.old.as_ref(), &case.request);
    let admitted = match engine.admit(review.clone(), &view, NOW) {
        Ok(admitted) => admitted,
        Err(cause) => return vec![cause],
    };
    let mut faults = case.row.expect().misses(&review, &admitted);

    let mut stored = admitted.object;
    abbreviate_init_container(&mut stored);
    remove_notes(&mut stored);
    let mut expected = review["request"]["object"].clone();
    if let Some(patch) = &case.row.patched {
        json_patch::merge(&mut expected, patch);
    }
    if stored != expected {
        faults.push(format!("it is stored as {stored}"));
    }

    if let Some(expected) = &case.row.charge {
        view.insert(case.new.group, case.new.kind, &stored.to_string()).unwrap();
        let charge = charge(&mut view);
        if charge.gpus != expected.gpus || charge.vram_bytes != expected.vram_bytes {
            faults.push(format!("its charge is {charge:?}"));
        }
    }
    faults
}

#[test]
fn every_case_gets_its_verdict() {
    let cases = cases();
    assert!(cases.len() > 100, "only {} cases were found", cases.len());
    let mut failures = Vec::new();
    for case in &cases {
        for fault in faults(case) {
            failures.push(format!("{}: {fault}", case.name));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}
