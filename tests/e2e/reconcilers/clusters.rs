//! `cluster-status` and `cluster-import`.

use admitd_testkit::crds;
use admitd_testkit::objects::*;
use serde_json::{Value, json};

use super::{Rig, keys, secret_value};

pub const DETACHED: &str = "discovery.open-cluster-management.io/previously-auto-imported";

pub fn managed(name: &str) -> Value {
    named("cluster.open-cluster-management.io/v1", "ManagedCluster", "", name)
}

fn rosa(name: &str, credential: &str) -> Value {
    discovered_cluster("team", name, "ROSA")
        .with_spec(json!({"rhocmClusterId": "ocm-id", "credential": {"name": credential}}))
}

#[test]
fn conditions_move_only_when_their_status_does() {
    let mut rig = Rig::start("cluster-status", json!({}));
    let cluster = discovered_cluster("team", "lab", "OCP")
        .with_spec(json!({"status": "Active", "activityTimestamp": "2026-01-02T03:04:05Z"}));
    let of = |stored: &Value, key: &str| {
        stored["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|c| c[key].clone())
            .collect::<Vec<_>>()
    };
    rig.create(&cluster).ok();
    let mut first = rig.until(&cluster, |stored| {
        of(stored, "reason") == ["RecentTelemetry", "NotImported"]
    });
    assert!(of(&first, "message")[0].to_string().contains("2026-01-02T03:04:05Z"));

    const LONG_AGO: &str = "2020-01-01T00:00:00Z";
    for condition in first["status"]["conditions"].as_array_mut().unwrap() {
        condition["lastTransitionTime"] = LONG_AGO.into();
    }
    rig.patch_at(&cluster, "status", json!({"status": first["status"]}))
        .ok();
    rig.patch(&cluster, json!({"spec": {"status": "Stale"}})).ok();
    let stale = rig.until(&cluster, |stored| {
        of(stored, "reason") == ["StaleTelemetry", "NotImported"]
    });
    assert_eq!(of(&stale, "observedGeneration"), vec![json!(2); 2]);
    assert_eq!(of(&stale, "status"), vec![json!("False"); 2]);
    let transitions = of(&stale, "lastTransitionTime");
    assert_ne!(transitions[0], LONG_AGO);
    assert_eq!(transitions[1], LONG_AGO);
    rig.assert_restart_writes_nothing();
}

#[test]
fn a_rosa_cluster_is_imported_noted_as_managed_and_detached_for_good() {
    let mut rig = Rig::start("cluster-import", json!({}));
    let import_secret = |name| named("v1", "Secret", name, "auto-import-secret");
    let one = rosa("one", "token").annotated("keep", "me");
    let two = rosa("two", "account");
    let account = secret(
        "team",
        "account",
        json!({"client_id": "id", "client_secret": "hunter2"}),
    );
    rig.create_all([
        &secret("team", "token", json!({"ocmAPIToken": "hunter2\n"})),
        &account,
        &one,
    ]);
    let stored = rig.until_there(&import_secret("one"));
    let values = keys(&stored)
        .into_iter()
        .map(|key| format!("{key}={}", secret_value(&stored, key)))
        .collect::<Vec<_>>();
    assert_eq!(
        values.join(" "),
        "api_token=hunter2 auth_method=offline-token cluster_id=ocm-id"
    );
    assert_eq!(stored["type"], "auto-import/rosa");
    let cluster = rig.get(&managed("one")).unwrap();
    assert_eq!(
        cluster["metadata"]["labels"],
        json!({"name": "one", "cloud": "auto-detect", "vendor": "auto-detect"})
    );
    assert_eq!(
        cluster["metadata"]["annotations"],
        json!({"admitd.dev/discovered-cluster": "team/one", "open-cluster-management/created-via": "discovery"})
    );
    let created: Vec<_> = rig
        .audit_log()
        .into_iter()
        .filter(|event| event.verb == "create")
        .map(|event| event.resource)
        .collect();
    assert_eq!(
        created[created.iter().position(|resource| resource == "namespaces").unwrap()..],
        ["namespaces", "managedclusters", "klusterletaddonconfigs", "secrets"]
    );
    rig.assert_restart_writes_nothing();

    let crd = crds::named("klusterletaddonconfigs.agent.open-cluster-management.io");
    rig.restart(|plane| {
        plane.delete(&crd).ok();
        plane.until_gone(&crd);
        plane.create(&two).ok();
    });
    assert_eq!(
        keys(&rig.until_there(&import_secret("two"))),
        ["auth_method", "client_id", "client_secret", "cluster_id"]
    );

    // The first joins and has a finalizer; the second does neither, and goes while admitd is down.
    rig.patch(
        &managed("one"),
        json!({"metadata": {"labels": {"clusterID": "one"}, "finalizers": ["example.com/f"]}}),
    )
    .ok();
    rig.until(&one, |stored| {
        stored["spec"]["isManagedCluster"] == true && stored["metadata"]["labels"]["isManagedCluster"] == "true"
    });
    rig.delete(&managed("one")).ok();
    let is_detached = |stored: &Value| {
        stored["spec"]["importAsManagedCluster"] == false && stored["metadata"]["annotations"][DETACHED] == "true"
    };
    assert_eq!(
        rig.until(&one, is_detached)["metadata"]["annotations"],
        json!({"keep": "me", DETACHED: "true"})
    );
    rig.patch(&managed("one"), json!({"metadata": {"finalizers": null}}))
        .ok();
    rig.until(&one, |stored| stored["spec"]["isManagedCluster"] == false);
    rig.restart(|plane| {
        plane.delete(&managed("two")).ok();
    });
    rig.until(&two, is_detached);
    assert_eq!(rig.list(&managed("")), [Value::Null; 0]);

    // A second import is asked for by hand, and outlives its DiscoveredCluster.
    rig.patch(
        &two,
        json!({"metadata": {"annotations": {DETACHED: null}}, "spec": {"importAsManagedCluster": true}}),
    )
    .ok();
    rig.until_there(&managed("two"));
    rig.restart(|plane| {
        plane.delete(&two).ok();
    });
    assert!(rig.get(&managed("two")).is_some());

    rig.create_all([
        &managed("theirs").with_spec(json!({"hubAcceptsClient": true})),
        &namespace("taken"),
    ]);
    for (name, credential, cause) in [
        ("theirs", "token", "ManagedCluster theirs exists"),
        ("taken", "token", "namespace taken exists"),
        ("keyless", "none", "does not exist"),
    ] {
        rig.create(&rosa(name, credential)).ok();
        assert!(rig.until_event("team", "ImportBlocked", name).contains(cause));
        assert_eq!(rig.get(&import_secret(name)), None);
        assert_eq!(rig.get(&managed(name)).is_some(), name == "theirs");
    }
    assert!(!rig.admitd.log().contains("hunter2"));
}

#[test]
fn the_import_secret_returns_only_until_the_hub_has_used_it() {
    let mut rig = Rig::start("cluster-import", json!({}));
    rig.create(&secret("team", "token", json!({"ocmAPIToken": "hunter2"})))
        .ok();
    for (name, condition, status, returns) in [
        ("joined", "ManagedClusterJoined", "True", false),
        ("imported", "ManagedClusterImportSucceeded", "True", false),
        ("failed", "ManagedClusterImportSucceeded", "False", true),
    ] {
        let import_secret = named("v1", "Secret", name, "auto-import-secret");
        let addons = named(
            "agent.open-cluster-management.io/v1",
            "KlusterletAddonConfig",
            name,
            name,
        );
        rig.create(&rosa(name, "token")).ok();
        rig.until_there(&import_secret);
        let condition = json!({
            "type": condition, "status": status, "reason": "Test", "message": "", "lastTransitionTime": "2026-01-02T03:04:05Z",
        });
        rig.restart(|plane| {
            plane
                .patch_at(&managed(name), "status", json!({"status": {"conditions": [condition]}}))
                .ok();
            plane.delete(&import_secret).ok();
            plane.delete(&addons).ok();
        });
        // The same pass makes both.
        rig.until_there(&addons);
        rig.settle_after(0.0);
        assert_eq!(rig.get(&import_secret).is_some(), returns, "{name}");
    }
}

#[test]
fn hosted_control_planes_share_one_placement() {
    let mut rig = Rig::start("cluster-import", json!({"hubNamespace": "default"}));
    let addons = ["cluster-proxy", "managed-serviceaccount", "work-manager"].map(|name| {
        let theirs =
            json!({"installStrategy": {"type": "Manual", "placements": [{"name": "global", "namespace": "other"}]}});
        named(
            "addon.open-cluster-management.io/v1alpha1",
            "ClusterManagementAddOn",
            "",
            name,
        )
        .with_spec(theirs)
    });
    rig.create_all([&addons[0], &addons[1]]);
    for name in ["a", "b"] {
        rig.create(&discovered_cluster("team", name, "MultiClusterEngineHCP"))
            .ok();
    }
    rig.until(&addons[1], |addon| {
        addon["spec"]["installStrategy"]["type"] == "Placements"
    });
    rig.restart(|plane| {
        assert_eq!(plane.get(&managed("a")), None);
        plane.create_all([
            &addons[2],
            &namespace("a").labelled("cluster.open-cluster-management.io/managedCluster", "a"),
        ]);
    });
    let a = rig.until_there(&managed("a"));
    rig.until_there(&managed("b"));
    assert_eq!(
        a["metadata"]["annotations"]["import.open-cluster-management.io/hosting-cluster-name"],
        "team"
    );
    rig.until_there(&named(
        "agent.open-cluster-management.io/v1",
        "KlusterletAddonConfig",
        "a",
        "a",
    ));
    for addon in addons {
        let placements = rig.get(&addon).unwrap()["spec"]["installStrategy"]["placements"].take();
        let names: Vec<_> = placements
            .as_array()
            .unwrap()
            .iter()
            .map(|listed| &listed["name"])
            .collect();
        assert_eq!(names, ["global", "default"]);
        assert_eq!(placements[1]["configs"][0]["name"], "addon-ns-config");
    }
    assert!(
        rig.get(&named(
            "cluster.open-cluster-management.io/v1beta1",
            "Placement",
            "default",
            "default"
        ))
        .is_some()
    );
    assert!(rig.list(&named("v1", "Secret", "a", "")).is_empty());
    assert!(rig.get(&namespace("b")).is_none());
}
