//! Whose a workload is, and how old. This is for people to read, and no verdict depends on it.

use admitd_core::k8s::object::Meta;
use admitd_core::k8s::text::clipped;
use jiff::Timestamp;

/// The annotation that has the user who created a workload.
pub const CREATED_BY: &str = "admitd.dev/created-by";

/// In bytes. A tenant can write any number of labels, and annotations of any length.
const LONGEST_VALUE: usize = 128;
const MOST_KEPT: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct About {
    pub created: Option<Timestamp>,
    pub has_controller: bool,
    /// The labels and annotations that may name the owner, each as a line `key=value`.
    entries: Box<str>,
}

impl About {
    /// Keeps what `owner_keys` may pick. A reader that does not know them passes `None`, and keeps all that is short.
    pub fn of(meta: &Meta, owner_keys: Option<&[String]>) -> Self {
        let may_name_owner = |(key, value): &(&String, &String)| match owner_keys {
            Some(keys) => keys.contains(key),
            None => value.len() <= LONGEST_VALUE && !key.starts_with("admitd.dev/"),
        };
        let others = meta.labels.iter().chain(&meta.annotations).filter(may_name_owner);
        let mut entries = String::new();
        for (key, value) in meta.annotations.get_key_value(CREATED_BY).into_iter().chain(others) {
            if entries.len() < MOST_KEPT && !value.is_empty() {
                entries += &format!("{key}={}\n", clipped(value, LONGEST_VALUE).replace('\n', " "));
            }
        }
        Self {
            created: meta.creation_timestamp.as_ref().and_then(|time| time.parse().ok()),
            has_controller: meta.controller().is_some(),
            entries: entries.into(),
        }
    }

    /// The value of the first of `owner_keys` that the workload has, or else the user who created it.
    pub fn owner(&self, owner_keys: &[String]) -> Option<&str> {
        let value_of = |key: &str| {
            self.entries
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
        };
        owner_keys
            .iter()
            .map(String::as_str)
            .chain([CREATED_BY])
            .find_map(value_of)
    }
}
