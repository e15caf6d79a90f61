//! What the collector does for one agent's allocations, beyond passing them on.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use profile::Note;
use profile::memory::MemoryChange;
use protocol::record::Record;
use protocol::session::Slot;
use rustc_hash::FxHashMap;

use super::untouched::Untouched;
use super::{Context, Event, Image};
use crate::sys;

#[derive(Default)]
pub struct Heap {
    untouched: Untouched,
    /// Each thread's count at its last sample.
    page_faults: FxHashMap<u32, u64>,
    /// The agent had said so before the ring was emptied, and so nothing that is left there builds on those blocks.
    has_lost_frees: bool,
    /// Where this round's events start in the batch.
    first_event: usize,
}

impl Heap {
    pub fn begin_round(&mut self, context: &Context, slot: &Slot) {
        self.has_lost_frees = slot.has_lost_frees.load(Acquire) != 0;
        self.first_event = context.batch.events.len();
    }

    /// It leaves a sample with the page faults since the one before.
    pub fn notice(&mut self, record: &mut Record) {
        match record {
            Record::Allocation(block) => self.untouched.add(*block),
            Record::BlockState(state) => self.untouched.remove(state.id),
            Record::Finalize { .. } => self.untouched.clear(),
            Record::ThreadEnd { tid } => _ = self.page_faults.remove(tid),
            Record::Sample(sample) if sample.header.page_faults > 0 => {
                let (tid, faults) = (sample.header.tid, &mut sample.header.page_faults);
                *faults = faults.saturating_sub(self.page_faults.insert(tid, *faults).unwrap_or(0));
            }
            _ => {}
        }
    }

    pub fn end_round(&mut self, context: &mut Context, slot: &Slot, image: &mut Image) {
        if !context.samples_allocations {
            return;
        }
        context.outcome.lost_bytes = context.outcome.lost_bytes.saturating_add(slot.lost_bytes.swap(0, Relaxed));
        if self.has_lost_frees {
            self.discard(context, image);
            image.emit(context, Event::Note(Note::FreesLost));
            slot.has_lost_frees.store(0, Release);
        }
        if context.batch.events.len() > self.first_event {
            image.read_resident(context);
            let samples = context.batch.events[self.first_event..].iter_mut().filter_map(|(_, event)| match event {
                Event::Sample(sample) => Some(&mut **sample),
                _ => None,
            });
            image.resident.charge(samples.collect());
        }
        if context.is_paused {
            image.resident.drop_growth();
        }
        // It has the time of the last reading, at which the process was known to live.
        let time_ns = image.resident.seen_ns;
        for (id, bytes) in self.untouched.probe(image.pid(), sys::now_ns()) {
            image.emit(context, Event::Memory { time_ns, change: MemoryChange::Untouched { block: id.into(), bytes } });
        }
    }

    /// Lets the live blocks count as freed.
    pub fn discard(&mut self, context: &mut Context, image: &Image) {
        self.untouched.clear();
        if context.samples_allocations {
            image.emit(context, Event::Memory { time_ns: image.resident.seen_ns, change: MemoryChange::Discard });
        }
    }
}
