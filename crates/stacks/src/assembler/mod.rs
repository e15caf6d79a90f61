//! Building a profile from what the agents of one run have sent.

mod forgetting;
mod lineage;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use profile::{Activity, Mark, MarkKind, ProcessId, Profile, Run, Sample, StackId, ThreadId, state};
use rustc_hash::FxHashMap;
use walk::Memory;
use walk::record::{LoadHeader, MarkHeader, OffCpu, RawSample, Record, SampleHeader};

use crate::address_space::{AddressSpace, Region};
use crate::binary::Binary;
use crate::catalog::{Catalog, Options, RUN};
use crate::hot_code::HotCode;
use crate::jit::{self, Listings, MapEntry};
use crate::native::NativeModule;
use crate::process::{Process, Scratch};
use crate::sources::{self, Root, path_text};
use crate::waiting;
pub use forgetting::Limits;
use lineage::Lineage;

/// No sample weighs more than a day. A program can write anything into its ring.
const MAX_WEIGHT_NS: u64 = 86_400_000_000_000;

pub struct NewProcess {
    pub pid: u32,
    /// Its own pid, if it replaces another image by `exec`.
    pub parent_pid: u32,
    pub time_ns: u64,
    pub executable: PathBuf,
    pub command: Vec<OsString>,
    pub directory: Option<PathBuf>,
    pub memory: Box<dyn Memory>,
}

/// Each program image has a `key` that the caller chooses. Times are on the clock that stamps samples.
pub struct Assembler {
    catalog: Catalog,
    start_ns: u64,
    /// On the CPU.
    total_ns: u64,
    processes: FxHashMap<u32, Process>,
    lineage: Lineage,
    /// The thread of each process that carries its lost time.
    lost_threads: FxHashMap<ProcessId, ThreadId>,
    modules: FxHashMap<(PathBuf, *const u8), Rc<NativeModule>>,
    jit_objects: jit::Objects,
    map_entries: Vec<MapEntry>,
    hot_code: HotCode,
    scratch: Scratch,
    pypy_logs: crate::pypy::Logs,
    /// The sizes that the tables had when they last started afresh.
    carried: Limits,
}

impl Assembler {
    pub fn new(run: Run, start_ns: u64, options: Options) -> Self {
        let mut catalog = Catalog::new(options);
        catalog.builder.profile.runs.push(run);
        let (processes, lineage, lost_threads, modules, jit_objects, map_entries, hot_code, scratch) =
            Default::default();
        Self {
            catalog,
            start_ns,
            total_ns: 0,
            processes,
            lineage,
            lost_threads,
            modules,
            jit_objects,
            map_entries,
            hot_code,
            scratch,
            pypy_logs: Default::default(),
            carried: Limits::ZERO,
        }
    }

    /// Its samples may be taken out at any time.
    pub fn profile(&mut self) -> &mut Profile {
        &mut self.catalog.builder.profile
    }

    pub fn run(&mut self) -> &mut Run {
        &mut self.profile().runs[RUN]
    }

    pub fn start_process(&mut self, key: u32, new: NewProcess) {
        let row = profile::Process {
            run: RUN,
            pid: new.pid,
            parent: self.lineage.newest(new.parent_pid),
            executable: path_text(&new.executable),
            command: new.command.iter().map(|word| path_text(Path::new(word))).collect(),
            rank: None,
            started_ns: new.time_ns.saturating_sub(self.start_ns),
        };
        let started = UNIX_EPOCH + Duration::from_nanos(self.run().started_unix_ns.saturating_add(row.started_ns));
        let id = self.profile().processes.push(row);
        self.lineage.start(new.pid, id);
        let directory = new.directory.unwrap_or_else(|| self.run().directory.clone().into());
        self.processes.insert(
            key,
            Process::new(id, new.pid, directory, AddressSpace::new(new.memory), Listings::new(new.pid, started)),
        );
    }

    pub fn set_rank(&mut self, key: u32, rank: Option<u32>) {
        if let Some(process) = self.processes.get(&key) {
            self.catalog.builder.profile.processes[process.id].rank = rank;
        }
    }

    /// Tells where the sources of a process are that sees other files than we do.
    pub fn set_root(&mut self, key: u32, root: Option<Root>) {
        if let Some(process) = self.processes.get_mut(&key) {
            process.root = root;
        }
    }

    /// Marks a moment for all threads, after every sample so far.
    pub fn add_mark(&mut self, time_ns: u64, kind: MarkKind) {
        self.release_all();
        let time_ns = time_ns.saturating_sub(self.start_ns);
        self.profile().marks.push(Mark { run: RUN, time_ns, thread: None, kind });
    }

    pub fn end_process(&mut self, key: u32) {
        self.release_held(key, u64::MAX);
        if let Some(Process { id, pid, .. }) = self.processes.remove(&key) {
            self.lineage.end(pid, id);
            if self.lineage.first() != Some(id) {
                self.lost_threads.remove(&id);
            }
        }
    }

    pub fn load_module(&mut self, key: u32, header: &LoadHeader, path: &Path, bytes: Option<&'static [u8]>) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let (bytes, map_file) = (bytes.unwrap_or_default(), self.catalog.options.map_file);
        let read = || Rc::new(NativeModule::new(Binary::new(path, bytes, map_file)));
        let module = self.modules.entry((path.to_owned(), bytes.as_ptr())).or_insert_with(read).clone();
        process.load(
            &mut self.catalog,
            Region { extent: header.start..header.end, bias: header.bias, module, naming: None },
        );
    }

    /// Adds an object file that a JIT compiler has registered.
    pub fn add_jit_object(&mut self, key: u32, image: Vec<u8>) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        for region in self.jit_objects.regions(&self.catalog, image, process.numba.is_some()) {
            if self.catalog.options.list_generated {
                self.map_entries.extend(jit::map_entries(process.pid, region));
            }
            process.space.add(region.clone());
        }
    }

    /// The generated functions that have appeared since the last call.
    pub fn take_map_entries(&mut self) -> Vec<MapEntry> {
        std::mem::take(&mut self.map_entries)
    }

    /// Tells how the process's PyPy lays out its objects, or why that is not known.
    pub fn calibrate_pypy(&mut self, key: u32, layout: Result<walk::pypy::Layout, String>) {
        if let Some(process) = self.processes.get_mut(&key) {
            process.pypy.calibrate(&mut self.catalog, layout);
        }
    }

    pub fn add_record(&mut self, key: u32, record: &Record) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        self.catalog.sources.root.clone_from(&process.root);
        match *record {
            Record::ThreadStart { tid } | Record::ThreadEnd { tid } => {
                process.threads.remove(&tid);
                process.regions.iter_mut().for_each(|regions| regions.end_thread(tid));
            }
            Record::Note(sentence) => self.catalog.note(sources::text(sentence)),
            Record::ThreadName { tid, name } => {
                let thread = process.threads.entry(tid).or_default();
                thread.name = sources::text(name);
                if let Some(id) = thread.id {
                    self.catalog.builder.profile.threads[id].name.clone_from(&thread.name);
                }
            }
            Record::Unload { start } => process.space.remove(start),
            Record::Code(ref code) => process.add_code(&mut self.catalog, code),
            Record::PyPyLog { ref header, bytes } => {
                process.pypy.add_log(&mut self.catalog, &mut self.pypy_logs, header, bytes)
            }
            Record::Sample(ref sample) => self.add_sample(key, sample),
            Record::OffCpu(ref wait) => self.add_wait(key, wait),
            Record::Mark { header, name } => self.add_region_mark(key, header, sources::text(name)),
            Record::Process { .. } | Record::Load { .. } | Record::ThreadPlace(_) => {}
        }
    }

    /// Books CPU time that was not sampled, to the given program image or else to the first.
    pub fn add_lost(&mut self, key: Option<u32>, time_ns: u64, weight_ns: u64) {
        let process = key.and_then(|key| self.processes.get(&key)).map(|process| process.id);
        let Some(process) = process.or(self.lineage.first()).filter(|_| weight_ns > 0) else { return };
        let profile = &mut self.catalog.builder.profile;
        let row = profile::Thread { process, tid: profile.processes[process].pid, name: state::LOST.to_owned() };
        let thread = *self.lost_threads.entry(process).or_insert_with(|| profile.threads.push(row));
        let stack = self.with_state(None, state::LOST);
        self.push(Sample { time_ns, weight_ns, address: 0, thread, stack, count: 0, activity: Activity::Lost });
    }

    /// Books kernel time of a thread, whose stack at the time is not known.
    pub fn add_kernel_time(&mut self, key: u32, tid: u32, time_ns: u64, weight_ns: u64) {
        let Some(process) = self.processes.get_mut(&key).filter(|_| weight_ns > 0) else { return };
        let (thread, stack) = (thread_id(&mut self.catalog, process, tid), self.with_state(None, state::KERNEL));
        let sample = Sample { time_ns, weight_ns, address: 0, thread, stack, count: 0, activity: Activity::Kernel };
        self.push_or_hold(key, tid, sample);
    }

    /// Adds what is known only at the end. More may follow all the same.
    pub fn finish(&mut self) {
        self.release_all();
        std::mem::take(&mut self.hot_code).store(&mut self.catalog, self.total_ns);
    }

    fn add_sample(&mut self, key: u32, raw: &RawSample) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let SampleHeader { time_ns, user_ns, kernel_ns, tid, flags, .. } = raw.header;
        let resolved = process.resolve(&mut self.catalog, &mut self.scratch, raw);
        let (Some(mut stack), Some(state)) = (resolved.stack, process.threads.get_mut(&tid)) else { return };
        match (user_ns, kernel_ns) {
            (0, 0) => state.seen.blocked = Some(stack),
            (0, _) if flags & SampleHeader::KERNEL_UNPLACED != 0 => {}
            _ => state.seen.running = Some(stack),
        }
        if let Some(regions) = &mut process.regions {
            stack = regions.observe(&mut self.catalog.builder, tid, time_ns, stack);
        }
        if user_ns == 0 && kernel_ns == 0 {
            return;
        }
        let thread = thread_id(&mut self.catalog, process, tid);
        let sample =
            Sample { time_ns, weight_ns: user_ns, address: 0, thread, stack, count: 1, activity: Activity::User };
        if user_ns > 0 {
            resolved.leaf.iter().for_each(|(region, address)| self.hot_code.add(region, *address, user_ns));
            self.push_or_hold(key, tid, Sample { address: resolved.leaf.map_or(0, |(_, address)| address), ..sample });
        }
        if kernel_ns > 0 {
            let stack =
                self.with_state(Some(stack).filter(|_| flags & SampleHeader::KERNEL_UNPLACED == 0), state::KERNEL);
            self.push_or_hold(key, tid, Sample { weight_ns: kernel_ns, stack, activity: Activity::Kernel, ..sample });
        }
        self.release_held(key, time_ns);
    }

    fn add_wait(&mut self, key: u32, wait: &OffCpu) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let &OffCpu { time_ns, weight_ns, tid, looks: count, .. } = wait;
        let stack = waiting::stack_of(&mut self.catalog.builder, process, wait);
        let thread = thread_id(&mut self.catalog, process, tid);
        self.push_or_hold(
            key,
            tid,
            Sample { time_ns, weight_ns, address: 0, thread, stack, count, activity: Activity::OffCpu },
        );
        self.release_held(key, time_ns);
    }

    fn add_region_mark(&mut self, key: u32, header: MarkHeader, name: String) {
        let Some(process) = self.processes.get_mut(&key) else { return };
        let thread = Some(thread_id(&mut self.catalog, process, header.tid));
        let kind = if header.is_end == 0 { MarkKind::RegionBegin(name) } else { MarkKind::RegionEnd(name) };
        let time_ns = header.time_ns.saturating_sub(self.start_ns);
        self.profile().marks.push(Mark { run: RUN, time_ns, thread, kind });
    }

    fn release_all(&mut self) {
        for key in self.processes.keys().copied().collect::<Vec<_>>() {
            self.release_held(key, u64::MAX);
        }
    }

    fn push_or_hold(&mut self, key: u32, tid: u32, sample: Sample) {
        let regions = self.processes.get_mut(&key).and_then(|process| process.regions.as_mut());
        if let Some(sample) = regions.map_or(Some(sample), |regions| regions.hold(&self.catalog.builder, tid, sample)) {
            self.push(sample);
        }
    }

    fn release_held(&mut self, key: u32, now_ns: u64) {
        while let Some(regions) = self.processes.get_mut(&key).and_then(|process| process.regions.as_mut())
            && let Some(sample) = regions.release(&mut self.catalog.builder, now_ns)
        {
            self.push(sample);
        }
    }

    fn with_state(&mut self, stack: Option<StackId>, name: &str) -> StackId {
        let frame = self.catalog.builder.state(name);
        self.catalog.builder.stack(stack, frame)
    }

    fn push(&mut self, sample: Sample) {
        let (time_ns, weight_ns) = (sample.time_ns.saturating_sub(self.start_ns), sample.weight_ns.min(MAX_WEIGHT_NS));
        if sample.activity != Activity::OffCpu {
            self.total_ns = self.total_ns.saturating_add(weight_ns);
        }
        self.profile().samples.push(Sample { time_ns: time_ns.min(i64::MAX as u64), weight_ns, ..sample });
    }
}

fn thread_id(catalog: &mut Catalog, process: &mut Process, tid: u32) -> ThreadId {
    let thread = process.threads.entry(tid).or_default();
    let row = || profile::Thread { process: process.id, tid, name: thread.name.clone() };
    let id = thread.id.unwrap_or_else(|| catalog.builder.profile.threads.push(row()));
    *thread.id.insert(id)
}
