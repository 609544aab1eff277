//! Kubernetes' own resources in the groups that people name most.

/// Each of these groups has no other resource that can be written.
const GROUPS: [(&str, &str); 8] = [
    (
        "",
        "bindings configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods \
         podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services",
    ),
    (
        "apps",
        "controllerrevisions daemonsets deployments replicasets statefulsets",
    ),
    ("autoscaling", "horizontalpodautoscalers"),
    ("batch", "cronjobs jobs"),
    ("extensions", ""),
    (
        "networking.k8s.io",
        "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
    ),
    ("policy", "poddisruptionbudgets"),
    (
        "rbac.authorization.k8s.io",
        "clusterrolebindings clusterroles rolebindings roles",
    ),
];

/// Whether it is one of the groups whose resources are all known.
pub fn is_known_group(group: &str) -> bool {
    GROUPS.iter().any(|(known, _)| *known == group)
}

/// Each as its group and its plural.
pub fn resources() -> impl Iterator<Item = (&'static str, &'static str)> {
    let of_group =
        |(group, plurals): (&'static str, &'static str)| plurals.split_whitespace().map(move |plural| (group, plural));
    GROUPS.into_iter().flat_map(of_group)
}
