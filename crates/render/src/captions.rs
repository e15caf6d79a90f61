//! The words that reports and exports put on runs, processes and functions.

use profile::{Clock, FunctionId, Metric, Profile, Table, TrackId, Unit, Weight};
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

/// What the values measure.
pub fn measure(profile: &Profile) -> &'static str {
    measure_of(profile.metric, profile.clock())
}

pub fn measure_of(metric: Metric, clock: Clock) -> &'static str {
    match (metric, clock) {
        (Metric::Time, Clock::Cpu) => "CPU time",
        (Metric::Time, Clock::Wall) | (Metric::ThreadTime, _) => "wall time",
        (Metric::Time, Clock::Async) => "task time",
        (Metric::Resident, _) => "resident growth",
        (Metric::Peak, _) => "peak heap",
        (Metric::Allocated, _) => "allocations",
        (Metric::Retained, _) => "retained heap",
        (Metric::Live, _) => "live heap",
        (Metric::Stall, _) => "stalls",
    }
}

/// `, wall time`; or nothing for CPU time, which other tools take for granted.
pub fn unusual_measure(profile: &Profile) -> String {
    let is_usual = profile.metric == Metric::Time && profile.clock() == Clock::Cpu;
    if is_usual { String::new() } else { format!(", {}", measure(profile)) }
}

/// `3.20 s of CPU time`, `120 MB ±14 of peak heap`
pub fn whole(profile: &Profile, whole: Weight) -> String {
    format!("{} of {}", amount(whole, profile.metric), measure(profile))
}

/// `3.20 s`, `120 MB ±14`
pub fn amount(weight: Weight, metric: Metric) -> String {
    let figure = metric.unit().format(weight.value);
    match metric.is_heap() && weight.value > 0 {
        true => format!("{figure} {}", figures::byte_margin(weight.margin(), weight.value)),
        false => figure,
    }
}

/// `3.20 s of CPU time in 3,200 samples`
pub fn summary(profile: &Profile) -> String {
    let weight: Weight = profile.shown_samples().map(Weight::of).sum();
    format!("{} in {}", whole(profile, weight), figures::counted(weight.samples, "sample"))
}

/// `1.20 s (37.5%)`
pub fn share(value: u64, total: u64, unit: Unit) -> String {
    format!("{} ({})", unit.format(value), figures::percent(value as f64 / total.max(1) as f64))
}

/// The process of a track: `python, pid 41, rank 2`.
pub fn process(profile: &Profile, track: TrackId) -> String {
    let process = &profile.processes[profile.tracks[track].process];
    let program = process.title.as_deref().or(process.executable.rsplit('/').next()).unwrap_or_default();
    let rank = profile.rank_of(profile.tracks[track].process).map(|rank| format!(", rank {rank}"));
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
