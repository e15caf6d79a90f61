//! The source text that the page carries: the user's files whole, and of libraries the lines around the sampled ones.
//! A few seconds with pandas touch more than ten megabytes of it.

use std::ops::Range;

use profile::{CallTree, FileId, Frame, Metric, Profile};
use serde::Serialize;

use super::document::text;
use crate::labels::Labels;
use crate::source::Sources;

/// A file of the user's that does not fit is treated as a library's.
const WHOLE_BYTES: usize = 16 << 20;
/// Once excerpts have taken this much, colder lines get none of their neighbours.
const EXCERPT_BYTES: usize = 500_000;
/// For a line with at least this share of a metric, how many lines are kept on each side.
const CONTEXTS: [(f64, usize); 3] = [(0.01, 30), (0.001, 8), (0.0, 2)];

#[derive(Serialize)]
pub struct File {
    label: String,
    path: String,
    /// The lines that were left out are empty.
    text: Option<String>,
    /// The indices of the lines that were kept, unless all were.
    excerpts: Option<Vec<Range<usize>>>,
    /// Why there is no text.
    reason: Option<String>,
}

pub fn files(profile: &Profile, labels: &Labels, wanted: &[FileId], metrics: &[Metric]) -> Vec<File> {
    let sources = Sources::new(profile);
    let (mut whole_room, mut excerpt_room) = (WHOLE_BYTES, EXCERPT_BYTES);
    let mut kept = profile.files.map(|_| Vec::new());
    for (frame, share) in hottest_frames(profile, metrics) {
        let function = &profile.functions[frame.function];
        let context = CONTEXTS.iter().find(|&&(least, _)| share >= least).map_or(0, |&(_, lines)| lines);
        for (file, line, context) in [(frame.file, frame.line, context), (function.file, function.line, 0)] {
            let Some((file, Ok(lines))) = file.map(|file| (file, sources.lines(file))) else { continue };
            if kept[file].is_empty() {
                let bytes = lines.iter().map(String::len).sum();
                let is_whole = profile.is_users(&frame) && bytes <= whole_room;
                whole_room -= if is_whole { bytes } else { 0 };
                kept[file] = vec![is_whole; lines.len()];
            }
            let (line, context) = (line as usize, if excerpt_room > 0 { context } else { 0 });
            for index in line.saturating_sub(context + 1)..(line + context).min(lines.len()) {
                if !std::mem::replace(&mut kept[file][index], true) {
                    excerpt_room = excerpt_room.saturating_sub(lines[index].len());
                }
            }
        }
    }
    let file = |&id: &FileId| {
        let (lines, kept) = (sources.lines(id), &kept[id]);
        let shown = |lines: &[String]| {
            let shown = lines.iter().zip(kept).map(|(line, &is_kept)| if is_kept { line.as_str() } else { "" });
            shown.collect::<Vec<_>>().join("\n")
        };
        File {
            label: text(labels.file(id)),
            path: text(&profile.files[id].path),
            text: lines.ok().map(shown),
            excerpts: kept.contains(&false).then(|| runs(kept)),
            reason: lines.err().map(text),
        }
    };
    wanted.iter().map(file).collect()
}

/// Each frame with its share of each metric that it has any of, the greatest first.
fn hottest_frames(profile: &Profile, metrics: &[Metric]) -> Vec<(Frame, f64)> {
    let mut shares = Vec::new();
    for &metric in metrics {
        let tree = CallTree::of_these(profile, profile.samples_of(metric));
        let costs = tree.by_stack(|stack| Some(profile.stacks[stack].frame));
        shares.extend(costs.into_iter().map(|(id, cost)| (profile.frames[id], cost.total.share_of(tree.whole))));
    }
    shares.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    shares
}

fn runs(kept: &[bool]) -> Vec<Range<usize>> {
    let mut runs = Vec::<Range<usize>>::new();
    for index in (0..kept.len()).filter(|&index| kept[index]) {
        match runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => runs.push(index..index + 1),
        }
    }
    runs
}
