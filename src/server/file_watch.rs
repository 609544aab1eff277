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
    stirred: Arc<Notify>,
    _watcher: Option<RecommendedWatcher>,
}

impl FileWatch {
    /// Call this before reading the files, so that no change falls in between.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let stirred = Arc::new(Notify::new());
        let wake = stirred.clone();
        let on_event = move |event: notify::Result<notify::Event>| {
            // Our own reads are events too.
            if event.is_ok_and(|event| !event.kind.is_access()) {
                wake.notify_one();
            }
        };
        let mut watcher = notify::recommended_watcher(on_event).ok();
        for path in &paths {
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            let _ = watcher
                .as_mut()
                .map(|watcher| watcher.watch(folder, RecursiveMode::NonRecursive));
        }
        Self {
            seen: contents(&paths),
            paths,
            stirred,
            _watcher: watcher,
        }
    }

    /// Waits until their contents differ from those at the last call.
    pub async fn changed(&mut self) {
        loop {
            let _ = tokio::time::timeout(POLL, self.stirred.notified()).await;
            let found = contents(&self.paths);
            tokio::time::sleep(SETTLE).await;
            if found != self.seen && found == contents(&self.paths) {
                self.seen = found;
                return;
            }
        }
    }
}

fn contents(paths: &[PathBuf]) -> Vec<Option<Vec<u8>>> {
    // A pipe, as from `<(…)`, can be read only once.
    paths
        .iter()
        .map(|path| path.is_file().then(|| std::fs::read(path).ok()).flatten())
        .collect()
}
