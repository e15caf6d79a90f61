//! Building a profile from the events of one run.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use binary::text::text;
use capture::{Event, Started};
use profile::memory::MemoryChange;
use profile::recording::Writer;
use profile::{Activity, MarkKind, Metric, Profile, Run, state};
use runtimes::{Session, Target};
use rustc_hash::FxHashMap;

use crate::attribution::delegation::{Delegation, MemoryEvent};
use crate::hot_code::HotCode;
use crate::interner::{Interner, Limits, MAX_WEIGHT_NS, Sample, Stack, Track};
use crate::perf_map;
use crate::process::Process;
use crate::process_table::ProcessTable;

#[derive(Default)]
pub struct Options {
    pub naming: runtimes::Options,
    /// Whether generated functions are listed in `/tmp/perf-PID.map`.
    pub perf_map: bool,
    /// Whether workers keep the stacks that they really have, and do not stand under the line that asked.
    pub keeps_workers_apart: bool,
}

/// Each program image has a `key` that the engine chooses. Times are on the clock that stamps events.
pub struct Assembler {
    interner: Interner,
    session: Session,
    processes: FxHashMap<u32, Process>,
    table: ProcessTable,
    delegation: Delegation,
    keeps_workers_apart: bool,
    /// Of the first process. It takes the time that no process accounts for.
    first_lost_track: Option<Rc<Track>>,
    hot_code: HotCode,
    /// The sum of all samples on the CPU.
    cpu_ns: u64,
    period_ns: u64,
    writes_perf_map: bool,
}

impl Assembler {
    pub fn new(run: Run, start_ns: u64, options: Options) -> Self {
        Self {
            period_ns: 1_000_000_000 / u64::from(run.rate.max(1)),
            interner: Interner::new(run, start_ns),
            session: Session::new(options.naming),
            processes: FxHashMap::default(),
            table: ProcessTable::default(),
            delegation: Delegation::default(),
            keeps_workers_apart: options.keeps_workers_apart,
            first_lost_track: None,
            hot_code: HotCode::default(),
            cpu_ns: 0,
            writes_perf_map: options.perf_map,
        }
    }

    /// Its samples may be taken out at any time.
    pub fn profile(&mut self) -> &mut Profile {
        self.collect_notes();
        self.interner.profile()
    }

    pub fn run(&mut self) -> &mut Run {
        self.collect_notes();
        self.interner.run()
    }

    /// Writes what is new, and compacts the tables that have passed their limit.
    pub fn append_to(&mut self, writer: &mut Writer<impl Write>, limits: Limits) -> io::Result<()> {
        self.collect_notes();
        self.interner.append_to(writer, limits)
    }

    /// For a profile that is not written: only the rows of the samples that it still has stay.
    pub fn compact(&mut self, limits: Limits) {
        self.interner.compact(limits);
    }

    pub fn add(&mut self, key: u32, event: Event) {
        match event {
            Event::Started(started) => self.start_process(key, *started),
            Event::Mark { time_ns, kind } => self.add_mark(time_ns, kind),
            Event::Lost { time_ns, weight_ns } => self.add_lost(Some(key), time_ns, weight_ns),
            Event::Ended => self.end_process(key),
            Event::Period { ns } => {
                self.period_ns = ns;
                self.processes.values_mut().for_each(|process| process.set_period(ns));
            }
            event => self.add_to_process(key, event),
        }
    }

    /// Marks a moment for all tracks, after every sample so far.
    pub fn add_mark(&mut self, time_ns: u64, kind: MarkKind) {
        self.release_all();
        self.interner.add_mark(time_ns, None, kind);
    }

    /// Books CPU time that was not sampled, to the given program image or else to the first.
    pub fn add_lost(&mut self, key: Option<u32>, time_ns: u64, weight_ns: u64) {
        let own = key.and_then(|key| self.processes.get(&key)).map(|process| &process.lost_track);
        if let Some(track) = own.or(self.first_lost_track.as_ref()).filter(|_| weight_ns > 0) {
            let sample =
                Sample::new(Metric::Time, weight_ns, time_ns, track.clone(), Stack::with_state(None, state::LOST));
            self.push(Sample { count: 0, activity: Activity::Lost, ..sample });
        }
    }

    /// So much time has passed without an event, and so the samples that were held for later ones need wait no more.
    pub fn pass_time(&mut self, ns: u64) {
        self.delegation.advance_by(ns);
        self.push_delegated();
    }

    /// The kernel does not say which process had it, so it goes to the first.
    pub fn add_peak_resident(&mut self, time_ns: u64, peak_bytes: u64) {
        if let Some(track) = &self.first_lost_track {
            let (process, change) = (track.process.clone(), MemoryChange::Resident { bytes: 0, peak_bytes });
            self.delegation.add_memory(MemoryEvent { time_ns, process, change });
            self.push_delegated();
        }
    }

    /// Adds what is known only at the end. More may follow all the same.
    pub fn finish(&mut self) {
        self.release_all();
        std::mem::take(&mut self.hot_code).store(&mut self.interner, self.cpu_ns);
    }

    fn start_process(&mut self, key: u32, started: Started) {
        let row = self.interner.add_process(&started, self.table.newest(started.parent_pid));
        self.table.start(&row);
        self.delegation.start_process(started.pid, started.parent_pid);
        let (elapsed_ns, run) = (self.interner.elapsed_ns(started.time_ns), self.interner.run());
        let names = self.session.start_process(Target {
            pid: started.pid,
            started: UNIX_EPOCH + Duration::from_nanos(run.started_unix_ns.saturating_add(elapsed_ns)),
            directory: started.directory.unwrap_or_else(|| run.directory.clone().into()),
            processor: started.processor,
            memory: started.memory,
            host: started.host,
        });
        let process = Process::new(row, names, self.period_ns, run.clock);
        self.first_lost_track.get_or_insert_with(|| process.lost_track.clone());
        self.processes.insert(key, process);
    }

    fn end_process(&mut self, key: u32) {
        self.release(key, u64::MAX);
        if let Some(process) = self.processes.remove(&key) {
            self.delegation.end_process(process.row.pid);
            self.table.end(process.row);
        }
    }

    fn add_to_process(&mut self, key: u32, event: Event) {
        let Some(process) = self.processes.get_mut(&key) else {
            return log::debug!("an event of image {key}, which has not started, is dropped");
        };
        let mut now_ns = 0;
        match event {
            Event::Loaded { header, path, bytes } => {
                let module = self.session.load(&mut process.names, &header, &path, bytes.unwrap_or_default());
                process.notice_module(&module);
            }
            Event::Unloaded { start } => self.session.unload(&mut process.names, start),
            Event::JitObject(image) => {
                let regions = self.session.load_jit_object(&mut process.names, image);
                if self.writes_perf_map {
                    perf_map::append(process.row.pid, &regions).unwrap_or_else(|note| self.interner.run().note(note));
                }
            }
            Event::Located(found) => {
                process.names.set_located(found.as_deref().ok());
                found.iter().for_each(|interpreter| process.tasks.set_interpreter(interpreter));
                found.err().into_iter().for_each(|note| self.interner.run().note(note));
            }
            Event::Code(code) => process.names.add_code(&code),
            Event::JitLog(log) => process.names.add_jit_log(log),
            Event::Note(note) => self.interner.run().note(note),
            Event::RuntimeNote { code, details } => self.session.add_agent_note(code, &details),
            Event::ThreadStarted { tid } | Event::ThreadEnded { tid } => {
                process.whereabouts(tid).iter().for_each(|(track, _)| self.delegation.end_thread(track));
                process.reset_thread(tid);
            }
            Event::Titled(title) => self.interner.set_title(&process.row, text(&title)),
            Event::ThreadNamed { tid, name, is_pythons } => {
                let name = process.name_thread(tid, text(&name), is_pythons);
                self.interner.rename(&process.thread(tid).track, name);
            }
            Event::Region { time_ns, tid, name, is_end, coroutine: 0 } => {
                let kind = if is_end { MarkKind::RegionEnd } else { MarkKind::RegionBegin };
                self.interner.add_mark(time_ns, Some(&process.thread(tid).track), kind(text(&name)));
            }
            Event::Region { time_ns, tid, name, is_end, coroutine } => {
                let thread = process.thread(tid).track.clone();
                process.tasks.mark(&thread, coroutine, text(&name), is_end, time_ns);
            }
            Event::Tasks(news) => process.tasks.add_news(*news, &mut process.names),
            Event::Sample(sample) => {
                now_ns = sample.stack.time_ns;
                process.add_sample(&sample, &mut self.hot_code);
                if let Some((track, stack)) = process.whereabouts(sample.stack.tid) {
                    self.delegation.observe(track, now_ns, stack, (sample.user_ns, sample.kernel_ns) == (0, 0));
                }
            }
            Event::Allocating(stack) => process.add_allocating(&stack),
            Event::Memory { time_ns, change } => {
                let change = change.map(|block| process.allocation(block, time_ns));
                self.delegation.add_memory(MemoryEvent { time_ns, process: process.row.clone(), change });
                now_ns = time_ns;
            }
            Event::OffCpu(wait) => {
                now_ns = wait.time_ns;
                process.add_wait(&wait);
            }
            Event::Kernel { tid, time_ns, weight_ns } => process.add_kernel_time(tid, time_ns, weight_ns),
            Event::Unsampled { phase, program, time_ns, weight_ns } => {
                let sample = process.unsampled(phase, &program, time_ns, weight_ns);
                return self.push(sample);
            }
            Event::Started(_)
            | Event::Period { .. }
            | Event::Mark { .. }
            | Event::Lost { .. }
            | Event::Ended
            | Event::Request { .. } => {}
        }
        self.release(key, now_ns);
        self.delegation.advance_to(now_ns);
        self.push_delegated();
    }

    fn release_all(&mut self) {
        for key in self.processes.keys().copied().collect::<Vec<_>>() {
            self.release(key, u64::MAX);
        }
        self.delegation.flush();
        self.push_delegated();
    }

    fn release(&mut self, key: u32, now_ns: u64) {
        if let Some(Process { tasks, .. }) = self.processes.get_mut(&key) {
            if now_ns == u64::MAX {
                tasks.flush();
            }
            tasks.output.hand_to(&mut self.interner);
        }
        while let Some(sample) = self.processes.get_mut(&key).and_then(|process| process.next_attributed(now_ns)) {
            if self.keeps_workers_apart { self.push(sample) } else { self.delegation.add(sample) }
        }
    }

    fn push_delegated(&mut self) {
        while let Some(MemoryEvent { time_ns, process, change }) = self.delegation.take_memory() {
            self.interner.add_memory_event(time_ns, &process, change);
        }
        while let Some(sample) = self.delegation.take() {
            self.push(sample);
        }
    }

    fn push(&mut self, sample: Sample) {
        let value = sample.value.min(MAX_WEIGHT_NS);
        if sample.metric == Metric::Time && sample.activity != Activity::OffCpu {
            self.cpu_ns = self.cpu_ns.saturating_add(value);
        }
        self.interner.add_sample(&Sample { value, ..sample });
    }

    fn collect_notes(&mut self) {
        self.session.take_notes().into_iter().for_each(|note| self.interner.run().note(note));
    }
}
