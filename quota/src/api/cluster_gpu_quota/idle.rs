//! What a ClusterGPUQuota does about workloads whose GPUs are idle.

use admitd_core::k8s::text::Quoted;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::api::period::Fault;

const DEFAULT_NOTICE: &str = "30m";

/// What becomes of a workload whose GPUs are all idle. The nearest quota up the tree that has this applies.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["after"]))]
pub struct IdleSpec {
    /// The idle time after which the workload gets an Event, such as 2h.
    after: String,
    /// With Stop, a workload that is still idle after the notice is turned off. Default: Notify.
    action: IdleAction,
    /// The time between the Event and the stop. Default: 30m.
    notice: Option<String>,
    /// What is stopped too, although a scrape can miss its short bursts.
    include: Vec<Bursty>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
enum IdleAction {
    #[default]
    Notify,
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Bursty {
    ModelServices,
    #[serde(rename = "MIGSlices")]
    MigSlices,
}

/// An [`IdleSpec`] whose times have been read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdleRule {
    pub after: SignedDuration,
    /// `None` if nothing is stopped.
    pub notice: Option<SignedDuration>,
    pub include: Vec<Bursty>,
}

fn duration(field: &str, text: &str) -> Result<SignedDuration, Fault> {
    let span = text.trim().parse::<Span>();
    let duration = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    duration.ok().filter(SignedDuration::is_positive).ok_or_else(|| {
        let cause = format!("{} is no length of time; write it like 30m, 2h or 3d", Quoted(text));
        (format!("spec.idle.{field}"), cause)
    })
}

impl IdleSpec {
    pub fn read(&self) -> Result<IdleRule, Fault> {
        let notice = duration("notice", self.notice.as_deref().unwrap_or(DEFAULT_NOTICE))?;
        Ok(IdleRule {
            after: duration("after", &self.after)?,
            notice: (self.action == IdleAction::Stop).then_some(notice),
            include: self.include.clone(),
        })
    }
}
