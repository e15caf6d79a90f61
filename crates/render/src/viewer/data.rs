//! The profile as the page's scripts read it. `scripts/profile.js` is the other side.

use std::cmp::Reverse;

use profile::{
    CallTree, Exit, FileId, Frame, FunctionFlags, Layer, Profile, Sample, SourceFile, StackId, Table, ThreadId,
};
use serde::Serialize;

use super::packed::Packed;
use super::thin::{self, Limits};
use crate::captions;
use crate::escape::printable;
use crate::export::preorder::Preorder;
use crate::export::{palette, timeline};
use crate::labels::{self, Labels};
use crate::source;
use crate::trust::{self, Quality};

const LIMITS: Limits = Limits { samples: 1_000_000, stacks: 400_000 };
const SOURCE_BYTES: usize = 16 << 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    title: String,
    clock: &'static str,
    facts: Vec<(&'static str, String)>,
    notes: Vec<String>,
    /// The first note calls for action.
    has_warning: bool,
    /// The name and colour of each.
    layers: Vec<(&'static str, String)>,
    files: Vec<File>,
    functions: Vec<Function>,
    frames: Frames,
    stacks: Stacks,
    threads: Vec<Thread>,
}

#[derive(Clone, Serialize)]
struct File {
    label: String,
    path: String,
    text: Option<String>,
    /// Why there is no text.
    reason: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Function {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    full_name: Option<String>,
    home: String,
    layer: u8,
    file: Option<FileId>,
    line: u32,
    inferred: bool,
    /// Not in a library or the runtime.
    users: bool,
}

#[derive(Serialize)]
struct Frames {
    function: Vec<u32>,
    file: Vec<i64>,
    line: Vec<u32>,
    /// As in [`profile::FrameFlags`].
    flags: Vec<u32>,
}

/// In preorder.
#[derive(Serialize)]
struct Stacks {
    frame: Packed,
    /// The number of rows in the subtree.
    size: Packed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    name: String,
    tid: u32,
    process: String,
    /// The name, start and end of each, in microseconds. An instant has no end.
    marks: Vec<(String, u64, Option<u64>)>,
    /// Since the thread's previous sample.
    steps_us: Packed,
    weights_ns: Packed,
    counts: Packed,
    stacks: Packed,
}

impl Page {
    pub fn new(whole: &Profile) -> Self {
        let whole_tree = CallTree::new(whole);
        let (profile, mut notes) = thin::thinned(whole, LIMITS);
        let has_warning = !notes.is_empty() || !trust::warnings(&whole_tree).is_empty();
        notes.extend(trust::notes(&whole_tree));
        let labels = Labels::new(&profile);
        let tree = Preorder::of_frames(&profile);
        let frames = || profile.frames.rows().iter();
        let thread = |(id, samples): (_, Vec<_>)| Thread::new(&profile, &labels, id, &samples, &tree.row_of);
        Self {
            title: text(&captions::title(whole)),
            clock: captions::clock(whole),
            facts: facts(&whole_tree),
            notes: notes.iter().map(|note| text(note)).collect(),
            has_warning,
            layers: Layer::ALL.iter().map(|&layer| (layer.name(), palette::of(layer).to_string())).collect(),
            files: files(&whole_tree, &labels),
            functions: functions(&profile, &labels),
            frames: Frames {
                function: frames().map(|frame| frame.function.0).collect(),
                file: frames().map(|frame| frame.file.map_or(-1, |file| file.0.into())).collect(),
                line: frames().map(|frame| frame.line).collect(),
                flags: frames().map(|frame| frame.flags.bits()).collect(),
            },
            stacks: Stacks {
                frame: tree.nodes.iter().map(|node| node.key.0.into()).collect(),
                size: tree.nodes.iter().enumerate().map(|(row, node)| (node.end - row) as u64).collect(),
            },
            threads: timeline::by_thread(&profile).into_iter().map(thread).collect(),
        }
    }
}

impl Thread {
    fn new(
        profile: &Profile,
        labels: &Labels,
        id: ThreadId,
        samples: &[&Sample],
        row_of: &Table<StackId, Option<usize>>,
    ) -> Self {
        let spans = timeline::spans(profile, id, samples.last().map_or(0, |sample| sample.time_ns));
        let mark = |span: &timeline::Span| (text(span.name), span.start_ns / 1000, span.end_ns.map(|end| end / 1000));
        let mut previous_us = 0;
        let step =
            |sample: &&Sample| sample.time_ns / 1000 - std::mem::replace(&mut previous_us, sample.time_ns / 1000);
        Self {
            name: text(labels.thread(id)),
            tid: profile.threads[id].tid,
            process: text(&captions::process(profile, id)),
            marks: spans.iter().map(mark).collect(),
            steps_us: samples.iter().map(step).collect(),
            weights_ns: samples.iter().map(|sample| sample.weight_ns).collect(),
            counts: samples.iter().map(|sample| sample.count.into()).collect(),
            stacks: samples.iter().filter_map(|sample| Some(row_of[sample.stack]? as u64)).collect(),
        }
    }
}

fn functions(profile: &Profile, labels: &Labels) -> Vec<Function> {
    let functions = profile.functions.iter().map(|(id, function)| Function {
        name: text(&function.name),
        full_name: function.full_name.as_deref().map(text),
        home: text(&labels.home(id)),
        layer: function.layer as u8,
        file: function.file,
        line: function.line,
        inferred: function.flags.contains(FunctionFlags::INFERRED),
        users: profile.is_users(&Frame::of(id)),
    });
    functions.collect()
}

/// The files with the most time get their text first, and those with none get none.
fn files(tree: &CallTree, labels: &Labels) -> Vec<File> {
    let profile = tree.profile;
    let without_text = |(id, file): (_, &SourceFile)| File {
        label: text(labels.file(id)),
        path: text(&file.path),
        text: None,
        reason: Some("it was left out to keep the page small".to_owned()),
    };
    let mut files: Table<FileId, File> = profile.files.iter().map(without_text).collect();
    let mut used = tree.by_frame(|frame| profile.file_of(frame));
    used.sort_by_key(|(_, cost)| Reverse(cost.total.ns));
    let mut room = SOURCE_BYTES;
    for (id, _) in used {
        match source::lines(&profile.files[id]).map(|lines| lines.join("\n")) {
            Ok(source) if source.len() > room => {}
            Ok(source) => {
                room -= source.len();
                (files[id].text, files[id].reason) = (Some(source), None);
            }
            Err(reason) => files[id].reason = Some(text(reason)),
        }
    }
    files.rows().to_vec()
}

fn facts(tree: &CallTree) -> Vec<(&'static str, String)> {
    let mut facts = vec![("Quality", Quality::of(tree).line())];
    if let Some(run) = tree.profile.runs.rows().first() {
        let machine = &run.machine;
        facts.push(("Command", labels::command(&run.command)));
        facts.extend(run.ending.as_ref().and_then(|ending| ending.exit).map(|exit| match exit {
            Exit::Code(code) => ("Exit status", code.to_string()),
            Exit::Signal(signal) => ("Ended by", format!("signal {signal}")),
        }));
        facts.push(("Machine", format!("{} × {}, Linux {}", machine.cpus, machine.cpu_model, machine.kernel)));
        facts.push(("Recorded by", format!("coresample {}", run.tool_version)));
    }
    facts.into_iter().map(|(name, value)| (name, text(&value))).collect()
}

fn text(raw: &str) -> String {
    printable(raw).into_owned()
}
