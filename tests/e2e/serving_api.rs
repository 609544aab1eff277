//! The model-serving API, with real ServiceAccount tokens and real RBAC.

use admitd_testkit::objects::*;
use admitd_testkit::{Api, agent, free_port, wait_until};
use serde_json::{Value, json};

use crate::reconcilers::gateways::gateway;
use crate::{guarded, yaml_documents};

#[test]
fn a_user_sees_the_gateways_that_admit_a_namespace_where_they_may_serve() {
    let (plane, admitd) = guarded(json!({}));
    let url = format!("https://127.0.0.1:{}", free_port());
    let anonymous = Api::new(&url, "");
    assert_eq!(anonymous.read("/healthz").code, 0);
    admitd.reconfigure(
        json!({"servingApi": {"enabled": true, "listen": url["https://".len()..], "gatewayLabelSelector": "!hidden"}}),
    );
    wait_until("it to listen", || {
        anonymous.read("/readyz").body == json!({"status": "ok"})
    });

    let [member, stranger] = ["member", "stranger"].map(|name| {
        plane.create(&named("v1", "ServiceAccount", "team", name)).ok();
        Api::new(
            &url,
            plane.kubectl(&["create", "token", "-n", "team", name], "").ok().trim(),
        )
    });
    plane
        .kubectl(
            &[
                "create",
                "role",
                "-n",
                "team",
                "serve",
                "--verb=create",
                "--resource=llminferenceservices",
            ],
            "",
        )
        .ok();
    plane
        .kubectl(
            &[
                "create",
                "rolebinding",
                "-n",
                "team",
                "serve",
                "--role=serve",
                "--serviceaccount=team:member",
            ],
            "",
        )
        .ok();
    plane.patch(&namespace("team"), json!({}).labelled("org", "ml")).ok();
    let selecting = |org| json!({"from": "Selector", "selector": {"matchLabels": {"org": org}}});
    let [all, _, chosen, ..] = plane.create_all([
        &gateway("default", "all", json!({"from": "All"})).annotated("openshift.io/display-name", "All"),
        &gateway("default", "hidden", json!({"from": "All"})).labelled("hidden", "x"),
        &gateway("default", "selecting", selecting("ml")),
        &gateway("default", "selecting-others", selecting("web")),
        &gateway("default", "same", json!({})),
        &gateway("team", "own", json!({})),
    ]);
    for (gateway, programmed) in [(all, "True"), (chosen, "False")] {
        let condition = |name, status| json!({"type": name, "status": status, "reason": "R", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        plane
            .patch_at(
                &gateway,
                "status",
                json!({"status": {"conditions": [condition("Accepted", "True"), condition("Programmed", programmed)]}}),
            )
            .ok();
    }

    const IN_TEAM: &str = "/api/v1/gateways?namespace=team";
    let entry =
        |namespace, name, status| json!({"namespace": namespace, "name": name, "listener": "http", "status": status});
    let expected = [
        entry("default", "all", "Ready").with(json!({"displayName": "All"})),
        entry("default", "selecting", "NotReady"),
        entry("team", "own", "Unknown"),
    ];
    assert_eq!(member.read(IN_TEAM).ok(), json!({"gateways": expected}));
    assert_eq!(
        [
            stranger.read(IN_TEAM).ok(),
            member.read("/api/v1/gateways?namespace=default").ok()
        ],
        [(); 2].map(|()| json!({"gateways": []}))
    );
    let refused = [
        anonymous.read(IN_TEAM),
        Api::new(&url, "forged").read(IN_TEAM),
        member.read("/api/v1/gateways?namespace=../x"),
        member.call("POST", IN_TEAM, "application/json", &Value::Null),
        anonymous.read("/api/v1/samples/llm-d"),
        anonymous.read("/api/v1/samples/llm-d?type=nonesuch"),
    ];
    assert!(refused.iter().all(|reply| reply.body["error"].is_string()));
    assert_eq!(refused.map(|reply| reply.code), [401, 401, 400, 405, 400, 404]);

    for base in ["router", "workload-single-node", "workload-multi-node-data-parallel"] {
        let split = if base == "router" { "&topology=single-pd" } else { "-pd" };
        for (query, name) in [
            (base.to_owned(), base.to_owned()),
            (format!("{base}{split}"), format!("{base}-pd")),
        ] {
            let mut reply = agent()
                .get(format!("{url}/api/v1/samples/llm-d?type={query}"))
                .call()
                .unwrap();
            assert_eq!(
                ["content-type", "cache-control"].map(|header| &reply.headers()[header]),
                ["application/yaml", "no-store"]
            );
            let text = reply.body_mut().read_to_string().unwrap();
            assert_eq!(yaml_documents(&text)[0]["metadata"]["name"], name);
            plane
                .kubectl(&["create", "-n", "team", "--validate=strict", "-f", "-"], text)
                .ok();
        }
    }
    admitd.reconfigure(json!({}));
    wait_until("it to stop listening", || anonymous.read("/healthz").code == 0);
}
