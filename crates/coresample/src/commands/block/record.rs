//! The recorder of a process that has started it, and holds the other end of its standard streams.
//!
//! It writes a zero, the agent's path, a zero, the session, and two zeros. When its input ends, it writes a zero and
//! the recording. Text that comes before either is a complaint.

use std::env;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use capture::{Subject, late};
use recorder::{Pipeline, Plan};

use crate::agent;
use crate::output::{Output, nameless_file};
use crate::recording;
use crate::recording::sampling::{EngineChoice, Memory, Sampling};

#[derive(clap::Args)]
pub struct Record {
    #[arg(long)]
    pid: u32,

    #[command(flatten)]
    sampling: Sampling,

    #[command(flatten)]
    memory: Memory,

    /// Without this, it starts another of itself and ends, so that the program's own `wait` never meets the recorder
    #[arg(long)]
    orphan: bool,
}

impl Record {
    pub fn execute(self) -> Result<()> {
        if !self.orphan {
            let orphan = Command::new(env::current_exe()?).args(env::args_os().skip(1)).arg("--orphan").spawn();
            return orphan.map(drop).map_err(|error| capture::Error::Fork(error).into());
        }
        ensure!(
            self.sampling.engine != EngineChoice::Ptrace,
            "a block needs the agent; use `coresample attach` instead"
        );
        let workers = late::earlier_workers(self.pid);
        let mut method = self.sampling.with_late_agent()?;
        self.memory.apply(&mut method)?;
        let (mut session, agent) = agent::prepare(&method.settings)?;
        let invitation = late::invite(self.pid, &mut session)?;
        let file = nameless_file();
        let mut file = file.context("cannot make a temporary file; set TMPDIR to a folder that can be written")?;
        let mut output = Output::open(Some(format!("/dev/fd/{}", file.as_raw_fd()).into()))?;

        let mut plan = Plan::new(&invitation.command, method);
        let listener = recording::listen(self.pid, &mut plan);
        let await_end = || io::copy(&mut io::stdin(), &mut io::sink()).ok().and(None);
        let subject = match workers.is_empty() {
            true => Subject::Agents(session, Box::new(await_end)),
            false => Subject::Block(session, Box::new(await_end), workers),
        };
        let pipeline = Pipeline::start(plan, subject)?;
        let mut out = io::stdout().lock();
        out.write_all(&[b"", agent.as_os_str().as_bytes(), invitation.session.as_bytes(), b"\0"].join(&0))?;
        out.flush()?;

        recording::record(pipeline, listener, &mut output);
        output.present(None)?;
        out.write_all(b"\0")?;
        io::copy(&mut file, &mut out)?;
        Ok(out.flush()?)
    }
}
