//! End to end through a real API server, beside what Kubernetes has built in.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use admitd_testkit::measure::{fleet, heading, median, percentile, quota_tree};
use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, ControlPlane, Launch, Pair, in_parallel, wait_until};
use serde_json::{Value, json};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

fn launch() -> Launch {
    Launch::new(env!("CARGO_BIN_EXE_admitd"))
}

fn new_namespace(plane: &ControlPlane) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("bench-{}", COUNT.fetch_add(1, Ordering::Relaxed));
    plane.create(&namespace(&name)).ok();
    name
}

/// The milliseconds of each of a thousand creates, one after the other.
fn creates(plane: &ControlPlane) -> Vec<f64> {
    const WARM_UP: usize = 200;
    let team = new_namespace(plane);
    let mut millis = Vec::new();
    for index in 0..WARM_UP + 1000 {
        let object = isvc(&team, &format!("s{index}"));
        let started = Instant::now();
        plane.create(&object).ok();
        millis.push(started.elapsed().as_secs_f64() * 1e3);
    }
    millis.split_off(WARM_UP)
}

fn latency() {
    let plane = ControlPlane::start();
    let bare = creates(&plane);

    let rule = json!({"apiGroups": ["serving.kserve.io"], "apiVersions": ["*"], "resources": ["inferenceservices"], "operations": ["CREATE"]});
    let expression = "size(object.metadata.name) <= 53 && object.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')";
    let policy = named(ADMISSION, "ValidatingAdmissionPolicy", "", "name")
        .with_spec(json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression}]}));
    let binding = named(ADMISSION, "ValidatingAdmissionPolicyBinding", "", "name")
        .with_spec(json!({"policyName": "name", "validationActions": ["Deny"]}));
    plane.create_all([&policy, &binding]);
    wait_until("the policy to apply", || {
        let reply = plane.dry_run(&isvc("team", "7b"));
        reply.message().contains("ValidatingAdmissionPolicy")
    });
    let built_in = creates(&plane);
    plane.delete(&binding).ok();

    let _admitd = launch().start_behind(&plane);
    plane.until_denied(&isvc("team", "7b"), "[isvc-name]");
    let ours = creates(&plane);
    heading(
        "A create through the API server",
        "name rule | p50 ms | added ms | p99 ms",
    );
    for (title, samples) in [
        ("none", &bare),
        ("ValidatingAdmissionPolicy", &built_in),
        ("admitd, all policies on", &ours),
    ] {
        let p50 = median(samples);
        let added = p50 - median(&bare);
        let p99 = percentile(samples, 0.99);
        println!("| {title} | {p50:.2} | {added:.2} | {p99:.2} |");
    }
}

/// The milliseconds of 200 admitted creates from 32 clients.
fn burst(contender: &Contender, object: fn(&str, &str, u32) -> Value) -> f64 {
    let Contender { plane, impose, .. } = contender;
    let team = new_namespace(plane);
    impose(plane, &team);
    let started = Instant::now();
    in_parallel(200, 32, |index| {
        plane.create(&object(&team, &format!("s{index}"), 1)).ok();
    });
    started.elapsed().as_secs_f64() * 1e3
}

fn impose_nothing(_: &ControlPlane, _: &str) {}

fn impose_resource_quota(plane: &ControlPlane, team: &str) {
    let limit =
        |count: &str| json!({"count/inferenceservices.inference.llmkube.dev": count, "requests.nvidia.com/gpu": count});
    let quota = named("v1", "ResourceQuota", team, "quota").with_spec(json!({"hard": limit("200")}));
    plane.create(&quota).ok();
    // There is no controller to do this.
    let status = json!({"status": {"hard": limit("200"), "used": limit("0")}});
    plane.patch_at(&quota, "status", status).ok();
    plane.until_admitted(&service(team, "probe", 1));
}

fn impose_gpu_quota(plane: &ControlPlane, team: &str) {
    plane.create(&quota(team, 200)).ok();
    plane.until(&quota(team, 200), |quota| quota["status"].is_object());
}

fn impose_gpu_quota_with_model(plane: &ControlPlane, team: &str) {
    plane.create(&model(team, "model", 1)).ok();
    impose_gpu_quota(plane, team);
}

struct Contender<'a> {
    title: &'static str,
    plane: &'a ControlPlane,
    impose: fn(&ControlPlane, &str),
}

impl<'a> Contender<'a> {
    fn new(title: &'static str, plane: &'a ControlPlane, impose: fn(&ControlPlane, &str)) -> Self {
        Self { title, plane, impose }
    }
}

/// The first of `contenders` is ResourceQuota.
fn compare_bursts(title: &str, contenders: &[Contender], object: fn(&str, &str, u32) -> Value) {
    const WARM_UP: usize = 3;
    let mut millis = vec![Vec::new(); contenders.len()];
    // They take turns, since the speed of a shared machine drifts.
    for _ in 0..WARM_UP + 15 {
        for (contender, millis) in contenders.iter().zip(&mut millis) {
            millis.push(burst(contender, object));
        }
    }

    heading(title, "quota | ms | ÷ ResourceQuota");
    let built_in = median(&millis[0][WARM_UP..]);
    for (Contender { title, .. }, millis) in contenders.iter().zip(&millis) {
        let millis = median(&millis[WARM_UP..]);
        println!("| {title} | {millis:.0} | {:.2} |", millis / built_in);
    }
}

fn service_burst() {
    let [plain, with_one, with_two] = [(); 3].map(|()| ControlPlane::start());
    let _one = launch().start_behind(&with_one);
    let _two = Pair::start(&with_two, launch());
    let contenders = [
        Contender::new("ResourceQuota", &plain, impose_resource_quota),
        Contender::new("none", &plain, impose_nothing),
        Contender::new("admitd, one replica", &with_one, impose_gpu_quota),
        Contender::new("admitd, two replicas", &with_two, impose_gpu_quota),
        Contender::new(
            "admitd, two replicas, the Model exists",
            &with_two,
            impose_gpu_quota_with_model,
        ),
    ];
    compare_bursts("200 admitted services from 32 clients", &contenders, service);
}

fn pod_burst() {
    let [plain, with_one, with_two] = [(); 3].map(|()| ControlPlane::start());
    let launch = launch().config(counting_everything());
    let _one = launch.start_behind(&with_one);
    let _two = Pair::start(&with_two, launch);
    let contenders = [
        Contender::new("ResourceQuota", &plain, impose_resource_quota),
        Contender::new("none", &plain, impose_nothing),
        Contender::new("admitd, one replica", &with_one, impose_gpu_quota),
        Contender::new("admitd, two replicas", &with_two, impose_gpu_quota),
    ];
    compare_bursts("200 admitted GPU Pods from 32 clients", &contenders, gpu_pod);
}

/// It begins while most statuses and AppliedGPUQuotas are still to be written, which is the worst case.
fn writes_after_a_change() {
    const SECONDS: u64 = 20;
    let plane = ControlPlane::start();
    let objects = quota_tree(5000, true);
    for is_service in [false, true] {
        let stage: Vec<_> = objects
            .iter()
            .filter(|object| (object["kind"] == "InferenceService") == is_service)
            .collect();
        in_parallel(stage.len(), 16, |index| plane.create(stage[index]).ok());
    }
    let admitd = launch().config(with_two_models()).start_behind(&plane);
    let writes = || admitd.metric("admitd_reconcile_writes_total", &[("reconciler", "gpu-quota-status")]);
    wait_until("the first writes", || writes() > 100.0);

    let started = Instant::now();
    let before = writes();
    plane.create(&deployment("team-4999", "web", 3)).ok();
    plane.until(&applied_quota("team-4999", "company"), |applied| {
        applied["status"]["usedHere"]["gpus"] == 4
    });
    let shown = started.elapsed().as_secs_f64();
    std::thread::sleep(Duration::from_secs(SECONDS));
    let rate = (writes() - before) / started.elapsed().as_secs_f64();
    heading(
        "After one change under 1,000 quotas and 5,000 namespaces",
        "s until its namespace shows it | writes a second | MiB",
    );
    println!("| {shown:.1} | {rate:.1} | {:.0} |", admitd.memory("VmRSS"));
}

fn memory_with_pods() {
    let plane = ControlPlane::start();
    plane.create(&namespace("admitd-system")).ok();
    let launch = launch()
        .config(counting_everything())
        .kubeconfig(&plane.kubeconfig("admitd"));
    heading(
        "Counting every kind, by watch",
        "Pods without GPUs | start-up s | MiB | peak MiB",
    );
    let measure = |title: &str, admitd: &Admitd, startup: String| {
        println!(
            "| {title} | {startup} | {:.1} | {:.1} |",
            admitd.memory("VmRSS"),
            admitd.memory("VmHWM")
        );
    };
    let start = |title: &str| {
        let started = Instant::now();
        let admitd = launch.start();
        measure(title, &admitd, format!("{:.2}", started.elapsed().as_secs_f64()));
        admitd
    };
    let watching = start("none");
    let owner = |kind: &str| deployment("team", "web", 1).with(json!({"kind": kind, "metadata": {"uid": "1"}}));
    in_parallel(20_000, 16, |index| {
        let name = format!("web-{index}");
        let pod = pod("team", &name);
        let pod = match index % 2 {
            0 => owned_by(&pod, &owner("ReplicaSet")),
            _ => owned_by(&pod, &owner("StatefulSet")).labelled("statefulset.kubernetes.io/pod-name", &name),
        };
        plane.create(&pod).ok();
    });
    measure("20,000, created while it watches", &watching, String::new());
    drop(watching);
    start("20,000, listed at its start");
}

fn memory_by_watch() {
    let plane = ControlPlane::start();
    let objects = fleet(10_000);
    for index in 0..100 {
        plane.create(&namespace(&format!("team-{index}"))).ok();
    }
    in_parallel(objects.len(), 16, |index| {
        let object = objects[index].with(json!({"metadata": {"uid": null, "resourceVersion": null}}));
        plane.create(&object).ok();
    });
    let started = Instant::now();
    let admitd = launch().start_behind(&plane);
    let startup = started.elapsed().as_secs_f64();
    plane.until(&quota("team-99", 0), |quota| quota["status"]["usedGPUCount"] == 100);
    heading("With 10,000 services in view, by watch", "start-up s | MiB | peak MiB");
    println!(
        "| {startup:.2} | {:.0} | {:.0} |",
        admitd.memory("VmRSS"),
        admitd.memory("VmHWM")
    );
}

fn main() {
    let wanted: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    let parts: [(&str, fn()); 6] = [
        ("latency", latency),
        ("burst", service_burst),
        ("pod-burst", pod_burst),
        ("publish", writes_after_a_change),
        ("watch", memory_by_watch),
        ("pod-watch", memory_with_pods),
    ];
    for (name, run) in parts {
        if wanted.is_empty() || wanted.iter().any(|part| part == name) {
            run();
        }
    }
}
