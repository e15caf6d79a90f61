use coresample_render::terminal::Style;
use profile::Profile;

use crate::sketch::*;

fn summary(profile: &Profile, style: Style) -> String {
    written(|out| coresample_render::summary::write(profile, &style, out))
}

#[test]
fn answers_with_layers_lines_paths_and_quality() {
    let text = summary(&simulation().profile(), plain(100));
    let lines = squeezed(&text);
    for expected in [
        "python3 app.py: 2.00 s of CPU time in 2.10 s",
        "native 75.0% Python 15.0% kernel 10.0%",
        "50.0% ±2.2 app.py:2 step solver.sweep(grid) native",
        "25.0% ±1.9 app.py:3 step size = np.linalg.norm(grid) native",
        "45.0% ±2.2 solver.cpp:3 sweep u[i] = relax(u, i); native",
        "10.0% ±1.3 libc.so.6 write kernel",
        "25.0% ±1.9 app.py > main > step > norm > DOUBLE_dot",
        "perf engine at 1,000 Hz, 2,000 samples, 100% unwound to the root, 100% named, 65.0% with lines",
    ] {
        assert!(lines.iter().any(|line| line == expected), "no {expected:?} in\n{text}");
    }
}

#[test]
fn the_users_compiled_line_carries_the_libraries_that_it_calls() {
    let mut sketch = simulation();
    sketch.add(2000, &["step@/job/app.py:2", "sweep@/job/solver.cpp:3", "pow@/usr/lib/libm.so.6"]);
    assert_has_lines(
        &summary(&sketch.profile(), plain(100)),
        &["Hottest lines below those", "72.5% ±1.4 solver.cpp:3 sweep u[i] = relax(u, i); native"],
    );
}

#[test]
fn generated_code_counts_for_the_line_that_calls_it_but_typed_code_for_itself() {
    let hottest = |file: &str, option: &str| {
        let mut profile = Sketch::new().add(2000, &["main@/job/app.py:3", "inner@/job/made.py:1"]).profile();
        profile.files[profile::FileId(1)].path = file.into();
        profile.runs[profile::RunId(0)].command.insert(1, option.into());
        squeezed(&summary(&profile, plain(100)))[4].clone()
    };
    assert_eq!(hottest("<string>", "-u"), "100% ±0.1 app.py:3 main Python");
    assert_eq!(hottest("<attrs generated init>", "-c"), "100% ±0.1 app.py:3 main Python");
    assert_eq!(hottest("<string>", "-c"), "100% ±0.1 <string>:1 inner Python");
    assert_eq!(hottest("<stdin>", "-u"), "100% ±0.1 <stdin>:1 inner Python");
}

#[test]
fn without_samples_says_how_long_to_run() {
    assert_eq!(
        summary(&Sketch::new().profile(), plain(80)),
        "python3 app.py: 0 s of CPU time in 2.10 s\n\
         Note: There are no samples. A useful profile needs about 1 s of work.\n\
         Note: The program was waiting or preempted for 2.10 s of its 2.10 s. `--clock\n      wall` shows why.\n\
         perf engine, 0 samples\n"
    );
    assert!(summary(&Profile::default(), Style::default()).contains("no samples"));
}

#[test]
fn five_samples_are_not_certain() {
    let text = summary(&Sketch::new().add(5, &["main@/job/app.py:3"]).profile(), Style::default());
    assert!(squeezed(&text).contains(&"100% ±27 app.py:3 main Python".into()), "{text}");
    assert!(text.contains("Only 5 samples"), "{text}");
}

#[test]
fn single_samples_are_not_listed() {
    let mut sketch = Sketch::new();
    (1..15).for_each(|line| _ = sketch.add(1, &[&format!("f{line}@/job/app.py:{line}")]));
    assert_eq!(summary(&sketch.profile(), plain(100)).matches("  app.py:").count(), 1);
}

#[test]
fn stays_on_one_screen() {
    let mut sketch = Sketch::new();
    for index in 1..40 {
        sketch.add(100, &[&format!("f{index}@/job/app.py:{index}"), &format!("g{index}@/job/solver.cpp:{index}")]);
    }
    assert!(summary(&sketch.profile(), plain(100)).lines().count() <= 25);
}

#[test]
fn a_path_ends_where_its_time_scatters() {
    let mut sketch = Sketch::new();
    for index in 0..20 {
        sketch.add(100, &["main@/job/app.py:1", &format!("apply@{MULTIARRAY}"), &format!("part{index}@{MULTIARRAY}")]);
    }
    assert_has_lines(&summary(&sketch.profile(), plain(80)), &["Hottest call paths", "100% ±0.1 main > apply > …", ""]);
}

#[test]
fn a_path_names_a_recursion_once() {
    let frames = [["even@/job/app.py:1", "odd@/job/app.py:2"].repeat(500), vec!["leaf@/job/app.py:3"]].concat();
    assert_has_lines(
        &summary(&Sketch::new().add(2000, &frames).profile(), plain(80)),
        &["100% ±0.1 even > odd > … > leaf"],
    );
}

#[test]
fn a_long_path_keeps_the_users_call_and_the_leaf() {
    let library: Vec<_> = (0..5000).map(|depth| format!("inner{depth}@{MULTIARRAY}")).collect();
    let frames: Vec<_> = ["main@/job/app.py:1"].into_iter().chain(library.iter().map(String::as_str)).collect();
    let text = summary(&Sketch::new().add(2000, &frames).profile(), plain(60));
    assert!(text.contains("main > inner0 > … > inner4998 > inner4999\n"), "{text}");
}

#[test]
fn a_path_without_the_users_code_keeps_the_caller_of_the_c_library() {
    let waiting: Vec<_> = (0..9).map(|depth| format!("futex_wait{depth}@/lib/libc.so.6")).collect();
    let server = format!("serve@{MULTIARRAY}");
    let frames: Vec<_> = [&server].into_iter().chain(&waiting).map(String::as_str).collect();
    let mut profile = Sketch::new().add(2000, &frames).profile();
    profile.modules[profile::ModuleId(1)].flags = profile::ModuleFlags::SYSTEM;
    assert_has_lines(&summary(&profile, plain(50)), &["100% ±0.1 serve > … > futex_wait7 > futex_wait8"]);
}
