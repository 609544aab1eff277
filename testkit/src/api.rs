//! A small blocking client for the API server. An object names itself by its type and metadata.

use std::io::BufReader;

use serde_json::{Value, json};
use ureq::tls::TlsConfig;
use ureq::{Agent, http};

use crate::{PATIENCE, objects, wait_for, wait_until};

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
    let version = object["apiVersion"].as_str().unwrap();
    let plural = objects::plural(object["kind"].as_str().unwrap());
    let root = if version.contains('/') { "apis" } else { "api" };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

/// The URL path of an object.
pub fn path_of(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap();
    format!("{}/{name}", collection_of(object))
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no answer.
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    fn read(mut response: http::Response<ureq::Body>) -> Self {
        let mut warnings = Vec::new();
        for warning in response.headers().get_all("warning") {
            warnings.push(String::from_utf8_lossy(warning.as_bytes()).into_owned());
        }
        let code = response.status().as_u16();
        let body = BufReader::new(response.body_mut().as_reader());
        Self {
            code,
            body: serde_json::from_reader(body).unwrap_or_default(),
            warnings,
        }
    }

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
        let text = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", content_type)
            .body(text)
            .unwrap();
        match self.agent.run(request) {
            Ok(response) => Reply::read(response),
            Err(error) => Reply {
                code: 0,
                body: json!({"message": error.to_string()}),
                warnings: Vec::new(),
            },
        }
    }

    /// The events of a watch, until the API server ends it.
    pub fn watch(&self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let request = self.agent.get(format!("{}{path}", self.url));
        let response = request.header("authorization", format!("Bearer {}", self.token)).call();
        let bodies = response
            .into_iter()
            .map(|response| BufReader::new(response.into_body().into_reader()));
        bodies.flat_map(|body| {
            serde_json::Deserializer::from_reader(body)
                .into_iter()
                .map_while(Result::ok)
        })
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
        let path = format!("{}?dryRun=All", collection_of(object));
        self.call("POST", &path, "application/json", object)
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
        let path = format!("{}/{subresource}", path_of(object));
        self.call("PATCH", &path, "application/merge-patch+json", &patch)
    }

    pub fn delete(&self, object: &Value) -> Reply {
        let options = json!({"gracePeriodSeconds": 0});
        self.call("DELETE", &path_of(object), "application/json", &options)
    }

    #[track_caller]
    pub fn get(&self, object: &Value) -> Option<Value> {
        let reply = self.read(&path_of(object));
        if reply.code == 404 {
            return None;
        }
        Some(reply.ok())
    }

    /// All objects of the kind and the namespace of `object`.
    #[track_caller]
    pub fn list(&self, object: &Value) -> Vec<Value> {
        let list = self.read(&collection_of(object)).ok();
        list["items"].as_array().cloned().unwrap_or_default()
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
        let any_event = objects::named("v1", "Event", namespace, "");
        let is_wanted = |event: &&Value| {
            event["type"] == "Warning" && event["reason"] == reason && event["involvedObject"]["name"] == about
        };
        wait_for(&format!("the Event {reason}"), || {
            let events = self.list(&any_event);
            let event = events.iter().find(is_wanted)?;
            event["message"].as_str().map(String::from)
        })
    }
}

/// Tells what a wait saw last, if it fails.
struct LastSeen(Option<Value>);

impl Drop for LastSeen {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Some(object) = &mut self.0
        {
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
            eprintln!("last seen: {object}");
        }
    }
}
