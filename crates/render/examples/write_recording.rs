//! Turns a profile described in JSON (on stdin) into a recording (on stdout).
//!
//! Tests and benchmarks use it to get recordings whose every figure they know.
//! `tests/exports/sketch.py` writes the JSON.

use std::io;

use profile::memory::{MemoryChange, MemoryEvent};
use profile::recording::Writer;
use profile::*;
use serde::Deserialize;

/// Rows name each other by their place in these lists.
#[derive(Deserialize)]
struct Description {
    run: Run,
    processes: Vec<Process>,
    threads: Vec<Track>,
    modules: Vec<Module>,
    files: Vec<SourceFile>,
    functions: Vec<Function>,
    frames: Vec<Frame>,
    stacks: Vec<(Option<StackId>, FrameId)>,
    /// Time, weight, thread, stack, count, activity and address.
    samples: Vec<(u64, u64, TrackId, StackId, u32, Activity, u64)>,
    marks: Vec<Mark>,
    /// Those of the threads that are tasks.
    #[serde(default)]
    tasks: Vec<TrackId>,
    #[serde(default)]
    machine_code: Vec<MachineCode>,
    #[serde(default)]
    options: RunOptions,
    /// Time, bytes, thread and stack.
    #[serde(default)]
    resident_growth: Vec<(u64, u64, TrackId, StackId)>,
    #[serde(default)]
    memory_events: Vec<(u64, ProcessId, MemoryChange)>,
}

fn main() -> io::Result<()> {
    let described: Description = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let sample = |(time_ns, value, track, stack, count, activity, address)| Sample {
        address,
        count,
        activity,
        ..Sample::new(Metric::Time, value, time_ns, track, stack)
    };
    let growth = |(time_ns, bytes, track, stack)| Sample::new(Metric::Resident, bytes, time_ns, track, stack);
    let event = |(time_ns, process, change)| MemoryEvent { time_ns, process, change };
    let mut profile = Profile {
        runs: [Run { options: described.options, ..described.run }].into_iter().collect(),
        processes: described.processes.into_iter().collect(),
        tracks: described.threads.into_iter().collect(),
        modules: described.modules.into_iter().collect(),
        files: described.files.into_iter().collect(),
        functions: described.functions.into_iter().collect(),
        frames: described.frames.into_iter().collect(),
        stacks: described.stacks.into_iter().map(|(parent, frame)| Stack { parent, frame }).collect(),
        samples: described
            .samples
            .into_iter()
            .map(sample)
            .chain(described.resident_growth.into_iter().map(growth))
            .collect(),
        memory_events: described.memory_events.into_iter().map(event).collect(),
        marks: described.marks,
        machine_code: described.machine_code,
        ..Profile::default()
    };
    described.tasks.into_iter().for_each(|track| profile.tracks[track].kind = TrackKind::Task);
    Writer::new(io::stdout().lock())?.append(&mut profile)
}
