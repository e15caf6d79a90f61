//! Everything that is known about an address of one file: its symbols and DWARF, what Cython made of the author's
//! functions, and the names that a stripped extension still gives away.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use profile::FunctionFlags;

use crate::cython::{CythonModule, Part, Role};
use crate::source_paths::SourcePaths;
use crate::symbols::{InferredNames, Name, SourceFrame, Symbols};

#[derive(Clone, Debug)]
pub struct NamedFrame {
    pub source: SourceFrame,
    pub flags: FunctionFlags,
    /// What it is in a Cython module. `None` for any other native code.
    pub cython: Option<Part>,
}

impl NamedFrame {
    pub fn role(&self) -> Option<Role> {
        match self.cython? {
            Part::Function(role) => Some(role),
            Part::Shim | Part::Helper => None,
        }
    }

    /// Whether this is only an outer part of the same Cython function as `callee`.
    pub fn wraps(&self, callee: &NamedFrame) -> bool {
        self.role().zip(callee.role()).is_some_and(|(outer, inner)| outer < inner)
            && self.source.name == callee.source.name
    }
}

pub struct ModuleNames {
    pub symbols: Symbols,
    path: PathBuf,
    source_paths: SourcePaths,
    cython: OnceCell<Option<CythonModule>>,
    inferred: OnceCell<InferredNames>,
}

impl ModuleNames {
    pub fn new(symbols: Symbols, path: &Path, source_paths: &SourcePaths) -> ModuleNames {
        let (cython, inferred) = Default::default();
        ModuleNames { symbols, path: path.to_owned(), source_paths: source_paths.clone(), cython, inferred }
    }

    /// The function at `address`, then the callees inlined there. Empty if nothing is known.
    pub fn frames_at(&self, address: u64) -> Vec<NamedFrame> {
        let mut frames: Vec<NamedFrame> = Vec::new();
        for source in self.symbols.frames_at(address) {
            let frame = self.translate(source);
            frames.pop_if(|caller| caller.wraps(&frame));
            frames.push(frame);
        }
        if frames.is_empty() && !self.symbols.has_symbol_table() {
            frames.extend(self.inferred_at(address));
        }
        frames
    }

    pub fn inferred(&self) -> &InferredNames {
        let cython_modules = || self.cython().map_or(&[][..], CythonModule::module_names);
        self.inferred.get_or_init(|| InferredNames::read(&self.symbols, cython_modules()))
    }

    /// Sentences for the user that have come up since the last call.
    pub fn take_notes(&self) -> Vec<String> {
        self.cython.get().and_then(Option::as_ref).map(CythonModule::take_notes).unwrap_or_default()
    }

    fn cython(&self) -> Option<&CythonModule> {
        self.cython.get_or_init(|| CythonModule::detect(&self.symbols, &self.path, &self.source_paths)).as_ref()
    }

    fn translate(&self, mut source: SourceFrame) -> NamedFrame {
        let cython = self.cython().and_then(|module| module.translate(&self.symbols, &mut source));
        if cython.is_none() {
            source.file = source.file.map(|file| self.source_paths.resolve(file));
            source.defined_in = source.defined_in.map(|file| self.source_paths.resolve(file));
        }
        // Without DWARF, a slot may be all that shows of a method that was inlined into it.
        let is_glue =
            cython == Some(Part::Shim) || (cython == Some(Part::Function(Role::Slot)) && self.symbols.has_lines());
        let flags = if is_glue { FunctionFlags::GLUE } else { FunctionFlags::empty() };
        NamedFrame { source, flags, cython }
    }

    fn inferred_at(&self, address: u64) -> Option<NamedFrame> {
        let inferred = self.inferred().at(address)?;
        let (short, cython) = match self.cython() {
            Some(module) => {
                let (name, part) = module.describe_inferred(inferred);
                (name, Some(part))
            }
            None => (inferred.name.trim_end_matches(".__get__").replace(".__set__", " (setter)"), None),
        };
        let glue = if cython == Some(Part::Shim) { FunctionFlags::GLUE } else { FunctionFlags::empty() };
        let source = SourceFrame { name: Some(Name { short, full: None }), ..SourceFrame::default() };
        Some(NamedFrame { source, flags: FunctionFlags::INFERRED | glue, cython })
    }
}
