//! Reading request bodies within a fixed amount of memory.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const MAX_REVIEW: usize = 32 * MIB;
/// How long a body may pause.
const STALL: Duration = Duration::from_secs(3);
/// Each request that waits for room holds buffers of its own.
const MAX_WAITING: usize = 32;

#[derive(Debug, thiserror::Error)]
pub enum BadBody {
    #[error("the body is too large: the limit is {} MiB", MAX_REVIEW / MIB)]
    TooLarge,
    #[error("too many reviews of this size are in flight; try again")]
    Busy,
    #[error("the body arrived too slowly")]
    Slow,
    #[error("the body is cut off: the connection broke")]
    Broken,
}

/// Room for the bodies of one class of sizes.
struct Pool {
    largest: usize,
    room: Semaphore,
    waiting: AtomicUsize,
}

/// A pool for each class, so that large reviews never queue in front of ordinary ones.
pub struct Budget([Pool; 3]);

/// A body, and its room in the budget.
pub struct Held<'a> {
    pub bytes: Vec<u8>,
    room: SemaphorePermit<'a>,
}

impl Budget {
    pub fn new() -> Self {
        let classes = [(64 * KIB, 32 * MIB), (2 * MIB, 16 * MIB), (MAX_REVIEW, 44 * MIB)];
        Self(classes.map(|(largest, room)| Pool {
            largest,
            room: Semaphore::new(room),
            waiting: AtomicUsize::new(0),
        }))
    }

    /// Reads `body`. Its room is taken first, so that bodies cannot starve each other half read.
    pub async fn read(&self, mut body: Incoming, deadline: Instant) -> Result<Held<'_>, BadBody> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let room = self.pool(announced)?.take(announced, deadline).await?;
        let mut held = Held {
            bytes: Vec::with_capacity(announced),
            room,
        };
        while let Some(frame) = timeout_at(deadline.min(Instant::now() + STALL), body.frame())
            .await
            .map_err(|_| BadBody::Slow)?
        {
            let Ok(chunk) = frame.map_err(|_| BadBody::Broken)?.into_data() else {
                continue;
            };
            let size = held.bytes.len() + chunk.len();
            // Only without a Content-Length.
            if size > held.room.num_permits() {
                let pool = self.pool(size)?;
                held.room = pool.take(pool.largest, deadline).await?;
            }
            held.bytes.extend_from_slice(&chunk);
        }
        Ok(held)
    }

    fn pool(&self, size: usize) -> Result<&Pool, BadBody> {
        self.0.iter().find(|pool| size <= pool.largest).ok_or(BadBody::TooLarge)
    }
}

impl Pool {
    async fn take(&self, size: usize, deadline: Instant) -> Result<SemaphorePermit<'_>, BadBody> {
        struct InLine<'a>(&'a AtomicUsize);

        impl Drop for InLine<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let size = u32::try_from(size).map_err(|_| BadBody::TooLarge)?;
        if let Ok(room) = self.room.try_acquire_many(size) {
            return Ok(room);
        }
        let (ahead, _in_line) = (self.waiting.fetch_add(1, Ordering::Relaxed), InLine(&self.waiting));
        if ahead >= MAX_WAITING {
            return Err(BadBody::Busy);
        }
        timeout_at(deadline, self.room.acquire_many(size))
            .await
            .ok()
            .and_then(Result::ok)
            .ok_or(BadBody::Busy)
    }
}
