//! The fields that a connection puts into a service, and taking them out again.

use serde_json::{Value, json};

use super::secret::{Connection, Protocol, Reference, account_name};
use crate::k8s::object::DecodeError;
use crate::policy::builtin::kserve::injection::{Part, Service};

const PULL_SECRETS: &str = "imagePullSecrets";
const ACCOUNT: &[&str] = &["serviceAccountName"];
const LLM_URI: &[&str] = &["spec", "model", "uri"];
const STORAGE_URI: &[&str] = &["storageUri"];
const STORAGE_KEY: &[&str] = &["storage", "key"];
const STORAGE_PATH: &[&str] = &["storage", "path"];

/// Writes `connection` into `service`. Without `overwrite`, a field that is set stays.
pub(super) fn inject(
    service: &mut Service,
    stored: Option<&Service>,
    reference: Reference,
    connection: Connection,
    overwrite: bool,
) -> Result<(), DecodeError> {
    let write = if overwrite { set } else { set_if_absent };
    let secret = reference.secret;
    match connection {
        Connection::Oci => add_pull_secret(service, secret),
        Connection::Uri(uri) => {
            if service.is_llm {
                write(service, Part::Root, LLM_URI, &uri)
            } else {
                write(service, Part::Model, STORAGE_URI, &uri)
            }
        }
        Connection::S3 { uri } => {
            set_if_absent(service, Part::Pod, ACCOUNT, &account_name(secret))?;
            if let Some(uri) = uri {
                return write(service, Part::Root, LLM_URI, &uri);
            }
            write(service, Part::Model, STORAGE_KEY, secret)?;
            let stored_path = stored.and_then(|stored| stored.text(Part::Model, STORAGE_PATH));
            if let Some(path) = reference.path.or(stored_path) {
                set_if_absent(service, Part::Model, STORAGE_PATH, path)?;
            }
            Ok(())
        }
    }
}

fn set(service: &mut Service, part: Part, field: &[&str], value: &str) -> Result<(), DecodeError> {
    service.set(part, field, value)
}

fn set_if_absent(service: &mut Service, part: Part, field: &[&str], value: &str) -> Result<(), DecodeError> {
    if service.text(part, field).is_some() {
        return Ok(());
    }
    service.set(part, field, value)
}

fn add_pull_secret(service: &mut Service, secret: &str) -> Result<(), DecodeError> {
    if has_pull_secret(service, secret) {
        return Ok(());
    }
    let mut listed: Vec<Value> = service.typed(Part::Pod, &[PULL_SECRETS])?;
    listed.push(json!({"name": secret}));
    service.set(Part::Pod, &[PULL_SECRETS], listed)
}

fn has_pull_secret(service: &Service, secret: &str) -> bool {
    let listed = service.get(Part::Pod, &[PULL_SECRETS]).and_then(Value::as_array);
    listed.is_some_and(|items| items.iter().any(|item| item["name"] == secret))
}

fn has_account(service: &Service, secret: &str) -> bool {
    service.text(Part::Pod, ACCOUNT) == Some(&account_name(secret))
}

fn has_storage_key(service: &Service, secret: &str) -> bool {
    service.text(Part::Model, STORAGE_KEY) == Some(secret)
}

/// What a Secret that is gone must have been, going by what it left in the stored service.
pub(super) fn protocol_by_its_traces(stored: &Service, secret: &str) -> Protocol {
    if has_pull_secret(stored, secret) {
        Protocol::Oci
    } else if has_storage_key(stored, secret) || has_account(stored, secret) {
        Protocol::S3
    } else {
        Protocol::Uri
    }
}

/// Takes out what `secret` put in, but nothing that this request sets itself.
/// `to_s3` says that an S3 connection takes its place.
pub(super) fn undo(
    service: &mut Service,
    stored: &Service,
    secret: &str,
    protocol: Protocol,
    to_s3: bool,
) -> Result<(), DecodeError> {
    if protocol == Protocol::Oci {
        service.prune(PULL_SECRETS, |_, item| item["name"] == secret);
        return Ok(());
    }
    if protocol == Protocol::S3 && has_account(service, secret) {
        service.remove(Part::Pod, ACCOUNT);
    }
    if service.is_llm {
        if is_left_over(service, stored, Part::Root, LLM_URI) {
            // The CRD requires the key.
            service.set(Part::Root, LLM_URI, "")?;
        }
    } else if protocol == Protocol::Uri {
        if is_left_over(service, stored, Part::Model, STORAGE_URI) {
            service.remove(Part::Model, STORAGE_URI);
        }
    } else if to_s3 {
        if is_left_over(service, stored, Part::Model, STORAGE_PATH) {
            service.remove(Part::Model, STORAGE_PATH);
        }
    } else if has_storage_key(service, secret) {
        service.remove(Part::Model, &["storage"]);
    }
    Ok(())
}

/// Whether a field is set, and as it was stored.
fn is_left_over(service: &Service, stored: &Service, part: Part, field: &[&str]) -> bool {
    service.get(part, field).is_some() && service.is_untouched(stored, part, field)
}
