//! Regions: when each track was in which, and the time that they hold.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::*;

/// One stay of a track in a region.
type Stay<'a> = (Range<u64>, &'a str);

/// The regions that each track was in, from moment to moment.
pub struct Regions<'a>(Table<TrackId, Vec<Stretch<'a>>>);

/// It lasts until the next.
struct Stretch<'a> {
    start_ns: u64,
    /// Outermost first, and each once.
    names: Vec<&'a str>,
}

impl MarkKind {
    pub fn region(&self) -> Option<&str> {
        match self {
            Self::RegionBegin(name)
            | Self::RegionEnd(name)
            | Self::RegionInTask(name)
            | Self::RegionResume(name)
            | Self::RegionSuspend(name) => Some(name),
            Self::Start | Self::Stop | Self::Reset => None,
        }
    }

    /// The region that the program has entered here.
    pub fn entered_region(&self) -> Option<&str> {
        self.region().filter(|_| matches!(self, Self::RegionBegin(_) | Self::RegionInTask(_)))
    }
}

impl Profile {
    /// For each track, its stays in the wanted regions. A task is also in those that its thread has opened outside tasks.
    pub(crate) fn region_stays(&self, wanted: impl Fn(&str) -> bool) -> Table<TrackId, Vec<Stay<'_>>> {
        let mut stays = self.tracks.map(|_| Vec::new());
        let mut of_threads = FxHashMap::<_, Vec<Stay>>::default();
        for (mark, name, span) in paired(&self.marks).into_iter().filter(|(_, name, _)| wanted(name)) {
            let Some(id) = mark.track else {
                let of_run = self.tracks.iter().filter(|(_, track)| self.processes[track.process].run == mark.run);
                of_run.for_each(|(track, _)| stays[track].push((span.clone(), name)));
                continue;
            };
            if matches!(mark.kind, MarkKind::RegionBegin(_)) {
                of_threads
                    .entry((self.tracks[id].process, self.tracks[id].tid))
                    .or_default()
                    .push((span.clone(), name));
            }
            stays[id].push((span, name));
        }
        let mut lives = FxHashMap::default();
        for sample in self.samples.iter().filter(|sample| self.tracks[sample.track].kind == TrackKind::Task) {
            let (first_ns, last_ns) = lives.entry(sample.track).or_insert((u64::MAX, 0));
            *first_ns = sample.time_ns.saturating_sub(sample.value).min(*first_ns);
            *last_ns = sample.time_ns.max(*last_ns);
        }
        for (id, (first_ns, last_ns)) in lives {
            let around = of_threads.get(&(self.tracks[id].process, self.tracks[id].tid)).into_iter().flatten();
            stays[id].extend(around.filter(|(span, _)| span.start <= last_ns && first_ns < span.end).cloned());
        }
        stays
    }
}

impl<'a> Regions<'a> {
    /// The profile must have been read sample by sample.
    pub fn of(profile: &'a Profile) -> Self {
        Self(profile.region_stays(|_| true).map(|stays| stretches(stays)))
    }

    /// The parts of a sample, each with the regions that it lies in, outermost first.
    pub fn parts(&self, sample: &Sample) -> impl Iterator<Item = (Sample, &[&'a str])> {
        let (stretches, sample) = (&self.0[sample.track], *sample);
        let start_ns =
            sample.time_ns.saturating_sub(if sample.activity == Activity::OffCpu { sample.value } else { 0 });
        let first = stretches.partition_point(|stretch| stretch.start_ns <= start_ns) - 1;
        (first..stretches.len()).take_while(move |&index| stretches[index].start_ns <= sample.time_ns).filter_map(
            move |index| {
                let (from_ns, to_ns) =
                    (stretches[index].start_ns, stretches.get(index + 1).map_or(u64::MAX, |next| next.start_ns));
                let is_whole = from_ns <= start_ns && sample.time_ns < to_ns;
                Some((if is_whole { sample } else { sample.within(&(from_ns..to_ns))? }, &stretches[index].names[..]))
            },
        )
    }
}

/// The first starts at 0.
fn stretches<'a>(stays: &[Stay<'a>]) -> Vec<Stretch<'a>> {
    let mut order: Vec<_> = stays.iter().filter(|(span, _)| !span.is_empty()).collect();
    order.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let mut edges: Vec<_> = order.iter().flat_map(|(span, _)| [span.start, span.end]).chain([0]).collect();
    edges.sort_unstable();
    edges.dedup();
    let (mut coming, mut open) = (order.into_iter().peekable(), Vec::<&Stay>::new());
    let stretch = |start_ns| {
        open.retain(|(span, _)| span.end > start_ns);
        open.extend(std::iter::from_fn(|| coming.next_if(|(span, _)| span.start <= start_ns)));
        let mut names = Vec::new();
        for &&(_, name) in &open {
            names.retain(|&outer| outer != name);
            names.push(name);
        }
        Stretch { start_ns, names }
    };
    edges.into_iter().map(stretch).collect()
}

/// Each mark that starts a stay, in order, with the region's name. A stay that is never left has no end.
fn paired(marks: &[Mark]) -> Vec<(&Mark, &str, Range<u64>)> {
    let (mut stays, mut open) = (Vec::<(&Mark, &str, Range<u64>)>::new(), FxHashMap::<_, Vec<usize>>::default());
    for mark in marks {
        let Some(name) = mark.kind.region() else { continue };
        let is_of_task = matches!(mark.kind, MarkKind::RegionResume(_) | MarkKind::RegionSuspend(_));
        let alike = open.entry((mark.run, mark.track, name, is_of_task)).or_default();
        match mark.kind {
            MarkKind::RegionBegin(_) | MarkKind::RegionResume(_) => {
                alike.push(stays.len());
                stays.push((mark, name, mark.time_ns..u64::MAX));
            }
            MarkKind::RegionEnd(_) | MarkKind::RegionSuspend(_) => {
                if let Some((.., span)) = alike.pop().map(|index| &mut stays[index]) {
                    span.end = mark.time_ns.max(span.start);
                }
            }
            _ => {}
        }
    }
    stays
}

/// Without the marks of the regions that lie outside a span of time.
pub(crate) fn marks_within(marks: &[Mark], span_ns: &Range<u64>) -> Vec<Mark> {
    let overlapping =
        paired(marks).into_iter().filter(|(.., stay)| stay.start <= span_ns.end && span_ns.start <= stay.end);
    let earlier = overlapping.filter(|(.., stay)| stay.start < span_ns.start).map(|(mark, ..)| mark);
    let stays = |mark: &&Mark| mark.kind.region().is_none() || (span_ns.start..=span_ns.end).contains(&mark.time_ns);
    earlier.chain(marks.iter().filter(stays)).cloned().collect()
}
