//! How far a profile can be trusted: one line on its quality, and a sentence for each thing that limits it.

mod conditions;
mod lines;
mod modules;
mod quality;
mod sources;
mod text;
mod unasked;

use profile::{CallTree, Metric};
use rustc_hash::FxHashSet;

pub(crate) use modules::cure_for_lines;
pub use quality::Quality;
pub(crate) use text::{write_note, write_notes};

/// What the reader should know before believing the figures, as plain sentences, the most pressing first.
/// The recorder's own notes are among them.
pub fn notes(tree: &CallTree) -> Vec<String> {
    let mut notes = warnings(tree);
    if tree.profile.metric == Metric::Time {
        notes.extend(lines::blurred(tree));
    }
    notes
}

/// The notes that call for action. The others hold for nearly every run.
pub(crate) fn warnings(tree: &CallTree) -> Vec<String> {
    let mut notes = doubts_on_amounts(tree);
    notes.extend(conditions::truncation(tree));
    notes.extend(lines::missing_without_agent(tree));
    notes.extend(modules::shortcomings(tree));
    notes.extend(sources::without_text(tree));
    notes.extend(sources::compiled_without_lines(tree));
    notes
}

/// The notes that concern amounts, and not names or lines.
pub(crate) fn doubts_on_amounts(tree: &CallTree) -> Vec<String> {
    let runs = tree.profile.runs.rows();
    // The ranks of a parallel job all say the same.
    let mut seen = FxHashSet::default();
    let recorded = runs.iter().flat_map(|run| &run.notes).filter(|&note| seen.insert(note));
    let recorded = recorded.filter(|note| !sources::concerns_cold_file(tree, note));
    let recorded = recorded.filter(|note| !modules::concerns_cold_library(tree, note)).map(ToString::to_string);
    let mut notes: Vec<_> = recorded.chain(conditions::mismatches(runs)).collect();
    if tree.profile.metric == Metric::Time {
        notes.extend(conditions::too_few_samples(tree));
        notes.extend(conditions::lost_time(tree));
        notes.extend(conditions::spinning(tree));
        notes.extend(unasked::native_threads(tree));
        notes.extend(conditions::distortions(runs));
    }
    notes.extend(crate::memory::notes(tree.profile, tree.profile.metric));
    notes
}
