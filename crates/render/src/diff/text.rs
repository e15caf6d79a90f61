//! A diff for the terminal.

use std::io::{self, Write};

use profile::Unit;
use profile::compare::Change;

use super::{Diff, Row};
use crate::figures::{bytes, counted};
use crate::headline::headline;
use crate::labels::Labels;
use crate::memory::peak_resident;
use crate::report::Sort;
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, write_paragraph};
use crate::trust;

/// Changes within the noise are shown only to say that the large functions held still.
const NOISY_ROWS: usize = 8;
/// The most rows of a table that comes beside the main one, and those of them that may be within the noise.
const BRIEF_ROWS: usize = 8;
const BRIEF_NOISY_ROWS: usize = 1;

impl Diff<'_> {
    /// Without a `limit`, every function is listed.
    pub fn write(&self, limit: Option<usize>, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let inset = Style { width: style.width.map(|width| width.saturating_sub(5)), ..*style };
        for (side, tree) in [("Old  ", &self.old), ("New  ", &self.new)] {
            Text::faint(side).then(headline(tree, &inset)).write(style, out)?;
        }
        verdict(self.whole, self.unit()).write(style, out)?;
        if let (Some(old), Some(new)) = (peak_resident(self.old.profile), peak_resident(self.new.profile)) {
            Text::plain(format!("Peak resident memory went from {} to {}", bytes(old), bytes(new)))
                .write(style, out)?;
        }
        self.write_tables(limit, style, out)?;
        writeln!(out)?;
        self.notes().into_iter().chain(self.doubts()).try_for_each(|note| trust::write_note(&note, style, out))?;
        let legend = match self.unit() {
            Unit::Nanoseconds => "~ marks a change within the sampling noise. A busy machine adds noise of its own.",
            Unit::Bytes => "~ marks a change within the sampling noise.",
        };
        write_paragraph(Text::default(), legend, Paint::Faint, style, out)
    }

    /// The user's own code comes first, since a change of a library's innermost function seldom says what was changed.
    fn write_tables(&self, limit: Option<usize>, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let (full, brief) =
            (limit.map(|limit| (limit, NOISY_ROWS)), limit.map(|limit| (limit.min(BRIEF_ROWS), BRIEF_NOISY_ROWS)));
        let (all, own) = match &self.lines {
            Some(lines) => (("All lines", lines), ("Your lines", &self.own_lines, full)),
            None => (("All functions", &self.functions), ("Your functions", &self.own_functions, brief)),
        };
        let has_libraries = own.1.len() < all.1.len();
        let mut tables = vec![if has_libraries { own } else { (own.0, own.1, full) }];
        tables.extend(self.lines.is_none().then_some(("Your lines", &self.own_lines, brief)));
        for (title, rows, limits) in tables {
            let title = Text::strong(title).and(", with the libraries that they call", Paint::Faint);
            self.write_table(title, rows, limits, style, out)?;
        }
        let limits =
            if self.own_functions.is_empty() { full } else { full.map(|(limit, _)| (limit, BRIEF_NOISY_ROWS)) };
        if has_libraries { self.write_table(Text::strong(all.0), all.1, limits, style, out) } else { Ok(()) }
    }

    /// `limits` are the most rows, and the most within the noise.
    fn write_table(
        &self,
        title: Text,
        rows: &[Row],
        limits: Option<(usize, usize)>,
        style: &Style,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let Some(first_row) = rows.first() else { return Ok(()) };
        let (first, second) = if self.sort == Sort::Own { ("Self", "Total") } else { ("Total", "Self") };
        let figures = [
            Column::figure(first),
            Column::figure("Noise").optional(),
            Column::figure("By"),
            Column::figure("Old").optional(),
            Column::figure("New").optional(),
            Column::figure(second).optional(),
        ];
        let (noun, subject) = match first_row.latest() {
            (.., Some(_)) => ("more line", [Column::path("Line"), Column::code("Code")]),
            (.., None) => ("more function", [Column::text("Function"), Column::path("Where")]),
        };
        let mut grid = Grid::new(figures.into_iter().chain(subject));
        let sides = [0, 1].map(|side| (Labels::new(self.profile(side)), Sources::new(self.profile(side))));
        let significant = rows.partition_point(|row| row.chosen(self.sort).is_significant());
        let shown = limits.map_or(usize::MAX, |(limit, noisy)| limit.min(significant + noisy)).min(rows.len());
        for row in &rows[..shown] {
            grid.row(self.cells(row, &sides));
        }
        if shown < rows.len() {
            let rest = counted((rows.len() - shown) as u64, noun);
            let kind = if shown >= significant { " within the noise" } else { "" };
            grid.across(Text::faint(format!("{rest}{kind}; --all shows them")));
        }
        writeln!(out)?;
        title.write(style, out)?;
        grid.write(style, out)
    }

    fn cells(&self, row: &Row, sides: &[(Labels, Sources); 2]) -> [Text; 8] {
        let ((side, id, place), unit) = (row.latest(), self.unit());
        let (labels, sources) = &sides[side];
        let change = row.chosen(self.sort);
        let other = if self.sort == Sort::Own { row.total } else { row.own };
        let by = match row.is_in_both {
            true => ratio(change).unwrap_or_default(),
            false => ["gone", "new"][side].into(),
        };
        let name = Text::new(self.name(row), Paint::Layer(self.profile(side).functions[id].layer));
        let [left, right] = match place {
            Some(place) => {
                [Text::plain(labels.place(place)), sources.text(place).map_or(name, |text| Text::plain(text.trim()))]
            }
            None => [name, Text::faint(labels.home(id))],
        };
        [
            growth(change, unit),
            Text::faint(format!("±{}", unit.format(change.noise))),
            Text::new(by, paint(change)),
            Text::plain(unit.format(change.old.value)),
            Text::plain(unit.format(change.new.value)),
            growth(other, unit),
            left,
            right,
        ]
    }
}

fn verdict(whole: Change, unit: Unit) -> Text {
    let (amount, noise) = (unit.format(whole.growth().unsigned_abs()), unit.format(whole.noise));
    let ratio = ratio(whole).map(|ratio| format!(" ({ratio})")).unwrap_or_default();
    let (up, down) = if unit == Unit::Bytes { ("Larger", "Smaller") } else { ("Slower", "Faster") };
    let direction = if whole.growth() > 0 { up } else { down };
    match whole.is_significant() {
        true => Text::new(format!("{direction} by {amount}{ratio}"), paint(whole)),
        false => Text::strong(format!("No clear change in all{ratio}")),
    }
    .and(format!(", with a noise of ±{noise}"), Paint::Faint)
}

fn growth(change: Change, unit: Unit) -> Text {
    let mark = if change.is_significant() { "" } else { "~ " };
    let sign = ["-", "", "+"][(change.growth().signum() + 1) as usize];
    Text::new(format!("{mark}{sign}{}", unit.format(change.growth().unsigned_abs())), paint(change))
}

fn ratio(change: Change) -> Option<String> {
    (change.old.value > 0).then(|| match change.growth() as f64 / change.old.value as f64 * 100.0 {
        percent @ -9.95..9.95 => format!("{percent:+.1}%"),
        percent => format!("{percent:+.0}%"),
    })
}

fn paint(change: Change) -> Paint {
    match change.growth() {
        _ if !change.is_significant() => Paint::Faint,
        1.. => Paint::Worse,
        _ => Paint::Better,
    }
}
