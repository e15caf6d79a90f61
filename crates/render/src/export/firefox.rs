//! The Firefox Profiler's processed format: threads, a timeline, a category for each layer, lines and source text.
//!
//! It is written here because `fxprof-processed-profile` 0.8 leaves out line numbers and inlining.

use std::io::{self, Write};

use profile::{Activity, Frame, FrameFlags, FrameId, Id, Layer, Profile, Sample, TrackId, Unit};
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::preorder::Preorder;
use super::strings::Strings;
use super::timeline;
use crate::captions;
use crate::labels::Labels;
use crate::source;

/// The first version that holds source text. The profiler upgrades older versions itself.
const PROCESSED_VERSION: u32 = 64;
const GECKO_VERSION: u32 = 34;
const LIBRARY_RESOURCE: u32 = 1;
const INSTANT_MARKER: u32 = 0;
const INTERVAL_MARKER: u32 = 1;

/// The long columns are typed, because a `Value` for each of their cells would take several times the memory.
#[derive(Serialize)]
struct File {
    meta: Value,
    libs: Vec<Value>,
    shared: Shared,
    threads: Vec<Thread>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Shared {
    stack_table: StackTable,
    #[serde(flatten)]
    tables: Value,
    string_array: Vec<String>,
}

#[derive(Serialize)]
struct StackTable {
    frame: Vec<u32>,
    prefix: Vec<Option<usize>>,
    length: usize,
}

#[derive(Serialize)]
struct Thread {
    #[serde(flatten)]
    about: Value,
    samples: Samples,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    stack: Vec<Option<usize>>,
    time: Vec<f64>,
    weight: Vec<f64>,
    weight_type: &'static str,
    #[serde(rename = "threadCPUDelta")]
    cpu_ns: Vec<u64>,
    length: usize,
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let tree = Preorder::of_frames(profile);
    let labels = Labels::new(profile);
    let is_time = profile.unit() == Unit::Nanoseconds;
    let mut strings = Strings::default();
    let threads = timeline::by_track(profile).into_iter().map(|(thread, samples)| Thread {
        about: about_thread(profile, thread, labels.track(thread), &samples, &mut strings),
        samples: Samples {
            stack: column(&samples, |sample| tree.row_of[sample.stack]),
            time: column(&samples, |sample| milliseconds(sample.time_ns)),
            weight: column(&samples, |sample| if is_time { milliseconds(sample.value) } else { sample.value as f64 }),
            weight_type: if is_time { "tracing-ms" } else { "bytes" },
            cpu_ns: column(
                &samples,
                |sample| if is_time && sample.activity != Activity::OffCpu { sample.value } else { 0 },
            ),
            length: samples.len(),
        },
    });
    let threads = threads.collect();
    let shared = Shared {
        stack_table: StackTable {
            frame: tree.nodes.iter().map(|node| node.key.0).collect(),
            prefix: tree.nodes.iter().map(|node| node.parent).collect(),
            length: tree.nodes.len(),
        },
        tables: json!({
            "frameTable": frames(profile),
            "funcTable": functions(profile, &mut strings),
            "resourceTable": resources(profile, &mut strings),
            "sources": sources(profile, &tree, &mut strings),
            "nativeSymbols": {"libIndex": [], "address": [], "name": [], "functionSize": [], "length": 0},
            "sourceLocationTable": {"source": [], "line": [], "column": [], "length": 0},
        }),
        string_array: strings.into_rows(),
    };
    Ok(serde_json::to_writer(out, &File { meta: meta(profile), libs: libraries(profile), shared, threads })?)
}

fn meta(profile: &Profile) -> Value {
    let run = profile.runs.rows().iter().min_by_key(|run| run.started_unix_ns).cloned().unwrap_or_default();
    let category = |layer: Layer| json!({"name": layer.name(), "color": color(layer), "subcategories": ["Other"]});
    json!({
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "product": captions::title(profile),
        "importedFrom": format!("coresample{}", captions::unusual_measure(profile)),
        "arguments": run.command.join(" "),
        "oscpu": format!("Linux {}", run.machine.kernel),
        "CPUName": run.machine.cpu_model,
        "logicalCPUs": run.machine.cpus,
        "interval": 1000.0 / f64::from(run.rate.max(1)),
        "startTime": milliseconds(run.started_unix_ns),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "sourceCodeIsNotOnSearchfox": true,
        "categories": Layer::ALL.map(category),
        "markerSchema": [
            {"name": "Region", "display": ["marker-chart", "marker-table", "timeline-overview"], "fields": []},
        ],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
    })
}

/// The nearest of the profiler's colours to ours. Grey marks its default category.
fn color(layer: Layer) -> &'static str {
    match layer {
        Layer::Python => "blue",
        Layer::Cython => "yellow",
        Layer::Native => "orange",
        Layer::Numba => "green",
        Layer::PyPyJit => "brown",
        Layer::Jit => "lightblue",
        Layer::Interpreter => "purple",
        Layer::Kernel => "red",
        Layer::Other => "grey",
        // The Firefox Profiler draws idle time so.
        Layer::OffCpu => "transparent",
    }
}

fn about_thread(profile: &Profile, id: TrackId, name: &str, samples: &[&Sample], strings: &mut Strings) -> Value {
    let thread = &profile.tracks[id];
    let process = &profile.processes[thread.process];
    let times = || samples.iter().map(|sample| sample.time_ns);
    let (first_ns, last_ns) = (times().next().unwrap_or(0), times().next_back().unwrap_or(0));
    let spans = timeline::spans(profile, id, last_ns);
    // Ids must be unique, but `exec` keeps them, and merged recordings may repeat them.
    let earlier = profile.processes.rows()[..thread.process.index()].iter().filter(|other| other.pid == process.pid);
    let suffix = Some(earlier.count()).filter(|&count| count > 0).map_or(String::new(), |count| format!(".{count}"));
    json!({
        "name": name,
        "processName": captions::process(profile, id),
        "processType": "default",
        "pid": format!("{}{suffix}", process.pid),
        "tid": format!("{}{suffix}", thread.tid),
        "isMainThread": thread.tid == process.pid,
        "processStartupTime": milliseconds(process.started_ns),
        "processShutdownTime": null,
        "registerTime": milliseconds(first_ns),
        "unregisterTime": null,
        "pausedRanges": [],
        "showMarkersInTimeline": !spans.is_empty(),
        "markers": {
            "name": column(&spans, |span| strings.index(span.name)),
            "startTime": column(&spans, |span| milliseconds(span.start_ns)),
            "endTime": column(&spans, |span| span.end_ns.map(milliseconds)),
            "phase": column(&spans, |span| if span.end_ns.is_some() { INTERVAL_MARKER } else { INSTANT_MARKER }),
            "category": column(&spans, |_| Layer::Other as usize),
            "data": column(&spans, |_| json!({"type": "Region"})),
            "length": spans.len(),
        },
    })
}

fn frames(profile: &Profile) -> Value {
    let frames = profile.frames.rows();
    let in_own_file = |frame: &Frame| frame.file == profile.functions[frame.function].file;
    json!({
        "func": column(frames, |frame| frame.function),
        "category": column(frames, |frame| profile.functions[frame.function].layer as usize),
        // The profiler reads a line as one of the function's own file.
        "line": column(frames, |frame| known(frame.line).filter(|_| in_own_file(frame))),
        "inlineDepth": column(frames, |frame| u8::from(frame.flags.contains(FrameFlags::INLINED))),
        "subcategory": column(frames, |_| 0),
        "address": column(frames, |_| -1),
        "nativeSymbol": nulls(frames),
        "innerWindowID": nulls(frames),
        "column": nulls(frames),
        "originalLocation": nulls(frames),
        "length": frames.len(),
    })
}

fn functions(profile: &Profile, strings: &mut Strings) -> Value {
    let functions = profile.functions.rows();
    json!({
        "name": column(functions, |function| strings.index(&function.name)),
        // The profiler's "script" filter then shows the Python stack.
        "isJS": column(functions, |function| function.layer.is_python()),
        "relevantForJS": column(functions, |_| false),
        "resource": column(functions, |function| function.module.map_or(-1, |module| i64::from(module.0))),
        "source": column(functions, |function| function.file),
        "lineNumber": column(functions, |function| known(function.line)),
        "columnNumber": nulls(functions),
        "originalLocation": nulls(functions),
        "length": functions.len(),
    })
}

fn resources(profile: &Profile, strings: &mut Strings) -> Value {
    let modules = profile.modules.rows();
    json!({
        "lib": (0..modules.len()).collect::<Vec<_>>(),
        "name": column(modules, |module| strings.index(module.name())),
        "host": nulls(modules),
        "type": column(modules, |_| LIBRARY_RESOURCE),
        "length": modules.len(),
    })
}

fn libraries(profile: &Profile) -> Vec<Value> {
    column(profile.modules.rows(), |module| {
        json!({
            "arch": profile.runs.rows().first().map_or("", |run| &run.machine.architecture),
            "name": module.name(),
            "path": module.path,
            "debugName": module.name(),
            "debugPath": module.path,
            "breakpadId": "",
            "codeId": captions::hexadecimal(&module.build_id),
        })
    })
}

/// The text of files that a filter left unused stays out.
fn sources(profile: &Profile, tree: &Preorder<FrameId>, strings: &mut Strings) -> Value {
    let mut contents = profile.files.map(|_| None);
    for file in tree.nodes.iter().filter_map(|node| profile.function_of(node.key).file).collect::<FxHashSet<_>>() {
        contents[file] = source::lines(&profile.files[file]).ok().map(|lines| lines.join("\n"));
    }
    let files = profile.files.rows();
    json!({
        "filename": column(files, |file| strings.index(&file.path)),
        "content": contents.rows(),
        "id": nulls(files),
        "startLine": column(files, |_| 1),
        "startColumn": column(files, |_| 1),
        "sourceMapURL": nulls(files),
        "length": files.len(),
    })
}

fn column<T, U>(rows: &[T], cell: impl FnMut(&T) -> U) -> Vec<U> {
    rows.iter().map(cell).collect()
}

fn nulls<T>(rows: &[T]) -> Vec<Value> {
    vec![Value::Null; rows.len()]
}

fn known(line: u32) -> Option<u32> {
    (line > 0).then_some(line)
}

fn milliseconds(ns: u64) -> f64 {
    ns as f64 / 1e6
}
