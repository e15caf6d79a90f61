//! The options that choose which part of a recording a command shows, and how.

use anyhow::{Result, bail};
use profile::filter::{self, Pattern};
use profile::recording::Detail;
use profile::{Process, Profile, Thread};
use render::figures::{duration, percent};

use crate::values::nanoseconds;

/// Given for each option, because a heading for the whole group would also take in the options that follow it.
const HEADING: &str = "Filters";

#[derive(clap::Args, Default)]
pub struct Filters {
    /// Keep only the time under a function, module or path: whole words, with * for any text
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    focus: Vec<Pattern>,

    /// Drop the time under a function, module or path
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    ignore: Vec<Pattern>,

    /// Take the frames of a function, module or path out; their callers get the time
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    hide: Vec<Pattern>,

    /// Keep only these threads
    #[arg(long, value_name = "TID|NAME", help_heading = HEADING)]
    thread: Vec<Pattern>,

    /// Keep only these processes
    #[arg(long, value_name = "PID|COMMAND", help_heading = HEADING)]
    process: Vec<Pattern>,

    /// Keep only the processes that run this executable
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    executable: Vec<Pattern>,

    /// Start at this time after the start of the run: 1.5, 200ms, 2m
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, help_heading = HEADING)]
    from: Option<u64>,

    /// End at this time after the start of the run
    #[arg(long, value_name = "TIME", value_parser = nanoseconds, help_heading = HEADING)]
    to: Option<u64>,

    /// Show only Python frames; each gets the time of the native code that it calls
    #[arg(long, conflicts_with = "all_frames", help_heading = HEADING)]
    python_only: bool,

    /// Show only your own code; each line gets the time of the libraries that it calls
    #[arg(long, conflicts_with = "all_frames", help_heading = HEADING)]
    fold_libraries: bool,

    /// Show the interpreter's plumbing between frames too
    #[arg(long, help_heading = HEADING)]
    all_frames: bool,

    /// Name C++ and Rust functions with their parameters and all template arguments
    #[arg(long, help_heading = HEADING)]
    full_names: bool,
}

type Step<'a> = &'a dyn Fn(Profile) -> Profile;

/// A profile after the filters.
pub struct Filtered {
    pub profile: Profile,
    /// Why no sample is left, if the recording had some.
    pub emptied: Option<String>,
}

impl Filters {
    /// How much of the recording must be read for a command that needs `wanted`.
    pub fn detail(&self, wanted: Detail) -> Result<Detail> {
        if self.from.unwrap_or(0) >= self.to.unwrap_or(u64::MAX) {
            bail!("--to must be later than --from, which is 0 unless given");
        }
        Ok(if self.from.or(self.to).is_some() { Detail::Samples } else { wanted })
    }

    /// Patterns apply to the frames that the user sees, so plumbing is folded first.
    pub fn apply(&self, recorded: Profile) -> Filtered {
        let recorded_ns = recorded.total_ns();
        let profile = if self.all_frames { recorded } else { profile::fold_plumbing(recorded) };
        let Filtered { mut profile, emptied } = self.choose_samples(profile);

        let mut notes = self.idle_patterns(&profile);
        let kept_ns = profile.total_ns();
        if kept_ns < recorded_ns {
            let (share, whole) = (percent(kept_ns as f64 / recorded_ns as f64), duration(recorded_ns));
            notes.push(format!("The filters keep {share} of the recorded {whole}. Percentages are of that part."));
        }
        if !profile.runs.is_empty() {
            profile.runs[profile::RunId(0)].notes.extend(notes);
        }

        let hide = |profile| filter::hide(profile, &self.hide);
        let reshapings: [(bool, Step); 4] = [
            (!self.hide.is_empty(), &hide),
            (self.python_only, &filter::python_only),
            (self.fold_libraries, &filter::fold_libraries),
            (self.full_names, &filter::full_names),
        ];
        let asked = reshapings.into_iter().filter(|&(is_asked, _)| is_asked);
        Filtered { profile: asked.fold(profile, |profile, (_, reshape)| reshape(profile)), emptied }
    }

    fn choose_samples(&self, mut profile: Profile) -> Filtered {
        let span = self.from.unwrap_or(0)..self.to.unwrap_or(u64::MAX);
        let chooses_threads = [&self.thread, &self.process, &self.executable].iter().any(|given| !given.is_empty());
        let choices: [(bool, Step, &str); 4] = [
            (
                chooses_threads,
                &|profile| filter::threads(profile, |thread, process| self.wants(thread, process)),
                "no sampled thread or process matches; `coresample report --by thread` or `--by process` lists them",
            ),
            (
                span != (0..u64::MAX),
                &|profile| filter::between(profile, span.clone()),
                "no samples lie between --from and --to; `coresample report` shows how long the run took",
            ),
            (
                !self.focus.is_empty(),
                &|profile| filter::focus(profile, &self.focus),
                "no sampled function, module or path matches --focus; a pattern matches whole words, so try '*part*'",
            ),
            (
                !self.ignore.is_empty(),
                &|profile| filter::ignore(profile, &self.ignore),
                "--ignore drops every sample; --hide takes frames out and keeps their time",
            ),
        ];
        let mut emptied = None;
        for (_, choose, complaint) in choices.into_iter().filter(|&(is_asked, ..)| is_asked) {
            let had_samples = !profile.samples.is_empty();
            profile = choose(profile);
            if had_samples && profile.samples.is_empty() {
                emptied = Some(complaint.into());
            }
        }
        Filtered { profile, emptied }
    }

    fn wants(&self, thread: &Thread, process: &Process) -> bool {
        // A number is an id and nothing else: 1 must not choose `Thread-1` or `train.py --epochs 1`.
        let allow = |patterns: &[Pattern], id: u32, name: &str| {
            let matches =
                |pattern: &Pattern| pattern.to_string().parse().map_or(pattern.matches(name), |given: u32| given == id);
            patterns.is_empty() || patterns.iter().any(matches)
        };
        allow(&self.thread, thread.tid, &thread.name)
            && allow(&self.process, process.pid, &process.command.join(" "))
            && (self.executable.is_empty() || self.executable.iter().any(|pattern| pattern.matches_program(process)))
    }

    /// A pattern that matches nothing is probably misspelt.
    fn idle_patterns(&self, profile: &Profile) -> Vec<String> {
        let options = [("--focus", &self.focus), ("--ignore", &self.ignore), ("--hide", &self.hide)];
        let patterns = options.into_iter().flat_map(|(option, patterns)| patterns.iter().map(move |p| (option, p)));
        patterns
            .filter(|(_, pattern)| !profile.frames.rows().iter().any(|frame| pattern.matches_frame(profile, frame)))
            .map(|(option, pattern)| format!("Nothing matches {option} {pattern}."))
            .collect()
    }
}
