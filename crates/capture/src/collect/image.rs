//! One program image, however it is sampled: its modules, its interpreter and its generated code.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use profile::memory::MemoryChange;
use protocol::record::LoadHeader;
use runtimes::locate::{Host, LoadedModule, Locator};
use runtimes::raw::{Code, RawStack};
use rustc_hash::{FxHashMap, FxHashSet};
use walk::{Interpreter, elf};

use super::callers::Workers;
use super::jit_objects::JitList;
use super::resident::Resident;
use super::title::Title;
use super::{Account, Context, Event, Started};
use crate::outside::Modules;
use crate::process::procfs::Status;
use crate::{ProcessMemory, TargetFiles, sys};

pub struct Image {
    pub memory: ProcessMemory,
    pub interpreter: Option<Interpreter>,
    pub workers: Workers,
    title: Title,
    /// The keys of the code objects that were read from outside and sent.
    pub described_code: FxHashSet<u64>,
    pub resident: Resident,
    key: u32,
    pub has_agent: bool,
    /// Until it has started, it has our root and our rights.
    files: Arc<TargetFiles>,
    executable_path: PathBuf,
    executable: Option<elf::Image>,
    /// By their start.
    loaded: FxHashMap<u64, LoadHeader>,
    mapped: Modules,
    locator: Option<Box<dyn Locator>>,
    /// The locator has not given its answer yet.
    is_locating: bool,
    jit_lists: Vec<JitList>,
}

impl Image {
    pub fn new(pid: u32, key: u32, has_agent: bool) -> Self {
        Self {
            memory: ProcessMemory { pid },
            interpreter: None,
            workers: Workers::default(),
            title: Title::default(),
            described_code: FxHashSet::default(),
            resident: Resident::default(),
            key,
            has_agent,
            files: Arc::default(),
            executable_path: PathBuf::new(),
            executable: None,
            loaded: FxHashMap::default(),
            mapped: Modules::default(),
            locator: None,
            is_locating: false,
            jit_lists: Vec::new(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.memory.pid
    }

    /// That of its executable's file.
    pub fn name(&self) -> String {
        self.executable_path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn has_started(&self) -> bool {
        !self.executable_path.as_os_str().is_empty()
    }

    pub fn start(&mut self, context: &mut Context, parent_pid: u32, time_ns: u64, path: PathBuf, words: Vec<OsString>) {
        let pid = self.pid();
        self.executable_path.clone_from(&path);
        self.title = Title::new(&words, sys::now_ns());
        self.workers.parent_pid =
            if parent_pid == pid { Status::of(pid).map_or(0, |its| its.number("PPid")) } else { parent_pid };
        self.files = TargetFiles::of(pid, self.has_agent, context.search_folders.clone()).into();
        log::debug!("process {pid} (parent {parent_pid}, agent: {}) runs {path:?}: {words:?}", self.has_agent);
        let started = Started {
            processor: crate::arch::processor(),
            pid,
            parent_pid,
            time_ns,
            executable: path,
            command: words,
            directory: fs::read_link(format!("/proc/{pid}/cwd")).ok(),
            rank: crate::rank::of_process(pid),
            memory: Box::new(self.memory),
            host: self.files.clone(),
        };
        self.emit(context, Event::Started(Box::new(started)));
        self.resident.seen_ns = time_ns;
        self.read_resident(context);
    }

    pub fn read_resident(&mut self, context: &mut Context) {
        if let Some(change) = self.has_started().then(|| self.resident.read(self.memory.pid)).flatten() {
            self.emit(context, Event::Memory { time_ns: self.resident.seen_ns, change });
        }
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
        let file = context.files.find(self.memory, &self.files, &header, path);
        log::debug!("process {} has {:?} at {:#x}..{:#x}", self.memory.pid, file.path, header.start, header.end);
        let image = file.bytes.map(|bytes| elf::Image { bytes, bias: header.bias });
        if is_executable {
            self.executable = image;
        }
        // With two interpreters in one process, the loader binds everything to the first.
        if file.may_be_interpreter && self.locator.is_none() {
            let (LoadHeader { identity, start, .. }, executable_path) = (header, &self.executable_path);
            let module =
                LoadedModule { path: &file.path, identity, start, image, executable_path, executable: self.executable };
            self.locator = context.locators.locate(&module, &(self.files.clone() as Arc<dyn Host>));
            self.is_locating = self.locator.is_some();
            file.may_be_interpreter = self.is_locating || image.is_none();
        }
        if let Some(image) = image.filter(|_| file.may_have_jit_list) {
            let list = runtimes::jit::find_list(image);
            file.may_have_jit_list = list.is_some();
            self.jit_lists.extend(list.map(JitList::new));
        }
        let event = Event::Loaded { header, path: file.path.clone(), bytes: file.bytes };
        self.emit(context, event);
        self.poll_locator(context);
    }

    pub fn follow_title(&mut self, context: &mut Context, now_ns: u64) {
        if let Some(title) = self.title.changed(self.memory.pid, &self.executable_path, now_ns) {
            self.emit(context, Event::Titled(title));
        }
    }

    pub fn has_module_at(&self, address: u64) -> bool {
        self.loaded.values().any(|module| (module.start..module.end).contains(&address))
    }

    pub fn unload(&mut self, context: &mut Context, start: u64) {
        self.loaded.remove(&start);
        self.emit(context, Event::Unloaded { start });
    }

    /// Learns of modules from the kernel. An agent tells of them only with a sample, which a blocked thread never takes.
    pub fn find_modules(&mut self, context: &mut Context) {
        self.poll_locator(context);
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

    /// Waits until its interpreter is known, if it has one.
    pub fn await_interpreter(&mut self, context: &mut Context) {
        self.locator.iter().for_each(|locator| locator.wait());
        self.poll_locator(context);
    }

    pub fn poll_locator(&mut self, context: &mut Context) {
        let Some(found) = self.locator.as_ref().filter(|_| self.is_locating).and_then(|it| it.poll()) else { return };
        log::debug!("the interpreter of process {}: {found:?}", self.pid());
        (self.interpreter, self.is_locating) = (found.as_ref().ok().copied(), false);
        self.emit(context, Event::Located(found.map(Box::new)));
    }

    /// Sends a code object that was read from outside.
    pub fn describe(&mut self, context: &mut Context, code: Code) {
        self.described_code.insert(code.header.key);
        self.emit(context, Event::Code(code));
    }

    /// Sends what an agent would have told about the generated code in a stack that was read from outside.
    pub fn describe_generated(&mut self, context: &mut Context, stack: &RawStack) {
        self.read_jit_objects(context, context.batch.events.len());
        let Some(locator) = self.locator.as_mut().filter(|_| !self.has_agent) else { return };
        let (codes, logs) = locator.read_compiled(&self.memory.snapshot(), stack, &self.described_code);
        codes.into_iter().for_each(|code| self.describe(context, code));
        logs.into_iter().for_each(|log| self.emit(context, Event::JitLog(log)));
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
            context.accounting.record(account, weight_ns);
            self.emit(context, Event::Lost { time_ns: sys::now_ns(), weight_ns });
        }
    }

    /// Closes its account, and tells whether time was missing there.
    pub fn end(&self, context: &mut Context, account: &mut Account) -> bool {
        let missing_ns = context.accounting.close(account);
        self.lose(context, account, missing_ns);
        // Its end is noticed late, and its memory must not add up with that of the process which follows it.
        self.emit(context, Event::Memory { time_ns: self.resident.seen_ns, change: MemoryChange::Exit });
        self.emit(context, Event::Ended);
        missing_ns > 0
    }

    pub fn emit(&self, context: &mut Context, event: Event) {
        self.workers.notice(self.pid(), &event);
        context.batch.bytes += event.bytes();
        context.batch.events.push((self.key, event));
    }
}
