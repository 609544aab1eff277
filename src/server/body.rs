//! Holding the bodies of requests and answers within a fixed amount of memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::buffer::Buffer;
use super::rejection::Rejection;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const MAX_REVIEW: usize = 32 * MIB;
const TOO_LARGE: Rejection = Rejection::TooLarge { mib: MAX_REVIEW / MIB };
/// How long a body may pause.
const STALL: Duration = Duration::from_secs(3);
/// Each request that waits for room holds buffers of its own.
const MAX_WAITING: usize = 32;
/// An answer up to this size needs no room: a connection's buffers take as much.
const SMALL_ANSWER: usize = 64 * KIB;
const ROOM_FOR_ANSWERS: usize = 8 * MIB;

pub struct Budget {
    /// One for each class of sizes, so that large reviews never queue in front of smaller ones.
    pools: [Pool; 4],
    /// A permit for each byte of the large answers that are not sent yet.
    answers: Arc<Semaphore>,
}

/// A body, and its room in the budget.
pub struct BufferedBody {
    buffer: Buffer,
    room: OwnedSemaphorePermit,
}

impl BufferedBody {
    fn empty(room: OwnedSemaphorePermit) -> Result<Self, Rejection> {
        let buffer = Buffer::with_capacity(room.num_permits()).map_err(|_| Rejection::Busy)?;
        Ok(Self { buffer, room })
    }

    fn append(&mut self, chunk: &[u8]) -> Result<(), Rejection> {
        self.buffer.append(chunk).map_err(|_| Rejection::Busy)
    }
}

impl AsRef<[u8]> for BufferedBody {
    fn as_ref(&self) -> &[u8] {
        self.buffer.bytes()
    }
}

impl Budget {
    pub fn new() -> Self {
        Self {
            pools: [
                Pool::new(64 * KIB, 16 * MIB),
                Pool::new(256 * KIB, 8 * MIB),
                Pool::new(2 * MIB, 16 * MIB),
                Pool::new(MAX_REVIEW, MAX_REVIEW),
            ],
            answers: Arc::new(Semaphore::new(ROOM_FOR_ANSWERS)),
        }
    }

    /// Reads `body`. Its room is taken first, so that bodies cannot starve each other half read.
    pub async fn read(&self, mut body: Body, deadline: Instant) -> Result<BufferedBody, Rejection> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let room = self.pool_for(announced)?.take(announced, deadline).await?;
        let mut buffered = BufferedBody::empty(room)?;
        while let Some(chunk) = next_chunk(&mut body, deadline).await? {
            let size = buffered.as_ref().len() + chunk.len();
            // Only without a Content-Length.
            if size > buffered.room.num_permits() {
                let pool = self.pool_for(size)?;
                let mut larger = BufferedBody::empty(pool.take(pool.largest_body, deadline).await?)?;
                larger.append(buffered.as_ref())?;
                buffered = larger;
            }
            buffered.append(&chunk)?;
        }
        Ok(buffered)
    }

    /// `answer` as a body that, if it is large, holds room until it is sent.
    pub fn hold(&self, answer: Vec<u8>) -> Result<Bytes, Rejection> {
        if answer.len() <= SMALL_ANSWER {
            return Ok(answer.into());
        }
        let size = answer.len().min(ROOM_FOR_ANSWERS) as u32;
        let room = self.answers.clone().try_acquire_many_owned(size);
        Ok(Bytes::from_owner(BufferedBody {
            buffer: Buffer::Heap(answer),
            room: room.map_err(|_| Rejection::Busy)?,
        }))
    }

    fn pool_for(&self, size: usize) -> Result<&Pool, Rejection> {
        let pool = self.pools.iter().find(|pool| size <= pool.largest_body);
        pool.ok_or(TOO_LARGE)
    }
}

/// Trailers count as an empty chunk.
async fn next_chunk(body: &mut Body, deadline: Instant) -> Result<Option<Bytes>, Rejection> {
    let deadline = deadline.min(Instant::now() + STALL);
    match timeout_at(deadline, body.frame()).await {
        Ok(Some(Ok(frame))) => Ok(Some(frame.into_data().unwrap_or_default())),
        Ok(Some(Err(_))) => Err(Rejection::Broken),
        Ok(None) => Ok(None),
        Err(_) => Err(Rejection::Slow),
    }
}

/// Room for the bodies of one class of sizes.
struct Pool {
    largest_body: usize,
    /// A permit for each byte.
    room: Arc<Semaphore>,
    /// A permit for each request that may wait for room.
    queue: Semaphore,
}

impl Pool {
    fn new(largest_body: usize, room: usize) -> Self {
        Self {
            largest_body,
            room: Arc::new(Semaphore::new(room)),
            queue: Semaphore::new(MAX_WAITING),
        }
    }

    async fn take(&self, size: usize, deadline: Instant) -> Result<OwnedSemaphorePermit, Rejection> {
        let size = u32::try_from(size).map_err(|_| TOO_LARGE)?;
        if let Ok(room) = self.room.clone().try_acquire_many_owned(size) {
            return Ok(room);
        }
        let _place_in_queue = self.queue.try_acquire().map_err(|_| Rejection::Busy)?;
        match timeout_at(deadline, self.room.clone().acquire_many_owned(size)).await {
            Ok(Ok(room)) => Ok(room),
            _ => Err(Rejection::Busy),
        }
    }
}
