//! Latency while the view changes.
//!
//! The events come from a recording, not from an API server: making a thousand a second would take
//! a real one most of the machine, and the figures would be about that.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use admitd_testkit::Launch;
use admitd_testkit::measure::{fleet, heading};
use admitd_testkit::objects::{With, isvc};
use admitd_testkit::tls::identity;
use serde_json::{Value, json};

use crate::BINARY;
use crate::load::{Figures, realistic, send};

const QUIET: u8 = 0;
const UPDATES: u8 = 1;
const RELISTS: u8 = 2;

struct Recording {
    quotas: String,
    pages: Vec<String>,
    events: Vec<String>,
    mode: AtomicU8,
    updates: AtomicUsize,
    lists: AtomicUsize,
}

impl Recording {
    fn new() -> Self {
        let (objects, page) = (fleet(10_000), |items: &[Value], next: String| {
            json!({"metadata": {"resourceVersion": "1", "continue": next}, "items": items}).to_string()
        });
        let (quotas, services) = objects.split_at(100);
        let pages = services
            .chunks(500)
            .zip(1..)
            .map(|(items, next)| page(items, if next < 20 { next.to_string() } else { String::new() }));
        let event = |service: &Value| {
            json!({"type": "MODIFIED", "object": service.with_spec(json!({"replicas": 0}))}).to_string() + "\n"
        };
        let (mode, updates, lists) = Default::default();
        Self {
            quotas: page(quotas, String::new()),
            pages: pages.collect(),
            events: services.iter().map(event).collect(),
            mode,
            updates,
            lists,
        }
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let head: Vec<String> = BufReader::new(&stream)
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        let asks = |words: &str| head.first().is_some_and(|line| line.contains(words));
        let (is_services, is_quotas) = (asks("llmkube.dev/v1alpha1/inferenceservices?"), asks("/gpuquotas?"));
        let status = if asks("GET") && asks("?") {
            "200 OK"
        } else {
            "404 Not Found"
        };
        stream.set_nodelay(true)?;
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;
        if asks("watch=true") {
            return self.watch(stream, is_services);
        }
        let page = (1..20).rfind(|page| asks(&format!("continue={page}"))).unwrap_or(0);
        self.lists.fetch_add(usize::from(is_services && page == 0), Relaxed);
        let empty = r#"{"metadata":{"resourceVersion":"1"},"items":[]}"#;
        stream.write_all(
            if is_services {
                &self.pages[page]
            } else if is_quotas {
                &self.quotas
            } else {
                empty
            }
            .as_bytes(),
        )
    }

    fn watch(&self, mut stream: TcpStream, is_services: bool) -> io::Result<()> {
        let (started, tick) = (
            Instant::now(),
            Duration::from_millis(if is_services { 1 } else { 1000 }),
        );
        for due in (1..).map(|count| tick * count).take_while(|due| due.as_secs() < 20) {
            thread::sleep(due.saturating_sub(started.elapsed()));
            match self.mode.load(Relaxed) {
                UPDATES if is_services => {
                    stream.write_all(self.events[self.updates.fetch_add(1, Relaxed) % self.events.len()].as_bytes())?
                }
                RELISTS if is_services => return writeln!(stream, r#"{{"type":"ERROR","object":{{"code":410}}}}"#),
                _ => {}
            }
        }
        Ok(())
    }
}

pub fn run() {
    let (listener, recording, folder) = (
        TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(Recording::new()),
        tempfile::tempdir().unwrap(),
    );
    let cluster = json!({"name": "c", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}});
    let kubeconfig = json!({"current-context": "c", "clusters": [cluster], "contexts": [{"name": "c", "context": {"cluster": "c"}}]});
    let leaf = identity("localhost").1;
    let files = [
        ("kubeconfig", kubeconfig.to_string()),
        ("tls-cert", leaf.certificate),
        ("tls-key", leaf.key),
    ]
    .map(|(flag, text)| {
        std::fs::write(folder.path().join(flag), text).unwrap();
        format!("--{flag}={}", folder.path().join(flag).display())
    });
    let replay = recording.clone();
    thread::spawn(move || {
        for (stream, replay) in listener.incoming().flatten().zip(std::iter::repeat(replay)) {
            thread::spawn(move || replay.answer(stream));
        }
    });
    let config = json!({"reconcilers": {"gpu-quota-status": {"enabled": false}}});
    let admitd = Launch::new(BINARY).args(files).config(config).start();
    assert_eq!(admitd.metric("llmkube_gpuquota_used_gpu_count", &[]), 10_000.0);

    let (url, body) = (
        format!("https://127.0.0.1:{}/validate", admitd.port),
        realistic(&isvc("other", "chat")),
    );
    let measure = |mode| {
        recording.mode.store(mode, Relaxed);
        let counts = || [&recording.updates, &recording.lists].map(|count| count.load(Relaxed) as f64);
        let (before, figures) = (counts(), send(&admitd, &url, &body, 200_000));
        let per_second = |index: usize| (counts()[index] - before[index]) * figures.per_second / 200_000.0;
        (figures, [per_second(0), per_second(1)])
    };
    let rounds: Vec<_> = (0..5).map(|_| [QUIET, UPDATES, RELISTS].map(measure)).collect();
    let figures = |row: usize| Figures::typical(&rounds.iter().map(|round| round[row].0).collect::<Vec<_>>());
    heading(
        "While 10,000 watched services change",
        "view | updates/s | relists/s | p50 µs | p99 µs | p99 ÷ quiet",
    );
    for (row, title) in ["quiet", "updates", "relists"].into_iter().enumerate() {
        let rate = |index: usize| rounds.iter().map(|round| round[row].1[index]).sum::<f64>() / rounds.len() as f64;
        let Figures { p50, p99, .. } = figures(row);
        println!(
            "| {title} | {:.0} | {:.1} | {p50:.0} | {p99:.0} | {:.2} |",
            rate(0),
            rate(1),
            p99 / figures(0).p99
        );
    }
}
