//! The cases in `cases/`. Each says exactly which denials and warnings a request gets, and how it
//! is changed; whatever a case does not mention must not happen.

use std::collections::BTreeMap;

use admitd_webhooks::view::contents::Kind;
use serde::Deserialize;
use serde_json::Value;

use crate::harness::{Thing, admit, engine, thing, view};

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
    /// A merge patch from the object to what is stored.
    patched: Option<Value>,
    /// Its GPUs and GiB once it is stored.
    charge: Option<(u64, u64)>,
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
        let groups: BTreeMap<String, Group> = serde_saphyr::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
        for (title, group) in groups {
            let based = |own: &Option<Value>| {
                let mut object = group.base.clone();
                own.iter().for_each(|own| json_patch::merge(&mut object, own));
                thing(object)
            };
            all.extend(group.cases.into_iter().map(|(name, row)| Case {
                name: format!("{title}: {name}"),
                config: row.config.clone().unwrap_or(group.config.clone()),
                state: group.state.iter().chain(&row.state).cloned().map(thing).collect(),
                old: row.old.is_some().then(|| based(&row.old).json),
                new: based(&row.new),
                request: row.request.clone(),
                row,
            }));
        }
    }
    all
}

fn lines_match(expected: &[String], actual: &[String]) -> bool {
    expected.len() == actual.len()
        && expected
            .iter()
            .zip(actual)
            .all(|(parts, line)| parts.split(" … ").all(|p| line.contains(p)))
}

fn faults(case: &Case) -> Vec<String> {
    let engine = engine(case.config.clone());
    let mut view = view(&engine, &case.state);
    let (verdict, mut stored) = admit(&engine, case.new.review(case.old.as_ref(), &case.request), &view);
    let (denials, mut faults) = (
        verdict.denials().map(ToString::to_string).collect::<Vec<_>>(),
        Vec::new(),
    );
    if !lines_match(&case.row.denied, &denials) {
        faults.push(format!("denials are {denials:#?}"));
    }
    if !lines_match(&case.row.warned, &verdict.warnings()) {
        faults.push(format!("warnings are {:#?}", verdict.warnings()));
    }
    // The script has tests of its own.
    if let Some(Value::Array(containers)) = stored.pointer_mut("/spec/initContainers") {
        containers
            .iter_mut()
            .filter(|c| c["name"] == "ray-tls-generator")
            .for_each(|c| *c = c["image"].clone());
    }
    let mut expected = case.new.json.clone();
    case.row
        .patched
        .iter()
        .for_each(|patch| json_patch::merge(&mut expected, patch));
    if (case.row.patched.is_some() || verdict.mutation.is_some()) && stored != expected {
        faults.push(format!("it is stored as {stored}"));
    }
    if let Some((gpus, gib)) = case.row.charge {
        view.insert(case.new.group, case.new.kind, &stored.to_string()).unwrap();
        let charge = Kind::ALL
            .into_iter()
            .map(|kind| view.usage().unwrap().of_workload(kind, "team", "x"))
            .sum::<admitd_webhooks::quota::charge::Charge>();
        if (charge.gpus, charge.vram_bytes) != (gpus, gib << 30) {
            faults.push(format!("its charge is {charge:?}"));
        }
    }
    faults
}

#[test]
fn every_case_gets_its_verdict() {
    let cases = cases();
    let failures: Vec<_> = cases
        .iter()
        .flat_map(|case| faults(case).into_iter().map(|fault| format!("{}: {fault}", case.name)))
        .collect();
    assert!(cases.len() > 100 && failures.is_empty(), "{}", failures.join("\n\n"));
}
