//! `--record`: recent reviews in files, within a bound on their size.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use admitd_webhooks::engine::verdict::Verdict;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::watch;
use tracing::warn;

use crate::check::recorded::{Gist, config_document, review_document};
use crate::server::admission::Recorder;

const PREFIX: &str = "reviews-";
/// The oldest of so many files goes when the last is full.
const FILES: u64 = 8;
/// What is larger, or comes while the queue is full, is not recorded: no review waits for the disk.
const MAX_REVIEW: usize = 256 << 10;
const QUEUE: usize = 64;

/// `config` is the config in force, as it was read.
pub fn start(folder: &Path, mebibytes: u16, config: watch::Receiver<Arc<Value>>) -> Result<Recorder> {
    let mut files = Files {
        folder: folder.into(),
        file_size: (u64::from(mebibytes) << 20) / FILES,
        current: None,
    };
    let first = config.borrow().clone();
    let opened = fs::create_dir_all(folder).and_then(|()| files.open(first));
    files.current = Some(opened.with_context(|| format!("cannot write to {} (--record)", folder.display()))?);

    let (queue, queued) = mpsc::sync_channel::<(Vec<u8>, Gist, Arc<Value>)>(QUEUE);
    std::thread::Builder::new().name("recording".into()).spawn(move || {
        let mut has_failed = false;
        for (body, gist, config) in queued {
            let Some(review) = review_document(&body, &gist) else {
                continue;
            };
            let outcome = files.add(&review, config);
            if let Err(error) = &outcome
                && !has_failed
            {
                warn!(%error, "cannot record reviews");
            }
            has_failed = outcome.is_err();
        }
    })?;
    Ok(Box::new(move |body: &[u8], verdict: &Verdict| {
        if body.len() <= MAX_REVIEW {
            let _ = queue.try_send((body.into(), Gist::of(verdict), config.borrow().clone()));
        }
    }))
}

struct Files {
    folder: PathBuf,
    file_size: u64,
    current: Option<Current>,
}

struct Current {
    file: File,
    size: u64,
    /// The one that it starts with.
    config: Arc<Value>,
}

impl Current {
    /// Returns false, and writes nothing, if the file would grow past `most` bytes.
    fn append(&mut self, document: &Value, most: u64) -> io::Result<bool> {
        let text = format!("---\n{document}\n");
        let fits = self.size + text.len() as u64 <= most;
        if fits {
            self.file.write_all(text.as_bytes())?;
            self.size += text.len() as u64;
        }
        Ok(fits)
    }
}

impl Files {
    fn add(&mut self, review: &Value, config: Arc<Value>) -> io::Result<()> {
        // After a failure the file may end in half a line, so it is left.
        if let Some(mut current) = self.current.take().filter(|current| current.config == config)
            && current.append(review, self.file_size)?
        {
            self.current = Some(current);
            return Ok(());
        }
        let mut current = self.open(config)?;
        current.append(review, self.file_size)?;
        self.current = Some(current);
        Ok(())
    }

    fn open(&self, config: Arc<Value>) -> io::Result<Current> {
        self.make_room()?;
        let name = format!("{PREFIX}{}.yaml", Timestamp::now().strftime("%Y%m%dT%H%M%S%.9f"));
        let file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(self.folder.join(name))?;
        let header = config_document(&config);
        let mut current = Current { file, size: 0, config };
        current.append(&header, self.file_size)?;
        Ok(current)
    }

    /// Deletes the oldest files until one more fits. Those of earlier runs count too.
    fn make_room(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                files.push((entry.path(), entry.metadata()?.len()));
            }
        }
        files.sort();
        let mut kept = 0;
        for (path, size) in files.into_iter().rev() {
            kept += size;
            if kept > (FILES - 1) * self.file_size {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}
