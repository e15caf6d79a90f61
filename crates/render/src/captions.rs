//! The words that reports and exports put on runs, processes and functions.

use profile::{Clock, FunctionId, Profile, Table, ThreadId};
use rustc_hash::FxHashMap;

use crate::escape::printable;
use crate::figures;
use crate::labels::{self, Labels};

/// The root that graphs put above all stacks.
pub const ROOT: &str = "[all]";

/// The command that was recorded.
pub fn title(profile: &Profile) -> String {
    let command = profile.runs.rows().first().map(|run| labels::command(&run.command)).filter(|text| !text.is_empty());
    let command = command.unwrap_or_else(|| "profile".to_owned());
    match profile.runs.len() {
        0 | 1 => command,
        runs => format!("{command} ({runs} recordings)"),
    }
}

/// What the weights measure.
pub fn clock(profile: &Profile) -> &'static str {
    if profile.clock() == Clock::Wall { "wall time" } else { "CPU time" }
}

/// `3.20 s of CPU time in 3,200 samples`
pub fn summary(profile: &Profile) -> String {
    let samples = figures::counted(profile.samples.iter().map(|sample| u64::from(sample.count)).sum(), "sample");
    format!("{} of {} in {samples}", figures::duration(profile.total_ns()), clock(profile))
}

/// `1.20 s (37.5%)`
pub fn share(ns: u64, total_ns: u64) -> String {
    format!("{} ({})", figures::duration(ns), figures::percent(ns as f64 / total_ns.max(1) as f64))
}

/// The process of a thread: `python, pid 41, rank 2`.
pub fn process(profile: &Profile, thread: ThreadId) -> String {
    let process = &profile.processes[profile.threads[thread].process];
    let program = process.executable.rsplit('/').next().unwrap_or_default();
    let rank = profile.rank_of(profile.threads[thread].process).map(|rank| format!(", rank {rank}"));
    format!("{program}, pid {}{}", process.pid, rank.unwrap_or_default())
}

/// A different name for each function, for tools that take two of one name (`<lambda>`, `<module>`) for the same.
pub fn distinct_names(profile: &Profile) -> Table<FunctionId, String> {
    let mut uses = FxHashMap::<&str, usize>::default();
    profile.functions.rows().iter().for_each(|function| *uses.entry(&function.name).or_default() += 1);

    let labels = Labels::new(profile);
    let mut given = FxHashMap::<String, usize>::default();
    let distinct = profile.functions.iter().map(|(id, function)| {
        let name = match labels.home(id) {
            home if !home.is_empty() && uses[function.name.as_str()] > 1 => format!("{} [{home}]", function.name),
            _ => function.name.clone(),
        };
        let name = printable(&name).into_owned();
        let count = given.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name} #{count}") }
    });
    distinct.collect()
}

/// Printable, and at most `limit` characters long, with the middle left out.
pub fn shortened(text: &str, limit: usize) -> String {
    let characters: Vec<_> = printable(text).chars().collect();
    if characters.len() <= limit {
        return characters.into_iter().collect();
    }
    let (head, tail) = (&characters[..limit / 2], &characters[characters.len() - (limit - 1) / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

pub fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
