//! What the benchmarks share.

use serde_json::{Value, json};

use crate::objects::{With, cluster_quota, deployment, gpu_pod, named, namespace, owned_by, quota, service};

/// Whether etcd and the API server are to keep their defaults, as in a cluster. Tests trade
/// durability and memory for time.
pub(crate) fn is_benchmark() -> bool {
    std::env::var_os("ADMITD_TEST_FSYNC").is_some()
}

/// The value below which `share` of `samples` lie.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() - 1) as f64 * share;
    sorted[rank.round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}

/// Starts a Markdown table whose columns are separated by ` | `.
pub fn heading(title: &str, columns: &str) {
    let rule = " --- |".repeat(columns.split(" | ").count());
    println!("\n{title}\n\n| {columns} |\n|{rule}");
}

/// `count` LLMKube services of one GPU, a hundred to a namespace, each of which has a quota with room.
pub fn fleet(count: usize) -> Vec<Value> {
    let namespace = |index: usize| format!("team-{}", index / 100);
    let mut objects = Vec::new();
    for index in (0..count).step_by(100) {
        objects.push(quota(&namespace(index), 128));
    }
    for index in 0..count {
        let uid = format!("{index:08}-6393-11e8-b7cc-42010a800002");
        let service = service(&namespace(index), &format!("service-{index}"), 1);
        objects.push(service.with(json!({"metadata": {"uid": uid, "resourceVersion": "1"}})));
    }
    objects
}

/// `count` Pods of one GPU in `team`, and their owners: a Deployment and a ReplicaSet for each ten.
pub fn running_pods(count: usize) -> Vec<Value> {
    let with_uid = |object: Value, uid: String| object.with(json!({"metadata": {"uid": uid}}));
    let mut objects = Vec::new();
    for first in (0..count).step_by(10) {
        let root = with_uid(deployment("team", &format!("web-{first}"), 10), format!("root-{first}"));
        let link = with_uid(
            owned_by(&root, &root).with(json!({"kind": "ReplicaSet"})),
            format!("link-{first}"),
        );
        for index in first..first + 10 {
            let pod = owned_by(&gpu_pod("team", &format!("pod-{index}"), 1), &link);
            objects.push(with_uid(pod, format!("{index:08}-6393-11e8-b7cc-42010a800002")));
        }
        objects.extend([root, link]);
    }
    objects
}

/// A Node of one of ten pools. Like one that the GPU operator has labelled, it has about 100 labels, of which few are its own.
pub fn gpu_node(index: usize) -> Value {
    let name = format!("node-{index}");
    let mut node = named("v1", "Node", "", &name)
        .labelled("kubernetes.io/hostname", &name)
        .labelled("pool", &format!("pool-{}", index % 10))
        .labelled("product", ["h100", "l4"][index % 2]);
    for feature in 0..97 {
        node["metadata"]["labels"][format!("feature.node.kubernetes.io/cpu-cpuid.F{feature}")] = "true".into();
    }
    node.with(
        json!({"status": {"capacity": {"nvidia.com/gpu": "8"}, "conditions": [{"type": "Ready", "status": "True"}]}}),
    )
}

/// `services` of one GPU, spread over labelled `namespaces`, which `quotas` select in equal parts.
pub fn organisation(quotas: usize, namespaces: usize, services: usize) -> Vec<Value> {
    let mut objects = Vec::new();
    for index in 0..namespaces {
        let unit = format!("unit-{}", index % quotas);
        objects.push(
            namespace(&format!("team-{index}"))
                .labelled("tier", "gpu")
                .labelled("unit", &unit),
        );
    }
    for index in 0..quotas {
        let unit = format!("unit-{index}");
        let spec = json!({"namespaceRef": null, "selector": {"matchLabels": {"tier": "gpu", "unit": unit}}});
        objects.push(quota("admitd-system", 1_000_000).with(json!({"metadata": {"name": unit}, "spec": spec})));
    }
    for index in 0..services {
        objects.push(service(
            &format!("team-{}", index % namespaces),
            &format!("service-{index}"),
            1,
        ));
    }
    objects
}

/// `count` namespaces with an L4 in use, under one ClusterGPUQuota, or under 1,000 in a tree four deep.
pub fn quota_tree(count: usize, is_deep: bool) -> Vec<Value> {
    let limits = json!({"gpus": 1_000_000, "models": {"h100": 1_000_000}});
    let mut objects = Vec::new();
    let mut add = |name: String, spec: Value| objects.push(cluster_quota(&name, spec.with(json!({"limits": limits}))));
    let teams = if is_deep { 900 } else { 1 };
    if is_deep {
        let part_of = |parent: String| json!({"parent": parent, "guaranteed": {"gpus": 1}});
        add("company".into(), json!({}));
        for division in 0..9 {
            add(format!("division-{division}"), part_of("company".into()));
        }
        for unit in 0..90 {
            add(format!("unit-{unit}"), part_of(format!("division-{}", unit % 9)));
        }
        for team in 0..teams {
            let selector = json!({"namespaceSelector": {"matchLabels": {"team": team.to_string()}}});
            add(
                format!("team-{team}"),
                part_of(format!("unit-{}", team % 90)).with(selector),
            );
        }
    } else {
        add("company".into(), json!({"namespaces": ["team-*"]}));
    }
    for index in 0..count {
        let name = format!("team-{index}");
        objects.push(namespace(&name).labelled("team", &(index % teams).to_string()));
        objects.push(service(&name, "small", 1).with_spec(json!({"nodeSelector": {"product": "l4"}})));
    }
    objects
}

/// The build of admitd that a benchmark measures, which `make bench` names.
pub fn program_to_measure() -> &'static str {
    static PATH: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
        std::env::var("ADMITD_BENCH_PROGRAM").expect("ADMITD_BENCH_PROGRAM is not set; run `make bench`")
    });
    &PATH
}
