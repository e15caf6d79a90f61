//! One program image: its threads, and their samples on the way to the interner.

use std::collections::VecDeque;
use std::rc::Rc;

use capture::{ClockSample, Phase, SampledBlock};
use profile::{Activity, Clock, Layer, Metric, state};
use protocol::record::{OffCpu, PythonEntry};
use protocol::session::AGENT_NAME;
use runtimes::raw::RawStack;
use runtimes::{Frame, Function, Module};
use rustc_hash::FxHashMap;

use crate::attribution::parallel::{self, Regions};
use crate::attribution::waiting::{self, LastSeen};
use crate::hot_code::HotCode;
use crate::interner::{self, Allocation, Sample, Stack, StackPath, Track};
use crate::tasks::Tasks;
use crate::thread_name::ThreadName;

pub struct Process {
    pub row: Rc<interner::Process>,
    pub names: runtimes::Process,
    /// It stands for no thread, and carries the time that was not sampled.
    pub lost_track: Rc<Track>,
    pub tasks: Tasks,
    threads: FxHashMap<u32, Thread>,
    /// The first name that the kernel had for any of its threads.
    inherited_name: Option<String>,
    period_ns: u64,
    /// Once it has loaded a thread pool.
    regions: Option<Regions>,
    /// Samples whose stack is final.
    attributed: VecDeque<Sample>,
}

pub struct Thread {
    pub track: Rc<Track>,
    name: ThreadName,
    seen: LastSeen,
    path: StackPath,
    /// The stack of its next sampled block.
    allocating: Option<Stack>,
    allocating_entries: Vec<PythonEntry>,
}

impl Process {
    pub fn new(row: Rc<interner::Process>, names: runtimes::Process, period_ns: u64, clock: Clock) -> Self {
        let tasks = Tasks::new(&row, clock == Clock::Async, period_ns);
        let (lost_track, (threads, regions, attributed)) =
            (Track::thread(&row, row.pid, state::LOST), Default::default());
        Self { row, names, lost_track, tasks, threads, inherited_name: None, period_ns, regions, attributed }
    }

    pub fn set_period(&mut self, period_ns: u64) {
        self.period_ns = period_ns;
        self.regions.iter_mut().for_each(|regions| regions.set_period(period_ns));
    }

    pub fn notice_module(&mut self, module: &Module) {
        if parallel::is_runtime(&module.binary.name()) {
            self.regions.get_or_insert_with(|| Regions::new(self.period_ns));
        }
    }

    pub fn thread(&mut self, tid: u32) -> &mut Thread {
        thread(&mut self.threads, &self.row, tid)
    }

    /// Takes note of one of a thread's names, and returns the one to show.
    pub fn name_thread(&mut self, tid: u32, name: String, is_pythons: bool) -> String {
        if !is_pythons {
            self.inherited_name.get_or_insert_with(|| name.clone());
        }
        let names = &mut thread(&mut self.threads, &self.row, tid).name;
        // A forked child still has the frames of the thread that forked it.
        if !is_pythons || tid != self.row.pid {
            names.set(name, is_pythons);
        }
        names.best(self.inherited_name.as_deref().unwrap_or_default()).to_owned()
    }

    /// The track of a thread that is known, and the stack at which it was last seen.
    pub fn whereabouts(&self, tid: u32) -> Option<(Rc<Track>, Stack)> {
        self.threads.get(&tid).and_then(|thread| Some((thread.track.clone(), thread.path.latest()?)))
    }

    /// The thread has ended, or a new one has its id.
    pub fn reset_thread(&mut self, tid: u32) {
        self.threads.remove(&tid);
        self.names.reset_thread(tid);
        self.tasks.end_thread(tid);
        self.regions.iter_mut().for_each(|regions| regions.end_thread(tid));
    }

    pub fn add_sample(&mut self, sample: &ClockSample, hot_code: &mut HotCode) {
        let &ClockSample { stack: ref raw, user_ns, kernel_ns, is_kernel_unplaced, resident_growth, .. } = sample;
        let (named, thread) = (self.names.name(raw), thread(&mut self.threads, &self.row, raw.tid));
        let (Some(mut stack), leaf) = (thread.path.update(named.frames), named.leaf) else { return };
        self.tasks.observe(&thread.track, raw, &self.names, &stack, (user_ns, kernel_ns) == (0, 0));
        match (user_ns, kernel_ns) {
            (0, 0) => thread.seen.blocked = Some(stack.clone()),
            (0, _) if is_kernel_unplaced => {}
            _ => thread.seen.running = Some(stack.clone()),
        }
        if let Some(regions) = &mut self.regions {
            stack = regions.observe(raw.tid, raw.time_ns, stack);
        }
        let sample = Sample::new(Metric::Time, user_ns, raw.time_ns, thread.track.clone(), stack);
        let is_call =
            kernel_ns > 0 && leaf.as_ref().is_some_and(|(module, svma)| module.binary.is_at_system_call(*svma));
        if resident_growth > 0 {
            self.attribute(Sample { metric: Metric::Resident, value: resident_growth, ..sample.clone() });
        }
        if user_ns > 0 {
            leaf.iter().for_each(|(module, svma)| hot_code.add(module, *svma, user_ns));
            self.attribute(Sample { address: leaf.map_or(0, |(_, svma)| svma), ..sample.clone() });
        }
        if kernel_ns > 0 {
            let stack = match is_kernel_unplaced {
                true => Stack::with_state(None, state::KERNEL),
                false => Stack::new(Some(sample.stack), runtimes::Frame::kernel(is_call)),
            };
            self.attribute(Sample { value: kernel_ns, stack, activity: Activity::Kernel, ..sample });
        }
    }

    pub fn add_allocating(&mut self, raw: &RawStack) {
        let is_agents =
            |frame: &Frame| frame.function.module.as_ref().is_some_and(|it| it.name().starts_with(AGENT_NAME));
        let frames: Vec<_> = self.names.name(raw).frames.iter().filter(|frame| !is_agents(frame)).cloned().collect();
        let thread = thread(&mut self.threads, &self.row, raw.tid);
        self.names.entries(raw).clone_into(&mut thread.allocating_entries);
        thread.allocating = thread.path.update(&frames);
    }

    pub fn allocation(&mut self, block: SampledBlock, time_ns: u64) -> Allocation {
        let thread = thread(&mut self.threads, &self.row, block.tid);
        let stack = thread.allocating.take().filter(|_| block.has_stack != 0);
        if stack.is_some() {
            self.tasks.observe_allocation(&thread.track, &thread.allocating_entries, time_ns);
        }
        Allocation {
            block,
            track: thread.track.clone(),
            stack: stack.unwrap_or_else(|| Stack::with_state(None, state::LOST)),
        }
    }

    pub fn add_wait(&mut self, wait: &OffCpu) {
        let is_interpreters_futex = self.names.module_at(wait.futex).is_some_and(Module::has_interpreter);
        let seen = |tid| self.threads.get(&tid).map(|thread| &thread.seen);
        let stack = waiting::stack_of(wait, seen(wait.tid), seen(wait.gil_holder), is_interpreters_futex);
        let sample =
            Sample::new(Metric::Time, wait.weight_ns, wait.time_ns, self.thread(wait.tid).track.clone(), stack);
        self.attribute(Sample { count: wait.looks, activity: Activity::OffCpu, ..sample });
    }

    /// Books kernel time of a thread whose stack at the time is not known.
    pub fn add_kernel_time(&mut self, tid: u32, time_ns: u64, weight_ns: u64) {
        if weight_ns > 0 {
            let (track, stack) = (self.thread(tid).track.clone(), Stack::with_state(None, state::KERNEL));
            let sample = Sample::new(Metric::Time, weight_ns, time_ns, track, stack);
            self.attribute(Sample { count: 0, activity: Activity::Kernel, ..sample });
        }
    }

    /// Time without a stack, which goes to the first thread. Nearly all of it is the kernel's.
    pub fn unsampled(&mut self, phase: Phase, program: &str, time_ns: u64, weight_ns: u64) -> Sample {
        let start = match phase {
            Phase::Fork => state::FORK,
            Phase::Exec => state::EXEC,
            Phase::Exit => state::EXIT,
        };
        let function = Function { layer: Layer::Kernel, ..Function::state(&format!("{start}{program}]")) };
        let (track, stack) = (self.thread(self.row.pid).track.clone(), Stack::new(None, Frame::of(function).into()));
        Sample { count: 0, activity: Activity::Kernel, ..Sample::new(Metric::Time, weight_ns, time_ns, track, stack) }
    }

    /// The next sample whose stack is final by `now_ns`.
    pub fn next_attributed(&mut self, now_ns: u64) -> Option<Sample> {
        self.attributed.pop_front().or_else(|| self.regions.as_mut()?.release(now_ns))
    }

    fn attribute(&mut self, sample: Sample) {
        self.tasks.copy(&sample);
        match &mut self.regions {
            Some(regions) => self.attributed.extend(regions.hold(sample)),
            None => self.attributed.push_back(sample),
        }
    }
}

fn thread<'a>(threads: &'a mut FxHashMap<u32, Thread>, process: &Rc<interner::Process>, tid: u32) -> &'a mut Thread {
    let new = || Thread {
        track: Track::thread(process, tid, ""),
        name: ThreadName::default(),
        seen: LastSeen::default(),
        path: StackPath::default(),
        allocating: None,
        allocating_entries: Vec::new(),
    };
    threads.entry(tid).or_insert_with(new)
}
