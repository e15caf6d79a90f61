//! pprof's gzipped protocol buffer, with lines, inlined frames, and labels for the thread and the layer.
//!
//! The heap has the four columns of Go's heap profiles.

mod message;

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use profile::{FileId, FrameFlags, FrameId, FunctionId, Metric, Profile, Sample, StackId, Table, TrackId};
use prost::Message;
use rustc_hash::FxHashMap;

use super::strings::Strings;
use crate::captions;
use crate::escape::printable;
use crate::labels::Labels;

/// pprof takes the first mapping for the main program. It holds the frames that have no module.
const MAIN_MAPPING: u64 = 1;

/// One value of each of pprof's samples.
struct Column {
    name: &'static str,
    unit: &'static str,
    metric: Metric,
    value: fn(&Sample) -> f64,
}

/// The metrics that a profile needs, to be written with `shown` as its own. Their order is that of the columns.
pub fn metrics(shown: Metric) -> Vec<Metric> {
    match shown {
        Metric::Allocated => vec![shown, Metric::Retained],
        _ if shown.is_heap() => vec![Metric::Allocated, shown],
        _ => vec![shown],
    }
}

/// A count and an amount for each metric.
fn columns(profile: &Profile) -> Vec<Column> {
    let pair = |metric: Metric| {
        let (count, amount) = match metric {
            Metric::Time => ("samples", profile.clock().name()),
            Metric::Resident | Metric::Stall | Metric::ThreadTime => ("samples", metric.name()),
            Metric::Allocated => ("alloc_objects", "alloc_space"),
            Metric::Peak | Metric::Retained | Metric::Live => ("inuse_objects", "inuse_space"),
        };
        let counted =
            |sample: &Sample| if sample.metric.is_heap() { sample.estimate.blocks.into() } else { sample.count.into() };
        [
            Column { name: count, unit: "count", metric, value: counted },
            Column { name: amount, unit: metric.unit().name(), metric, value: |sample| sample.value as f64 },
        ]
    };
    metrics(profile.metric).into_iter().flat_map(pair).collect()
}

/// `profile` may have the samples of several metrics, and should have those of [`metrics`].
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let columns = columns(profile);
    let mut totals = BTreeMap::<(TrackId, StackId), Vec<f64>>::new();
    for sample in &profile.samples {
        for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.metric == sample.metric) {
            let sums = totals.entry((sample.track, sample.stack)).or_insert_with(|| vec![0.0; columns.len()]);
            sums[index] += (column.value)(sample);
        }
    }

    let mut out = BufWriter::new(GzEncoder::new(out, Compression::fast()));
    let mut tables = Tables::new(profile);
    // Messages written one after another are read as one, so the samples need not be in memory together.
    for ((thread, stack), values) in totals {
        let (locations, labels) = (tables.locations(stack), tables.labels(thread, stack));
        let samples =
            vec![message::Sample { locations, values: values.iter().map(|sum| sum.round() as u64).collect(), labels }];
        out.write_all(&message::Profile { samples, ..Default::default() }.encode_to_vec())?;
    }
    out.write_all(&tables.finish(&columns).encode_to_vec())?;
    out.into_inner()?.finish().map(drop)
}

struct Tables<'a> {
    profile: &'a Profile,
    labels: Labels<'a>,
    names: Table<FunctionId, String>,
    message: message::Profile,
    strings: Strings,
    functions: FxHashMap<(FunctionId, Option<FileId>), u64>,
    locations: FxHashMap<Vec<FrameId>, u64>,
}

impl<'a> Tables<'a> {
    fn new(profile: &'a Profile) -> Self {
        let mut strings = Strings::default();
        strings.index("");
        let names = captions::distinct_names(profile);
        let (message, functions, locations) = Default::default();
        Self { profile, labels: Labels::new(profile), names, message, strings, functions, locations }
    }

    fn text(&mut self, text: &str) -> u64 {
        self.strings.index(&printable(text)) as u64
    }

    fn locations(&mut self, stack: StackId) -> Vec<u64> {
        let profile = self.profile;
        let frames: Vec<_> = profile.frames_up(stack).collect();
        let physical = frames.split_inclusive(|&frame| !profile.frames[frame].flags.contains(FrameFlags::INLINED));
        physical.map(|frames| self.location(frames)).collect()
    }

    fn location(&mut self, frames: &[FrameId]) -> u64 {
        if let Some(&id) = self.locations.get(frames) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        let module = frames.last().and_then(|&frame| self.profile.function_of(frame).module);
        let mapping = module.map_or(MAIN_MAPPING, |module| MAIN_MAPPING + 1 + u64::from(module.0));
        let lines = frames.iter().map(|&frame| self.line(frame)).collect();
        self.message.locations.push(message::Location { id, mapping, lines });
        self.locations.insert(frames.to_vec(), id);
        id
    }

    /// A line's file is its function's, so a function with lines in two files is written twice.
    fn line(&mut self, frame: FrameId) -> message::Line {
        let profile = self.profile;
        let frame = profile.frames[frame];
        let function = &profile.functions[frame.function];
        let file = profile.file_of(&frame);
        let next_id = self.functions.len() as u64 + 1;
        let id = *self.functions.entry((frame.function, file)).or_insert(next_id);
        if id == next_id {
            let name = self.strings.index(&self.names[frame.function]) as u64;
            let path = self.text(file.map_or("", |file| &profile.files[file].path));
            let first_line = if file == function.file { function.line } else { 0 };
            self.message.functions.push(message::Function { id, name, path, first_line });
        }
        message::Line { function: id, line: frame.line }
    }

    fn labels(&mut self, thread: TrackId, stack: StackId) -> Vec<message::Label> {
        let profile = self.profile;
        let labels = [
            ("thread", self.labels.track(thread).to_owned()),
            ("tid", profile.tracks[thread].tid.to_string()),
            ("process", captions::process(profile, thread)),
            ("layer", profile.leaf_layer(stack).name().to_owned()),
        ];
        let known = labels.iter().filter(|(key, _)| profile.pooled.is_none() || *key == "layer");
        known.map(|(key, text)| message::Label { key: self.text(key), text: self.text(text) }).collect()
    }

    /// Every mapping claims to be complete, or pprof would look for the binary and name the frames again.
    fn add_mapping(&mut self, path: &str, build_id: &[u8]) {
        let id = self.message.mappings.len() as u64 + 1;
        let mapping = message::Mapping {
            id,
            // pprof joins mappings that touch.
            start: id << 32,
            limit: (id << 32) + 0x1000,
            path: self.text(path),
            build_id: self.text(&captions::hexadecimal(build_id)),
            has_functions: true,
            has_paths: true,
            has_lines: true,
            has_inlined_frames: true,
        };
        self.message.mappings.push(mapping);
    }

    fn finish(mut self, columns: &[Column]) -> message::Profile {
        let profile = self.profile;
        self.add_mapping(profile.processes.rows().first().map_or("", |process| &process.executable), &[]);
        profile.modules.rows().iter().for_each(|module| self.add_mapping(&module.path, &module.build_id));

        let mut value_type = |name, unit| message::ValueType { kind: self.text(name), unit: self.text(unit) };
        let sample_types: Vec<_> = columns.iter().map(|column| value_type(column.name, column.unit)).collect();
        let runs = profile.runs.rows();
        let (period_type, period) = match runs.first() {
            run if profile.metric.is_heap() => {
                (value_type("space", "bytes"), run.and_then(|run| run.options.allocation_interval).unwrap_or(0))
            }
            _ if profile.metric == Metric::Resident => (sample_types[1], 0),
            run => (sample_types[1], 1_000_000_000 / u64::from(run.map_or(1, |run| run.rate.max(1)))),
        };
        message::Profile {
            // Without one, pprof shows the last column.
            default_sample_type: if profile.metric == Metric::Allocated { sample_types[1].kind } else { 0 },
            sample_types,
            period_type: Some(period_type),
            period,
            started_unix_ns: runs.iter().map(|run| run.started_unix_ns).min().unwrap_or(0),
            duration_ns: runs.iter().filter_map(|run| Some(run.ending.as_ref()?.duration_ns)).max().unwrap_or(0),
            comments: vec![self.text(&captions::title(profile))],
            strings: self.strings.into_rows(),
            ..self.message
        }
    }
}
