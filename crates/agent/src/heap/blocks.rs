//! The sampled blocks that are live: a hash table without locks, whose buckets have eight places.
//!
//! One byte for each bucket says which of its places are taken, and that is all that most frees read. Only the thread
//! that has a block inserts or takes its entry.

use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

use super::Block;
use crate::sys;

const BUCKET_BITS: u32 = 16;
const BUCKETS: usize = 1 << BUCKET_BITS;

static TAKEN: [AtomicU8; BUCKETS] = [const { AtomicU8::new(0) }; BUCKETS];
/// The first places of all buckets lie together, so that the pages of the others are seldom touched.
static PLACES: AtomicPtr<Places> = AtomicPtr::new(ptr::null_mut());

type Places = [[Place; BUCKETS]; u8::BITS as usize];

struct Place {
    /// 0 until the rest has been written.
    address: AtomicUsize,
    size: AtomicU64,
    id: AtomicU32,
    birth: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub size: u64,
    /// Its name in the ring, or 0 if it was thinned out.
    pub id: u32,
    /// See [`super::thinning::Admission`].
    pub birth: u32,
}

impl Entry {
    pub fn is_reported(self) -> bool {
        self.id != 0
    }
}

/// Leaves it empty.
pub fn prepare() -> Option<()> {
    if places().is_none() {
        PLACES.store(sys::map_private(size_of::<Places>())?.as_ptr().cast(), Release);
    }
    all().for_each(|(block, _)| _ = take(block));
    Some(())
}

#[inline(always)]
pub fn may_have(block: Block) -> bool {
    TAKEN[bucket(block)].load(Relaxed) != 0
}

/// False if its bucket is full.
pub fn insert(block: Block, entry: Entry) -> bool {
    let (bucket, Some(places)) = (bucket(block), places()) else { return false };
    let with_one_more = |taken: u8| taken.checked_add(1).map(|carried| taken | carried);
    let Ok(before) = TAKEN[bucket].fetch_update(AcqRel, Acquire, with_one_more) else { return false };
    let place = &places[before.trailing_ones() as usize][bucket];
    place.size.store(entry.size, Relaxed);
    place.id.store(entry.id, Relaxed);
    place.birth.store(entry.birth, Relaxed);
    place.address.store(block as usize, Release);
    true
}

pub fn take(block: Block) -> Option<Entry> {
    let bucket = bucket(block);
    let (level, place) =
        taken(bucket).find(|(_, place)| place.address.load(Acquire) == block as usize && !block.is_null())?;
    let entry = place.entry();
    place.address.store(0, Relaxed);
    TAKEN[bucket].fetch_and(!(1 << level), Release);
    Some(entry)
}

/// Any of them may be freed meanwhile.
pub fn all() -> impl Iterator<Item = (Block, Entry)> {
    let found = (0..BUCKETS).flat_map(taken).map(|(_, place)| (place.address.load(Acquire) as Block, place.entry()));
    found.filter(|(block, _)| !block.is_null())
}

impl Place {
    fn entry(&self) -> Entry {
        Entry { size: self.size.load(Relaxed), id: self.id.load(Relaxed), birth: self.birth.load(Relaxed) }
    }
}

fn taken(bucket: usize) -> impl Iterator<Item = (u32, &'static Place)> {
    let taken = TAKEN[bucket].load(Acquire);
    let levels = (0..u8::BITS - taken.leading_zeros()).filter(move |level| taken >> level & 1 == 1);
    levels.filter_map(move |level| Some((level, &places()?[level as usize][bucket])))
}

fn places() -> Option<&'static Places> {
    // SAFETY: it is null, or a zeroed mapping of this size that is never removed.
    unsafe { PLACES.load(Acquire).as_ref() }
}

#[inline(always)]
fn bucket(block: Block) -> usize {
    ((block as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKET_BITS)) as usize
}
