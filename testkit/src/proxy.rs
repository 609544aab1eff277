//! A TCP proxy on loopback: it stands in for kube-proxy, and for a network that fails.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Default)]
struct State {
    backends: Mutex<Vec<u16>>,
    /// Each connection so far, and whether it has been silenced.
    connections: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    turn: AtomicUsize,
    stopped: AtomicBool,
}

/// Hands each connection to the next of its backends, which are ports of 127.0.0.1.
pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Proxy {
    pub fn start(address: SocketAddr, backends: &[u16]) -> Self {
        let (listener, state) = (TcpListener::bind(address).unwrap(), Arc::new(State::default()));
        let proxy = Self {
            address: listener.local_addr().unwrap(),
            state: state.clone(),
        };
        proxy.set_backends(backends);
        thread::spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !state.stopped.load(SeqCst))
            {
                let backends = state.backends.lock().unwrap().clone();
                let port = backends.get(state.turn.fetch_add(1, SeqCst) % backends.len().max(1));
                let Some(server) = port.and_then(|&port| TcpStream::connect(("127.0.0.1", port)).ok()) else {
                    continue;
                };
                let silent = Arc::new(AtomicBool::new(false));
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, silent) = (from.try_clone().unwrap(), to.try_clone().unwrap(), silent.clone());
                    thread::spawn(move || pump(from, to, &silent));
                }
                state.connections.lock().unwrap().push((client, silent));
            }
        });
        proxy
    }

    /// Only new connections follow the change, as with a Service.
    pub fn set_backends(&self, ports: &[u16]) {
        *self.state.backends.lock().unwrap() = ports.into();
    }

    /// The open connections stay open, and carry nothing more.
    pub fn silence(&self) {
        self.state
            .connections
            .lock()
            .unwrap()
            .iter()
            .for_each(|(_, silent)| silent.store(true, SeqCst));
    }

    /// Closes the open connections.
    pub fn cut(&self) {
        self.state
            .connections
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|(client, _)| drop(client.shutdown(Shutdown::Both)));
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

fn pump(mut from: TcpStream, mut to: TcpStream, silent: &AtomicBool) {
    let (mut buffer, _) = ([0; 16 << 10], to.set_nodelay(true));
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if !silent.load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !silent.load(SeqCst) {
        let _ = to.shutdown(Shutdown::Write);
    }
}
