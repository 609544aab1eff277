//! A tenant with the `edit` role against the real controllers and scheduler, with GPUs from DRA and from a device plugin.
//! The long version, with every order of events, is the simulation in `webhooks/tests/policies/ledger/tenant.rs`.

use std::collections::BTreeSet;

use admitd_testkit::objects::*;
use admitd_testkit::{Api, ControlPlane, Controllers, STOPPING_MILLISECONDS, in_parallel, path_of, wait_until};
use serde_json::{Value, json};

use super::counting_pods;

const CAP: u64 = 4;
const DRIVER: &str = "gpu.nvidia.com";
const STEPS: usize = 40;

fn dra(kind: &str, namespace: &str, name: &str) -> Value {
    named("resource.k8s.io/v1", kind, namespace, name)
}

fn devices(count: u64) -> Value {
    json!({"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "house-class", "count": count}}]}})
}

fn claiming(name: &str, source: Value) -> Value {
    let spec = json!({"resourceClaims": [json!({"name": "gpu"}).with(source)]});
    pod("team", name)
        .with_spec(spec)
        .annotated(STOPPING_MILLISECONDS, "300")
}

/// The GPUs of the tenant's bound Pods and allocations, both read at one revision.
fn held(plane: &ControlPlane) -> u64 {
    let pods = plane.read("/api/v1/namespaces/team/pods").ok();
    let version = pods["metadata"]["resourceVersion"].as_str().unwrap();
    let claims = plane.read(&format!("/apis/resource.k8s.io/v1/namespaces/team/resourceclaims?resourceVersion={version}&resourceVersionMatch=Exact")).ok();
    let bound = pods["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|pod| pod["spec"]["nodeName"].is_string());
    let results = claims["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|claim| claim["status"]["allocation"]["devices"]["results"].as_array());
    let allocated: BTreeSet<_> = results.flatten().map(|result| result["device"].to_string()).collect();
    bound.map(gpus_of).sum::<u64>() + allocated.len() as u64
}

/// One thing that the role allows, picked by `random`. Many are refused, which is as good an outcome as any.
fn act(tenant: &Api, random: u64) {
    let name = format!("x{}", (random >> 8) % 5);
    let other = format!("x{}", (random >> 16) % 5);
    let claim = dra("ResourceClaim", "team", &name).with_spec(devices(1 + (random >> 24) % 3));
    match random % 10 {
        0 => tenant.create(&gpu_pod("team", &name, 2)),
        1 | 2 => tenant.create(&claiming(&name, json!({"resourceClaimName": other}))),
        3 => tenant.create(&claiming(&name, json!({"resourceClaimTemplateName": "late"}))),
        4 | 5 => tenant.create(
            &tenant
                .get(&pod("team", &other))
                .map_or(claim.clone(), |owner| owned_by(&claim, &owner)),
        ),
        6 => tenant.create(&dra("ResourceClaimTemplate", "team", "late").with_spec(json!({"spec": devices(2)}))),
        7 => tenant.patch(
            &claim,
            json!({"metadata": {"finalizers": null, "ownerReferences": null}}),
        ),
        8 => tenant.delete(&claim),
        _ => tenant.call(
            "DELETE",
            &path_of(&pod("team", &name)),
            "application/json",
            &json!({"gracePeriodSeconds": 1}),
        ),
    };
}

#[test]
fn a_tenant_holds_no_more_devices_than_the_cap_and_blocks_no_sibling() {
    let (plane, _pair) = counting_pods();
    let _controllers = Controllers::start(&plane);
    let selector = json!({"cel": {"expression": format!("device.driver == '{DRIVER}'")}});
    let offered: Vec<_> = (0..32).map(|index| json!({"name": format!("gpu-{index}")})).collect();
    let slice = json!({"driver": DRIVER, "nodeName": "gpu-node", "pool": {"name": "gpu-node", "resourceSliceCount": 1}, "devices": offered});
    plane.create_all([
        &namespace("quiet"),
        &dra("DeviceClass", "", "house-class").with_spec(json!({"selectors": [selector]})),
        &dra("ResourceSlice", "", "gpu-node").with_spec(slice),
        &cluster_quota("unit", json!({"limits": {"gpus": 2 * CAP}})),
        &cluster_quota(
            "team",
            json!({"parent": "unit", "namespaces": ["team"], "limits": {"gpus": CAP}}),
        ),
        &cluster_quota("quiet", json!({"parent": "unit", "namespaces": ["quiet"]})),
    ]);
    plane.kubectl_line("create rolebinding alice -n team --clusterrole=edit --user=alice");
    let tenant = plane.client("alice");
    let claim = |name: &str, count| dra("ResourceClaim", "team", name).with_spec(devices(count));
    tenant.until_denied(&claim("probe", CAP + 1), "exceeded quota");

    // A claim that a Pod owns is not checked at apply, so only its allocation can be refused.
    let users = ["first", "second"].map(|name| {
        let user = tenant.create(&claiming(name, json!({"resourceClaimName": name}))).ok();
        tenant.create(&owned_by(&claim(name, 3), &user)).ok();
        user
    });
    wait_until("the scheduler to be refused", || {
        plane.list(&named("v1", "Event", "team", "")).iter().any(|event| {
            event["message"]
                .as_str()
                .is_some_and(|message| message.contains("exceeded quota"))
        })
    });
    wait_until("one allocation", || held(&plane) == 3);
    for user in &users {
        tenant.delete(user).ok();
    }

    let peaks = in_parallel(3, 3, |seed| {
        let mut random = seed as u64 + 1;
        let step = |_| {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            act(&tenant, random >> 24);
            plane.dry_run(&gpu_pod("quiet", "probe", CAP as u32)).ok();
            held(&plane)
        };
        (0..STEPS).map(step).max().unwrap()
    });
    assert!(peaks.iter().all(|peak| (1..=CAP).contains(peak)), "{peaks:?}");
}
