//! The `isvc-name` policy.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Builtin;
use crate::hook::Hook;
use crate::kserve::{ISVCS, predictor_service};
use crate::names::{MAX_LABEL, has_dns_label_form};
use crate::policy::{Context, Declaration, Policy, Report};
use crate::store::Undecided;
use crate::text::Quoted;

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
    transformer: Option<serde::de::IgnoredAny>,
    canary: Vec<Canary>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Canary {
    predictor: Predictor,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Predictor {
    name: String,
}

impl Spec {
    fn derived_names(&self, name: &str) -> Vec<String> {
        let predictors = [&self.predictor].into_iter().chain(self.canary.iter().map(|canary| &canary.predictor));
        let mut names: Vec<_> = predictors.map(|predictor| predictor_service(name, &predictor.name)).collect();
        names.extend(self.transformer.map(|_| format!("{name}-transformer")));
        names.dedup();
        names
    }
}

impl Policy for IsvcName {
    fn declare(&self) -> Declaration {
        Declaration::new([Hook::validate(ISVCS)])
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let meta = &cx.object.meta;
        let (path, name) = if meta.name.is_empty() && !meta.generate_name.is_empty() {
            ("metadata.generateName", meta.generate_name.chars().take(MAX_PREFIX).chain(['x'; 5]).collect())
        } else {
            ("metadata.name", meta.name.clone())
        };
        let length = name.chars().count();
        if cx.is_create() && length > MAX_NAME {
            let message = format!(
                "the name has {length} characters, and {MAX_NAME} is the limit, as KServe adds \"-predictor\"; shorten it"
            );
            report.deny("too-long", path, message);
        }
        if cx.is_create() && !(has_dns_label_form(&name) && name.starts_with(|c: char| c.is_ascii_lowercase())) {
            let message = format!(
                "{} is no name for a Service; start with a letter, use only a-z, 0-9 and \"-\", and do not end in \"-\"",
                Quoted(&name)
            );
            report.deny("format", path, message);
        }

        let mut overlong = cx.object.spec::<Spec>()?.derived_names(&name);
        overlong.retain(|derived| derived.len() > MAX_DERIVED);
        if !overlong.is_empty() {
            let known = cx.old_spec::<Spec>().map(|old| old.derived_names(&name)).unwrap_or_default();
            for derived in overlong.iter().filter(|derived| !known.contains(derived)) {
                report.warn(
                    path,
                    format!("{} has over {MAX_DERIVED} characters, too many for KServe's label", Quoted(derived)),
                );
            }
        }
        Ok(())
    }
}
