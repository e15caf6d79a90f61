//! A binary as a source of frames: what its symbols say, as changed by the runtimes that know it.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use binary::Binary;
use binary::memo::Memo;
use binary::text::path_text;
use profile::origin::is_installed;
use profile::{FrameFlags, Layer, ModuleFlags};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::context::Context;
use crate::frame::{Frame, Function, NamedFrame};
use crate::python;
use crate::runtime::{BinaryData, Compiled, Sighting};
use crate::sources::{self, SourceFile};

/// What comes with the C library and the compiler, by the start of the file's name.
const SYSTEM: [&str; 12] = [
    "libc.so",
    "libc-2.",
    "ld-linux",
    "ld-2.",
    "libm.so",
    "libm-2.",
    "libpthread",
    "libdl",
    "librt",
    "libgcc_s",
    "[vdso]",
    protocol::session::AGENT_NAME,
];

pub type Region = unwind::Region<Module>;
pub type AddressSpace = unwind::AddressSpace<Module>;

pub struct Module {
    pub binary: Binary,
    /// A JIT compiler has registered it.
    pub(crate) is_generated: bool,
    pub(crate) runtimes: Vec<Rc<dyn BinaryData>>,
    /// Of the first process that loaded it.
    context: Context,
    description: OnceCell<Rc<profile::Module>>,
    frames: Memo<Rc<[Rc<Frame>]>>,
    distinct_functions: RefCell<FxHashSet<Rc<Function>>>,
    distinct_frames: RefCell<FxHashSet<Rc<Frame>>>,
    files: RefCell<FxHashMap<OsString, Rc<SourceFile>>>,
    blamed_bytes: Memo<u64>,
}

impl unwind::Module for Module {
    fn binary(&self) -> &Binary {
        &self.binary
    }

    fn is_generated(&self) -> bool {
        self.is_generated
    }
}

impl Module {
    pub(crate) fn new(
        context: &Context,
        binary: Binary,
        runtimes: Vec<Rc<dyn BinaryData>>,
        is_generated: bool,
    ) -> Self {
        Self {
            binary,
            is_generated,
            runtimes,
            context: context.clone(),
            description: OnceCell::new(),
            frames: Memo::default(),
            distinct_functions: RefCell::default(),
            distinct_frames: RefCell::default(),
            files: RefCell::default(),
            blamed_bytes: Memo::default(),
        }
    }

    /// The function at an address, then the callees inlined there. Never empty.
    pub fn frames(&self, svma: u64) -> Rc<[Rc<Frame>]> {
        self.frames.get(svma, || {
            let named = self.named_frames(svma);
            let layer = self.runtimes.iter().find_map(|data| data.layer(&self.binary, svma, &named[0].source));
            let frames = named.into_iter().enumerate().map(|(depth, mut named)| {
                named.flags.set(FrameFlags::INLINED, depth > 0);
                let label = if named.source.name.is_none() { self.place_name(svma) } else { String::new() };
                let unnamed = Function::unnamed(&label, layer.unwrap_or(Layer::Native));
                let unnamed = Function { module: Some(self.description().clone()), ..unnamed };
                let frame = named.into_frame(unnamed, |path| self.file(path));
                let function = shared(&self.distinct_functions, frame.function);
                shared(&self.distinct_frames, Rc::new(Frame { function, ..frame }))
            });
            frames.collect()
        })
    }

    /// As [`Self::frames`], for an address in a sample. Runtimes may learn from that before a new one is named.
    pub(crate) fn sighted_frames(&self, svma: u64, sighting: &Sighting) -> Rc<[Rc<Frame>]> {
        self.frames.known(svma).unwrap_or_else(|| {
            if self.runtimes.iter().any(|data| data.observe(&self.binary, svma, sighting)) {
                self.frames.clear();
            }
            self.frames(svma)
        })
    }

    pub(crate) fn has_lost_lines(&self) -> bool {
        self.runtimes.iter().any(|data| data.has_lost_lines(&self.binary))
    }

    /// See [`BinaryData::compiled`].
    pub(crate) fn compiled(&self, svma: u64, return_svma: Option<u64>) -> Option<Compiled> {
        self.runtimes.iter().find_map(|data| data.compiled(&self.binary, svma, return_svma))
    }

    /// The innermost file and line from each address on, as frames have them.
    pub fn line_rows(&self, range: Range<u64>) -> Vec<(u64, Option<Rc<SourceFile>>, u32)> {
        let is_translated = self.runtimes.iter().any(|data| data.translates_lines(&self.binary));
        let rows = self.binary.symbols.line_rows(range).into_iter().map(|(svma, path, line)| {
            let (path, line) = if line > 0 && !is_translated {
                (path.map(|path| self.context.moved(path)), line)
            } else {
                let innermost = self.named_frames(svma).into_iter().rfind(|frame| frame.source.line > 0);
                innermost.map_or((None, 0), |frame| (frame.source.file, frame.source.line))
            };
            (svma, path.map(|path| self.file(&path)), line)
        });
        let mut rows: Vec<_> = rows.collect();
        rows.dedup_by(|row, before| (&row.1, row.2) == (&before.1, before.2));
        rows
    }

    /// What a profile says of it.
    pub fn description(&self) -> &Rc<profile::Module> {
        self.description.get_or_init(|| {
            let (binary, mut flags) = (&self.binary, ModuleFlags::empty());
            flags.set(ModuleFlags::SYMBOLS, binary.symbols.has_symbol_table());
            flags.set(ModuleFlags::LINES, binary.symbols.has_lines());
            flags.set(ModuleFlags::UNWIND_TABLES, binary.tables().is_some());
            flags.set(ModuleFlags::SYSTEM, SYSTEM.iter().any(|start| binary.name().starts_with(start)));
            flags.set(ModuleFlags::GO, binary.elf.is_go());
            flags.set(ModuleFlags::TRANSLATED, self.has_lost_lines());
            let build_id = binary.elf.build_id().unwrap_or_default().to_vec();
            log::debug!("first frame in {}: {flags:?}", binary.path.display());
            Rc::new(profile::Module { path: path_text(&binary.path), build_id, flags })
        })
    }

    /// Whether it holds an interpreter's loop and its global variables.
    pub fn has_interpreter(&self) -> bool {
        self.runtimes.iter().any(|data| data.has_interpreter())
    }

    pub(crate) fn state(&self, svma: u64) -> Option<&'static str> {
        self.runtimes.iter().find_map(|data| data.state(&self.binary, svma))
    }

    /// See [`Binary::blamed_byte`].
    pub(crate) fn blamed_byte(&self, pc: u64) -> u64 {
        self.blamed_bytes.get(pc, || self.binary.blamed_byte(pc))
    }

    /// Never empty.
    fn named_frames(&self, svma: u64) -> Vec<NamedFrame> {
        let symbolized = self.binary.symbols.frames_at(svma);
        let renamed = self.runtimes.iter().find_map(|data| data.frames(&self.binary, svma, &symbolized));
        let mut frames = renamed.unwrap_or_else(|| symbolized.into_iter().map(NamedFrame::from).collect());
        for NamedFrame { source, .. } in frames.iter_mut().filter(|frame| frame.layer.is_none()) {
            source.file = source.file.take().map(|path| self.context.moved(path));
            source.defined_in = source.defined_in.take().map(|path| self.context.moved(path));
        }
        if frames.is_empty() {
            frames.push(NamedFrame::default());
        }
        frames
    }

    /// Later changes to a source are not the code that runs, so the disk is asked once.
    fn file(&self, path: &Path) -> Rc<SourceFile> {
        let known = self.files.borrow().get(path.as_os_str()).cloned();
        known.unwrap_or_else(|| self.files.borrow_mut().entry(path.into()).or_insert(self.find_file(path)).clone())
    }

    fn find_file(&self, path: &Path) -> Rc<SourceFile> {
        if self.is_generated {
            python::imported_file(&self.context, path)
        } else if path.is_relative() && is_installed(&path_text(&self.binary.path)) {
            // It was not compiled in our folder, so a file of that name there is another one.
            SourceFile::without_text(path, sources::NOT_FOUND).into()
        } else if self.is_older_than(path) {
            SourceFile::without_text(path, "the file has changed since it was compiled").into()
        } else {
            self.context.file(path)
        }
    }

    /// Times say nothing of files that were installed, or copied to where `--source-path` says. A runtime that
    /// translates lines has checked their text.
    fn is_older_than(&self, source: &Path) -> bool {
        let modified = |path| self.context.files.metadata(path).and_then(|file| file.modified()).ok();
        !is_installed(&path_text(source))
            && !self.context.shared.source_paths.folders().any(|folder| source.starts_with(folder))
            && !self.runtimes.iter().any(|data| data.translates_lines(&self.binary))
            && modified(source).zip(modified(&self.binary.path)).is_some_and(|(source, module)| source > module)
    }

    /// `module+0xSTART`. Code between the functions that the unwind table knows counts as one.
    fn place_name(&self, svma: u64) -> String {
        let before = self.binary.tables().and_then(|tables| tables.function_before(svma));
        let start = before.map_or(svma, |extent| if extent.contains(&svma) { extent.start } else { extent.end });
        format!("{}+{start:#x}", self.binary.name())
    }
}

/// Many addresses have the same function, or even the same line, and share one value for it.
fn shared<T: Eq + std::hash::Hash>(known: &RefCell<FxHashSet<Rc<T>>>, value: Rc<T>) -> Rc<T> {
    let mut known = known.borrow_mut();
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value
    })
}
