//! Lists and watches of 10,000 services, played from a recording.
//!
//! Making a thousand events a second would take a real API server most of the machine, and the
//! figures would be about that.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use admitd_testkit::measure::fleet;
use admitd_testkit::objects::With;
use parking_lot::Mutex;
use serde_json::{Value, json};

const PAGES: usize = 20;
const WATCH_TIMEOUT: Duration = Duration::from_secs(20);

/// What a watch of the services brings.
#[derive(Clone, Copy)]
pub enum Mode {
    Quiet,
    Updates,
    Relists,
}

pub struct Recording {
    quotas: String,
    pages: Vec<String>,
    events: Vec<String>,
    pub mode: Mutex<Mode>,
    pub updates: AtomicUsize,
    pub lists: AtomicUsize,
}

fn page(items: &[Value], continue_token: &str) -> String {
    json!({"metadata": {"resourceVersion": "1", "continue": continue_token}, "items": items}).to_string()
}

/// Reads a request's head, and returns its first line.
fn request_line(stream: &TcpStream) -> io::Result<String> {
    let mut lines = BufReader::new(stream).lines();
    let first = lines.next().transpose()?;
    for header in lines {
        if header?.is_empty() {
            break;
        }
    }
    Ok(first.unwrap_or_default())
}

impl Recording {
    pub fn new() -> Self {
        let objects = fleet(10_000);
        let (quotas, services) = objects.split_at(100);
        let mut pages = Vec::new();
        for items in services.chunks(services.len() / PAGES) {
            let next = pages.len() + 1;
            let continue_token = if next < PAGES { next.to_string() } else { String::new() };
            pages.push(page(items, &continue_token));
        }
        let mut events = Vec::new();
        for service in services {
            let event = json!({"type": "MODIFIED", "object": service.with_spec(json!({"replicas": 0}))});
            events.push(format!("{event}\n"));
        }
        Self {
            quotas: page(quotas, ""),
            pages,
            events,
            mode: Mutex::new(Mode::Quiet),
            updates: AtomicUsize::new(0),
            lists: AtomicUsize::new(0),
        }
    }

    pub fn serve(self: Arc<Self>, listener: TcpListener) {
        for stream in listener.incoming().flatten() {
            let recording = self.clone();
            thread::spawn(move || recording.answer(stream));
        }
    }

    fn answer(&self, mut stream: TcpStream) -> io::Result<()> {
        let request = request_line(&stream)?;
        let is_list_or_watch = request.contains("GET") && request.contains('?');
        let status = if is_list_or_watch { "200 OK" } else { "404 Not Found" };
        stream.set_nodelay(true)?;
        write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n")?;

        let is_services = request.contains("llmkube.dev/v1alpha1/inferenceservices?");
        if request.contains("watch=true") {
            return self.watch(stream, is_services);
        }
        let list = if is_services {
            self.page_of_services(&request)
        } else if request.contains("/gpuquotas?") {
            &self.quotas
        } else {
            r#"{"metadata":{"resourceVersion":"1"},"items":[]}"#
        };
        stream.write_all(list.as_bytes())
    }

    fn page_of_services(&self, request: &str) -> &str {
        // From the last, as `continue=1` is also the start of `continue=10`.
        for page in (1..PAGES).rev() {
            if request.contains(&format!("continue={page}")) {
                return &self.pages[page];
            }
        }
        self.lists.fetch_add(1, Relaxed);
        &self.pages[0]
    }

    fn watch(&self, mut stream: TcpStream, is_services: bool) -> io::Result<()> {
        let started = Instant::now();
        let tick = Duration::from_millis(if is_services { 1 } else { 1000 });
        let mut due = tick;
        while due < WATCH_TIMEOUT {
            thread::sleep(due.saturating_sub(started.elapsed()));
            due += tick;
            if !is_services {
                continue;
            }
            let mode = *self.mode.lock();
            match mode {
                Mode::Quiet => {}
                Mode::Updates => {
                    let sent = self.updates.fetch_add(1, Relaxed);
                    stream.write_all(self.events[sent % self.events.len()].as_bytes())?;
                }
                Mode::Relists => return writeln!(stream, r#"{{"type":"ERROR","object":{{"code":410}}}}"#),
            }
        }
        Ok(())
    }
}
