//! A small blocking client for the API server. An object names itself by its type and metadata.

use serde_json::{Value, json};
use ureq::tls::TlsConfig;
use ureq::{Agent, http};

use crate::{PATIENCE, crds, wait_for, wait_until};

/// An HTTP client for loopback, which checks no certificate.
pub fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .disable_verification(true)
        .unversioned_rustls_crypto_provider(admitd_certs::provider().into());
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .proxy(None)
        .http_status_as_error(false);
    config
        .timeout_global(Some(PATIENCE))
        .max_idle_connections(128)
        .max_idle_connections_per_host(128)
        .build()
        .into()
}

fn collection_of(object: &Value) -> String {
    let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!("/{root}/{version}{scope}/{}", crds::plural(kind))
}

/// The URL path of an object.
pub fn path_of(object: &Value) -> String {
    format!(
        "{}/{}",
        collection_of(object),
        object["metadata"]["name"].as_str().unwrap()
    )
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no answer.
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }

    /// The stored object.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{}: {}", self.code, self.body);
        self.body
    }

    /// Whether this is a denial that says `words`.
    pub fn is_denial(&self, words: &str) -> bool {
        self.code == 403 && self.message().contains("denied the request") && self.message().contains(words)
    }

    #[track_caller]
    pub fn denied(&self, words: &str) {
        assert!(
            self.is_denial(words),
            "expected a denial with {words:?}, got {}: {}",
            self.code,
            self.body
        );
    }
}

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
    token: String,
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        Self {
            agent: agent(),
            url: url.into(),
            token: token.into(),
        }
    }

    pub fn call(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Reply {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        let request = request
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type);
        match self.agent.run(
            request
                .body(if body.is_null() {
                    String::new()
                } else {
                    body.to_string()
                })
                .unwrap(),
        ) {
            Err(error) => Reply {
                code: 0,
                body: json!({"message": error.to_string()}),
                warnings: Vec::new(),
            },
            Ok(mut reply) => Reply {
                code: reply.status().as_u16(),
                warnings: reply
                    .headers()
                    .get_all("warning")
                    .iter()
                    .map(|v| String::from_utf8_lossy(v.as_bytes()).into())
                    .collect(),
                body: serde_json::from_reader(std::io::BufReader::new(reply.body_mut().as_reader()))
                    .unwrap_or_default(),
            },
        }
    }

    pub fn read(&self, path: &str) -> Reply {
        self.call("GET", path, "application/json", &Value::Null)
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.call("POST", &collection_of(object), "application/json", object)
    }

    /// Creates each of `objects`.
    #[track_caller]
    pub fn create_all<const N: usize>(&self, objects: [&Value; N]) -> [Value; N] {
        objects.map(|object| self.create(object).ok())
    }

    pub fn dry_run(&self, object: &Value) -> Reply {
        self.call(
            "POST",
            &format!("{}?dryRun=All", collection_of(object)),
            "application/json",
            object,
        )
    }

    pub fn replace(&self, object: &Value) -> Reply {
        self.call("PUT", &path_of(object), "application/json", object)
    }

    /// A merge patch.
    pub fn patch(&self, object: &Value, patch: Value) -> Reply {
        self.call("PATCH", &path_of(object), "application/merge-patch+json", &patch)
    }

    /// A merge patch of a subresource.
    pub fn patch_at(&self, object: &Value, subresource: &str, patch: Value) -> Reply {
        self.call(
            "PATCH",
            &format!("{}/{subresource}", path_of(object)),
            "application/merge-patch+json",
            &patch,
        )
    }

    pub fn delete(&self, object: &Value) -> Reply {
        self.call(
            "DELETE",
            &path_of(object),
            "application/json",
            &json!({"gracePeriodSeconds": 0}),
        )
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Option<Value> {
        Some(self.read(&path_of(object)))
            .filter(|reply| reply.code != 404)
            .map(Reply::ok)
    }

    /// All objects of the kind and the namespace of `object`.
    #[track_caller]
    pub fn list(&self, object: &Value) -> Vec<Value> {
        self.read(&collection_of(object)).ok()["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// Waits for `object` to be stored, and to pass `check`.
    #[track_caller]
    pub fn until(&self, object: &Value, check: impl Fn(&Value) -> bool) -> Value {
        let mut last = LastSeen(None);
        wait_for(&path_of(object), || {
            last.0 = self.get(object);
            last.0.clone().filter(&check)
        })
    }

    #[track_caller]
    pub fn until_there(&self, object: &Value) -> Value {
        self.until(object, |_| true)
    }

    #[track_caller]
    pub fn until_gone(&self, object: &Value) {
        wait_until(&format!("{} to go", path_of(object)), || self.get(object).is_none());
    }

    /// Waits until a dry run of `object` is denied with `words`.
    #[track_caller]
    pub fn until_denied(&self, object: &Value, words: &str) {
        let mut last = LastSeen(None);
        wait_until(&format!("a denial with {words:?}"), || {
            let reply = self.dry_run(object);
            last.0 = Some(reply.body.clone());
            reply.is_denial(words)
        });
    }

    /// Waits until a dry run of `object` is admitted.
    #[track_caller]
    pub fn until_admitted(&self, object: &Value) {
        let mut last = LastSeen(None);
        wait_until("an admission", || {
            let reply = self.dry_run(object);
            last.0 = Some(reply.body.clone());
            reply.is_ok()
        });
    }

    /// Waits for a Warning Event in `namespace` with this reason, about an object of this name.
    #[track_caller]
    pub fn until_event(&self, namespace: &str, reason: &str, about: &str) -> String {
        wait_for(&format!("the Event {reason}"), || {
            let mut events = self
                .list(&crate::objects::named("v1", "Event", namespace, ""))
                .into_iter();
            let event = events
                .find(|e| e["type"] == "Warning" && e["reason"] == reason && e["involvedObject"]["name"] == about)?;
            event["message"].as_str().map(String::from)
        })
    }
}

/// Tells what a wait saw last, if it fails.
struct LastSeen(Option<Value>);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if let Some(object) = self.0.as_mut().filter(|_| std::thread::panicking()) {
            object
                .get_mut("metadata")
                .and_then(Value::as_object_mut)
                .map(|metadata| metadata.remove("managedFields"));
            eprintln!("last seen: {object}");
        }
    }
}
