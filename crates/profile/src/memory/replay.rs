//! Replaying the memory events of a run, in memory that grows with the live heap and not with the run's length.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::peak::PeakFinder;
use super::snapshots::Snapshots;
use super::tally::{Block, Tally};
use super::usage::Timeline;
use super::*;
use crate::*;

/// No reading is larger than this, whatever a file says, so that their sum cannot overflow.
const MAX_RESIDENT: u64 = 1 << 50;

/// The part of a recording whose memory is replayed. It has a peak of its own, which no later filter could find.
pub trait Scope {
    /// Without the heap, only readings of resident memory are replayed.
    fn has_heap(&self) -> bool {
        true
    }

    /// Blocks from before it are left out, and those that are live at its end are retained.
    fn span_ns(&self, _run: &Run) -> Range<u64> {
        0..u64::MAX
    }

    fn has_process(&self, _run: &Run, _process: &Process) -> bool {
        true
    }
}

pub struct Everything;

impl Scope for Everything {}

pub(crate) struct Replay<'a> {
    scope: &'a dyn Scope,
    keeps_times: bool,
    /// Nothing before the first event.
    span_ns: Option<Range<u64>>,
    reset_ns: u64,
    in_scope: Table<ProcessId, bool>,
    resident: FxHashMap<ProcessId, u64>,
    resident_sum: u64,
    figures: Figures,
}

/// All that a reset drops.
#[derive(Default)]
struct Figures {
    live: FxHashMap<ProcessId, FxHashMap<u64, Block>>,
    finder: PeakFinder,
    peak_ns: u64,
    /// The blocks of the peak that have ended since.
    ended_since_peak: Vec<Block>,
    allocated: Tally,
    retained: Tally,
    snapshots: Snapshots,
    timeline: Timeline,
    /// With the number of processes that it is the sum of.
    peak_resident: (u64, u32),
    largest_resident: u64,
}

impl<'a> Replay<'a> {
    pub fn new(scope: &'a dyn Scope, keeps_times: bool) -> Self {
        let (in_scope, resident, figures) = (Table::default(), FxHashMap::default(), Figures::new(keeps_times));
        Self { scope, keeps_times, span_ns: None, reset_ns: 0, in_scope, resident, resident_sum: 0, figures }
    }

    pub fn reset(&mut self, time_ns: u64) {
        self.reset_ns = self.reset_ns.max(time_ns);
        self.figures = Figures::new(self.keeps_times);
    }

    /// The weights of all allocations together must fit in a `u64`.
    pub fn add(&mut self, profile: &Profile, MemoryEvent { time_ns, process, change }: MemoryEvent) {
        for row in &profile.processes.rows()[self.in_scope.len()..] {
            self.in_scope.push(self.scope.has_process(&profile.runs[row.run], row));
        }
        let span_ns = self.span_ns.get_or_insert_with(|| self.scope.span_ns(&profile.runs[RunId(0)]));
        let start_ns = span_ns.start.max(self.reset_ns);
        if time_ns >= span_ns.end || !self.in_scope[process] {
            return;
        }
        let figures = &mut self.figures;
        figures.snapshots.catch_up(time_ns, figures.live.values().flat_map(FxHashMap::values));
        match change {
            MemoryChange::Resident { bytes, peak_bytes } => {
                // The kernel's mark catches a spike between two readings, but does not say when that was.
                let own_peak = if start_ns == 0 { peak_bytes.max(bytes) } else { bytes }.min(MAX_RESIDENT);
                if time_ns >= start_ns {
                    figures.peak_resident = figures.peak_resident.max((own_peak, 1));
                    figures.largest_resident = figures.largest_resident.max(own_peak);
                }
                self.set_resident(process, bytes.min(MAX_RESIDENT));
            }
            MemoryChange::Allocate(new) if time_ns >= start_ns && new.size > 0 && self.scope.has_heap() => {
                figures.allocate(process, new, time_ns)
            }
            MemoryChange::Allocate(_) => return,
            MemoryChange::Free { block, untouched } => {
                figures.set_untouched(process, block, untouched);
                figures.free(process, block);
            }
            MemoryChange::Untouched { block, bytes } => figures.set_untouched(process, block, bytes),
            MemoryChange::Discard => figures.end_all(process, false),
            MemoryChange::Finalize => figures.end_all(process, true),
            MemoryChange::Exit => {
                figures.end_all(process, true);
                self.set_resident(process, 0);
            }
        }
        if time_ns >= start_ns {
            let (figures, resident) = (&mut self.figures, self.resident_sum);
            if matches!(change, MemoryChange::Resident { .. }) && figures.finder.set_resident(resident) {
                figures.move_peak(time_ns);
            }
            if resident > figures.peak_resident.0 {
                figures.peak_resident = (resident, self.resident.len() as u32);
            }
            figures.timeline.add(MemoryPoint { time_ns, resident, heap: figures.finder.heap });
        }
    }

    fn set_resident(&mut self, process: ProcessId, bytes: u64) {
        let before = if bytes > 0 { self.resident.insert(process, bytes) } else { self.resident.remove(&process) };
        self.resident_sum = self.resident_sum.saturating_sub(before.unwrap_or(0)).saturating_add(bytes);
    }

    /// Adds the samples of the heap's metrics, and the run's usage, if there were any events.
    pub fn finish(self, builder: &mut Builder) {
        let mut figures = self.figures;
        for process in figures.live.keys().copied().collect::<Vec<_>>() {
            figures.end_all(process, true);
        }
        let (mut peak, first) = (Tally::new(self.keeps_times), builder.profile.samples.len());
        figures.ended_since_peak.iter().for_each(|block| peak.add(block));
        peak.finish(Metric::Peak, None, builder);
        let at_peak = || builder.profile.samples[first..].iter();
        let heap_peak = HeapPeak {
            time_ns: figures.peak_ns,
            bytes: at_peak().map(|sample| sample.value).sum(),
            untouched: at_peak().filter(|part| part.activity == Activity::Untouched).map(|part| part.value).sum(),
        };
        figures.allocated.finish(Metric::Allocated, None, builder);
        figures.retained.finish(Metric::Retained, None, builder);
        figures.snapshots.finish(builder);

        let ((peak_resident, peak_processes), timeline) = (figures.peak_resident, figures.timeline.points);
        if !timeline.is_empty() {
            let heap_peak = Some(heap_peak).filter(|peak| peak.bytes > 0);
            let largest_resident = figures.largest_resident;
            let usage =
                MemoryUsage { run: RunId(0), peak_resident, peak_processes, largest_resident, heap_peak, timeline };
            builder.profile.memory_usage.push(usage);
        }
    }
}

impl Figures {
    fn new(keeps_times: bool) -> Self {
        Self { allocated: Tally::new(keeps_times), retained: Tally::new(keeps_times), ..Self::default() }
    }

    fn allocate(&mut self, process: ProcessId, allocation: Allocation, time_ns: u64) {
        self.free(process, allocation.block);
        self.snapshots.start(time_ns);
        if self.finder.allocate(&allocation) {
            self.move_peak(time_ns);
        }
        let block = Block { allocation, time_ns, serial: self.finder.allocations, untouched: 0 };
        self.live.entry(process).or_default().insert(allocation.block, block);
    }

    fn move_peak(&mut self, time_ns: u64) {
        self.peak_ns = time_ns;
        self.ended_since_peak.clear();
    }

    fn set_untouched(&mut self, process: ProcessId, block: u64, bytes: u64) {
        if let Some(block) = self.live.get_mut(&process).and_then(|blocks| blocks.get_mut(&block)) {
            block.untouched = bytes.min(block.allocation.size);
        }
    }

    fn free(&mut self, process: ProcessId, block: u64) {
        if let Some(block) = self.live.get_mut(&process).and_then(|blocks| blocks.remove(&block)) {
            self.end(block);
        }
    }

    fn end_all(&mut self, process: ProcessId, are_retained: bool) {
        for block in self.live.remove(&process).unwrap_or_default().into_values() {
            if are_retained {
                self.retained.add(&block);
            }
            self.end(block);
        }
    }

    /// A block is counted only now, when it is known how much of it was ever touched.
    fn end(&mut self, block: Block) {
        self.allocated.add_growth(&block);
        if self.finder.free(&block.allocation, block.serial) {
            self.ended_since_peak.push(block);
        }
    }
}
