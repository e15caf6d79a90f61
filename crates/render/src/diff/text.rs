//! A diff for the terminal.

use std::io::{self, Write};

use profile::compare::{Change, FunctionChange};

use super::{Diff, chosen};
use crate::figures::{counted, duration};
use crate::headline::headline;
use crate::labels::Labels;
use crate::report::Sort;
use crate::terminal::{Column, Grid, Paint, Style, Text, write_paragraph};
use crate::trust;

/// Changes within the noise are shown only to say that the large functions held still.
const NOISY_ROWS: usize = 8;

impl Diff<'_> {
    /// Without a `limit`, every function is listed.
    pub fn write(&self, limit: Option<usize>, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let inset = Style { width: style.width.map(|width| width.saturating_sub(5)), ..*style };
        for (side, tree) in [("Old  ", &self.old), ("New  ", &self.new)] {
            Text::faint(side).then(headline(tree, &inset)).write(style, out)?;
        }
        verdict(self.whole).write(style, out)?;
        if !self.functions.is_empty() {
            writeln!(out)?;
            self.write_functions(limit, style, out)?;
        }
        writeln!(out)?;
        let doubts = [("Old", &self.old), ("New", &self.new)].into_iter().flat_map(|(side, tree)| {
            trust::doubts_on_times(tree).into_iter().map(move |note| format!("{side} profile: {note}"))
        });
        self.notes().into_iter().chain(doubts).try_for_each(|note| trust::write_note(&note, style, out))?;
        let legend = "~ marks a change within the sampling noise. A busy machine adds noise of its own.";
        write_paragraph(Text::default(), legend, Paint::Faint, style, out)
    }

    fn write_functions(&self, limit: Option<usize>, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let (first, second) = if self.sort == Sort::Own { ("Self", "Total") } else { ("Total", "Self") };
        let mut grid = Grid::new([
            Column::figure(first),
            Column::figure("Noise").optional(),
            Column::figure("By"),
            Column::figure("Old").optional(),
            Column::figure("New").optional(),
            Column::figure(second).optional(),
            Column::text("Function"),
            Column::path("Where"),
        ]);
        let labels = [&self.old, &self.new].map(|tree| Labels::new(tree.profile));
        let significant = self.functions.partition_point(|function| chosen(function, self.sort).is_significant());
        let shown = limit.map_or(usize::MAX, |limit| limit.min(significant + NOISY_ROWS)).min(self.functions.len());
        for function in &self.functions[..shown] {
            grid.row(self.cells(function, &labels));
        }
        if shown < self.functions.len() {
            let rest = counted((self.functions.len() - shown) as u64, "more function");
            let kind = if shown >= significant { " within the noise" } else { "" };
            grid.across(Text::faint(format!("{rest}{kind}; --all shows them")));
        }
        grid.write(style, out)
    }

    fn cells(&self, function: &FunctionChange, labels: &[Labels; 2]) -> [Text; 8] {
        let (profile, id) = self.latest(function);
        let change = chosen(function, self.sort);
        let other = if self.sort == Sort::Own { function.total } else { function.own };
        let by = match (function.old, function.new) {
            (None, _) => "new".into(),
            (_, None) => "gone".into(),
            _ => ratio(change).unwrap_or_default(),
        };
        [
            growth(change),
            Text::faint(format!("±{}", duration(change.noise_ns))),
            Text::new(by, paint(change)),
            Text::plain(duration(change.old.ns)),
            Text::plain(duration(change.new.ns)),
            growth(other),
            Text::new(self.name(function), Paint::Layer(profile.functions[id].layer)),
            Text::faint(labels[usize::from(function.new.is_some())].home(id)),
        ]
    }
}

fn verdict(whole: Change) -> Text {
    let (amount, noise) = (duration(whole.growth_ns().unsigned_abs()), duration(whole.noise_ns));
    let ratio = ratio(whole).map(|ratio| format!(" ({ratio})")).unwrap_or_default();
    let direction = if whole.growth_ns() > 0 { "Slower" } else { "Faster" };
    match whole.is_significant() {
        true => Text::new(format!("{direction} by {amount}{ratio}"), paint(whole)),
        false => Text::strong(format!("No clear change in all{ratio}")),
    }
    .and(format!(", with a noise of ±{noise}"), Paint::Faint)
}

fn growth(change: Change) -> Text {
    let mark = if change.is_significant() { "" } else { "~ " };
    let sign = ["-", "", "+"][(change.growth_ns().signum() + 1) as usize];
    Text::new(format!("{mark}{sign}{}", duration(change.growth_ns().unsigned_abs())), paint(change))
}

fn ratio(change: Change) -> Option<String> {
    (change.old.ns > 0).then(|| match change.growth_ns() as f64 / change.old.ns as f64 * 100.0 {
        percent @ -9.95..9.95 => format!("{percent:+.1}%"),
        percent => format!("{percent:+.0}%"),
    })
}

fn paint(change: Change) -> Paint {
    match change.growth_ns() {
        _ if !change.is_significant() => Paint::Faint,
        1.. => Paint::Worse,
        _ => Paint::Better,
    }
}
