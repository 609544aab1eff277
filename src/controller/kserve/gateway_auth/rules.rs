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
    let authentication = json!({
        "kubernetesTokenReview": {"audiences": audiences},
        "overrides": identity_overrides(audiences, objective),
    });
    json!({
        "authentication": {"kubernetes-user": authentication},
        "authorization": authorization(model_header),
        "response": {"success": {"headers": response_headers()}},
    })
}

fn is_publisher_path() -> String {
    format!("{PATH}.matches('^/publishers/[^/]+/models/')")
}

fn is_batch_path() -> String {
    format!("{PATH}.matches('^/v1/(files|batches)(/|$)')")
}

fn segment(index: u8) -> String {
    format!("{PATH}.split('/')[{index}]")
}

/// The permission that some paths need. The `String` fields are expressions.
struct Access {
    rule: &'static str,
    applies: String,
    group: &'static str,
    resource: &'static str,
    verb: &'static str,
    namespace: String,
    name: String,
}

impl Access {
    /// For `/publishers/<namespace>/models/<model>`.
    fn to_model() -> Self {
        let namespace = segment(2);
        let name = format!("'publishers/' + {namespace} + '/models/' + {PATH}.split('/', 5)[4].split('/v1/')[0]");
        Self {
            rule: "model-access-path",
            applies: is_publisher_path(),
            group: "serving.opendatahub.io",
            resource: "models",
            verb: "post",
            namespace,
            name,
        }
    }

    /// For `/<namespace>/<service>`.
    fn to_service() -> Self {
        let is_publisher = is_publisher_path();
        Self {
            rule: "inference-access",
            applies: format!("{PATH}.matches('^/[^/]+/[^/]+') && !{PATH}.startsWith('/v1/') && !{is_publisher}"),
            group: "serving.kserve.io",
            resource: "llminferenceservices",
            verb: "get",
            namespace: segment(1),
            name: segment(2),
        }
    }

    fn user_rule(&self) -> Value {
        let review = json!({
            "user": expression("auth.identity.resolvedUser"),
            "authorizationGroups": expression("auth.identity.resolvedGroups"),
            "resourceAttributes": self.attributes(self.resource, self.verb),
        });
        json!({"priority": 1, "when": when(&[&self.applies]), "kubernetesSubjectAccessReview": review})
    }

    /// Whoever speaks for another user must be allowed to.
    fn delegate_rule(&self) -> Value {
        let review = json!({
            "user": expression(USER),
            "authorizationGroups": expression(GROUPS),
            "resourceAttributes": self.attributes(&format!("{}/delegate", self.resource), "post-delegate"),
        });
        json!({"priority": 1, "when": when(&[&self.applies, IS_DELEGATED]), "kubernetesSubjectAccessReview": review})
    }

    fn attributes(&self, resource: &str, verb: &str) -> Value {
        json!({
            "group": {"value": self.group},
            "resource": {"value": resource},
            "verb": {"value": verb},
            "namespace": expression(&self.namespace),
            "name": expression(&self.name),
        })
    }
}

fn authorization(model_header: Option<&str>) -> Value {
    let mut rules = json!({});
    for access in [Access::to_model(), Access::to_service()] {
        rules[access.rule] = access.user_rule();
        rules[format!("{}-delegate", access.rule)] = access.delegate_rule();
    }
    rules["deny-misrouted-model-header"] = deny_model_header(model_header);
    rules
}

/// The Gateway also routes by this header, which would reach a model past the checks on its path.
fn deny_model_header(configured: Option<&str>) -> Value {
    let header = match configured {
        Some(name) if is_header_name(name) => name.to_ascii_lowercase(),
        _ => "x-gateway-model-name".into(),
    };
    let is_other_path = format!("!{} && !{}", is_publisher_path(), is_batch_path());
    let names_model =
        format!("'{header}' in request.headers && request.headers['{header}'].matches('^publishers/[^/]+/models/.')");
    json!({
        "priority": 0,
        "when": when(&[&is_other_path, &names_model]),
        "patternMatching": {"patterns": when(&["false"])},
    })
}

fn is_header_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    !name.is_empty() && name.bytes().all(is_allowed)
}

fn identity_overrides(audiences: &[String], objective: Option<&str>) -> Value {
    let own_namespace = format!("{USER}.startsWith('system:serviceaccount:') ? {USER}.split(':')[2] : 'authenticated'");
    let given_groups = "'x-maas-groups' in request.headers ? request.headers['x-maas-groups'].split(',') : []";
    json!({
        "fairness": {"value": audiences.first()},
        "objective": expression(objective.unwrap_or(&own_namespace)),
        "resolvedUser": expression(format!("{IS_DELEGATED} ? request.headers['x-maas-user'] : {USER}")),
        "resolvedGroups": expression(format!("{IS_DELEGATED} ? ({given_groups}) : {GROUPS}")),
    })
}

fn response_headers() -> Value {
    let is_batch = when(&[&is_batch_path()]);
    let mut headers = flow_control_headers();
    headers["x-maas-user"] = json!({"when": is_batch, "plain": expression(USER)});
    headers["x-maas-groups"] = json!({"when": is_batch, "plain": expression(format!("{GROUPS}.join(',')"))});
    headers
}

#[cfg(test)]
mod tests;
