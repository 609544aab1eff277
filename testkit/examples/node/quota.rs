//! Real containers under a cap, and what is metered of them.

use std::collections::BTreeMap;

use admitd_testkit::objects::{With, cluster_quota, deployment, gpu_pod, gpu_pod_spec, gpus_of, named, namespace, pod};
use admitd_testkit::{Process, program, run};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cluster::{BUSYBOX, CHART, Cluster, eventually, is_ready, usual_values};

const CAP: u64 = 5;

fn template(app: &str, command: Value) -> Value {
    let mut spec = gpu_pod_spec(1);
    spec["containers"][0]["image"] = BUSYBOX.into();
    spec["containers"][0]["command"] = command;
    json!({"metadata": {"labels": {"app": app}}, "spec": spec})
}

/// A Pod's GPUs, and the seconds at which it was bound and its container started and ended.
struct Run {
    gpus: u64,
    bound: i64,
    started: i64,
    ended: i64,
}

impl Run {
    /// `None` unless it has been bound and has ended.
    fn of(pod: &Value) -> Option<Self> {
        let second = |time: &Value| Some(time.as_str()?.parse::<Timestamp>().ok()?.as_second());
        let conditions = pod["status"]["conditions"].as_array()?;
        let scheduled = conditions
            .iter()
            .find(|condition| condition["type"] == "PodScheduled")?;
        let ran = &pod["status"]["containerStatuses"][0]["state"]["terminated"];
        Some(Self {
            gpus: gpus_of(pod),
            bound: second(&scheduled["lastTransitionTime"])?,
            started: second(&ran["startedAt"])?,
            ended: second(&ran["finishedAt"])?,
        })
    }
}

/// From the last state of each Pod in the output of a watch.
fn runs_in(watched: &str) -> Option<Vec<Run>> {
    let pods = serde_json::Deserializer::from_str(watched).into_iter::<Value>();
    let with_uid = |pod: Value| (pod["metadata"]["uid"].to_string(), pod);
    let last: BTreeMap<String, Value> = pods.map_while(Result::ok).map(with_uid).collect();
    last.values().map(Run::of).collect()
}

fn run_workloads(cluster: &Cluster) {
    let ready = || {
        cluster
            .list(&pod("gpus", ""))
            .iter()
            .filter(|pod| is_ready(pod))
            .count()
    };
    let forever = |app: &str| template(app, Value::Null);
    let web = deployment("gpus", "web", 2).with_spec(json!({"template": forever("web")}));
    let agent = named("apps/v1", "DaemonSet", "gpus", "agent")
        .with_spec(json!({"selector": {"matchLabels": {"app": "agent"}}, "template": forever("agent")}));
    let once = template("batch", json!(["sleep", "5"])).with_spec(json!({"restartPolicy": "Never"}));
    let batch = named("batch/v1", "Job", "gpus", "batch");
    let batch = batch.with_spec(json!({"completions": 3, "parallelism": 2, "template": once}));
    cluster.create_all([&web, &agent]);
    eventually("three Pods", || (ready() == 3).then_some(()));
    cluster.create(&batch).ok();

    // At the cap, this has to wait for the Job.
    cluster.kubectl("rollout restart -n gpus deployment/web");
    cluster
        .create(&gpu_pod("gpus", "extra", 3))
        .denied("limits.gpus of ClusterGPUQuota cap is 5");
    cluster.kubectl("wait -n gpus job/batch --for=condition=Complete --timeout=10m");
    cluster.kubectl("rollout status -n gpus deployment/web --timeout=10m");
    cluster.kubectl("delete -n gpus deployment/web daemonset/agent job/batch");
    eventually("the Pods to go", || {
        cluster.list(&pod("gpus", "")).is_empty().then_some(())
    });
}

/// Two containers that ignore SIGTERM fill the cap, and a tenant deletes their Pods in every way that there is.
fn outstay_deletion(cluster: &Cluster) {
    let stubborn = |name: &str, gpus: u64| {
        let container = json!({
            "name": "main", "image": BUSYBOX, "command": ["sh", "-c", "trap '' TERM; sleep 60"], "resources": {"limits": {"nvidia.com/gpu": gpus}},
        });
        pod("gpus", name).with_spec(json!({"containers": [container], "restartPolicy": "Never"}))
    };
    cluster.kubectl("create rolebinding tenant -n gpus --clusterrole=edit --user=tenant");
    let pods = cluster.create_all([&stubborn("forced", 2), &stubborn("backdated", CAP - 2)]);
    eventually("both to run", || {
        pods.iter()
            .all(|pod| cluster.get(pod).is_some_and(|pod| is_ready(&pod)))
            .then_some(())
    });

    let as_tenant = |line: &str, input: &str| {
        run(
            cluster
                .command(&program("kubectl"))
                .args(["--as=tenant", "-n", "gpus"])
                .args(line.split(' ')),
            input,
        )
    };
    as_tenant("delete pod forced --grace-period=86400 --wait=false", "").ok();
    as_tenant("delete pod backdated --grace-period=100 --wait=false", "").ok();
    let deleted = Timestamp::now();
    eventually("the kubelet to start stopping them", || {
        let events = cluster.list(&named("v1", "Event", "gpus", ""));
        let is_told = |pod: &Value| {
            events
                .iter()
                .any(|event| event["reason"] == "Killing" && event["involvedObject"]["uid"] == pod["metadata"]["uid"])
        };
        pods.iter().all(is_told).then_some(())
    });
    let eviction =
        named("policy/v1", "Eviction", "gpus", "forced").with(json!({"deleteOptions": {"gracePeriodSeconds": 0}}));
    for refused in [
        as_tenant("delete pod forced --force --wait=false", ""),
        as_tenant(
            "create --raw /api/v1/namespaces/gpus/pods/forced/eviction -f -",
            &eviction.to_string(),
        ),
    ] {
        assert!(refused.stderr.contains("first grace period"), "{}", refused.stderr);
    }
    as_tenant("delete pod backdated --grace-period=1 --wait=false", "").ok();

    let is_running = |pod: &Value| cluster.get(pod).is_some_and(|pod| pod["status"]["phase"] == "Running");
    eventually("the containers to end", || {
        let has_room = cluster.dry_run(&gpu_pod("gpus", "next", 1)).is_ok();
        assert!(
            !has_room || !pods.iter().all(is_running),
            "a running container counts for nothing"
        );
        has_room.then_some(())
    });
    let seconds = Timestamp::now().duration_since(deleted).as_secs();
    assert!(seconds > 20, "the room was free after {seconds} s");
    println!("  containers that ignore SIGTERM counted for {seconds} s after their deletion");
    eventually("the Pods to go", || {
        cluster.list(&pod("gpus", "")).is_empty().then_some(())
    });
}

pub fn hold_the_cap_and_meter_it(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    cluster.prepare(&namespace("gpus"));
    let quota = cluster_quota("cap", json!({"namespaces": ["gpus"], "limits": {"gpus": CAP}}));
    cluster.create(&quota).ok();
    cluster.until_denied(&gpu_pod("gpus", "large", 6), "limits.gpus");
    let folder = tempfile::tempdir().unwrap();
    let mut kubectl = cluster.command(&program("kubectl"));
    kubectl.args(["get", "pods", "-n", "gpus", "--watch", "-o", "json"]);
    let watch = Process::spawn(&mut kubectl, &folder.path().join("pods"));
    run_workloads(cluster);
    outstay_deletion(cluster);

    let runs = eventually("the end of each Pod", || runs_in(&watch.log()));
    assert_eq!(runs.len(), 2 + 2 + 1 + 3 + 2);
    let held_at = |second| {
        let running = runs.iter().filter(|run| (run.started..run.ended).contains(&second));
        running.map(|run| run.gpus).sum::<u64>()
    };
    let peak = runs.iter().map(|run| held_at(run.started)).max().unwrap();
    assert!((4..=CAP).contains(&peak), "containers held {peak} GPUs");

    let since = |from: fn(&Run) -> i64| {
        runs.iter()
            .map(|run| run.gpus * run.ended.abs_diff(from(run)))
            .sum::<u64>()
    };
    let expected = since(|run| run.bound);
    let mut metered = 0;
    eventually("the records", || {
        let report = cluster.admitd("usage --from=yesterday -o json").ok();
        let report: Value = serde_json::from_str(&report).unwrap();
        let seconds = (report["total"]["gpuHours"].as_f64().unwrap() * 3600.0).round() as u64;
        if std::mem::replace(&mut metered, seconds) != seconds {
            println!("  metered {seconds} of {expected} GPU-seconds");
        }
        // A Pod ends no later than its deletion, which is by another clock than the node's.
        (seconds.abs_diff(expected) <= runs.len() as u64).then_some(())
    });
    let in_containers = since(|run| run.started);
    println!("  at most {peak} of {CAP} GPUs were held; containers ran for {in_containers} of the GPU-seconds");
}
