//! Profiles for tests, and their stacks as names.

use std::collections::BTreeMap;

use coresample_profile::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub const MS: u64 = 1_000_000;

/// Seeded, so that a failure repeats.
pub fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

/// One run with one process and two threads.
pub fn builder() -> Builder {
    let mut builder = Builder::default();
    let profile = &mut builder.profile;
    let ending = Some(Ending { duration_ns: MS, exit: Some(Exit::Code(0)), steal_ns: 0, throttled_ns: 0 });
    let run = profile.runs.push(Run { directory: "/job".into(), ending, ..Run::default() });
    let (executable, command) = ("/usr/bin/python3.12".into(), vec!["python".into(), "app.py".into()]);
    let process = profile.processes.push(Process {
        run,
        pid: 7,
        parent: None,
        executable,
        command,
        rank: None,
        started_ns: 0,
        title: None,
    });
    for (tid, name) in [(7, "main"), (8, "worker")] {
        profile.tracks.push(Track::thread(process, tid, name));
    }
    builder
}

/// A name's prefix says what kind of code it is.
pub fn frame(builder: &mut Builder, name: &str, line: u32) -> FrameId {
    let (layer, module, file) = match name.split('_').next().unwrap() {
        state if state.starts_with('[') => return builder.state(name),
        "py" => (Layer::Python, None, Some("/job/app.py")),
        "lib" => (Layer::Python, None, Some("/venv/lib/python3.12/site-packages/numpy/linalg.py")),
        "import" => (Layer::Python, None, Some("<frozen importlib._bootstrap>")),
        "inlined" => (Layer::Native, Some("/job/solver.cpython-312.so"), Some("/usr/include/python3.12/object.h")),
        "vm" => (Layer::Interpreter, Some("/usr/bin/python3.12"), None),
        "inline" => (Layer::Interpreter, Some("/usr/bin/python3.12"), Some("./Include/object.h")),
        "ffi" => (Layer::Native, Some("/usr/lib/libffi.so.8"), None),
        "libc" => (Layer::Native, Some("/usr/lib/libc.so.6"), None),
        _ => (Layer::Native, Some("/job/solver.cpython-312.so"), Some("/job/src/solver.cpp")),
    };
    let flags = if name.starts_with("libc") { ModuleFlags::SYSTEM } else { ModuleFlags::empty() };
    let module = module.map(|path| builder.module(Module { path: path.into(), build_id: Vec::new(), flags }));
    let file = file.map(|path| builder.file(SourceFile { path: path.into(), source: Source::Bytes(b"text".into()) }));
    let flags = if name.starts_with("glue") { FunctionFlags::GLUE } else { FunctionFlags::empty() };
    let function = builder.function(Function { module, file, flags, ..Function::new(name, layer) });
    let flags = if name.starts_with("inline") { FrameFlags::INLINED } else { FrameFlags::empty() };
    builder.frame(Frame { function, file, line: if file.is_some() { line } else { 0 }, flags })
}

pub fn sample(stack: StackId, count: u32) -> Sample {
    let value = u64::from(count) * MS;
    Sample { address: 0x1000, count, ..Sample::new(Metric::Time, value, 0, TrackId(0), stack) }
}

/// Each stack is its names, root first and joined by `;`, with a number of samples of 1 ms.
pub fn profile_of(stacks: &[(&str, u32)]) -> Profile {
    let mut builder = builder();
    for &(names, count) in stacks {
        let frames: Vec<_> = names.split(';').map(|name| frame(&mut builder, name, 1)).collect();
        let stack = builder.stack_of(frames).unwrap();
        builder.profile.samples.push(sample(stack, count));
    }
    builder.profile
}

/// Few names, so that recursion and shared prefixes are common.
pub fn any_profile() -> impl Strategy<Value = Profile> {
    const NAMES: [&str; 12] = [
        "py_a",
        "py_b",
        "lib_a",
        "c_a",
        "c_b",
        "vm_a",
        "vm_b",
        "libc_a",
        "glue_a",
        "[kernel]",
        "[truncated]",
        "[unwind failed]",
    ];
    let stack = vec((prop::sample::select(&NAMES[..]), 1..3u32), 1..9);
    vec((stack, 1..5 * MS, 0..2u32, 0..3u64), 0..30).prop_map(|samples| {
        let mut builder = builder();
        for (index, (frames, value, thread, address)) in samples.into_iter().enumerate() {
            let frames: Vec<_> = frames.into_iter().map(|(name, line)| frame(&mut builder, name, line)).collect();
            let plain = sample(builder.stack_of(frames).unwrap(), 1);
            let (time_ns, thread) = (index as u64 * MS, TrackId(thread));
            builder.profile.samples.push(Sample { time_ns, value, track: thread, address, ..plain });
        }
        builder.profile
    })
}

pub fn names(profile: &Profile, stack: StackId) -> Vec<&str> {
    profile.frames_down(stack).into_iter().map(|frame| profile.function_of(frame).name.as_str()).collect()
}

/// The stack of each sample.
pub fn stacks(profile: &Profile) -> Vec<String> {
    profile.samples.iter().map(|sample| names(profile, sample.stack).join(";")).collect()
}

pub fn weights_by_stack(profile: &Profile) -> BTreeMap<String, u64> {
    let mut weights = BTreeMap::new();
    for (stack, sample) in stacks(profile).into_iter().zip(&profile.samples) {
        *weights.entry(stack).or_default() += sample.value;
    }
    weights
}

pub fn weight_where(profile: &Profile, holds: impl Fn(&[&str]) -> bool) -> u64 {
    profile.samples.iter().filter(|sample| holds(&names(profile, sample.stack))).map(|sample| sample.value).sum()
}

/// `depth` frames of two functions that call each other.
pub fn deep_profile(depth: usize) -> Profile {
    profile_of(&[(&["py_a;c_a"].repeat(depth / 2).join(";"), 10)])
}
