//! The Pods of Jobs and JobSets. Work that is done needs no Pods any more.

use admitd_core::k8s::object::DecodeError;
use serde_json::Value;

use super::row::{pod_sets_at, template};
use crate::workload::pod_sets::field::Field;
use crate::workload::pod_sets::paths::{Each, Found, Pods};
use crate::workload::pod_sets::{Count, PodSet};

pub(super) const JOB: &[Pods] = &[template("template", job_count)];
pub const CRON_JOB: &[Pods] = &[Pods {
    under: "jobTemplate.spec",
    ..template("template", job_count)
}];
pub(super) const JOB_SET: &[Pods] = &[Pods {
    each: Each::ItemOf("replicatedJobs"),
    ..template("template.spec.template", replicated_job_count)
}];

/// A Job of 8 completions of which 7 have succeeded runs one Pod, whatever its `parallelism`.
fn job_count(
    Found {
        group: spec, status, ..
    }: &Found,
) -> Result<Count, DecodeError> {
    let succeeded = status.number("succeeded")?.unwrap_or(0);
    let left = match spec.number("completions")? {
        Some(completions) => completions.saturating_sub(succeeded),
        // Without `completions`, no Pod starts after the first success.
        None if succeeded > 0 => status.number("active")?.unwrap_or(0),
        None => u64::MAX,
    };
    Ok(Count::fixed(spec.count("parallelism")?.min(left)).called("parallelism"))
}

/// The Job's Pods, without the claims that they share as a group. Those are charged once, as claims.
pub(super) fn of_job(spec: &Field, status: &Field) -> Result<Vec<PodSet>, DecodeError> {
    let mut pod_sets = pod_sets_at(JOB, spec.value, status.value)?;
    let shared = spec.at("scheduling.resourceClaims").items()?;
    for pod_set in &mut pod_sets {
        if let Some(Value::Array(claims)) = pod_set.template.pointer_mut("/spec/resourceClaims") {
            claims.retain(|claim| shared.iter().all(|shared| shared.value != claim));
        }
    }
    Ok(pod_sets)
}

fn replicated_job_count(Found { group: job, status, .. }: &Found) -> Result<Count, DecodeError> {
    let statuses = status.at("replicatedJobsStatus").items()?;
    let own = statuses.iter().find(|status| status.value["name"] == job.value["name"]);
    let succeeded = own
        .map(|own| own.number("succeeded"))
        .transpose()?
        .flatten()
        .unwrap_or(0);
    let completions = job.number("template.spec.completions")?.unwrap_or(u64::MAX);
    let pods = job.count("template.spec.parallelism")?.min(completions);
    Ok(Count::fixed(job.count("replicas")?.saturating_sub(succeeded)).times(pods))
}

/// The JobSet's Jobs, each with those that must be complete before it starts.
pub(super) fn of_job_set(spec: &Field, status: &Field) -> Result<Vec<PodSet>, DecodeError> {
    let mut pod_sets = pod_sets_at(JOB_SET, spec.value, status.value)?;
    let mut jobs = spec.at("replicatedJobs").items()?;
    jobs.retain(|job| job.at("template.spec.template").exists());
    for (index, job) in jobs.iter().enumerate().take(u64::BITS as usize) {
        for dependency in job.at("dependsOn").items()? {
            let Some(earlier) = jobs[..index]
                .iter()
                .position(|other| other.value["name"] == dependency.value["name"])
            else {
                continue;
            };
            let is_complete = dependency.value["status"] == "Complete";
            pod_sets[index].starts_after |= pod_sets[earlier].starts_after | (u64::from(is_complete) << earlier);
        }
    }
    Ok(pod_sets)
}
