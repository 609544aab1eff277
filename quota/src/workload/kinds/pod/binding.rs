//! When a Pod was bound to its Node and when it finished, which is what the meter needs to know of it.

use std::sync::Arc;

use admitd_core::k8s::object::Object;
use admitd_core::k8s::text::clipped;
use jiff::Timestamp;
use serde::Deserialize;

use crate::api::month::Second;

/// In bytes. A tenant can write an owner of any length.
const LONGEST_CONTROLLER: usize = 320;

#[derive(Clone, Debug, PartialEq)]
pub struct Binding {
    pub created: Second,
    pub bound: Second,
    /// The time at which the Pod's last container ended.
    pub finished: Option<Second>,
    /// The Pod's controller as `kind.group/name`, if that is of no counted kind.
    pub controller: Option<Arc<str>>,
}

impl Binding {
    /// `None` if the Pod `has_finished` at no time that can be true. The meter then ends it as it
    /// does a deleted one: when that is seen.
    pub fn of(pod: &Object, has_finished: bool, has_counted_owner: bool) -> Option<Self> {
        let Fields { status } = pod.pick().ok()?;
        let created = pod.meta.creation_timestamp.as_ref();
        let created: Option<Timestamp> = created.and_then(|text| text.parse().ok());
        // A Pod that names its Node from the start has no condition until the kubelet sets it.
        let bound = status.scheduled().or(created)?;
        let finished = match has_finished {
            true => Some(status.finished().filter(|time| *time >= bound)?),
            false => None,
        };
        let controller = pod.meta.controller().filter(|_| !has_counted_owner).map(|owner| {
            let (group, _) = owner.api_version.split_once('/').unwrap_or_default();
            let kind = format!("{}.{group}", owner.kind.to_lowercase());
            clipped(
                &format!("{}/{}", kind.trim_end_matches('.'), owner.name),
                LONGEST_CONTROLLER,
            )
            .into()
        });
        Some(Self {
            controller,
            created: created.unwrap_or(bound).as_second(),
            bound: bound.as_second(),
            finished: finished.map(|time| time.as_second()),
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
    terminated: Option<Terminated>,
}

#[derive(Deserialize)]
struct Waiting {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    finished_at: Option<Timestamp>,
    exit_code: i32,
}

impl Status {
    fn scheduled(&self) -> Option<Timestamp> {
        let is_scheduled = |condition: &&Condition| condition.r#type == "PodScheduled" && condition.status == "True";
        self.conditions.iter().find(is_scheduled)?.last_transition_time
    }

    /// `None` unless every container that started tells when it ended. After an eviction some may not.
    fn finished(&self) -> Option<Timestamp> {
        let containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        // One that waits is no part of the end only if an init container has failed, and so kept it from starting.
        let mut ends_of_init = self
            .init_container_statuses
            .iter()
            .flat_map(|container| &container.state.terminated);
        let has_failed_early = ends_of_init.any(|end| end.exit_code != 0);
        let started = containers.filter(|container| container.state.waiting.is_none() || !has_failed_early);
        let ends: Option<Vec<Timestamp>> = started
            .map(|container| container.state.terminated.as_ref()?.finished_at)
            .collect();
        ends?.into_iter().max()
    }
}
