//! Parsing, deciding and updating the view, with no I/O.

use std::hint::black_box;
use std::time::Duration;

use admitd_core::admission::hook::Phase;
use admitd_core::admission::review::Review;
use admitd_core::store::Answers;
use admitd_webhooks::config::Config;
use admitd_webhooks::engine::{Caller, Engine, Surroundings};
use admitd_webhooks::view::View;
use criterion::Criterion;
use serde_json::{Value, json};

const GROUP: &str = "inference.llmkube.dev";

fn service(index: usize, replicas: usize) -> Value {
    let metadata = json!({"namespace": format!("team-{}", index / 100), "name": format!("service-{index}")});
    json!({"metadata": metadata, "spec": {"modelRef": "model", "replicas": replicas, "resources": {"gpu": 1}}})
}

/// The review that creates a service with two GPUs.
fn review_body() -> String {
    let request = json!({
        "uid": "1",
        "resource": {"group": GROUP, "resource": "inferenceservices"},
        "operation": "CREATE",
        "object": service(0, 2),
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string()
}

/// `count` services, with one quota over all of them, so that a decision which scanned would show.
fn view_with_services(engine: &Engine, count: usize) -> View {
    let mut view = View::for_files(engine.view_spec());
    let quota = json!({
        "metadata": {"namespace": "ops", "name": "all"},
        "spec": {"selector": {}, "gpuCount": count + 1},
    });
    view.insert(GROUP, "GPUQuota", &quota.to_string()).unwrap();
    for index in 0..count {
        let text = service(index, 1).to_string();
        view.insert(GROUP, "InferenceService", &text).unwrap();
    }
    view
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let body = review_body();
    criterion.bench_function("parse", |bencher| {
        bencher.iter(|| Review::parse(black_box(body.as_bytes())).unwrap())
    });

    let engine = Engine::new(Config::parse(Value::Null).unwrap(), "admitd-system");
    let route = engine.everything(Phase::Validate);
    let review = Review::parse(body.as_bytes()).unwrap();
    let answers = Answers::default();
    for count in [100, 10_000, 100_000] {
        let mut view = view_with_services(&engine, count);
        let around = Surroundings {
            view: &view,
            answers: &answers,
            now: jiff::Timestamp::now(),
            caller: Caller::Authenticated,
        };
        let decide = || engine.evaluate(route, &review.request, around).unwrap();
        assert!(decide().reservation.is_some());
        criterion.bench_function(&format!("decide/{count}"), |bencher| bencher.iter(decide));

        let versions = [1, 2].map(|replicas| service(50, replicas).to_string());
        let mut updates = versions.iter().cycle();
        criterion.bench_function(&format!("update/{count}"), |bencher| {
            bencher.iter(|| view.insert(GROUP, "InferenceService", updates.next().unwrap()).unwrap());
        });
    }
}
