//! How much of a profile is whole, named and placed.

use profile::{Activity, CallTree, FunctionFlags, Weight, state};

use crate::figures::{count, counted, percent};

#[derive(Clone, Debug, Default)]
pub struct Quality {
    /// The engines of all runs, each once.
    pub engines: Vec<&'static str>,
    pub samples: u64,
    /// Samples per second of user time, if there was any.
    pub rate: Option<f64>,
    /// The share of the sampled time whose stacks have no gap.
    pub unwound: f64,
    /// The share of the sampled time whose innermost code has a name.
    pub named: f64,
    /// The share of the sampled time whose innermost code has a source line.
    pub with_lines: f64,
    /// The share of all time that was spent but not sampled.
    pub lost: f64,
}

impl Quality {
    pub fn of(tree: &CallTree) -> Self {
        let profile = tree.profile;
        let gaps = profile.innermost(|frame| state::is_gap(&profile.functions[frame.function]));
        let code = profile.innermost_code();
        let [mut user, mut lost, mut sampled, mut unwound, mut named, mut with_lines] = [Weight::default(); 6];
        for sample in &profile.samples {
            let weight = Weight::of(sample);
            if sample.activity == Activity::Lost {
                lost += weight;
                continue;
            }
            let leaf = code[sample.stack];
            let is_named = |frame| !profile.function_of(frame).flags.contains(FunctionFlags::UNNAMED);
            for (sum, counts) in [
                (&mut sampled, true),
                (&mut user, sample.activity == Activity::User),
                (&mut unwound, gaps[sample.stack].is_none()),
                (&mut named, leaf.is_some_and(is_named)),
                (&mut with_lines, leaf.is_some_and(|frame| profile.frames[frame].line > 0)),
            ] {
                if counts {
                    *sum += weight;
                }
            }
        }
        let mut engines: Vec<_> = profile.runs.rows().iter().map(|run| run.engine.name()).collect();
        engines.sort_unstable();
        engines.dedup();
        Self {
            engines,
            samples: tree.whole.samples,
            rate: (user.ns > 0).then(|| user.samples as f64 * 1e9 / user.ns as f64),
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
