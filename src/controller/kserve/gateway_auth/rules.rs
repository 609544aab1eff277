//! The `rules` of the AuthPolicies.
//!
//! The only outside text that goes into an expression is a header's name, after a strict check.

use serde_json::{Value, json};

const PATH: &str = "request.path.split('?')[0]";
const USER: &str = "auth.identity.user.username";
const GROUPS: &str = "auth.identity.user.groups";
const IS_DELEGATED: &str = "'x-maas-user' in request.headers";

fn expression(cel: impl AsRef<str>) -> Value {
    json!({"expression": cel.as_ref()})
}

fn when(predicates: &[&str]) -> Value {
    predicates
        .iter()
        .map(|predicate| json!({"predicate": predicate}))
        .collect()
}

/// The headers by which the endpoint picker shares capacity.
fn flow_control_headers() -> Value {
    json!({
        "x-gateway-inference-fairness-id": {"plain": expression("auth.identity.fairness")},
        "x-gateway-inference-objective": {"plain": expression("auth.identity.objective")},
    })
}

/// For a route that anyone may call.
pub fn anonymous() -> Value {
    let nobody = json!({"value": "unauthenticated"});
    json!({
        "authentication": {"public": {"anonymous": {}, "overrides": {"fairness": nobody, "objective": nobody}}},
        "response": {"success": {"headers": flow_control_headers()}},
    })
}

/// For a Gateway: every caller needs a token, and the paths of models need a permission too.
pub fn authenticated(audiences: &[String], objective: Option<&str>, model_header: Option<&str>) -> Value {
    let is_publisher = format!("{PATH}.matches('^/publishers/[^/]+/models/')");
    let is_batch = format!("{PATH}.matches('^/v1/(files|batches)(/|$)')");
    let is_instance = format!("{PATH}.matches('^/[^/]+/[^/]+') && !{PATH}.startsWith('/v1/') && !{is_publisher}");
    let segment = |index: u8| format!("{PATH}.split('/')[{index}]");
    let model = format!(
        "'publishers/' + {} + '/models/' + {PATH}.split('/', 5)[4].split('/v1/')[0]",
        segment(2)
    );

    let mut authorization = json!({});
    for (rule, applies, group, resource, verb, namespace, name) in [
        (
            "model-access-path",
            &is_publisher,
            "serving.opendatahub.io",
            "models",
            "post",
            segment(2),
            model,
        ),
        (
            "inference-access",
            &is_instance,
            "serving.kserve.io",
            "llminferenceservices",
            "get",
            segment(1),
            segment(2),
        ),
    ] {
        let review = |conditions: &[&str], [user, groups]: [&str; 2], resource: &str, verb: &str| {
            let attributes = json!({
                "group": {"value": group},
                "resource": {"value": resource},
                "verb": {"value": verb},
                "namespace": expression(&namespace),
                "name": expression(&name),
            });
            let review = json!({"user": expression(user), "authorizationGroups": expression(groups), "resourceAttributes": attributes});
            json!({"priority": 1, "when": when(conditions), "kubernetesSubjectAccessReview": review})
        };
        authorization[rule] = review(
            &[applies],
            ["auth.identity.resolvedUser", "auth.identity.resolvedGroups"],
            resource,
            verb,
        );
        // Whoever speaks for another user must be allowed to.
        authorization[format!("{rule}-delegate")] = review(
            &[applies, IS_DELEGATED],
            [USER, GROUPS],
            &format!("{resource}/delegate"),
            "post-delegate",
        );
    }
    // The Gateway also routes by this header, which would reach a model past the checks on its path.
    let is_token = |name: &String| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
    };
    let header = model_header
        .map(str::to_ascii_lowercase)
        .filter(is_token)
        .unwrap_or("x-gateway-model-name".into());
    let names_model =
        format!("'{header}' in request.headers && request.headers['{header}'].matches('^publishers/[^/]+/models/.')");
    authorization["deny-misrouted-model-header"] = json!({
        "priority": 0,
        "when": when(&[&format!("!{is_publisher} && !{is_batch}"), &names_model]),
        "patternMatching": {"patterns": when(&["false"])},
    });

    let mut headers = flow_control_headers();
    for (header, value) in [("x-maas-user", USER), ("x-maas-groups", &format!("{GROUPS}.join(',')"))] {
        headers[header] = json!({"when": when(&[&is_batch]), "plain": expression(value)});
    }
    let own_namespace = format!("{USER}.startsWith('system:serviceaccount:') ? {USER}.split(':')[2] : 'authenticated'");
    let given_groups = "'x-maas-groups' in request.headers ? request.headers['x-maas-groups'].split(',') : []";
    let overrides = json!({
        "fairness": {"value": audiences.first()},
        "objective": expression(objective.unwrap_or(&own_namespace)),
        "resolvedUser": expression(format!("{IS_DELEGATED} ? request.headers['x-maas-user'] : {USER}")),
        "resolvedGroups": expression(format!("{IS_DELEGATED} ? ({given_groups}) : {GROUPS}")),
    });
    json!({
        "authentication": {"kubernetes-user": {"kubernetesTokenReview": {"audiences": audiences}, "overrides": overrides}},
        "authorization": authorization,
        "response": {"success": {"headers": headers}},
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// A field's value, with lists joined by `+`.
    fn evaluate(field: &Value, variables: &Value) -> String {
        let Some(source) = field["expression"].as_str().or(field["predicate"].as_str()) else {
            return field["value"].as_str().unwrap().into();
        };
        let mut env = cel::Env::stdlib();
        env.add_extension(cel::extensions::strings).unwrap();
        let (program, mut context) = (env.compile(source).unwrap(), cel::Context::with_env(Arc::new(env)));
        ["request", "auth"]
            .into_iter()
            .for_each(|name| context.add_variable(name, &variables[name]).unwrap());
        fn text(value: &cel::Value) -> String {
            match value {
                cel::Value::String(text) => text.to_string(),
                cel::Value::Bool(flag) => flag.to_string(),
                cel::Value::List(items) => items.iter().map(text).collect::<Vec<_>>().join("+"),
                other => panic!("{other:?}"),
            }
        }
        text(
            &program
                .execute(&context)
                .unwrap_or_else(|error| panic!("{source}: {error}")),
        )
    }

    /// What Authorino would do with a request by alice, a line for each review, denial and header.
    fn outcome(rules: &Value, path: &str, headers: Value) -> Vec<String> {
        let caller = json!({"user": {"username": "alice", "groups": ["ml", "all"]}});
        let mut variables = json!({"request": {"path": path, "headers": headers}, "auth": {"identity": caller}});
        for (name, field) in rules["authentication"]["kubernetes-user"]["overrides"]
            .as_object()
            .unwrap()
        {
            variables["auth"]["identity"][name] = evaluate(field, &variables).into();
        }
        let value = |field: &Value| evaluate(field, &variables);
        let applies = |rule: &Value| {
            rule["when"]
                .as_array()
                .is_some_and(|all| all.iter().all(|predicate| value(predicate) == "true"))
        };
        let all = [&rules["authorization"], &rules["response"]["success"]["headers"]]
            .into_iter()
            .flat_map(|map| map.as_object().unwrap());
        let line = |(name, rule): (&String, &Value)| match &rule["kubernetesSubjectAccessReview"] {
            _ if rule["plain"].is_object() => format!("{name}: {}", value(&rule["plain"])),
            Value::Null => "deny".into(),
            review => {
                let attributes =
                    ["verb", "resource", "namespace", "name"].map(|key| value(&review["resourceAttributes"][key]));
                format!(
                    "{}[{}] {}",
                    value(&review["user"]),
                    value(&review["authorizationGroups"]),
                    attributes.join(" ")
                )
            }
        };
        all.filter(|(_, rule)| applies(rule)).map(line).collect()
    }

    #[test]
    fn each_request_gets_its_reviews() {
        let rules = authenticated(&["aud".into()], None, None);
        let (none, model_header) = (json!({}), json!({"x-gateway-model-name": "publishers/a/models/m"}));
        let (forged, with_groups) = (
            json!({"x-maas-user": ""}),
            json!({"x-maas-user": "bob", "x-maas-groups": "x,y"}),
        );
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
        assert_eq!(
            [&hostile["authorization"], &hostile["response"]],
            [&plain["authorization"], &plain["response"]]
        );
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
        assert_eq!(
            ["system:serviceaccount:team:bot", "alice"].map(of),
            ["team", "authenticated"]
        );
    }
}
