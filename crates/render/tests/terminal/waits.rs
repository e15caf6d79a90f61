use coresample_render::report::{self, By, Options, Shape};
use coresample_render::summary;
use profile::*;

use crate::sketch::*;

/// As a reader gives it.
fn reread(mut profile: Profile) -> Profile {
    let mut writer = recording::Writer::new(Vec::new()).unwrap();
    writer.append(&mut profile).unwrap();
    recording::read(&writer.into_inner()[..], recording::Detail::Stacks).unwrap()
}

fn server() -> Profile {
    let mut sketch = Sketch::new();
    sketch.builder.profile.runs[RunId(0)].clock = Clock::Wall;
    let futex = "futex_wait@/usr/lib/libc.so.6";
    sketch
        .source("/job/app.py", "parse(text)\ntime.sleep(1)\nanswer()\n")
        .add(1000, &["compute@/job/app.py:1"])
        .add(500, &["poll@/job/app.py:2", "[off cpu]", "[sleep]"])
        .add(400, &["serve@/job/app.py:3", futex, "[off cpu]", "[gil wait]", "[held by compute, app.py:1]"])
        .add(100, &["serve@/job/app.py:3", futex, "[off cpu]", "[gil wait]"]);
    sketch.builder.profile.samples[1..].iter_mut().for_each(|sample| sample.activity = Activity::OffCpu);
    reread(sketch.profile())
}

#[test]
fn wall_time_is_shown_by_state_with_the_lines_that_held_the_gil() {
    let profile = server();
    let summary = written(|out| summary::write(&profile, &plain(100), out));
    assert_has_lines(&summary, &["python3 app.py: 2.00 s of wall time in 2.10 s", "Python 50.0%"]);
    assert_has_lines(&summary, &["25.0% ±1.9 app.py:3 serve answer() GIL wait"]);
    for text in [summary, written(|out| report::write(&profile, &Options::default(), &plain(100), out))] {
        assert_has_lines(&text, &["off CPU 50.0%: sleep 25.0% GIL wait 25.0%"]);
        assert_has_lines(
            &text,
            &[
                "Lines that held the GIL, by the time that other threads waited",
                "20.0% ±1.8 app.py:1 compute parse(text)",
            ],
        );
    }
}

/// Each thread is its samples, with their stacks.
fn wall_time_of(threads: &[&[(u32, &[&str])]]) -> Profile {
    let mut sketch = Sketch::new();
    sketch.builder.profile.runs[RunId(0)].clock = Clock::Wall;
    for (tid, stacks) in (100..).zip(threads) {
        sketch.thread = sketch.builder.profile.tracks.push(Track::thread(ProcessId(0), tid, String::new()));
        for &(count, frames) in *stacks {
            let samples = &mut sketch.add(count, frames).builder.profile.samples;
            if frames.contains(&"[off cpu]") {
                samples.last_mut().unwrap().activity = Activity::OffCpu;
            }
        }
    }
    reread(sketch.profile())
}

#[test]
fn the_summary_leaves_out_idle_helpers_and_says_so() {
    const POOL: &str = "handle@/usr/lib/python3.12/pool.py:7";
    let helper: &[(u32, &[&str])] = &[(10, &[POOL]), (990, &[POOL, "[off cpu]", "[lock]"])];
    let sleeper: &[(u32, &[&str])] = &[(1000, &[POOL, "fetch@/job/app.py:2", "[off cpu]", "[sleep]"])];
    let worker: &[(u32, &[&str])] = &[(1000, &[POOL])];
    let summary = |threads| written(|out| summary::write(&wall_time_of(threads), &plain(200), out));

    let all = [helper, sleeper, helper, worker, helper];
    let text = summary(&all);
    let top =
        ["python3 app.py: 2.00 s of wall time in 2.10 s, 2 threads", "Python 50.0%", "off CPU 50.0%: sleep 50.0%"];
    assert_has_lines(&text, &top);
    assert!(text.contains("leaves out 3.00 s in 3 threads"), "{text}");
    let report = written(|out| report::write(&wall_time_of(&all), &Options::default(), &plain(200), out));
    assert!(report.contains("5.00 s of wall time"), "{report}");

    // In an installed program, nothing tells a helper from the rest.
    let installed = [helper, worker];
    assert!(summary(&installed).contains("2.00 s of wall time"));
}

#[test]
fn views_without_states_still_know_that_time_was_off_the_cpu() {
    let text = written(|out| summary::write(&filter::python_only(server()), &plain(100), out));
    assert_has_lines(&text, &["Python 50.0%", "off CPU 50.0%: sleep 25.0% GIL wait 25.0%"]);
    let text = written(|out| summary::write(&filter::on_clock(server(), Clock::Cpu), &plain(100), out));
    assert_has_lines(&text, &["python3 app.py: 1.00 s of CPU time in 2.10 s", "Python 100%", ""]);
}

#[test]
fn a_paused_run_says_for_how_long_it_was_recorded() {
    let mut profile = simulation().profile();
    let mark = |time_ns, kind| Mark { run: RunId(0), time_ns, track: None, kind };
    profile.marks = vec![mark(0, MarkKind::Stop), mark(100 * MS, MarkKind::Start)];
    let text = written(|out| summary::write(&profile, &plain(100), out));
    assert_has_lines(&text, &["python3 app.py: 2.00 s of CPU time in 2.00 s recorded out of 2.10 s"]);
}

#[test]
fn an_attached_recording_says_which_lines_it_lacks_and_nothing_else() {
    let mut sketch = Sketch::new();
    sketch.add(1500, &["main@/job/app.py:3"]).add(500, &["main@/job/app.py:4", "kernel@numba.so"]);
    let mut profile = sketch.profile();
    let run = &mut profile.runs[RunId(0)];
    (run.engine, run.ending.as_mut().unwrap().exit) = (Engine::Ptrace, None);
    profile.functions[FunctionId(1)].layer = Layer::Numba;
    let notes = notes(&reread(profile));
    assert!(matches!(&notes[..], [note] if note.starts_with("25.0% of the time is in Numba functions")), "{notes:?}");
}

#[test]
fn ranks_show_their_waiting_and_their_imbalance() {
    let mut merger = Merger::new(recording::Detail::Stacks);
    for (rank, solving) in [(0, 500), (1, 2000)] {
        let mut sketch = Sketch::new();
        sketch.builder.profile.runs[RunId(0)].rank = Some(rank);
        sketch.add(solving, &["solve@/job/app.py:3"]);
        sketch.add(2100 - solving, &["main@/job/app.py:9", "PMPI_Barrier@libmpi.so", "poll@libmpi.so"]);
        merger.add(&sketch.profile()).unwrap();
    }
    let profile = merger.finish();
    let report = |options| written(|out| report::write(&profile, &options, &plain(100), out));
    let ranks = report(Options { by: By::Rank, ..Options::default() });
    assert_has_lines(
        &ranks,
        &["python3 app.py: 4.20 s of CPU time, 2 ranks", "40.5% of the time is spent waiting in MPI"],
    );
    assert_has_lines(&ranks, &["50.0% ±1.5 2.10 s 0 1.60 s 76.2% native 76%, Python 24%"]);
    assert_has_lines(
        &report(Options { shape: Shape::Imbalance, ..Options::default() }),
        &[
            "Your functions, with the libraries that they call",
            "Minimum Mean Maximum On rank Function Where",
            "2.10 s 2.10 s 2.10 s 0 all",
            "100 ms 850 ms 1.60 s 0 waiting in MPI",
            "500 ms 1.25 s 2.00 s 1 solve app.py:1",
            "",
            "Your lines, with the libraries that they call",
            "Minimum Mean Maximum On rank Line Code",
            "500 ms 1.25 s 2.00 s 1 app.py:3 solve",
            "",
            "Minimum Mean Maximum On rank Self time per rank Where",
            "500 ms 1.25 s 2.00 s 1 solve app.py:1",
            "100 ms 850 ms 1.60 s 0 PMPI_Barrier libmpi.so",
        ],
    );
}
