//! The `matchConditions` by which the API server calls us only about GPUs.

pub(super) mod claims;

use admitd_core::admission::hook::Hook;
use admitd_core::k8s::names::Pattern;
use admitd_core::k8s::resource::Resource;
use admitd_quota::requests::fractional;
use admitd_quota::requests::resource_names::{self, DEVICE_CLASS_PREFIX};
use admitd_quota::usage::hardware::Discovered;
use admitd_quota::workload::kind::Role;
use admitd_quota::workload::kinds::pod::stopping::MAX_SECONDS_UNSEEN;
use admitd_quota::workload::kinds::table::ROLLOUTS;
use admitd_quota::workload::pod_sets::paths::{Each, Pods};
use admitd_quota::workload::preemptible::{AWAITS_PREEMPTION, PREEMPTIBLE_LABEL};
use admitd_quota::workload::registry::CountedKinds;
use serde_json::json;

use super::visible_devices::{CDI_ANNOTATION, HARMLESS_VALUES, VARIABLE};

// A condition that runs out of its budget refuses the Pod. Past these lengths it calls us without looking.
const MAX_CONTAINERS: usize = 32;
const MAX_VARIABLES: usize = 500;
const MAX_RESOURCES: usize = 16;
const MAX_ANNOTATIONS: usize = 1000;
const MAX_NAMESPACES: usize = 200;

const INIT_CONTAINERS: &str = "object.spec.?initContainers.orValue([])";

pub(super) const SCALES_UP: &str = "object.?spec.?replicas.orValue(0) > oldObject.?spec.?replicas.orValue(0)";

pub(super) const HAS_NO_CONTROLLER: &str =
    "!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))";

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

fn is_preemptible(pod: &str) -> String {
    format!("{pod}.metadata.?labels[?'{PREEMPTIBLE_LABEL}'].orValue('') == 'true'")
}

/// Whether a delete gives a preemptible Pod more than `longest` seconds to stop.
pub(super) fn delays_preemptible_pod(longest: u16) -> String {
    format!(
        "request.options.?gracePeriodSeconds.orValue(0) > {longest} && {}",
        is_preemptible("oldObject")
    )
}

/// Whether a delete may shorten a long grace period that a kubelet is keeping to.
pub(super) fn cuts_long_grace_period() -> String {
    format!(
        "has(request.options.gracePeriodSeconds) && !request.userInfo.username.startsWith('system:node:') \
             && (oldObject.metadata.?deletionGracePeriodSeconds.orValue(0) > {MAX_SECONDS_UNSEEN} || has(oldObject.spec.activeDeadlineSeconds) \
             && oldObject.spec.?terminationGracePeriodSeconds.orValue(0) > {MAX_SECONDS_UNSEEN})"
    )
}

pub(super) const EVICTS_WITH_GRACE_PERIOD: &str = "object.?deleteOptions.?gracePeriodSeconds.hasValue()";

pub(super) fn debug_container_shows_devices() -> String {
    let containers = field("object", "spec.ephemeralContainers", "[]");
    format!(
        "size({containers}) > {MAX_CONTAINERS} || {containers}.exists(c, {})",
        sets_variable()
    )
}

/// Whether the container `c` may set NVIDIA_VISIBLE_DEVICES to something that shows GPUs.
fn sets_variable() -> String {
    let harmless = json!(HARMLESS_VALUES);
    format!(
        "has(c.env) && (size(c.env) > {MAX_VARIABLES} || c.env.exists(e, e.name == '{VARIABLE}' \
         && (has(e.valueFrom) || !(e.?value.orValue('') in {harmless}))))"
    )
}

pub(super) struct MatchConditions<'a> {
    pub counted: &'a CountedKinds,
    pub discovered: &'a Discovered,
    pub with_visible_devices: bool,
}

impl MatchConditions<'_> {
    /// Whether a Pod with GPUs is updated in a way that can raise its charge or hinder its preemption.
    pub fn updated_pod(&self) -> String {
        let annotations = |pod| field(pod, "metadata.annotations", "{}");
        let (new, old) = (annotations("object"), annotations("oldObject"));
        let mut annotation_changes = format!("{}.exists(k, {new}[?k] != {old}[?k])", json!(fractional::ANNOTATIONS));
        if self.with_visible_devices {
            annotation_changes += &format!(" || {new} != {old} && ({})", has_cdi_annotation("object"));
        }
        // Only a Pod with a gate can change its selector. Removing our own gate as well as the last one is growth.
        let gated_pod_changes = "has(oldObject.spec.schedulingGates) && object.spec != oldObject.spec";
        let gets_charged = format!(
            "{} && !({}) || '{AWAITS_PREEMPTION}' in {new} && !('{AWAITS_PREEMPTION}' in {old})",
            is_preemptible("oldObject"),
            is_preemptible("object")
        );
        // The Job controller's removal of its finalizer is the usual update, and must not wait for admitd.
        let borrower_may_grow = format!(
            "{} && (object.spec != oldObject.spec || {new} != {old} || object.metadata.labels != {} \
             || !{}.all(x, x in {}) || !{}.all(x, x in {}))",
            is_preemptible("object"),
            field("oldObject", "metadata.labels", "{}"),
            field("object", "metadata.finalizers", "[]"),
            field("oldObject", "metadata.finalizers", "[]"),
            field("object", "metadata.ownerReferences", "[]"),
            field("oldObject", "metadata.ownerReferences", "[]"),
        );
        format!(
            "({gated_pod_changes} || {gets_charged} || {borrower_may_grow}) && ({}) || {annotation_changes}",
            self.new_pod()
        )
    }

    /// Whether a Pod asks for GPUs in any way.
    ///
    /// Every new Pod pays for this by its length, since the API server plans a condition anew for each request. It takes
    /// no request for a device without the same limit, but for names in Kubernetes' own domain, such as a DRA class's.
    pub fn new_pod(&self) -> String {
        let mut in_container = format!(
            "has(c.resources.limits) && ({}) || has(c.resources.requests) \
             && (size(c.resources.requests) > {MAX_RESOURCES} || c.resources.requests.exists(n, n.contains('kubernetes.io/')))",
            self.has_gpu_resource("c.resources.limits")
        );
        let mut is_key = format!("k in {}", json!(fractional::ANNOTATIONS));
        if self.with_visible_devices {
            in_container += &format!(" || {}", sets_variable());
            is_key += &format!(" || k.startsWith('{CDI_ANNOTATION}')");
        }
        format!(
            "[object.spec.containers, {INIT_CONTAINERS}].exists(l, size(l) > {MAX_CONTAINERS} || l.exists(c, {in_container})) \
             || has(object.spec.resourceClaims) \
             || has(object.spec.overhead) && object.spec.overhead.exists(n, n.contains('/')) || has(object.metadata.annotations) \
             && (size(object.metadata.annotations) > {MAX_ANNOTATIONS} || object.metadata.annotations.exists(k, {is_key}))"
        )
    }

    /// The usual ways in which a Pod asks for GPUs, for the entry that patches. It fails open, so it needs no bounds,
    /// and a Pod that it misses is still checked.
    pub fn usual_gpu_pod(&self) -> String {
        let shares = fractional::ANNOTATIONS.map(|key| format!("object.metadata.?annotations[?'{key}'].hasValue()"));
        format!(
            "(object.spec.containers + {INIT_CONTAINERS}).exists(c, has(c.resources.limits) && c.resources.limits.exists(n, {})) || has(object.spec.resourceClaims) || {}",
            self.is_gpu_name("c.resources.limits"),
            shares.join(" || ")
        )
    }

    /// The device classes that give GPUs.
    fn classes(&self) -> Vec<Pattern> {
        let named = self.counted.gpu_settings.gpu_device_classes.clone();
        super::including(named, self.discovered.classes.classes.keys().map(String::as_str))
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

    /// Whether one of the templates at `paths` asks for GPUs, or may get some from elsewhere.
    pub fn templates(&self, resource: &Resource, paths: &[Pods]) -> String {
        let lists: Vec<String> = paths.iter().map(list_of_templates).collect();
        let mut test = format!("({}).exists(t, {})", lists.join(" + "), self.asks_for_gpus("t"));
        if *resource == ROLLOUTS {
            test += " || object.?spec.?workloadRef.hasValue()";
        }
        match &self.discovered.with_default_gpus {
            namespaces if namespaces.is_empty() => test,
            namespaces if namespaces.len() > MAX_NAMESPACES => "true".into(),
            namespaces => format!("request.namespace in {} || {test}", json!(namespaces)),
        }
    }

    /// Whether the template `pod` asks for GPUs in any way.
    fn asks_for_gpus(&self, pod: &str) -> String {
        let containers = field(pod, "spec.containers", "[]");
        let init_containers = field(pod, "spec.initContainers", "[]");
        let in_container = self.container_asks();
        let annotations = field(pod, "metadata.annotations", "{}");
        let mut tests = vec![
            format!(
                "[{containers}, {init_containers}].exists(l, size(l) > {MAX_CONTAINERS} || l.exists(c, {in_container}))"
            ),
            format!(
                "[{}].exists(r, {})",
                field(pod, "spec.overhead", "{}"),
                self.has_gpu_resource("r")
            ),
            format!("size({}) > 0", field(pod, "spec.resourceClaims", "[]")),
            format!("{}.exists(k, k in {annotations})", json!(fractional::ANNOTATIONS)),
        ];
        tests.extend(self.with_visible_devices.then(|| has_cdi_annotation(pod)));
        format!("({})", tests.join(" || "))
    }

    fn container_asks(&self) -> String {
        let limits = field("c", "resources.limits", "{}");
        let requests = field("c", "resources.requests", "{}");
        let mut test = format!("[{limits}, {requests}].exists(r, {})", self.has_gpu_resource("r"));
        if self.with_visible_devices {
            test += &format!(" || {}", sets_variable());
        }
        test
    }

    /// Whether `map` has some of a GPU. Charts often ask for 0.
    fn has_gpu_resource(&self, map: &str) -> String {
        format!(
            "size({map}) > {MAX_RESOURCES} || {map}.exists(n, {})",
            self.is_gpu_name(map)
        )
    }

    /// Whether the key `n` of `map` names a GPU, and its value is not 0.
    fn is_gpu_name(&self, map: &str) -> String {
        let gpu_settings = &self.counted.gpu_settings;
        let mut names = gpu_settings.gpu_resource_names.clone();
        names.extend(resource_names::sizes().map(Pattern::trusted));
        let as_resource = |class| Pattern::trusted(&format!("{DEVICE_CLASS_PREFIX}{class}"));
        names.extend(self.classes().into_iter().map(as_resource));
        names.extend(
            self.discovered
                .classes
                .resources
                .keys()
                .map(|name| Pattern::trusted(name)),
        );
        // The API server plans one string far more quickly than a list.
        let list = |words: Vec<&str>| match words[..] {
            [] => "[]".into(),
            _ => format!("{}.split(' ')", json!(words.join(" "))),
        };
        let whole_names = names.iter().filter(|name| name.prefix().is_none());
        let whole_names = list(whole_names.map(Pattern::as_str).collect());
        let prefixes = list(names.iter().filter_map(Pattern::prefix).collect());
        format!(
            "n.contains('/') && (n in {whole_names} || {prefixes}.exists(p, n.startsWith(p))) && string({map}[n]) != '0'"
        )
    }
}

fn has_cdi_annotation(pod: &str) -> String {
    let annotations = field(pod, "metadata.annotations", "{}");
    format!("size({annotations}) > {MAX_ANNOTATIONS} || {annotations}.exists(k, k.startsWith('{CDI_ANNOTATION}'))")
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
