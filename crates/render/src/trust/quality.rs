//! How much of a profile is whole, named and placed.

use profile::{Activity, CallTree, FrameId, FunctionFlags, Metric, StackId, Table, Weight, state};

use crate::figures::{count, counted, percent};

#[derive(Clone, Debug, Default)]
pub struct Quality {
    /// The engines of all runs, each once.
    pub engines: Vec<&'static str>,
    pub samples: u64,
    /// Samples per second of user time, if there was any.
    pub rate: Option<f64>,
    /// The share of the sampled weight whose stacks have no gap.
    pub unwound: f64,
    /// The share of the sampled weight whose innermost code has a name.
    pub named: f64,
    /// The share of the sampled weight whose innermost code has a source line.
    pub with_lines: f64,
    /// The share of all time that was spent but not sampled.
    pub lost: f64,
}

impl Quality {
    pub fn of(tree: &CallTree) -> Self {
        let profile = tree.profile;
        let (gaps, code) =
            (profile.innermost(|frame| state::is_gap(&profile.functions[frame.function])), profile.innermost_code());
        let is_named = profile.functions.map(|function| !function.flags.contains(FunctionFlags::UNNAMED));
        let merits = |(stack, leaf): (_, &Option<FrameId>)| {
            let leaf = leaf.map(|frame| &profile.frames[frame]);
            [
                gaps[stack].is_none(),
                leaf.is_some_and(|leaf| is_named[leaf.function]),
                leaf.is_some_and(|leaf| leaf.line > 0),
            ]
        };
        let merits: Table<StackId, _> = code.iter().map(merits).collect();
        let ([mut user, mut lost, mut sampled], mut with_merit) = ([Weight::default(); 3], [Weight::default(); 3]);
        for sample in profile.shown_samples() {
            let weight = Weight::of(sample);
            if sample.activity == Activity::Lost {
                lost += weight;
                continue;
            }
            sampled += weight;
            if sample.activity == Activity::User {
                user += weight;
            }
            for (sum, has_it) in with_merit.iter_mut().zip(merits[sample.stack]) {
                sum.value += weight.value * u64::from(has_it);
            }
        }
        let [unwound, named, with_lines] = with_merit;
        let mut engines: Vec<_> = profile.runs.rows().iter().map(|run| run.engine.name()).collect();
        engines.sort_unstable();
        engines.dedup();
        Self {
            engines,
            samples: tree.whole.samples,
            rate: (user.value > 0 && profile.metric == Metric::Time)
                .then(|| user.samples as f64 * 1e9 / user.value as f64),
            unwound: unwound.share_of(sampled),
            named: named.share_of(sampled),
            with_lines: with_lines.share_of(sampled),
            lost: lost.share_of(tree.whole),
        }
    }

    /// All of it in one line.
    pub fn line(&self) -> String {
        let mut parts = Vec::new();
        if !self.engines.is_empty() {
            let rate = self.rate.map(|rate| format!(" at {} Hz", count(rate.round() as u64)));
            parts.push(format!("{} engine{}", self.engines.join(" and "), rate.unwrap_or_default()));
        }
        parts.push(counted(self.samples, "sample"));
        if self.samples > 0 {
            let [unwound, named, with_lines] = [self.unwound, self.named, self.with_lines].map(percent);
            parts.push(format!("{unwound} unwound to the root, {named} named, {with_lines} with lines"));
        }
        if self.lost >= 0.001 {
            parts.push(format!("{} lost", percent(self.lost)));
        }
        parts.join(", ")
    }
}
