//! Writes a large made-up recording to standard output, for timing the commands that read one.
//!
//! Usage: `synthetic SAMPLES PATHS > big.csprof`. Paths are 10 to 40 frames deep, and a few of them get most samples.

use std::error::Error;
use std::io::{self, BufWriter};

use coresample_profile::recording::Writer;
use coresample_profile::*;

const FUNCTIONS: u64 = 5000;
const THREADS: u64 = 8;
const ADDRESSES_PER_LINE: u64 = 4;
const PERIOD_NS: u64 = 1_000_000;
const SAMPLES_PER_CHUNK: u64 = 8000;

/// Marsaglia's xorshift.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 % limit
    }

    /// Zipf's law: each decade of ranks is as likely as the next.
    fn rank_below(&mut self, limit: u64) -> u64 {
        (limit as f64).powf(self.below(1 << 30) as f64 / (1 << 30) as f64) as u64 - 1
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<u64> = std::env::args().skip(1).map(|number| number.parse()).collect::<Result<_, _>>()?;
    let &[samples, paths @ 1..=u64::MAX] = &numbers[..] else { return Err("usage: synthetic SAMPLES PATHS".into()) };
    let (mut builder, mut random) = (Builder::default(), Random(1));
    add_threads(&mut builder.profile, samples / THREADS * PERIOD_NS);
    let frames = add_frames(&mut builder);
    let leaves = add_paths(&mut builder, &frames, paths, &mut random);

    let mut writer = Writer::new(BufWriter::new(io::stdout().lock()))?;
    for index in 0..samples {
        let stack = leaves[random.rank_below(paths) as usize];
        let (time_ns, track) = (index / THREADS * PERIOD_NS, TrackId((index % THREADS) as u32));
        let sample = Sample::new(Metric::Time, PERIOD_NS - 5000 + random.below(10_000), time_ns, track, stack);
        let address = 64 * u64::from(builder.profile.stacks[stack].frame.0) + random.below(ADDRESSES_PER_LINE);
        builder.profile.samples.push(Sample { address, ..sample });
        if index % SAMPLES_PER_CHUNK == 0 {
            writer.append(&mut builder.profile)?;
        }
    }
    Ok(writer.append(&mut builder.profile)?)
}

fn add_threads(profile: &mut Profile, duration_ns: u64) {
    let ending = Some(Ending { duration_ns, exit: None, steal_ns: 0, throttled_ns: 0 });
    let (executable, command) = ("synthetic".to_owned(), vec!["synthetic".to_owned()]);
    let run = profile.runs.push(Run { command: command.clone(), rate: 1000, ending, ..Run::default() });
    let process = profile.processes.push(Process {
        run,
        pid: 1,
        parent: None,
        executable,
        command,
        rank: None,
        started_ns: 0,
        title: None,
    });
    for tid in 1..=THREADS as u32 {
        profile.tracks.push(Track::thread(process, tid, format!("worker-{tid}")));
    }
}

fn add_frames(builder: &mut Builder) -> Vec<FrameId> {
    let mut frames = Vec::new();
    for index in 0..FUNCTIONS as usize {
        let layer = [Layer::Python, Layer::Native, Layer::Interpreter][index % 3];
        let source = Source::Bytes(b"total += step(grid)\n".repeat(500));
        let file = Some(builder.file(SourceFile { path: format!("/synthetic/file{}", index / 50), source }));
        let line = (index % 50 * 10 + 1) as u32;
        let function = builder.function(Function { file, line, ..Function::new(format!("function{index}"), layer) });
        frames.extend((line..line + 8).map(|line| builder.frame(Frame { file, line, ..Frame::of(function) })));
    }
    frames
}

/// Each path leaves an earlier one a few frames above its leaf.
fn add_paths(builder: &mut Builder, frames: &[FrameId], paths: u64, random: &mut Random) -> Vec<StackId> {
    let mut leaves: Vec<StackId> = Vec::new();
    for index in 0..paths {
        let mut path =
            if index == 0 { Vec::new() } else { builder.profile.frames_down(leaves[random.below(index) as usize]) };
        path.truncate(path.len().saturating_sub(1 + random.below(4) as usize));
        let depth = (path.len() + 1 + random.below(6) as usize).clamp(10, 40);
        path.resize_with(depth, || frames[random.below(frames.len() as u64) as usize]);
        leaves.extend(builder.stack_of(path));
    }
    leaves
}
