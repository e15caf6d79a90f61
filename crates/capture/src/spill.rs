//! Copies of small binaries and JIT objects, which a program may make without end.
//!
//! The first few stay on the heap. The rest go to a nameless temporary file, whose pages the kernel can drop.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

use crate::disk;

const HEAP_BYTES: usize = 2 << 20;
/// The file grows, and is mapped, in pieces of this size.
const PIECE_BYTES: usize = 64 << 20;
const MAX_PIECES: usize = 64;
const ALIGNMENT: usize = 16;

static SPILL: Mutex<Spill> =
    Mutex::new(Spill { heap_bytes: 0, file: None, pieces: Vec::new(), used: 0, unreleased: 0 });

struct Spill {
    heap_bytes: usize,
    file: Option<File>,
    pieces: Vec<&'static Mmap>,
    /// Of the last piece.
    used: usize,
    /// The bytes that were written since the pages were last given back.
    unreleased: usize,
}

/// Gives the bytes back if there is no room for them.
pub(crate) fn keep(bytes: Vec<u8>) -> Result<&'static [u8], Vec<u8>> {
    let Ok(mut spill) = SPILL.lock() else { return Err(bytes) };
    if spill.heap_bytes + bytes.len() <= HEAP_BYTES {
        spill.heap_bytes += bytes.len();
        return Ok(Box::leak(bytes.into_boxed_slice()));
    }
    spill.append(&bytes).inspect_err(|error| log::debug!("no room in a temporary file: {error}")).map_err(|_| bytes)
}

impl Spill {
    fn append(&mut self, bytes: &[u8]) -> io::Result<&'static [u8]> {
        if bytes.len() > PIECE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if self.pieces.is_empty() || self.used + bytes.len() > PIECE_BYTES {
            self.grow()?;
        }
        let (file, &piece) = self.file.as_ref().zip(self.pieces.last()).ok_or(io::ErrorKind::NotFound)?;
        let start = self.used;
        file.write_all_at(bytes, ((self.pieces.len() - 1) * PIECE_BYTES + start) as u64)?;
        self.used = (start + bytes.len()).next_multiple_of(ALIGNMENT);
        self.unreleased += bytes.len();
        if self.unreleased > HEAP_BYTES / 2 {
            self.release_pages();
        }
        Ok(&piece[start..start + bytes.len()])
    }

    fn grow(&mut self) -> io::Result<()> {
        let (start, end) = ((self.pieces.len() * PIECE_BYTES) as u64, ((self.pieces.len() + 1) * PIECE_BYTES) as u64);
        if self.pieces.len() == MAX_PIECES || !disk::has_spare_room(&std::env::temp_dir(), end) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.set_len(end)?;
        // SAFETY: no one else can open the file, and no byte of it is written after it has been handed out.
        let piece = unsafe { MmapOptions::new().offset(start).len(PIECE_BYTES).map(&*file) }?;
        self.pieces.push(Box::leak(Box::new(piece)));
        self.used = 0;
        Ok(())
    }

    fn release_pages(&mut self) {
        self.unreleased = 0;
        for piece in &self.pieces {
            // SAFETY: the mapping is shared and read-only, so it has the same bytes afterwards.
            let _ = unsafe { piece.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}
