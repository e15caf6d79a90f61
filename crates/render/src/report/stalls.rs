//! The lines that kept an event loop from its other tasks.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{Activity, FrameFlags, FrameId, Metric, Profile};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::figures::{counted, duration};
use crate::json::Function;
use crate::labels::{Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

const ROWS: usize = 4;
/// A line that had less of every stall than this did not cause any.
const LEAST_NS: u64 = 5_000_000;

/// What one line had of all stalls.
#[derive(Clone, Copy, Default, Serialize)]
struct Blocking {
    ns: u64,
    off_cpu_ns: u64,
    longest_ns: u64,
    count: u64,
}

#[derive(Serialize)]
pub struct Row<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    text: Option<String>,
    function: Function<'a>,
    #[serde(flatten)]
    blocking: Blocking,
}

/// With a blank line above, if there are any. `all` has the samples of stalls beside those that it shows.
pub fn write(all: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let lines = blocking_lines(all);
    if lines.is_empty() {
        return Ok(());
    }
    let (labels, sources) = (Labels::new(all), Sources::new(all));
    let (place, name, how) = (Column::path(""), Column::text("").optional(), Column::text("").optional());
    let mut grid = Grid::new([Column::figure(""), place, name, Column::code(""), how]);
    grid.across(Text::default());
    grid.across(Text::strong("Lines that blocked the event loop").and(", with their longest stall", Paint::Faint));
    for (frame, Blocking { ns, off_cpu_ns, longest_ns, count }) in lines.into_iter().take(ROWS) {
        let place = Place::of(&all.frames[frame]);
        let [name, text] = cells::name_and_text(all.function_of(frame), sources.text(place));
        let verb = if off_cpu_ns > ns / 2 { "waited" } else { "computed" };
        let how = Text::faint(format!("{verb} {} in {}", duration(ns), counted(count, "stall")));
        grid.row([
            Text::plain(format!("{:>8}", duration(longest_ns))),
            Text::plain(labels.place(place)),
            name,
            text,
            how,
        ]);
    }
    grid.write(style, out)
}

pub fn json(all: &Profile) -> Vec<Row<'_>> {
    let sources = Sources::new(all);
    let row = |(id, blocking): (FrameId, Blocking)| {
        let (frame, place) = (&all.frames[id], Place::of(&all.frames[id]));
        let (file, line) = if let Place::Line(file, line) = place { Some((file, line)) } else { None }.unzip();
        let (file, text) = (file.map(|file| all.files[file].path.as_str()), sources.text(place).map(String::from));
        Row { file, line, text, function: Function::of(all, frame.function), blocking }
    };
    blocking_lines(all).into_iter().map(row).collect()
}

/// The user's innermost line, or else the library's; by falling time.
fn blocking_lines(all: &Profile) -> Vec<(FrameId, Blocking)> {
    if all.metric != Metric::Time || all.samples_of(Metric::Stall).next().is_none() {
        return Vec::new();
    }
    let users = all.innermost(|frame| all.is_users(frame) && !frame.flags.contains(FrameFlags::RUNS_LOOP));
    let mut in_stalls = FxHashMap::<_, (FrameId, Blocking)>::default();
    for sample in all.samples_of(Metric::Stall) {
        let frame = users[sample.stack].unwrap_or(all.stacks[sample.stack].frame);
        // The parts of one stall have one track and one time.
        let key = (Place::of(&all.frames[frame]), sample.track, sample.time_ns);
        let (_, part) = in_stalls.entry(key).or_insert((frame, Blocking::default()));
        part.ns += sample.value;
        part.off_cpu_ns += if sample.activity == Activity::OffCpu { sample.value } else { 0 };
    }
    let mut lines = FxHashMap::<_, (FrameId, Blocking)>::default();
    for ((place, ..), (frame, part)) in in_stalls {
        let (_, line) = lines.entry(place).or_insert((frame, Blocking::default()));
        let (ns, off_cpu_ns) = (line.ns + part.ns, line.off_cpu_ns + part.off_cpu_ns);
        *line = Blocking { ns, off_cpu_ns, longest_ns: line.longest_ns.max(part.ns), count: line.count + 1 };
    }
    let mut lines: Vec<_> = lines.into_values().filter(|(_, line)| line.longest_ns >= LEAST_NS).collect();
    lines.sort_unstable_by_key(|&(frame, line)| (Reverse(line.ns), frame));
    lines
}
