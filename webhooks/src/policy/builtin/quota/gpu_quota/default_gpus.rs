//! The GPUs that a LimitRange will give to a workload's Pods, although its templates name none.

use admitd_core::k8s::json::slot;
use admitd_core::k8s::object::Object;
use admitd_core::store::Undecided;
use admitd_quota::requests::limit_range::LimitRange;
use admitd_quota::usage::Usage;
use admitd_quota::workload::kinds::table::TABLE;
use serde_json::Value;

use crate::policy::Context;

/// The text of `object` with the defaults of its namespace in each container. `None` if it gets none.
pub(super) fn filled_in(object: &Object, cx: &Context, usage: &Usage) -> Result<Option<String>, Undecided> {
    let has_defaults =
        usage.discovered().with_default_gpus.contains(cx.namespace) && cx.request.sub_resource.is_empty();
    let Some(row) = TABLE.iter().find(|row| has_defaults && cx.is(row.resource)) else {
        return Ok(None);
    };
    let ranges = cx.read.list::<LimitRange>(cx.namespace)?;
    let defaults: Vec<_> = ranges
        .iter()
        .flat_map(|(_, range)| range.default_gpus(usage.hardware()))
        .collect();
    let mut tree = object.to_value()?;
    let mut is_changed = false;
    for (_, template) in row.templates_in(&tree) {
        for list in ["containers", "initContainers"] {
            let Some(Value::Array(containers)) = tree.pointer_mut(&format!("{template}/spec/{list}")) else {
                continue;
            };
            for container in containers {
                for (resource, count) in &defaults {
                    if container["resources"]["limits"][resource].is_null() {
                        *slot(container, &["resources", "limits", resource]) = (*count).into();
                        is_changed = true;
                    }
                }
            }
        }
    }
    Ok(is_changed.then(|| tree.to_string()))
}
