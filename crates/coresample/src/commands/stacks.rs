//! `coresample stacks`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use capture::Subject;
use capture::control::{Command, Request};
use capture::trace::{self, Selection};
use profile::Clock;
use recorder::Pipeline;
use render::snapshot;

use super::attach;
use crate::recording::sampling::{Sampling, Timing};
use crate::terminal;

const ROUND: Duration = Duration::from_millis(10);
/// A thread that stays in the kernel, or blocks every signal, never gives a sample.
const PATIENCE_NS: u64 = 2_000_000_000;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  coresample stacks 4242")]
pub struct Stacks {
    /// A running process
    #[arg(value_parser = crate::values::pid)]
    pid: u32,

    /// Show the interpreter's plumbing between frames too
    #[arg(long)]
    all_frames: bool,

    /// Show only Python frames
    #[arg(long, conflicts_with = "all_frames")]
    python_only: bool,
}

impl Stacks {
    pub fn execute(self) -> Result<ExitCode> {
        let sampling = Sampling { rate: Some("1000".into()), clock: Clock::Async, ..Sampling::default() };
        let mut plan = attach::prepare(Some(self.pid), sampling.with_ptrace(&Timing::default())?);
        plan.options.keeps_workers_apart = true;
        let mut pipeline = Pipeline::start(plan, Subject::Attached(Selection::Processes(vec![self.pid])))?;
        let (mut threads, deadline_ns) = (trace::threads_of(self.pid), pipeline.elapsed_ns() + PATIENCE_NS);
        let requests = pipeline.collector.requests();
        // A dump brings all waits up to date, and sampling goes on only while some thread has no stack.
        while requests.send(Request::unanswered(Command::Dump)).is_some() {
            while pipeline.advance(ROUND).is_some_and(|answered| answered.is_empty()) {}
            pipeline.assembler.finish();
            let (alive, seen) = (trace::threads_of(self.pid), snapshot::latest(pipeline.assembler.profile()));
            threads.retain(|tid| alive.contains(tid) || seen.contains_key(tid));
            if threads.iter().all(|tid| seen.contains_key(tid)) || pipeline.elapsed_ns() > deadline_ns {
                break;
            }
            std::thread::sleep(ROUND);
        }

        let profile = std::mem::take(pipeline.finish().profile());
        let profile = if self.all_frames { profile } else { profile::fold_plumbing(profile) };
        let profile = if self.python_only { profile::filter::python_only(profile) } else { profile };
        let mut out = BufWriter::new(io::stdout().lock());
        snapshot::write(&profile, &threads, &terminal::for_stdout(), &mut out)?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
