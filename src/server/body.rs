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
/// How long a body may pause.
const STALL: Duration = Duration::from_secs(3);
/// Each request that waits for room holds buffers of its own.
const MAX_WAITING: usize = 32;
/// An answer up to this size needs no room: a connection's buffers take as much.
const SMALL_ANSWER: usize = 64 * KIB;
const ROOM_FOR_ANSWERS: usize = 8 * MIB;
/// How much of its start [`Incoming`] keeps. The API server puts the review's uid within that.
const START: usize = 192;

pub struct Budget {
    /// One for each class of sizes, so that large reviews never queue in front of smaller ones.
    pools: Vec<Pool>,
    /// A permit for each byte of the answers that are not sent yet.
    answers: Arc<Semaphore>,
    /// What a smaller body or answer counts as, which bounds their number. With 0, a small answer needs no room.
    least_charge: usize,
}

/// A request's body as it arrives.
pub struct Incoming {
    body: Body,
    start: Vec<u8>,
}

impl Incoming {
    pub fn new(body: Body) -> Self {
        Self {
            body,
            start: Vec::new(),
        }
    }

    /// Reads the rest without keeping it, and returns whether its end came.
    pub async fn discard(&mut self, deadline: Instant) -> bool {
        while !self.body.is_end_stream() {
            match self.next_chunk(deadline).await {
                Ok(Some(_)) => {}
                Ok(None) => break,
                Err(_) => return false,
            }
        }
        true
    }

    /// The first bytes that were read.
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// Trailers count as an empty chunk.
    async fn next_chunk(&mut self, deadline: Instant) -> Result<Option<Bytes>, Rejection> {
        let deadline = deadline.min(Instant::now() + STALL);
        let chunk = match timeout_at(deadline, self.body.frame()).await {
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(_))) => return Err(Rejection::Broken),
            Ok(None) => return Ok(None),
            Err(_) => return Err(Rejection::Slow),
        };
        let missing = chunk.len().min(START - self.start.len());
        self.start.extend_from_slice(&chunk[..missing]);
        Ok(Some(chunk))
    }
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
    pub fn for_authenticated() -> Self {
        Self {
            pools: vec![
                Pool::new(64 * KIB, 16 * MIB),
                Pool::new(256 * KIB, 8 * MIB),
                Pool::new(2 * MIB, 16 * MIB),
                Pool::new(MAX_REVIEW, MAX_REVIEW),
            ],
            answers: Arc::new(Semaphore::new(ROOM_FOR_ANSWERS)),
            least_charge: 0,
        }
    }

    /// Room for 64 bodies and as many answers at most.
    pub fn for_unauthenticated() -> Self {
        Self {
            pools: vec![Pool::new(MIB, 2 * MIB)],
            answers: Arc::new(Semaphore::new(2 * MIB)),
            least_charge: 32 * KIB,
        }
    }

    /// Reads `body`. Its room is taken first, so that bodies cannot starve each other half read.
    pub async fn read(&self, body: &mut Incoming, deadline: Instant) -> Result<BufferedBody, Rejection> {
        let announced = usize::try_from(body.body.size_hint().lower()).unwrap_or(usize::MAX);
        let announced = announced.max(self.least_charge);
        let room = self.pool_for(announced)?.take(announced, deadline).await?;
        let mut buffered = BufferedBody::empty(room)?;
        while let Some(chunk) = body.next_chunk(deadline).await? {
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
        if answer.len() <= SMALL_ANSWER && self.least_charge == 0 {
            return Ok(answer.into());
        }
        let size = answer.len().clamp(self.least_charge, ROOM_FOR_ANSWERS) as u32;
        let room = self.answers.clone().try_acquire_many_owned(size);
        Ok(Bytes::from_owner(BufferedBody {
            buffer: Buffer::Heap(answer),
            room: room.map_err(|_| Rejection::Busy)?,
        }))
    }

    fn pool_for(&self, size: usize) -> Result<&Pool, Rejection> {
        let pool = self.pools.iter().find(|pool| size <= pool.largest_body);
        let largest = self.pools.last().map_or(0, |pool| pool.largest_body);
        pool.ok_or(Rejection::TooLarge { mib: largest / MIB })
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
        let size = u32::try_from(size).map_err(|_| Rejection::Busy)?;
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
