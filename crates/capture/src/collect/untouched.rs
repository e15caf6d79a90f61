//! Telling untouched memory from resident, for the large blocks that are live.
//!
//! The agent probes a block when it is freed. This is for those that are not: when the program is killed, or asked for
//! a dump.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;

use protocol::heap::{LEAST_PROBED_BYTES, PAGES_PER_PROBE, untouched_bytes};
use protocol::record::AllocationHeader;

use crate::sys;

/// A block is left alone for this long, in which most are filled or freed, and then probed this often.
const PROBE_EVERY_NS: u64 = 40_000_000;
const BLOCKS_PER_TURN: usize = 16;
/// Bits of an entry of `/proc/PID/pagemap`.
const PRESENT_OR_SWAPPED: u64 = 3 << 62;

#[derive(Default)]
pub struct Untouched {
    /// By their id, until they are freed or wholly resident; each with what was last found.
    blocks: BTreeMap<u32, (AllocationHeader, u64)>,
    next_id: u32,
    due_ns: u64,
    /// It stays with this program image after `exec`.
    page_map: Option<File>,
}

impl Untouched {
    pub fn add(&mut self, block: AllocationHeader) {
        if block.size >= LEAST_PROBED_BYTES {
            self.blocks.insert(block.id, (block, 0));
        }
    }

    pub fn remove(&mut self, id: u32) {
        self.blocks.remove(&id);
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
    }

    /// Probes the next few blocks, and gives the ids and untouched bytes of those that have changed.
    pub fn probe(&mut self, pid: u32, now_ns: u64) -> Vec<(u32, u64)> {
        if now_ns < self.due_ns || self.blocks.is_empty() {
            return Vec::new();
        }
        self.due_ns = now_ns + PROBE_EVERY_NS;
        self.page_map = self.page_map.take().or_else(|| File::open(format!("/proc/{pid}/pagemap")).ok());
        let Some(page_map) = &self.page_map else { return Vec::new() };
        let in_turn = self.blocks.range(self.next_id..).chain(self.blocks.range(..self.next_id));
        let grown = in_turn.filter(|(_, (block, _))| now_ns.saturating_sub(block.time_ns) >= PROBE_EVERY_NS);
        let mut changes = Vec::new();
        for (block, told) in grown.take(BLOCKS_PER_TURN).map(|(_, &found)| found).collect::<Vec<_>>() {
            self.next_id = block.id.wrapping_add(1);
            let Some(bytes) = untouched_bytes(block.address, block.size, sys::page_bytes(), |at, count| {
                count_absent(page_map, at, count)
            }) else {
                continue;
            };
            changes.extend((bytes != told).then_some((block.id, bytes)));
            match bytes {
                0 => self.blocks.remove(&block.id),
                _ => self.blocks.insert(block.id, (block, bytes)),
            };
        }
        changes
    }
}

fn count_absent(page_map: &File, address: u64, count: usize) -> Option<usize> {
    let mut entries = [0u64; PAGES_PER_PROBE];
    let entries = entries.get_mut(..count)?;
    page_map
        .read_exact_at(
            zerocopy::IntoBytes::as_mut_bytes(entries),
            address / sys::page_bytes() * size_of::<u64>() as u64,
        )
        .ok()?;
    Some(entries.iter().filter(|&entry| entry & PRESENT_OR_SWAPPED == 0).count())
}
