//! One report over several clusters.

use admitd_testkit::objects::*;
use admitd_testkit::{ControlPlane, free_port};
use serde_json::{Value, json};

use super::metering::{ALL_DAYS, config, run_pod, until_seconds, with_a_node};
use crate::{admitd, assert_has, json, launch};

/// A kubeconfig with a context for each of the clusters, which is reached at the given port.
fn kubeconfig(clusters: &[(&str, &ControlPlane, u16)]) -> tempfile::NamedTempFile {
    let mut config = json!({"apiVersion": "v1", "kind": "Config", "clusters": [], "contexts": []});
    for (name, plane, port) in clusters {
        let own = json(&std::fs::read_to_string(plane.kubeconfig_via("admin", *port)).unwrap());
        config["users"] = own["users"].clone();
        let mut add = |list: &str, entry: Value| config[list].as_array_mut().unwrap().push(entry);
        add(
            "clusters",
            json!({"name": name, "cluster": own["clusters"][0]["cluster"]}),
        );
        add(
            "contexts",
            json!({"name": name, "context": {"cluster": name, "user": "test"}}),
        );
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

#[test]
fn two_clusters_with_the_same_namespace_add_up_and_one_that_is_down_is_an_error() {
    let [eu, us] = [(1, json!("eu-west")), (2, Value::Null)].map(|(gpus, name)| {
        // The usual ones are copies of one cluster, with one uid.
        let plane = with_a_node(ControlPlane::fresh());
        plane
            .create(&cluster_quota(
                "unit",
                json!({"namespaces": ["team"], "limits": {"gpus": gpus}}),
            ))
            .ok();
        let end = ago(0);
        run_pod(
            &plane,
            gpu_pod("team", "train", gpus),
            end - jiff::SignedDuration::from_hours(1),
            Some(end),
        );
        let named = json!({"reconcilers": {"gpu-usage": {"cluster": name}}});
        let mut server = launch().config(config(1).with(named)).start_behind(&plane);
        until_seconds(&plane, "train", gpus as i64 * 3600);
        server.stop();
        plane
    });
    let file = kubeconfig(&[
        ("eu", &eu, eu.port),
        ("us", &us, us.port),
        ("again", &us, us.port),
        ("down", &us, free_port()),
    ]);
    let run = |command: &str, arguments: &str| {
        let line = format!("{command} --kubeconfig {} {arguments} -o json", file.path().display());
        admitd(&line.split_whitespace().collect::<Vec<_>>(), "")
    };
    let usage = |arguments: &str| run("usage", &format!("{} {arguments}", ALL_DAYS.join(" ")));

    let both = json(&usage("--context eu --context us --context again --by cluster").ok());
    assert_eq!(both["total"], json!({"gpuHours": 3.0, "cost": 9.0}));
    let uid = &us.get(&namespace("kube-system")).unwrap()["metadata"]["uid"];
    for (cluster, hours) in [(&json!("eu-west"), 1.0), (uid, 2.0)] {
        let row = json!({"cluster": cluster, "gpuHours": hours, "cost": 3.0 * hours});
        assert!(both["rows"].as_array().unwrap().contains(&row), "{both}");
    }

    let exports = [&eu, &us].map(|plane| {
        std::fs::write(plane.path("usage.json"), plane.kubectl_line("get gpuusages -o json")).unwrap();
        format!("--state {}", plane.path("usage.json").display())
    });
    assert_eq!(json(&usage(&exports.join(" ")).ok())["total"], both["total"]);
    assert_eq!(
        json(&usage(&format!("--context eu {}", exports.join(" "))).ok())["total"],
        both["total"]
    );

    let quotas = json(&run("quota", "--context eu --context us").ok());
    for (index, (name, limit)) in [("eu", 1), ("us", 2)].into_iter().enumerate() {
        let cluster = &quotas["clusters"][index];
        assert_eq!(
            (&cluster["cluster"], &cluster["clusterQuotas"][0]["limits"]["gpus"]),
            (&json!(name), &json!(limit))
        );
    }
    for refused in [
        usage("--context eu --context down"),
        run("quota", "--context eu --context down"),
    ] {
        assert_eq!((refused.code, refused.stdout.as_str()), (Some(2), ""));
        assert_has(&refused.stderr, &["cannot read the cluster down"]);
    }
}
