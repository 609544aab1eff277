//! Noticing that files have changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

/// Events can be lost, or be unavailable, so the files are also read this often.
const POLL: Duration = Duration::from_secs(3);
/// A file that reads the same twice, this far apart, is taken to be completely written.
const SETTLE: Duration = Duration::from_millis(100);

/// Watches files through their folders: a mount swaps a symlink there, and never touches the files.
pub struct FileWatch {
    paths: Vec<PathBuf>,
    seen: Vec<Option<Vec<u8>>>,
    event: Arc<Notify>,
    _watcher: Option<RecommendedWatcher>,
}

impl FileWatch {
    /// Call this before reading the files, so that no change falls in between.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let event = Arc::new(Notify::new());
        let watcher = watch_folders(&paths, event.clone());
        Self {
            seen: read_all(&paths),
            paths,
            event,
            _watcher: watcher,
        }
    }

    /// Waits until their contents differ from those at the last call.
    pub async fn changed(&mut self) {
        loop {
            let _ = tokio::time::timeout(POLL, self.event.notified()).await;
            let found = read_all(&self.paths);
            tokio::time::sleep(SETTLE).await;
            if found != self.seen && found == read_all(&self.paths) {
                self.seen = found;
                return;
            }
        }
    }
}

/// What cannot be watched is still polled.
fn watch_folders(paths: &[PathBuf], notify: Arc<Notify>) -> Option<RecommendedWatcher> {
    let on_event = move |event: notify::Result<notify::Event>| {
        // Our own reads are events too.
        if event.is_ok_and(|event| !event.kind.is_access()) {
            notify.notify_one();
        }
    };
    let mut watcher = notify::recommended_watcher(on_event).ok()?;
    for path in paths {
        let _ = watcher.watch(folder_of(path), RecursiveMode::NonRecursive);
    }
    Some(watcher)
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

fn read_all(paths: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    paths.iter().map(|path| read(path)).collect()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    // A pipe, as from `<(…)`, can be read only once.
    if !path.is_file() {
        return None;
    }
    std::fs::read(path).ok()
}
