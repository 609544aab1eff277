//! The ClusterRoleBindings that let a service's auth proxy review tokens.

use std::collections::BTreeSet;

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::isvc::{Isvc, UNKNOWN_ACCOUNT};
use crate::controller::kserve::odh::RBAC;
use crate::controller::runtime::{Context, Derived, Item, Plan, Stop, Watched};

pub(super) const CLUSTER_ROLE_BINDINGS: Resource =
    Resource::built_in(RBAC, "clusterrolebindings", "ClusterRoleBinding").cluster_scoped();
pub(super) const DELEGATOR: &str = "system:auth-delegator";

/// One of our ClusterRoleBindings.
#[derive(Debug, Default, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Binding {
    subjects: Vec<Subject>,
}

impl Watched for Binding {
    const RESOURCE: Resource = CLUSTER_ROLE_BINDINGS;

    fn read(object: &Object) -> Result<Self, DecodeError> {
        object.decode()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Subject {
    kind: String,
    namespace: String,
    name: String,
}

impl Subject {
    pub fn new(namespace: &str, account: &str) -> Self {
        Self {
            kind: "ServiceAccount".into(),
            namespace: namespace.into(),
            name: account.into(),
        }
    }

    fn of(isvc: &Item<Isvc>) -> Option<Self> {
        let predictor = isvc.predictor.as_ref()?;
        Some(Self::new(&isvc.meta.namespace, predictor.account()))
    }
}

pub(super) fn binding_of(cluster_role: &str, subjects: impl Serialize) -> Value {
    json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": cluster_role}, "subjects": subjects})
}

pub(super) fn plan(name: &str, cx: &Context, plan: &mut Plan) -> Result<(), Stop> {
    let subjects = wanted_subjects(name, cx)?;
    if !subjects.is_empty() {
        let content = binding_of(DELEGATOR, subjects);
        plan.want(Derived::new(CLUSTER_ROLE_BINDINGS, "", name, content));
    } else if cx.get::<Binding>("", name)?.is_none() {
        // Our watch may not show it yet, and its subjects may have to stay.
        plan.keep_the_rest();
    }
    Ok(())
}

/// Whether the service's account is still bound, though no service needs that.
pub(super) fn is_left_over(isvc: &Item<Isvc>, cx: &Context) -> Result<bool, Stop> {
    let Some(name) = &isvc.binding else { return Ok(false) };
    let Some(subject) = Subject::of(isvc) else {
        return Ok(false);
    };
    let Some(stored) = cx.get::<Binding>("", name)? else {
        return Ok(false);
    };
    Ok(stored.subjects.contains(&subject) && !wanted_subjects(name, cx)?.contains(&subject))
}

/// There may be several, since different pairs of namespace and account can spell one name.
fn wanted_subjects(name: &str, cx: &Context) -> Result<BTreeSet<Subject>, Stop> {
    let users = cx.indexed::<Isvc>(name, None)?;
    let mut subjects: BTreeSet<Subject> = users.into_iter().filter_map(Subject::of).collect();
    let Some(stored) = cx.get::<Binding>("", name)? else {
        return Ok(subjects);
    };
    for subject in &stored.subjects {
        // A subject that this name does not spell was put there by someone else.
        if name != format!("{}-{}-auth-delegator", subject.namespace, subject.name) {
            continue;
        }
        // An unreadable service may use any account of its own namespace, and of no other.
        let unreadable = cx.indexed::<Isvc>(UNKNOWN_ACCOUNT, Some(&subject.namespace))?;
        if !unreadable.is_empty() {
            subjects.insert(subject.clone());
        }
    }
    Ok(subjects)
}
