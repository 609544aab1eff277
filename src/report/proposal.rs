//! `admitd print quotas`: a first tree of ClusterGPUQuotas, from what a cluster limits and uses today.
//!
//! It limits only the number of GPUs. A limit on a model also counts each workload that does not rule that model out,
//! and so would refuse work that runs today.

mod count;
mod kueue;
mod resource_quotas;
mod tree;

use std::collections::BTreeSet;
use std::io::Write;

use admitd_core::k8s::text::counted;
use admitd_core::store::{Reader, Source};
use admitd_quota::tree::sums::Sum;
use admitd_quota::usage::UsageView;
use admitd_quota::workload::registry::CountedKinds;
use admitd_webhooks::view::ViewSpec;
use anyhow::Result;

use self::resource_quotas::ResourceQuota;
use self::tree::{Proposed, TOP, Tree};
use super::nodes::Node;

pub fn view_spec(counted: CountedKinds) -> ViewSpec {
    let mut spec = ViewSpec::default();
    let sources = [Source::of::<Node>(), Source::of::<ResourceQuota>()];
    spec.extend(sources.into_iter().chain(kueue::sources()), Some(counted));
    spec
}

pub fn write(view: UsageView, out: &mut dyn Write) -> Result<()> {
    let mut tree = Tree::under(of_nodes(view), view);
    let mut queues = kueue::add_queues(&mut tree, view);
    let mut limits = resource_quotas::limits(view);
    let names = view.usage.namespaces().map(String::from);
    let namespaces: BTreeSet<String> = names
        .chain(queues.keys().cloned())
        .chain(limits.keys().cloned())
        .collect();
    for namespace in namespaces
        .into_iter()
        .filter(|namespace| !view.usage.has_own_quota(namespace, view.store))
    {
        let in_use = Sum::ALL
            .map(|sum| view.usage.of_namespace(&namespace, sum).gpus())
            .into_iter()
            .max()
            .unwrap_or(0);
        let running = view.usage.of_namespace(&namespace, Sum::Running).gpus();
        let (limit, source) = match (limits.remove(&namespace), queues.get(&namespace)) {
            (Some((limit, source)), _) if limit >= running => (Some(limit), source),
            // Those are GPUs of a kind that the ResourceQuotas leave unlimited, or Pods that are older than they.
            (Some((limit, source)), _) => (
                Some(running),
                format!("what the namespace runs on, since that is more than the {limit} in {source}"),
            ),
            (None, Some(queue)) if tree.quotas[*queue].exists => (None, "none but those of its queue".into()),
            (None, Some(queue)) => {
                tree.quotas[*queue].namespaces.push(namespace);
                continue;
            }
            (None, None) if in_use > 0 => (Some(in_use), "what the namespace uses, since nothing limits it".into()),
            (None, None) => continue,
        };
        let proposed = Proposed {
            parent: Some(queues.remove(&namespace).unwrap_or(TOP)),
            limit,
            comments: vec![format!("limits: {source}. It uses {} now.", counted(in_use, "GPU"))],
            namespaces: vec![namespace.clone()],
            ..Proposed::default()
        };
        tree.add(&namespace, proposed);
    }
    tree.write(out)
}

fn of_nodes(view: UsageView) -> Proposed {
    let nodes = Reader::as_is(view.store).list::<Node>("").unwrap_or_default();
    let of_node = |(_, node): (_, &Node)| {
        let counts = node.gpus(view.usage.hardware().settings).map(|(_, count)| count);
        counts.reduce(u64::saturating_add)
    };
    let counts: Vec<u64> = nodes.into_iter().filter_map(of_node).collect();
    let comment = match counts.len() {
        0 => "limits: none, since no Node has GPUs in its capacity. With DRA, write their number here.".into(),
        nodes => format!(
            "limits: the capacity of {}. With an autoscaler, write the most that it may reach.",
            counted(nodes as u64, "Node")
        ),
    };
    Proposed {
        limit: counts.into_iter().reduce(u64::saturating_add),
        comments: vec![comment],
        ..Proposed::default()
    }
}
