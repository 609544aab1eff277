//! `ray-tls`. OpenSSL, which Ray's gRPC derives from, is the judge of the certificates.

use std::path::Path;
use std::process::Command;

use admitd_certs::{Authority, Certificate, KeyPair, Subject};
use admitd_testkit::objects::*;
use admitd_testkit::{Output, Process, free_port, in_parallel, program, run};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Rig, keys, secret_value};
use crate::headline::run_init_container;

fn tls_secret() -> Value {
    named("v1", "Secret", "team", "ray-tls")
}

fn ca_secret(rig: &Rig, name: &str) -> Value {
    let uid = rig.get(&namespace(name)).unwrap()["metadata"]["uid"].take();
    let name = format!("ray-ca.{name}.{}", uid.as_str().unwrap());
    rig.until_there(&named("v1", "Secret", "admitd-system", &name))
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
    let ca = ca_secret(&rig, "team");
    assert_eq!(keys(&first), ["ca.crt"]);
    assert_eq!(secret_value(&first, "ca.crt"), secret_value(&ca, "tls.crt"));
    assert_eq!(ca["type"], "kubernetes.io/tls");
    assert_eq!(ca["metadata"]["ownerReferences"][0]["kind"], "Namespace");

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
    assert_eq!(ca_secret(&rig, "team"), ca);
}

#[test]
fn one_namespace_does_not_trust_the_certificates_of_another() {
    let mut rig = Rig::start("ray-tls", json!({}));
    let [own, other] = ["team", "default"].map(|namespace| {
        run_with_ip(&rig, &ray_pod(namespace, "p"), "10.0.0.1");
        rig.until(&named("v1", "Secret", namespace, "ray-tls"), |secret| {
            keys(secret).len() == 2
        })
    });
    assert_verifies(&own, "10.0.0.1", "10.0.0.1");
    let folder = tempfile::tempdir().unwrap();
    crate::write(&folder, "ca.crt", secret_value(&own, "ca.crt"));
    let refused = openssl(
        folder.path(),
        "verify -CAfile ca.crt",
        &secret_value(&other, "10.0.0.1"),
    );
    crate::assert_has(&refused.stderr, &["verification failed"]);
    rig.assert_common_rules(&tls_secret());
}

#[test]
fn a_namespace_leaves_open_data_hubs_ca_as_its_pods_turn_over() {
    let mut rig = Rig::start("ray-tls", json!({}));
    let folder = tempfile::tempdir().unwrap();
    let request = "req -x509 -newkey rsa:2048 -nodes -keyout key -days 1460 -subj /CN=old -addext keyUsage=keyCertSign";
    let certificate = openssl(folder.path(), request, "").ok();
    // Open Data Hub's key is PKCS#1 under the label of PKCS#8.
    let key = openssl(folder.path(), "rsa -in key -traditional", "")
        .ok()
        .replace("RSA ", "");
    let data = json!({"tls.crt": certificate, "tls.key": key});
    let subject = Subject {
        common_name: "10.0.0.1",
        organization: "odh",
        lifetime: SignedDuration::from_hours(365 * 24),
    };
    let shared_ca = Authority::open(&KeyPair { certificate, key }).unwrap();
    let leaf = shared_ca
        .issue(subject, &["10.0.0.1".into()], Timestamp::now())
        .unwrap();
    let first_entry = leaf.certificate + &leaf.key;
    let labels = json!({
        "opendatahub.io/managed": "true", "app.kubernetes.io/managed-by": "odh-model-controller",
        "app.kubernetes.io/name": "self-signed-ray-cert", "app.kubernetes.io/component": "odh-model-serving",
        "app.kubernetes.io/part-of": "kserve",
    });
    let theirs = secret(
        "team",
        "ray-tls",
        json!({"ca.crt": data["tls.crt"], "10.0.0.1": first_entry}),
    );
    let first = ray_pod("team", "first");
    rig.restart(|plane| {
        let theirs = theirs.with(json!({"metadata": {"labels": labels}}));
        plane.create_all([
            &namespace("opendatahub"),
            &secret("opendatahub", "ray-ca-tls", data.clone()),
            &theirs,
            &first,
        ]);
        plane
            .patch_at(&first, "status", json!({"status": {"podIP": "10.0.0.1"}}))
            .ok();
    });
    let own_ca = secret_value(&ca_secret(&rig, "team"), "tls.crt");
    let start = |name: &str, ip: &str| {
        run_with_ip(&rig, &ray_pod("team", name), ip);
        rig.until(&tls_secret(), |secret| secret["data"][ip].is_string())
    };

    // The first Pod trusts only the shared CA.
    let both = start("second", "10.0.0.2");
    assert_eq!(secret_value(&both, "10.0.0.1"), first_entry);
    assert_eq!(
        secret_value(&both, "ca.crt"),
        own_ca.clone() + &shared_ca.certificate().pem()
    );
    let issued = Certificate::first_in(&secret_value(&both, "10.0.0.2")).unwrap();
    assert!(issued.is_signed_by(shared_ca.certificate()));
    rig.until_event("team", "EarlierCertificateAuthority", "first");

    rig.delete(&first).ok();
    start("third", "10.0.0.3");
    rig.delete(&ray_pod("team", "second")).ok();
    let moved = rig.until(&tls_secret(), |secret| secret_value(secret, "ca.crt") == own_ca);
    assert_verifies(&moved, "10.0.0.3", "10.0.0.3");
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
