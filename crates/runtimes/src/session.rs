//! The state that all processes of one recording share.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use binary::recent::Recent;
use binary::{Binary, OwnFiles};
use profile::Note;
use protocol::record::LoadHeader;

use crate::context::Shared;
use crate::jit::{self, Linked, Object};
use crate::list;
use crate::module::{Module, Region};
use crate::process::{Process, Target};
use crate::runtime::Runtime;
use crate::source_paths::SourcePaths;
use crate::sources::Sources;

/// A program may load new ones without end. A process keeps its own in any case, but shares only these.
const MODULES_KEPT: usize = 1024;
const UNLOADED_KEPT: usize = 32;
const JIT_OBJECTS_KEPT: usize = 4096;

/// The path, and the address of the file's bytes.
type FileKey = (PathBuf, *const u8);

#[derive(Default)]
pub struct Options {
    /// Whether source files keep their text.
    pub keep_source: bool,
    pub source_paths: SourcePaths,
}

pub struct Session {
    runtimes: Vec<Box<dyn Runtime>>,
    shared: Rc<Shared>,
    modules: Recent<FileKey, Rc<Module>, MODULES_KEPT>,
    /// Those that a process has closed. Most will not come back.
    unloaded: Recent<FileKey, Rc<Module>, UNLOADED_KEPT>,
    /// By a hash of the registered image. A forked child has its parent's, at the same addresses.
    jit_objects: Recent<u64, Option<Rc<Object>>, JIT_OBJECTS_KEPT>,
}

impl Session {
    pub fn new(Options { keep_source, source_paths }: Options) -> Self {
        let (sources, (notes, notes_on_sources)) = (Sources::new(keep_source).into(), Default::default());
        let shared = Shared { source_paths, sources, notes, notes_on_sources };
        Self {
            runtimes: list::all(),
            shared: shared.into(),
            modules: Default::default(),
            unloaded: Default::default(),
            jit_objects: Default::default(),
        }
    }

    /// A file on its own, as tools and tests want it.
    pub fn open(&mut self, path: &Path, bytes: &'static [u8]) -> Rc<Module> {
        let (memory, host) = (Box::new(bytes), Arc::new(OwnFiles));
        let mut process = self.start_process(Target {
            pid: 0,
            started: UNIX_EPOCH,
            directory: ".".into(),
            processor: Default::default(),
            memory,
            host,
        });
        self.load(&mut process, &LoadHeader::default(), path, bytes)
    }

    pub fn start_process(&self, target: Target) -> Process {
        Process::new(target, self.shared.clone())
    }

    /// Without its bytes, a module still gives its name to its frames.
    pub fn load(
        &mut self,
        process: &mut Process,
        header: &LoadHeader,
        path: &Path,
        bytes: &'static [u8],
    ) -> Rc<Module> {
        let context = process.context();
        let read = || {
            let binary = Binary::new(path, bytes, context.files.clone());
            let runtimes = self.runtimes.iter().filter_map(|runtime| runtime.load(context, &binary)).collect();
            Rc::new(Module::new(context, binary, runtimes, false))
        };
        let key = (path.to_owned(), bytes.as_ptr());
        let unloaded = self.unloaded.remove(&key);
        let module = self.modules.get_or_insert_with(key, || unloaded.unwrap_or_else(read)).clone();
        process.add_region(Region { extent: header.start..header.end, bias: header.bias, module: module.clone() });
        module
    }

    pub fn unload(&mut self, process: &mut Process, start: u64) {
        let key = process.module_at(start).map(|module| (module.binary.path.clone(), module.binary.elf.bytes.as_ptr()));
        if let Some((module, key)) = key.and_then(|key| Some((self.modules.remove(&key)?, key))) {
            self.unloaded.get_or_insert_with(key, || module);
        }
        process.unload(start);
    }

    /// Adds an object file that a JIT compiler has registered, and returns its code. A malformed one has none.
    pub fn load_jit_object(&mut self, process: &mut Process, image: Vec<u8>) -> Vec<Region> {
        let object = self.jit_objects.get_or_insert_with(walk::hash::bytes(0, &image), || {
            let Some(Linked { file, code }) = jit::link(image) else {
                log::debug!("a registered JIT object is malformed");
                return None;
            };
            Some(Object::new(process.context().host.keep(file), code).into())
        });
        object.as_ref().map(|object| process.add_jit_object(object)).unwrap_or_default()
    }

    /// An unknown code is dropped: a program can write anything into its ring.
    pub fn add_agent_note(&mut self, code: u32, details: &[u8]) {
        match self.runtimes.iter().find_map(|runtime| runtime.agent_note(code, details)) {
            Some(note) => self.shared.notes.borrow_mut().push(note),
            None => log::debug!("an agent has sent the unknown note {code}"),
        }
    }

    /// The notes that have come up since the last call.
    pub fn take_notes(&mut self) -> Vec<Note> {
        self.shared.notes.take()
    }
}
