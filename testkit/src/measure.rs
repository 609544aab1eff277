//! What the benchmarks share.

use serde_json::{Value, json};

use crate::objects::{With, quota, service};

/// The value below which `share` of `samples` lie.
pub fn percentile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

pub fn median(samples: &[f64]) -> f64 {
    percentile(samples, 0.5)
}

/// Starts a Markdown table whose columns are separated by ` | `.
pub fn heading(title: &str, columns: &str) {
    println!(
        "\n{title}\n\n| {columns} |\n|{}",
        " --- |".repeat(columns.split(" | ").count())
    );
}

/// `count` LLMKube services of one GPU, a hundred to a namespace, each of which has a quota with room.
pub fn fleet(count: usize) -> Vec<Value> {
    let namespace = |index: usize| format!("team-{}", index / 100);
    let quotas = (0..count).step_by(100).map(|index| quota(&namespace(index), 128));
    let uid =
        |index| json!({"metadata": {"uid": format!("{index:08}-6393-11e8-b7cc-42010a800002"), "resourceVersion": "1"}});
    quotas
        .chain((0..count).map(|index| service(&namespace(index), &format!("service-{index}"), 1).with(uid(index))))
        .collect()
}
