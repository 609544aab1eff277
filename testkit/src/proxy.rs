//! A TCP proxy on loopback: it stands in for kube-proxy, and for a network that fails.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

struct Connection {
    client: TcpStream,
    server: TcpStream,
    silent: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    backends: Mutex<Vec<u16>>,
    connections: Mutex<Vec<Connection>>,
    delay: Arc<Mutex<Duration>>,
    turn: AtomicUsize,
    stopped: AtomicBool,
}

impl State {
    fn accept(&self, listener: &TcpListener) {
        for client in listener.incoming().flatten() {
            if self.stopped.load(SeqCst) {
                return;
            }
            let Some(server) = self.connect_to_next_backend() else {
                continue;
            };
            let silent = Arc::new(AtomicBool::new(false));
            spawn_pump(&client, &server, silent.clone(), self.delay.clone());
            spawn_pump(&server, &client, silent.clone(), self.delay.clone());
            self.connections
                .lock()
                .unwrap()
                .push(Connection { client, server, silent });
        }
    }

    fn connect_to_next_backend(&self) -> Option<TcpStream> {
        let backends = self.backends.lock().unwrap().clone();
        if backends.is_empty() {
            return None;
        }
        let turn = self.turn.fetch_add(1, SeqCst);
        TcpStream::connect(("127.0.0.1", backends[turn % backends.len()])).ok()
    }
}

/// Hands each connection to the next of its backends, which are ports of 127.0.0.1.
pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Proxy {
    pub fn start(address: SocketAddr, backends: &[u16]) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let state = Arc::new(State::default());
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        proxy.set_backends(backends);
        thread::spawn(move || state.accept(&listener));
        proxy
    }

    /// Only new connections follow the change, as with a Service.
    pub fn set_backends(&self, ports: &[u16]) {
        *self.state.backends.lock().unwrap() = ports.into();
    }

    /// Holds back whatever it reads, in both directions.
    pub fn set_delay(&self, delay: Duration) {
        *self.state.delay.lock().unwrap() = delay;
    }

    /// The open connections stay open, and carry nothing more.
    pub fn silence(&self) {
        for connection in self.state.connections.lock().unwrap().iter() {
            connection.silent.store(true, SeqCst);
        }
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        for connection in self.state.connections.lock().unwrap().drain(..) {
            let _ = connection.client.shutdown(Shutdown::Both);
            let _ = connection.server.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.stopped.store(true, SeqCst);
        self.cut();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}

fn spawn_pump(from: &TcpStream, to: &TcpStream, silent: Arc<AtomicBool>, delay: Arc<Mutex<Duration>>) {
    let from = from.try_clone().unwrap();
    let to = to.try_clone().unwrap();
    thread::spawn(move || pump(from, to, &silent, &delay));
}

fn pump(mut from: TcpStream, mut to: TcpStream, silent: &AtomicBool, delay: &Mutex<Duration>) {
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let delay = *delay.lock().unwrap();
        thread::sleep(delay);
        if !silent.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !silent.load(SeqCst) {
        let _ = to.shutdown(Shutdown::Write);
    }
}
