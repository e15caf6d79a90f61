//! `coresample doctor`

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, bail};
use capture::machine::TimerDelivery;
use capture::trace::Denial;
use capture::{Session, agent_file, machine, perf};
use profile::recording::Detail;
use profile::{Layer, Module, ModuleFlags, Note, Profile};

use crate::{input, program};

/// Works in Python code and in the C library for a moment, on every version.
const TRIAL: &str = "import os\nwhile sum(os.times()[:2]) < 0.3: sorted(str(n) for n in range(1000))";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
                        coresample doctor\n  \
                        coresample doctor pypy3")]
pub struct Doctor {
    /// The interpreter to try [default: the active environment's python]
    #[arg(value_name = "PYTHON")]
    python: Option<OsString>,
}

enum Finding {
    Good(String),
    /// What is limited, and how to get the rest.
    Limited(String, String),
    Broken(String),
}

impl Doctor {
    pub fn execute(self, python: Option<OsString>) -> Result<ExitCode> {
        let python = program::python(self.python.or(python));
        let title = python.as_ref().map_or("Python".into(), |python| python.to_string_lossy().into_owned());
        let interpreter =
            python.and_then(try_out).map_or_else(|error| vec![broken(error)], |trial| findings_in(&trial));

        let (mut out, mut status) = (io::stdout().lock(), ExitCode::SUCCESS);
        for (title, findings) in [("This machine".to_owned(), machine_findings()), (title, interpreter)] {
            writeln!(out, "{}", title.escape_debug())?;
            for finding in findings {
                match finding {
                    Finding::Good(fact) => writeln!(out, "  ok       {fact}")?,
                    Finding::Limited(limit, cure) => writeln!(out, "  limited  {limit}\n           {cure}")?,
                    Finding::Broken(problem) => {
                        status = ExitCode::FAILURE;
                        writeln!(out, "  broken   {problem}")?;
                    }
                }
            }
        }
        Ok(status)
    }
}

fn broken(error: impl Into<anyhow::Error>) -> Finding {
    Finding::Broken(format!("{:#}", error.into()))
}

fn machine_findings() -> Vec<Finding> {
    let machine = machine::describe();
    let (kernel, tick_hz) = (&machine.kernel, machine.tick_hz);
    let mut findings = vec![
        match perf::denial() {
            None => Finding::Good("Perf events are allowed, so sampling reaches any rate.".into()),
            Some(denial) => Finding::Limited(
                format!(
                    "Sampling is held to the kernel's {tick_hz} Hz tick, since perf events are not allowed: {denial}."
                ),
                "Profile for longer; or set kernel.perf_event_paranoid=2, and give a container --cap-add PERFMON."
                    .into(),
            ),
        },
        match machine::timer_delivery() {
            TimerDelivery::Deferred => {
                Finding::Good(format!("Linux {kernel} lets kernel time be shown at the line that caused it."))
            }
            TimerDelivery::Immediate => Finding::Limited(
                format!("Linux {kernel} gives kernel time no line."),
                "That needs CONFIG_POSIX_CPU_TIMERS_TASK_WORK, which most kernels since 5.10 have.".into(),
            ),
            TimerDelivery::Emulated => Finding::Limited(
                Note::KernelTimeWithoutLine.to_string(),
                Note::EmulatedTimers { protects_libc_waits: true }.to_string(),
            ),
        },
        match Denial::in_general() {
            None => Finding::Good("You can attach to your own running processes.".into()),
            Some(denial) => Finding::Limited("`attach`, `top` and `stacks` are denied:".into(), format!("{denial}.")),
        },
        match capture::has_statistics() {
            true => Finding::Good("Wall time can be measured.".into()),
            false => Finding::Limited(
                "Wall time cannot be measured.".into(),
                "That needs a kernel with scheduler statistics (CONFIG_SCHED_INFO).".into(),
            ),
        },
        agent_file::install().map_or_else(broken, |path| Finding::Good(format!("The agent is at {}.", path.display()))),
    ];
    findings.extend(Session::create(1000).err().map(broken));
    findings.extend(machine.governor.filter(|governor| governor != "performance").map(|governor| {
        Finding::Limited(
            format!("The {governor} governor changes the CPU's speed, which can distort a profile."),
            "`sudo cpupower frequency-set -g performance` holds it steady.".into(),
        )
    }));
    findings.extend((capture::has_been_throttled()).then(|| {
        Finding::Limited(
            "A CPU quota has held this control group back.".into(),
            "Raise it, or use fewer threads.".into(),
        )
    }));
    findings
}

/// Only a real recording shows what an interpreter allows.
fn try_out(python: OsString) -> Result<Profile> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    let path = folder.path().join("trial.csprof");
    let mut run = Command::new("/proc/self/exe");
    let done = run
        .args(["run", "--quiet", "-o"])
        .arg(&path)
        .arg("--")
        .arg(python)
        .args(["-c", TRIAL])
        .stdin(Stdio::null())
        .output()?;
    if !done.status.success() {
        let complaint = String::from_utf8_lossy(&done.stderr);
        let last = complaint.lines().last().map_or(done.status.to_string(), |line| line.replace("coresample: ", ""));
        bail!("a trial run failed: {}", last.escape_debug());
    }
    input::read(&path, Detail::Totals)
}

fn findings_in(trial: &Profile) -> Vec<Finding> {
    let functions = trial.functions.rows();
    let mut findings = vec![match functions.iter().any(|function| function.layer == Layer::Python) {
        true => Finding::Good("Its Python frames and their lines are read.".into()),
        false => Finding::Limited(
            "Only its native frames are read.".into(),
            match trial.runs.rows()[0].notes.last() {
                Some(note) => note.to_string(),
                None => "It was not recognised as a Python interpreter.".into(),
            },
        ),
    }];
    let interpreters =
        functions.iter().filter(|function| function.layer == Layer::Interpreter).filter_map(|f| f.module);
    let interpreter =
        interpreters.max_by_key(|&id| functions.iter().filter(|function| function.module == Some(id)).count());
    let libc =
        trial.modules.rows().iter().find(|module| ["libc.so", "libc-2."].iter().any(|n| module.name().starts_with(n)));
    findings.extend(interpreter.map(|id| symbols(&trial.modules[id], "python3-dbg, python3-debuginfo")));
    findings.extend(libc.map(|module| symbols(module, "libc6-dbg, glibc-debuginfo")));
    findings
}

fn symbols(module: &Module, packages: &str) -> Finding {
    let name = module.name();
    let limit = match (module.flags.contains(ModuleFlags::SYMBOLS), module.flags.contains(ModuleFlags::LINES)) {
        (_, true) => return Finding::Good(format!("{name} has names and lines for its C code.")),
        (true, false) => format!("{name} has names for its C code, but no lines."),
        (false, false) => format!("{name} names only the C functions that it exports."),
    };
    Finding::Limited(
        limit,
        format!("To see inside it, install its debug package ({packages}), or use a build with -g."),
    )
}
