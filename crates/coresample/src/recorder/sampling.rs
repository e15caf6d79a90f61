//! The options that say how and when to sample.

use std::time::Duration;

use anyhow::{Result, bail};
use capture::trace::Denial;
use capture::{Schedule, Settings, perf};
use profile::{Clock, Engine};

use crate::values::{named, nanoseconds};

const MAX_RATE: u32 = 20_000;
const AGENT_RATE: u32 = 1000;
/// A stop costs the program about ten times what a sample by the agent does.
const PTRACE_RATE: u32 = 50;
const CLOCKS: &[(&str, Clock)] = &[("cpu", Clock::Cpu), ("wall", Clock::Wall)];

#[derive(clap::Args, Default)]
pub struct Sampling {
    /// Samples a second, for each thread [default: 1000, or 50 with ptrace]
    #[arg(long, value_name = "HZ", allow_hyphen_values = true)]
    pub rate: Option<String>,

    /// With wall, the time that threads spend waiting counts too
    #[arg(long, value_parser = named(CLOCKS), default_value = "cpu")]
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
pub struct Method {
    pub engine: Engine,
    pub settings: Settings,
    /// For the user.
    pub notes: Vec<String>,
}

impl Sampling {
    pub fn with_agent(&self, timing: &Timing) -> Result<Method> {
        let (settings, denial) = self.settings(timing, AGENT_RATE)?;
        let tick_hz = capture::machine::tick_hz();
        let slower = denial.filter(|_| settings.rate > tick_hz).map(|denial| {
            format!("Sampled at the kernel's {tick_hz} Hz tick, since perf events are not allowed: {denial}.")
        });
        let unplaced = capture::machine::timer_interrupts_calls().then(|| {
            "Kernel time has no line, since before Linux 5.10 sampling it could cut system calls short.".into()
        });
        let engine = if settings.uses_perf { Engine::Perf } else { Engine::Timer };
        Ok(Method { engine, settings, notes: slower.into_iter().chain(unplaced).collect() })
    }

    pub fn with_ptrace(&self, timing: &Timing) -> Result<Method> {
        if let Some(denial) = Denial::by_filter() {
            bail!("cannot use ptrace: {denial}");
        }
        let (settings, denial) = self.settings(timing, PTRACE_RATE)?;
        let reason = denial.map(|denial| format!(" ({denial})")).unwrap_or_default();
        let warning = (!settings.uses_perf).then(|| {
            format!(
                "Without perf events{reason}, running threads are interrupted, which can cut a large read or write short."
            )
        });
        Ok(Method { engine: Engine::Ptrace, settings, notes: warning.into_iter().collect() })
    }

    /// With the reason why perf events are not allowed, if they were wanted.
    fn settings(&self, timing: &Timing, default_rate: u32) -> Result<(Settings, Option<String>)> {
        let rate = match &self.rate {
            None => default_rate,
            Some(text) => match text.parse() {
                Ok(rate @ 1..=MAX_RATE) => rate,
                _ => bail!(
                    "--rate {text} is not a whole number from 1 to {MAX_RATE}; \
                     the default of {default_rate} suits most programs"
                ),
            },
        };
        if timing.duration == Some(0) {
            bail!("--duration must be more than 0; leave it out to sample until the end");
        }
        if self.clock == Clock::Wall && !capture::has_statistics() {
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
        Ok((Settings { rate, clock: self.clock, uses_perf: wants_perf && denial.is_none(), schedule }, denial))
    }
}
