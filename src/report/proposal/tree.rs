//! The proposed quotas, and their YAML.

use std::collections::BTreeSet;
use std::io::Write;

use admitd_core::k8s::text::one_line;
use admitd_core::store::Projection;
use admitd_quota::amount::Measure;
use admitd_quota::api::cluster_gpu_quota::ClusterGpuQuota;
use admitd_quota::usage::UsageView;
use anyhow::Result;
use serde_json::json;

/// The position of the quota that has the Nodes' GPUs.
pub(super) const TOP: usize = 0;
/// The name of a ClusterGPUQuota must fit into a label's value, with a suffix.
const LONGEST_NAME: usize = 57;

#[derive(Default)]
pub(super) struct Proposed {
    pub name: String,
    /// A position among the quotas.
    pub parent: Option<usize>,
    pub namespaces: Vec<String>,
    pub limit: Option<u64>,
    pub guaranteed: u64,
    /// Where each number comes from.
    pub comments: Vec<String>,
    /// Whether the cluster has the quota already, so that it is only a parent here.
    pub exists: bool,
}

pub(super) struct Tree {
    pub quotas: Vec<Proposed>,
    /// The names of these, and of the quotas that exist, which an apply must not replace.
    names: BTreeSet<String>,
    existing: BTreeSet<String>,
}

impl Tree {
    pub fn under(top: Proposed, view: UsageView) -> Self {
        let stored = view.usage.tree();
        let existing: BTreeSet<String> = stored.quotas().map(|quota| quota.spec.id.to_string()).collect();
        let mut tree = Self {
            quotas: Vec::new(),
            names: existing.clone(),
            existing,
        };
        // A second top quota would promise the Nodes' GPUs twice.
        let tops = stored
            .quotas()
            .filter(|quota| quota.parent.is_none() && stored.children(&quota.spec.id).next().is_some());
        match tops.max_by_key(|quota| (quota.spec.written_limits().get(&Measure::Gpus), &quota.spec.id)) {
            Some(quota) => tree.add_unless_there(quota.spec.id.name(), top),
            None => tree.add("cluster", top),
        };
        tree
    }

    /// Like [`Self::add`], but takes a quota of this name that exists to be the one that is meant.
    pub fn add_unless_there(&mut self, name: &str, quota: Proposed) -> usize {
        if !self.existing.contains(name) {
            return self.add(name, quota);
        }
        self.quotas.push(Proposed {
            name: name.into(),
            exists: true,
            ..quota
        });
        self.quotas.len() - 1
    }

    /// Returns the new quota's position. It gets `name`, or a free one like it.
    pub fn add(&mut self, name: &str, quota: Proposed) -> usize {
        let stem = name[..name.floor_char_boundary(LONGEST_NAME)].replace('.', "-");
        let stem = stem.trim_end_matches('-');
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut candidates = [stem.to_owned()].into_iter().chain(numbered);
        let name = candidates
            .find(|name| self.names.insert(name.clone()))
            .unwrap_or_default();
        self.quotas.push(Proposed { name, ..quota });
        self.quotas.len() - 1
    }

    pub fn write(mut self, out: &mut dyn Write) -> Result<()> {
        if self.quotas[TOP + 1..].iter().all(|quota| quota.exists) {
            return Ok(writeln!(
                out,
                "# There is nothing to propose: no namespace without a quota limits or uses GPUs."
            )?);
        }
        self.drop_guarantees_beyond_nodes();
        writeln!(
            out,
            "# These quotas only warn. Once `admitd quota` shows what you expect, set each mode to enforce."
        )?;
        for quota in self.quotas.iter().filter(|quota| !quota.exists) {
            let mut spec = json!({"mode": "warn"});
            let fields = json!({
                "parent": quota.parent.map(|parent| &self.quotas[parent].name),
                "namespaces": (!quota.namespaces.is_empty()).then_some(&quota.namespaces),
                "limits": quota.limit.map(|gpus| json!({"gpus": gpus})),
                "guaranteed": (quota.guaranteed > 0).then(|| json!({"gpus": quota.guaranteed})),
            });
            // A merge leaves out what is null.
            json_patch::merge(&mut spec, &fields);
            let resource = ClusterGpuQuota::RESOURCE;
            let manifest = json!({"apiVersion": resource.api_version(), "kind": resource.kind, "metadata": {"name": quota.name}, "spec": spec});
            writeln!(out, "---")?;
            for comment in &quota.comments {
                writeln!(out, "# {}", one_line(comment))?;
            }
            write!(out, "{}", serde_saphyr::to_string(&manifest)?)?;
        }
        Ok(())
    }

    /// Kueue lets queues promise more than there is, and admitd does not.
    fn drop_guarantees_beyond_nodes(&mut self) {
        let promised = self
            .quotas
            .iter()
            .map(|quota| quota.guaranteed)
            .fold(0, u64::saturating_add);
        if self.quotas[TOP].limit.is_none_or(|limit| promised <= limit) {
            return;
        }
        for quota in self.quotas.iter_mut().filter(|quota| quota.guaranteed > 0) {
            quota.guaranteed = 0;
            quota.comments.retain(|comment| !comment.starts_with("guaranteed"));
            quota.comments.push(format!(
                "guaranteed: none, since the queues promise {promised} GPUs, which the Nodes lack."
            ));
        }
    }
}
