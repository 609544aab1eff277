//! Kueue's ClusterQueues and cohorts, as quotas.
//!
//! | Kueue | Becomes |
//! | --- | --- |
//! | A queue or a cohort that is in no cohort | A limit of all the `nominalQuota` in it |
//! | A queue in a cohort | A guarantee of its `nominalQuota`, and a limit of that plus its `borrowingLimit` |
//! | A LocalQueue | A namespace of its ClusterQueue's quota. A queue's own selector often takes all namespaces. |

use std::collections::BTreeMap;

use admitd_core::k8s::object::{DecodeError, Object};
use admitd_core::k8s::resource::Resource;
use admitd_core::store::{Projection, Reader, Source};
use admitd_quota::usage::UsageView;
use serde::Deserialize;

use super::count::Count;
use super::tree::{Proposed, TOP, Tree};

const GROUP: &str = "kueue.x-k8s.io";
const VERSIONS: &[&str] = &["v1beta2", "v1beta1"];
/// With the top quota, a queue and a namespace, this is the deepest that a tree may be. It also ends a cycle.
const MOST_COHORTS_ABOVE: usize = 5;

/// The spec of a ClusterQueue or of a Cohort.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Member {
    #[serde(alias = "cohort", alias = "parentName")]
    cohort_name: String,
    resource_groups: Vec<ResourceGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceGroup {
    flavors: Vec<Flavor>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Flavor {
    resources: Vec<FlavorQuota>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FlavorQuota {
    name: String,
    nominal_quota: Count,
    borrowing_limit: Option<Count>,
}

struct ClusterQueue(Member);
struct Cohort(Member);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LocalQueue {
    cluster_queue: String,
}

impl Projection for ClusterQueue {
    const RESOURCE: Resource = Resource::custom(GROUP, "clusterqueues", "ClusterQueue", VERSIONS).cluster_scoped();

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for Cohort {
    const RESOURCE: Resource = Resource::custom(GROUP, "cohorts", "Cohort", VERSIONS).cluster_scoped();

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec().map(Self)
    }
}

impl Projection for LocalQueue {
    const RESOURCE: Resource = Resource::custom(GROUP, "localqueues", "LocalQueue", VERSIONS);

    fn project(object: &Object) -> Result<Self, DecodeError> {
        object.spec()
    }
}

pub(super) fn sources() -> [Source; 3] {
    [
        Source::of::<ClusterQueue>(),
        Source::of::<Cohort>(),
        Source::of::<LocalQueue>(),
    ]
}

impl Member {
    /// Its GPUs over all flavors, and the most that it may borrow. `None` if it has no quota of GPUs.
    fn gpus(&self, view: UsageView) -> Option<(u64, Option<u64>)> {
        let flavors = self.resource_groups.iter().flat_map(|group| &group.flavors);
        let quotas = flavors.flat_map(|flavor| &flavor.resources);
        quotas
            .filter(|quota| view.usage.hardware().is_gpu(&quota.name))
            .map(|quota| (quota.nominal_quota.0, quota.borrowing_limit.map(|count| count.0)))
            .reduce(|sum, own| {
                (
                    sum.0.saturating_add(own.0),
                    sum.1.zip(own.1).map(|(sum, own)| sum.saturating_add(own)),
                )
            })
    }
}

struct Cohorts<'a> {
    view: UsageView<'a>,
    /// The position in the tree of each cohort that is there.
    added: BTreeMap<String, usize>,
}

impl Cohorts<'_> {
    /// The position of the quota for the cohort `name`. A cohort needs no object of its own.
    fn position(&mut self, name: &str, tree: &mut Tree, depth: usize) -> usize {
        if name.is_empty() || depth == MOST_COHORTS_ABOVE {
            return TOP;
        }
        if let Some(position) = self.added.get(name) {
            return *position;
        }
        let spec = Reader::as_is(self.view.store)
            .get::<Cohort>("", name)
            .unwrap_or_default();
        let parent = self.position(spec.map_or("", |cohort| &cohort.0.cohort_name), tree, depth + 1);
        let comment = match parent {
            TOP => format!("limits: all the nominalQuota in Kueue's cohort {name}."),
            _ => format!("Kueue's cohort {name}, which may borrow from its parent."),
        };
        let proposed = Proposed {
            parent: Some(parent),
            comments: vec![comment],
            ..Proposed::default()
        };
        let position = tree.add_unless_there(name, proposed);
        let (own, _) = spec.and_then(|cohort| cohort.0.gpus(self.view)).unwrap_or_default();
        add_to_outermost(tree, position, own);
        self.added.insert(name.into(), position);
        position
    }
}

/// Adds `gpus` to the limit of the quota at `position`, or of its ancestor right under the top.
fn add_to_outermost(tree: &mut Tree, mut position: usize, gpus: u64) {
    while let Some(parent) = tree.quotas[position].parent.filter(|parent| *parent != TOP) {
        position = parent;
    }
    let limit = tree.quotas[position].limit.get_or_insert(0);
    *limit = limit.saturating_add(gpus);
}

/// Adds a quota for each ClusterQueue that has GPUs. Returns the position of the queue of each namespace.
pub(super) fn add_queues(tree: &mut Tree, view: UsageView) -> BTreeMap<String, usize> {
    let mut cohorts = Cohorts {
        view,
        added: BTreeMap::new(),
    };
    let mut queues = BTreeMap::new();
    for (name, ClusterQueue(queue)) in Reader::as_is(view.store).list::<ClusterQueue>("").unwrap_or_default() {
        let Some((nominal, may_borrow)) = queue.gpus(view) else {
            continue;
        };
        let parent = cohorts.position(&queue.cohort_name, tree, 0);
        let mut proposed = Proposed {
            parent: Some(parent),
            ..Proposed::default()
        };
        let field = if parent == TOP { "limits" } else { "guaranteed" };
        proposed
            .comments
            .push(format!("{field}: the nominalQuota of Kueue's ClusterQueue {name}."));
        if parent != TOP {
            proposed.guaranteed = nominal;
            proposed.limit = may_borrow.map(|gpus| gpus.saturating_add(nominal));
            proposed
                .comments
                .extend(may_borrow.map(|_| format!("limits: the nominalQuota and the borrowingLimit of {name}.")));
        }
        let position = tree.add_unless_there(name, proposed);
        add_to_outermost(tree, position, nominal);
        queues.insert(name, position);
    }

    if let Some(first) = queues
        .values()
        .next()
        .filter(|_| !view.usage.hardware().settings.defer_to_kueue)
    {
        let advice = "Before you enforce this, set gpu-quota.deferToKueue. Otherwise admitd denies what Kueue lets a queue borrow.";
        tree.quotas[*first].comments.push(advice.into());
    }

    let mut by_namespace = BTreeMap::new();
    for (key, row) in view
        .store
        .table(&Source::of::<LocalQueue>())
        .iter()
        .flat_map(|table| table.rows())
    {
        let Some(&position) = row
            .data::<LocalQueue>()
            .and_then(|local| queues.get(&*local.cluster_queue))
        else {
            continue;
        };
        let first = *by_namespace.entry(key.namespace.clone()).or_insert(position);
        if first != position {
            let comment = format!(
                "The namespace {} uses this queue too. It is only under {}, since it would count twice.",
                key.namespace, tree.quotas[first].name
            );
            tree.quotas[position].comments.push(comment);
        }
    }
    by_namespace
}
