//! The self time of lines and operations, by cause.

use causes::Operations;
use profile::{Causes, Metric, Profile};
use rustc_hash::FxHashMap;

use super::By;
use super::operations::Doing;
use super::rows::Subject;
use crate::labels::Place;

#[derive(Default)]
pub struct Why {
    lines: FxHashMap<Place, Causes>,
    doings: FxHashMap<Doing, Causes>,
    /// Only for a report by operation.
    operations: Option<Operations>,
    is_time: bool,
}

impl Why {
    pub fn new(profile: &Profile, by: By) -> Self {
        let operations = (by == By::Operation).then(|| Operations::new(profile));
        let mut why = Self { operations, is_time: profile.metric == Metric::Time, ..Self::default() };
        for sample in profile.shown_samples().filter(|sample| sample.cause.is_some()) {
            match &why.operations {
                Some(operations) => why.doings.entry(Doing::of(operations, sample.stack)).or_default().add(sample),
                None => {
                    let leaf = &profile.frames[profile.stacks[sample.stack].frame];
                    why.lines.entry(Place::of(leaf)).or_default().add(sample);
                }
            }
        }
        why
    }

    /// Nothing for the kinds of row, and the metrics, that have no causes.
    pub fn get(&self, subject: Subject) -> Option<Causes> {
        let causes = match subject {
            Subject::Line(place, _) => self.lines.get(&place),
            Subject::Operation(doing) => self.doings.get(&doing),
            _ => return None,
        };
        self.is_time.then(|| causes.copied().unwrap_or_default())
    }

    /// See [`Doing::words`].
    pub fn words(&self, doing: Doing) -> (&str, Option<&str>) {
        self.operations.as_ref().map(|operations| doing.words(operations)).unwrap_or_default()
    }
}
