//! The options that say how and when to sample.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use capture::machine::{self, TimerDelivery};
use capture::trace::Denial;
use capture::{Schedule, Settings, perf};
use profile::{Clock, Engine, Note};
use recorder::Method;

use crate::values::{named, nanoseconds};

const MAX_RATE: u32 = 20_000;
const AGENT_RATE: u32 = 1000;
/// A stop costs the program about ten times what a sample by the agent does.
const PTRACE_RATE: u32 = 50;
/// A heap of 100 MB in small blocks then has a standard error of 5%.
const ALLOCATION_INTERVAL: u64 = 256 << 10;

#[derive(clap::Args, Default)]
pub struct Sampling {
    /// Samples a second, for each thread; auto starts at 1000 and falls to 100 as samples add up, and is 50 with ptrace
    /// [default: auto]
    #[arg(long, value_name = "HZ", allow_hyphen_values = true)]
    pub rate: Option<String>,

    /// With wall, the time that threads spend waiting counts too; with async, that of each asyncio task
    #[arg(long, value_parser = named(Clock::NAMED), default_value = "cpu")]
    pub clock: Clock,

    /// What drives the sampling
    #[arg(long, value_enum, default_value = "auto")]
    pub engine: EngineChoice,
}

#[derive(clap::Args, Default)]
pub struct Timing {
    /// Take no samples until `coresample ctl PID start`
    #[arg(long)]
    paused: bool,

    /// Start sampling after this time: 30, 500ms, 2m
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, conflicts_with = "paused")]
    delay: Option<u64>,

    /// Stop sampling this long after it has started; the program goes on
    #[arg(long, value_name = "TIME", value_parser = nanoseconds)]
    duration: Option<u64>,
}

#[derive(clap::Args)]
pub struct Memory {
    /// Sample allocations too, for the peak, churn and leaks by line
    #[arg(long)]
    memory: bool,
}

impl Memory {
    pub fn apply(&self, method: &mut Method) -> Result<()> {
        if self.memory && method.engine == Engine::Ptrace {
            bail!("--memory needs the agent in the program, and ptrace has none; use another engine, or leave it out");
        }
        method.settings.allocation_interval = self.memory.then_some(ALLOCATION_INTERVAL);
        Ok(())
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum EngineChoice {
    /// Perf events where they are allowed, else the timer; ptrace where there can be no agent
    #[default]
    Auto,
    /// Perf events, at the full rate
    Perf,
    /// CPU timers, which work everywhere but fire at most once a kernel tick
    Timer,
    /// Brief stops, with nothing loaded into the program
    Ptrace,
}

/// How a recording will be made.
impl Sampling {
    /// For an agent that is preloaded. It warns on standard error if this kernel lets sampling disturb a program.
    pub fn with_agent(&self, timing: &Timing) -> Result<Method> {
        self.with_either_agent(timing, true)
    }

    /// Likewise for one that a running program loads, too late to stand in for libc's functions.
    pub fn with_late_agent(&self) -> Result<Method> {
        self.with_either_agent(&Timing::default(), false)
    }

    fn with_either_agent(&self, timing: &Timing, is_preloaded: bool) -> Result<Method> {
        let (settings, denial) = self.settings(timing, AGENT_RATE)?;
        let tick_hz = machine::tick_hz();
        let slower = denial.filter(|_| settings.rate > tick_hz).map(|denial| Note::SampledAtTick { tick_hz, denial });
        let unplaced = (machine::timer_delivery() != TimerDelivery::Deferred).then_some(Note::KernelTimeWithoutLine);
        let warning = (machine::timer_delivery() == TimerDelivery::Emulated)
            .then_some(Note::EmulatedTimers { protects_libc_waits: is_preloaded });
        warning.iter().for_each(|warning| _ = writeln!(io::stderr(), "coresample: warning: {warning}"));
        let engine = if settings.uses_perf { Engine::Perf } else { Engine::Timer };
        Ok(Method { engine, settings, notes: slower.into_iter().chain(unplaced).chain(warning).collect() })
    }

    pub fn with_ptrace(&self, timing: &Timing) -> Result<Method> {
        if let Some(denial) = Denial::by_filter() {
            bail!("cannot use ptrace: {denial}");
        }
        let (settings, denial) = self.settings(timing, PTRACE_RATE)?;
        let warning = (!settings.uses_perf).then_some(Note::PtraceInterrupts { denial });
        Ok(Method { engine: Engine::Ptrace, settings, notes: warning.into_iter().collect() })
    }

    /// With the reason why perf events are not allowed, if they were wanted.
    fn settings(&self, timing: &Timing, default_rate: u32) -> Result<(Settings, Option<String>)> {
        let given = self.rate.as_ref().filter(|&text| text != "auto");
        let rate = match given {
            None => default_rate,
            Some(text) => match text.parse() {
                Ok(rate @ 1..=MAX_RATE) => rate,
                _ => bail!(
                    "--rate {text} is not a whole number from 1 to {MAX_RATE}; \
                     the default, auto, suits most programs"
                ),
            },
        };
        if timing.duration == Some(0) {
            bail!("--duration must be more than 0; leave it out to sample until the end");
        }
        if self.clock >= Clock::Wall && !capture::has_statistics() {
            bail!(
                "this kernel keeps no scheduler statistics (/proc/self/schedstat), which wall time needs; use --clock cpu"
            );
        }
        let wants_perf = self.engine != EngineChoice::Timer;
        let denial = wants_perf.then(perf::denial).flatten();
        if let Some(denial) = denial.as_ref().filter(|_| self.engine == EngineChoice::Perf) {
            bail!("perf events are not allowed: {denial}; use --engine timer, which needs none");
        }
        let [delay, duration] = [timing.delay, timing.duration].map(|time| time.map(Duration::from_nanos));
        let schedule = Schedule { is_paused: timing.paused, delay, duration };
        Ok((
            Settings {
                rate,
                is_rate_auto: given.is_none() && default_rate == AGENT_RATE,
                clock: self.clock,
                uses_perf: wants_perf && denial.is_none(),
                allocation_interval: None,
                schedule,
            },
            denial,
        ))
    }
}
