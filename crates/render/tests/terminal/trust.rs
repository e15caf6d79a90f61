use coresample_render::trust::Quality;
use profile::*;

use crate::sketch::*;

const MAIN: &str = "main@/job/app.py:1";

#[track_caller]
fn assert_only_note(profile: &Profile, parts: &[&str]) {
    let notes = notes(profile);
    assert!(notes.len() == 1 && parts.iter().all(|part| notes[0].contains(part)), "{notes:#?}");
}

fn half_under(frames: &[&str]) -> Profile {
    Sketch::new().add(1000, &[MAIN]).add(1000, frames).profile()
}

#[test]
fn a_sound_profile_has_no_notes() {
    assert_eq!(notes(&half_under(&[MAIN, "sweep@/job/solver.cpp:3"])), [""; 0]);
}

#[test]
fn too_few_samples_come_with_how_long_to_run() {
    let mut profile = Sketch::new().add(227, &[MAIN]).profile();
    profile.samples[0].value *= 4;
    assert_only_note(&profile, &["Only 227 samples", "6 points", "about 4 s"]);
}

#[test]
fn each_lack_names_its_module_its_share_and_its_cure() {
    for (frames, parts) in [
        (&[MAIN, "mine.so+0x10@/job/mine.so"][..], ["mine.so", "no symbols", "do not strip"]),
        (&[MAIN, "libz.so+0x10@/usr/lib/libz.so"], ["libz.so", "no symbols", "-dbgsym"]),
        (&[MAIN, "dot@/job/mine.so", "[kernel]"], ["mine.so", "no line numbers", "with -g"]),
        (
            &["[unwind failed]", "[no unwind table]", "kernel@/job/asm.s:4", "helper@/job/app.py:2"],
            ["solver.so", "no unwind tables", "-fasynchronous-unwind-tables"],
        ),
    ] {
        assert_only_note(&half_under(frames), &[&["50.0%"], &parts[..]].concat());
    }
}

#[test]
fn nobody_is_told_to_rebuild_a_library_for_its_lines() {
    assert_eq!(notes(&half_under(&[MAIN, &format!("dot@{MULTIARRAY}")])), [""; 0]);
}

#[test]
fn only_a_gap_that_an_unwind_table_would_close_asks_for_one() {
    let under = |reason| half_under(&["[unwind failed]", reason, "eval@/job/vm.c:4"]);
    assert_only_note(&under("[bad return address]"), &["lacks callers", "solver.so"]);
    for reason in ["[Python frames were changing]", "[interpreter not yet found]", "[stack not copied]"] {
        assert_eq!(notes(&under(reason)), [""; 0], "{reason}");
    }
}

#[test]
fn cython_without_its_lines_asks_for_the_generated_c() {
    let mut profile = half_under(&[MAIN, "geo.distance@/job/geo.c:2000"]);
    profile.functions[FunctionId(1)].layer = Layer::Cython;
    assert_only_note(&profile, &["50.0%", "keep the generated C"]);
}

#[test]
fn cythons_helpers_lack_no_lines() {
    let mut profile = half_under(&[MAIN, "__Pyx_GetModuleGlobalName@/job/geo.so"]);
    profile.functions[FunctionId(1)].layer = Layer::Cython;
    assert_eq!(notes(&profile), [""; 0]);
}

#[test]
fn spinning_is_explained_and_asks_for_no_lines() {
    let profile = half_under(&[MAIN, "gomp_barrier_wait@/venv/sklearn.libs/libgomp.so", "[spin wait]"]);
    assert_only_note(&profile, &["50.0%", "fewer threads"]);
}

#[test]
fn the_recorders_note_on_a_cold_library_is_left_out() {
    let mut sketch = Sketch::new();
    sketch.add(2000, &[MAIN, "hot@/job/solver.cpp:1"]).add(3, &[MAIN, "cold@/job/yaml.so"]);
    let mut profile = sketch.profile();
    let as_value = |name: &str| Note::CythonOutputMissing { module: name.into(), path: "x.c".into() };
    for note in [as_value, |name: &str| Note::Text(format!("Lines are missing in {name}, alas."))] {
        profile.runs[RunId(0)].notes = ["yaml.so", "solver.so"].map(note).into();
        assert_only_note(&profile, &["solver.so"]);
    }
}

#[test]
fn truncated_stacks_are_explained() {
    assert_only_note(&half_under(&[MAIN, "[truncated]", MAIN]), &["50.0%", "too deep"]);
}

#[test]
fn a_cold_module_gets_no_note() {
    assert!(notes(&Sketch::new().add(2000, &[MAIN]).add(20, &["a.so+0x1@a.so"]).profile()).is_empty());
}

#[test]
fn optimised_code_blurs_lines() {
    let mut profile = half_under(&[MAIN, "at@/job/solver.cpp:3"]);
    profile.frames[FrameId(1)].flags = FrameFlags::INLINED;
    assert_only_note(&profile, &["50.0%", "optimised"]);
}

#[test]
fn a_disturbed_machine_is_named() {
    let disturbed = |disturb: fn(&mut Machine, &mut Ending)| {
        let mut profile = half_under(&[MAIN]);
        let Run { machine, ending, .. } = &mut profile.runs[RunId(0)];
        machine.cpus = 2;
        disturb(machine, ending.as_mut().unwrap());
        profile
    };
    assert_only_note(&disturbed(|_, ending| ending.throttled_ns = 1050 * MS), &["quota", "50.0%"]);
    assert_only_note(&disturbed(|_, ending| ending.steal_ns = 420 * MS), &["steal", "10.0%"]);
    assert_only_note(&disturbed(|machine, _| machine.governor = Some("powersave".into())), &["powersave"]);
    assert!(notes(&disturbed(|machine, _| machine.governor = Some("performance".into()))).is_empty());
}

#[test]
fn quality_keeps_lost_time_apart() {
    let mut sketch = Sketch::new();
    sketch.add(500, &[MAIN]).add(250, &["[unwind failed]", "[no unwind table]", "a.so+0x1@a.so"]);
    let profile = sketch.add(250, &[MAIN, "read@libc.so", "[kernel]"]).add(250, &["[lost]"]).profile();
    assert_eq!(
        Quality::of(&CallTree::new(&profile)).line(),
        "perf engine at 1,000 Hz, 1,000 samples, 75.0% unwound to the root, 75.0% named, 50.0% with lines, 20.0% lost"
    );
    assert!(notes(&profile).iter().any(|note| note.starts_with("20.0% of the time was spent but not sampled")));
}

#[test]
fn a_hot_file_without_text_says_why_and_a_cold_one_does_not() {
    let mut profile = Sketch::new().add(2000, &[MAIN]).add(10, &[MAIN, "f@/job/cold.py:1"]).profile();
    let changed = Source::Unavailable("it has changed".into());
    profile.files = profile.files.map(|file| SourceFile { source: changed.clone(), ..file.clone() });
    profile.runs[RunId(0)].note(Note::SourceWrittenMeanwhile { path: "/job/cold.py".into() });
    assert_only_note(&profile, &["No text is shown for app.py: it has changed."]);
}
