//! The first line of every report: what was measured.

use profile::{CallTree, Profile, RunId};
use rustc_hash::FxHashSet;

use crate::captions;
use crate::figures::{counted, duration};
use crate::labels;
use crate::terminal::{Cut, Style, Text};

/// `python train.py: 7.90 s of CPU time in 2.10 s, 4 threads`
pub fn headline(tree: &CallTree, style: &Style) -> Text {
    let profile = tree.profile;
    let runs = profile.runs.rows();
    let mut facts = format!("{} of {}", duration(tree.whole.ns), captions::clock(profile));
    if let [run] = runs
        && let (Some(ending), Some(recorded_ns)) = (&run.ending, profile.recorded_ns(RunId(0)))
    {
        facts += &format!(" in {}", duration(recorded_ns));
        if duration(recorded_ns) != duration(ending.duration_ns) {
            facts += &format!(" recorded out of {}", duration(ending.duration_ns));
        }
    }
    let Sampled { threads, processes, ranks } = sampled(profile);
    if let Some(rank) = ranks.iter().next().filter(|_| ranks.len() == 1) {
        facts += &format!(", rank {rank}");
    }
    for (number, implied, noun) in [
        (ranks.len(), 1, "rank"),
        (runs.len(), if ranks.len() == runs.len() { usize::MAX } else { 1 }, "recording"),
        (processes.len(), ranks.len().max(1), "process"),
        (threads.len(), processes.len(), "thread"),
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

/// A process that calls `exec` stays one process, with one main thread.
#[derive(Default)]
struct Sampled {
    threads: FxHashSet<(RunId, u32)>,
    processes: FxHashSet<(RunId, u32)>,
    ranks: FxHashSet<u32>,
}

fn sampled(profile: &Profile) -> Sampled {
    let (has_time, mut sampled) = (profile.sampled_threads(), Sampled::default());
    for (_, thread) in profile.threads.iter().filter(|&(id, _)| has_time[id]) {
        let process = &profile.processes[thread.process];
        sampled.threads.insert((process.run, thread.tid));
        sampled.processes.insert((process.run, process.pid));
        sampled.ranks.extend(profile.rank_of(thread.process));
    }
    sampled
}
