//! `keda-auth`.

use admitd_testkit::crds;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, secret_value};

#[test]
fn one_set_serves_all_services_that_scale_by_prometheus() {
    let mut rig = Rig::start("keda-auth", json!({}));
    let rbac = "rbac.authorization.k8s.io/v1";
    let kinds = [
        ("v1", "Secret"),
        ("v1", "ServiceAccount"),
        (rbac, "Role"),
        (rbac, "RoleBinding"),
        ("keda.sh/v1alpha1", "TriggerAuthentication"),
    ];
    let set = kinds.map(|(version, kind)| named(version, kind, "team", "inference-prometheus-auth"));
    let until_owned_by = |names: &[&str]| {
        let owners = |object: &Value| {
            let mut all: Vec<_> = object["metadata"]["ownerReferences"]
                .as_array()
                .unwrap()
                .iter()
                .map(|owner| owner["name"].as_str().unwrap().to_owned())
                .collect();
            all.sort();
            all
        };
        set.each_ref()
            .map(|object| rig.until(object, |stored| owners(stored) == names))
    };
    let scaling = |kind| json!({"maxReplicas": 2, "keda": {"triggers": [{"type": kind, "metadata": {}}]}});
    let metric = json!({"type": "External", "external": {"metric": {"backend": "prometheus"}, "target": {"type": "Value", "value": "1"}}});
    let classic = isvc("team", "classic").with_spec(json!({"predictor": {"autoScaling": {"metrics": [metric]}}}));
    let config = named(
        "serving.kserve.io/v1alpha2",
        "LLMInferenceServiceConfig",
        "admitd-system",
        "base",
    )
    .with_spec(json!({"prefill": {"scaling": scaling("prometheus")}}));
    let inheriting = llm_isvc("team", "inheriting").with_spec(json!({"baseRefs": [{"name": "base"}]}));
    let by_cpu = llm_isvc("team", "cpu")
        .with_spec(json!({"baseRefs": [{"name": "base"}], "prefill": {"scaling": scaling("cpu")}}));
    let by_wva = llm_isvc("team", "wva").with_spec(json!({"scaling": {"maxReplicas": 2, "wva": {"keda": {}}}}));
    rig.create_all([&config, &by_cpu, &by_wva, &classic, &inheriting]);
    let [secret, .., trigger] = until_owned_by(&["classic", "inheriting"]);
    assert_eq!(secret["type"], "kubernetes.io/service-account-token");
    assert_eq!(secret["metadata"]["ownerReferences"][0]["controller"], false);
    assert_eq!(
        trigger["spec"]["secretTargetRef"][0],
        json!({"parameter": "bearerToken", "name": "inference-prometheus-auth", "key": "token"})
    );

    rig.patch(&secret, json!({"stringData": {"token": "theirs"}})).ok();
    rig.delete(&classic).ok();
    assert_eq!(secret_value(&until_owned_by(&["inheriting"])[0], "token"), "theirs");
    rig.patch(&config, json!({"spec": {"prefill": null}})).ok();
    for object in set.iter() {
        rig.until_gone(object);
    }

    let crd = crds::named("triggerauthentications.keda.sh");
    rig.restart(|plane| {
        plane.delete(&crd).ok();
        plane.until_gone(&crd);
        plane.create(&classic).ok();
    });
    assert!(set[..4].iter().all(|object| rig.get(object).is_some()));
    rig.install_crd(&crd);
    rig.assert_common_rules(&set[4]);
}
