//! Reading request bodies within a fixed amount of memory.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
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

/// A pool for each class of sizes, so that large reviews never queue in front of ordinary ones.
pub struct Budget {
    pools: [Pool; 3],
}

/// A body, and its room in the budget.
pub struct BufferedBody<'a> {
    pub bytes: Vec<u8>,
    _room: SemaphorePermit<'a>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            pools: [
                Pool::new(64 * KIB, 32 * MIB),
                Pool::new(2 * MIB, 16 * MIB),
                Pool::new(MAX_REVIEW, 44 * MIB),
            ],
        }
    }

    /// Reads `body`. Its room is taken first, so that bodies cannot starve each other half read.
    pub async fn read(&self, mut body: Body, deadline: Instant) -> Result<BufferedBody<'_>, BadBody> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut room = self.pool_for(announced)?.take(announced, deadline).await?;
        let mut bytes = Vec::with_capacity(announced);
        while let Some(chunk) = next_chunk(&mut body, deadline).await? {
            let size = bytes.len() + chunk.len();
            // Only without a Content-Length.
            if size > room.num_permits() {
                let pool = self.pool_for(size)?;
                room = pool.take(pool.largest_body, deadline).await?;
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(BufferedBody { bytes, _room: room })
    }

    fn pool_for(&self, size: usize) -> Result<&Pool, BadBody> {
        let pool = self.pools.iter().find(|pool| size <= pool.largest_body);
        pool.ok_or(BadBody::TooLarge)
    }
}

/// Trailers count as an empty chunk.
async fn next_chunk(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, BadBody> {
    let deadline = deadline.min(Instant::now() + STALL);
    match timeout_at(deadline, body.frame()).await {
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(_))) => Err(BadBody::Broken),
        Ok(None) => Ok(None),
        Err(_) => Err(BadBody::Slow),
    }
}

/// Room for the bodies of one class of sizes.
struct Pool {
    largest_body: usize,
    /// A permit for each byte.
    room: Semaphore,
    /// A permit for each request that may wait for room.
    queue: Semaphore,
}

impl Pool {
    fn new(largest_body: usize, room: usize) -> Self {
        Self {
            largest_body,
            room: Semaphore::new(room),
            queue: Semaphore::new(MAX_WAITING),
        }
    }

    async fn take(&self, size: usize, deadline: Instant) -> Result<SemaphorePermit<'_>, BadBody> {
        let size = u32::try_from(size).map_err(|_| BadBody::TooLarge)?;
        if let Ok(room) = self.room.try_acquire_many(size) {
            return Ok(room);
        }
        let _place_in_queue = self.queue.try_acquire().map_err(|_| BadBody::Busy)?;
        match timeout_at(deadline, self.room.acquire_many(size)).await {
            Ok(Ok(room)) => Ok(room),
            _ => Err(BadBody::Busy),
        }
    }
}
