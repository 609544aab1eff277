//! Control planes that wait for their next test. Starting one costs more than most tests do.

use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use crate::crds::Crds;
use crate::servers::Servers;
use crate::snapshot::Snapshot;

struct Idle {
    servers: Servers,
    /// What it served when its last test began.
    crds: Crds,
    reaper: Reaper,
}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

/// Servers for one test alone, that store `snapshot` and nothing else.
pub(crate) fn take(crds: Crds, snapshot: &Snapshot) -> Servers {
    let Some(Idle { servers, reaper, .. }) = take_idle(crds) else {
        return snapshot.start();
    };
    reaper.dismiss();
    snapshot.restore(&servers);
    servers
}

/// One that has the right CRDs already is the quickest to restore.
fn take_idle(crds: Crds) -> Option<Idle> {
    let mut idle = IDLE.lock().unwrap();
    match idle.iter().position(|idle| idle.crds == crds) {
        Some(index) => Some(idle.swap_remove(index)),
        None => idle.pop(),
    }
}

pub(crate) fn give_back(crds: Crds, servers: Servers) {
    if Snapshot::can_restore(&servers) {
        let reaper = Reaper::of(&servers);
        IDLE.lock().unwrap().push(Idle { servers, crds, reaper });
    }
}

/// A static is never dropped. So a shell waits for our end of its input to close, and then cleans up.
struct Reaper(Child);

impl Reaper {
    fn of(servers: &Servers) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"trap '' INT TERM HUP; read -r _; kill -KILL "$@"; rm -rf "$0""#]);
        shell.arg(servers.folder.path());
        shell.args(servers.process_ids().iter().map(u32::to_string));
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().unwrap())
    }

    fn dismiss(mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
