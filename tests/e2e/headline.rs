//! The five headline policies, through kubectl.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{Output, run};
use serde_json::{Value, json};

use crate::{admitd, assert_has, guarded, write};

#[test]
fn kubectl_apply_is_denied_or_patched_and_each_denial_is_counted() {
    let (plane, mut admitd) = guarded(json!({"policies": {"ray-tls": {"image": "busybox"}}}));
    let apply = |object: &Value| plane.kubectl(&["apply", "-f", "-"], object.to_string());
    let denied = |object: Value, policy: &str, words: &str| {
        assert_has(&apply(&object).stderr, &["(Forbidden)", &format!("[{policy}] {words}")]);
        assert_eq!(plane.get(&object), None);
        assert_eq!(admitd.metric("admitd_denials_total", &[("policy", policy)]), 1.0);
        assert_has(
            &admitd.log(),
            &[&format!(r#"policy="{policy}""#), r#"denied user="admin""#],
        );
    };
    apply(&isvc("team", &"a".repeat(53))).ok();
    denied(
        isvc("team", &"a".repeat(54)),
        "isvc-name",
        "metadata.name: the name has 54 characters, and 53 is the limit",
    );
    denied(
        isvc("kube-system", "chat"),
        "protected-namespaces",
        r#"metadata.namespace: namespace "kube-system""#,
    );
    denied(
        discovered_cluster("team", "lab", "OCP"),
        "cluster-import",
        r#"spec.type: a cluster of type "OCP""#,
    );
    apply(&quota("team", 8)).ok();
    apply(&service("team", "first", 6)).ok();
    denied(
        service("team", "chat", 3),
        "gpu-quota",
        "spec: exceeded quota: chat needs 3 GPUs, and 2 are free (gpuCount of GPUQuota team/quota is 8; 6 are used)",
    );

    apply(&ray_pod("team", "head")).ok();
    let spec = &plane.get(&ray_pod("team", "head")).unwrap()["spec"];
    assert_eq!(spec["initContainers"][0]["name"], "ray-tls-generator");
    assert_eq!(spec["initContainers"][0]["image"], "busybox");
    assert_eq!(spec["volumes"][0], json!({"name": "ray-tls", "emptyDir": {}}));
    assert_eq!(spec["volumes"][1]["secret"]["secretName"], "ray-tls");
    assert_eq!(
        spec["containers"][0]["volumeMounts"],
        json!([{"name": "ray-tls", "mountPath": "/etc/ray/tls"}])
    );
    assert_eq!(admitd.metric("admitd_patches_total", &[("policy", "ray-tls")]), 1.0);

    // With admitd stopped, only guarded objects are held up.
    let held = plane
        .create(&isvc("team", "held").with(json!({"metadata": {"finalizers": ["example.com/f"]}})))
        .ok();
    admitd.stop();
    plane.create(&pod("team", "ordinary")).ok();
    plane
        .patch(&pod("team", "ordinary"), json!({"metadata": {"labels": {"a": "b"}}}))
        .ok();
    for object in [isvc("team", "chat"), ray_pod("team", "worker")] {
        assert_has(plane.create(&object).message(), &["failed calling webhook"]);
    }
    plane.delete(&held).ok();
    plane.patch(&held, json!({"metadata": {"finalizers": null}})).ok();
    assert_eq!(plane.get(&held), None);
}

/// Runs the init container of `pod` with `root` as its file system. Each `sleep` runs `on_sleep` instead.
pub fn run_init_container(pod: &Value, root: &Path, ip: &str, on_sleep: &str) -> Output {
    let command = &pod["spec"]["initContainers"][0]["command"];
    let script = command[2]
        .as_str()
        .unwrap()
        .replace("/etc/", &format!("{}/etc/", root.display()));
    for folder in ["etc/ray/tls", "etc/ray-secret"] {
        fs::create_dir_all(root.join(folder)).unwrap();
    }
    let script = format!("umask 077; slept=0; sleep() {{ slept=$((slept + $1)); {on_sleep}; }}\n{script}");
    run(
        Command::new(command[0].as_str().unwrap())
            .args([command[1].as_str().unwrap(), &script])
            .env("POD_IP", ip)
            .current_dir(root),
        "",
    )
}

#[test]
fn the_injected_script_copies_the_files_once_they_appear_and_gives_up_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    let config = write(&folder, "config.yaml", "policies: {ray-tls: {image: sh}}");
    let patched = admitd(
        &["check", "--config", &config, "-o", "yaml", "-"],
        ray_pod("team", "head").to_string(),
    )
    .ok();
    let pod = &crate::yaml_documents(&patched)[0];
    let root = folder.path();

    let late = "case $slept in 2) echo CA > etc/ray-secret/ca.crt;; 4) echo KEY > etc/ray-secret/fd00--1;; esac";
    assert_eq!(run_init_container(pod, root, "fd00::1", late).ok(), "");
    for (name, content) in [("ca.crt", "CA\n"), ("tls.pem", "KEY\n")] {
        let path = root.join("etc/ray/tls").join(name);
        assert_eq!(fs::read_to_string(&path).unwrap().as_str(), content);
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o644);
    }

    let never = run_init_container(pod, root, "10.0.0.9", "echo $slept");
    assert_eq!(never.code, Some(1));
    assert_eq!(never.stdout.lines().last(), Some("500"));
    assert_has(&never.stderr, &["gave up waiting for", "/etc/ray-secret/10.0.0.9"]);

    let broken = run_init_container(
        pod,
        root,
        "10.0.0.8",
        "rm -r etc/ray/tls; echo KEY > etc/ray-secret/10.0.0.8",
    );
    assert_eq!(broken.code, Some(1));
    assert_has(&broken.stderr, &["cannot copy", "10.0.0.8"]);
}
