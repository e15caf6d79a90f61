//! The recorder's main loop: events go through the assembler into the file.

use std::ffi::OsString;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use capture::launch::Program;
use capture::machine::{self, Interference};
use capture::{Collector, Event, Inspectors, Outcome, Session, now_ns};
use profile::recording::Writer;
use profile::{Clock, Ending, Engine, Run};
use stacks::source_paths::SourcePaths;
use stacks::{Assembler, NewProcess, Options};
use walk::record::Record;

use crate::output::Output;
use crate::perf_map;

/// A recorder that is killed loses at most about this much.
const WRITE_EVERY: Duration = Duration::from_millis(500);

/// What is known just before the program starts.
pub struct Plan {
    run: Run,
    start_ns: u64,
    keep_source: bool,
    pub source_paths: SourcePaths,
    pub perf_map: bool,
}

impl Plan {
    pub fn new(command: &[OsString], engine: Engine, rate: u32, mut notes: Vec<String>, keep_source: bool) -> Self {
        if machine::timer_interrupts_calls() {
            notes.push(
                "Kernel time has no line, since before Linux 5.10 sampling it could cut system calls short.".into(),
            );
        }
        let run = Run {
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
            directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            host: machine::host_name(),
            started_unix_ns: SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as u64),
            engine,
            clock: Clock::Cpu,
            rate,
            tool_version: env!("CARGO_PKG_VERSION").into(),
            notes,
            ..Run::default()
        };
        Self { run, start_ns: now_ns(), keep_source, source_paths: SourcePaths::default(), perf_map: false }
    }
}

/// Returns when the program has ended, also if the file could not be written.
pub fn record(plan: Plan, session: Session, program: Program, output: &mut Output) -> Result<()> {
    let inspectors = Inspectors { find_runtime: stacks::cpython::find_runtime, find_jit_list: stacks::jit::find_list };
    let collector = Collector::start(session, program, plan.run.engine, inspectors)?;
    let interference = Interference::now();
    let run = Run { machine: machine::describe(), ..plan.run };
    let options = Options {
        keep_source: plan.keep_source,
        source_paths: plan.source_paths,
        map_file: capture::map_file,
        list_generated: plan.perf_map,
    };
    let mut assembler = Assembler::new(run, plan.start_ns, options);

    let writer = output.begin().and_then(Writer::new).and_then(|mut writer| {
        let mut written_ns = 0;
        while let Some(events) = collector.receive(WRITE_EVERY) {
            events.into_iter().for_each(|(key, event)| feed(&mut assembler, key, event));
            perf_map::append(&mut assembler);
            if now_ns() - written_ns >= WRITE_EVERY.as_nanos() as u64 {
                writer.append(assembler.profile())?;
                written_ns = now_ns();
            }
        }
        Ok(writer)
    });
    let outcome = collector.finish();
    let Interference { steal_ns, throttled_ns } = Interference::now().since(interference);
    let duration_ns = outcome.ended_ns.saturating_sub(plan.start_ns);
    assembler.add_lost(None, outcome.ended_ns, outcome.unexplained_ns);
    assembler.run().ending = Some(Ending { duration_ns, exit: outcome.exit, steal_ns, throttled_ns });
    assembler.run().notes.extend(notes(&outcome));
    assembler.finish();
    let written = writer.and_then(|mut writer| writer.append(assembler.profile()));
    // Freeing every parsed binary would only delay the summary.
    std::mem::forget(assembler);
    if let Err(error) = written {
        output.complain(&error);
    }
    Ok(())
}

fn feed(assembler: &mut Assembler, key: u32, event: Event) {
    match event {
        Event::Started(capture::Started { pid, parent_pid, time_ns, executable, command, directory, memory }) => {
            let memory = Box::new(memory);
            assembler
                .start_process(key, NewProcess { pid, parent_pid, time_ns, executable, command, directory, memory });
        }
        Event::Loaded { header, path, bytes } => assembler.load_module(key, &header, &path, bytes),
        Event::JitObject(image) => assembler.add_jit_object(key, image),
        Event::Record { kind, bytes } => Record::parse(kind, &bytes).iter().for_each(|r| assembler.add_record(key, r)),
        Event::Lost { time_ns, weight_ns } => assembler.add_lost(Some(key), time_ns, weight_ns),
        Event::PyPy(layout) => assembler.calibrate_pypy(key, layout.map(|layout| *layout)),
        Event::Ended => assembler.end_process(key),
    }
}

fn notes(outcome: &Outcome) -> impl Iterator<Item = String> {
    let &Outcome { unsampled_programs: programs, threads_without_perf: threads, .. } = outcome;
    let plural = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let programs = (programs > 0).then(|| {
        format!(
            "{} ran unsampled: static, set-user-ID, sanitized and non-glibc programs, and those of another user, \
             cannot load the agent.",
            plural(programs, "child program")
        )
    });
    let threads = (threads > 0).then(|| {
        format!(
            "{} got no perf event and ran at the tick rate; raising `ulimit -Hn` may help.",
            plural(threads, "thread")
        )
    });
    programs.into_iter().chain(threads)
}
