//! What users' CEL costs: many admission policies offline, and a slow rule beside other reviews.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use admitd_testkit::Launch;
use admitd_testkit::measure::heading;
use admitd_testkit::objects::{With, config_map, deployment, isvc, named};
use serde_json::{Value, json};

use crate::load::{Figures, ROUNDS, ask, realistic, send};
use crate::program_to_measure;
use crate::scale::{seconds, write_manifests};

const POLICIES: usize = 30;
/// Each is about the container `c`, and holds.
const TESTS: [&str; 5] = [
    "!c.?securityContext.?privileged.orValue(false)",
    "c.image.matches('^[a-z0-9./:-]+$') && !c.image.endsWith(':latest')",
    "quantity(c.resources.limits['nvidia.com/gpu']).isLessThan(quantity('9'))",
    "!has(c.env) || c.env.all(e, !e.name.lowerAscii().contains('password'))",
    "c.imagePullPolicy in ['Always', 'IfNotPresent'] && c.?ports.orValue([]).all(p, !has(p.hostPort))",
];

fn policy_and_binding(index: usize) -> [Value; 2] {
    const VERSION: &str = "admissionregistration.k8s.io/v1";
    let name = format!("policy-{index}");
    let rule =
        json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]});
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule]},
        "variables": [{"name": "spec", "expression": "object.kind == 'Pod' ? object.spec : object.spec.template.spec"}],
        "validations": [{"expression": format!("variables.spec.containers.all(c, {})", TESTS[index % TESTS.len()])}],
    });
    [
        named(VERSION, "ValidatingAdmissionPolicy", "", &name).with_spec(policy),
        named(VERSION, "ValidatingAdmissionPolicyBinding", "", &name)
            .with_spec(json!({"policyName": name, "validationActions": ["Deny"]})),
    ]
}

pub fn admission_policies() {
    heading("Offline, under 30 ValidatingAdmissionPolicies", "Deployments | check s");
    for count in [10_000, 50_000] {
        let mut objects: Vec<Value> = (0..POLICIES).flat_map(policy_and_binding).collect();
        objects
            .extend((0..count).map(|index| deployment(&format!("team-{}", index % 100), &format!("web-{index}"), 1)));
        let folder = tempfile::tempdir().unwrap();
        write_manifests(folder.path(), &objects);
        println!("| {count} | {:.2} |", seconds(&["check"], folder.path(), objects.len()));
    }
}

pub fn slow_rule() {
    /// Far more than one round has time for.
    const MOST_SLOW_REVIEWS: usize = 10_000;
    let cel = "lists.range(1000).all(a, lists.range(1000).all(b, a + b >= 0))";
    let rule = json!({"id": "slow", "match": {"resources": ["configmaps"]}, "cel": cel});
    let admitd = Launch::new(program_to_measure())
        .state(&[])
        .config(json!({"rules": [rule]}))
        .start();
    let url = format!("https://127.0.0.1:{}/validate", admitd.port);
    let slow = realistic(&config_map("team", "slow", json!({})));
    let other = realistic(&isvc("other", "chat"));
    let [mut quiet, mut disturbed] = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        quiet.push(send(&admitd, &url, &other, 100_000));
        let is_done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                for _ in (0..MOST_SLOW_REVIEWS).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                    assert!(ask(&url, &slow).unwrap().to_string().contains("its loops took over"));
                }
            });
            disturbed.push(send(&admitd, &url, &other, 100_000));
            is_done.store(true, Ordering::Relaxed);
        });
    }
    heading(
        "The name rule, beside a rule that uses its whole budget",
        "that rule | p50 µs | p99 µs | p99 ÷ quiet",
    );
    let [quiet, disturbed] = [quiet, disturbed].map(|runs| Figures::typical(&runs));
    for (title, Figures { p50, p99, .. }) in [("quiet", quiet), ("always running", disturbed)] {
        println!("| {title} | {p50:.0} | {p99:.0} | {:.2} |", p99 / quiet.p99);
    }
}
