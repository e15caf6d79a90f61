//! The page's threads and tasks, and their samples.

use std::cmp::Reverse;

use profile::{Metric, Profile, Regions, Sample, TrackId, TrackKind};
use serde::Serialize;

use super::document::{Column, Columns, text};
use super::kinds::Kinds;
use crate::captions;
use crate::export::timeline;
use crate::labels::Labels;

/// The threads together have at most about this many bars for their stays in regions. The longest are drawn.
const MOST_MARKS: usize = 20_000;

#[derive(Serialize)]
pub struct Tracks {
    tracks: Vec<Track>,
    /// For each of the page's metrics.
    series: Vec<Series>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Track {
    name: String,
    tid: u32,
    is_task: bool,
    process: String,
    rank: Option<u32>,
    /// The name, start and end of each, in microseconds. An instant has no end.
    marks: Vec<(String, u64, Option<u64>)>,
}

/// The samples of one metric, track after track.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    /// How many samples each track has.
    lengths: Column,
    /// Since the track's previous sample.
    steps_us: Column,
    values: Column,
    counts: Column,
    kinds: Column,
    /// One more than the standard deviation of each value, or 0 if that is the value itself.
    deviations: Column,
}

impl Tracks {
    /// A wait that crosses the edge of a region is split there.
    pub fn new<'a>(
        profile: &Profile,
        labels: &Labels,
        regions: &'a Regions<'a>,
        metrics: &[Metric],
        kinds: &mut Kinds<'a>,
        columns: &mut Columns,
    ) -> Self {
        let by_track = timeline::by_track(profile);
        let series = |&metric: &Metric| {
            let parts = by_track.values().map(|samples| {
                let parts = samples.iter().filter(|it| it.metric == metric).flat_map(|it| regions.parts(it));
                let mut parts: Vec<_> = parts.map(|(part, names)| (part, kinds.number(&part, names))).collect();
                parts.sort_by_key(|(part, _)| part.time_ns);
                parts
            });
            Series::new(&parts.collect::<Vec<_>>(), columns)
        };
        let threads = by_track.keys().filter(|&&id| profile.tracks[id].kind == TrackKind::Thread).count();
        let track = |(&id, samples): (_, &Vec<&Sample>)| {
            let end_ns = samples.last().map_or(0, |sample| sample.time_ns);
            Track::new(profile, labels, id, end_ns, MOST_MARKS / threads.max(1))
        };
        Self { series: metrics.iter().map(series).collect(), tracks: by_track.iter().map(track).collect() }
    }
}

impl Track {
    fn new(profile: &Profile, labels: &Labels, id: TrackId, end_ns: u64, most_marks: usize) -> Self {
        let track = &profile.tracks[id];
        let is_task = track.kind == TrackKind::Task;
        let mut spans = if is_task { Vec::new() } else { timeline::spans(profile, id, end_ns) };
        spans.sort_by_key(|span| Reverse(span.end_ns.map_or(u64::MAX, |end_ns| end_ns - span.start_ns)));
        let mark = |span: &timeline::Span| (text(span.name), span.start_ns / 1000, span.end_ns.map(|end| end / 1000));
        Self {
            name: text(labels.track(id)),
            tid: track.tid,
            is_task,
            process: text(&captions::process(profile, id)),
            rank: profile.rank_of(track.process),
            marks: spans.iter().take(most_marks).map(mark).collect(),
        }
    }
}

impl Series {
    /// Each sample comes with its kind.
    fn new(tracks: &[Vec<(Sample, u64)>], columns: &mut Columns) -> Self {
        let samples = || tracks.iter().flatten().map(|(sample, _)| sample);
        let steps = tracks.iter().flat_map(|samples| {
            let times = samples.iter().map(|(sample, _)| sample.time_ns / 1000);
            times.scan(0, |previous, us| Some(us - std::mem::replace(previous, us)))
        });
        // One sample of time has its own square for a variance, and the page need not carry that.
        let deviation = |sample: &Sample| match sample.count == 1 && !sample.metric.is_heap() {
            true => 0,
            false => sample.variance().sqrt().round() as u64 + 1,
        };
        Self {
            lengths: columns.add(tracks.iter().map(|samples| samples.len() as u64)),
            steps_us: columns.add(steps),
            values: columns.add(samples().map(|sample| sample.value)),
            counts: columns.add(samples().map(|sample| sample.count.into())),
            kinds: columns.add(tracks.iter().flatten().map(|&(_, kind)| kind)),
            deviations: columns.add(samples().map(deviation)),
        }
    }
}
