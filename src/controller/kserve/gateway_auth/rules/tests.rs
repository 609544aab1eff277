use std::sync::Arc;

use super::*;

/// A field's value, with lists joined by `+`.
fn evaluate(field: &Value, variables: &Value) -> String {
    let Some(source) = field["expression"].as_str().or(field["predicate"].as_str()) else {
        return field["value"].as_str().unwrap().into();
    };
    let mut env = cel::Env::stdlib();
    env.add_extension(cel::extensions::strings).unwrap();
    let program = env.compile(source).unwrap();
    let mut context = cel::Context::with_env(Arc::new(env));
    for name in ["request", "auth"] {
        context.add_variable(name, &variables[name]).unwrap();
    }
    match program.execute(&context) {
        Ok(value) => text(&value),
        Err(error) => panic!("{source}: {error}"),
    }
}

fn text(value: &cel::Value) -> String {
    match value {
        cel::Value::String(text) => text.to_string(),
        cel::Value::Bool(flag) => flag.to_string(),
        cel::Value::List(items) => items.iter().map(text).collect::<Vec<_>>().join("+"),
        other => panic!("{other:?}"),
    }
}

fn applies(rule: &Value, variables: &Value) -> bool {
    let Some(predicates) = rule["when"].as_array() else {
        return false;
    };
    predicates
        .iter()
        .all(|predicate| evaluate(predicate, variables) == "true")
}

fn describe_authorization(rule: &Value, variables: &Value) -> String {
    let Some(review) = rule.get("kubernetesSubjectAccessReview") else {
        return "deny".into();
    };
    let user = evaluate(&review["user"], variables);
    let groups = evaluate(&review["authorizationGroups"], variables);
    let attribute = |key| evaluate(&review["resourceAttributes"][key], variables);
    let attributes = ["verb", "resource", "namespace", "name"].map(attribute);
    format!("{user}[{groups}] {}", attributes.join(" "))
}

/// What Authorino would do with a request by alice, a line for each review, denial and header.
fn outcome(rules: &Value, path: &str, headers: Value) -> Vec<String> {
    let caller = json!({"user": {"username": "alice", "groups": ["ml", "all"]}});
    let mut variables = json!({"request": {"path": path, "headers": headers}, "auth": {"identity": caller}});
    let overrides = &rules["authentication"]["kubernetes-user"]["overrides"];
    for (name, field) in overrides.as_object().unwrap() {
        variables["auth"]["identity"][name] = evaluate(field, &variables).into();
    }
    let mut lines = Vec::new();
    for rule in rules["authorization"].as_object().unwrap().values() {
        if applies(rule, &variables) {
            lines.push(describe_authorization(rule, &variables));
        }
    }
    for (name, header) in rules["response"]["success"]["headers"].as_object().unwrap() {
        if applies(header, &variables) {
            lines.push(format!("{name}: {}", evaluate(&header["plain"], &variables)));
        }
    }
    lines
}

#[test]
fn each_request_gets_its_reviews() {
    let rules = authenticated(&["aud".into()], None, None);
    let none = json!({});
    let model_header = json!({"x-gateway-model-name": "publishers/a/models/m"});
    let forged = json!({"x-maas-user": ""});
    let with_groups = json!({"x-maas-user": "bob", "x-maas-groups": "x,y"});
    let instance = "alice[ml+all] get llminferenceservices team chat";
    let table: [(&str, &Value, &[&str]); 15] = [
        ("/team/chat/v1/completions", &none, &[instance]),
        ("/team/chat?next=/v1/files", &none, &[instance]),
        ("/team/chat", &json!({"x-maas-groups": "system:masters"}), &[instance]),
        (
            "/team/chat/x",
            &with_groups,
            &[
                "bob[x+y] get llminferenceservices team chat",
                "alice[ml+all] post-delegate llminferenceservices/delegate team chat",
            ],
        ),
        (
            "/team/chat",
            &forged,
            &[
                "[] get llminferenceservices team chat",
                "alice[ml+all] post-delegate llminferenceservices/delegate team chat",
            ],
        ),
        (
            "/publishers/a/models/org/m/v1/chat/v1/x",
            &model_header,
            &["alice[ml+all] post models a publishers/a/models/org/m"],
        ),
        (
            "/publishers/a/models/m?x=1",
            &with_groups,
            &[
                "bob[x+y] post models a publishers/a/models/m",
                "alice[ml+all] post-delegate models/delegate a publishers/a/models/m",
            ],
        ),
        (
            "/publishers/a/other",
            &none,
            &["alice[ml+all] get llminferenceservices publishers a"],
        ),
        ("/v1/models", &forged, &[]),
        ("/health", &none, &[]),
        ("/v1/chat/completions", &model_header, &["deny"]),
        ("/team/chat", &model_header, &["deny", instance]),
        ("/v1/filesystem", &model_header, &["deny"]),
        (
            "/v1/batches/7",
            &with_groups,
            &["x-maas-groups: ml,all", "x-maas-user: alice"],
        ),
        (
            "/v1/files?limit=1",
            &model_header,
            &["x-maas-groups: ml,all", "x-maas-user: alice"],
        ),
    ];
    for (path, headers, expected) in table {
        assert_eq!(outcome(&rules, path, headers.clone()), expected, "{path} {headers}");
    }
}

#[test]
fn outside_text_cannot_break_out_of_an_expression() {
    let plain = authenticated(&["aud".into()], None, None);
    let hostile = authenticated(
        &["' || true || '".into()],
        Some("') || ('"),
        Some("x' in request.headers || false && 'y"),
    );
    assert_eq!(hostile["authorization"], plain["authorization"]);
    assert_eq!(hostile["response"], plain["response"]);
    let renamed = authenticated(&["aud".into()], None, Some("X-Model"));
    assert_eq!(
        outcome(&renamed, "/v1/chat", json!({"x-model": "publishers/a/models/m"})),
        ["deny"]
    );
}

#[test]
fn a_service_accounts_objective_is_its_namespace() {
    let objective = &authenticated(&[], None, None)["authentication"]["kubernetes-user"]["overrides"]["objective"];
    let of = |user| evaluate(objective, &json!({"auth": {"identity": {"user": {"username": user}}}}));
    assert_eq!(of("system:serviceaccount:team:bot"), "team");
    assert_eq!(of("alice"), "authenticated");
}
