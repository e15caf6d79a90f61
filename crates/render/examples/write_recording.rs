//! Turns a profile described in JSON (on stdin) into a recording (on stdout).
//!
//! Tests and benchmarks use it to get recordings whose every figure they know.
//! `tests/exports/sketch.py` writes the JSON.

use std::io;

use profile::recording::Writer;
use profile::*;
use serde::Deserialize;

/// Rows name each other by their place in these lists.
#[derive(Deserialize)]
struct Description {
    run: Run,
    processes: Vec<Process>,
    threads: Vec<Thread>,
    modules: Vec<Module>,
    files: Vec<SourceFile>,
    functions: Vec<Function>,
    frames: Vec<Frame>,
    stacks: Vec<(Option<StackId>, FrameId)>,
    /// Time, weight, thread, stack, count and activity.
    samples: Vec<(u64, u64, ThreadId, StackId, u32, Activity)>,
    marks: Vec<Mark>,
}

fn main() -> io::Result<()> {
    let described: Description = serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let sample = |(time_ns, weight_ns, thread, stack, count, activity)| Sample {
        time_ns,
        weight_ns,
        address: 0,
        thread,
        stack,
        count,
        activity,
    };
    let mut profile = Profile {
        runs: [described.run].into_iter().collect(),
        processes: described.processes.into_iter().collect(),
        threads: described.threads.into_iter().collect(),
        modules: described.modules.into_iter().collect(),
        files: described.files.into_iter().collect(),
        functions: described.functions.into_iter().collect(),
        frames: described.frames.into_iter().collect(),
        stacks: described.stacks.into_iter().map(|(parent, frame)| Stack { parent, frame }).collect(),
        samples: described.samples.into_iter().map(sample).collect(),
        marks: described.marks,
        ..Profile::default()
    };
    Writer::new(io::stdout().lock())?.append(&mut profile)
}
