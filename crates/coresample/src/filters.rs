//! The options that choose which part of a recording a command shows, and how.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};

use anyhow::{Result, bail};
use profile::filter::{self, Pattern};
use profile::memory::Scope;
use profile::recording::Detail;
use profile::{Clock, Metric, Note, Process, Profile, Run, RunId, Track, origin};

use crate::values::{named, nanoseconds, ranks};

/// Given for each option, because a heading for the whole group would also take in the options that follow it.
const HEADING: &str = "Filters";
/// How many names of regions a complaint lists.
const LISTED_REGIONS: usize = 10;

#[derive(clap::Args, Default)]
pub struct Filters {
    /// What to show; all but time need a recording made with --memory [default: time]
    #[arg(long, value_parser = named(Metric::NAMED), help_heading = HEADING)]
    metric: Option<Metric>,

    /// The time to show. A recording of tasks also has the wall time, and that has the CPU time [default: as recorded]
    #[arg(long, value_parser = named(Clock::NAMED), help_heading = HEADING)]
    clock: Option<Clock>,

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

    /// Keep only these ranks of a parallel job: 0, 4-7, 0,4-7
    #[arg(long, value_name = "RANKS", value_parser = ranks, value_delimiter = ',', help_heading = HEADING)]
    rank: Vec<RangeInclusive<u32>>,

    /// Keep only the time that threads or tasks spent in the regions of this name
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    region: Vec<Pattern>,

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

    /// Count this installed package, or this path, as your own code
    #[arg(long, value_name = "PATTERN", help_heading = HEADING)]
    own: Vec<Pattern>,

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

/// What the filters have done to the recordings so far.
#[derive(Default)]
pub struct Tally {
    /// Where `--from` and `--to` count from, in nanoseconds since 1970.
    origin_ns: Option<u64>,
    recorded: u64,
    /// The last of the choices that has taken a recording's last sample, with its complaint.
    emptied: Option<(usize, String)>,
    /// The places in [`Filters::patterns`] of those that match a frame.
    matched: BTreeSet<usize>,
}

impl Tally {
    pub fn new(origin_ns: Option<u64>) -> Self {
        Self { origin_ns, ..Self::default() }
    }
}

/// What the filters choose before the memory of a recording is replayed, so that the choice has its own peak.
pub struct Choice<'a> {
    filters: &'a Filters,
    origin_ns: Option<u64>,
    has_heap: bool,
}

impl Scope for Choice<'_> {
    fn has_heap(&self) -> bool {
        self.has_heap
    }

    fn span_ns(&self, run: &Run) -> Range<u64> {
        self.filters.span_ns(run, self.origin_ns)
    }

    fn has_process(&self, run: &Run, process: &Process) -> bool {
        (self.filters.rank.is_empty() || self.filters.wants_rank(run.rank, process))
            && self.filters.wants_process(process)
    }
}

impl Filters {
    pub fn metric(&self) -> Metric {
        self.metric.unwrap_or_default()
    }

    /// For a command that uses the metrics `beside` as well as the chosen one.
    pub fn choice(&self, beside: &[Metric], tally: &Tally) -> Choice<'_> {
        let has_heap = self.metric().is_heap() || beside.iter().any(|metric| metric.is_heap());
        Choice { filters: self, origin_ns: tally.origin_ns, has_heap }
    }

    pub fn has_span(&self) -> bool {
        self.from.or(self.to).is_some()
    }

    /// Whether a filter looks at frames that an outline may lack.
    pub fn needs_every_frame(&self) -> bool {
        self.patterns().next().is_some() || !self.own.is_empty()
    }

    /// How much of the recording must be read for a command that needs `wanted`.
    pub fn detail(&self, wanted: Detail) -> Result<Detail> {
        if self.from.unwrap_or(0) >= self.to.unwrap_or(u64::MAX) {
            bail!("--to must be later than --from, which is 0 unless given");
        }
        Ok(if self.has_span() || !self.region.is_empty() { Detail::Samples } else { wanted })
    }

    /// The view of one recording. Patterns apply to the frames that the user sees, so plumbing is folded first.
    pub fn apply(&self, mut recorded: Profile, beside: &[Metric], tally: &mut Tally) -> Result<Profile> {
        recorded.metric = self.metric();
        if recorded.metric != Metric::Time && !recorded.has_allocations() {
            bail!("has no memory by line; record it again with `--memory`");
        }
        let widest = recorded.runs[RunId(0)].clock;
        let mut clock = self.clock.unwrap_or(widest);
        if clock > widest {
            let has = if widest == Clock::Cpu { "only CPU time" } else { "no tasks" };
            bail!("has {has}; record it again with `--clock {}`", clock.name());
        }
        if clock == Clock::Async && recorded.metric == Metric::Time {
            let note = if recorded.has_tasks() { recorded.note_on_time_outside_tasks() } else { Some(Note::NoTasks) };
            clock = if recorded.has_tasks() { clock } else { Clock::Wall };
            recorded.runs[RunId(0)].notes.extend(note);
        }
        if clock == Clock::Async && beside.contains(&Metric::ThreadTime) {
            filter::set_thread_time_apart(&mut recorded);
        }
        let recorded = filter::on_clock(origin::settle(recorded, &self.own), clock);
        tally.recorded = tally.recorded.saturating_add(recorded.total());
        let recorded = profile::place_shipped(profile::place_generated(recorded), &[]);
        let profile = if self.all_frames { recorded } else { profile::fold_plumbing(recorded) };
        let mut profile = self.choose_samples(profile, tally);
        profile.samples.retain(|sample| sample.metric == self.metric() || beside.contains(&sample.metric));
        for (index, (_, pattern)) in self.patterns().enumerate() {
            if profile.frames.rows().iter().any(|frame| pattern.matches_frame(&profile, frame)) {
                tally.matched.insert(index);
            }
        }

        let hide = |profile| filter::hide(profile, &self.hide);
        let reshapings: [(bool, Step); 4] = [
            (!self.hide.is_empty(), &hide),
            (self.python_only, &filter::python_only),
            (self.fold_libraries, &filter::fold_libraries),
            (self.full_names, &filter::full_names),
        ];
        let asked = reshapings.into_iter().filter(|&(is_asked, _)| is_asked);
        Ok(asked.fold(profile, |profile, (_, reshape)| reshape(profile)))
    }

    /// Adds the notes on what the filters have done.
    pub fn conclude(&self, mut profile: Profile, tally: Tally) -> Filtered {
        // A pattern that matches nothing is probably misspelt.
        let idle = self.patterns().enumerate().filter(|(index, _)| !tally.matched.contains(index));
        let (kept, recorded) = (profile.total(), tally.recorded);
        let unit = profile.unit();
        let unowned = origin::unmatched(&profile).into_iter();
        let unowned: Vec<_> =
            unowned.map(|pattern| Note::PatternUnmatched { option: "--own".into(), pattern }).collect();
        let notes = &mut profile.runs[RunId(0)].notes;
        for (_, (option, pattern)) in idle {
            notes.push(Note::PatternUnmatched { option: option.into(), pattern: pattern.to_string() });
        }
        notes.extend(unowned);
        notes.extend((kept < recorded).then_some(Note::Filtered { kept, recorded, unit }));
        let emptied = tally.emptied.filter(|_| profile.samples.is_empty()).map(|(_, complaint)| complaint);
        Filtered { profile, emptied }
    }

    fn choose_samples(&self, mut profile: Profile, tally: &mut Tally) -> Profile {
        let run = &profile.runs[RunId(0)];
        let (span, run_rank) = (self.span_ns(run, tally.origin_ns), run.rank);
        let no_region = if self.region.is_empty() { String::new() } else { no_region(&profile) };
        let chooses_threads = [&self.thread, &self.process, &self.executable].iter().any(|given| !given.is_empty());
        let choices: [(bool, Step, &str); 6] = [
            (
                !self.rank.is_empty(),
                &|profile| filter::tracks(profile, |_, process| self.wants_rank(run_rank, process)),
                "no sampled process has that rank; `coresample report --by rank` lists the ranks",
            ),
            (
                chooses_threads,
                &|profile| filter::tracks(profile, |thread, process| self.wants(thread, process)),
                "no sampled thread or process matches; `coresample report --by thread` or `--by process` lists them",
            ),
            (
                self.has_span(),
                &|profile| filter::between(profile, span.clone()),
                "no samples lie between --from and --to; `coresample report` shows how long the run took",
            ),
            (!self.region.is_empty(), &|profile| filter::regions(profile, &self.region), &no_region),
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
        for (index, (_, choose, complaint)) in choices.into_iter().filter(|&(is_asked, ..)| is_asked).enumerate() {
            let had_samples = !profile.samples.is_empty();
            profile = choose(profile);
            if had_samples && profile.samples.is_empty() {
                tally.emptied = tally.emptied.take().max(Some((index, complaint.into())));
            }
        }
        profile
    }

    /// `--from` and `--to`, in the run's own time.
    fn span_ns(&self, run: &Run, origin_ns: Option<u64>) -> Range<u64> {
        let delay_ns = origin_ns.map_or(0, |origin_ns| run.started_unix_ns.saturating_sub(origin_ns));
        self.from.unwrap_or(0).saturating_sub(delay_ns)..self.to.unwrap_or(u64::MAX).saturating_sub(delay_ns)
    }

    fn wants(&self, thread: &Track, process: &Process) -> bool {
        allow(&self.thread, thread.tid, &thread.name) && self.wants_process(process)
    }

    fn wants_process(&self, process: &Process) -> bool {
        let mut names = [process.command.join(" ")].into_iter().chain(process.title.clone());
        names.any(|name| allow(&self.process, process.pid, &name))
            && (self.executable.is_empty() || self.executable.iter().any(|pattern| pattern.matches_program(process)))
    }

    fn wants_rank(&self, run_rank: Option<u32>, process: &Process) -> bool {
        process.rank.or(run_rank).is_some_and(|rank| self.rank.iter().any(|wanted| wanted.contains(&rank)))
    }

    /// Those that match frames, each with its option.
    fn patterns(&self) -> impl Iterator<Item = (&'static str, &Pattern)> {
        let options = [("--focus", &self.focus), ("--ignore", &self.ignore), ("--hide", &self.hide)];
        options.into_iter().flat_map(|(option, patterns)| patterns.iter().map(move |pattern| (option, pattern)))
    }
}

/// A number is an id and nothing else: 1 must not choose `Thread-1` or `train.py --epochs 1`.
fn allow(patterns: &[Pattern], id: u32, name: &str) -> bool {
    let matches =
        |pattern: &Pattern| pattern.to_string().parse().map_or(pattern.matches(name), |given: u32| given == id);
    patterns.is_empty() || patterns.iter().any(matches)
}

fn no_region(profile: &Profile) -> String {
    let names: BTreeSet<_> = profile.marks.iter().filter_map(|mark| mark.kind.region()).collect();
    let mut listed: Vec<_> = names.iter().take(LISTED_REGIONS).map(|name| render::escape::printable(name)).collect();
    listed.extend((names.len() > LISTED_REGIONS).then_some("...".into()));
    match listed.is_empty() {
        true => "the recording has no regions; a program marks them with `coresample.region(NAME)`".into(),
        false => format!("no samples lie in a region of that name; the regions are: {}", listed.join(", ")),
    }
}
