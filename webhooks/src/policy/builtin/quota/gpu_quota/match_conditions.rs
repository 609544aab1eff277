//! The `matchConditions` by which the API server calls us only about GPUs.

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::names::Pattern;
use admitd_quota::requests::fractional;
use admitd_quota::requests::resource_names::{self, DEVICE_CLASS_PREFIX};
use admitd_quota::workload::kind::Role;
use admitd_quota::workload::kinds::resource_claim::BACKS_REQUESTS;
use admitd_quota::workload::pod_sets::paths::{Each, Pods};
use admitd_quota::workload::registry::CountedKinds;
use serde_json::json;

use super::visible_devices::{HARMLESS_VALUES, VARIABLE};

// A condition that runs out of its budget refuses the Pod. Past these lengths it calls us without looking.
const MAX_CONTAINERS: usize = 32;
const MAX_VARIABLES: usize = 1000;
const MAX_RESOURCES: usize = 16;

pub(super) const SCALES_UP: &str = "object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)";

pub(super) fn is_one_of_users(users: &[String]) -> String {
    format!("request.userInfo.username in {}", json!(users))
}

pub(super) fn may_change_charge() -> String {
    format!(
        "request.operation != 'UPDATE' || object.?spec != oldObject.?spec || {} \
         || object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences",
        Hook::METADATA_CHANGES
    )
}

pub(super) fn may_leave_its_pod() -> String {
    format!(
        "request.operation != 'UPDATE' || has(oldObject.metadata.ownerReferences) \
         && (object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences \
         || object.metadata.?annotations[?'{BACKS_REQUESTS}'] != oldObject.metadata.?annotations[?'{BACKS_REQUESTS}'])"
    )
}

pub(super) struct MatchConditions<'a> {
    pub counted: &'a CountedKinds,
    pub with_visible_devices: bool,
}

impl MatchConditions<'_> {
    pub fn pod(&self) -> String {
        let keys = json!(fractional::ANNOTATIONS);
        let share_changes =
            format!("{keys}.exists(k, object.metadata.?annotations[?k] != oldObject.metadata.?annotations[?k])");
        format!(
            "request.operation == 'CREATE' ? {} : {share_changes}",
            self.asks_for_gpus("object")
        )
    }

    /// Whether a claim or a template that has its devices under `spec` asks for GPUs.
    pub fn claim(&self, spec: &str) -> String {
        let is_gpu = matches_any(
            "d.?deviceClassName.orValue('')",
            &self.counted.gpu_settings.gpu_device_classes,
        );
        let requests = field("object", &format!("{spec}.devices.requests"), "[]");
        format!(
            "{requests}.exists(r, ([r.?exactly.orValue({{}})] + r.?firstAvailable.orValue([])).exists(d, {is_gpu}))"
        )
    }

    /// Whether the object has no controller of a counted kind.
    pub fn is_top_level(&self) -> String {
        let mut owners = Vec::new();
        for kind in self
            .counted
            .kinds
            .iter()
            .filter(|kind| !matches!(kind.role, Role::ResourceClaim))
        {
            let resource = kind.source.resource;
            let group = if resource.group.is_empty() {
                "v1"
            } else {
                resource.group
            };
            owners.push(format!("{group}/{}", resource.kind));
        }
        format!(
            "!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) \
             && o.apiVersion.split('/')[0] + '/' + o.kind in {})",
            json!(owners)
        )
    }

    /// Whether one of the templates at `paths` asks for GPUs.
    pub fn templates(&self, paths: &[Pods]) -> String {
        let lists: Vec<String> = paths.iter().map(list_of_templates).collect();
        format!("({}).exists(t, {})", lists.join(" + "), self.asks_for_gpus("t"))
    }

    fn asks_for_gpus(&self, pod: &str) -> String {
        let containers = field(pod, "spec.containers", "[]");
        let init_containers = field(pod, "spec.initContainers", "[]");
        let in_container = self.container_asks();
        let annotations = field(pod, "metadata.annotations", "{}");
        let tests = [
            format!(
                "[{containers}, {init_containers}].exists(l, size(l) > {MAX_CONTAINERS} || l.exists(c, {in_container}))"
            ),
            format!(
                "[{}].exists(r, {})",
                field(pod, "spec.overhead", "{}"),
                self.has_gpu_resource()
            ),
            format!("size({}) > 0", field(pod, "spec.resourceClaims", "[]")),
            format!("{}.exists(k, k in {annotations})", json!(fractional::ANNOTATIONS)),
        ];
        format!("({})", tests.join(" || "))
    }

    fn container_asks(&self) -> String {
        let limits = field("c", "resources.limits", "{}");
        let requests = field("c", "resources.requests", "{}");
        let mut test = format!("[{limits}, {requests}].exists(r, {})", self.has_gpu_resource());
        if self.with_visible_devices {
            let harmless = json!(HARMLESS_VALUES);
            test += &format!(
                " || has(c.env) && (size(c.env) > {MAX_VARIABLES} || c.env.exists(e, e.name == '{VARIABLE}' \
                 && (has(e.valueFrom) || !(e.?value.orValue('') in {harmless}))))"
            );
        }
        test
    }

    /// Whether the map `r` has some of a GPU. Charts often ask for 0.
    fn has_gpu_resource(&self) -> String {
        let gpu_settings = &self.counted.gpu_settings;
        let mut names = gpu_settings.gpu_resource_names.clone();
        names.extend(resource_names::sizes().map(Pattern::trusted));
        let as_resource = |class| Pattern::trusted(&format!("{DEVICE_CLASS_PREFIX}{class}"));
        names.extend(gpu_settings.gpu_device_classes.iter().map(as_resource));
        let is_gpu = matches_any("n", &names);
        format!("size(r) > {MAX_RESOURCES} || r.exists(n, n.contains('/') && ({is_gpu}) && string(r[n]) != '0')")
    }
}

/// The field at `path` below `parent`, or `default` if it is absent.
fn field(parent: &str, path: &str, default: &str) -> String {
    let keys = path.split('.').filter(|key| !key.is_empty());
    let selections: String = keys.map(|key| format!(".?{key}")).collect();
    format!("{parent}{selections}.orValue({default})")
}

fn list_of_templates(pods: &Pods) -> String {
    let Pods { under, template, .. } = pods;
    let below = |path: &str, default| field("object", &format!("spec.{under}.{path}"), default);
    match pods.each {
        Each::Itself => format!("[{}]", below(template, "{}")),
        Each::ItemOf(path) => format!("{}.map(g, {})", below(path, "[]"), field("g", template, "{}")),
        Each::ValueOf(path) => {
            let map = below(path, "{}");
            format!("{map}.map(k, {})", field(&format!("{map}[k]"), template, "{}"))
        }
    }
}

fn matches_any(text: &str, patterns: &[Pattern]) -> String {
    let exact = patterns.iter().filter(|pattern| pattern.prefix().is_none());
    let exact: Vec<&str> = exact.map(Pattern::as_str).collect();
    let mut tests = vec![format!("{text} in {}", json!(exact))];
    for prefix in patterns.iter().filter_map(Pattern::prefix) {
        tests.push(format!("{text}.startsWith({})", json!(prefix)));
    }
    tests.join(" || ")
}
