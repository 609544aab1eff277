//! The state of each device, from the text of NVIDIA's dcgm-exporter or AMD's device-metrics-exporter.
//!
//! A device is busy if any of its signals is at 1 % or more. It is idle only if all are below that, and one of them
//! measures computation. Used memory shows only that something is loaded, and is no signal.

use std::collections::{BTreeSet, HashMap};

use nom_openmetrics::Sample;

/// Each signal with the value that means 100 %, and with what it measures.
const SIGNALS: [(&str, f64, Measures); 6] = [
    ("DCGM_FI_DEV_GPU_UTIL", 100.0, Measures::WholeCard),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1.0, Measures::Computation),
    ("DCGM_FI_DEV_ENC_UTIL", 100.0, Measures::Video),
    ("DCGM_FI_DEV_DEC_UTIL", 100.0, Measures::Video),
    ("gpu_gfx_activity", 100.0, Measures::Computation),
    ("amd_gpu_gfx_activity", 100.0, Measures::Computation),
];
const BUSY_FROM: f64 = 0.01;
/// A counter may overshoot a little. One that has no value reads about 2^63.
const HIGHEST_PLAUSIBLE: f64 = 2.0;
/// The labels that together tell one device from another.
const DEVICE_LABELS: [&str; 5] = ["UUID", "gpu", "GPU_I_ID", "gpu_id", "gpu_uuid"];
const POD_LABELS: [[&str; 2]; 2] = [["namespace", "pod"], ["pod_namespace", "pod_name"]];

#[derive(Clone, Copy, PartialEq)]
enum Measures {
    Computation,
    /// Computation too, but under MIG it reads 0 whatever the slices do.
    WholeCard,
    Video,
}

/// Of two statements about one device, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Idle,
    Unknown,
    Busy,
}

/// One device of one Pod.
#[derive(Debug, PartialEq)]
pub struct Reading {
    pub namespace: String,
    pub pod: String,
    /// Empty unless the exporter gives it.
    pub pod_uid: String,
    pub device: String,
    pub is_mig_slice: bool,
    pub state: State,
}

#[derive(Default)]
struct Device<'a> {
    /// `None` while no signal has said anything.
    state: Option<State>,
    is_mig_slice: bool,
    /// With time-slicing, several Pods have the one card's value.
    pods: BTreeSet<[&'a str; 3]>,
}

/// Whether a line of an exporter's text is worth keeping for [`read`].
pub fn is_signal(line: &[u8]) -> bool {
    let has_name = |name: &str| {
        line.strip_prefix(name.as_bytes())
            .is_some_and(|rest| rest.starts_with(b"{"))
    };
    SIGNALS.iter().any(|(name, ..)| has_name(name))
}

/// `None` if `text` is not in Prometheus' format. The line that cannot be read may be the one that says busy.
pub fn read(text: &str) -> Option<Vec<Reading>> {
    let (_, families) = nom_openmetrics::parser::prometheus(text).ok()?;
    let mut devices: HashMap<String, Device> = HashMap::new();
    for sample in families.iter().flat_map(|family| &family.samples) {
        let Some(&(_, full, measures)) = SIGNALS.iter().find(|(name, ..)| *name == sample.name()) else {
            continue;
        };
        let device = devices
            .entry(DEVICE_LABELS.map(|name| label(sample, name)).join("/"))
            .or_default();
        device.is_mig_slice |= !label(sample, "GPU_I_ID").is_empty();
        let shows_idle = measures == Measures::Computation || (measures == Measures::WholeCard && !device.is_mig_slice);
        let state = match sample.number() / full {
            part if !(0.0..=HIGHEST_PLAUSIBLE).contains(&part) => Some(State::Unknown),
            part if part >= BUSY_FROM => Some(State::Busy),
            _ => shows_idle.then_some(State::Idle),
        };
        let pods: Vec<_> = POD_LABELS
            .iter()
            .map(|names| names.map(|name| label(sample, name)))
            .filter(|[_, pod]| !pod.is_empty())
            .collect();
        // An exporter may copy a Pod's own labels into its series, and a tenant chooses their names.
        let is_forged = has_repeated_label(sample) || pods.windows(2).any(|pair| pair[0] != pair[1]);
        device.state = device.state.max(state).max(is_forged.then_some(State::Unknown));
        device.pods.extend(
            pods.first()
                .filter(|_| !is_forged)
                .map(|[namespace, pod]| [*namespace, *pod, label(sample, "pod_uid")]),
        );
    }
    let mut readings = Vec::new();
    for (id, device) in &devices {
        readings.extend(device.pods.iter().map(|[namespace, pod, uid]| Reading {
            namespace: (*namespace).into(),
            pod: (*pod).into(),
            pod_uid: (*uid).into(),
            device: id.clone(),
            is_mig_slice: device.is_mig_slice,
            state: device.state.unwrap_or(State::Unknown),
        }));
    }
    Some(readings)
}

/// Empty if the sample has none of this name.
fn label<'a>(sample: &'a Sample, name: &str) -> &'a str {
    sample
        .labels()
        .iter()
        .find(|label| label.name == name)
        .map_or("", |label| &label.value)
}

fn has_repeated_label(sample: &Sample) -> bool {
    let mut names = BTreeSet::new();
    !sample.labels().iter().all(|label| names.insert(label.name))
}
