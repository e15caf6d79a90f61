//! `diff`: what got slower or faster between two profiles.

mod json;
mod text;

use std::cmp::Reverse;

use profile::compare::{Change, FunctionChange, compare};
use profile::{CallTree, FunctionFlags, FunctionId, Profile};

use crate::escape::printable;
use crate::figures::{duration, percent};
use crate::labels::without_tags;
use crate::report::Sort;

pub struct Diff<'a> {
    old: CallTree<'a>,
    new: CallTree<'a>,
    whole: Change,
    /// Changes beyond the noise first; within each group, the largest first.
    functions: Vec<FunctionChange>,
    sort: Sort,
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Profile, new: &'a Profile, sort: Sort) -> Self {
        let (old, new) = (CallTree::new(old), CallTree::new(new));
        let mut comparison = compare(&old, &new);
        comparison.functions.sort_by_key(|function| {
            let change = chosen(function, sort);
            Reverse((change.is_significant(), change.growth_ns().unsigned_abs(), function.total.new.ns))
        });
        Self { old, new, whole: comparison.whole, functions: comparison.functions, sort }
    }

    /// A sentence for the whole program and for each function that got slower beyond the noise, and by more than
    /// `threshold`, a share of the old profile's whole time.
    pub fn regressions(&self, threshold: f64) -> Vec<String> {
        let functions = self.functions.iter().map(|function| (self.name(function), chosen(function, self.sort)));
        let limit_ns = threshold * self.whole.old.ns as f64;
        std::iter::once(("the whole program".into(), self.whole))
            .chain(functions)
            .filter(|(_, change)| change.is_significant() && change.growth_ns() as f64 > limit_ns)
            .map(|(name, change)| {
                let (name, growth) = (printable(&name), duration(change.growth_ns().unsigned_abs()));
                format!("{name} got {growth} slower, which is more than {} of the old time", percent(threshold))
            })
            .collect()
    }

    /// The function as the new profile has it, or else as the old one had it.
    fn latest(&self, function: &FunctionChange) -> (&'a Profile, FunctionId) {
        match (function.old, function.new) {
            (_, Some(id)) => (self.new.profile, id),
            (Some(id), None) => (self.old.profile, id),
            (None, None) => unreachable!("a compared function comes from one of the profiles"),
        }
    }

    fn name(&self, function: &FunctionChange) -> String {
        let (profile, id) = self.latest(function);
        let function = &profile.functions[id];
        match function.module.filter(|_| function.flags.contains(FunctionFlags::UNNAMED)) {
            Some(module) => format!("unnamed code in {}", without_tags(profile.modules[module].name())),
            None => function.name.clone(),
        }
    }

    /// What makes the two profiles hard to compare.
    fn notes(&self) -> Vec<String> {
        let runs = self.old.profile.runs.rows().first().zip(self.new.profile.runs.rows().first());
        let differences = runs.into_iter().flat_map(|(old, new)| {
            [(old.clock != new.clock, "clocks"), (old.machine.cpu_model != new.machine.cpu_model, "CPU models")]
        });
        let differences = differences.filter(|&(differs, _)| differs);
        differences
            .map(|(_, what)| format!("The profiles have different {what}, so their times do not compare."))
            .collect()
    }
}

fn chosen(function: &FunctionChange, sort: Sort) -> Change {
    match sort {
        Sort::Own => function.own,
        Sort::Total => function.total,
    }
}
