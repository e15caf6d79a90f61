//! How far a profile can be trusted: one line on its quality, and a sentence for each thing that limits it.

mod conditions;
mod lines;
mod modules;
mod quality;
mod text;

use profile::CallTree;
use rustc_hash::FxHashSet;

pub use quality::Quality;
pub(crate) use text::{write_note, write_notes};

/// What the reader should know before believing the figures, as plain sentences, the most pressing first.
/// The recorder's own notes are among them.
pub fn notes(tree: &CallTree) -> Vec<String> {
    let mut notes = warnings(tree);
    notes.extend(lines::blurred(tree));
    notes
}

/// The notes that call for action. The others hold for nearly every run.
pub(crate) fn warnings(tree: &CallTree) -> Vec<String> {
    let mut notes = doubts_on_times(tree);
    notes.extend(conditions::truncation(tree));
    notes.extend(lines::missing_without_agent(tree));
    notes.extend(modules::shortcomings(tree));
    notes
}

/// The notes that concern amounts of time, and not names or lines.
pub(crate) fn doubts_on_times(tree: &CallTree) -> Vec<String> {
    let runs = tree.profile.runs.rows();
    // The ranks of a parallel job all say the same.
    let mut seen = FxHashSet::default();
    let recorded = runs.iter().flat_map(|run| &run.notes).filter(|&note| seen.insert(note));
    recorded
        .filter(|note| !modules::concerns_cold_library(tree, note))
        .cloned()
        .chain(conditions::mismatches(runs))
        .chain(conditions::too_few_samples(tree))
        .chain(conditions::lost_time(tree))
        .chain(conditions::spinning(tree))
        .chain(conditions::distortions(runs))
        .collect()
}
