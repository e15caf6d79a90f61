//! `coresample run`

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use capture::trace::Denial;
use capture::{Subject, launch};
use recorder::{Pipeline, Plan};

use crate::agent;
use crate::output::Output;
use crate::program;
use crate::recording::sampling::{Memory, Sampling, Timing};
use crate::recording::{self, Keeping};

/// What a shell returns for a command that it finds but cannot run.
const CANNOT_RUN: u8 = 126;

#[derive(clap::Args)]
#[command(
    override_usage = "coresample run [OPTIONS] (SCRIPT.py | -m MODULE | -c CODE | -- COMMAND) [ARGS]...",
    after_help = "A script, -m and -c run under the active environment's python. Anything else is a command.\n\n\
                  Examples:\n  \
                  coresample run train.py --epochs 3\n  \
                  coresample run -m pytest tests/\n  \
                  coresample run -o flames.svg -- python3.14t sim.py"
)]
pub struct Run {
    #[command(flatten)]
    sampling: Sampling,

    #[command(flatten)]
    memory: Memory,

    #[command(flatten)]
    timing: Timing,

    #[command(flatten)]
    keeping: Keeping,

    #[command(flatten)]
    program: program::Program,
}

impl Run {
    pub fn execute(mut self, python: Option<OsString>) -> Result<ExitCode> {
        let command = self.program.command(python)?;
        let is_traced = program::needs_ptrace(&command[0], self.sampling.engine)?;
        let mut method = match is_traced {
            true => self.sampling.with_ptrace(&self.timing)?,
            false => self.sampling.with_agent(&self.timing)?,
        };
        self.memory.apply(&mut method)?;
        // Yama's first level lets a process trace its descendants.
        if let Some(denial) = is_traced.then(Denial::in_general).flatten().filter(|denial| *denial != Denial::Yama(1)) {
            bail!("cannot use ptrace: {denial}");
        }
        agent::install()?;
        capture::prepare_runtimes(&command[0]);
        let mut session = (!is_traced).then(|| agent::prepare(&method.settings)).transpose()?;
        let mut output = Output::open(self.keeping.output.take())?;

        // From here on this is the recorder, and the user sees the program's exit status instead of ours.
        let recorder = launch::become_recorder()?;
        let mut plan = Plan::new(&command, method);
        self.keeping.apply(&mut plan);
        let listener = recording::listen(recorder.waiter_pid(), &mut plan);
        let program =
            match recorder.launch(&command, session.as_mut().map(|(session, agent)| (session, agent.as_path()))) {
                Ok(program) => program,
                Err(error) => {
                    let _ = writeln!(io::stderr(), "coresample: {error}");
                    return Ok(ExitCode::from(CANNOT_RUN));
                }
            };
        let subject = match session {
            Some((session, _)) => Subject::Agents(session, Box::new(move || program.wait().ok())),
            None => Subject::Launched(program),
        };
        recording::record(Pipeline::start(plan, subject)?, listener, &mut output);
        self.keeping.present(&mut output)?;
        Ok(ExitCode::SUCCESS)
    }
}
