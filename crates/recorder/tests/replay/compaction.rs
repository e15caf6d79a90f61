//! Whichever tables are compacted, and whenever, the recording reads the same.

use capture::Event;
use coresample_recorder::Limits;
use profile::recording::{Detail, Writer, read};
use profile::{Profile, state};
use protocol::arch::Cpu;
use protocol::record::OffCpu;

use crate::{BIAS, Replay, can_assemble};

const NEVER: usize = usize::MAX;
const NO_LIMITS: Limits = Limits { tracks: NEVER, stacks: NEVER, code: NEVER };
const MS: u64 = 1_000_000;
const POOL_BIAS: u64 = BIAS + (1 << 24);

/// A parent with a thread pool, and short threads and children that all run new code. `pause` comes between events.
fn run(rounds: u32, mut pause: impl FnMut(&mut Replay)) -> Replay {
    let mut replay = Replay::new(Cpu::X86_64, "3.12");
    replay.load("/libgomp.so.1", POOL_BIAS);
    let pool_call = replay.symbols["extension_call"] - BIAS + POOL_BIAS;
    let pool_start = replay.symbols["_start_call"] - BIAS + POOL_BIAS;
    replay.obey("code 1 main 10 d0d8d8");
    for round in 0..rounds {
        let (time_ns, tid) = (u64::from(round) * 10 * MS, 100 + round);
        let mut sample = |replay: &mut Replay, tid: u32, stack: &str, entries: &str| {
            replay.obey(&format!("stack {stack}"));
            replay.obey(&format!("entries {entries}"));
            replay.obey(&format!("sample pc=leaf tid={tid} time={time_ns}"));
            pause(replay);
        };
        let in_python = "eval_call 0 0 _start_call 0";
        sample(&mut replay, 1, &format!("{pool_call} 0 {in_python}"), &format!("@3 1:{}", round % 3 * 2));
        sample(&mut replay, 2, &format!("extension_call 0 {pool_start} 0"), "");
        let (cause, weight_ns) = (OffCpu::PREEMPTED, MS);
        replay.add(Event::OffCpu(OffCpu { time_ns, weight_ns, tid: 1, cause, ..OffCpu::default() }));

        sample(&mut replay, tid, in_python, "@1 1:0");
        replay.add(Event::Region { time_ns, tid, name: b"region".into(), is_end: false, coroutine: 0 });
        replay.add(Event::ThreadNamed { tid, name: b"short".into(), is_pythons: false });
        replay.add(Event::ThreadNamed {
            tid: 1,
            name: b"main thread"[..1 + round as usize % 9].into(),
            is_pythons: false,
        });
        replay.add(Event::ThreadEnded { tid });

        // Its parent is the previous child, which has ended.
        replay.start(round + 1, round + 1);
        replay.obey(&format!("code 2 fresh{round} 20 d0d8"));
        sample(&mut replay, 1, in_python, "@1 2:0 2:2");
        replay.assembler.add_lost(Some(round + 1), time_ns, 1);
        sample(&mut replay, 1, in_python, "@1 2:0 2:0");
        replay.assembler.add_lost(Some(round + 1), time_ns, 1);
        replay.add(Event::Ended);
        replay.key = 0;
    }
    replay.add(Event::Ended);
    pause(&mut replay);
    replay.assembler.add_lost(None, 0, 1);
    replay.assembler.finish();
    replay
}

/// The recording, and the most threads and processes, stacks, and frames that were held at once.
fn recorded(rounds: u32, limits: Limits) -> (Profile, [usize; 3]) {
    let (mut writer, mut most) = (Writer::new(Vec::new()).unwrap(), [0; 3]);
    let mut replay = run(rounds, |replay| {
        replay.assembler.append_to(&mut writer, limits).unwrap();
        let held = replay.assembler.profile();
        let rows = [held.tracks.len() + held.processes.len(), held.stacks.len(), held.frames.len()];
        most = std::array::from_fn(|table| most[table].max(rows[table]));
    });
    replay.assembler.append_to(&mut writer, limits).unwrap();
    (read(&writer.into_inner()[..], Detail::Samples).unwrap(), most)
}

fn stacks(profile: &Profile) -> Vec<String> {
    let label = |frame| format!("{}:{}", profile.function_of(frame).name, profile.frames[frame].line);
    let stacks = profile.samples.iter().map(|sample| {
        let labels: Vec<_> = profile.frames_down(sample.stack).into_iter().map(label).collect();
        format!("{} {}", profile.tracks[sample.track].tid, labels.join(";"))
    });
    stacks.collect()
}

#[test]
fn the_recording_is_the_same_with_any_limits() {
    if !can_assemble(Cpu::X86_64) {
        return;
    }
    let (whole, _) = recorded(40, NO_LIMITS);
    let stacks = stacks(&whole);
    assert!(stacks.iter().any(|stack| stack.starts_with("2 _start:0;main:")), "no worker under its caller: {stacks:?}");
    assert!(stacks.iter().any(|stack| stack.contains("main:") && stack.contains(state::PREEMPTED)));
    assert!(!whole.machine_code.is_empty() && whole.processes.rows()[1..].iter().all(|row| row.parent.is_some()));
    for limits in [
        Limits::ZERO,
        Limits { tracks: 0, ..NO_LIMITS },
        Limits { stacks: 0, ..NO_LIMITS },
        Limits { tracks: 5, stacks: 17, code: 43 },
    ] {
        assert!(recorded(40, limits).0 == whole);
    }
}

#[test]
fn the_tables_stop_growing() {
    if !can_assemble(Cpu::X86_64) {
        return;
    }
    let limits = Limits { tracks: 50, stacks: 100, code: 200 };
    let [short, long] = [1200, 2400].map(|rounds| recorded(rounds, limits).1);
    assert!(short.iter().zip(long).all(|(short, long)| long <= short + 10), "{short:?} {long:?}");
}

#[test]
fn a_live_view_keeps_its_samples() {
    if !can_assemble(Cpu::X86_64) {
        return;
    }
    let mut kept = run(40, |replay| replay.assembler.compact(Limits::ZERO));
    assert_eq!(stacks(kept.assembler.profile()), stacks(run(40, |_| {}).assembler.profile()));
}
