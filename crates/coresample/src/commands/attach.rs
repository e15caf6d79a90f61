//! `coresample attach`

use std::io::{self, Write};
use std::process::{self, ExitCode};

use anyhow::{Result, bail};
use capture::Subject;
use capture::trace::{self, Denial, Selection};
use recorder::{Method, Pipeline, Plan};

use crate::agent;
use crate::output::Output;
use crate::recording::sampling::{Sampling, Timing};
use crate::recording::{self, Keeping};

#[derive(clap::Args)]
#[command(after_help = "It ends with the processes, after --duration, or at Ctrl-C. They go on as before.\n\n\
                        Examples:\n  \
                        coresample attach 4242 --duration 30\n  \
                        coresample attach --clock wall $(pgrep -f gunicorn)\n  \
                        coresample attach --all -o node.csprof")]
pub struct Attach {
    /// Running processes. The children that they start from now on are followed too
    #[arg(value_name = "PID", required_unless_present = "all", value_parser = crate::values::pid)]
    pids: Vec<u32>,

    /// Follow every Python process that you may read, as they come and go
    #[arg(long, conflicts_with = "pids")]
    all: bool,

    #[command(flatten)]
    sampling: Sampling,

    #[command(flatten)]
    timing: Timing,

    #[command(flatten)]
    keeping: Keeping,
}

impl Attach {
    pub fn execute(mut self) -> Result<ExitCode> {
        let method = self.sampling.with_ptrace(&self.timing)?;
        if let Some(denial) = self.all.then(Denial::in_general).flatten() {
            bail!("cannot attach: {denial}");
        }
        let mut output = Output::open(self.keeping.output.take())?;
        let mut plan = prepare(self.pids.first().copied(), method);
        self.keeping.apply(&mut plan);
        let listener = recording::listen(process::id(), &mut plan);
        let subject = match self.pids[..] {
            [] => "every Python process".into(),
            [pid] => format!("process {pid}"),
            _ => format!("{} processes", self.pids.len()),
        };
        let selection = if self.all { Selection::All } else { Selection::Processes(self.pids) };
        let pipeline = Pipeline::start(plan, Subject::Attached(selection))?;
        if !self.keeping.quiet {
            let _ = writeln!(io::stderr(), "Attached to {subject}. Ctrl-C detaches.");
        }
        recording::record(pipeline, listener, &mut output);
        self.keeping.present(&mut output)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Readies this process for attaching, and warns now of what may disturb the others.
pub fn prepare(first_pid: Option<u32>, method: Method) -> Plan {
    method.notes.iter().for_each(|warning| _ = writeln!(io::stderr(), "coresample: warning: {warning}"));
    // Only its cache is of use here, and attaching works without.
    let _ = agent::install().inspect_err(|error| log::debug!("attaching without a cache: {error}"));
    trace::prepare();
    let mut plan = Plan::new(&first_pid.map(trace::command_of).unwrap_or_default(), method);
    if let Some(folder) = first_pid.and_then(|pid| std::fs::read_link(format!("/proc/{pid}/cwd")).ok()) {
        plan.run.directory = folder.to_string_lossy().into_owned();
    }
    plan
}
