//! `coresample top`

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use capture::Subject;
use capture::trace::Selection;
use profile::{Clock, Ending, Profile, RunId};
use recorder::Pipeline;
use render::report::{self, By, Options, Sort};

use super::attach;
use crate::recording::sampling::{Sampling, Timing};
use crate::screen::Screen;
use crate::terminal;
use crate::values::{named, nanoseconds};

const KEYS: &str = "q quit   l lines   f functions   t threads   s self/total   p Python only   r reset";
const KEY_DELAY: Duration = Duration::from_millis(50);
const ROWS_WITHOUT_SCREEN: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  coresample top 4242\n  coresample top --clock wall 4242")]
pub struct Top {
    /// Running processes. The children that they start from now on are followed too
    #[arg(value_name = "PID", required = true, value_parser = crate::values::pid)]
    pids: Vec<u32>,

    /// What each row stands for
    #[arg(long, value_parser = named(By::NAMED), default_value = "function")]
    by: By,

    /// How far back the view reaches
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, default_value = "10")]
    window: u64,

    /// The time between updates
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, default_value = "1")]
    interval: u64,

    #[command(flatten)]
    sampling: Sampling,

    #[command(flatten)]
    timing: Timing,
}

struct View {
    options: Options,
    python_only: bool,
    /// Samples before this time are dropped.
    since_ns: u64,
}

impl Top {
    pub fn execute(self) -> Result<ExitCode> {
        let plan = attach::prepare(self.pids.first().copied(), self.sampling.with_ptrace(&self.timing)?);
        let mut pipeline = Pipeline::start(plan, Subject::Attached(Selection::Processes(self.pids)))?;
        let mut view = View { options: Options { by: self.by, ..Options::default() }, python_only: false, since_ns: 0 };
        let (screen, mut due_ns) = (Screen::take(), self.interval);
        'shown: while pipeline.advance(KEY_DELAY).is_some() {
            let now_ns = pipeline.elapsed_ns();
            for key in screen.iter().flat_map(Screen::keys) {
                if key == b'q' {
                    break 'shown;
                }
                view.obey(key, now_ns);
                due_ns = now_ns;
            }
            if now_ns >= due_ns {
                due_ns = now_ns.saturating_add(self.interval);
                view.since_ns = view.since_ns.max(now_ns.saturating_sub(self.window));
                let ending = pipeline.ending();
                view.show(pipeline.assembler.profile(), ending, screen.as_ref())?;
            }
        }
        // The last view stays in the terminal.
        drop(screen);
        let ending = pipeline.ending();
        view.show(pipeline.finish().profile(), ending, None)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl View {
    fn obey(&mut self, key: u8, now_ns: u64) {
        match key {
            b'l' => self.options.by = By::Line,
            b'f' => self.options.by = By::Function,
            b't' => self.options.by = By::Thread,
            b's' => self.options.sort = if self.options.sort == Sort::Own { Sort::Total } else { Sort::Own },
            b'p' => self.python_only = !self.python_only,
            b'r' => self.since_ns = now_ns,
            _ => {}
        }
    }

    fn show(&self, recorded: &mut Profile, ending: Ending, screen: Option<&Screen>) -> io::Result<()> {
        recorded.samples.retain(|sample| sample.time_ns >= self.since_ns);
        let clock = if recorded.has_tasks() { Clock::Async } else { recorded.clock().min(Clock::Wall) };
        let shown =
            profile::filter::between(profile::filter::on_clock(recorded.clone(), clock), self.since_ns..u64::MAX);
        let mut profile = profile::fold_plumbing(profile::place_generated(profile::origin::settle(shown, &[])));
        profile.runs[RunId(0)].ending =
            Some(Ending { duration_ns: ending.duration_ns.saturating_sub(self.since_ns), ..ending });
        let profile = if self.python_only { profile::filter::python_only(profile) } else { profile };
        let table = |rows| -> io::Result<String> {
            let mut text = Vec::new();
            report::write(
                &profile,
                &Options { limit: Some(rows), ..self.options },
                &terminal::for_stdout(),
                &mut text,
            )?;
            Ok(String::from_utf8_lossy(&text).into_owned())
        };
        let Some(screen) = screen else { return writeln!(io::stdout(), "{}", table(ROWS_WITHOUT_SCREEN)?) };
        // The table gets the lines that the headline, the notes and the keys leave.
        let rows = screen.height().saturating_sub(table(1)?.lines().count()).max(1);
        screen.show(&table(rows)?, KEYS)
    }
}
