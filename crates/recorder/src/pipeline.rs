//! A recording in progress: the collector's events go through the assembler into a profile.

use std::ffi::OsString;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use capture::control::Request;
use capture::{Collector, Error, Event, Interference, Outcome, Settings, Subject, machine, now_ns};
use profile::{Ending, Engine, Exit, MarkKind, Note, Run, RunOptions};

use crate::{Assembler, Limits, Options};

/// Reading binaries can touch some megabytes of them in this time.
const TRIM_EVERY_NS: u64 = 2_000_000;
/// Idle workers use no more CPU time than this.
const NEGLIGIBLE_NS: u64 = 50_000_000;

/// How samples will be taken.
pub struct Method {
    pub engine: Engine,
    pub settings: Settings,
    /// What limits it.
    pub notes: Vec<Note>,
}

/// What is known just before sampling starts.
pub struct Plan {
    pub options: Options,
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
            options: RunOptions {
                allocation_interval: settings.allocation_interval,
                is_rate_auto: settings.is_rate_auto,
                ..RunOptions::default()
            },
            ..Run::default()
        };
        let naming = runtimes::Options { keep_source: true, ..Default::default() };
        Self { options: Options { naming, ..Options::default() }, run, settings, start_ns: now_ns() }
    }
}

pub struct Pipeline {
    pub assembler: Assembler,
    pub collector: Collector,
    interference: Interference,
    start_ns: u64,
    trimmed_ns: u64,
}

impl Pipeline {
    pub fn start(plan: Plan, subject: Subject) -> Result<Self, Error> {
        let search_folders =
            plan.options.naming.source_paths.folders().cloned().chain(binary::symbols::debug_folders());
        let interference = Interference::on(&subject);
        let collector = Collector::start(subject, plan.settings, search_folders.collect())?;
        let mut assembler =
            Assembler::new(Run { machine: machine::describe(), ..plan.run }, plan.start_ns, plan.options);
        log::debug!("recording {:?}", assembler.run());
        if plan.settings.schedule.begins_paused() {
            assembler.add_mark(plan.start_ns, MarkKind::Stop);
        }
        Ok(Self { assembler, collector, interference, start_ns: plan.start_ns, trimmed_ns: 0 })
    }

    /// As [`Self::receive`], for a live view, which writes nothing: only the rows of the samples that it keeps stay.
    pub fn advance(&mut self, timeout: Duration) -> Option<Vec<(Request, bool)>> {
        self.assembler.profile().memory_events.clear();
        self.assembler.compact(Limits::USUAL);
        self.receive(timeout)
    }

    /// Takes in what comes within `timeout`. Returns the requests that await an answer, each with whether sampling is
    /// paused; or nothing once the recording has ended.
    pub(crate) fn receive(&mut self, timeout: Duration) -> Option<Vec<(Request, bool)>> {
        let start_ns = now_ns();
        let events = self.collector.receive(timeout)?;
        if events.is_empty() {
            self.assembler.pass_time(now_ns() - start_ns);
        }
        let mut requests = Vec::new();
        for (key, event) in events {
            match event {
                Event::Request { request, is_paused } => requests.push((request, is_paused)),
                event => self.assembler.add(key, event),
            }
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
        ending(self.elapsed_ns(), None, &self.interference)
    }

    /// Stops sampling, and returns when a program of ours has ended.
    pub fn finish(self) -> Assembler {
        let Self { mut assembler, collector, interference, start_ns, .. } = self;
        let outcome = collector.finish();
        assembler.add_lost(None, outcome.ended_ns, outcome.unexplained_ns);
        outcome.peak_resident.into_iter().for_each(|bytes| assembler.add_peak_resident(outcome.ended_ns, bytes));
        let run = assembler.run();
        run.ending = Some(ending(outcome.ended_ns.saturating_sub(start_ns), outcome.exit, &interference));
        run.notes.extend(outcome.losses.iter().cloned().map(Note::Loss));
        run.notes.extend(outcome.notes.iter().cloned());
        run.notes.extend(notes(&outcome, run.engine));
        assembler.finish();
        assembler.run().notes.extend(capture::debuginfod::finish());
        log::debug!("ended with {:?}", assembler.run().ending);
        assembler.run().notes.iter().for_each(|note| log::debug!("note: {note}"));
        assembler
    }
}

fn ending(duration_ns: u64, exit: Option<Exit>, interference: &Interference) -> Ending {
    Ending { duration_ns, exit, steal_ns: interference.steal_ns(), throttled_ns: interference.throttled_ns() }
}

fn notes(outcome: &Outcome, engine: Engine) -> impl Iterator<Item = Note> + use<> {
    let some = |count: u32| (count > 0).then_some(count);
    let notes = [
        outcome.has_panicked.then_some(Note::CollectorPanicked),
        (outcome.lost_bytes > 0).then_some(Note::AllocationsLost { bytes: outcome.lost_bytes }),
        some(outcome.threads_without_perf).map(|count| match engine {
            Engine::Ptrace => Note::ThreadsUnsampled { count },
            _ => Note::ThreadsAtTick { count },
        }),
        some(outcome.deaf_threads).map(|count| Note::ThreadsBlockingSignals { count }),
        some(outcome.denied_processes).map(|count| Note::ProcessesDenied { count }),
        Some(outcome.untraced_workers_ns).filter(|&ns| ns > NEGLIGIBLE_NS).map(|ns| Note::BlockMissesWorkers { ns }),
    ];
    notes.into_iter().flatten()
}
