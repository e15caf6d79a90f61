//! What formats with a time axis need: each track's samples, and marks as spans.

use std::collections::BTreeMap;

use profile::{MarkKind, Profile, Sample, TrackId};

/// The tracks that have samples, each with its samples in order of time.
pub fn by_track(profile: &Profile) -> BTreeMap<TrackId, Vec<&Sample>> {
    let mut tracks = BTreeMap::<_, Vec<_>>::new();
    profile.samples.iter().for_each(|sample| tracks.entry(sample.track).or_default().push(sample));
    tracks.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time_ns));
    tracks
}

/// A region, or the instant of a start, stop or reset.
pub struct Span<'a> {
    pub name: &'a str,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
}

/// The marks that concern a track. A region that was never left lasts until `end_ns`.
pub fn spans(profile: &Profile, track: TrackId, end_ns: u64) -> Vec<Span<'_>> {
    let run = profile.processes[profile.tracks[track].process].run;
    let (mut spans, mut open) = (Vec::new(), Vec::new());
    for mark in profile.marks.iter().filter(|mark| mark.run == run && mark.track.is_none_or(|own| own == track)) {
        let instant = |name| Span { name, start_ns: mark.time_ns, end_ns: None };
        match &mark.kind {
            MarkKind::Start => spans.push(instant("start")),
            MarkKind::Stop => spans.push(instant("stop")),
            MarkKind::Reset => spans.push(instant("reset")),
            MarkKind::RegionInTask(_) => {}
            MarkKind::RegionBegin(name) | MarkKind::RegionResume(name) => {
                open.push(spans.len());
                spans.push(Span { end_ns: Some(end_ns.max(mark.time_ns)), ..instant(name) });
            }
            MarkKind::RegionEnd(name) | MarkKind::RegionSuspend(name) => {
                if let Some(position) = open.iter().rposition(|&index| spans[index].name == name) {
                    let span = &mut spans[open.remove(position)];
                    span.end_ns = Some(mark.time_ns.max(span.start_ns));
                }
            }
        }
    }
    spans
}
