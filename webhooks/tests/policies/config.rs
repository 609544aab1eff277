//! Mistakes in the config file.

use admitd_webhooks::config::Config;
use serde_json::{Value, json};

#[test]
fn a_mistake_names_its_key_and_the_nearest_valid_one() {
    let rule = |body: Value| {
        let mut rule = json!({"id": "mine", "match": {"resources": ["pods"]}});
        json_patch::merge(&mut rule, &body);
        json!({"rules": [rule]})
    };
    let quota = |settings: Value| json!({"policies": {"gpu-quota": settings}});
    let own_kind = |fields: Value| {
        let mut kind = json!({"resource": "trainers.acme.io", "version": "v1", "kind": "Trainer", "pods": []});
        json_patch::merge(&mut kind, &fields);
        quota(json!({"kinds": [kind]}))
    };
    for (config, expected) in [
        (
            quota(json!({"workloads": ["deployment.apps"]})),
            r#"workloads[0]: unknown value "deployment.apps"; did you mean "deployments.apps"?"#,
        ),
        (
            quota(json!({"workloads": ["resourceclaims.resource.k8s.io"]})),
            "workloads[0]: claims count only where Pods do",
        ),
        (
            quota(json!({"workloads": ["pods"], "kinds": own_kind(json!({}))["policies"]["gpu-quota"]["kinds"]})),
            "kinds[0].resource: it would not count",
        ),
        (
            own_kind(json!({"resource": "jobs.batch"})),
            "kinds[0].resource: admitd knows this kind already",
        ),
        (
            own_kind(json!({"resource": "Trainers"})),
            "kinds[0].resource: expected plural.group",
        ),
        (
            own_kind(json!({"version": "acme.io/v1"})),
            "kinds[0].version: expected a version without its group",
        ),
        (
            own_kind(json!({"pods": [{"template": "spec.template"}]})),
            r#"kinds[0].pods[0].template: unknown variable "spec"; there is object"#,
        ),
        (
            own_kind(json!({"pods": [{"template": "object", "replicas": 1.5}]})),
            "kinds[0].pods[0].replicas: expected a number or a CEL",
        ),
        (
            json!({"polices": {}}),
            r#"polices: unknown key "polices"; did you mean "policies"?"#,
        ),
        (
            json!({"defaultMode": "enforced"}),
            r#"defaultMode: unknown value "enforced"; did you mean "enforce"?"#,
        ),
        (
            json!({"policies": {"gpu-qouta": {}}}),
            r#"policies.gpu-qouta: unknown policy "gpu-qouta"; did you mean "gpu-quota"?"#,
        ),
        (
            json!({"policies": {"isvc-name": {"mod": "warn"}}}),
            r#"policies.isvc-name.mod: unknown key "mod"; did you mean "mode"?"#,
        ),
        (
            json!({"policies": {"isvc-name": "warn"}}),
            "policies.isvc-name: expected a map, found a string",
        ),
        (
            json!({"policies": {"gpu-quota": {"vramPerDeviceGB": 1}}}),
            r#"did you mean "vramPerDeviceGiB"?"#,
        ),
        (
            json!({"policies": {"gpu-quota": {"vramPerDeviceGiB": -1}}}),
            "policies.gpu-quota.vramPerDeviceGiB: expected a whole number",
        ),
        (
            json!({"policies": {"protected-namespaces": {"namespaces": ["*-prod"]}}}),
            "namespaces[0]: \"*-prod\" has a `*`",
        ),
        (
            rule(json!({})),
            r#"rules[0]: rule "mine": give one or more of schema, cel, defaults and append"#,
        ),
        (
            rule(json!({"id": "isvc-name", "cel": "true"})),
            "rules[0].id: rule \"isvc-name\": another policy",
        ),
        (
            rule(json!({"cel": "object.spec ==\n )"})),
            r#"rules[0].cel: rule "mine": line 2, column"#,
        ),
        (rule(json!({"cel": "objekt.a"})), r#"unknown variable "objekt""#),
        (
            rule(json!({"schema": {"properties": {"a": {"type": "text"}}}})),
            r#"rules[0].schema.properties.a.type: rule "mine""#,
        ),
        (
            rule(json!({"schema": {"$ref": "http://127.0.0.1:1/s.json"}})),
            r#"rules[0].schema: rule "mine""#,
        ),
        (
            rule(json!({"cel": "true", "match": {"resources": ["*"]}})),
            "rules[0].match.resources[0]",
        ),
        (
            rule(json!({"cel": "true", "match": {"namespaces": ["a'b"]}})),
            "rules[0].match.namespaces[0]",
        ),
        (
            rule(json!({"cel": "true", "match": {"objectSelector": {"matchLabels": {"a b": ""}}}})),
            "match.objectSelector.matchLabels",
        ),
        (
            json!({"exceptions": [{"policy": "isvc-name", "reason": "r"}]}),
            "exceptions[0]: give at least one of",
        ),
        (
            json!({"exceptions": [{"policy": "isvc-name", "users": ["a"]}]}),
            "exceptions[0].reason: this key is required",
        ),
        (
            json!({"exceptions": [{"policy": "isvc-nam", "reason": "r"}]}),
            r#"did you mean "isvc-name"?"#,
        ),
    ] {
        let Err(error) = Config::parse(config.clone()) else {
            panic!("{config} is accepted");
        };
        let error = error.to_string();
        assert!(error.contains(expected), "{config} gives {error:?}");
    }
}

#[test]
fn the_schema_agrees_with_the_parser() {
    let schema = jsonschema::validator_for(&Config::schema(|_| [("gpu-preemption", json!({}))].into())).unwrap();
    for case in crate::tables::cases() {
        if !case.config.is_null() {
            let outcome = schema.validate(&case.config);
            assert!(outcome.is_ok(), "{}: {outcome:?}", case.name);
        }
    }
    for (config, is_valid) in [
        (json!({"policies": {"isvc-name": {"mode": false}}}), true),
        (json!({"policies": {"isvc-name": {"mode": true}}}), false),
        (json!({"policies": {"nonesuch": {}}}), false),
        (json!({"policies": {"ray-tls": {"img": ""}}}), false),
    ] {
        assert_eq!(schema.is_valid(&config), is_valid, "{config}");
        assert_eq!(Config::parse(config.clone()).is_ok(), is_valid, "{config}");
    }
}
