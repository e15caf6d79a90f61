//! Telling the recorder of sampled blocks.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use protocol::record::{AllocationHeader, BlockState, SampleHeader, kind};
use zerocopy::IntoBytes;

use super::blocks::{self, Entry};
use super::thinning::{Admission, CLASSES};
use super::{Block, countdown, python};
use crate::channel::Channel;
use crate::{gate, process, sys, triggers};

static LAST_ID: AtomicU32 = AtomicU32::new(0);

/// `block` is null if the allocation has failed.
pub fn allocation(block: Block, size: u64, reused: u64) {
    if block.is_null() {
        return;
    }
    // One hook has called another, or a free went past us.
    blocks::take(block).into_iter().for_each(|stale| free(stale, 0));
    let time_ns = sys::now_ns();
    let Admission { repeats, birth } = CLASSES.admit(size, rough_weight(size), time_ns, countdown::random());
    let entry = Entry { size, id: if repeats == 0 { 0 } else { new_id() }, birth };
    if !blocks::insert(block, entry) {
        retire(entry);
        return sending(|channel| count_lost(channel, size, repeats));
    }
    if entry.is_reported() {
        let (address, id) = (block as u64, entry.id);
        let header = AllocationHeader { time_ns, address, size, reused, id, repeats, ..Default::default() };
        sending(|channel| send_allocation(channel, header));
    }
}

/// For an entry that has been taken from the table.
pub fn free(entry: Entry, untouched: u64) {
    retire(entry);
    if entry.is_reported() {
        sending(|channel| {
            let state = BlockState { time_ns: sys::now_ns(), untouched, id: entry.id, is_freed: 1 };
            if python::has_just_finalized() {
                channel.send(kind::BLOCK_STATE, &[BlockState { is_freed: 0, ..state }.as_bytes()]);
                finalize(channel);
            } else if channel.send(kind::BLOCK_STATE, &[state.as_bytes()]).is_none() {
                channel.slot.has_lost_frees.store(1, Release);
            }
        });
    }
}

pub fn untouched_bytes(block: Block, entry: Entry) -> u64 {
    let probe =
        || protocol::heap::untouched_bytes(block as u64, entry.size, sys::page_bytes() as u64, sys::count_absent_pages);
    entry.is_reported().then(probe).flatten().unwrap_or(0)
}

/// Tells how much of each large block has been touched by now.
pub fn residency(channel: &Channel) {
    let is_probed = |entry: &Entry| entry.is_reported() && entry.size >= protocol::heap::LEAST_PROBED_BYTES;
    for (block, entry) in blocks::all().filter(|(_, entry)| is_probed(entry)) {
        let state =
            BlockState { time_ns: sys::now_ns(), untouched: untouched_bytes(block, entry), id: entry.id, is_freed: 0 };
        channel.send(kind::BLOCK_STATE, &[state.as_bytes()]);
    }
}

fn send_allocation(channel: &Channel, header: AllocationHeader) {
    if python::has_just_finalized() {
        finalize(channel);
    }
    if channel.header.paused.load(Relaxed) != 0 {
        return;
    }
    // Until the recorder has dropped the blocks whose frees may be lost, new ones would add up with them to a false peak.
    if channel.slot.has_lost_frees.load(Acquire) != 0 {
        return count_lost(channel, header.size, header.repeats);
    }
    let captured =
        triggers::capture_caller(channel, SampleHeader { flags: SampleHeader::ALLOCATING, ..Default::default() });
    let header = AllocationHeader { tid: sys::tid(), has_stack: captured.is_ok().into(), ..header };
    if channel.send(kind::ALLOCATION, &[header.as_bytes()]).is_none() {
        count_lost(channel, header.size, header.repeats);
    }
    if captured.is_ok_and(|stack| stack.has_python_frames) {
        python::notice_running();
    }
}

/// What the interpreter frees from here on was retained. If this cannot be said, those frees must not be believed.
fn finalize(channel: &Channel) {
    residency(channel);
    if channel.slot.has_lost_frees.load(Acquire) != 0
        || channel.send(kind::FINALIZE, &[sys::now_ns().as_bytes()]).is_none()
    {
        channel.slot.has_lost_frees.store(1, Release);
    }
}

/// A child of `vfork` or of a raw `clone` has our ring too, and must not speak for its parent.
fn sending(send: impl FnOnce(&Channel)) {
    let is_heard = |channel: &Channel| channel.header.closed.load(Relaxed) == 0 && process::is_own();
    sys::keeping_errno(|| gate::with_channel(|channel| is_heard(channel).then(|| send(channel))));
}

fn count_lost(channel: &Channel, size: u64, repeats: u32) {
    channel.slot.lost_bytes.fetch_add(rough_weight(size).saturating_mul(repeats.into()), Relaxed);
}

fn retire(entry: Entry) {
    CLASSES.retire(entry.size, entry.birth, if entry.is_reported() { 0 } else { rough_weight(entry.size) });
}

fn rough_weight(size: u64) -> u64 {
    size.max(countdown::interval())
}

fn new_id() -> u32 {
    LAST_ID.fetch_add(1, Relaxed).wrapping_add(1).max(1)
}
