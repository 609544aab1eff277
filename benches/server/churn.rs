//! Latency while the view changes.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use admitd_testkit::measure::heading;
use admitd_testkit::objects::isvc;
use admitd_testkit::tls::identity;
use admitd_testkit::{Admitd, Launch};
use serde_json::json;

use crate::load::{Figures, ROUNDS, realistic, send};
use crate::program_to_measure;
use crate::recording::{Mode, Recording};

const REVIEWS: usize = 200_000;

struct Row {
    title: &'static str,
    mode: Mode,
    runs: Vec<Figures>,
    updates_per_second: Vec<f64>,
    relists_per_second: Vec<f64>,
}

impl Row {
    fn new(title: &'static str, mode: Mode) -> Self {
        Self {
            title,
            mode,
            runs: Vec::new(),
            updates_per_second: Vec::new(),
            relists_per_second: Vec::new(),
        }
    }

    fn measure(&mut self, admitd: &Admitd, recording: &Recording, body: &str) {
        let url = format!("https://127.0.0.1:{}/validate", admitd.port);
        *recording.mode.lock() = self.mode;
        let updates_before = recording.updates.load(Relaxed);
        let lists_before = recording.lists.load(Relaxed);
        let figures = send(admitd, &url, body, REVIEWS);
        let updates = recording.updates.load(Relaxed) - updates_before;
        let lists = recording.lists.load(Relaxed) - lists_before;

        let seconds = REVIEWS as f64 / figures.per_second;
        self.runs.push(figures);
        self.updates_per_second.push(updates as f64 / seconds);
        self.relists_per_second.push(lists as f64 / seconds);
    }
}

fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

fn start_admitd(folder: &Path, api_server: SocketAddr) -> Admitd {
    let kubeconfig = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{api_server}")}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    });
    let (_, leaf) = identity("localhost");
    let mut flags = Vec::new();
    for (flag, text) in [
        ("kubeconfig", kubeconfig.to_string()),
        ("tls-cert", leaf.certificate),
        ("tls-key", leaf.key),
    ] {
        let path = folder.join(flag);
        std::fs::write(&path, text).unwrap();
        flags.push(format!("--{flag}={}", path.display()));
    }
    let config = json!({"reconcilers": {"gpu-quota-status": {"enabled": false}}});
    Launch::new(program_to_measure()).args(flags).config(config).start()
}

pub fn run() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let recording = Arc::new(Recording::new());
    let served = recording.clone();
    thread::spawn(move || served.serve(listener));
    let folder = tempfile::tempdir().unwrap();
    let admitd = start_admitd(folder.path(), address);
    assert_eq!(admitd.metric("llmkube_gpuquota_used_gpu_count", &[]), 10_000.0);

    let body = realistic(&isvc("other", "chat"));
    let mut rows = [
        Row::new("quiet", Mode::Quiet),
        Row::new("updates", Mode::Updates),
        Row::new("relists", Mode::Relists),
    ];
    for _ in 0..ROUNDS {
        for row in &mut rows {
            row.measure(&admitd, &recording, &body);
        }
    }
    heading(
        "While 10,000 watched services change",
        "view | updates/s | relists/s | p50 µs | p99 µs | p99 ÷ quiet",
    );
    let quiet = Figures::typical(&rows[0].runs);
    for row in &rows {
        let title = row.title;
        let updates = mean(&row.updates_per_second);
        let relists = mean(&row.relists_per_second);
        let Figures { p50, p99, .. } = Figures::typical(&row.runs);
        let ratio = p99 / quiet.p99;
        println!("| {title} | {updates:.0} | {relists:.1} | {p50:.0} | {p99:.0} | {ratio:.2} |");
    }
}
