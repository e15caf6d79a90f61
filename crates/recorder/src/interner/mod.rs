//! Where values become rows of the profile. Nothing outside this module holds an id, so nothing else takes part in
//! compaction.

mod compaction;
mod stack;

use std::cell::{Ref, RefCell};
use std::rc::Rc;

use profile::memory::{self, MemoryChange, MemoryEvent};
use profile::{
    Activity, Builder, CodeLine, FileId, FrameId, FunctionId, MachineCode, Mark, MarkKind, Metric, ModuleId, ProcessId,
    Profile, Run, RunId, StackId, TrackId, TrackKind,
};
use runtimes::{Frame, Function, Module, RcMap, SourceFile};
use rustc_hash::FxHashMap;

pub use compaction::Limits;
pub use stack::{Stack, StackPath};

/// A recording has one run.
const RUN: RunId = RunId(0);
/// A program can write anything into its ring, and sums must not overflow.
const MAX_BLOCK_BYTES: u64 = 1 << 42;
/// No sample weighs more than a day.
pub const MAX_WEIGHT_NS: u64 = 86_400_000_000_000;
const MAX_REPEATS: u32 = 1 << 12;

/// A program image that has a row.
pub struct Process {
    pub pid: u32,
}

/// It gets a row with its first sample, so that tracks which never have one cost the recording nothing.
pub struct Track {
    pub process: Rc<Process>,
    pub tid: u32,
    pub kind: TrackKind,
    name: RefCell<String>,
}

impl Track {
    pub fn thread(process: &Rc<Process>, tid: u32, name: &str) -> Rc<Self> {
        Rc::new(Self { process: process.clone(), tid, kind: TrackKind::Thread, name: name.to_owned().into() })
    }

    pub fn name(&self) -> Ref<'_, String> {
        self.name.borrow()
    }

    /// `tid` is that of the thread of its event loop.
    pub fn task(process: &Rc<Process>, tid: u32, name: &str) -> Rc<Self> {
        Rc::new(Self { process: process.clone(), tid, kind: TrackKind::Task, name: name.to_owned().into() })
    }
}

/// See [`profile::Sample`]. Its time is on the clock that stamps events.
#[derive(Clone)]
pub struct Sample {
    pub metric: Metric,
    pub value: u64,
    pub time_ns: u64,
    pub track: Rc<Track>,
    pub stack: Stack,
    pub address: u64,
    pub count: u32,
    pub activity: Activity,
}

impl Sample {
    /// One sample of user code, with no instruction.
    pub fn new(metric: Metric, value: u64, time_ns: u64, track: Rc<Track>, stack: Stack) -> Self {
        Self { metric, value, time_ns, track, stack, address: 0, count: 1, activity: Activity::User }
    }
}

/// A sampled block, with who asked for it.
pub struct Allocation {
    pub block: capture::SampledBlock,
    pub track: Rc<Track>,
    pub stack: Stack,
}

pub struct Interner {
    builder: Builder,
    /// The time from which the profile counts.
    start_ns: u64,
    processes: RcMap<Process, ProcessId>,
    tracks: RcMap<Track, TrackId>,
    files: RcMap<SourceFile, FileId>,
    /// By [`SourceFile::key`], since a file may be read more than once.
    file_versions: FxHashMap<u64, FileId>,
    functions: RcMap<Function, FunctionId>,
    frames: RcMap<Frame, FrameId>,
    /// How often the table of stacks has been compacted.
    stack_generation: u32,
    /// The sizes that the tables had just after their last compaction.
    compacted: Limits,
    /// How many functions there were when the living ones were last counted.
    checked_functions: usize,
}

impl Interner {
    pub fn new(run: Run, start_ns: u64) -> Self {
        let mut builder = Builder::default();
        builder.profile.runs.push(run);
        Self {
            builder,
            start_ns,
            processes: RcMap::default(),
            tracks: RcMap::default(),
            files: RcMap::default(),
            file_versions: FxHashMap::default(),
            functions: RcMap::default(),
            frames: RcMap::default(),
            stack_generation: 0,
            compacted: Limits::ZERO,
            checked_functions: 0,
        }
    }

    /// Its samples may be taken out at any time.
    pub fn profile(&mut self) -> &mut Profile {
        &mut self.builder.profile
    }

    pub fn run(&mut self) -> &mut Run {
        &mut self.profile().runs[RUN]
    }

    /// A time of an event, as the profile counts it.
    pub fn elapsed_ns(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.start_ns).min(i64::MAX as u64)
    }

    pub fn add_process(&mut self, started: &capture::Started, parent: Option<&Rc<Process>>) -> Rc<Process> {
        let row = profile::Process {
            run: RUN,
            pid: started.pid,
            parent: parent.and_then(|parent| self.processes.get(parent)),
            executable: binary::text::path_text(&started.executable),
            command: started.command.iter().map(|word| binary::text::path_text(word.as_ref())).collect(),
            title: None,
            rank: started.rank,
            started_ns: self.elapsed_ns(started.time_ns),
        };
        let process = Rc::new(Process { pid: started.pid });
        self.processes.insert(&process, self.builder.profile.processes.push(row));
        process
    }

    pub fn rename(&mut self, track: &Rc<Track>, name: String) {
        if let Some(id) = self.tracks.get(track) {
            self.profile().tracks[id].name.clone_from(&name);
        }
        track.name.replace(name);
    }

    pub fn set_title(&mut self, process: &Rc<Process>, title: String) {
        if let Some(id) = self.processes.get(process) {
            self.profile().processes[id].title = Some(title);
        }
    }

    pub fn add_sample(&mut self, sample: &Sample) {
        let &Sample { metric, value, time_ns, address, count, activity, .. } = sample;
        let (time_ns, track, stack) = (self.elapsed_ns(time_ns), self.track(&sample.track), self.stack(&sample.stack));
        let row =
            profile::Sample { address, count, activity, ..profile::Sample::new(metric, value, time_ns, track, stack) };
        self.profile().samples.push(row);
    }

    pub fn add_memory_event(&mut self, time_ns: u64, process: &Rc<Process>, change: MemoryChange<Allocation>) {
        let interval = self.run().options.allocation_interval.unwrap_or(1);
        let change = change.map(|Allocation { block, track, stack }| {
            let (size, repeats) = (block.size.min(MAX_BLOCK_BYTES), block.repeats.min(MAX_REPEATS));
            let (track, stack, weight) =
                (self.track(&track), self.stack(&stack), memory::Allocation::weight_of(size, interval));
            memory::Allocation { block: block.id.into(), track, stack, size, weight, reused: block.reused, repeats }
        });
        let (time_ns, process) = (self.elapsed_ns(time_ns), self.process(process));
        self.profile().memory_events.push(MemoryEvent { time_ns, process, change });
    }

    /// Without a track, it concerns them all.
    pub fn add_mark(&mut self, time_ns: u64, track: Option<&Rc<Track>>, kind: MarkKind) {
        let mark =
            Mark { run: RUN, time_ns: self.elapsed_ns(time_ns), track: track.map(|track| self.track(track)), kind };
        self.profile().marks.push(mark);
    }

    /// The instructions of the function that starts at `svma`.
    pub fn add_machine_code(&mut self, module: &Module, svma: u64, bytes: &[u8]) {
        let rows = module.line_rows(svma..svma + bytes.len() as u64).into_iter();
        let lines = rows.map(|(address, file, line)| CodeLine {
            offset: address.saturating_sub(svma) as u32,
            file: file.map(|file| self.file(&file)),
            line,
        });
        let (lines, function) = (lines.collect(), self.function(&module.frames(svma)[0].function));
        let code = MachineCode {
            function,
            module: self.module(module.description()),
            address: svma,
            bytes: bytes.into(),
            lines,
        };
        self.profile().machine_code.push(code);
    }

    fn process(&self, process: &Rc<Process>) -> ProcessId {
        self.processes.get(process).expect("only `add_process` makes a process")
    }

    fn track(&mut self, track: &Rc<Track>) -> TrackId {
        let process = self.process(&track.process);
        self.tracks.get_or_insert_with(track, || {
            let row = profile::Track { process, tid: track.tid, name: track.name.borrow().clone(), kind: track.kind };
            self.builder.profile.tracks.push(row)
        })
    }

    fn stack(&mut self, stack: &Stack) -> StackId {
        let generation = self.stack_generation;
        let new: Vec<_> = stack.ancestors().take_while(|stack| stack.row(generation).is_none()).collect();
        let mut parent = stack.ancestors().nth(new.len()).and_then(|known| known.row(generation));
        for stack in new.into_iter().rev() {
            let frame = self.frame(stack.frame());
            // A new path's stacks get consecutive ids, and looking at the next row is far quicker than hashing.
            let next = parent.map(|parent| StackId(parent.0 + 1));
            let next =
                next.filter(|&next| self.builder.profile.stacks.get(next) == Some(&profile::Stack { parent, frame }));
            let id = next.unwrap_or_else(|| self.builder.stack(parent, frame));
            stack.set_row(id, generation);
            parent = Some(id);
        }
        parent.expect("a stack has a frame")
    }

    fn frame(&mut self, frame: &Rc<Frame>) -> FrameId {
        self.frames.get(frame).unwrap_or_else(|| {
            let (function, file) = (self.function(&frame.function), frame.file.as_ref().map(|file| self.file(file)));
            let id = self.builder.frame(profile::Frame { function, file, line: frame.line, flags: frame.flags });
            self.frames.insert(frame, id)
        })
    }

    fn function(&mut self, function: &Rc<Function>) -> FunctionId {
        self.functions.get(function).unwrap_or_else(|| {
            let Function { name, full_name, layer, module, file, line, flags } = Function::clone(function);
            let (module, file) = (module.map(|module| self.module(&module)), file.map(|file| self.file(&file)));
            let id = self.builder.function(profile::Function { name, full_name, layer, module, file, line, flags });
            self.functions.insert(function, id)
        })
    }

    fn module(&mut self, module: &profile::Module) -> ModuleId {
        self.builder.module(module.clone())
    }

    fn file(&mut self, file: &Rc<SourceFile>) -> FileId {
        self.files.get_or_insert_with(file, || {
            let row = profile::SourceFile { path: file.path.clone(), source: file.take_text() };
            *self.file_versions.entry(file.key).or_insert_with(|| self.builder.new_file(row))
        })
    }
}
