//! The fields that a connection puts into a service, and taking them out again.

use std::collections::BTreeMap;

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::text::Quoted;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secret::{ANNOTATION, Connection, Protocol, Reference, Secret, account_name};
use crate::policy::Report;
use crate::policy::builtin::kserve::injection::note::Note;
use crate::policy::builtin::kserve::injection::{Part, Service};

const PULL_SECRETS: &str = "imagePullSecrets";
const STORAGE: &[&str] = &["storage"];

/// A text field that a connection can write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Field {
    ServiceAccountName,
    StorageKey,
    StoragePath,
    Uri,
}

impl Field {
    fn place(self, service: &Service) -> (Part, &'static [&'static str]) {
        match self {
            Self::ServiceAccountName => (Part::Pod, &["serviceAccountName"]),
            Self::StorageKey => (Part::Model, &["storage", "key"]),
            Self::StoragePath => (Part::Model, &["storage", "path"]),
            Self::Uri if service.is_llm => (Part::Root, &["spec", "model", "uri"]),
            Self::Uri => (Part::Model, &["storageUri"]),
        }
    }

    pub fn of(self, service: &Service) -> Option<&str> {
        let (part, path) = self.place(service);
        service.text(part, path)
    }

    fn warn(self, service: &Service, message: String, report: &mut Report) {
        let (part, path) = self.place(service);
        report.warn(service.field(part, path), message);
    }

    /// `value` as a note has it. A URI may hold a token, and KServe copies annotations to Pods, so it is hashed.
    fn noted(self, value: &str) -> String {
        match self {
            Self::Uri => format!("sha256:{}", BASE64_STANDARD.encode(digest(&SHA256, value.as_bytes()))),
            _ => value.into(),
        }
    }
}

/// The note of `connections`, as in
/// `{"secret":"bucket","protocol":"s3","wrote":{"serviceAccountName":"bucket-sa","storageKey":"bucket"}}`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Written {
    #[serde(flatten)]
    pub reference: Reference,
    /// `None` if the Secret could not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Protocol>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    wrote: BTreeMap<Field, String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    wrote_pull_secret: bool,
    /// Whether the stored service has no note, so that this one is [inferred](Self::inferred).
    #[serde(skip)]
    is_inferred: bool,
}

impl Note for Written {
    type Reference = Reference;

    const ANNOTATION: &str = "admitd.dev/connection";
    const REFERENCE_ANNOTATION: &str = ANNOTATION;

    fn reference_in(service: &Object, _namespace: &str) -> Option<Reference> {
        Reference::of(service)
    }

    fn new(reference: Reference) -> Self {
        Self {
            reference,
            protocol: None,
            wrote: BTreeMap::new(),
            wrote_pull_secret: false,
            is_inferred: false,
        }
    }

    fn reference(&self) -> &Reference {
        &self.reference
    }

    fn still_in(mut self, service: &Service) -> Self {
        self.wrote
            .retain(|field, noted| field.of(service).is_some_and(|value| field.noted(value) == *noted));
        self.wrote_pull_secret &= has_pull_secret(service, &self.reference.secret);
        self
    }
}

impl Written {
    /// For a service that was stored without a note: those of its values that equal what the connection gives.
    ///
    /// All but the URI follow from the annotations, and so can be told even after the Secret has gone.
    pub fn inferred(stored: &Service, reference: Reference, secret: Option<&Secret>) -> Self {
        let name = reference.secret.as_str();
        let mut s3 = BTreeMap::from([
            (Field::ServiceAccountName, account_name(name)),
            (Field::StorageKey, name.into()),
        ]);
        let protocol = match secret {
            Some(secret) => secret.protocol.clone().ok(),
            None if has_pull_secret(stored, name) => Some(Protocol::Oci),
            None if s3.iter().any(|(field, value)| field.of(stored) == Some(value)) => Some(Protocol::S3),
            None => None,
        };
        s3.extend(reference.path.clone().map(|path| (Field::StoragePath, path)));
        let mut wrote = if protocol == Some(Protocol::S3) {
            s3
        } else {
            BTreeMap::new()
        };
        let connection = secret.and_then(|secret| reference.connection(secret, stored.is_llm).ok());
        if let Some(Connection::Uri(uri) | Connection::S3 { uri: Some(uri) }) = connection {
            wrote.insert(Field::Uri, Field::Uri.noted(&uri));
        }
        let inferred = Self {
            reference,
            protocol,
            wrote,
            wrote_pull_secret: protocol == Some(Protocol::Oci),
            is_inferred: true,
        };
        inferred.still_in(stored)
    }

    /// Whether the URI of `service` may have come from the Secret.
    pub fn may_give_uri(&self, service: &Service) -> bool {
        match self.protocol {
            Some(Protocol::Oci) => false,
            Some(Protocol::S3) => service.is_llm,
            Some(Protocol::Uri) | None => true,
        }
    }

    /// Writes `connection` into `service`, and returns whether that changed anything. A URI or a storage key that
    /// is set already stays, unless the connection `is_new` to the service.
    pub fn inject(
        &mut self,
        service: &mut Service,
        stored: Option<&Service>,
        connection: Connection,
        is_new: bool,
        report: &mut Report,
    ) -> Result<bool, DecodeError> {
        self.protocol = Some(connection.protocol());
        let secret = self.reference.secret.clone();
        let mut values = Vec::new();
        match connection {
            Connection::Oci => return self.add_pull_secret(service),
            Connection::Uri(uri) => values.push((Field::Uri, uri)),
            Connection::S3 { uri } => {
                values.push((Field::ServiceAccountName, account_name(&secret)));
                if let Some(uri) = uri {
                    values.push((Field::Uri, uri));
                } else {
                    let stored_path = stored.and_then(|stored| Field::StoragePath.of(stored));
                    let path = self.reference.path.as_deref().or(stored_path);
                    values.push((Field::StorageKey, secret.clone()));
                    values.extend(path.map(|path| (Field::StoragePath, path.into())));
                }
            }
        }
        let mut has_written = false;
        for (field, value) in values {
            if let Some(given) = field.of(service) {
                if given == value || !is_new || !matches!(field, Field::Uri | Field::StorageKey) {
                    continue;
                }
                let message = format!("the connection {} overwrites it", Quoted(&secret));
                field.warn(service, message, report);
            }
            let (part, path) = field.place(service);
            service.set(part, path, value.as_str())?;
            self.wrote.insert(field, field.noted(&value));
            has_written |= field.of(service).is_some();
        }
        Ok(has_written)
    }

    fn add_pull_secret(&mut self, service: &mut Service) -> Result<bool, DecodeError> {
        let secret = &self.reference.secret;
        if has_pull_secret(service, secret) {
            return Ok(false);
        }
        let mut listed: Vec<Value> = service.typed(Part::Pod, &[PULL_SECRETS])?;
        listed.push(json!({"name": secret}));
        service.set(Part::Pod, &[PULL_SECRETS], listed)?;
        self.wrote_pull_secret = true;
        Ok(true)
    }

    /// Takes out the values that it lists, where `service` still has them.
    /// `to_s3` says that an S3 connection takes the place of this one.
    pub fn undo(self, service: &mut Service, to_s3: bool, report: &mut Report) -> Result<(), DecodeError> {
        let own = self.still_in(service);
        let secret = own.reference.secret.as_str();
        if own.wrote_pull_secret {
            service.prune(PULL_SECRETS, |_, item| item["name"] == secret);
        }
        for field in own.wrote.keys() {
            let (part, path) = field.place(service);
            if service.is_in_applied_manifest(part, path) {
                continue;
            }
            if *field == Field::Uri && service.is_llm {
                // The CRD requires the key.
                service.set(part, path, "")?;
            } else {
                service.remove(part, path);
            }
        }
        if own.wrote.contains_key(&Field::StorageKey) && Field::StorageKey.of(service).is_none() && !to_s3 {
            own.undo_storage(service, report);
        }
        if own.is_inferred && own.protocol.is_none() && Field::Uri.of(service).is_some() {
            let message = format!(
                "it stays, as nothing tells whether it came from Secret {}; remove it if it did",
                Quoted(secret)
            );
            Field::Uri.warn(service, message, report);
        }
        Ok(())
    }

    /// Deals with what is left of `storage` without its key. KServe would look for that in its default storage.
    fn undo_storage(&self, service: &mut Service, report: &mut Report) {
        let Some(Value::Object(left)) = service.get(Part::Model, STORAGE) else {
            return;
        };
        let path = service.field(Part::Model, STORAGE);
        if left.is_empty() {
            service.remove(Part::Model, STORAGE);
        } else if self.is_inferred && left.keys().eq(["parameters"]) {
            // These only override entries of the Secret, and without a note nothing shows that they were there first.
            report.warn(path, format!("it goes with its key; it also had {}", json!(left)));
            service.remove(Part::Model, STORAGE);
        } else {
            report.warn(path, "what you set here stays without a key; remove it, or set a key");
        }
    }
}

fn has_pull_secret(service: &Service, secret: &str) -> bool {
    let listed = service.get(Part::Pod, &[PULL_SECRETS]).and_then(Value::as_array);
    listed.is_some_and(|items| items.iter().any(|item| item["name"] == secret))
}
