//! Numba as a runtime: the Python names of its functions, and the time that it spends compiling them.

mod compiler;
pub mod symbol;

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use profile::{FrameFlags, Function, FunctionFlags, Layer};
use rustc_hash::FxHashMap;

use crate::catalog::Catalog;
use crate::jit::GeneratedFrame;
use crate::symbols::{SourceFrame, Symbols};
pub use compiler::Compiler;
use symbol::Purpose;

/// Followed by an address, which changes from run to run.
const PARALLEL_BODY: &str = "__numba_parfor_gufunc_";
/// An instruction without a line takes that of one at most this far from it.
const LINE_SEARCH_BYTES: u64 = 256;

pub fn is_extension(path: &Path) -> bool {
    path.parent().is_some_and(|folder| folder.ends_with("numba"))
}

/// These native functions lie between a Python line and the compiled function that it calls.
pub fn is_dispatcher(module: &Path, function: &str) -> bool {
    ["Dispatcher_call", "call_cfunc", "compile_and_invoke"].contains(&function) && is_extension(module)
}

/// The function that each `prange` body came from. Its object has a copy of the body, which gives the link.
#[derive(Clone, Default)]
pub struct Parents(Rc<RefCell<FxHashMap<String, String>>>);

impl Parents {
    pub fn learn(&self, symbols: &Symbols) {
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

/// The function behind a symbol.
pub fn function(raw_name: &str, parents: &Parents) -> Function {
    let Some(symbol) = symbol::parse(raw_name) else { return Function::new(raw_name, Layer::Numba) };
    let (name, is_parallel) = (parents.name(&symbol.dotted_name), symbol.dotted_name.contains(PARALLEL_BODY));
    let (label, is_glue) = match symbol.purpose {
        Purpose::Body => ("", is_class_glue(&symbol.dotted_name)),
        Purpose::Entry => (" (argument conversion)", true),
        Purpose::Loop => (if is_parallel { "" } else { " (ufunc loop)" }, false),
        Purpose::Launcher => (" (launcher)", true),
    };
    let types = symbol.argument_types.filter(|_| label.is_empty() && !is_parallel);
    Function {
        full_name: types.map(|types| format!("{name}({})", without_ids(&types))),
        flags: if is_glue { FunctionFlags::GLUE } else { FunctionFlags::empty() },
        ..Function::new(format!("{name}{label}"), Layer::Numba)
    }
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

/// The function at `address`, then the callees that LLVM inlined there.
pub fn frames(catalog: &mut Catalog, symbols: &Symbols, parents: &Parents, address: u64) -> Vec<GeneratedFrame> {
    let Some(found) = symbols.symbol_at(address) else { return Vec::new() };
    let purpose = symbol::parse(found.raw_name).map(|symbol| symbol.purpose);
    if purpose == Some(Purpose::Body) && !symbols.has_lines() {
        catalog.note(
            "Some Numba functions have names but no lines: this version of Numba is too different to add them, \
             or CORESAMPLE_NUMBA_LINES is 0."
                .into(),
        );
    }
    let (sources, flags) =
        place(symbols, address, &found.extent, !matches!(purpose, Some(Purpose::Body | Purpose::Loop)));
    let innermost = sources.len() - 1;
    let frames = sources.into_iter().enumerate().map(|(depth, source)| {
        let dotted_name = source.name.as_ref().map(|name| name.full.as_ref().unwrap_or(&name.short).as_str());
        let mut function = match dotted_name.filter(|_| depth > 0) {
            Some(name) if symbol::parse(name).is_some() => function(name, parents),
            Some(name) if is_class_glue(name) => {
                Function { flags: FunctionFlags::GLUE, ..Function::new(parents.name(name), Layer::Numba) }
            }
            Some(name) => Function::new(parents.name(name), Layer::Numba),
            None => function(found.raw_name, parents),
        };
        // A loop is all that shows of a body that was inlined into it, unless that has a frame of its own.
        let shows_body = innermost > 0 || (found.raw_name.contains(PARALLEL_BODY) && symbols.has_lines());
        if depth == 0 && shows_body && purpose == Some(Purpose::Loop) {
            function.flags |= FunctionFlags::GLUE;
        }
        let line = if has_line(&source) { source.line } else { 0 };
        let defined_in = source.defined_in.filter(|file| !is_generated(file));
        function.line = if defined_in.is_some() { source.first_line } else { 0 };
        let mut flags = if depth == innermost { flags } else { FrameFlags::empty() };
        flags.set(FrameFlags::INLINED, depth > 0);
        GeneratedFrame { function, defined_in, file: source.file, line, flags }
    });
    frames.collect()
}

fn is_generated(file: &Path) -> bool {
    file.file_name().is_none_or(|name| name == "<string>" || name == "unknown location")
}

fn has_line(source: &SourceFrame) -> bool {
    source.line > 0 && source.file.as_deref().is_some_and(|file| !is_generated(file))
}

/// Never empty. The optimiser drops the line of an instruction that it moves. Such a one gets the nearest line within
/// the same call, unless it may be a wrapper's own.
fn place(symbols: &Symbols, address: u64, function: &Range<u64>, is_wrapper: bool) -> (Vec<SourceFrame>, FrameFlags) {
    let mut exact = symbols.frames_at(address);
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
