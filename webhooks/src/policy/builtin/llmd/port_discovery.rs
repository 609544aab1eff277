//! The `port-discovery` policy.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::pool::Pool;
use crate::admission::hook::Hook;
use crate::apis::llmd::{Declared, PORT_ANNOTATIONS, effective_ports, port_annotation_faults, port_list};
use crate::k8s::core::PODS;
use crate::k8s::json::{child_path, slot};
use crate::k8s::text::listed;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report};
use crate::view::Undecided;

/// Tidies the annotations that list a Pod's active ports, and denies those that are no lists.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PortDiscovery {}

impl Builtin for PortDiscovery {
    const ID: &str = "port-discovery";
}

fn is_changed(cx: &Context, key: &str) -> bool {
    cx.old
        .is_none_or(|old| old.meta.annotations.get(key) != cx.object.meta.annotations.get(key))
}

impl Policy for PortDiscovery {
    fn declare(&self) -> Declaration {
        let [first, second] = PORT_ANNOTATIONS;
        let annotated = format!("object.metadata.?annotations.orValue({{}}).exists(k, k in ['{first}', '{second}'])");
        Declaration::new([Hook::mutate(PODS), Hook::validate(PODS)].map(|hook| hook.when(&annotated).fail_open()))
            .reading::<Pool>()
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Value>, Undecided> {
        let meta = &cx.object.meta;
        let tidied = |key: &'static str| {
            let given = meta.annotations.get(key).filter(|_| is_changed(cx, key))?;
            let tidy = port_list(given)
                .ok()?
                .iter()
                .map(u16::to_string)
                .collect::<Vec<_>>()
                .join(",");
            (tidy != *given && !Declared::of(meta).has_annotation(key)).then_some((key, tidy))
        };
        let changes: Vec<_> = PORT_ANNOTATIONS.into_iter().filter_map(tidied).collect();
        if changes.is_empty() {
            return Ok(None);
        }
        let mut pod = cx.object.to_value()?;
        for (key, tidy) in changes {
            *slot(&mut pod, &["metadata", "annotations", key]) = tidy.into();
        }
        Ok(Some(pod))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        let meta = &cx.object.meta;
        let path = |key| child_path("metadata.annotations", key);
        for (keys, message) in port_annotation_faults(&meta.annotations) {
            if let Some(key) = keys.into_iter().find(|key| is_changed(cx, key)) {
                report.deny("port-list", path(key), message);
            }
        }
        let Some((key, Ok(ports))) = effective_ports(&meta.annotations).map(|(key, list)| (key, port_list(list)))
        else {
            return Ok(());
        };
        let mut pools = Pool::all(cx.namespace, cx.read)?;
        pools.retain(|(_, pool)| pool.selects(&meta.labels));
        for port in ports
            .iter()
            .filter(|port| !pools.is_empty() && !pools.iter().any(|(_, pool)| pool.ports.contains(port)))
        {
            let names = listed(pools.iter().map(|(name, _)| name));
            report.warn(path(key), format!("{port} is no target port of InferencePool {names}"));
        }
        Ok(())
    }
}
