//! `cluster-discovery`, against a mock of the OpenShift Cluster Manager.

use admitd_testkit::objects::*;
use admitd_testkit::{Admitd, Call, ControlPlane, Launch, Mock, wait_until};
use serde_json::{Value, json};

use super::clusters::{DETACHED, managed};
use super::{Rig, assert_controlled_by};

#[derive(Default)]
pub struct Ocm {
    pub items: Vec<Value>,
    fault: Option<Fault>,
}

/// An answer in the place of the right one.
#[derive(Clone)]
struct Fault {
    /// The end of the path, and the page, of the requests that get it.
    at: &'static str,
    status: u16,
    body: String,
}

fn fault(at: &'static str, status: u16, body: &str) -> Fault {
    Fault {
        at,
        status,
        body: body.into(),
    }
}

pub fn ocm(state: &mut Ocm, call: &Call) -> (u16, String) {
    let path_and_page = format!("{}{}", call.path, call.parameter("page"));
    if let Some(fault) = &state.fault
        && path_and_page.ends_with(fault.at)
    {
        return (fault.status, fault.body.clone());
    }
    let is_known = match call.parameter("grant_type").as_str() {
        "refresh_token" => {
            call.parameter("client_id") == "cloud-services" && call.parameter("refresh_token") == "hunter2 &"
        }
        "client_credentials" => call.parameter("client_secret") == "hunter2",
        _ => false,
    };
    if is_known && call.path == "/base/auth/realms/redhat-external/protocol/openid-connect/token" {
        return (200, json!({"access_token": "hunter2-access"}).to_string());
    }
    if call.header("authorization") != "Bearer hunter2-access" {
        return (401, json!({"error": "invalid_grant"}).to_string());
    }
    let body = match call.path.as_str() {
        "/base/api/accounts_mgmt/v1/subscriptions" => {
            json!({"items": state.items.chunks(1000).nth(call.parameter("page").parse::<usize>().unwrap() - 1)})
        }
        "/base/api/clusters_mgmt/v1/clusters/ocm-0" => json!({"api": {"url": "https://looked.up"}}),
        _ => return (404, "{}".into()),
    };
    (200, body.to_string())
}

pub fn subscription(index: usize, plan: &str) -> Value {
    json!({
        "external_cluster_id": format!("id-{index}"), "cluster_id": format!("ocm-{index}"), "plan": {"id": plan}, "status": "Active",
        "console_url": format!("https://console-openshift-console.apps.c{index}.example.com:443"), "metrics": [{"openshift_version": "4.15.2"}],
        "created_at": "2026-01-02T04:04:05.678+01:00", "last_telemetry_date": jiff::Timestamp::now(), "region_id": "eu", "usage": null,
    })
}

pub fn config(mock: &Mock<Ocm>) -> Value {
    named(
        "discovery.open-cluster-management.io/v1",
        "DiscoveryConfig",
        "team",
        "discovery",
    )
    .annotated("ocmBaseURL", &format!("{}/base/", mock.url))
    .with_spec(json!({"credential": "login"}))
}

pub fn login() -> Value {
    secret("team", "login", json!({"ocmAPIToken": "hunter2 &\n"}))
}

fn cluster(index: usize) -> Value {
    named(
        "discovery.open-cluster-management.io/v1",
        "DiscoveredCluster",
        "team",
        &format!("id-{index}"),
    )
}

fn start(items: Vec<Value>, others: &[&str]) -> (Rig, Mock<Ocm>) {
    let mock = Mock::start(Ocm { items, fault: None }, ocm);
    let reconcilers: Value = others
        .iter()
        .chain(&["cluster-discovery"])
        .map(|id| (*id, json!({"enabled": true})))
        .collect();
    let settings = json!({"policies": {"discovery-config": {"allowedBaseUrls": [format!("{}/base", mock.url)]}}, "reconcilers": reconcilers});
    let rig = Rig::with(
        "cluster-discovery",
        ControlPlane::start(),
        crate::launch().config(settings).registering(),
    );
    Admitd::await_calls(&[&rig.admitd], &rig);
    (rig, mock)
}

fn without_policies(mock: &Mock<Ocm>) -> Launch {
    crate::launch().config(json!({
        "defaultMode": "off",
        "policies": {"discovery-config": {"allowedBaseUrls": [format!("{}/base", mock.url)]}},
        "reconcilers": {"cluster-discovery": {"enabled": true}},
    }))
}

/// Touching the config polls at once.
fn poll(rig: &Rig, mock: &Mock<Ocm>) {
    let before = mock.calls("token").len();
    rig.after(|| {
        rig.patch(&config(mock), json!({}).annotated("poke", &before.to_string()))
            .ok();
    });
    wait_until("a poll", || mock.calls("token").len() > before);
    rig.settle_after(0.0);
}

#[track_caller]
fn assert_no_token_shows(rig: &Rig) {
    let shown =
        rig.admitd.log() + &rig.read("/api/v1/events").ok().to_string() + &json!(rig.list(&cluster(0))).to_string();
    assert!(!shown.contains("hunter2"));
}

#[test]
fn from_a_config_to_an_import_and_its_end() {
    let skipped = [
        json!({"status": "Archived"}),
        json!({"metrics": []}),
        json!({"external_cluster_id": "No Name"}),
        json!({"region_id": "us"}),
    ];
    let skipped = skipped.into_iter().map(|patch| subscription(9, "OCP").with(patch));
    let items = [
        subscription(0, "MOA"),
        subscription(1, "ROSA"),
        subscription(0, "OCP"),
        subscription(2, "OCP"),
    ];
    let (mut rig, mock) = start(
        items.into_iter().chain(skipped).collect(),
        &["cluster-import", "cluster-status"],
    );
    let [secret, stored] = rig.create_all([
        &login(),
        &config(&mock).with_spec(json!({"filters": {"lastActive": 7, "regions": ["eu"]}})),
    ]);
    let [first, second, _] = [0, 1, 2].map(|index| rig.until(&cluster(index), |stored| stored["status"].is_object()));
    assert_controlled_by(&first, &stored);
    let expected = json!({
        "name": "id-0", "ocpClusterId": "id-0", "rhocmClusterId": "ocm-0", "displayName": "c0-example-com", "type": "ROSA", "apiUrl": "https://looked.up",
        "console": "https://console-openshift-console.apps.c0.example.com:443", "openshiftVersion": "4.15.2", "creationTimestamp": "2026-01-02T03:04:05Z",
        "region": "eu", "status": "Active", "isManagedCluster": false,
        "credential": {"apiVersion": "v1", "kind": "Secret", "namespace": "team", "name": "login", "uid": secret["metadata"]["uid"]},
    });
    assert_eq!(
        first["spec"].with(json!({"activityTimestamp": null, "importAsManagedCluster": null})),
        expected
    );
    assert_eq!(second["spec"]["apiUrl"], "https://api.c1.example.com:6443");
    assert_eq!(rig.list(&cluster(0)).len(), 3);
    let searches: Vec<_> = mock.calls("subscriptions")[0]
        .query
        .iter()
        .filter(|(key, _)| key == "search")
        .map(|(_, search)| search[..10].to_owned())
        .collect();
    assert_eq!(searches.join("|"), "status NOT|external_c|updated_at");
    assert_eq!(mock.calls("token").len(), 1);
    assert_eq!(rig.admitd.metric("discovery_config_total", &[]), 1.0);
    rig.assert_restart_writes_nothing();

    let flag = json!({"spec": {"importAsManagedCluster": true}}).labelled("theirs", "x");
    rig.patch(&cluster(2), flag.clone())
        .denied("[cluster-import] spec.type");
    rig.patch(&cluster(0), flag).ok();
    rig.until_there(&named("v1", "Secret", "c0-example-com", "auto-import-secret"));
    mock.with(|state| state.items = vec![state.items[0].with(json!({"display_name": "renamed", "status": "Stale"}))]);
    poll(&rig, &mock);
    let changed = rig.until(&cluster(0), |stored| stored["spec"]["status"] == "Stale");
    assert_eq!(changed["spec"]["displayName"], "c0-example-com");
    assert_eq!(changed["spec"]["importAsManagedCluster"], true);
    assert_eq!(changed["metadata"]["labels"]["theirs"], "x");
    assert_eq!(rig.list(&cluster(0)).len(), 1);

    rig.patch(&managed("c0-example-com"), json!({}).labelled("clusterID", "id-0"))
        .ok();
    rig.until(&cluster(0), |stored| stored["spec"]["isManagedCluster"] == true);
    rig.delete(&managed("c0-example-com")).ok();
    rig.until(&cluster(0), |stored| {
        stored["metadata"]["annotations"][DETACHED] == "true" && stored["spec"]["displayName"] == "renamed"
    });
    poll(&rig, &mock);
    assert_eq!(rig.list(&managed("")).len(), 0);
    assert_eq!(rig.admitd.metric("admitd_denials_total", &[]), 1.0);
    assert_no_token_shows(&rig);
}

#[test]
fn an_outage_changes_nothing_and_a_bad_credential_wipes_only_what_no_user_has_written() {
    // A full first page, of which only three are kept.
    let items = (0..1001).map(|index| {
        subscription(index, "ROSA").with(json!({"status": if index % 500 == 0 { "Active" } else { "Reserved" }}))
    });
    let (rig, mock) = start(items.collect(), &[]);
    let count = || rig.list(&cluster(0)).len();
    rig.create_all([&discovered_cluster("team", "theirs", "ROSA"), &login(), &config(&mock)]);
    wait_until("both pages", || count() == 4);
    rig.patch(&cluster(1000), json!({"spec": {"importAsManagedCluster": true}}))
        .ok();
    let before = rig.list(&cluster(0));
    let oversized = r#"{"items": []}"#.to_owned() + &" ".repeat(32 << 20);
    for fault in [
        fault("subscriptions2", 403, "{}"),
        fault("subscriptions2", 429, "{}"),
        fault("clusters/ocm-0", 503, "{}"),
        fault("subscriptions2", 503, "{}"),
        fault("subscriptions2", 200, r#"{"items": [{"sta"#),
        fault("subscriptions2", 200, r#"{"items": 7}"#),
        fault("subscriptions1", 200, r#"{"kind": "Error"}"#),
        fault("subscriptions1", 200, &oversized),
        fault("subscriptions1", 404, "{}"),
        fault("subscriptions1", 302, "{}"),
        fault("token", 400, r#"{"error": "temporarily_unavailable"}"#),
        fault("token", 200, "{}"),
    ] {
        mock.with(|state| state.fault = Some(fault.clone()));
        poll(&rig, &mock);
        assert_eq!(
            rig.list(&cluster(0)),
            before,
            "{} {} {:.40}",
            fault.at,
            fault.status,
            fault.body
        );
    }
    assert!(
        rig.until_event("team", "DiscoveryFailed", "discovery")
            .contains("nothing is changed")
    );
    assert!(mock.calls("redirected").is_empty());

    let assert_wipes = |cause: &dyn Fn()| {
        mock.with(|state| state.fault = None);
        rig.delete(&login());
        let account = json!({"client_id": "id", "client_secret": "hunter2"});
        rig.create(&secret("team", "login", account)).ok();
        wait_until("a refill", || count() == 4);
        cause();
        wait_until("a wipe", || count() == 2);
    };
    let change_login = |data: Value| {
        rig.patch(&login(), json!({"stringData": data})).ok();
    };
    assert_wipes(&|| {
        rig.delete(&login()).ok();
    });
    assert_wipes(&|| change_login(json!({"auth_method": "password"})));
    assert_wipes(&|| change_login(json!({"client_secret": "revoked"})));
    assert_wipes(&|| {
        mock.with(|state| state.fault = Some(fault("subscriptions2", 403, "{}")));
        // It tries again by itself, until the refusal is no passing fault.
        poll(&rig, &mock);
    });
    let left = rig.list(&cluster(0));
    assert_eq!(left[0]["spec"]["importAsManagedCluster"], true);
    assert_eq!(left[1]["metadata"]["name"], "theirs");
    assert_no_token_shows(&rig);
}

#[test]
fn a_base_that_is_not_listed_gets_no_request() {
    let rig = Rig::start("cluster-discovery", json!({}));
    let mock = Mock::start(Ocm::default(), ocm);
    rig.create_all([&login(), &config(&mock)]);
    assert!(
        rig.until_event("team", "DiscoveryFailed", "discovery")
            .contains("allowedBaseUrls")
    );
    assert!(mock.calls("").is_empty());
}

#[test]
fn pages_of_subscriptions_sync_while_reviews_are_answered() {
    sync_while_reviews_are_answered(2_000);
}

#[test]
#[ignore = "make test-large runs it"]
fn ten_thousand_subscriptions_sync_while_reviews_are_answered() {
    sync_while_reviews_are_answered(10_000);
}

fn sync_while_reviews_are_answered(subscriptions: usize) {
    let (rig, mock) = start(
        (0..subscriptions)
            .map(|index| subscription(index, if index % 20 == 0 { "ROSA" } else { "OCP" }))
            .collect(),
        &[],
    );
    rig.create_all([&login(), &config(&mock)]);
    for written in (100..=subscriptions).step_by(100) {
        rig.admitd.until_metric(
            "admitd_reconcile_writes_total",
            &[("reconciler", "cluster-discovery")],
            |writes| writes >= written as f64,
        );
        rig.dry_run(&isvc("team", "7b")).denied("[isvc-name]");
    }
    assert!(rig.get(&cluster(subscriptions - 1)).is_some());
    assert_eq!(mock.calls("token").len(), 1);
    assert_eq!(mock.calls("subscriptions").len(), subscriptions / 1000 + 1);
    assert_eq!(mock.calls("clusters/").len(), subscriptions / 20);
}

#[test]
fn an_unreadable_cluster_is_left_as_it_is_and_holds_up_no_other() {
    let mock = Mock::start(
        Ocm {
            items: vec![subscription(0, "ROSA"), subscription(1, "OCP")],
            fault: None,
        },
        ocm,
    );
    let mut rig = Rig::with("cluster-discovery", ControlPlane::start(), without_policies(&mock));
    rig.create_all([&login(), &config(&mock)]);
    rig.until_there(&cluster(0));
    rig.until_there(&cluster(1));
    rig.patch(
        &cluster(0),
        json!({"spec": {"displayName": "imported", "importAsManagedCluster": "yes"}}),
    )
    .ok();
    rig.until_event("team", "Unreadable", "id-0");
    rig.restart(|_| mock.with(|state| state.items.truncate(1)));
    rig.until_gone(&cluster(1));
    assert_eq!(rig.get(&cluster(0)).unwrap()["spec"]["displayName"], "imported");
}

#[test]
fn a_secret_that_cannot_be_read_gives_an_event_and_is_tried_again() {
    let mock = Mock::start(
        Ocm {
            items: vec![subscription(0, "OCP")],
            fault: None,
        },
        ocm,
    );
    let plane = ControlPlane::start();
    plane.create_all([&namespace("admitd-system"), &login(), &config(&mock)]);

    plane.kubectl_line("create clusterrole most --verb=* --resource=leases,events,discoveredclusters,managedclusters");
    plane.kubectl_line("create clusterrolebinding most --clusterrole=most --user=bob");
    plane.kubectl_line("create clusterrole configs --verb=* --resource=discoveryconfigs,discoveryconfigs/finalizers");
    plane.kubectl_line("create clusterrolebinding configs --clusterrole=configs --user=bob");
    plane.kubectl_line("create clusterrole secrets --verb=* --resource=secrets");
    plane.kubectl_line("create rolebinding secrets --clusterrole=secrets --user=bob --namespace=admitd-system");
    let _admitd = without_policies(&mock).kubeconfig(&plane.kubeconfig("bob")).start();
    assert!(
        plane
            .until_event("team", "DiscoveryFailed", "discovery")
            .contains("cannot read the Secret")
    );
    plane.kubectl_line("create rolebinding secrets --clusterrole=secrets --user=bob --namespace=team");
    plane.until_there(&cluster(0));
}
