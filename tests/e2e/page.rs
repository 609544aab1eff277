//! `admitd ui`. The tests that need Chromium run with `make test-page`.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use admitd_testkit::objects::*;
use admitd_testkit::{Browser, ControlPlane, Controllers, Proxy, Showcase, Ui, agent, wait_until};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{BINARY, admitd_on, assert_has, json, launch, write};

const HOSTILE: &str = r#"<script>document.title="owned"</script><img src=x onerror=alert(1)>"#;
const TAB: char = '\u{e004}';
const ENTER: char = '\u{e007}';

fn ui(arguments: &[&str], folder: &TempDir, name: &str) -> Ui {
    let mut command = Command::new(BINARY);
    command.env("NO_PROXY", "*").arg("ui").args(arguments);
    Ui::start(&mut command, &folder.path().join(name))
}

#[test]
fn a_request_needs_the_token_and_this_machines_name() {
    let folder = TempDir::new().unwrap();
    let ui = ui(&["--state", "testdata/usage"], &folder, "log");
    let get = |url: &str, host: Option<&str>| {
        let request = agent().get(url);
        let request = match host {
            Some(host) => request.header("Host", host),
            None => request,
        };
        request.call().unwrap()
    };
    let (origin, _token) = ui.url.trim_end_matches('/').rsplit_once('/').unwrap();
    let port = origin.rsplit_once(':').unwrap().1;
    for refused in [
        get(&format!("{origin}/"), None),
        get(&format!("{origin}/wrong/cost.csv"), None),
        get(&ui.url, Some(&format!("evil.example:{port}"))),
    ] {
        assert_eq!(refused.status(), 403);
    }
    assert_eq!(agent().post(&ui.url).send_empty().unwrap().status(), 405);

    let mut csv = get(&format!("{}cost.csv?month=2026-11&by=model", ui.url), None);
    assert_has(
        csv.headers()["content-security-policy"].to_str().unwrap(),
        &["default-src 'none'"],
    );
    let line = "usage --state testdata/usage --month 2026-11 --by model -o csv";
    let expected = crate::admitd(&line.split(' ').collect::<Vec<_>>(), "").ok();
    assert_eq!(csv.body_mut().read_to_string().unwrap(), expected);
}

/// Checks that the open page fits a desk's and a phone's screen.
fn look(browser: &Browser, name: &str) {
    for (width, scheme) in [(390, "light"), (390, "dark"), (1440, "dark"), (1440, "light")] {
        browser.set_screen(width, scheme);
        assert_eq!(
            browser.evaluate("document.documentElement.scrollWidth"),
            width,
            "{name}"
        );
        if let Some(folder) = std::env::var_os("ADMITD_TEST_PICTURES") {
            browser.save_picture(&Path::new(&folder).join(format!("{name}-{width}-{scheme}.png")));
        }
    }
    assert_eq!(browser.console(), json!([]), "{name}");
}

fn column(rows: &[Vec<String>], index: usize) -> Vec<&str> {
    rows.iter().map(|row| row[index].as_str()).collect()
}

#[test]
#[ignore = "needs Chromium; run `make test-page`"]
fn the_pages_follow_a_cluster_and_agree_with_the_commands() {
    let (plane, folder) = (ControlPlane::without_operators(), TempDir::new().unwrap());
    let _admitd = launch().args(["--config", "testdata/config.yaml"]).start_behind(&plane);
    let _controllers = Controllers::start(&plane);
    let link = Proxy::start(SocketAddr::from(([127, 0, 0, 1], 0)), &[plane.port]);
    let kubeconfig = plane.kubeconfig_via("admin", link.address.port());
    let mut admin = ui(&["--kubeconfig", kubeconfig.to_str().unwrap()], &folder, "admin");
    let browser = Browser::start();

    browser.open(&admin.url);
    browser.until_shown("There is no quota yet");
    look(&browser, "empty");
    browser.evaluate("window.isFirstLoad = true");
    let _showcase = Showcase::start(&plane);
    for words in ["32 of 48", "ablation", "paper deadline", "jupyterhub"] {
        browser.until_shown(words);
    }
    assert_eq!(browser.evaluate("window.isFirstLoad"), true);
    the_overview_has_the_commands_numbers(&browser, &plane);
    look(&browser, "overview");

    // The second link is that of the cost page.
    [TAB, TAB, ENTER].into_iter().for_each(|key| browser.press(key));
    browser.until_shown("Where it went");
    look(&browser, "cost");
    the_cost_has_the_commands_numbers(&browser, &plane, &admin);
    a_tenant_sees_their_team_alone(&browser, &plane, &folder);
    hostile_names_stay_text(&browser, &plane, &admin, &folder);

    browser.open(&admin.url);
    link.set_backends(&[]);
    link.cut();
    assert_has(&browser.until_shown("Lost contact with the cluster"), &["of 48"]);
    look(&browser, "lost");
    link.set_backends(&[plane.port]);
    wait_until("the contact to be back", || {
        !browser.until_shown("Overview").contains("Lost contact")
    });
    admin.process.kill();
    browser.until_shown("no longer changes");
}

fn the_overview_has_the_commands_numbers(browser: &Browser, plane: &ControlPlane) {
    let printed = json(&admitd_on(plane, &["quota", "-o=json", "--config=testdata/config.yaml"]).ok());
    let of_command = |name: &str| {
        let mut quotas = printed["clusterQuotas"].as_array().unwrap().iter();
        let quota = quotas
            .find(|quota| quota["name"] == name)
            .unwrap_or_else(|| panic!("{printed}"));
        ["running", "limits", "used", "available"].map(|field| quota[field]["gpus"].to_string())
    };
    wait_until("the numbers of `admitd quota`", || {
        browser
            .table("Quotas")
            .iter()
            .all(|row| row[2..6] == of_command(&row[0]))
    });
    assert_eq!(
        column(&browser.table("Quotas"), 0),
        ["company", "science", "genomics", "robotics", "support"]
    );
    wait_until("both notebooks to be idle", || {
        column(&browser.table("Idle workloads"), 3) == ["4", "1"]
    });
    let printed = json(&admitd_on(plane, &["idle", "-o", "json"]).ok());
    let namespaces: Vec<&Value> = printed["workloads"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| &own["namespace"])
        .collect();
    assert_eq!(namespaces, column(&browser.table("Idle workloads"), 1));
}

/// The figures of a month that is over stand still.
fn the_cost_has_the_commands_numbers(browser: &Browser, plane: &ControlPlane, admin: &Ui) {
    plane.create(&past_usage("2025-03", "robotics", 2, 5000)).ok();
    browser.open(&format!("{}cost?month=2025-03&by=workload", admin.url));
    let printed = json(&admitd_on(plane, &["usage", "--month=2025-03", "--by=workload", "-o=json"]).ok());
    let rows = printed["rows"].as_array().unwrap().iter().chain([&printed["total"]]);
    let costs: Vec<String> = rows
        .map(|row| format!("{:.2}", row["cost"].as_f64().unwrap()))
        .collect();
    assert_eq!(column(&browser.table("Cost"), 1), costs);
}

fn a_tenant_sees_their_team_alone(browser: &Browser, plane: &ControlPlane, folder: &TempDir) {
    plane.kubectl_line("create role reader -n genomics --verb=list,watch --resource=appliedgpuquotas,events");
    plane.kubectl_line("create rolebinding reader -n genomics --role=reader --user=alice");
    plane
        .create(&gpu_pod("genomics", "too-large", 13))
        .denied("exceeded quota");
    let kubeconfig = plane.kubeconfig("alice");
    wait_until("the role to work", || {
        plane.client("alice").read("/api/v1/namespaces/genomics/events").is_ok()
    });
    let tenant = ui(
        &["--kubeconfig", kubeconfig.to_str().unwrap(), "-n", "genomics"],
        folder,
        "tenant",
    );
    for (page, words) in [
        ("", "jupyterhub"),
        ("team", "Pod too-large needs 13"),
        ("cost", "An administrator can send"),
    ] {
        browser.open(&format!("{}{page}?namespace=robotics", tenant.url));
        let text = browser.until_shown(words);
        assert!(!text.contains("robotics") && !text.contains("train-policy"), "{text}");
        look(browser, &format!("tenant-{page}"));
    }
}

fn hostile_names_stay_text(browser: &Browser, plane: &ControlPlane, admin: &Ui, folder: &TempDir) {
    browser.open(&format!("{}team?namespace=robotics", admin.url));
    browser.until_shown("train-policy");
    look(browser, "team");
    plane
        .patch(
            &cluster_quota("support", json!({})),
            json!({"spec": {"contact": HOSTILE}}),
        )
        .ok();
    let on_l4 = json!({"nodeSelector": {"nvidia.com/gpu.product": "NVIDIA-L4"}});
    plane
        .create(
            &gpu_pod("support", "hostile", 1)
                .annotated("owner", HOSTILE)
                .with_spec(on_l4),
        )
        .ok();
    let is_harmless = || browser.evaluate("document.querySelectorAll('main script, main img').length") == 0;
    for (page, words) in [
        ("team?namespace=support", format!("ask {HOSTILE}")),
        ("cost?by=owner", HOSTILE.into()),
    ] {
        browser.open(&format!("{}{page}", admin.url));
        browser.until_shown(&words);
        assert!(is_harmless());
        look(browser, "hostile");
    }
    let file = write(
        folder,
        "cost.html",
        admitd_on(plane, &["usage", "--by=owner", "-o=html"]).ok(),
    );
    browser.open(&format!("file://{file}"));
    browser.until_shown(HOSTILE);
    assert!(is_harmless());
    look(browser, "file");
}
