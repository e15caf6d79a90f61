//! What stands above and below every report: what was measured, and how far it can be trusted.

use std::io::{self, Write};

use profile::{CallTree, Clock, Profile};
use rustc_hash::FxHashSet;

use crate::figures::{counted, duration};
use crate::labels;
use crate::terminal::{Cut, Paint, Style, Text, write_paragraph};
use crate::trust::Quality;

/// `python train.py: 7.90 s of CPU time in 2.10 s, 4 threads`
pub fn headline(tree: &CallTree, style: &Style) -> Text {
    let profile = tree.profile;
    let runs = profile.runs.rows();
    let clock = if runs.iter().any(|run| run.clock == Clock::Wall) { "wall" } else { "CPU" };
    let mut facts = format!("{} of {clock} time", duration(tree.whole.ns));
    if let [run] = runs
        && let Some(ending) = &run.ending
    {
        facts += &format!(" in {}", duration(ending.duration_ns));
    }
    let (threads, processes) = sampled_threads_and_processes(profile);
    for (number, implied, noun) in
        [(runs.len(), 1, "recording"), (processes, 1, "process"), (threads, processes, "thread")]
    {
        if number > implied {
            facts += &format!(", {}", counted(number as u64, noun));
        }
    }
    let Some(run) = runs.first().filter(|run| !run.command.is_empty()) else { return Text::plain(facts) };
    let facts = Text::plain(format!(": {facts}"));
    let room = style.width.map_or(usize::MAX, |width| width.saturating_sub(facts.width()).max(12));
    Text::strong(labels::command(&run.command)).fit(room, Cut::End).then(facts)
}

/// A process that calls `exec` stays one process, with one main thread.
fn sampled_threads_and_processes(profile: &Profile) -> (usize, usize) {
    let mut sampled = profile.threads.map(|_| false);
    profile.samples.iter().for_each(|sample| sampled[sample.thread] = true);
    let (mut threads, mut processes) = (FxHashSet::default(), FxHashSet::default());
    for (_, thread) in profile.threads.iter().filter(|&(id, _)| sampled[id]) {
        let process = &profile.processes[thread.process];
        threads.insert((process.run, thread.tid));
        processes.insert((process.run, process.pid));
    }
    (threads.len(), processes.len())
}

pub fn write_note(note: &str, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    write_paragraph(Text::new("Note: ", Paint::Warning), note, Paint::Plain, style, out)
}

pub fn write_notes(tree: &CallTree, notes: &[String], style: &Style, out: &mut dyn Write) -> io::Result<()> {
    notes.iter().try_for_each(|note| write_note(note, style, out))?;
    write_paragraph(Text::default(), &Quality::of(tree).line(), Paint::Faint, style, out)
}
