//! The functions in an object that Numba has compiled, under their Python names.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use binary::Binary;
use binary::symbols::{Name, SourceFrame, Symbols};
use profile::{FrameFlags, Layer, Note};
use rustc_hash::FxHashMap;

use super::symbol::{self, Purpose};
use crate::context::Context;
use crate::frame::NamedFrame;
use crate::runtime::BinaryData;

/// Followed by an address, which changes from run to run.
const PARALLEL_BODY: &str = "__numba_parfor_gufunc_";
/// The function that Numba writes for one element of an array expression. It claims line 1 of the expression's file.
const ARRAY_EXPRESSION: &str = "__numba_array_expr_";
/// An instruction without a line takes that of one at most this far from it.
const LINE_SEARCH_BYTES: u64 = 256;

/// The function that each `prange` body came from. Its object has a copy of the body, which gives the link.
#[derive(Clone, Default)]
pub struct Parents(Rc<RefCell<FxHashMap<String, String>>>);

impl Parents {
    fn learn(&self, symbols: &Symbols) {
        let parsed = symbols.symbols().filter_map(|found| symbol::parse(found.raw_name));
        let (bodies, others): (Vec<_>, Vec<_>) = parsed.partition(|symbol| symbol.dotted_name.contains(PARALLEL_BODY));
        // Only the function that the object was made for has an entry from Python.
        if let Some(parent) = others.iter().min_by_key(|symbol| symbol.purpose != Purpose::Entry) {
            for body in bodies {
                self.0.borrow_mut().entry(body.dotted_name).or_insert_with(|| plain_name(&parent.dotted_name));
            }
        }
    }

    fn name(&self, dotted_name: &str) -> String {
        if !dotted_name.contains(PARALLEL_BODY) {
            return plain_name(dotted_name);
        }
        self.0.borrow().get(dotted_name).map_or("prange body".into(), |parent| format!("{parent} (prange body)"))
    }
}

/// Without the modules that no one wrote, and without what changes from run to run.
fn plain_name(dotted_name: &str) -> String {
    let name = ["__main__.", "__mp_main__.", "<dynamic>."].iter().find_map(|module| dotted_name.strip_prefix(module));
    let name = name.unwrap_or(dotted_name);
    name.split_once("_0x").map_or(name, |(before, _)| before).trim_end_matches(".next").to_owned()
}

/// The name behind a symbol, and whether that function is glue.
fn function(raw_name: &str, parents: &Parents) -> (Name, bool) {
    let Some(symbol) = symbol::parse(raw_name) else { return (Name { short: raw_name.into(), full: None }, false) };
    if symbol.dotted_name.contains(ARRAY_EXPRESSION) {
        return (Name { short: "array expression".into(), full: None }, true);
    }
    let (name, is_parallel) = (parents.name(&symbol.dotted_name), symbol.dotted_name.contains(PARALLEL_BODY));
    let (label, is_glue) = match symbol.purpose {
        Purpose::Body => ("", is_class_glue(&symbol.dotted_name)),
        Purpose::Entry => (" (argument conversion)", true),
        Purpose::Loop => (if is_parallel { "" } else { " (ufunc loop)" }, false),
        Purpose::Launcher => (" (launcher)", true),
    };
    let types = symbol.argument_types.filter(|_| label.is_empty() && !is_parallel);
    let full = types.map(|types| format!("{name}({})", without_ids(&types)));
    (Name { short: format!("{name}{label}"), full }, is_glue)
}

fn is_class_glue(dotted_name: &str) -> bool {
    dotted_name.strip_prefix("<dynamic>.").is_some_and(|name| ["method", "ctor", "accessor", "mutator"].contains(&name))
}

/// The type of a jitclass has `#` and an address in its name.
fn without_ids(types: &str) -> String {
    let mut pieces = types.split('#');
    let first = pieces.next().unwrap_or_default();
    [first].into_iter().chain(pieces.map(|piece| piece.trim_start_matches(|c: char| c.is_ascii_hexdigit()))).collect()
}

pub struct Object {
    context: Context,
    parents: Parents,
}

impl Object {
    pub fn new(context: &Context, parents: &Parents, symbols: &Symbols) -> Self {
        parents.learn(symbols);
        Self { context: context.clone(), parents: parents.clone() }
    }
}

impl BinaryData for Object {
    fn frames(&self, binary: &Binary, address: u64, symbolized: &[SourceFrame]) -> Option<Vec<NamedFrame>> {
        let (symbols, parents) = (&binary.symbols, &self.parents);
        let found = symbols.symbol_at(address)?;
        let purpose = symbol::parse(found.raw_name).map(|symbol| symbol.purpose);
        if purpose == Some(Purpose::Body) && !symbols.has_lines() {
            self.context.note(Note::NumbaWithoutLines);
        }
        let is_wrapper = !matches!(purpose, Some(Purpose::Body | Purpose::Loop));
        let (sources, flags) = place(symbols, address, symbolized.to_vec(), &found.extent, is_wrapper);
        let sources = without_array_expression(sources, found.raw_name);
        let innermost = sources.len() - 1;
        // A loop is all that shows of a body that was inlined into it, unless that has a frame of its own.
        let shows_body = innermost > 0 || (found.raw_name.contains(PARALLEL_BODY) && symbols.has_lines());
        let frames = sources.into_iter().enumerate().map(|(depth, mut source)| {
            let dotted_name = source.name.as_ref().map(|name| name.full.as_ref().unwrap_or(&name.short).as_str());
            let (name, is_glue) = match dotted_name.filter(|_| depth > 0) {
                Some(name) if symbol::parse(name).is_some() => function(name, parents),
                Some(name) => (Name { short: parents.name(name), full: None }, is_class_glue(name)),
                None => function(found.raw_name, parents),
            };
            (source.name, source.line) = (Some(name), if has_line(&source) { source.line } else { 0 });
            source.defined_in = source.defined_in.filter(|file| !is_generated(file));
            source.first_line = if source.defined_in.is_some() { source.first_line } else { 0 };
            let flags = if depth == innermost { flags } else { FrameFlags::empty() };
            let frame = NamedFrame { layer: Some(Layer::Numba), flags, ..source.into() };
            frame.glue_if(is_glue || (depth == 0 && shows_body && purpose == Some(Purpose::Loop)))
        });
        Some(frames.collect())
    }

    fn translates_lines(&self, _: &Binary) -> bool {
        true
    }
}

/// Leaves an element's work to the line that has the expression.
fn without_array_expression(mut sources: Vec<SourceFrame>, raw_name: &str) -> Vec<SourceFrame> {
    if raw_name.contains(ARRAY_EXPRESSION) {
        sources[0] = SourceFrame::default();
    }
    let is_element = |name: &Name| name.full.as_ref().unwrap_or(&name.short).contains(ARRAY_EXPRESSION);
    sources.retain(|source| !source.name.as_ref().is_some_and(is_element));
    if sources.is_empty() { vec![SourceFrame::default()] } else { sources }
}

fn is_generated(file: &Path) -> bool {
    file.file_name().is_none_or(|name| name == "<string>" || name == "unknown location")
}

fn has_line(source: &SourceFrame) -> bool {
    source.line > 0 && source.file.as_deref().is_some_and(|file| !is_generated(file))
}

/// Never empty. The optimiser drops the line of an instruction that it moves. Such a one gets the nearest line within
/// the same call, unless it may be a wrapper's own.
fn place(
    symbols: &Symbols,
    address: u64,
    mut exact: Vec<SourceFrame>,
    function: &Range<u64>,
    is_wrapper: bool,
) -> (Vec<SourceFrame>, FrameFlags) {
    if exact.is_empty() {
        exact.push(SourceFrame::default());
    }
    if exact.last().is_some_and(has_line) || !symbols.has_lines() || (exact.len() == 1 && is_wrapper) {
        return (exact, FrameFlags::empty());
    }
    let before = symbols.line_rows(address.saturating_sub(LINE_SEARCH_BYTES).max(function.start)..address);
    let after = symbols.line_rows(address..address.saturating_add(LINE_SEARCH_BYTES).min(function.end));
    let mut nearby = before.iter().rev().chain(&after).map(|&(address, ..)| symbols.frames_at(address));
    let is_within = |frames: &[SourceFrame]| {
        frames.len() >= exact.len() && frames.iter().zip(&exact).all(|(one, other)| one.name == other.name)
    };
    match nearby.find(|frames| frames.last().is_some_and(has_line) && is_within(frames)) {
        Some(frames) => (frames, FrameFlags::APPROXIMATE_LINE),
        None => (exact, FrameFlags::empty()),
    }
}
