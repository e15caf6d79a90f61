//! One row for each kind of region or of task: how many there were, their time, and their hottest line.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{CallTree, Cost, Frame, FrameId, MarkKind, Note, Profile, Regions, Sample, TrackKind, Weight};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::{By, Options, Sort};
use crate::figures::{count, counted, percent};
use crate::json::{Amount, Function};
use crate::labels::{Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

const NO_REGION: &str = "[no region]";
const NO_TASK: &str = "[no task]";

#[derive(Default)]
pub struct Unit {
    /// The self time of a region is that outside the regions within it.
    pub cost: Cost,
    /// Nothing for a row that is no region or task.
    count: Option<u64>,
    lines: FxHashMap<Place, (FrameId, Weight)>,
}

#[derive(Serialize)]
pub struct About<'a> {
    name: &'a str,
    count: Option<u64>,
    hottest_line: Option<HottestLine<'a>>,
}

#[derive(Serialize)]
struct HottestLine<'a> {
    file: Option<&'a str>,
    line: Option<u32>,
    text: Option<String>,
    function: Function<'a>,
    total: Amount,
}

impl Unit {
    fn add(&mut self, profile: &Profile, sample: &Sample, line: Option<FrameId>, is_own: bool) {
        let weight = Weight::of(sample);
        self.cost.total += weight;
        self.cost.own += if is_own { weight } else { Weight::default() };
        if let Some(frame) = line {
            self.lines.entry(Place::of(&profile.frames[frame])).or_insert((frame, Weight::default())).1 += weight;
        }
    }

    fn hottest_line(&self) -> Option<(Place, FrameId, Weight)> {
        let lines = self.lines.iter().map(|(&place, &(frame, weight))| (place, frame, weight));
        lines.max_by_key(|&(place, _, weight)| (weight.value, place))
    }

    pub fn about<'a>(&self, name: &'a str, tree: &CallTree<'a>, sources: &Sources) -> About<'a> {
        let profile = tree.profile;
        let hottest_line = self.hottest_line().map(|(place, frame, weight)| {
            let (file, line) = if let Place::Line(file, line) = place { Some((file, line)) } else { None }.unzip();
            let (file, text) =
                (file.map(|file| profile.files[file].path.as_str()), sources.text(place).map(String::from));
            let function = Function::of(profile, profile.frames[frame].function);
            HottestLine { file, line, text, function, total: Amount::of(weight, tree) }
        });
        About { name, count: self.count, hottest_line }
    }
}

/// Every row, in the order asked for. Their self times add up to the whole.
pub fn units<'a>(profile: &'a Profile, options: &Options) -> Vec<(&'a str, Unit)> {
    let is_python = |frame: &Frame| profile.functions[frame.function].layer.is_python();
    let is_own = |frame: &Frame| profile.is_users(frame) && !frame.flags.contains(profile::FrameFlags::RUNS_LOOP);
    let choices = [
        profile.innermost(|frame| is_python(frame) && is_own(frame)),
        profile.innermost(is_python),
        profile.innermost_code(),
    ];
    let line_of = |sample: &Sample| choices.iter().find_map(|choice| choice[sample.stack]);
    let mut units = FxHashMap::<&str, Unit>::default();
    if options.by == By::Region {
        let regions = Regions::of(profile);
        for (part, names) in profile.shown_samples().flat_map(|sample| regions.parts(sample)) {
            let names = if names.is_empty() { &[NO_REGION] } else { names };
            for (depth, name) in names.iter().enumerate() {
                units.entry(name).or_default().add(profile, &part, line_of(&part), depth + 1 == names.len());
            }
        }
        count_regions(profile, &mut units);
    } else {
        let mut counted = FxHashSet::default();
        for sample in profile.shown_samples() {
            let track = &profile.tracks[sample.track];
            let name = if track.kind == TrackKind::Task { &track.name } else { NO_TASK };
            let unit = units.entry(name).or_default();
            unit.add(profile, sample, line_of(sample), true);
            if !name.starts_with('[') && counted.insert(sample.track) {
                *unit.count.get_or_insert(0) += 1;
            }
        }
    }
    let mut rows: Vec<_> = units.into_iter().collect();
    rows.sort_unstable_by_key(|(name, unit)| (Reverse(options.sort.key(&unit.cost)), *name));
    rows
}

/// A region that was too short for any sample still has its row, unless filters may be why it has no time.
fn count_regions<'a>(profile: &'a Profile, units: &mut FxHashMap<&'a str, Unit>) {
    let is_filtered =
        profile.runs.rows().iter().flat_map(|run| &run.notes).any(|note| matches!(note, Note::Filtered { .. }));
    let thread = |id| (profile.tracks[id].process, profile.tracks[id].tid);
    let sampled: FxHashSet<_> = profile.shown_samples().map(|sample| thread(sample.track)).collect();
    let resets: FxHashMap<_, _> =
        profile.marks.iter().filter(|mark| mark.kind == MarkKind::Reset).map(|mark| (mark.run, mark.time_ns)).collect();
    for mark in
        profile.marks.iter().filter(|mark| resets.get(&mark.run).is_none_or(|&reset_ns| reset_ns <= mark.time_ns))
    {
        let is_shown =
            |name: &&str| units.contains_key(name) && mark.track.is_none_or(|id| sampled.contains(&thread(id)));
        if let Some(name) = mark.kind.entered_region().filter(|name| !is_filtered || is_shown(name)) {
            *units.entry(name).or_default().count.get_or_insert(0) += 1;
        }
    }
}

pub fn write(tree: &CallTree, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = tree.profile;
    let mut rows = units(profile, options);
    let rest = rows.split_off(options.shown(rows.iter().map(|(_, unit)| &unit.cost), tree.whole));
    let (labels, sources) = (Labels::new(profile), Sources::new(profile));
    let is_nested =
        rows.iter().any(|(_, unit)| unit.cost.own.value != unit.cost.total.value) || options.sort == Sort::Total;
    let mut grid = Grid::new([
        Column::share(if is_nested { "Self" } else { "Share" }),
        Column::share("Total"),
        Column::amount(profile.metric),
        Column::figure("Count"),
        Column::figure("Mean"),
        Column::path(if options.by == By::Region { "Region" } else { "Task" }),
        Column::path("Hottest line"),
        Column::code("Code").optional(),
    ]);
    for (name, unit) in rows {
        let Cost { own, total } = unit.cost;
        let mean = unit.count.and_then(|count| total.value.checked_div(count)).filter(|&mean| mean > 0);
        let [place, text] = unit.hottest_line().map_or_else(Default::default, |(place, frame, weight)| {
            let [_, text] = cells::name_and_text(profile.function_of(frame), sources.text(place));
            [
                Text::plain(labels.place(place)).and(format!(" {:.0}%", weight.share_of(total) * 100.0), Paint::Faint),
                text,
            ]
        });
        grid.row([
            cells::share(own, tree),
            if is_nested { cells::share(total, tree) } else { Text::default() },
            cells::amount(total, tree),
            Text::plain(unit.count.map(count).unwrap_or_default()),
            Text::plain(mean.map(|mean| profile.unit().format(mean)).unwrap_or_default()),
            Text::plain(name),
            place,
            text,
        ]);
    }
    if !rest.is_empty() {
        let share = percent(rest.iter().map(|(_, unit)| unit.cost.own).sum::<Weight>().share_of(tree.whole));
        grid.across(Text::faint(format!("{share:>5} in {}; --all shows them", counted(rest.len() as u64, "more row"))));
    }
    grid.write(style, out)
}
