use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use coresample_profile::memory::*;
use coresample_profile::recording::{self, Detail, Writer};
use coresample_profile::*;

use crate::profiles::*;

const MB: u64 = 1_000_000;
/// The mean bytes between two sampled allocations.
const INTERVAL: u64 = MB / 2;

/// A program's memory events, one a millisecond.
struct Program {
    builder: Builder,
    track: TrackId,
    now_ns: u64,
}

impl Program {
    fn new() -> Self {
        Self { builder: builder(), track: TrackId(0), now_ns: 0 }
    }

    fn add_process(&mut self) -> TrackId {
        let profile = &mut self.builder.profile;
        let process = profile.processes.push(Process { pid: 9, ..profile.processes[ProcessId(0)].clone() });
        profile.tracks.push(Track::thread(process, 9, "child"))
    }

    fn event(&mut self, change: MemoryChange) {
        self.now_ns += MS;
        let profile = &mut self.builder.profile;
        let process = profile.tracks[self.track].process;
        profile.memory_events.push(MemoryEvent { time_ns: self.now_ns, process, change });
    }

    fn allocation(&mut self, function: &str, size: u64, weight: u64) -> Allocation {
        let frame = frame(&mut self.builder, function, 1);
        let stack = self.builder.stack(None, frame);
        Allocation { block: self.now_ns, track: self.track, stack, size, weight, reused: 0, repeats: 1 }
    }

    fn sampled(&mut self, function: &str, size: u64, weight: u64) -> u64 {
        let new = self.allocation(function, size, weight);
        self.event(MemoryChange::Allocate(new));
        new.block
    }

    fn large(&mut self, function: &str, megabytes: u64) -> u64 {
        self.sampled(function, megabytes * MB, megabytes * MB)
    }

    fn free(&mut self, block: u64) {
        self.event(MemoryChange::Free { block, untouched: 0 });
    }

    fn resident(&mut self, bytes: u64) {
        self.event(MemoryChange::Resident { bytes, peak_bytes: 0 });
    }

    fn file(&self) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new()).unwrap();
        writer.append(&mut self.builder.profile.clone()).unwrap();
        writer.into_inner()
    }

    fn replayed(&self, scope: &dyn Scope) -> Profile {
        recording::replay(&self.file()[..], Detail::Stacks, scope).unwrap()
    }

    #[track_caller]
    fn assert_megabytes(&self, scope: &dyn Scope, metric: Metric, expected: &[(&str, u64)]) {
        let expected: BTreeMap<_, _> = expected.iter().map(|&(stack, size)| (stack.to_owned(), size * MB)).collect();
        assert_eq!(weights_by_stack(&self.replayed(scope).into_metric(metric)), expected);
    }
}

#[test]
fn events_are_read_as_they_were_written() {
    let mut program = Program::new();
    program.builder.profile.runs[RunId(0)].options.allocation_interval = Some(INTERVAL);
    let block = program.large("py_a", 5);
    program.resident(9 * MB);
    program.free(block);
    program.builder.profile.samples.push(Sample::new(Metric::Resident, MB, 0, TrackId(0), StackId(0)));
    assert_eq!(recording::read(&program.file()[..], Detail::Samples).unwrap(), program.builder.profile);
}

#[test]
fn each_metric_has_its_own_blocks() {
    let mut program = Program::new();
    let (kept, early) = (program.large("py_kept", 10), program.large("py_early", 30));
    program.free(early);
    let peak = program.large("py_peak", 50);
    program.free(peak);
    program.large("py_late", 20);
    let killed = [("py_kept", 10), ("py_late", 20)];
    program.assert_megabytes(&Everything, Metric::Retained, &killed);

    program.event(MemoryChange::Finalize);
    program.free(kept);
    program.assert_megabytes(&Everything, Metric::Retained, &killed);
    program.assert_megabytes(&Everything, Metric::Peak, &[("py_kept", 10), ("py_peak", 50)]);
    let all = [("py_kept", 10), ("py_early", 30), ("py_peak", 50), ("py_late", 20)];
    program.assert_megabytes(&Everything, Metric::Allocated, &all);
    assert_eq!(CallTree::new(&program.replayed(&Everything).into_metric(Metric::Peak)).whole.margin(), 0);
}

#[test]
fn growing_a_block_allocates_only_the_growth() {
    let mut program = Program::new();
    for size in 1..=10 {
        let new = program.allocation("py_list", size * 10 * MB, size * 10 * MB);
        program.event(MemoryChange::Allocate(Allocation { block: 1, reused: (size - 1) * 10 * MB, ..new }));
    }
    for metric in [Metric::Allocated, Metric::Peak, Metric::Retained] {
        program.assert_megabytes(&Everything, metric, &[("py_list", 100)]);
    }
}

#[test]
fn pages_that_were_never_touched_are_told_apart() {
    let mut program = Program::new();
    let (zeros, ones) = (program.large("py_zeros", 100), program.large("py_ones", 40));
    for (block, megabytes) in [(zeros, 100), (ones, 40), (zeros, 90), (ones, 0)] {
        program.event(MemoryChange::Untouched { block, bytes: megabytes * MB });
    }
    program.assert_megabytes(
        &Everything,
        Metric::Peak,
        &[("py_zeros", 10), ("py_zeros;[untouched]", 90), ("py_ones", 40)],
    );
}

#[test]
fn blocks_whose_frees_were_lost_are_not_retained() {
    let mut program = Program::new();
    program.large("py_unknown", 10);
    program.event(MemoryChange::Discard);
    program.large("py_kept", 5);
    program.assert_megabytes(&Everything, Metric::Retained, &[("py_kept", 5)]);
}

struct Part(Range<u64>, u32);

impl Scope for Part {
    fn span_ns(&self, _: &Run) -> Range<u64> {
        self.0.clone()
    }

    fn has_process(&self, _: &Run, process: &Process) -> bool {
        process.pid == self.1
    }
}

#[test]
fn the_peak_is_of_all_processes_at_one_instant_and_a_part_has_its_own() {
    let mut program = Program::new();
    let child = program.add_process();
    let first = program.large("py_first", 50);
    program.resident(60 * MB);
    program.resident(10 * MB);
    program.free(first);
    let later_ns = program.now_ns;
    program.large("py_second", 30);
    program.resident(40 * MB);
    program.track = child;
    program.large("py_child", 40);
    program.resident(45 * MB);
    program.event(MemoryChange::Exit);

    program.assert_megabytes(&Everything, Metric::Peak, &[("py_second", 30), ("py_child", 40)]);
    let usage = &program.replayed(&Everything).memory_usage[0];
    assert_eq!((usage.peak_resident, usage.peak_processes), (85 * MB, 2));
    assert_eq!(usage.timeline.last().unwrap().resident, 40 * MB);
    program.assert_megabytes(&Part(0..u64::MAX, 7), Metric::Peak, &[("py_first", 50)]);
    program.assert_megabytes(&Part(later_ns..u64::MAX, 7), Metric::Peak, &[("py_second", 30)]);
    program.assert_megabytes(&Part(0..2 * MS, 7), Metric::Retained, &[("py_first", 50)]);
}

#[test]
fn the_timeline_of_a_long_run_is_bounded_and_keeps_its_spikes() {
    let mut program = Program::new();
    (0..50_000).for_each(|step| program.resident(if step == 31_234 { 900 * MB } else { 10 * MB + step }));
    let timeline = &program.replayed(&Everything).memory_usage[0].timeline;
    assert!((1000..=2048).contains(&timeline.len()));
    let spikes: Vec<_> = timeline.iter().filter(|point| point.resident == 900 * MB).collect();
    assert!(matches!(spikes[..], [spike] if spike.time_ns.abs_diff(31_235 * MS) < 50 * MS), "{spikes:?}");
}

/// A queue of small objects that grows to `size`, and is then replaced a hundred times over.
fn plateau(size: u64, mut seed: u64) -> Program {
    let mut gap = || {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (-(((seed >> 11) + 1) as f64 / (1u64 << 53) as f64).ln() * INTERVAL as f64) as u64
    };
    let (mut program, mut live, mut position) = (Program::new(), VecDeque::new(), 0);
    let expire = |program: &mut Program, live: &mut VecDeque<(u64, u64)>, position| {
        let expired = live.partition_point(|&(born, _)| born + size < position);
        live.drain(..expired).for_each(|(_, block)| program.free(block));
    };
    while position < 100 * size {
        let previous = position;
        position += gap();
        // Readings are taken by the clock, whatever is sampled.
        for reading in (previous.div_ceil(2 * MB) * 2 * MB..position).step_by(2 * MB as usize) {
            expire(&mut program, &mut live, reading);
            program.resident(reading.min(size));
        }
        expire(&mut program, &mut live, position);
        live.push_back((position, program.sampled("py_churn", 100, INTERVAL)));
    }
    program
}

#[test]
fn churn_does_not_raise_the_peak_and_its_margin_holds() {
    const RUNS: u64 = 40;
    for (size, tolerance) in [(100 * MB, 0.04), (10 * MB, 0.2)] {
        let peak = |seed| CallTree::new(&plateau(size, seed).replayed(&Everything).into_metric(Metric::Peak)).whole;
        let peaks: Vec<_> = (0..RUNS).map(|seed| peak(seed * 7919 + 1)).collect();
        let mean = peaks.iter().map(|peak| peak.value).sum::<u64>() / RUNS;
        let covered = peaks.iter().filter(|peak| peak.value.abs_diff(size) <= peak.margin()).count();
        println!("{size}: mean {mean}, {covered} of {RUNS} within their margin");
        assert!((mean as f64 / size as f64 - 1.0).abs() < tolerance && covered >= 34);
    }
}

#[test]
fn a_large_block_on_a_noisy_plateau_is_the_peak() {
    let mut program = plateau(100 * MB, 3);
    let spike = program.large("py_spike", 25);
    program.free(spike);
    let peak = weights_by_stack(&program.replayed(&Everything).into_metric(Metric::Peak));
    assert_eq!(peak["py_spike"], 25 * MB);
}
