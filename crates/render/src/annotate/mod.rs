//! `annotate`: source and machine code, with the time or memory of each line and instruction.

pub(crate) mod arch;
mod beside;
mod heat;
mod instructions;
mod listing;
pub mod mirror;

use std::io::{self, Write};
use std::ops::Range;

use profile::filter::Pattern;
use profile::{CallTree, Frame, Profile, Weight};

use crate::figures::counted;
use crate::headline::headline;
use crate::labels::Labels;
use crate::source::Sources;
use crate::terminal::{Style, Text};
use crate::trust;
use beside::Beside;
pub use beside::METRICS;
pub(crate) use instructions::line_at;

/// A library's code is listed when it has this many times the share that the user's needs.
const LIBRARY_FACTOR: u64 = 4;

/// The default is every sampled file, whole.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Only these source files, and their machine code; all if there are no patterns.
    pub sources: Vec<Pattern>,
    pub excerpts: Option<Excerpts>,
    pub asm: bool,
}

/// Only what is hot, and what stands near it.
#[derive(Clone, Copy, Debug)]
pub struct Excerpts {
    /// From 0 to 1.
    pub least_share: f64,
    /// Lines before and after each hot one.
    pub context: usize,
}

/// What every listing of one profile needs.
struct Annotator<'a> {
    profile: &'a Profile,
    tree: CallTree<'a>,
    labels: Labels<'a>,
    sources: Sources<'a>,
    beside: Vec<Beside>,
    options: &'a Options,
}

impl<'a> Annotator<'a> {
    /// `profile` has the samples of one metric, and `all` may have those of [`METRICS`] too.
    fn new(profile: &'a Profile, all: &Profile, options: &'a Options) -> Self {
        Self {
            profile,
            tree: CallTree::new(profile),
            labels: Labels::new(profile),
            sources: Sources::new(profile),
            beside: Beside::all(all),
            options,
        }
    }

    fn is_hot(&self, weight: Weight) -> bool {
        let least_share = self.options.excerpts.map_or(0.0, |excerpts| excerpts.least_share);
        weight.value > 0 && weight.share_of(self.tree.whole) >= least_share
    }

    /// A library must do much work itself. Lines that only pass calls on, as in importing, would bury the rest.
    fn is_worth_listing(&self, is_users: bool, total: Weight, itself: Weight) -> bool {
        let is_asked_for = self.options.excerpts.is_none() || !self.options.sources.is_empty();
        self.is_hot(if is_users || is_asked_for {
            total
        } else {
            Weight { value: itself.value / LIBRARY_FACTOR, ..itself }
        })
    }

    /// A line that takes little time may hold much memory, and the other way round.
    fn is_hot_beside(&self, file: &heat::FileHeat, line: u32) -> bool {
        let least_share = self.options.excerpts.map_or(0.0, |excerpts| excerpts.least_share);
        let is_asked_for = self.options.excerpts.is_none() || !self.options.sources.is_empty();
        (file.is_users || is_asked_for)
            && self.beside.iter().any(|beside| beside.has_share((file.id, line), least_share))
    }

    fn is_wanted(&self, file: Option<profile::FileId>) -> bool {
        let patterns = &self.options.sources;
        let matches = |file| patterns.iter().any(|pattern| pattern.matches_file(&self.profile.files[file]));
        patterns.is_empty() || file.is_some_and(matches)
    }
}

/// `all` may have samples of [`METRICS`] beside those of its own metric.
pub fn write(all: &Profile, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = &*all.of_metric(all.metric);
    let annotator = Annotator::new(profile, all, options);
    headline(&annotator.tree, style).write(style, out)?;
    let (shown, rest): (Vec<_>, Vec<_>) = annotator.files().into_iter().partition(|file| {
        let hottest = file.lines.values().map(|heat| heat.innermost).max_by_key(|weight| weight.value);
        annotator.is_worth_listing(file.is_users, file.cost.total, hottest.unwrap_or_default())
            || file.lines.keys().any(|&line| annotator.is_hot_beside(file, line))
    });
    for file in &shown {
        writeln!(out)?;
        annotator.write_source(file, style, out)?;
    }
    if !rest.is_empty() {
        writeln!(out)?;
        let files = counted(rest.len() as u64, "more file");
        let quantity = profile.unit().quantity();
        Text::faint(format!("{files} with little {quantity}; --source NAME shows one, and --all every one"))
            .write(style, out)?;
    }
    let mut notes = Vec::new();
    if shown.is_empty() && rest.is_empty() && annotator.tree.whole.samples > 0 {
        let quantity = profile.unit().quantity();
        notes.push(format!("No sample has a source line. `coresample report` shows the {quantity} by function."));
    }
    if options.asm {
        let functions = annotator.machine_code();
        for function in functions.iter().filter(|hot| {
            annotator.is_worth_listing(profile.is_users(&Frame::of(hot.code.function)), hot.weight, hot.weight)
        }) {
            writeln!(out)?;
            annotator.write_instructions(function, style, out)?;
        }
        notes.extend(annotator.missing_machine_code(&functions));
    }
    writeln!(out)?;
    notes.extend(trust::notes(&annotator.tree));
    trust::write_notes(&annotator.tree, &notes, style, out)
}

/// The ranges of `0..len` that lie within `context` of the `hot` positions, which ascend.
pub(crate) fn surroundings(hot: impl Iterator<Item = usize>, context: usize, len: usize) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for position in hot.filter(|&position| position < len) {
        let range = position.saturating_sub(context)..position.saturating_add(context).min(len - 1) + 1;
        match ranges.last_mut() {
            // The mark of a gap takes a line too, so a gap of one line is filled.
            Some(last) if range.start <= last.end + 1 => last.end = range.end,
            _ => ranges.push(range),
        }
    }
    ranges
}
