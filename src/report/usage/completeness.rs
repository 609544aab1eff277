//! What a report may lack: the gaps in its records, and the time since they were last written.

use std::collections::BTreeMap;

use admitd_core::k8s::text::counted;
use admitd_quota::api::gpu_usage::{Gap, GpuUsage, NO_NAMESPACE};
use admitd_quota::api::month::day_of;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::period::Period;

/// A meter that works with its default settings has written every record within this time.
const STALE: SignedDuration = SignedDuration::from_mins(30);

pub(super) struct Completeness {
    period: Period,
    now: Timestamp,
    pub gaps: Vec<PlacedGap>,
    /// By the name of the cluster.
    progress: BTreeMap<String, Progress>,
}

#[derive(Serialize)]
pub(super) struct PlacedGap {
    #[serde(skip_serializing_if = "String::is_empty")]
    cluster: String,
    /// Empty if the gap is in all namespaces.
    namespace: String,
    #[serde(flatten)]
    gap: Gap,
}

#[derive(Default)]
struct Progress {
    /// The latest time in the meter's own records.
    of_meter: Option<Timestamp>,
    /// The earliest time up to which a running Pod is counted.
    of_running_pods: Option<Timestamp>,
}

impl Completeness {
    pub fn new(period: Period, now: Timestamp) -> Self {
        Self {
            period,
            now,
            gaps: Vec::new(),
            progress: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, record: &GpuUsage) {
        let progress = self.progress.entry(record.cluster.clone()).or_default();
        if record.namespace == NO_NAMESPACE {
            progress.of_meter = progress.of_meter.max(Some(record.through));
        } else if !record.running.is_empty() {
            progress.of_running_pods = progress.of_running_pods.into_iter().chain([record.through]).min();
        }
        let is_in_period = |gap: &&Gap| day_of(gap.from) <= self.period.to && day_of(gap.to) >= self.period.from;
        self.gaps
            .extend(record.gaps.iter().filter(is_in_period).map(|&gap| PlacedGap {
                cluster: record.cluster.clone(),
                namespace: record.namespace.clone(),
                gap,
            }));
    }

    /// The time up to which all is counted, and the cluster that is furthest behind. `None` if the period is complete.
    fn furthest_behind(&self) -> Option<(Timestamp, &str)> {
        let times = self.progress.iter().flat_map(|(cluster, progress)| {
            let both = progress.of_meter.into_iter().chain(progress.of_running_pods);
            both.map(|time| (time, cluster.as_str()))
        });
        times.min().filter(|(time, _)| *time < self.period.end())
    }

    pub fn through(&self) -> Option<Timestamp> {
        self.furthest_behind().map(|(time, _)| time)
    }

    /// A warning if records are older than a working meter leaves them.
    pub fn staleness(&self) -> Option<String> {
        let (through, cluster) = self.furthest_behind()?;
        let age = self.now.duration_since(through);
        let age = Some(SignedDuration::from_mins(age.as_mins())).filter(|age| *age > STALE)?;
        let place = self.in_cluster(cluster);
        Some(format!(
            "the records{place} are stale: they run through {through}, {age:#} ago; \
             unless this is an old export, see the leader's log for why gpu-usage cannot write"
        ))
    }

    pub fn gap_notes(&self) -> impl Iterator<Item = String> {
        self.gaps.iter().map(
            |PlacedGap {
                 cluster,
                 namespace,
                 gap,
             }| {
                let Gap { from, to, pods } = gap;
                let place = self.in_cluster(cluster);
                if namespace == NO_NAMESPACE {
                    return format!(
                        "no replica watched{place} between {from} and {to}; Pods that went then may be missing"
                    );
                }
                let pods = counted(*pods, "Pod");
                format!("{pods} of {namespace}{place} ended unseen between {from} and {to}; that time is not counted")
            },
        )
    }

    /// The words that name `cluster`, if the report has several.
    fn in_cluster(&self, cluster: &str) -> String {
        match self.progress.len() > 1 && !cluster.is_empty() {
            true => format!(" in {cluster}"),
            false => String::new(),
        }
    }
}
