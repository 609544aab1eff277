//! The `port-discovery` policy.

use admitd_core::admission::hook::Hook;
use admitd_core::apis::llmd::{Declared, PORT_ANNOTATIONS, effective_ports, port_annotation_faults, port_list};
use admitd_core::k8s::core::PODS;
use admitd_core::k8s::json::{child_path, slot};
use admitd_core::k8s::text::listed;
use admitd_core::store::Undecided;
use schemars::JsonSchema;
use serde::Deserialize;

use super::pool::Pool;
use crate::policy::builtin::listing::Builtin;
use crate::policy::{Context, Declaration, Policy, Report, Revision};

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

/// The annotation `key` as it should be written, if that differs and we may change it.
fn tidied(cx: &Context, key: &str) -> Option<String> {
    let meta = &cx.object.meta;
    let given = meta.annotations.get(key)?;
    if !is_changed(cx, key) {
        return None;
    }
    let ports = port_list(given).ok()?;
    let numbers: Vec<String> = ports.iter().map(u16::to_string).collect();
    let tidy = numbers.join(",");
    if tidy == *given || Declared::of(meta).has_annotation(key) {
        return None;
    }
    Some(tidy)
}

/// Warns of each active port that none of the Pod's pools would send to.
fn check_target_ports(cx: &Context, report: &mut Report) -> Result<(), Undecided> {
    let meta = &cx.object.meta;
    let Some((key, list)) = effective_ports(&meta.annotations) else {
        return Ok(());
    };
    let Ok(ports) = port_list(list) else { return Ok(()) };
    let mut pools = Pool::all(cx.namespace, cx.read)?;
    pools.retain(|(_, pool)| pool.selects(&meta.labels));
    if pools.is_empty() {
        return Ok(());
    }
    for port in ports {
        if !pools.iter().any(|(_, pool)| pool.ports.contains(&port)) {
            let names = listed(pools.iter().map(|(name, _)| name));
            let message = format!("{port} is no target port of InferencePool {names}");
            report.warn(child_path("metadata.annotations", key), message);
        }
    }
    Ok(())
}

impl Policy for PortDiscovery {
    fn declare(&self) -> Declaration {
        let [first, second] = PORT_ANNOTATIONS;
        let annotated = format!("object.metadata.?annotations.orValue({{}}).exists(k, k in ['{first}', '{second}'])");
        let hooks = [Hook::mutate(PODS), Hook::validate(PODS)].map(|hook| hook.when(&annotated).fail_open());
        Declaration::new(hooks).reading::<Pool>()
    }

    fn mutate(&self, cx: &Context, _: &mut Report) -> Result<Option<Revision>, Undecided> {
        let mut changes = Vec::new();
        for key in PORT_ANNOTATIONS {
            if let Some(tidy) = tidied(cx, key) {
                changes.push((key, tidy));
            }
        }
        if changes.is_empty() {
            return Ok(None);
        }
        let mut pod = cx.object.to_value()?;
        for (key, tidy) in changes {
            *slot(&mut pod, &["metadata", "annotations", key]) = tidy.into();
        }
        Ok(Some(Revision::Object(pod)))
    }

    fn validate(&self, cx: &Context, report: &mut Report) -> Result<(), Undecided> {
        for (keys, message) in port_annotation_faults(&cx.object.meta.annotations) {
            if let Some(key) = keys.into_iter().find(|key| is_changed(cx, key)) {
                report.deny("port-list", child_path("metadata.annotations", key), message);
            }
        }
        match check_target_ports(cx, report) {
            // The pools only give warnings, so a Pod does not fail with them.
            Err(Undecided::Failed(_)) => Ok(()),
            outcome => outcome,
        }
    }
}
