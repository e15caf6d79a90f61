//! A recording in progress: the collector's events go through the assembler into a profile.

use std::collections::HashMap;
use std::ffi::OsString;
use std::rc::Rc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use capture::control::Request;
use capture::machine::{self, Interference};
use capture::{Collector, Event, Inspectors, Outcome, Owner, Settings, Started, Subject, now_ns};
use profile::{Ending, Engine, Exit, MarkKind, Run};
use stacks::source_paths::SourcePaths;
use stacks::{Assembler, Limits, NewProcess, Options, Root};
use walk::record::Record;

use crate::recorder::sampling::Method;

/// Reading binaries can touch some megabytes of them in this time.
const TRIM_EVERY_NS: u64 = 2_000_000;

/// What is known just before sampling starts.
pub struct Plan {
    pub keep_source: bool,
    pub source_paths: SourcePaths,
    pub perf_map: bool,
    pub run: Run,
    settings: Settings,
    start_ns: u64,
}

impl Plan {
    pub fn new(command: &[OsString], Method { engine, settings, notes }: Method) -> Self {
        let run = Run {
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            host: machine::host_name(),
            rank: capture::rank::own(),
            started_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64),
            engine,
            clock: settings.clock,
            rate: settings.rate,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            notes,
            ..Run::default()
        };
        let source_paths = SourcePaths::default();
        Self { keep_source: true, source_paths, perf_map: false, run, settings, start_ns: now_ns() }
    }
}

pub struct Pipeline {
    pub assembler: Assembler,
    pub collector: Collector,
    /// By the key of their process.
    owners: HashMap<u32, Owner>,
    interference: Interference,
    start_ns: u64,
    trimmed_ns: u64,
}

impl Pipeline {
    pub fn start(plan: Plan, subject: Subject) -> Result<Self> {
        let inspectors =
            Inspectors { find_runtime: stacks::cpython::find_runtime, find_jit_list: stacks::jit::find_list };
        let collector = Collector::start(subject, plan.settings, inspectors)?;
        let options = Options {
            keep_source: plan.keep_source,
            source_paths: plan.source_paths,
            map_file: capture::map_file,
            list_generated: plan.perf_map,
        };
        let mut assembler = Assembler::new(Run { machine: machine::describe(), ..plan.run }, plan.start_ns, options);
        if plan.settings.schedule.begins_paused() {
            assembler.add_mark(plan.start_ns, MarkKind::Stop);
        }
        Ok(Self {
            assembler,
            collector,
            owners: HashMap::new(),
            interference: Interference::now(),
            start_ns: plan.start_ns,
            trimmed_ns: 0,
        })
    }

    /// As [`Self::receive`], for a live view, which writes nothing: only the rows of the samples that it keeps stay.
    pub fn advance(&mut self, timeout: Duration) -> Option<Vec<(Request, bool)>> {
        self.assembler.forget(Limits::USUAL);
        self.receive(timeout)
    }

    /// Takes in what comes within `timeout`. Returns the requests that await an answer, each with whether sampling is
    /// paused; or nothing once the recording has ended.
    pub(super) fn receive(&mut self, timeout: Duration) -> Option<Vec<(Request, bool)>> {
        let events = self.collector.receive(timeout)?;
        let mut requests = Vec::new();
        for (key, event) in events {
            requests.extend(self.feed(key, event));
            if now_ns() - self.trimmed_ns >= TRIM_EVERY_NS {
                capture::trim_mapped_files();
                self.trimmed_ns = now_ns();
            }
        }
        Some(requests)
    }

    pub fn elapsed_ns(&self) -> u64 {
        now_ns() - self.start_ns
    }

    /// How the recording would end now.
    pub fn ending(&self) -> Ending {
        ending(self.elapsed_ns(), None, self.interference)
    }

    /// Stops sampling, and returns when a program of ours has ended.
    pub fn finish(self) -> Assembler {
        let Self { mut assembler, collector, interference, start_ns, .. } = self;
        let outcome = collector.finish();
        assembler.add_lost(None, outcome.ended_ns, outcome.unexplained_ns);
        let run = assembler.run();
        run.ending = Some(ending(outcome.ended_ns.saturating_sub(start_ns), outcome.exit, interference));
        run.notes.extend(notes(&outcome, run.engine));
        assembler.finish();
        assembler
    }

    fn feed(&mut self, key: u32, event: Event) -> Option<(Request, bool)> {
        let _disguise = self.owners.get(&key).map(Owner::disguise);
        let assembler = &mut self.assembler;
        match event {
            Event::Started(started) => {
                let Started { pid, parent_pid, time_ns, executable, command, directory, memory, .. } = *started;
                let memory = Box::new(memory);
                let new = NewProcess { pid, parent_pid, time_ns, executable, command, directory, memory };
                assembler.start_process(key, new);
                assembler.set_rank(key, started.rank);
                assembler.set_root(key, started.root.map(|root| Rc::new(move |path: &_| root.find(path)) as Root));
                self.owners.extend(started.owner.map(|owner| (key, owner)));
            }
            Event::Loaded { header, path, bytes } => assembler.load_module(key, &header, &path, bytes),
            Event::JitObject(image) => assembler.add_jit_object(key, image),
            Event::Record { kind, bytes } => {
                Record::parse(kind, &bytes).iter().for_each(|r| assembler.add_record(key, r))
            }
            Event::Kernel { tid, time_ns, weight_ns } => assembler.add_kernel_time(key, tid, time_ns, weight_ns),
            Event::Lost { time_ns, weight_ns } => assembler.add_lost(Some(key), time_ns, weight_ns),
            Event::PyPy(layout) => assembler.calibrate_pypy(key, layout.map(|layout| *layout)),
            Event::Ended => {
                assembler.end_process(key);
                self.owners.remove(&key);
            }
            Event::Mark { time_ns, kind } => assembler.add_mark(time_ns, kind),
            Event::Request { request, is_paused } => return Some((request, is_paused)),
        }
        None
    }
}

fn ending(duration_ns: u64, exit: Option<Exit>, at_start: Interference) -> Ending {
    let Interference { steal_ns, throttled_ns } = Interference::now().since(at_start);
    Ending { duration_ns, exit, steal_ns, throttled_ns }
}

fn notes(outcome: &Outcome, engine: Engine) -> impl Iterator<Item = String> + use<> {
    let without_perf = match engine {
        Engine::Ptrace => "got no perf event and went unsampled; raising `ulimit -Hn` may help.",
        _ => "got no perf event and ran at the tick rate; raising `ulimit -Hn` may help.",
    };
    let counts = [
        (
            outcome.unsampled_programs,
            "child program",
            "ran unsampled: static, set-user-ID, sanitized and non-glibc programs, and those of another user, \
             cannot load the agent.",
        ),
        (outcome.threads_without_perf, "thread", without_perf),
        (
            outcome.deaf_threads,
            "thread",
            "blocked all signals, and so only the agent of `coresample run` can sample there.",
        ),
        (outcome.denied_processes, "process", "went unsampled: we may not trace there, or another tracer does."),
    ];
    let sentence =
        |(count, noun, rest): (u32, _, _)| format!("{} {rest}", render::figures::counted(count.into(), noun));
    counts.into_iter().filter(|&(count, ..)| count > 0).map(sentence)
}
