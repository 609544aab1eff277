//! What can be wrong with a ClusterGPUQuota, by itself and among the others.

mod bookings;
mod guarantees;

use admitd_core::admission::violation::Violation;
use admitd_core::k8s::json::child_path;
use admitd_core::k8s::resource::Key;
use admitd_core::k8s::text::{Quoted, listed, nearest};
use admitd_core::store::{Namespace, Reader, Source, Undecided};
use admitd_quota::amount::{GIB, Measure};
use admitd_quota::api::cluster_gpu_quota::{ClusterGpuQuota, ClusterGpuQuotaSpec};
use admitd_quota::tree::spec::QuotaSpec;
use admitd_quota::usage::Usage;

use crate::policy::{Context, Report};

/// The most quotas from a root down to a leaf.
const MAX_DEPTH: usize = 8;

/// Where Pods usually run that manage GPUs, and that a quota would take for ones that use them.
const GPU_INFRASTRUCTURE: [&str; 5] = [
    "gpu-operator",
    "gpu-operator-resources",
    "nvidia-gpu-operator",
    "nvidia-device-plugin",
    "kai-resource-reservation",
];

pub(super) fn validate(cx: &Context, report: &mut Report) -> Result<(), Undecided> {
    let spec: ClusterGpuQuotaSpec = cx.object.spec()?;
    let old: Option<ClusterGpuQuotaSpec> = cx.old_spec();
    if old.as_ref() == Some(&spec) {
        return Ok(());
    }
    // The checks go by the tree, which is right only if the quotas can be read.
    cx.read.table(Source::of::<ClusterGpuQuota>())?;
    let new = Candidate::new(cx, &spec);
    let old_faults = old.map(|old| Candidate::new(cx, &old).faults()).transpose()?;
    report.deny_new(new.faults()?, old_faults);
    if let Some(usage) = cx.view.usage().filter(|_| !spec.default) {
        report.deny_all(new.faults_of_bookings(usage));
    }
    new.advise(report)
}

struct Candidate<'a> {
    cx: &'a Context<'a>,
    name: &'a str,
    spec: &'a ClusterGpuQuotaSpec,
    parsed: QuotaSpec,
}

impl<'a> Candidate<'a> {
    fn new(cx: &'a Context<'a>, spec: &'a ClusterGpuQuotaSpec) -> Self {
        let name = cx.object.meta.name_or_prefix();
        Self {
            cx,
            name,
            spec,
            parsed: QuotaSpec::of_cluster_quota(name, spec),
        }
    }

    fn faults(&self) -> Result<Vec<Violation>, Undecided> {
        let own = self.spec.faults().into_iter();
        let mut faults: Vec<_> = own
            .map(|(path, message)| Violation::new("field", path, message))
            .collect();
        faults.extend(
            self.cx
                .view
                .usage()
                .into_iter()
                .flat_map(|usage| self.unknown_models(usage)),
        );
        if self.spec.default {
            faults.extend(self.faults_of_default()?);
            return Ok(faults);
        }
        faults.extend(self.fault_of_parent()?);
        faults.extend(self.faults_of_guarantees()?);
        Ok(faults)
    }

    fn unknown_models(&self, usage: &Usage) -> Vec<Violation> {
        let gpu_settings = &usage.counted().gpu_settings;
        let known = || gpu_settings.models.iter().map(|model| &*model.name);
        let mut faults = Vec::new();
        for (path, amounts) in self.spec.amounts() {
            for name in amounts.models.keys().filter(|name| gpu_settings.model(name).is_none()) {
                let fix = match nearest(name, known()) {
                    Some(near) => format!("did you mean {}?", Quoted(near)),
                    None => "add it to policies.gpu-quota.models".into(),
                };
                let message = format!("the config has no model {}; {fix}", Quoted(name));
                faults.push(Violation::new(
                    "model",
                    child_path(&format!("{path}.models"), name),
                    message,
                ));
            }
        }
        faults
    }

    fn faults_of_default(&self) -> Result<Vec<Violation>, Undecided> {
        let mut faults = Vec::new();
        let given = [
            ("parent", self.spec.parent().is_some()),
            ("guaranteed", !self.parsed.guaranteed.is_zero()),
            ("bookings", !self.spec.bookings.is_empty()),
        ];
        for (field, _) in given.into_iter().filter(|(_, is_given)| *is_given) {
            let message = format!("a default quota applies to each namespace on its own; remove {field}");
            faults.push(Violation::new("field", format!("spec.{field}"), message));
        }
        let children = self.children_of(self.name)?;
        if !children.is_empty() {
            let names = listed(children.iter().map(|(key, _)| key));
            let message =
                format!("a default quota can have no children, but this is the parent of {names}; move them first");
            faults.push(Violation::new("tree", "spec.default", message));
        }
        Ok(faults)
    }

    fn fault_of_parent(&self) -> Result<Option<Violation>, Undecided> {
        let fault = |message: String| Ok(Some(Violation::new("tree", "spec.parent", message)));
        let mut chain = vec![self.name];
        let mut next = self.spec.parent();
        while let Some(name) = next.filter(|_| chain.len() <= MAX_DEPTH) {
            chain.push(name);
            if name == self.name {
                return fault(format!(
                    "that makes a cycle, {}; choose another parent",
                    chain.join(" → ")
                ));
            }
            let parent = self.stored(name)?;
            if parent.is_some_and(|parent| parent.spec.default) && chain.len() == 2 {
                return fault(format!(
                    "{} is a default quota, which can have no children; choose another",
                    Quoted(name)
                ));
            }
            next = parent.and_then(|parent| parent.spec.parent());
        }
        if chain.len() + self.levels_below()? > MAX_DEPTH {
            return fault(format!(
                "that makes the tree over {MAX_DEPTH} deep; choose a parent nearer to its root"
            ));
        }
        Ok(None)
    }

    fn levels_below(&self) -> Result<usize, Undecided> {
        let mut level = self.children_of(self.name)?;
        let mut levels = 0;
        while !level.is_empty() && levels < MAX_DEPTH {
            levels += 1;
            for (parent, _) in std::mem::take(&mut level) {
                level.extend(self.children_of(&parent.name)?);
            }
        }
        Ok(levels)
    }

    fn advise(&self, report: &mut Report) -> Result<(), Undecided> {
        if let Some(parent) = self.spec.parent().filter(|parent| *parent != self.name)
            && self.cx.read.surely_lacks::<ClusterGpuQuota>("", parent)?
        {
            let message = format!(
                "there is no ClusterGPUQuota {} yet, so only this quota's own limits hold",
                Quoted(parent)
            );
            report.warn("spec.parent", message);
        }
        let Some(usage) = self.cx.view.usage() else {
            return Ok(());
        };
        if let Some(parent) = &self.parsed.parent
            && let Some((namespace, sibling)) =
                usage.shared_with_sibling(&self.parsed.id, parent, &self.parsed.scope, self.cx.view.store())
        {
            let message = format!(
                "its sibling {sibling} covers the namespace {namespace} too, so {parent} holds that one's GPUs twice"
            );
            report.warn("spec", message);
        }
        super::reach::advise(&self.parsed, self.cx, report);
        self.warn_of_weak_guarantees(usage, report);
        self.warn_of_weak_bookings(usage, report);
        self.warn_of_slips(usage, report);
        if let Some(cause) = self.parsed.why_unmetered(&usage.counted().gpu_settings) {
            report.warn("spec.budget", format!("it never runs out: {cause}"));
        }
        if usage.counted().gpu_settings.counts_pods {
            self.warn_of_infrastructure(report);
        } else {
            report.warn(
                "spec",
                r#"Pods are not counted, so they can pass this quota; set policies.gpu-quota.workloads to ["*"]"#,
            );
        }
        Ok(())
    }

    fn warn_of_slips(&self, usage: &Usage, report: &mut Report) {
        let limits = self.parsed.written_limits();
        if let Some(bytes) = limits.get(&Measure::Memory).filter(|bytes| (1..GIB).contains(bytes)) {
            report.warn(
                "spec.limits.memory",
                format!("that is {bytes} bytes; give a unit, as in 640Gi"),
            );
        }
        for (path, addition) in self.spec.additions() {
            let Ok(addition) = addition else { continue };
            let adds_to_limits = || limits.keys().any(|measure| addition.amount.get(measure) > 0);
            if addition.period.current_or_next(usage.now()).is_none() {
                report.warn(path, "it has ended, and adds nothing");
            } else if !addition.is_booking() && !adds_to_limits() {
                report.warn(path, "it adds nothing, since limits has none of its measures");
            }
        }
    }

    fn warn_of_infrastructure(&self, report: &mut Report) {
        for name in GPU_INFRASTRUCTURE {
            let namespace = Reader::as_is(self.cx.view.store()).get::<Namespace>("", name);
            if let Ok(Some(namespace)) = namespace
                && self.parsed.scope.covers(name, &namespace.labels)
            {
                let message = format!("it covers the namespace {name}, whose Pods it may deny; leave that one out");
                report.warn("spec", message);
            }
        }
    }

    /// The stored quota of this name. An unreadable one says nothing against the candidate.
    fn stored(&self, name: &str) -> Result<Option<&'a ClusterGpuQuota>, Undecided> {
        match self.cx.read.get("", name) {
            Err(Undecided::Failed(_)) => Ok(None),
            found => found,
        }
    }

    /// The stored children of `parent`, this quota aside.
    fn children_of(&self, parent: &str) -> Result<Vec<(Key, &'a ClusterGpuQuota)>, Undecided> {
        let mut children = self.cx.read.indexed::<ClusterGpuQuota>(parent, None)?;
        children.retain(|(key, _)| key.name != self.name);
        Ok(children)
    }
}
