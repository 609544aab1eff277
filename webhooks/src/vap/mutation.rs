//! One entry of a MutatingAdmissionPolicy's `mutations`.

use admitd_core::k8s::object::DecodeError;
use json_patch::{Patch, PatchErrorKind};
use serde::Deserialize;
use serde_json::Value;

use super::Setting;
use super::merge::merge;
use super::outcome::Outcome;
use crate::cel::Program;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct MutationSpec {
    patch_type: PatchType,
    apply_configuration: Expression,
    json_patch: Expression,
}

#[derive(Clone, Copy, Default, Deserialize)]
enum PatchType {
    #[default]
    ApplyConfiguration,
    #[serde(rename = "JSONPatch")]
    JsonPatch,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    expression: String,
}

pub(super) struct Mutation {
    pub program: Program,
    patch_type: PatchType,
}

impl MutationSpec {
    /// `compile` is given the path and the text of the expression.
    pub fn compile(
        &self,
        compile: impl Fn(&str, &str) -> Result<Program, DecodeError>,
    ) -> Result<Mutation, DecodeError> {
        let program = match self.patch_type {
            PatchType::ApplyConfiguration => {
                compile("applyConfiguration.expression", &self.apply_configuration.expression)
            }
            PatchType::JsonPatch => compile("jsonPatch.expression", &self.json_patch.expression),
        };
        Ok(Mutation {
            program: program?,
            patch_type: self.patch_type,
        })
    }
}

impl Mutation {
    /// `object` as the `result` of the expression changes it.
    pub fn apply(&self, result: &cel::Value, object: &Value, setting: &Setting) -> Result<Value, Outcome> {
        let misconfigured = |cause: &str| Outcome::Misconfigured(cause.into());
        let result = result
            .json()
            .map_err(|_| misconfigured("a mutation gives a value that JSON cannot hold"))?;
        let mut changed = object.clone();
        match self.patch_type {
            PatchType::ApplyConfiguration if result.is_object() => merge(&mut changed, result, setting)?,
            PatchType::ApplyConfiguration => return Err(misconfigured("an applyConfiguration gives no Object")),
            PatchType::JsonPatch => {
                let patch: Patch = serde_json::from_value(result)
                    .map_err(|_| misconfigured("a jsonPatch gives no list of JSONPatch"))?;
                match json_patch::patch(&mut changed, &patch) {
                    // A test that fails leaves the object as it was.
                    Err(error) if !matches!(error.kind, PatchErrorKind::TestFailed) => {
                        return Err(misconfigured(&format!("its JSON Patch does not apply: {error}")));
                    }
                    _ => {}
                }
            }
        }
        Ok(changed)
    }
}
