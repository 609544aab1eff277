//! The `connections` policy.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::injection::{self, Part, Problem, Service};
use crate::k8s::core::SECRETS;
use crate::k8s::object::{DecodeError, Labels, Meta, Object};
use crate::k8s::resource::Resource;
use crate::k8s::text::Quoted;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::{Projection, Undecided};

/// The annotation that names a service's connection Secret.
pub const ANNOTATION: &str = "opendatahub.io/connections";
const PATH: &str = "opendatahub.io/connection-path";
const PROTOCOL: &str = "opendatahub.io/connection-type-protocol";
const TYPE_REF: &str = "opendatahub.io/connection-type-ref";

const PULL_SECRETS: &str = "imagePullSecrets";
const ACCOUNT: &[&str] = &["serviceAccountName"];
const LLM_URI: &[&str] = &["spec", "model", "uri"];
const STORAGE_URI: &[&str] = &["storageUri"];
const STORAGE_KEY: &[&str] = &["storage", "key"];
const STORAGE_PATH: &[&str] = &["storage", "path"];

/// Wires a KServe service to the S3, URI or OCI connection Secret that its annotation names.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connections {}

impl Builtin for Connections {
    const ID: &str = "connections";
}

/// What a connection leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Protocol {
    S3,
    Uri,
    Oci,
}

impl Protocol {
    /// That of a Secret; else its unknown value, or `None` if it gives none.
    pub fn of(secret: &Meta) -> Result<Self, Option<String>> {
        match (secret.annotation(PROTOCOL), secret.annotation(TYPE_REF)) {
            (Some("s3"), _) | (None, Some("s3")) => Ok(Self::S3),
            (Some("uri"), _) | (None, Some("uri-v1")) => Ok(Self::Uri),
            (Some("oci"), _) | (None, Some("oci-v1")) => Ok(Self::Oci),
            (protocol, type_ref) => Err(protocol.or(type_ref).map(String::from)),
        }
    }
}

/// The ServiceAccount that holds the S3 connection `secret`.
pub fn account_name(secret: &str) -> String {
    format!("{secret}-sa")
}

/// A connection Secret, without its credentials.
struct Secret {
    protocol: Result<Protocol, Option<String>>,
    uri: Option<String>,
    bucket: Option<String>,
}

impl Projection for Secret {
    const RESOURCE: Resource = SECRETS;
    const WATCHED: bool = false;

    fn project(object: &Object) -> Result<Self, DecodeError> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Content {
            data: Labels,
            string_data: Labels,
        }

        let Content { data, string_data } = object.decode()?;
        let value = |key: &str| {
            let stored = || String::from_utf8(BASE64_STANDARD.decode(data.get(key)?).ok()?).ok();
            Some(string_data.get(key).cloned().or_else(stored)?.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let uri = value("https-host").or_else(|| value("URI"));
        Ok(Self {
            protocol: Protocol::of(&object.meta),
            uri,
            bucket: value("AWS_S3_BUCKET"),
        })
    }
}

/// What an object's annotations ask for.
#[derive(Clone, Copy)]
struct Reference<'a> {
    secret: &'a str,
    path: Option<&'a str>,
}

/// What is to be injected.
enum Connection {
    Oci,
    Uri(String),
    /// An LLMInferenceService takes it as a URI.
    S3 {
        uri: Option<String>,
    },
}

impl<'a> Reference<'a> {
    fn of(object: &'a Object) -> Option<Self> {
        Some(Self {
            secret: object.meta.annotation(ANNOTATION)?,
            path: object.meta.annotation(PATH),
        })
    }

    fn resolve(
        self,
        secret: Result<Option<&Secret>, &str>,
        namespace: &str,
        is_llm: bool,
    ) -> Result<Connection, Problem> {
        let problem = |reason, fault: &str| Problem {
            reason,
            message: format!("Secret {} {fault}", Quoted(self.secret)),
        };
        let secret = secret.map_err(|cause| problem("unreadable", &format!("in namespace {namespace}: {cause}")))?;
        let secret =
            secret.ok_or_else(|| problem("missing", &format!("is not in namespace {namespace}; create it")))?;
        match &secret.protocol {
            Err(None) => Err(problem(
                "type",
                &format!("has no type; set its annotation {PROTOCOL} to s3, uri or oci"),
            )),
            Err(Some(other)) => Err(problem(
                "type",
                &format!("has the type {}; use s3, uri or oci", Quoted(other)),
            )),
            Ok(Protocol::Oci) => Ok(Connection::Oci),
            Ok(Protocol::Uri) => {
                let neither = || problem("key", "has neither of the keys https-host and URI; add one");
                secret.uri.clone().map(Connection::Uri).ok_or_else(neither)
            }
            Ok(Protocol::S3) if !is_llm => Ok(Connection::S3 { uri: None }),
            Ok(Protocol::S3) => match (&secret.bucket, self.path) {
                (Some(bucket), Some(path)) => Ok(Connection::S3 {
                    uri: Some(format!("s3://{bucket}/{path}")),
                }),
                (Some(_), None) => Err(problem(
                    "path",
                    &format!("is for S3, which needs a path; add the annotation {PATH}"),
                )),
                (None, Some(_)) => Err(problem("key", "has no key AWS_S3_BUCKET; add it")),
                (None, None) => Err(problem(
                    "key",
                    &format!("has no key AWS_S3_BUCKET; add it, and the annotation {PATH}"),
                )),
            },
        }
    }
}

impl Policy for Connections {
    fn declare(&self) -> Declaration {
        Declaration::new(injection::hooks(ANNOTATION)).reading::<Secret>()
    }

    fn mutate(&self, cx: &Context, report: &mut Report) -> Result<Option<Value>, Undecided> {
        let (new, old) = (Reference::of(cx.object), cx.old.and_then(Reference::of));
        if new.or(old).is_none() {
            return Ok(None);
        }
        let Some((mut service, stored)) = Service::pair(cx)? else {
            return Ok(None);
        };
        let same_secret = old.filter(|old| new.is_some_and(|new| new.secret == old.secret));
        let mut wanted = None;
        if let Some(new) = new {
            let found = cx.read.get::<Secret>(cx.namespace, new.secret);
            let secret = match &found {
                Ok(secret) => Ok(*secret),
                Err(Undecided::Failed(violation)) => Err(violation.message.as_str()),
                Err(need) => return Err(need.clone()),
            };
            let resolve = |reference: Reference| reference.resolve(secret, cx.namespace, service.is_llm);
            match resolve(new) {
                Ok(connection) => wanted = Some((new, connection)),
                Err(problem) => {
                    let as_before = same_secret.is_some_and(|old| resolve(old).err().as_ref() == Some(&problem));
                    problem.report(ANNOTATION, as_before, report);
                    return Ok(None);
                }
            }
        }
        let to_s3 = matches!(wanted, Some((_, Connection::S3 { .. })));
        let unchanged = same_secret
            .zip(new)
            .is_some_and(|(old, new)| !to_s3 || old.path == new.path);
        if let (Some(old), Some(stored), false) = (old, &stored, unchanged) {
            let protocol = match cx.read.get::<Secret>(cx.namespace, old.secret)? {
                Some(secret) => secret.protocol.clone().ok(),
                None => Some(protocol_by_its_traces(stored, old.secret)),
            };
            undo(&mut service, stored, old.secret, protocol, to_s3)?;
        }
        if let Some((reference, connection)) = wanted {
            inject(&mut service, stored.as_ref(), reference, connection, !unchanged)?;
        }
        Ok(service.finish(report))
    }
}

fn lists_pull_secret(service: &Service, secret: &str) -> bool {
    let listed = service.get(Part::Pod, &[PULL_SECRETS]).and_then(Value::as_array);
    listed.is_some_and(|items| items.iter().any(|item| item["name"] == secret))
}

/// What a Secret that is gone must have been, going by what it left in the stored service.
fn protocol_by_its_traces(stored: &Service, secret: &str) -> Protocol {
    if lists_pull_secret(stored, secret) {
        Protocol::Oci
    } else if stored.text(Part::Model, STORAGE_KEY) == Some(secret)
        || stored.text(Part::Pod, ACCOUNT) == Some(&account_name(secret))
    {
        Protocol::S3
    } else {
        Protocol::Uri
    }
}

fn inject(
    service: &mut Service,
    stored: Option<&Service>,
    reference: Reference,
    connection: Connection,
    overwrite: bool,
) -> Result<(), DecodeError> {
    let (secret, is_llm) = (reference.secret, service.is_llm);
    if let Connection::Oci = connection
        && !lists_pull_secret(service, secret)
    {
        let mut listed: Vec<Value> = service.typed(Part::Pod, &[PULL_SECRETS])?;
        listed.push(json!({"name": secret}));
        return service.set(Part::Pod, &[PULL_SECRETS], listed);
    }
    let mut put = |part, field: &[&str], value: &str, overwrite: bool| {
        if overwrite || service.text(part, field).is_none() {
            service.set(part, field, value)
        } else {
            Ok(())
        }
    };
    match connection {
        Connection::Oci => Ok(()),
        Connection::Uri(uri) if is_llm => put(Part::Root, LLM_URI, &uri, overwrite),
        Connection::Uri(uri) => put(Part::Model, STORAGE_URI, &uri, overwrite),
        Connection::S3 { uri } => {
            put(Part::Pod, ACCOUNT, &account_name(secret), false)?;
            if let Some(uri) = uri {
                return put(Part::Root, LLM_URI, &uri, overwrite);
            }
            put(Part::Model, STORAGE_KEY, secret, overwrite)?;
            let path = reference.path.or_else(|| stored?.text(Part::Model, STORAGE_PATH));
            path.map_or(Ok(()), |path| put(Part::Model, STORAGE_PATH, path, false))
        }
    }
}

/// Takes out what `secret` put in, but nothing that this request sets itself.
fn undo(
    service: &mut Service,
    stored: &Service,
    secret: &str,
    protocol: Option<Protocol>,
    to_s3: bool,
) -> Result<(), DecodeError> {
    if protocol == Some(Protocol::S3) && service.text(Part::Pod, ACCOUNT) == Some(&account_name(secret)) {
        service.remove(Part::Pod, ACCOUNT);
    }
    let untouched = |part, field| service.get(part, field).is_some() && service.is_untouched(stored, part, field);
    match protocol {
        Some(Protocol::Oci) => service.prune(PULL_SECRETS, |_, item| item["name"] == secret),
        // The CRD requires the key.
        Some(_) if untouched(Part::Root, LLM_URI) && service.is_llm => service.set(Part::Root, LLM_URI, "")?,
        Some(Protocol::Uri) if untouched(Part::Model, STORAGE_URI) => service.remove(Part::Model, STORAGE_URI),
        Some(Protocol::S3) if to_s3 && untouched(Part::Model, STORAGE_PATH) => {
            service.remove(Part::Model, STORAGE_PATH)
        }
        Some(Protocol::S3) if !to_s3 && service.text(Part::Model, STORAGE_KEY) == Some(secret) => {
            service.remove(Part::Model, &["storage"]);
        }
        _ => {}
    }
    Ok(())
}
