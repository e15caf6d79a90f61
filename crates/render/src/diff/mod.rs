//! `diff`: what grew or shrank between two profiles.

mod json;
mod lines;
mod page;
mod text;
mod tree;

use std::cmp::Reverse;

use profile::compare::{Change, Comparison, compare};
use profile::{CallTree, Frame, FunctionFlags, FunctionId, Profile, Unit, filter};

use crate::escape::printable;
use crate::figures::percent;
use crate::labels::{Place, without_tags};
use crate::report::Sort;
use crate::{captions, trust};

pub struct Diff<'a> {
    old: CallTree<'a>,
    new: CallTree<'a>,
    whole: Change,
    functions: Vec<Row>,
    /// The user's own code, with the libraries that it calls.
    own_functions: Vec<Row>,
    own_lines: Vec<Row>,
    /// Only in a diff by line.
    lines: Option<Vec<Row>>,
    sort: Sort,
}

/// A function, or one of its lines.
struct Row {
    /// In each profile that has samples of it.
    sides: [Option<(FunctionId, Option<Place>)>; 2],
    is_in_both: bool,
    own: Change,
    total: Change,
}

impl Row {
    fn chosen(&self, sort: Sort) -> Change {
        match sort {
            Sort::Own => self.own,
            Sort::Total => self.total,
        }
    }

    /// The side of the new profile, if that has it, and what it is there.
    fn latest(&self) -> (usize, FunctionId, Option<Place>) {
        match self.sides {
            [_, Some((function, place))] => (1, function, place),
            [Some((function, place)), None] => (0, function, place),
            [None, None] => unreachable!("a row comes from one of the profiles"),
        }
    }
}

/// Changes beyond the noise first; within each group, the largest first.
fn sorted(mut rows: Vec<Row>, sort: Sort) -> Vec<Row> {
    rows.sort_by_key(|row| {
        let change = row.chosen(sort);
        Reverse((change.is_significant(), change.growth().unsigned_abs(), row.total.new.value))
    });
    rows
}

fn function_rows(comparison: &Comparison) -> Vec<Row> {
    let rows = comparison.functions.iter().map(|function| Row {
        sides: [function.old, function.new].map(|id| id.map(|id| (id, None))),
        is_in_both: function.old.and(function.new).is_some(),
        own: function.own,
        total: function.total,
    });
    rows.collect()
}

impl<'a> Diff<'a> {
    pub fn new(old: &'a Profile, new: &'a Profile, sort: Sort) -> Self {
        // A view keeps the ids of functions and files, so its rows can be shown with the whole profiles.
        let folded = [old, new].map(|profile| filter::fold_libraries(profile.clone()));
        let trees = folded.each_ref().map(CallTree::new);
        let own = compare(&trees[0], &trees[1]);
        let [own_functions, own_lines] = [function_rows(&own), lines::rows(trees.each_ref(), &own)].map(|mut rows| {
            rows.retain(|row| {
                let (side, function, place) = row.latest();
                let file = place.and_then(|place| if let Place::Line(file, _) = place { Some(file) } else { None });
                folded[side].is_users(&Frame { file, ..Frame::of(function) }) && place.is_some() == file.is_some()
            });
            sorted(rows, sort)
        });
        let (old, new) = (CallTree::new(old), CallTree::new(new));
        let all = compare(&old, &new);
        let functions = sorted(function_rows(&all), sort);
        Self { old, new, whole: all.whole, functions, own_functions, own_lines, lines: None, sort }
    }

    /// Lists lines in place of functions.
    pub fn by_line(self) -> Self {
        let rows = lines::rows([&self.old, &self.new], &compare(&self.old, &self.new));
        Self { lines: Some(sorted(rows, self.sort)), ..self }
    }

    /// A sentence for the whole program and for each function that grew beyond the noise, and by more than
    /// `threshold`, a share of the old profile's whole.
    pub fn regressions(&self, threshold: f64) -> Vec<String> {
        let functions = self.functions.iter().map(|function| (self.name(function), function.chosen(self.sort)));
        let limit = threshold * self.whole.old.value as f64;
        std::iter::once(("the whole program".into(), self.whole))
            .chain(functions)
            .filter(|(_, change)| change.is_significant() && change.growth() as f64 > limit)
            .map(|(name, change)| {
                let (name, growth) = (printable(&name), self.unit().format(change.growth().unsigned_abs()));
                let threshold = percent(threshold);
                match self.unit() {
                    Unit::Nanoseconds => {
                        format!("{name} got {growth} slower, which is more than {threshold} of the old time")
                    }
                    Unit::Bytes => {
                        let measure = captions::measure(self.old.profile);
                        format!("{name} grew by {growth}, which is more than {threshold} of the old {measure}")
                    }
                }
            })
            .collect()
    }

    fn unit(&self) -> Unit {
        self.new.profile.unit()
    }

    fn profile(&self, side: usize) -> &'a Profile {
        [self.old.profile, self.new.profile][side]
    }

    fn name(&self, row: &Row) -> String {
        let (side, id, _) = row.latest();
        self.name_of(side, id)
    }

    fn name_of(&self, side: usize, id: FunctionId) -> String {
        let profile = self.profile(side);
        let function = &profile.functions[id];
        match function.module.filter(|_| function.flags.contains(FunctionFlags::UNNAMED)) {
            Some(module) => format!("unnamed code in {}", without_tags(profile.modules[module].name())),
            None => function.name.clone(),
        }
    }

    /// What makes the amounts of either profile doubtful.
    fn doubts(&self) -> impl Iterator<Item = String> {
        [("Old", &self.old), ("New", &self.new)].into_iter().flat_map(|(side, tree)| {
            trust::doubts_on_amounts(tree).into_iter().map(move |note| format!("{side} profile: {note}"))
        })
    }

    /// What makes the two profiles hard to compare.
    fn notes(&self) -> Vec<String> {
        let runs = self.old.profile.runs.rows().first().zip(self.new.profile.runs.rows().first());
        let runs = runs.filter(|_| self.unit() == Unit::Nanoseconds);
        let differences = runs.into_iter().flat_map(|(old, new)| {
            [(old.clock != new.clock, "clocks"), (old.machine.cpu_model != new.machine.cpu_model, "CPU models")]
        });
        let differences = differences.filter(|&(differs, _)| differs);
        differences
            .map(|(_, what)| format!("The profiles have different {what}, so their times do not compare."))
            .collect()
    }
}
