//! `ray-tls`. OpenSSL, which Ray's gRPC derives from, is the judge of the certificates.

use std::path::Path;
use std::process::Command;

use admitd_certs::{Authority, Certificate, Subject};
use admitd_testkit::objects::*;
use admitd_testkit::{Output, Process, free_port, in_parallel, program, run};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Rig, keys, secret_value};
use crate::headline::run_init_container;

fn tls_secret() -> Value {
    named("v1", "Secret", "team", "ray-tls")
}

fn ca_secret() -> Value {
    named("v1", "Secret", "admitd-system", "ray-ca-tls")
}

fn run_with_ip(rig: &Rig, pod: &Value, ip: &str) -> Value {
    rig.create(pod).ok();
    rig.patch_at(pod, "status", json!({"status": {"podIP": ip}})).ok()
}

fn openssl(folder: &Path, arguments: &str, input: &str) -> Output {
    run(
        Command::new(program("openssl"))
            .args(arguments.split(' '))
            .current_dir(folder),
        input,
    )
}

#[track_caller]
fn assert_verifies(secret: &Value, key: &str, ip: &str) {
    let folder = tempfile::tempdir().unwrap();
    crate::write(&folder, "ca.crt", secret_value(secret, "ca.crt"));
    let entry = secret_value(secret, key);
    openssl(
        folder.path(),
        &format!("verify -x509_strict -CAfile ca.crt -purpose sslclient -verify_ip {ip}"),
        &entry,
    )
    .ok();
    assert_eq!(
        Certificate::first_in(&entry).unwrap().names,
        [ip, "127.0.0.1", "*.team.svc.cluster.local", "localhost"]
    );
}

#[test]
fn pods_are_patched_get_certificates_and_shake_hands() {
    let mut rig = Rig::guarded("ray-tls");
    let multi_node =
        runtime("team", "multi").with_spec(json!({"workerSpec": {"containers": [{"name": "worker-container"}]}}));
    rig.create(&multi_node).ok();
    let first = rig.until_there(&tls_secret());
    let ca = rig.until_there(&ca_secret());
    assert_eq!(keys(&first), ["ca.crt"]);
    assert_eq!(secret_value(&first, "ca.crt"), secret_value(&ca, "tls.crt"));
    assert_eq!(ca["type"], "kubernetes.io/tls");
    assert_eq!(ca["metadata"]["labels"]["app.kubernetes.io/name"], "self-signed-cert");

    let off = json!({"containers": [{"name": "kserve-container", "image": "vllm", "env": [{"name": "RAY_USE_TLS", "value": "0"}]}]});
    run_with_ip(&rig, &ray_pod("team", "off").with_spec(off), "10.0.9.9");
    let ip = |index| {
        if index == 0 {
            "fd00::1".into()
        } else {
            format!("10.0.0.{index}")
        }
    };
    let pods = in_parallel(20, 20, |index| {
        run_with_ip(&rig, &ray_pod("team", &format!("p{index}")), &ip(index))
    });
    let full = rig.until(&tls_secret(), |secret| keys(secret).len() == 21);
    for index in 0..20 {
        assert_verifies(&full, &ip(index).replace(':', "-"), &ip(index));
    }

    // Each Pod's own script takes its files from the mounted Secret.
    let [head, worker] = [0, 1].map(|index| {
        let root = tempfile::tempdir().unwrap();
        for key in keys(&full) {
            crate::write(&root, &format!("etc/ray-secret/{key}"), secret_value(&full, key));
        }
        run_init_container(&pods[index], root.path(), &ip(index), ":").ok();
        root
    });
    let port = free_port();
    let files = "-cert etc/ray/tls/tls.pem -CAfile etc/ray/tls/ca.crt -verify_return_error";
    let mut serve = Command::new(program("openssl"));
    serve
        .args(format!("s_server -accept 127.0.0.1:{port} -www -Verify 1 {files}").split(' '))
        .current_dir(&head);
    let mut server = Process::spawn(&mut serve, &head.path().join("log"));
    server.wait_until("OpenSSL", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let page = openssl(
        worker.path(),
        &format!("s_client -connect 127.0.0.1:{port} -quiet -verify_ip fd00::1 {files}"),
        "GET / HTTP/1.0\r\n\r\n",
    )
    .ok();
    crate::assert_has(&page, &["Client certificate", "IP Address:10.0.0.1,"]);

    rig.delete(&pods[1]).ok();
    rig.patch_at(&pods[2], "status", json!({"status": {"phase": "Failed"}}))
        .ok();
    let rest = full.with(json!({"data": {"10.0.0.1": null, "10.0.0.2": null}}));
    rig.until(&tls_secret(), |secret| secret["data"] == rest["data"]);
    rig.assert_restart_writes_nothing();

    let ca_key = secret_value(&ca, "tls.key");
    let mut shown = rig.admitd.log() + &rig.read("/api/v1/events").ok().to_string();
    for key in keys(&full) {
        shown += &secret_value(&full, key);
    }
    assert!(!shown.contains(ca_key.lines().nth(1).unwrap()));

    rig.kubectl_line("delete pods -n team --all --wait=false");
    rig.until(&tls_secret(), |secret| keys(secret) == ["ca.crt"]);
    rig.delete(&multi_node).ok();
    rig.until_gone(&tls_secret());
    assert_eq!(rig.get(&ca_secret()), Some(ca));
}

#[test]
fn an_adopted_ca_is_kept_while_it_lasts_and_a_foreign_one_for_good() {
    let mut rig = Rig::start("ray-tls", json!({}));
    let labels = json!({
        "opendatahub.io/managed": "true", "app.kubernetes.io/managed-by": "odh-model-controller", "app.kubernetes.io/name": "self-signed-cert",
        "app.kubernetes.io/component": "odh-model-serving", "app.kubernetes.io/part-of": "kserve",
    });
    let holding = |certificate: &str, key: &str| {
        ca_secret().with(json!({"type": "kubernetes.io/tls", "stringData": {"tls.crt": certificate, "tls.key": key}}))
    };
    // Open Data Hub's key is PKCS#1 under the label of PKCS#8.
    let folder = tempfile::tempdir().unwrap();
    let rsa = openssl(
        folder.path(),
        "req -x509 -newkey rsa:2048 -nodes -keyout key -days 1460 -subj /CN=old -addext keyUsage=keyCertSign",
        "",
    )
    .ok();
    let mislabelled = openssl(folder.path(), "rsa -in key -traditional", "")
        .ok()
        .replace("RSA ", "");
    rig.create(&holding(&rsa, &mislabelled).with(json!({"metadata": {"labels": labels}})))
        .ok();
    run_with_ip(&rig, &ray_pod("team", "p"), "10.0.0.1");
    let first = rig.until(&tls_secret(), |secret| keys(secret).len() == 2);
    assert_verifies(&first, "10.0.0.1", "10.0.0.1");
    let adopted = rig.until(&ca_secret(), |ca| {
        ca["metadata"]["labels"]["admitd.dev/reconciler"] == "ray-tls"
    });
    assert_eq!(secret_value(&first, "ca.crt"), rsa);
    assert_eq!(secret_value(&adopted, "tls.crt"), rsa);
    assert_eq!(secret_value(&adopted, "tls.key"), mislabelled);

    let aging = Authority::generate(
        Subject {
            common_name: "aging",
            organization: "o",
            lifetime: SignedDuration::from_hours(365 * 24),
        },
        Timestamp::now(),
    )
    .unwrap();
    let swap_for = |ca: Value| {
        move |plane: &admitd_testkit::ControlPlane| {
            plane.delete(&ca).ok();
            plane.create(&ca).ok();
        }
    };
    rig.restart(swap_for(
        holding(&aging.certificate, &aging.key).with(json!({"metadata": {"labels": labels}})),
    ));
    let renewed = rig.until(&ca_secret(), |ca| secret_value(ca, "tls.crt") != aging.certificate);
    let new_ca = secret_value(&renewed, "tls.crt");
    let reissued = rig.until(&tls_secret(), |secret| secret_value(secret, "ca.crt") == new_ca);
    assert_verifies(&reissued, "10.0.0.1", "10.0.0.1");
    assert!(rig.until_event("team", "CertificateReplaced", "p").contains("restart"));

    rig.restart(swap_for(holding(&aging.certificate, &aging.key)));
    rig.until(&tls_secret(), |secret| {
        secret_value(secret, "ca.crt") == aging.certificate
    });
    rig.assert_common_rules(&tls_secret());
    assert_eq!(
        secret_value(&rig.get(&ca_secret()).unwrap(), "tls.crt"),
        aging.certificate
    );
}

#[test]
fn a_pod_that_waits_for_its_certificate_is_changed_until_it_has_it() {
    let (plane, _admitd) = crate::guarded(json!({"policies": {"ray-tls": {"image": "busybox"}}}));
    let pod = plane.create(&ray_pod("team", "head")).ok();
    let container =
        json!({"name": "ray-tls-generator", "image": "busybox", "imageID": "", "ready": false, "restartCount": 0});
    let status = json!({"podIP": "10.0.0.7", "initContainerStatuses": [container]});
    plane.patch_at(&pod, "status", json!({"status": status})).ok();
    let tries = |pod: &Value| {
        let value = pod["metadata"]["annotations"]["admitd.dev/ray-tls-refresh"].as_str();
        value.map_or(0, |value| value[..1].parse::<u8>().unwrap())
    };
    plane.until(&pod, |pod| tries(pod) >= 2);
    let writes: Vec<String> = plane.writes().into_iter().map(|event| event.uri).collect();
    let first = |part: &str| writes.iter().position(|uri| uri.contains(part)).unwrap();
    assert!(first("/namespaces/team/secrets") < first("/pods/head"), "{writes:?}");
}
