//! From the install to the removal.

use admitd_testkit::objects::{With, config_map, deployment, gpu_pod, isvc, named, namespace, pod, quota};
use admitd_testkit::path_of;
use serde_json::{Value, json};

use crate::cluster::{CHART, Cluster, eventually, from_environment, usual_values, values};
use crate::ray;
use crate::writes::{Promise, during, misnamed, until_guarded};

fn tls_secret(cluster: &Cluster) -> Value {
    let secret = cluster.get(&named("v1", "Secret", "admitd-system", "admitd-tls"));
    secret.unwrap()["data"].clone()
}

pub fn upgrade_and_roll_back(cluster: &Cluster) {
    let released = from_environment("ADMITD_TEST_RELEASED_CHART");
    cluster.deploy(&released.to_string_lossy(), &values("released"));
    until_guarded(cluster);
    let secret = tls_secret(cluster);
    let stored_quota = || cluster.get(&quota("writes", 0)).unwrap()["metadata"]["uid"].clone();
    let uid = stored_quota();
    let head = ray::start_before_upgrade(cluster);
    during(cluster, "upgrade", Promise::NoWrongAdmission, || {
        let line = format!("upgrade admitd {CHART} --reuse-values --set=image.tag=test --wait --timeout=10m");
        cluster.helm(&line, &Value::Null).ok();
        cluster.until_rolled_out();
        until_guarded(cluster);
    });
    ray::check_after_upgrade(cluster, &head);
    cluster.until_there(&named(
        "admitd.dev/v1alpha1",
        "AppliedGPUQuota",
        "writes",
        "writes.quota",
    ));
    during(cluster, "rollback", Promise::NoWrongAdmission, || {
        cluster
            .helm("rollback admitd 1 --wait --timeout=10m", &Value::Null)
            .ok();
        cluster.until_rolled_out();
        // The released version cannot read the ledger of this one.
        let ledger = path_of(&config_map("admitd-system", "admitd-ledger", json!({})));
        cluster.call("DELETE", &ledger, "application/json", &json!({}));
        until_guarded(cluster);
    });
    assert_eq!((tls_secret(cluster), stored_quota()), (secret, uid));
    uninstall_and_clean_up(cluster);
}

pub fn install_reconfigure_and_evict(cluster: &Cluster) {
    during(cluster, "install", Promise::NoFailure, || {
        cluster.deploy(CHART, &values("test"));
        until_guarded(cluster);
    });
    during(cluster, "config change", Promise::RightVerdicts, || {
        cluster.deploy(CHART, &usual_values())
    });
    during(cluster, "eviction", Promise::RightVerdicts, || {
        let lease = cluster.get(&named("coordination.k8s.io/v1", "Lease", "admitd-system", "admitd"));
        let holder = lease.unwrap()["spec"]["holderIdentity"].to_string();
        let mut names: Vec<Value> = cluster
            .replicas()
            .iter()
            .map(|pod| pod["metadata"]["name"].clone())
            .collect();
        names.sort_by_key(|name| !holder.contains(name.as_str().unwrap()));
        let evict = |name: &Value| {
            let name = name.as_str().unwrap();
            let path = format!("{}/eviction", path_of(&named("v1", "Pod", "admitd-system", name)));
            let eviction = named("policy/v1", "Eviction", "admitd-system", name);
            cluster.call("POST", &path, "application/json", &eviction)
        };
        eventually("the leader's eviction", || evict(&names[0]).is_ok().then_some(()));
        let second = evict(&names[1]);
        assert!(second.message().contains("disruption budget"), "{second:?}");
        cluster.until_rolled_out();
    });
}

pub fn refuse_a_broken_config(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    until_guarded(cluster);
    let rule = json!({"id": "broken", "match": {"resources": ["configmaps"]}, "cel": "object.data ==", "message": "m"});
    let broken = usual_values().with(json!({"config": {"rules": [rule]}}));
    during(cluster, "broken config", Promise::RightVerdicts, || {
        let failed = cluster.helm(
            &format!("upgrade admitd {CHART} --values=- --wait --timeout=20s"),
            &broken,
        );
        assert_eq!(failed.code, Some(1), "{failed:?}");
        let has_exited =
            |pod: &Value| pod["status"]["containerStatuses"][0]["lastState"]["terminated"]["exitCode"] == 2;
        eventually("a replica that refuses it", || {
            cluster.replicas().into_iter().find(has_exited)
        });
        cluster.deploy(CHART, &usual_values());
    });
    cluster.dry_run(&isvc("writes", "fine")).ok();
}

pub fn uninstall(cluster: &Cluster) {
    cluster.deploy(CHART, &usual_values());
    until_guarded(cluster);
    cluster.prepare(&namespace("waiting"));
    cluster.create(&quota("waiting", 1)).ok();
    cluster.until_denied(&gpu_pod("waiting", "large", 2), "exceeded quota");
    let web =
        deployment("waiting", "web", 1).with_spec(json!({"template": {"spec": {"nodeSelector": {"no-such": "node"}}}}));
    cluster.create(&web).ok();
    cluster.kubectl("rollout restart -n waiting deployment/web");
    let gated = || {
        cluster
            .list(&pod("waiting", ""))
            .iter()
            .filter(|pod| pod["spec"]["schedulingGates"].is_array())
            .count()
    };
    eventually("a Pod that waits", || (gated() == 1).then_some(()));

    uninstall_and_clean_up(cluster);
    assert_eq!(gated(), 0);
}

fn uninstall_and_clean_up(cluster: &Cluster) {
    cluster.helm("uninstall admitd", &Value::Null).ok();
    let removed = cluster.admitd("cleanup --namespace=admitd-system").ok();
    assert!(removed.contains("removed Secret admitd-system/admitd-tls"), "{removed}");
    eventually("the replicas to go", || cluster.replicas().is_empty().then_some(()));
    assert_eq!(
        cluster.get(&config_map("admitd-system", "admitd-ledger", json!({}))),
        None
    );
    assert_eq!(cluster.get(&named("v1", "Secret", "admitd-system", "admitd-tls")), None);
    cluster.dry_run(&misnamed()).ok();
    assert!(cluster.get(&quota("writes", 0)).is_some());
}
