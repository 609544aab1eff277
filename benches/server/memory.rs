//! Resident memory during and after reviews that are costly to hold.

use admitd_testkit::measure::heading;
use admitd_testkit::objects::{With, quota, ray_pod, review, service};
use admitd_testkit::{Admitd, Launch, in_parallel, wait_until};
use serde_json::{Value, json};

use crate::program_to_measure;

const CLIENTS: usize = 8;

pub fn run() {
    heading(
        "Resident memory under heavy reviews, in MiB",
        "Reviews | Idle | Peak | Afterwards",
    );
    measure("Patched Pods of 60,000 variables", send_patched);
    measure("Bodies of 1.9 to 30 MB", send_large);
}

fn measure(name: &str, send: fn(&Admitd)) {
    let config = json!({"policies": {"ray-tls": {"image": "example/ray-tls"}}});
    let launch = Launch::new(program_to_measure())
        .state(&[quota("team", 8)])
        .config(config);
    let server = launch.start();
    let idle = server.memory("VmRSS");
    send(&server);
    let peak = server.memory("VmHWM");
    let afterwards = server.memory("VmRSS");
    println!("| {name} | {idle:.0} | {peak:.0} | {afterwards:.0} |");
}

fn send_patched(server: &Admitd) {
    let mut pod = ray_pod("team", "p");
    let env = pod["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    env.extend(vec![json!({"name": "A"}); 60_000]);
    send_from_each_client(server, "/mutate", &pod);
}

fn send_large(server: &Admitd) {
    for size in [30_000_000, 1_900_000, 12_000_000, 3_000_000] {
        let object = service("team", "s", 1).with_spec(json!({"extraArgs": ["x".repeat(size)]}));
        send_from_each_client(server, "/validate", &object);
    }
}

fn send_from_each_client(server: &Admitd, path: &str, object: &Value) {
    let body = review(object, None).to_string();
    let path = format!("{path}?timeout=30s");
    in_parallel(CLIENTS, CLIENTS, |_| {
        wait_until("an answer", || server.post(&path, &body).0 == 200);
    });
}
