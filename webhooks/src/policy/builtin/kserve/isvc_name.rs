//! The `isvc-name` policy.

use std::collections::BTreeSet;

use admitd_core::admission::hook::Hook;
use admitd_core::apis::kserve::{ISVCS, predictor_service};
use admitd_core::k8s::names::{MAX_LABEL, has_dns_label_form};
use admitd_core::k8s::object::Meta;
use admitd_core::k8s::text::Quoted;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};

const MAX_NAME: usize = MAX_LABEL - "-predictor".len();
const MAX_DERIVED: usize = MAX_LABEL - "isvc.".len();
/// The API server keeps this much of a `generateName`, and adds five characters.
const MAX_PREFIX: usize = 58;

/// Denies KServe InferenceService names from which KServe cannot make a Service.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IsvcName {}

impl Builtin for IsvcName {
    const ID: &str = "isvc-name";
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    predictor: Predictor,
    transformer: Option<IgnoredAny>,
    canary: Vec<Canary>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Canary {
    predictor: Predictor,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Predictor {
    name: String,
    worker_spec: Option<IgnoredAny>,
}

impl Spec {
    /// Each name that KServe derives, and whether that gets a host.
    fn derived_names(&self, name: &str) -> BTreeSet<(String, bool)> {
        let mut names = BTreeSet::new();
        let predictor = predictor_service(name, &self.predictor.name);
        if self.predictor.worker_spec.is_some() {
            names.insert((format!("{predictor}-worker"), false));
        }
        names.insert((predictor, true));
        for canary in &self.canary {
            names.insert((predictor_service(name, &canary.predictor.name), true));
        }
        if self.transformer.is_some() {
            names.insert((format!("{name}-transformer"), true));
        }
        names
    }
}

/// The name that a service has, or one like that which it will get.
struct Name {
    /// The field that it comes from.
    path: &'static str,
    name: String,
}

impl Name {
    fn of(meta: &Meta) -> Self {
        if meta.name.is_empty() && !meta.generate_name.is_empty() {
            let prefix: String = meta.generate_name.chars().take(MAX_PREFIX).collect();
            return Self {
                path: "metadata.generateName",
                name: prefix + "xxxxx",
            };
        }
        Self {
            path: "metadata.name",
            name: meta.name.clone(),
        }
    }
}

fn check_name(name: &str, path: &str, report: &mut Report) {
    let length = name.chars().count();
    if length > MAX_NAME {
        let message = format!(
            "the name has {length} characters, and {MAX_NAME} is the limit, as KServe adds \"-predictor\"; shorten it"
        );
        report.deny("too-long", path, message);
    }
    if !has_dns_label_form(name) || !name.starts_with(|c: char| c.is_ascii_lowercase()) {
        let message = format!(
            "{} is no name for a Service; start with a letter, use only a-z, 0-9 and \"-\", and do not end in \"-\"",
            Quoted(name)
        );
        report.deny("format", path, message);
    }
}

/// The one warning for a derived name, with each limit that it passes.
fn overflow((derived, has_host): &(String, bool), namespace: &str) -> Option<String> {
    let mut faults = Vec::new();
    if derived.len() > MAX_DERIVED {
        faults.push(format!(
            "{} has over {MAX_DERIVED} characters, too many for KServe's label",
            Quoted(derived)
        ));
    }
    // KServe's default domain template makes this one DNS label.
    let host = format!("{derived}-{namespace}");
    if *has_host && host.len() > MAX_LABEL {
        faults.push(format!(
            "{} has over {MAX_LABEL} characters, too many for KServe's host name",
            Quoted(&host)
        ));
    }
    if faults.is_empty() {
        return None;
    }
    Some(format!("{}; shorten the name", faults.join(", and ")))
}

impl Policy for IsvcName {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(ISVCS)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let Name { path, name } = Name::of(&cx.object.meta);
        if cx.is_create() {
            check_name(&name, path, report);
        }

        let mut warnings = Vec::new();
        for derived in cx.object.spec::<Spec>()?.derived_names(&name) {
            if let Some(message) = overflow(&derived, cx.namespace) {
                warnings.push((derived, message));
            }
        }
        // Most names fit, and then the old object need not be decoded.
        if warnings.is_empty() {
            return Ok(());
        }
        let known = cx
            .old_spec::<Spec>()
            .map(|old| old.derived_names(&name))
            .unwrap_or_default();
        for (derived, message) in warnings {
            if !known.contains(&derived) {
                report.warn(path, message);
            }
        }
        Ok(())
    }
}
