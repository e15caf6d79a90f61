//! One program image, however it is sampled: its modules, its interpreter and its generated code.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use walk::record::{LoadHeader, kind};
use walk::{cpython, elf, pypy};
use zerocopy::IntoBytes;

use super::jit_objects::JitList;
use super::{Account, Context, Event, Started};
use crate::outside::Modules;
use crate::{Owner, ProcessMemory, RootFolder, sys};

pub struct Image {
    pub memory: ProcessMemory,
    pub python: Option<cpython::Runtime>,
    pub pypy: Option<pypy::Runtime>,
    /// It has a thread pool whose callers sleep while it works, and so take no samples of their own.
    pub has_sleeping_callers: bool,
    /// The keys of the code objects that were read from outside and sent.
    pub described_code: FxHashSet<u64>,
    pub(crate) code_map: crate::pypy::CodeMap,
    key: u32,
    pub has_agent: bool,
    owner: Option<Owner>,
    executable_path: PathBuf,
    executable: Option<elf::Image>,
    /// By their start.
    loaded: FxHashMap<u64, LoadHeader>,
    mapped: Modules,
    /// With the start of PyPy's library, until it is known.
    calibration: Option<(crate::pypy::Calibration, u64)>,
    jit_lists: Vec<JitList>,
}

impl Image {
    pub fn new(pid: u32, key: u32, has_agent: bool) -> Self {
        Self {
            memory: ProcessMemory { pid },
            python: None,
            pypy: None,
            has_sleeping_callers: false,
            described_code: FxHashSet::default(),
            code_map: Default::default(),
            key,
            has_agent,
            // Only our own user's processes can load the agent.
            owner: if has_agent { None } else { Owner::of(pid) },
            executable_path: PathBuf::new(),
            executable: None,
            loaded: FxHashMap::default(),
            mapped: Modules::default(),
            calibration: None,
            jit_lists: Vec::new(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.memory.pid
    }

    pub fn has_started(&self) -> bool {
        !self.executable_path.as_os_str().is_empty()
    }

    pub fn start(&mut self, context: &mut Context, parent_pid: u32, time_ns: u64, path: PathBuf, words: Vec<OsString>) {
        let pid = self.pid();
        self.executable_path.clone_from(&path);
        let started = Started {
            pid,
            parent_pid,
            time_ns,
            executable: path,
            command: words,
            directory: fs::read_link(format!("/proc/{pid}/cwd")).ok(),
            rank: crate::rank::of_process(pid),
            memory: self.memory,
            owner: self.owner.clone(),
            root: RootFolder::of(pid),
        };
        self.emit(context, Event::Started(Box::new(started)));
    }

    /// `path` is empty for the executable.
    pub fn load(&mut self, context: &mut Context, header: LoadHeader, path: &Path) {
        if self.loaded.get(&header.start).is_some_and(|known| known.identity == header.identity) {
            return;
        }
        self.loaded.retain(|_, known| known.end <= header.start || header.end <= known.start);
        self.loaded.insert(header.start, header);

        let is_executable = path.as_os_str().is_empty();
        let path = if is_executable { &self.executable_path } else { path };
        let disguise = self.owner.as_ref().map(Owner::disguise);
        let file = context.files.find(self.memory, &header, path);
        drop(disguise);
        let image = file.bytes.map(|bytes| elf::Image { bytes, bias: header.bias });
        if is_executable {
            self.executable = image;
        }
        if let Some(image) = image.filter(|_| file.may_be_interpreter) {
            let runtime = (context.inspectors.find_runtime)(image, self.executable);
            file.may_be_interpreter = runtime.is_some();
            // With two interpreters in one process, the loader binds everything to the first.
            self.python = self.python.or(runtime);
        }
        if let Some(image) = image.filter(|_| file.may_have_jit_list) {
            let list = (context.inspectors.find_jit_list)(image);
            file.may_have_jit_list = list.is_some();
            self.jit_lists.extend(list.map(JitList::new));
        }
        self.has_sleeping_callers |= path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"workqueue."));
        let event = Event::Loaded { header, path: file.path.clone(), bytes: file.bytes };
        if crate::pypy::is_library(&file.path) {
            let launchers = || {
                // A process in a container must not get us to run some user's file outside it.
                let is_confined = !self.has_agent && RootFolder::of(self.memory.pid).is_some();
                let is_trusted = |file: fs::Metadata| !is_confined || [0, sys::user_id()].contains(&file.uid());
                let mut launchers = crate::pypy::launchers(&file.path, &self.executable_path);
                launchers.retain(|path| path.metadata().is_ok_and(is_trusted));
                launchers
            };
            let calibration = context.pypy.get(header.identity, launchers, self.owner.clone());
            self.calibration = Some((calibration, header.start));
        }
        self.emit(context, event);
        self.take_calibration(context);
    }

    pub fn unload(&mut self, context: &mut Context, start: u64) {
        self.loaded.remove(&start);
        self.send(context, kind::UNLOAD, start.as_bytes().to_vec());
    }

    /// Learns of modules from the kernel. An agent tells of them only with a sample, which a blocked thread never takes.
    pub fn find_modules(&mut self, context: &mut Context) {
        self.take_calibration(context);
        let Some(mut found) = self.mapped.changed(self.memory, &self.loaded) else { return };
        if !self.has_agent {
            let is_gone = |start: &u64| found.iter().all(|(header, _)| header.start != *start);
            let gone: Vec<_> = self.loaded.keys().copied().filter(is_gone).collect();
            gone.into_iter().for_each(|start| self.unload(context, start));
        }
        // The executable may hold variables of the interpreter's library, and so comes first.
        found.iter_mut().filter(|(_, path)| *path == self.executable_path).for_each(|(_, path)| path.clear());
        found.sort_by_key(|(_, path)| !path.as_os_str().is_empty());
        found.into_iter().for_each(|(header, path)| self.load(context, header, &path));
    }

    pub fn end_of_mapping(&mut self, address: u64) -> Option<u64> {
        self.mapped.end_of_mapping(self.memory, address)
    }

    /// Waits until the layout of its PyPy is known, if it has one.
    pub fn await_calibration(&mut self, context: &mut Context) {
        self.calibration.iter().for_each(|(calibration, _)| _ = calibration.wait());
        self.take_calibration(context);
    }

    pub fn take_calibration(&mut self, context: &mut Context) {
        let Some((calibration, start)) = &self.calibration else { return };
        let Some(result) = calibration.get().cloned() else { return };
        self.pypy = result.as_ref().ok().map(|&layout| pypy::Runtime { layout, start: *start });
        self.calibration = None;
        self.emit(context, Event::PyPy(result.map(Box::new)));
    }

    /// Code is registered before it runs, so what is there now goes to `position` in the batch, ahead of its samples.
    pub fn read_jit_objects(&mut self, context: &mut Context, position: usize) {
        let images: Vec<_> = self.jit_lists.iter_mut().flat_map(|list| list.new_objects(self.memory)).collect();
        context.batch.bytes += images.iter().map(Vec::len).sum::<usize>();
        let events = images.into_iter().map(|image| (self.key, Event::JitObject(image)));
        context.batch.events.splice(position..position, events);
    }

    /// Books CPU time for which there is no sample.
    pub fn lose(&self, context: &mut Context, account: &mut Account, weight_ns: u64) {
        if weight_ns > 0 {
            context.ledger.record(account, weight_ns);
            self.emit(context, Event::Lost { time_ns: sys::now_ns(), weight_ns });
        }
    }

    /// Closes its account, and tells whether time was missing there.
    pub fn end(&self, context: &mut Context, account: &mut Account) -> bool {
        let missing_ns = context.ledger.unexplained_in(account);
        self.lose(context, account, missing_ns);
        self.emit(context, Event::Ended);
        missing_ns > 0
    }

    pub fn send(&self, context: &mut Context, kind: u32, bytes: Vec<u8>) {
        context.batch.bytes += bytes.len();
        self.emit(context, Event::Record { kind, bytes });
    }

    pub fn emit(&self, context: &mut Context, event: Event) {
        context.batch.events.push((self.key, event));
    }
}
