use coresample_profile::filter::{self, Pattern};
use coresample_profile::*;
use proptest::prelude::*;

use crate::profiles::*;

fn patterns(text: &str) -> [Pattern; 1] {
    [text.parse().unwrap()]
}

/// The names of the frames that the pattern matches.
fn matched(pattern: &str) -> Vec<String> {
    let profile = profile_of(&[("py_step;lib_norm;Grid<Cell>::relax;app;libc_write;[kernel]", 1)]);
    let frames = profile.frames.rows().iter().filter(|frame| patterns(pattern)[0].matches_frame(&profile, frame));
    frames.map(|frame| profile.functions[frame.function].name.clone()).collect()
}

#[test]
fn patterns_name_functions_modules_and_paths() {
    let native = ["Grid<Cell>::relax", "app"];
    for (pattern, expected) in [
        ("py_step", &["py_step"][..]),
        ("step", &[]),
        ("*step", &["py_step"]),
        ("relax", &native[..1]),
        ("Grid::relax", &native[..1]),
        ("Grid<Cell>", &native[..1]),
        ("Cell", &[]),
        ("[kernel]", &["[kernel]"]),
        ("numpy", &["lib_norm"]),
        ("numpy.linalg", &["lib_norm"]),
        ("libc", &["libc_write"]),
        ("solver", &native),
        ("app", &["app"]),
        ("app.py", &["py_step"]),
        ("module:app", &["py_step"]),
        ("function:solver", &[]),
        ("job", &[]),
        ("src/", &native),
        ("path:src", &native),
        ("path::src", &[]),
    ] {
        assert_eq!(matched(pattern), expected, "{pattern}");
    }
    assert!("".parse::<Pattern>().is_err() && "path:".parse::<Pattern>().is_err());
}

#[test]
fn a_pattern_may_match_later_than_its_first_occurrence() {
    assert!(patterns("norm")[0].matches("normal.norm"));
    assert!(patterns("a*é")[0].matches("a.éé.é"));
    assert!(!patterns("ab*ba")[0].matches("aba"));
}

#[test]
fn python_only_names_the_time_that_had_no_python() {
    let recorded = profile_of(&[
        ("py_a;c_a;lib_a;libc_a;[kernel]", 1),
        ("libc_a;c_a", 1),
        ("py_a;[truncated];c_a;py_b", 1),
        ("[lost]", 1),
    ]);
    assert_eq!(
        stacks(&filter::python_only(recorded)),
        ["py_a;lib_a", "[no Python]", "py_a;[truncated];py_b", "[lost]"]
    );
}

#[test]
fn folded_libraries_leave_the_users_code_and_its_callbacks() {
    let recorded = profile_of(&[("lib_a;py_a;lib_a;vm_a;py_b;c_a;libc_a", 1), ("libc_a;vm_a", 1)]);
    assert_eq!(stacks(&filter::fold_libraries(recorded)), ["py_a;py_b;c_a", "libc_a;vm_a"]);
}

#[test]
fn a_frozen_module_is_matched_by_its_name() {
    let recorded = profile_of(&[("py_a;import_find;py_b", 1), ("py_a", 1)]);
    assert_eq!(stacks(&filter::ignore(recorded, &patterns("importlib"))), ["py_a"]);
}

#[test]
fn an_address_goes_with_the_frame_that_it_lies_in() {
    let view = filter::hide(profile_of(&[("c_a;c_b", 1), ("c_b;c_a;[kernel]", 1)]), &patterns("c_b"));
    assert_eq!(view.samples.iter().map(|sample| sample.address).collect::<Vec<_>>(), [0, 0x1000]);
}

#[test]
fn installed_code_is_told_by_its_path() {
    for (path, import_path) in [
        ("/v/lib/python3.12/site-packages/numpy/linalg.py", Some("numpy/linalg.py")),
        ("/usr/lib/python3/dist-packages/yaml/a.py", Some("yaml/a.py")),
        ("/opt/x/lib/python3.14t/json/decoder.py", Some("json/decoder.py")),
        ("/home/me/lib/python/tool.py", None),
    ] {
        assert_eq!((origin::import_path(path), origin::is_installed(path)), (import_path, import_path.is_some()));
    }
    assert!(origin::is_installed("<frozen importlib._bootstrap>") && !origin::is_installed("<string>"));
    let libraries = ["/envs/a/lib/libz.so", "/job/lib/libmine.so", "/home/me/build/libmine.so"];
    assert_eq!(libraries.map(|path| builder().profile.is_installed_module(path)), [true, false, false]);
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn focus_and_ignore_split_the_time(profile in any_profile()) {
        let inside = filter::focus(profile.clone(), &patterns("c_a"));
        let outside = filter::ignore(profile.clone(), &patterns("c_a"));
        prop_assert_eq!(inside.total(), weight_where(&profile, |names| names.contains(&"c_a")));
        prop_assert_eq!(inside.total() + outside.total(), profile.total());
    }

    #[test]
    fn spans_and_threads_split_the_time(profile in any_profile(), middle in 0..30u64) {
        let spans = [0..middle * MS, middle * MS..u64::MAX].map(|span| filter::between(profile.clone(), span));
        prop_assert_eq!(spans[0].samples.len(), profile.samples.len().min(middle as usize));
        prop_assert_eq!(spans[0].total() + spans[1].total(), profile.total());
        let worker = filter::tracks(profile.clone(), |thread, _| thread.name == "worker");
        prop_assert!(worker.samples.iter().eq(profile.samples.iter().filter(|sample| sample.track == TrackId(1))));
    }

    #[test]
    fn hiding_takes_out_exactly_the_matching_frames(profile in any_profile()) {
        let view = filter::hide(profile.clone(), &patterns("solver"));
        for (before, after) in profile.samples.iter().zip(&view.samples) {
            let mut expected = names(&profile, before.stack);
            expected.retain(|name| !name.starts_with("c_") && !name.starts_with("glue_"));
            prop_assert_eq!(names(&view, after.stack), if expected.is_empty() { vec![filter::HIDDEN] } else { expected });
        }
    }

    #[test]
    fn reshaping_keeps_the_total_and_is_stable(profile in any_profile()) {
        for reshape in [filter::python_only, filter::fold_libraries, filter::full_names] {
            let view = reshape(profile.clone());
            prop_assert_eq!(view.total(), profile.total());
            prop_assert!(view.stacks.iter().all(|(id, stack)| stack.parent < Some(id)));
            prop_assert_eq!(stacks(&reshape(view.clone())), stacks(&view));
        }
    }

    #[test]
    fn any_pattern_meets_any_text(pattern in "[aé*:<.𝔵 ]{1,6}", text in "[aé:<>.𝔵 ]{0,9}") {
        let is_match = patterns(&pattern)[0].matches(&text);
        prop_assert!(!is_match || pattern.split('*').all(|piece| text.contains(piece)));
        prop_assert!(patterns(&pattern)[0].matches(&pattern.replace('*', &text)));
    }
}
