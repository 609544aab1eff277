//! A kind that is put together at run time, as one from a config file would be.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::admission::review::Review;
use crate::k8s::object::{DecodeError, Object};
use crate::k8s::resource::Resource;
use crate::quota::Claim;
use crate::quota::amount::Amount;
use crate::quota::assessment::Demand;
use crate::quota::change::{Change, Written};
use crate::quota::ledger::{CAPACITY, Ledger, Outcome};
use crate::quota::settings::ChargeSettings;
use crate::view::View;
use crate::view::ViewSpec;

/// One GPU for each replica.
#[derive(Default, PartialEq, Deserialize)]
struct Trainer {
    replicas: u64,
}

impl Projection for Trainer {
    const RESOURCE: Resource = Resource::custom("", "", "", &[]);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }
}

impl Workload for Trainer {
    fn assess(&self, _: Assessor) -> Result<Assessment, Undecided> {
        let charge = Amount::sized(self.replicas, 0);
        Ok(Demand {
            charge,
            ..Demand::default()
        }
        .into())
    }

    fn scaled_to(&self, replicas: u64) -> Option<Box<dyn Workload>> {
        Some(Box::new(Self { replicas }))
    }
}

fn scale_up(kind: &'static WorkloadKind, name: &str, replicas: u64) -> Claim {
    let scale = |replicas| json!({"metadata": {"name": name, "resourceVersion": "1"}, "spec": {"replicas": replicas}});
    let request = json!({
        "uid": "1",
        "resource": {"group": "example.com", "resource": "trainers"},
        "subResource": "scale",
        "operation": "UPDATE",
        "object": scale(replicas),
        "oldObject": scale(1),
    });
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let request = Review::parse(body.as_bytes()).unwrap().request;
    let written = Written {
        request: &request,
        key: Key::new("team", name),
        object: request.object.as_ref().unwrap().as_ref().unwrap(),
        old: request.old_object.as_ref().unwrap().as_ref().ok(),
    };
    let change = Change::of(written, &[kind], false).unwrap().unwrap();
    Claim {
        change: Arc::new(change),
        dry_run: false,
    }
}

#[test]
fn it_is_charged_scaled_and_reserved_like_any_other() {
    let plural = String::from("trainers").leak();
    let resource = Box::leak(Box::new(Resource::custom("example.com", plural, "Trainer", &["v1"])));
    let source = Source::of::<Trainer>().over(resource);
    let kind: &WorkloadKind = Box::leak(Box::new(WorkloadKind::new::<Trainer>(source, "spec.priority")));
    let settings = ChargeSettings {
        kinds: vec![kind],
        rates: Rates::default(),
        nodes: None,
    };
    let mut spec = ViewSpec::default();
    spec.extend([], Some(settings));
    let mut view = View::for_files(&spec);
    let quota =
        json!({"metadata": {"namespace": "team", "name": "cap"}, "spec": {"namespaceRef": "team", "gpuCount": 5}});
    view.insert("inference.llmkube.dev", "GPUQuota", &quota.to_string())
        .unwrap();
    for name in ["a", "b"] {
        let trainer =
            json!({"metadata": {"namespace": "team", "name": name, "resourceVersion": "1"}, "spec": {"replicas": 1}});
        view.insert("example.com", "Trainer", &trainer.to_string()).unwrap();
    }

    let mut ledger = Ledger::default();
    ledger.judge(
        view.usage_view().unwrap(),
        &[scale_up(kind, "a", 4)],
        Timestamp::UNIX_EPOCH,
        CAPACITY,
    );
    let mut reopened = Ledger::parse(&ledger.to_json().unwrap()).unwrap();
    let outcomes = reopened.judge(
        view.usage_view().unwrap(),
        &[scale_up(kind, "b", 2)],
        Timestamp::UNIX_EPOCH,
        CAPACITY,
    );
    let [Outcome::Denied(violations)] = &outcomes[..] else {
        panic!("{outcomes:?}")
    };
    assert!(
        violations[0]
            .message
            .starts_with("b needs 2 GPUs, 4 are used (3 reserved"),
        "{violations:?}"
    );
}
