//! The summary's part on memory.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{Activity, FrameId, Metric, Profile, StackId, Table, Weight};
use rustc_hash::FxHashMap;

use super::{holders, leaks, notes, peak_resident};
use crate::captions;
use crate::figures::{bytes, counted, duration, percent};
use crate::labels::{Labels, Place};
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells, write_paragraph};

const ROWS: usize = 5;
const LEAKS: usize = 3;
const LEAST_SHARE: f64 = 0.01;
/// Less of a line's memory than this is not worth calling untouched.
const UNTOUCHED_SHARE: f64 = 0.1;
/// If one process has this share of the resident memory, the others are not worth a word.
const LONE_SHARE: f64 = 0.9;

/// `Peak memory: 480 MB resident, 390 MB ±17 of heap at 1.20 s. Allocated 5.20 GB ±0.10, retained 12.0 MB ±4.8.`
pub fn write_peaks(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let total = |metric| profile.samples_of(metric).map(Weight::of).sum::<Weight>();
    let resident = peak_resident(profile).map(|peak| match &profile.memory_usage[..] {
        [usage] if usage.peak_processes > 1 && (usage.largest_resident as f64) < LONE_SHARE * peak as f64 => format!(
            "{} resident in the largest process, and {} in {} together, which counts shared pages in each",
            bytes(usage.largest_resident),
            bytes(peak),
            counted(usage.peak_processes.into(), "process")
        ),
        [_] => format!("{} resident", bytes(peak)),
        all => format!("{} resident, summed over {}", bytes(peak), counted(all.len() as u64, "recording")),
    });
    let heap = Some(total(Metric::Peak)).filter(|peak| peak.value > 0).map(|peak| {
        let instant =
            profile.memory_usage.first().and_then(|usage| usage.heap_peak).filter(|_| profile.runs.len() == 1);
        let instant = instant.map(|peak| format!(" at {}", duration(peak.time_ns))).unwrap_or_default();
        format!("{} of heap{instant}", captions::amount(peak, Metric::Peak))
    });
    let peaks: Vec<_> = resident.into_iter().chain(heap).collect();
    if peaks.is_empty() {
        return Ok(());
    }
    let mut text = peaks.join("; ");
    if total(Metric::Allocated).value > 0 {
        let [allocated, retained] =
            [Metric::Allocated, Metric::Retained].map(|metric| captions::amount(total(metric), metric));
        text += &format!(". Allocated {allocated}, retained {retained}.");
    }
    write_paragraph(Text::plain("Peak memory: "), &text, Paint::Plain, style, out)
}

/// The lines that held the peak, those under which unseen memory grew, and likely leaks; each list after a blank line.
pub fn write_lines(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    if !profile.has_allocations() {
        return Ok(());
    }
    let columns = [
        Column::figure(""),
        Column::figure(""),
        Column::path(""),
        Column::text("").optional(),
        Column::code(""),
        Column::text(""),
    ];
    let (labels, sources, holders) = (Labels::new(profile), Sources::new(profile), holders(profile));
    let mut lists = Lists { profile, labels, sources, holders, grid: Grid::new(columns) };
    lists.add_largest(Metric::Peak, "Lines that held the peak");
    if notes::unexplained(profile).is_some() {
        lists.add_largest(Metric::Resident, "Lines under which resident memory grew");
    }
    lists.add_leaks();
    lists.grid.write(style, out)
}

struct Lists<'a> {
    profile: &'a Profile,
    labels: Labels<'a>,
    sources: Sources<'a>,
    holders: Table<StackId, FrameId>,
    grid: Grid,
}

impl Lists<'_> {
    fn add_largest(&mut self, metric: Metric, title: &str) {
        let profile = self.profile;
        // The summary of that metric has these lines already.
        if profile.metric == metric {
            return;
        }
        let mut lines = FxHashMap::<Place, (FrameId, Weight, u64)>::default();
        for sample in profile.samples_of(metric) {
            let frame = self.holders[sample.stack];
            let (_, weight, untouched) =
                lines.entry(Place::of(&profile.frames[frame])).or_insert((frame, Weight::default(), 0));
            *weight += Weight::of(sample);
            *untouched += if sample.activity == Activity::Untouched { sample.value } else { 0 };
        }
        let whole: Weight = lines.values().map(|&(_, weight, _)| weight).sum();
        let mut lines: Vec<_> =
            lines.into_values().filter(|(_, weight, _)| weight.share_of(whole) >= LEAST_SHARE).collect();
        lines.sort_by_key(|&(frame, weight, _)| (Reverse(weight.value), frame));
        if !lines.is_empty() {
            self.add_title(Text::strong(title));
        }
        for (frame, weight, untouched) in lines.into_iter().take(ROWS) {
            let untouched = Some(untouched as f64 / weight.value as f64).filter(|&share| share >= UNTOUCHED_SHARE);
            let remark = untouched.map(|share| format!("{:.0}% untouched", share * 100.0)).unwrap_or_default();
            self.add_row(percent(weight.share_of(whole)), cells::amount_of(weight, metric), frame, remark);
        }
    }

    fn add_leaks(&mut self) {
        let leaks = leaks::likely(self.profile, &self.holders);
        if !leaks.is_empty() {
            self.add_title(
                Text::strong("Likely leaks").and(", by live memory that grew steadily to the end", Paint::Faint),
            );
        }
        for leak in leaks.into_iter().take(LEAKS) {
            let rate = format!("{}/s", bytes(leak.bytes_per_second));
            self.add_row(
                String::new(),
                Text::plain("+").then(cells::amount_of(leak.growth, Metric::Live)),
                leak.frame,
                rate,
            );
        }
    }

    fn add_title(&mut self, title: Text) {
        self.grid.across(Text::default());
        self.grid.across(title);
    }

    fn add_row(&mut self, share: String, amount: Text, frame: FrameId, remark: String) {
        let place = Place::of(&self.profile.frames[frame]);
        let [name, text] = cells::name_and_text(self.profile.function_of(frame), self.sources.text(place));
        let place = Text::plain(self.labels.place(place));
        self.grid.row([Text::plain(format!("{share:>6}")), amount, place, name, text, Text::faint(remark)]);
    }
}
