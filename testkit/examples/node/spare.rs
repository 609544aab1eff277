//! Real containers that borrow GPUs, and do not want to give them back.

use admitd_testkit::objects::{With, cluster_quota, gpu_pod, job, namespace, pod, preemptible};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, usual_values};

const MAX_GRACE_SECONDS: i64 = 10;

/// A Job whose containers ignore SIGTERM, and ask for a day to stop.
fn stubborn(team: &str, name: &str, pods: u32, gpus: u32) -> Value {
    let container = json!({
        "name": "main", "image": BUSYBOX, "command": ["sh", "-c", "trap '' TERM; sleep 3600"], "resources": {"limits": {"nvidia.com/gpu": gpus}},
    });
    job(team, name, pods)
        .with_spec(json!({"template": {"spec": {"containers": [container], "terminationGracePeriodSeconds": 86400}}}))
}

pub fn lend_and_take_back(cluster: &Cluster) {
    let preemption = json!({"config": {"reconcilers": {"gpu-preemption": {"maxGraceSeconds": MAX_GRACE_SECONDS}}}});
    cluster.deploy(CHART, &usual_values().with(preemption));
    cluster
        .create(&cluster_quota("pool", json!({"limits": {"gpus": 16}})))
        .ok();
    for (team, guaranteed) in [("owner", 8), ("guest", 0)] {
        cluster.prepare(&namespace(team));
        let spec = json!({"parent": "pool", "namespaces": [team], "guaranteed": {"gpus": guaranteed}});
        cluster.create(&cluster_quota(team, spec)).ok();
    }
    cluster.until_denied(&gpu_pod("guest", "large", 9), "guaranteed to others");
    eventually("the settings to be in force", || {
        let probe = cluster.dry_run(&preemptible(&gpu_pod("guest", "probe", 1))).ok();
        (probe["spec"]["terminationGracePeriodSeconds"] == MAX_GRACE_SECONDS).then_some(())
    });
    let until_ready = |job: &Value| {
        eventually("a Job's Pods", || {
            cluster
                .get(job)
                .filter(|job| job["status"]["ready"] == job["spec"]["parallelism"])
        })
    };
    let jobs = ["a", "b", "c", "d"].map(|name| cluster.create(&preemptible(&stubborn("guest", name, 2, 2))).ok());
    jobs.iter().for_each(|job| drop(until_ready(job)));
    let before = cluster.list(&pod("guest", ""));

    let applied = Timestamp::now();
    let own =
        stubborn("owner", "own", 1, 8).with_spec(json!({"template": {"spec": {"terminationGracePeriodSeconds": 1}}}));
    until_ready(&cluster.create(&own).ok());
    let seconds = Timestamp::now().duration_since(applied).as_secs();
    assert!(
        seconds >= MAX_GRACE_SECONDS,
        "the owner's Pod ran after {seconds} s, beside containers that had not stopped"
    );
    let after = cluster.list(&pod("guest", ""));
    let mut stopped: Vec<&Value> = before
        .iter()
        .filter(|old| after.iter().all(|new| new["metadata"]["uid"] != old["metadata"]["uid"]))
        .map(|pod| &pod["metadata"]["labels"]["job-name"])
        .collect();
    assert_eq!(stopped.len(), 4);
    stopped.dedup();
    assert_eq!(stopped.len(), 2, "{stopped:?}");
    println!(
        "  the owner's Pod ran after {seconds} s, and the Jobs {} and {} stopped",
        stopped[0], stopped[1]
    );

    cluster.kubectl("delete job -n owner own");
    for job in &jobs {
        let resumed = until_ready(job);
        assert_eq!(resumed["status"]["failed"], Value::Null, "{resumed}");
    }
    cluster.kubectl("delete jobs -n guest --all");
    eventually("the Pods to go", || {
        cluster.list(&pod("guest", "")).is_empty().then_some(())
    });
    cluster.kubectl("delete clustergpuquotas owner guest pool");
}
