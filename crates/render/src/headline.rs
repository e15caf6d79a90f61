//! The first line of every report: what was measured.

use profile::{CallTree, Profile, RunId, TrackKind};
use rustc_hash::FxHashSet;

use crate::captions;
use crate::figures::{counted, duration};
use crate::labels;
use crate::terminal::{Cut, Style, Text};

/// `python train.py: 7.90 s of CPU time in 2.10 s, 4 threads`
pub fn headline(tree: &CallTree, style: &Style) -> Text {
    let profile = tree.profile;
    let runs = profile.runs.rows();
    let mut facts = captions::whole(profile, tree.whole);
    if let [run] = runs
        && let (Some(ending), Some(recorded_ns)) = (&run.ending, profile.recorded_ns(RunId(0)))
    {
        facts += &format!(" in {}", duration(recorded_ns));
        if duration(recorded_ns) != duration(ending.duration_ns) {
            facts += &format!(" recorded out of {}", duration(ending.duration_ns));
        }
    }
    let Sampled { threads, processes, ranks, tasks } = sampled(profile);
    if let Some(rank) = ranks.iter().next().filter(|_| ranks.len() == 1) {
        facts += &format!(", rank {rank}");
    }
    for (number, implied, noun) in [
        (ranks.len(), 1, "rank"),
        (runs.len(), if ranks.len() == runs.len() { usize::MAX } else { 1 }, "recording"),
        (processes.len(), ranks.len().max(1), "process"),
        (threads.len(), processes.len(), "thread"),
        (tasks, 1, "task"),
    ] {
        if number > implied {
            facts += &format!(", {}", counted(number as u64, noun));
        }
    }
    let Some(run) = runs.first().filter(|run| !run.command.is_empty()) else { return Text::plain(facts) };
    let facts = Text::plain(format!(": {facts}"));
    let room = style.width.map_or(usize::MAX, |width| width.saturating_sub(facts.width()).max(12));
    Text::strong(labels::command(&run.command)).fit(room, Cut::End).then(facts)
}

/// A process that calls `exec` stays one process, with one main track.
#[derive(Default)]
struct Sampled {
    threads: FxHashSet<(RunId, u32)>,
    processes: FxHashSet<(RunId, u32)>,
    ranks: FxHashSet<u32>,
    tasks: usize,
}

fn sampled(profile: &Profile) -> Sampled {
    let (is_sampled, mut sampled) = (profile.sampled_tracks(), Sampled::default());
    for (_, track) in profile.tracks.iter().filter(|&(id, _)| is_sampled[id]) {
        let process = &profile.processes[track.process];
        sampled.threads.insert((process.run, track.tid));
        sampled.tasks += usize::from(track.kind == TrackKind::Task && !track.name.starts_with('['));
        sampled.processes.insert((process.run, process.pid));
        sampled.ranks.extend(profile.rank_of(track.process));
    }
    sampled
}
