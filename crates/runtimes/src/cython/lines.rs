//! From the lines that DWARF gives for generated code to those of the Cython source.

use std::cell::{OnceCell, RefCell};
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use profile::Note;
use rustc_hash::FxHashMap;

use super::generated::{GeneratedFile, is_source};
use super::names::identifier;
use crate::context::Context;
use crate::source_paths::endings_in;
use binary::symbols::{SourceFrame, Symbols};

/// How many functions are looked up to see whether a C file is the one that was compiled.
const LANDMARKS: usize = 16;
/// Generated C can be far larger than any source that a person writes.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub struct Lines {
    module: PathBuf,
    context: Context,
    /// The places in which DWARF says that generated functions are declared.
    landmarks: OnceCell<Vec<Landmark>>,
    /// By the path in DWARF.
    c_files: RefCell<FxHashMap<PathBuf, Option<Rc<CFile>>>>,
    named_sources: RefCell<FxHashMap<PathBuf, PathBuf>>,
}

struct Landmark {
    identifier: &'static str,
    file: PathBuf,
    line: u32,
}

struct CFile {
    path: PathBuf,
    generated: GeneratedFile,
    /// Where each source is. `None` if it has changed, so that its lines would show the wrong text.
    sources: Vec<OnceCell<Option<PathBuf>>>,
}

pub fn forget(frame: &mut SourceFrame) {
    (frame.defined_in, frame.first_line, frame.file, frame.line) = (None, 0, None, 0);
}

impl Lines {
    pub fn new(module: &Path, context: &Context) -> Lines {
        let (landmarks, c_files, named_sources) = Default::default();
        Lines { module: module.to_owned(), context: context.clone(), landmarks, c_files, named_sources }
    }

    /// Whether the function is defined in a file that Cython wrote, or in one that it made up for `#line`.
    pub fn is_generated(&self, symbols: &Symbols, frame: &SourceFrame) -> bool {
        let is_made_up = |file: &PathBuf| {
            ["View.MemoryView", "cython_utility", "stringsource"].iter().any(|name| file.ends_with(name))
        };
        let is_landmark = |file: &PathBuf| self.landmarks(symbols).iter().any(|landmark| landmark.file == *file);
        frame.defined_in.as_ref().is_some_and(|file| is_source(file) || is_made_up(file) || is_landmark(file))
    }

    /// Whether the function comes from the Cython source, whatever its name.
    pub fn is_from_source(&self, symbols: &Symbols, frame: &SourceFrame) -> bool {
        let Some(file) = frame.defined_in.as_ref().filter(|_| self.is_generated(symbols, frame)) else { return false };
        is_source(file) || self.c_file(symbols, file).is_some_and(|c| c.generated.origin(frame.first_line).is_some())
    }

    pub fn translate(&self, symbols: &Symbols, identifier: &str, frame: &mut SourceFrame) {
        let is_module_body = frame.name.as_ref().is_some_and(|name| name.short.ends_with("<module>"));
        let compiled = frame.clone();
        forget(frame);
        // The function that GCC makes of a `prange` loop is not declared anywhere.
        let Some(home) = compiled.defined_in.as_ref().or(compiled.file.as_ref()) else { return };
        let is_in_place =
            |c: &Rc<CFile>| compiled.first_line == 0 || c.generated.declares(identifier, compiled.first_line);
        let c_file = self.c_file(symbols, home).filter(is_in_place);
        let in_source = |file: &PathBuf, line| {
            if is_source(file) {
                return Some((self.named_source(file), line));
            }
            let c_file = c_file.as_ref().filter(|_| file == home)?;
            let origin = c_file.generated.origin(line)?;
            Some((self.source(c_file, origin.source)?.clone(), origin.line))
        };
        let definition = in_source(home, compiled.first_line);
        // Instructions of an inlined helper can stray outside its range. Their file is then a header.
        let position = compiled.file.as_ref().and_then(|file| in_source(file, compiled.line));
        if let Some((file, line)) = definition.filter(|_| !is_module_body) {
            (frame.defined_in, frame.first_line) = (Some(file), line);
        }
        if let Some((file, line)) = position {
            (frame.file, frame.line) = (Some(file), line);
        }
    }

    /// For a frame that has not been translated yet.
    pub fn checks_index(&self, symbols: &Symbols, frame: &SourceFrame) -> bool {
        let file = frame.file.as_ref().filter(|_| frame.file == frame.defined_in);
        file.and_then(|file| self.c_file(symbols, file)).is_some_and(|c| c.generated.checks_index(frame.line))
    }

    fn landmarks(&self, symbols: &Symbols) -> &[Landmark] {
        self.landmarks.get_or_init(|| {
            let named = |prefix| {
                symbols.symbols().filter(|symbol| identifier(symbol.raw_name).starts_with(prefix)).collect::<Vec<_>>()
            };
            // This helper comes after all that the author wrote, so any change in length moves it.
            let (wrappers, last) = (named("__pyx_pw_"), named("__Pyx_AddTraceback"));
            let chosen = wrappers.iter().step_by(wrappers.len() / LANDMARKS + 1).chain(&last);
            let landmarks = chosen.filter_map(|symbol| {
                let frame = symbols.frames_at(symbol.extent.start).into_iter().next()?;
                Some(Landmark {
                    identifier: identifier(symbol.raw_name),
                    file: frame.defined_in?,
                    line: frame.first_line,
                })
            });
            landmarks.collect()
        })
    }

    fn c_file(&self, symbols: &Symbols, compiled: &Path) -> Option<Rc<CFile>> {
        compiled.extension().filter(|extension| ["c", "cpp", "cxx", "cc"].iter().any(|known| extension == known))?;
        let mut c_files = self.c_files.borrow_mut();
        c_files.entry(compiled.to_owned()).or_insert_with(|| self.find_c_file(symbols, compiled).map(Rc::new)).clone()
    }

    fn find_c_file(&self, symbols: &Symbols, compiled: &Path) -> Option<CFile> {
        let mut stale = None;
        for path in self.candidates(compiled, &self.module) {
            let Some(generated) = self.read(&path).and_then(GeneratedFile::parse) else { continue };
            let mut landmarks = self.landmarks(symbols).iter().filter(|landmark| landmark.file == compiled);
            // A copy's age says nothing, but at the original place a newer file has been generated anew.
            if landmarks.all(|landmark| generated.declares(landmark.identifier, landmark.line))
                && !(path == compiled && self.is_newer_than_module(&path))
            {
                return Some(CFile { path, sources: vec![OnceCell::new(); generated.sources.len()], generated });
            }
            stale.get_or_insert(path);
        }
        match stale {
            Some(stale) => self.note(&stale, |module, path| Note::CythonOutputStale { module, path }),
            None => self.note(compiled, |module, path| Note::CythonOutputMissing { module, path }),
        }
        None
    }

    fn source<'a>(&self, c_file: &'a CFile, index: usize) -> Option<&'a PathBuf> {
        let find = || {
            let named = &c_file.generated.sources[index];
            let listed = c_file.generated.listed_sources();
            let beside_listed =
                listed.iter().flat_map(|path| path.ancestors().skip(1)).map(|folder| folder.join(named));
            let mut spellings: Vec<PathBuf> = beside_listed.chain([named.clone()]).collect();
            spellings.sort_by_key(|path| Reverse(path.components().count()));
            spellings.dedup();
            let candidates: Vec<_> = spellings.iter().flat_map(|path| self.candidates(path, &c_file.path)).collect();
            let is_it =
                |path: &&PathBuf| self.read(path).is_some_and(|text| c_file.generated.was_made_from(index, &text));
            match (candidates.iter().find(is_it), candidates.iter().find(|path| path.ends_with(named))) {
                (Some(path), _) => Some(path.clone()),
                (None, None) => Some(named.clone()),
                (None, Some(changed)) => {
                    self.note(changed, |module, path| Note::CythonSourceChanged { module, path });
                    None
                }
            }
        };
        c_file.sources[index].get_or_init(find).as_ref()
    }

    /// A source that `#line` names. The C compiler takes it as relative to its own folder, which Cython's may not be.
    fn named_source(&self, compiled: &Path) -> PathBuf {
        let find = || self.candidates(compiled, compiled).into_iter().next().unwrap_or_else(|| compiled.to_owned());
        self.named_sources.borrow_mut().entry(compiled.to_owned()).or_insert_with(find).clone()
    }

    /// The files that `path` may mean: by the user's rules, or in a folder above the module or above `near`.
    fn candidates(&self, path: &Path, near: &Path) -> Vec<PathBuf> {
        let files = [near, &self.module].into_iter();
        let folders: Vec<&Path> = files.flat_map(|file| file.ancestors().skip(1)).collect();
        let (by_rule, from_here): (Vec<_>, Vec<_>) =
            self.context.shared.source_paths.candidates(path).into_iter().partition(|path| path.is_absolute());
        let relative = folders.iter().filter(|_| path.is_relative()).map(|folder| folder.join(path));
        let all = by_rule.into_iter().chain(relative).chain(from_here).chain(endings_in(path, &folders));
        all.filter(|path| self.context.files.is_file(path)).filter_map(|path| self.absolute(&path)).collect()
    }

    fn is_newer_than_module(&self, path: &Path) -> bool {
        let modified = |path: &Path| self.context.files.metadata(path).and_then(|metadata| metadata.modified()).ok();
        modified(path).zip(modified(&self.module)).is_some_and(|(file, module)| file > module)
    }

    fn note(&self, path: &Path, note: fn(String, String) -> Note) {
        let module = self.module.file_name().unwrap_or_default().display();
        self.context.note(note(module.to_string(), path.display().to_string()));
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let text = self.context.files.read(path, MAX_FILE_BYTES);
        text.inspect_err(|error| log::debug!("{} could not be read: {error}", path.display())).ok()
    }

    fn absolute(&self, path: &Path) -> Option<PathBuf> {
        let goes_up = path.components().any(|part| part == std::path::Component::ParentDir);
        if goes_up { self.context.files.canonicalize(path).ok() } else { std::path::absolute(path).ok() }
    }
}
