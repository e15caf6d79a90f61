//! The columns that show time and memory side by side.

use profile::{CallTree, FileId, FunctionId, Metric, Profile, Weight};
use rustc_hash::FxHashMap;

use super::heat::line_of;
use crate::terminal::{Column, Text, cells};

/// The metrics whose samples a listing uses beside those of the profile's own.
pub const METRICS: &[Metric] = &[Metric::Time, Metric::Peak, Metric::Allocated];

/// The total of each line in one metric.
pub struct Beside {
    metric: Metric,
    whole: Weight,
    lines: FxHashMap<(FileId, u32), Weight>,
    /// Each line with a function that it is in.
    pub functions: Vec<((FileId, u32), FunctionId)>,
}

impl Beside {
    /// None for a recording without allocations.
    pub fn all(profile: &Profile) -> Vec<Self> {
        let metrics = match profile.metric {
            _ if !profile.has_allocations() => vec![],
            Metric::Time => vec![Metric::Peak, Metric::Allocated],
            memory => vec![memory, Metric::Time],
        };
        metrics.into_iter().map(|metric| Self::new(profile, metric)).collect()
    }

    fn new(profile: &Profile, metric: Metric) -> Self {
        let tree = CallTree::of_these(profile, profile.samples_of(metric));
        let lines = tree.by_frame(line_of).into_iter().map(|(line, cost)| (line, cost.total)).collect();
        let functions = tree.by_frame(|frame| Some((line_of(frame)?, frame.function)));
        Self { metric, whole: tree.whole, lines, functions: functions.into_iter().map(|(key, _)| key).collect() }
    }

    pub fn column(&self) -> Column {
        Column::amount(self.metric).titled(match self.metric {
            Metric::Time | Metric::ThreadTime => "Time",
            Metric::Peak => "Peak",
            Metric::Allocated => "Allocated",
            Metric::Retained => "Retained",
            Metric::Resident => "Resident",
            Metric::Live => "Live",
            Metric::Stall => "Stalls",
        })
    }

    pub fn cell(&self, line: (FileId, u32)) -> Text {
        self.lines.get(&line).map(|&weight| cells::amount_of(weight, self.metric)).unwrap_or_default()
    }

    pub fn has_share(&self, line: (FileId, u32), least_share: f64) -> bool {
        self.lines.get(&line).is_some_and(|weight| weight.share_of(self.whole) >= least_share)
    }
}
