//! Everything that is known about an address of one file: its symbols and DWARF, what Cython made of the author's
//! functions, and the names that a stripped extension still gives away.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use profile::FunctionFlags;

use crate::cython::{CythonModule, Part, Role};
use crate::source_paths::SourcePaths;
use crate::symbols::{InferredNames, Name, RPythonNames, SourceFrame, Symbols};

#[derive(Clone, Debug, Default)]
pub struct NamedFrame {
    pub source: SourceFrame,
    pub flags: FunctionFlags,
    /// What it is in a Cython module. `None` for any other native code.
    pub cython: Option<Part>,
}

impl NamedFrame {
    fn role(&self) -> Option<Role> {
        match self.cython? {
            Part::Function(role) => Some(role),
            Part::Shim | Part::Helper => None,
        }
    }

    /// Whether this is only an outer part of the same Cython function as `callee`.
    fn wraps(&self, callee: &NamedFrame) -> bool {
        let is_outer = |(outer, inner)| outer < inner || outer == Role::Slot;
        self.role().zip(callee.role()).is_some_and(is_outer) && self.source.name == callee.source.name
    }
}

/// Every call must be given the symbols of the same file.
pub struct ModuleNames {
    path: PathBuf,
    source_paths: SourcePaths,
    cython: OnceCell<Option<CythonModule>>,
    inferred: OnceCell<InferredNames>,
    rpython: OnceCell<Option<RPythonNames>>,
}

impl ModuleNames {
    pub fn new(path: &Path, source_paths: &SourcePaths) -> ModuleNames {
        let (cython, inferred, rpython) = Default::default();
        ModuleNames { path: path.to_owned(), source_paths: source_paths.clone(), cython, inferred, rpython }
    }

    /// The function at `address`, then the callees inlined there. Empty if nothing is known.
    pub fn frames_at(&self, symbols: &Symbols, address: u64) -> Vec<NamedFrame> {
        let mut frames = self.unfolded_frames_at(symbols, address);
        if let Some(caller) = frames.last_mut().filter(|frame| self.calls_own_body(symbols, frame, address)) {
            caller.flags |= FunctionFlags::GLUE;
        }
        frames
    }

    /// As [`Symbols::line_rows`], with the places that frames have: in Cython, the innermost line of the `.pyx`.
    pub fn line_rows(&self, symbols: &Symbols, range: Range<u64>) -> Vec<(u64, Option<PathBuf>, u32)> {
        let rows = symbols.line_rows(range).into_iter().map(|(address, file, line)| {
            if line > 0 && self.cython(symbols).is_none() {
                return (address, file.map(|file| self.source_paths.resolve(file)), line);
            }
            let frames = self.unfolded_frames_at(symbols, address).into_iter().map(|frame| frame.source);
            frames
                .rev()
                .find(|frame| frame.line > 0)
                .map_or((address, None, 0), |frame| (address, frame.file, frame.line))
        });
        let mut rows: Vec<_> = rows.collect();
        rows.dedup_by(|row, before| (&row.1, row.2) == (&before.1, before.2));
        rows
    }

    pub fn inferred(&self, symbols: &Symbols) -> &InferredNames {
        let cython_modules = || self.cython(symbols).map_or(&[][..], CythonModule::module_names);
        self.inferred.get_or_init(|| InferredNames::read(symbols, cython_modules()))
    }

    /// Sentences for the user that have come up since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        self.cython.get().and_then(Option::as_ref).map(CythonModule::take_notes).unwrap_or_default()
    }

    fn cython(&self, symbols: &Symbols) -> Option<&CythonModule> {
        self.cython.get_or_init(|| CythonModule::detect(symbols, &self.path, &self.source_paths)).as_ref()
    }

    fn unfolded_frames_at(&self, symbols: &Symbols, address: u64) -> Vec<NamedFrame> {
        let mut frames: Vec<NamedFrame> = Vec::new();
        for source in symbols.frames_at(address) {
            let frame = self.translate(symbols, source);
            frames.pop_if(|caller| caller.wraps(&frame));
            frames.push(frame);
        }
        if frames.is_empty() && !symbols.has_symbol_table() {
            frames.extend(self.inferred_at(symbols, address));
        }
        frames
    }

    /// Whether `caller` is a wrapper, and the call that ends at `address` puts a frame of its body below it.
    fn calls_own_body(&self, symbols: &Symbols, caller: &NamedFrame, address: u64) -> bool {
        let function_at = |address| self.unfolded_frames_at(symbols, address).into_iter().next();
        let is_own = |address| function_at(address).is_some_and(|found| found.source.name == caller.source.name);
        caller.role().and_then(|_| symbols.callee_of(address)).is_some_and(|callee| {
            // A body that ends in a tail call leaves the stack, and then only the wrapper tells of it.
            function_at(callee).is_some_and(|body| caller.wraps(&body)) && symbols.exits_of(callee).all(is_own)
        })
    }

    fn translate(&self, symbols: &Symbols, mut source: SourceFrame) -> NamedFrame {
        let cython = self.cython(symbols).and_then(|module| module.translate(symbols, &mut source));
        if cython.is_none() {
            source.file = source.file.map(|file| self.source_paths.resolve(file));
            source.defined_in = source.defined_in.map(|file| self.source_paths.resolve(file));
        }
        // Without DWARF, a slot may be all that shows of a method that was inlined into it.
        let is_glue = cython == Some(Part::Shim) || (cython == Some(Part::Function(Role::Slot)) && symbols.has_lines());
        NamedFrame { source, flags: glue_if(is_glue), cython }
    }

    fn inferred_at(&self, symbols: &Symbols, address: u64) -> Option<NamedFrame> {
        if let Some(names) = self.rpython.get_or_init(|| RPythonNames::read(symbols)) {
            let name = names.at(symbols, address)?;
            let source = SourceFrame { name: Some(Name { short: name.into(), full: None }), ..SourceFrame::default() };
            let flags = FunctionFlags::INFERRED | glue_if(crate::pypy::is_plumbing(name));
            return Some(NamedFrame { source, flags, cython: None });
        }
        let inferred = self.inferred(symbols).at(address)?;
        let (short, cython) = match self.cython(symbols).map(|module| module.describe_inferred(inferred)) {
            Some((name, part)) => (name, Some(part)),
            None => (inferred.without_accessor(), None),
        };
        let source = SourceFrame { name: Some(Name { short, full: None }), ..SourceFrame::default() };
        Some(NamedFrame { source, flags: FunctionFlags::INFERRED | glue_if(cython == Some(Part::Shim)), cython })
    }
}

fn glue_if(is_glue: bool) -> FunctionFlags {
    if is_glue { FunctionFlags::GLUE } else { FunctionFlags::empty() }
}
