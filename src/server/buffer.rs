//! Memory for one body.

use std::io;

use memmap2::MmapMut;

/// glibc keeps large freed blocks, for each thread. A map goes back to the system at once.
const LARGEST_ON_HEAP: usize = 256 << 10;

pub enum Buffer {
    Heap(Vec<u8>),
    Mapped { map: MmapMut, filled: usize },
}

impl Buffer {
    pub fn with_capacity(capacity: usize) -> io::Result<Self> {
        if capacity <= LARGEST_ON_HEAP {
            return Ok(Self::Heap(Vec::with_capacity(capacity)));
        }
        let map = MmapMut::map_anon(capacity)?;
        Ok(Self::Mapped { map, filled: 0 })
    }

    /// Fails if a map is full.
    pub fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(chunk),
            Self::Mapped { map, filled } => {
                let end = *filled + chunk.len();
                let free = map.get_mut(*filled..end).ok_or(io::ErrorKind::OutOfMemory)?;
                free.copy_from_slice(chunk);
                *filled = end;
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { map, filled } => &map[..*filled],
        }
    }
}
