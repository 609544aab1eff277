//! The model, and the part of it, that each way of asking for a GPU is billed as.

use serde_json::{Value, json};

use super::assert_seconds;
use super::rig::{Records, Replica, asking, claim, finished, pod, using, with};

/// The models and the GPUs that a Pod with `limits` is billed for on `node`.
fn billed(node: &Value, limits: Value) -> String {
    let node = with(json!({"is": "node own"}), node.clone());
    let pod = with(asking(pod("p", 0, 0), limits), json!({"spec": {"nodeName": "own"}}));
    let mut records = Records::default();
    Replica::new(&records, &[node], &[pod], 0).flush(&mut records, 1);
    let line = |(key, gpus): (String, f64)| format!("{gpus} {}", key.split(' ').nth(1).unwrap());
    records.seconds().into_iter().map(line).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_share_or_a_slice_is_its_part_of_the_card_unless_it_has_a_price_of_its_own() {
    let h100 = json!({"labels": {"product": "h100"}});
    for (limits, expected) in [
        (
            json!({"nvidia.com/gpu": 2, "nvidia.com/gpumem-percentage": 29}),
            "0.58 h100",
        ),
        (json!({"nvidia.com/gpumem": 8192}), "0.1 h100"),
        (json!({"nvidia.com/gpumem": 999_999}), "1 h100"),
        (json!({"nvidia.com/gpumem": 1, "nvidia.com/gpucores": 100}), "1 h100"),
        (
            json!({"volcano.sh/vgpu-number": 1, "volcano.sh/vgpu-memory-percentage": 50}),
            "0.5 h100",
        ),
        (json!({"nvidia.com/mig-3g.40gb": 1}), "0.5 h100"),
        (json!({"nvidia.com/mig-1g.10gb": 2}), "2 slice"),
    ] {
        assert_eq!(billed(&h100, limits.clone()), expected, "{limits}");
    }
}

#[test]
fn a_node_that_divides_its_cards_or_does_not_decides_what_a_request_gets() {
    let gpu = || json!({"nvidia.com/gpu": 1});
    let h100 = |labels: Value| with(json!({"labels": {"product": "h100"}}), json!({"labels": labels}));
    let time_sliced = h100(json!({"nvidia.com/gpu.product": "NVIDIA-H100-SHARED", "nvidia.com/gpu.replicas": "4"}));
    assert_eq!(billed(&time_sliced, gpu()), "0.25 h100");
    assert_eq!(billed(&time_sliced, json!({"nvidia.com/gpu.shared": 2})), "0.5 h100");
    let sliced = h100(json!({"nvidia.com/gpu.product": "NVIDIA-H100-MIG-2g.20gb", "nvidia.com/gpu.memory": "20096"}));
    assert_eq!(billed(&sliced, gpu()), "0.25 h100");
    let on_gke =
        |key: &str, value: &str| h100(json!({"cloud.google.com/gke-accelerator": "nvidia-h100-80gb", key: value}));
    assert_eq!(
        billed(&on_gke("cloud.google.com/gke-max-shared-clients-per-gpu", "2"), gpu()),
        "0.5 h100"
    );
    assert_eq!(
        billed(&on_gke("cloud.google.com/gke-gpu-partition-size", "3g.40gb"), gpu()),
        "0.5 h100"
    );
    let shared_slices = on_gke("nvidia.com/mig-3g.40gb.replicas", "4");
    assert_eq!(
        billed(&shared_slices, json!({"nvidia.com/mig-3g.40gb": 1})),
        "0.125 h100"
    );
    assert_eq!(
        billed(&shared_slices, json!({"nvidia.com/mig-1c.3g.40gb": 3})),
        "0.5 h100"
    );

    let tiny_share = json!({"nvidia.com/gpu": 1, "nvidia.com/gpumem-percentage": 1});
    for (offered, expected) in [(8, "1 h100"), (80, "0.01 h100")] {
        let status = json!({"status": {"capacity": {"nvidia.com/gpu": offered}}});
        let node = with(h100(json!({"nvidia.com/gpu.count": "8"})), status);
        assert_eq!(billed(&node, tiny_share.clone()), expected);
    }
}

#[test]
fn without_a_model_the_nodes_product_is_recorded() {
    let h200 = json!({"labels": {"nvidia.com/gpu.product": "NVIDIA-H200", "nvidia.com/gpu.memory": "143771"}});
    let without_size = json!({"labels": {"cloud.google.com/gke-accelerator": "nvidia-l4"}});
    let amd = json!({"labels": {"amd.com/gpu.product-name": "AMD_Instinct_MI300X"}});
    for (node, limits, expected) in [
        (&h200, json!({"nvidia.com/gpu": 2}), "2 NVIDIA-H200"),
        // Two of 71 GB fit into its 141.
        (&h200, json!({"nvidia.com/mig-3g.71gb": 2}), "1 NVIDIA-H200"),
        (&h200, json!({"amd.com/gpu": 1}), "1 unknown"),
        (&amd, json!({"amd.com/gpu": 1}), "1 AMD_Instinct_MI300X"),
        (&without_size, json!({"nvidia.com/gpumem": 4096}), "1 nvidia-l4-part"),
        (&json!({}), json!({"nvidia.com/gpu": 1}), "1 unknown"),
    ] {
        assert_eq!(billed(node, limits.clone()), expected, "{limits}");
    }
}

#[test]
fn a_shared_claim_is_split_among_the_pods_that_run_and_no_pod_makes_it_cheaper() {
    let twice = json!({"spec": {"resourceClaims": [{"resourceClaimName": "one"}, {"resourceClaimName": "one"}]}});
    let nowhere = json!({"spec": {"nodeName": "nowhere"}});
    let pods = [
        with(using(pod("a", 0, 0), "one"), twice),
        with(using(pod("b", 0, 20), "one"), nowhere),
    ];
    let mut records = Records::default();
    let mut leader = Replica::new(&records, &[claim("one")], &pods, 20);
    leader.flush(&mut records, 60);
    assert_seconds(
        &records,
        json!({"pods/a h100 2026-12-31": 40, "pods/b h100 2026-12-31": 20}),
    );

    // The end is heard of late, so the other Pod has had the claim to itself since.
    leader.put(&finished(pods[1].clone(), 50), 70);
    leader.flush(&mut records, 70);
    assert_seconds(
        &records,
        json!({"pods/a h100 2026-12-31": 55, "pods/b h100 2026-12-31": 15}),
    );
}

#[test]
fn a_claim_is_billed_however_many_others_a_pod_names_first() {
    let names = (0..20).map(|index| format!("empty-{index}")).chain(["real".into()]);
    let claims: Value = names.map(|name| json!({"resourceClaimName": name})).collect();
    let pod = with(
        pod("train", 0, 0),
        json!({"spec": {"containers": [], "resourceClaims": claims}}),
    );
    let reserved = json!({"status": {"reservedFor": [{"resource": "pods", "name": "train", "uid": "train"}]}});
    let mut records = Records::default();
    Replica::new(&records, &[with(claim("real"), reserved)], &[pod], 0).flush(&mut records, 10);
    assert_seconds(&records, json!({"pods/train h100 2026-12-31": 10}));
}

#[test]
fn the_label_earns_its_discount_only_under_a_quota_that_would_preempt() {
    let quota = |mode| json!({"is": "cluster-quota pool", "spec": {"namespaces": ["team"], "mode": mode}});
    let own = json!({"is": "quota own", "spec": {"namespaceRef": "team", "gpuCount": 9}});
    for (quota, is_discounted) in [(quota("enforce"), true), (quota("warn"), false), (own, false)] {
        let state = [json!({"is": "namespace /team"}), quota];
        let borrower = with(pod("p", 1, 0), json!({"labels": {"admitd.dev/preemptible": "true"}}));
        let mut records = Records::default();
        Replica::new(&records, &state, &[borrower], 0).flush(&mut records, 60);
        assert_eq!(
            records.all()[0].groups[0].workloads[0].preemptible,
            is_discounted,
            "{}",
            state[1]
        );
    }
}
