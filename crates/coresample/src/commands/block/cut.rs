//! Making the recording of one block out of one that holds it.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use profile::recording::{self, Detail, Writer};
use profile::{Activity, Ending, Mark, MarkKind, ProcessId, Profile, Run, Source, StackId, Table, filter};

/// The input is a series of parts, each after its length: the recording, and then names and texts of files by turns.
#[derive(clap::Args)]
pub struct Cut {
    /// The region that the block is
    name: String,

    /// The recording was made for this block alone
    #[arg(long)]
    whole: bool,

    /// Stacks that pass through this file start there
    #[arg(long, value_name = "FILE")]
    root: Option<String>,

    /// The agent was loaded late, and children that ended within the block had used this much CPU time
    #[arg(long, value_name = "NS")]
    late_children: Option<u64>,

    /// Words to show in place of the process's command
    #[arg(long)]
    title: Option<String>,
}

impl Cut {
    pub fn execute(self) -> Result<()> {
        let mut input = Vec::new();
        io::stdin().read_to_end(&mut input)?;
        let mut parts = parts(&input);
        let recording = parts.next().context("there is no recording on standard input")?;
        let profile = recording::read(recording, Detail::Samples);

        let mut profile = self.apply(profile.map_err(|error| anyhow!("the block's recording {error}"))?)?;
        add_sources(&mut profile, &std::iter::from_fn(|| parts.next().zip(parts.next())).collect());
        self.root.iter().for_each(|path| start_stacks_at(&mut profile, path));
        self.late_children.iter().for_each(|&children_ns| super::late::explain(&mut profile, children_ns));
        if let Some(title) = &self.title {
            let command: Vec<_> = title.split(' ').map(String::from).collect();
            profile.runs = profile.runs.map(|run| Run { command: command.clone(), ..run.clone() });
        }
        Ok(Writer::new(io::stdout().lock())?.append(&mut profile)?)
    }

    fn apply(&self, mut profile: Profile) -> Result<Profile> {
        let mut take = |kind| Some(profile.marks.remove(profile.marks.iter().rposition(|mark| mark.kind == kind)?));
        let (begin, end) =
            (take(MarkKind::RegionBegin(self.name.clone())), take(MarkKind::RegionEnd(self.name.clone())));
        let last_ns = profile.samples.iter().map(|sample| sample.time_ns).max().unwrap_or(0);
        let span = begin.as_ref().map_or(0, |mark| mark.time_ns)..end.as_ref().map_or(last_ns, |mark| mark.time_ns);

        if self.whole {
            // Time that no sample accounts for is known only after the end.
            let lost = profile.samples.iter_mut().filter(|sample| sample.activity == Activity::Lost);
            lost.for_each(|sample| sample.time_ns = sample.time_ns.min(span.end.saturating_sub(1)).max(span.start));
        } else {
            let thread = begin.and_then(|mark| mark.thread);
            let thread = thread.context("the recording has no start of this block; its disk may be full")?;
            let family = descendants(&profile, profile.threads[thread].process);
            let is_family = profile.threads.map(|thread| family[thread.process]);
            profile.samples.retain(|sample| is_family[sample.thread]);
            profile.marks.retain(|mark| mark.thread.is_none_or(|thread| is_family[thread]));
            // What held the machine back is known only for the whole run.
            profile.runs = profile.runs.map(|run| Run { ending: None, ..run.clone() });
        }
        profile = filter::between(profile, span.clone());
        shift(&mut profile, &span);
        Ok(profile)
    }
}

fn parts(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
        rest.split_off(..usize::try_from(len).ok()?)
    })
}

/// With the process itself.
fn descendants(profile: &Profile, ancestor: ProcessId) -> Table<ProcessId, bool> {
    let mut family = Table::default();
    for (id, process) in profile.processes.iter() {
        family.push(id == ancestor || process.parent.is_some_and(|parent| family[parent]));
    }
    family
}

/// Makes the run start and end with the block.
fn shift(profile: &mut Profile, span: &Range<u64>) {
    let duration_ns = span.end.saturating_sub(span.start);
    let within = |time_ns: u64| time_ns.saturating_sub(span.start).min(duration_ns);
    let was_paused = profile.marks.iter().any(|mark| mark.kind == MarkKind::Stop && span.contains(&mark.time_ns));
    profile.marks = regions_in(std::mem::take(&mut profile.marks), span);
    profile.marks.iter_mut().for_each(|mark| mark.time_ns = within(mark.time_ns));
    profile.samples.iter_mut().for_each(|sample| sample.time_ns = within(sample.time_ns));
    profile.processes =
        profile.processes.map(|process| profile::Process { started_ns: within(process.started_ns), ..process.clone() });
    profile.runs = profile.runs.map(|run| {
        let mut run = run.clone();
        run.started_unix_ns = run.started_unix_ns.saturating_add(span.start);
        run.notes.extend(was_paused.then(|| "Sampling was paused from elsewhere for a part of this block.".into()));
        let (steal_ns, throttled_ns) = run.ending.as_ref().map_or((0, 0), |end| (end.steal_ns, end.throttled_ns));
        run.ending = Some(Ending { duration_ns, exit: None, steal_ns, throttled_ns });
        run
    });
}

/// The marks of the regions that overlap the span.
fn regions_in(marks: Vec<Mark>, span: &Range<u64>) -> Vec<Mark> {
    let mut kept: Vec<Mark> = Vec::new();
    for mark in marks.into_iter().filter(|mark| mark.time_ns <= span.end) {
        match &mark.kind {
            MarkKind::RegionEnd(name) if mark.time_ns < span.start => {
                let begin = MarkKind::RegionBegin(name.clone());
                let opened = kept.iter().rposition(|open| open.thread == mark.thread && open.kind == begin);
                opened.map(|position| kept.remove(position));
            }
            MarkKind::RegionBegin(_) | MarkKind::RegionEnd(_) => kept.push(mark),
            MarkKind::Start | MarkKind::Stop | MarkKind::Reset => {}
        }
    }
    kept
}

/// Gives their text to files that only the interpreter has, such as a notebook's cells.
fn add_sources(profile: &mut Profile, texts: &HashMap<&[u8], &[u8]>) {
    profile.files = profile.files.map(|file| match (&file.source, texts.get(file.path.as_bytes())) {
        (Source::Unavailable(_), Some(text)) => {
            profile::SourceFile { path: file.path.clone(), source: Source::Bytes(text.to_vec()) }
        }
        _ => file.clone(),
    });
}

/// Takes away the callers of a file's outermost frame. Stacks that have become equal are joined by the next reader.
fn start_stacks_at(profile: &mut Profile, path: &str) {
    let in_file =
        profile.frames.map(|frame| profile.file_of(frame).is_some_and(|file| profile.files[file].path == path));
    let mut has_passed: Table<StackId, bool> = Table::default();
    let mut stacks = Table::default();
    for &stack in profile.stacks.rows() {
        let is_below = stack.parent.is_some_and(|parent| has_passed[parent]);
        has_passed.push(is_below || in_file[stack.frame]);
        stacks.push(profile::Stack { parent: stack.parent.filter(|_| is_below || !in_file[stack.frame]), ..stack });
    }
    profile.stacks = stacks;
}
