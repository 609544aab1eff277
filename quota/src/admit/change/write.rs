//! How the ledger names one attempt to write an object.

use admitd_core::k8s::names::{is_dns_label, is_dns_subdomain};
use admitd_core::k8s::resource::Key;
use serde::{Deserialize, Serialize};

/// How to tell from a view that a write is over.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stamp {
    /// A create, with the uid that the object will have.
    Uid(String),
    /// An update, with the version that it replaces.
    Base(u64),
}

/// One attempt to write one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// The object's resource, as `plural.group`.
    pub resource: String,
    /// The object.
    pub object: Key,
    /// Which attempt it is.
    pub stamp: Stamp,
}

impl Write {
    /// Whether the API server could have asked about it. Anyone who reaches our port can make up others.
    pub(crate) fn could_be_stored(&self) -> bool {
        const UUID_LENGTH: usize = 36;
        let is_uid = |uid: &str| {
            uid.len() <= UUID_LENGTH && uid.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        let has_valid_stamp = match &self.stamp {
            Stamp::Uid(uid) => is_uid(uid),
            Stamp::Base(_) => true,
        };
        has_valid_stamp && is_dns_label(&self.object.namespace) && is_dns_subdomain(&self.object.name)
    }
}
