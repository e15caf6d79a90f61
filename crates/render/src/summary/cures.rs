//! What would help: a sentence for each of the few causes that matter, with the most that it could save.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{CallTree, Cause, Causes, Weight};
use rustc_hash::FxHashMap;

use super::advisor::Advisor;
use super::sites::Sites;
use crate::figures::{counted, duration};
use crate::labels::{Labels, Place};
use crate::reasons;
use crate::terminal::{Paint, Style, Text, write_paragraph};

const ROWS: usize = 3;
/// A cure must be able to save this share of the time.
const LEAST_SHARE: f64 = 0.05;
/// Every program imports something, and most need all of it.
const IMPORTING_SHARE: f64 = 0.25;
const LEAST_SAMPLES: u64 = 10;
/// Every line has a little of several causes. One is blamed only for a cause that has this share of its time.
const LINE_SHARE: f64 = 0.25;
/// Beside the hottest line, one is named if it has this share of what the cure could save.
const NAMED_SHARE: f64 = 0.2;
/// And if its label has at most this many characters.
const SHORT_LABEL: usize = 24;

/// The lines that one sentence concerns, the heaviest first.
struct Cure {
    cause: Cause,
    sentence: &'static str,
    saving: Weight,
    lines: Vec<(Place, Weight)>,
}

/// With a blank line above, if there are any.
pub fn write(tree: &CallTree, sites: &Sites, labels: &Labels, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let cures = cures(tree, sites);
    if !cures.is_empty() {
        writeln!(out)?;
        Text::strong("What would help").and(", and the most that it could save", Paint::Faint).write(style, out)?;
    }
    for Cure { cause, sentence, saving, lines } in cures {
        let is_named = |&&(place, weight): &&(Place, Weight)| {
            weight.share_of(saving) >= NAMED_SHARE && labels.place(place).len() <= SHORT_LABEL
        };
        let named = 1 + lines.iter().skip(1).take(1).filter(is_named).count();
        let mut places: Vec<_> = lines[..named].iter().map(|&(place, _)| labels.place(place)).collect();
        let rest: Weight = lines[named..].iter().map(|&(_, weight)| weight).sum();
        places
            .extend((rest.share_of(saving) >= LEAST_SHARE).then(|| counted((lines.len() - named) as u64, "more line")));
        let figures = format!("{:>5.0}%  {} of ", saving.share_of(tree.whole) * 100.0, duration(saving.value));
        let places = format!(" in {}", places.join(", "));
        Text::plain(figures).then(reasons::name(cause)).and(places, Paint::Plain).write(style, out)?;
        write_paragraph(Text::default().spaces(8), sentence, Paint::Plain, style, out)?;
    }
    Ok(())
}

fn cures(tree: &CallTree, sites: &Sites) -> Vec<Cure> {
    let profile = tree.profile;
    let advisor = Advisor::new(profile, sites);
    let mut lines = FxHashMap::<Place, (u64, Causes)>::default();
    let mut curable = BTreeMap::<(Cause, &str), BTreeMap<Place, Weight>>::new();
    for sample in &profile.samples {
        let Some(frame) = sites.users(sample.stack) else { continue };
        let place = Place::of(&profile.frames[frame]);
        let (whole, causes) = lines.entry(place).or_default();
        *whole += sample.value;
        causes.add(sample);
        if let Some(key) = sample.cause.and_then(|cause| Some((cause, advisor.cure(sample.stack, cause)?))) {
            *curable.entry(key).or_default().entry(place).or_default() += Weight::of(sample);
        }
    }
    let cures = curable.into_iter().map(|((cause, sentence), places)| {
        let is_blamed = |(whole, causes): &(u64, Causes)| causes.get(cause) as f64 >= LINE_SHARE * *whole as f64;
        let mut lines: Vec<_> = places.into_iter().filter(|(place, _)| is_blamed(&lines[place])).collect();
        lines.sort_by_key(|(_, weight)| Reverse(weight.value));
        Cure { cause, sentence, saving: lines.iter().map(|&(_, weight)| weight).sum(), lines }
    });
    let matters = |cure: &Cure| {
        let least_share = if cure.cause == Cause::Importing { IMPORTING_SHARE } else { LEAST_SHARE };
        cure.saving.share_of(tree.whole) >= least_share && cure.saving.samples >= LEAST_SAMPLES
    };
    let mut cures: Vec<_> = cures.filter(matters).collect();
    cures.sort_by_key(|cure| Reverse(cure.saving.value));
    cures.truncate(ROWS);
    cures
}
