//! The Callgrind format, for KCachegrind and `callgrind_annotate`.
//!
//! Its readers take a function's total to be the sum of the calls to it. So a call to a function that is already on
//! the stack is written with no cost, and one root calls every stack: each sample then counts once.

use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{FileId, FunctionId, Profile, Table, Unit};
use rustc_hash::FxHashMap;

use super::preorder::Preorder;
use crate::captions;
use crate::escape::printable;

const UNKNOWN: &str = "???";

#[derive(Default)]
struct Line {
    own: u64,
    calls: BTreeMap<FunctionId, Call>,
}

#[derive(Default)]
struct Call {
    samples: u64,
    value: u64,
}

/// A function's lines. Those in its own file have no file here, and so come first.
type Body = BTreeMap<(Option<FileId>, u32), Line>;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# callgrind format\nversion: 1\ncreator: coresample {}", env!("CARGO_PKG_VERSION"))?;
    writeln!(out, "cmd: {}\npositions: line", printable(&captions::title(profile)))?;
    let (symbol, unit) = (profile.unit().symbol(), if profile.unit() == Unit::Bytes { "Bytes" } else { "Nanoseconds" });
    writeln!(out, "event: {symbol} : {unit} of {}\nevents: {symbol}", captions::measure(profile))?;
    writeln!(out, "summary: {}", profile.total())?;
    let mut writer = Writer { profile, out, names: captions::distinct_names(profile), numbers: FxHashMap::default() };
    for (function, body) in bodies(profile) {
        writer.function(function, &body)?;
    }
    writeln!(out, "\ntotals: {}", profile.total())
}

/// The body of each function, and of the root, which is no function.
fn bodies(profile: &Profile) -> BTreeMap<Option<FunctionId>, Body> {
    let places = profile.frames.map(|frame| {
        let other_file = frame.file.filter(|_| frame.file != profile.functions[frame.function].file);
        (Some(frame.function), (other_file, frame.line))
    });
    let tree = Preorder::of_frames(profile);
    let mut bodies = BTreeMap::<_, Body>::new();
    let mut on_stack_until = profile.functions.map(|_| 0);
    for (row, node) in tree.nodes.iter().enumerate() {
        let callee = profile.frames[node.key].function;
        let (caller, call_site) = node.parent.map_or((None, (None, 0)), |parent| places[tree.nodes[parent].key]);
        let call = bodies.entry(caller).or_default().entry(call_site).or_default().calls.entry(callee).or_default();
        if row >= on_stack_until[callee] {
            on_stack_until[callee] = node.end;
            call.samples += node.samples;
            call.value += node.total;
        }
        bodies.entry(Some(callee)).or_default().entry(places[node.key].1).or_default().own += node.own;
    }
    bodies
}

/// Relative to the run's folder, if it is in there. `callgrind_annotate` takes its own folder off a caller's path but
/// not off a callee's, and would list such a function twice.
fn path(profile: &Profile, file: FileId) -> &str {
    let path = &profile.files[file].path;
    profile.runs.rows().first().and_then(|run| run.relative_path(path)).unwrap_or(path)
}

/// Each kind of name has its own numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Object,
    File,
    Function,
}

struct Writer<'a> {
    profile: &'a Profile,
    out: &'a mut dyn Write,
    names: Table<FunctionId, String>,
    numbers: FxHashMap<Kind, FxHashMap<String, usize>>,
}

impl Writer<'_> {
    fn function(&mut self, function: Option<FunctionId>, body: &Body) -> io::Result<()> {
        writeln!(self.out)?;
        self.identity(["ob", "fl", "fn"], function)?;
        let mut current_file = None;
        for (&(file, number), line) in body {
            if let Some(other) = file.filter(|_| file != current_file) {
                self.name("fi", Kind::File, path(self.profile, other))?;
                current_file = file;
            }
            writeln!(self.out, "{number} {}", line.own)?;
            for (&callee, call) in &line.calls {
                self.identity(["cob", "cfi", "cfn"], Some(callee))?;
                // Readers take the cost after `calls=0` for the caller's own.
                writeln!(self.out, "calls={} {}", call.samples.max(1), self.profile.functions[callee].line)?;
                writeln!(self.out, "{number} {}", call.value)?;
            }
        }
        Ok(())
    }

    fn identity(&mut self, [object_key, file_key, name_key]: [&str; 3], id: Option<FunctionId>) -> io::Result<()> {
        let profile = self.profile;
        let function = id.map(|id| &profile.functions[id]);
        let (module, file) = function.map_or((None, None), |function| (function.module, function.file));
        self.name(object_key, Kind::Object, module.map_or(UNKNOWN, |module| &profile.modules[module].path))?;
        self.name(file_key, Kind::File, file.map_or(UNKNOWN, |file| path(profile, file)))?;
        let name = id.map_or(captions::ROOT, |id| &self.names[id]).to_owned();
        self.name(name_key, Kind::Function, &name)
    }

    /// A name is spelled out once, and numbered. That also keeps one such as `(1) f` from being read as a number.
    fn name(&mut self, key: &str, kind: Kind, name: &str) -> io::Result<()> {
        let numbers = self.numbers.entry(kind).or_default();
        if let Some(number) = numbers.get(name) {
            return writeln!(self.out, "{key}=({number})");
        }
        numbers.insert(name.to_owned(), numbers.len() + 1);
        let shown = printable(if name.trim().is_empty() { UNKNOWN } else { name });
        writeln!(self.out, "{key}=({}) {shown}", numbers.len())
    }
}
