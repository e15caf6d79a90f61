//! Making the recording of one block out of one that holds it.

use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;

use anyhow::{Context, Result, anyhow};
use profile::memory::MemoryChange;
use profile::recording::{self, Detail, Writer};
use profile::{Activity, Ending, MarkKind, ProcessId, Profile, Run, Source, StackId, Table, filter};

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

    /// A kernel's file for a notebook's cell, and that cell's number
    #[arg(long, value_name = "FILE=NUMBER")]
    cell: Vec<String>,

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
        let texts: Vec<_> = std::iter::from_fn(|| parts.next().zip(parts.next())).collect();
        add_sources(&mut profile, &texts.iter().copied().collect());
        let file = |&(path, text): &(&[u8], &[u8])| profile::SourceFile {
            path: String::from_utf8_lossy(path).into(),
            source: Source::Bytes(text.into()),
        };
        profile = profile::place_shipped(profile, &texts.iter().map(file).collect::<Vec<_>>());
        self.root.iter().for_each(|path| start_stacks_at(&mut profile, path));
        name_cells(&mut profile, &self.cell.iter().filter_map(|cell| cell.rsplit_once('=')).collect());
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
            let thread = begin.and_then(|mark| mark.track);
            let thread = thread.context("the recording has no start of this block; its disk may be full")?;
            let family = descendants(&profile, profile.tracks[thread].process);
            let is_family = profile.tracks.map(|thread| family[thread.process]);
            profile.samples.retain(|sample| is_family[sample.track]);
            profile.marks.retain(|mark| mark.track.is_none_or(|thread| is_family[thread]));
            profile.memory_events.retain(|event| family[event.process]);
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
    profile.marks.retain(|mark| mark.kind.region().is_some());
    profile.marks.iter_mut().for_each(|mark| mark.time_ns = within(mark.time_ns));
    profile.samples.iter_mut().for_each(|sample| sample.time_ns = within(sample.time_ns));
    // Resident memory is told only when it changes, so the last reading from before holds at the start.
    let is_reading = |change| matches!(change, MemoryChange::Resident { .. } | MemoryChange::Exit);
    let before = profile.memory_events.iter().filter(|event| event.time_ns < span.start && is_reading(event.change));
    let resident_at_start: HashMap<_, _> = before.map(|&event| (event.process, event)).collect();
    profile.memory_events.retain(|event| match event.change {
        MemoryChange::Untouched { .. } => event.time_ns >= span.start,
        _ => span.contains(&event.time_ns) || resident_at_start.get(&event.process) == Some(event),
    });
    for event in &mut profile.memory_events {
        event.time_ns = within(event.time_ns);
        // The kernel's high-water mark may be from before the block.
        if let MemoryChange::Resident { peak_bytes, .. } = &mut event.change {
            *peak_bytes = 0;
        }
    }
    profile.processes =
        profile.processes.map(|process| profile::Process { started_ns: within(process.started_ns), ..process.clone() });
    profile.runs = profile.runs.map(|run| {
        let mut run = run.clone();
        run.started_unix_ns = run.started_unix_ns.saturating_add(span.start);
        run.notes.extend(was_paused.then_some(profile::Note::BlockPaused));
        let (steal_ns, throttled_ns) = run.ending.as_ref().map_or((0, 0), |end| (end.steal_ns, end.throttled_ns));
        run.ending = Some(Ending { duration_ns, exit: None, steal_ns, throttled_ns });
        run
    });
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

/// A kernel names a cell after a temporary file that does not exist. It gets the name that it has in a terminal.
fn name_cells(profile: &mut Profile, numbers: &HashMap<&str, &str>) {
    profile.files = profile.files.map(|file| match numbers.get(file.path.as_str()) {
        Some(number) => {
            let path = format!("<ipython-input-{number}-{}>", file.name().trim_end_matches(".py"));
            profile::SourceFile { path, source: file.source.clone() }
        }
        None => file.clone(),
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
