//! Parsing, deciding and updating the view, with no I/O.

use std::hint::black_box;
use std::time::Duration;

use admitd_webhooks::admission::hook::Phase;
use admitd_webhooks::admission::review::Review;
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::{Engine, Surroundings};
use admitd_webhooks::view::{Answers, View};
use criterion::Criterion;
use serde_json::{Value, json};

const GROUP: &str = "inference.llmkube.dev";

fn service(index: usize, replicas: usize) -> Value {
    let metadata = json!({"namespace": format!("team-{}", index / 100), "name": format!("service-{index}")});
    json!({"metadata": metadata, "spec": {"modelRef": "model", "replicas": replicas, "resources": {"gpu": 1}}})
}

fn main() {
    let times = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    let (mut criterion, engine) = (
        times.configure_from_args(),
        Engine::new(Config::parse(Value::Null).unwrap(), "admitd-system"),
    );
    let request = json!({"uid": "1", "resource": {"group": GROUP, "resource": "inferenceservices"}, "operation": "CREATE", "object": service(0, 2)});
    let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    criterion.bench_function("parse", |bencher| {
        bencher.iter(|| Review::parse(black_box(body.as_bytes())).unwrap())
    });

    let (review, answers) = (Review::parse(body.as_bytes()).unwrap(), Answers::default());
    for count in [100, 10_000, 100_000] {
        // One quota over all of them, so that a decision which scanned would show.
        let mut view = View::for_files(engine.view_spec());
        let quota =
            json!({"metadata": {"namespace": "ops", "name": "all"}, "spec": {"selector": {}, "gpuCount": count + 1}});
        view.insert(GROUP, "GPUQuota", &quota.to_string()).unwrap();
        (0..count).for_each(|index| {
            view.insert(GROUP, "InferenceService", &service(index, 1).to_string())
                .unwrap()
        });

        let around = Surroundings {
            view: &view,
            answers: &answers,
            now: jiff::Timestamp::now(),
        };
        let decide = || {
            engine
                .evaluate(engine.everything(Phase::Validate), &review.request, around)
                .unwrap()
        };
        assert!(decide().claim.is_some());
        criterion.bench_function(&format!("decide/{count}"), |bencher| bencher.iter(decide));

        let versions = [1, 2].map(|replicas| service(50, replicas).to_string());
        let mut updates = versions.iter().cycle();
        criterion.bench_function(&format!("update/{count}"), |bencher| {
            bencher.iter(|| view.insert(GROUP, "InferenceService", updates.next().unwrap()).unwrap());
        });
    }
}
