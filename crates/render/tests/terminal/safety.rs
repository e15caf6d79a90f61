//! What holds for every output.

use coresample_render::diff::Diff;
use coresample_render::report::{self, By, Shape, Sort};
use coresample_render::terminal::Style;
use coresample_render::{annotate, figures, summary};
use profile::{Direction, Profile, RunId};
use unicode_width::UnicodeWidthStr;

use crate::sketch::*;

const AWKWARD: &str = "</script>\"';\n\r\x1b[2J\u{9b}\u{202e}𝔵日本語日本語日本語";

fn every_output(profile: &Profile, style: Style) -> Vec<String> {
    let shapes = [Shape::Tree(Direction::TopDown), Shape::Tree(Direction::BottomUp), Shape::CallGraph];
    let tables = By::NAMED.iter().map(|&(_, by)| report::Options { by, ..Default::default() });
    let reports = tables.chain(shapes.map(|shape| report::Options { shape, ..Default::default() }));
    let mut outputs: Vec<_> =
        reports.map(|options| written(|out| report::write(profile, &options, &style, out))).collect();
    let options = annotate::Options { asm: true, ..Default::default() };
    outputs.extend([
        written(|out| summary::write(profile, &style, out)),
        written(|out| annotate::write(profile, &options, &style, out)),
        written(|out| Diff::new(&Profile::default(), profile, Sort::Own).write(None, &style, out)),
    ]);
    outputs
}

fn awkward_profile() -> Profile {
    let (path, mut sketch) = (format!("/job/{AWKWARD}.py"), simulation());
    sketch.source(&path, AWKWARD.replace(['\n', '\r'], "")).add(3000, &[&format!("{AWKWARD}@{path}:1")]);
    let mut profile = sketch.profile();
    profile.tracks[sketch.thread].name = AWKWARD.into();
    profile.runs[RunId(0)].command.push(AWKWARD.into());
    profile.runs[RunId(0)].notes.push(profile::Note::Text("A note with \x1b[2J in it.".into()));
    profile
}

fn without_colour(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    pieces.next().into_iter().chain(pieces.map(|piece| piece.split_once('m').unwrap().1)).collect()
}

#[test]
fn users_text_cannot_steer_the_terminal() {
    for text in every_output(&awkward_profile(), Style::default()) {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{text:?}");
        assert!(text.contains("</script>\"';\\n\\r\\x1b[2J"), "{text}");
    }
}

#[test]
fn no_line_is_wider_than_the_terminal() {
    for width in [40, 41, 57, 80, 81, 120, 300] {
        for text in every_output(&awkward_profile(), plain(width)) {
            assert!(text.lines().all(|line| line.width() <= width), "wider than {width}:\n{text}");
        }
    }
}

#[test]
fn colour_changes_no_text() {
    let profile = awkward_profile();
    let coloured = every_output(&profile, Style { colour: true, ..plain(90) });
    for (coloured, plain) in coloured.iter().zip(every_output(&profile, plain(90))) {
        assert_ne!(*coloured, plain);
        // The summary's bar is there only in colour.
        let text = without_colour(coloured);
        assert!(text.lines().filter(|line| !line.starts_with('━')).eq(plain.lines()), "{text}\n{plain}");
    }
}

#[test]
fn empty_and_wholly_lost_profiles_print_no_nonsense() {
    for profile in [Profile::default(), Sketch::new().profile(), Sketch::new().add(100, &["[lost]"]).profile()] {
        for text in every_output(&profile, plain(80)) {
            assert!(text.contains("no samples") && !text.contains("NaN") && !text.contains("inf"), "{text}");
        }
    }
}

#[test]
fn figures_round_into_the_next_unit() {
    let durations = [999_499, 999_500, 99_960_000, 999_500_000, 3_600_000_000_000].map(figures::duration);
    assert_eq!(durations, ["999 µs", "1.00 ms", "100 ms", "1.00 s", "3,600 s"]);
    assert_eq!([0.0, 0.0001, 0.99999, 1.0].map(figures::percent), ["0%", "<0.1%", "99.9%", "100%"]);
    assert_eq!([0, 999, 1000, 1_234_567].map(figures::count), ["0", "999", "1,000", "1,234,567"]);
}
