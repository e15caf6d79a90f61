//! `diff --json`. See [`crate::json`] before changing a name.

use std::io::{self, Write};

use profile::{Unit, compare};
use serde::Serialize;

use super::Diff;
use crate::json::{self, Function, Overview, Quantity};
use crate::labels::Place;
use crate::source::Sources;

#[derive(Serialize)]
struct Document<'a> {
    by: &'static str,
    old: Overview<'a>,
    new: Overview<'a>,
    notes: Vec<String>,
    total: Change,
    rows: Vec<Row<'a>>,
    own_rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    function: Function<'a>,
    #[serde(flatten)]
    line: Option<Line<'a>>,
    #[serde(rename = "self")]
    own: Change,
    total: Change,
}

#[derive(Serialize)]
struct Line<'a> {
    file: Option<&'a str>,
    text: Option<String>,
    old_line: Option<u32>,
    new_line: Option<u32>,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    old: Quantity,
    #[serde(flatten)]
    new: Quantity,
    #[serde(flatten)]
    noise: Quantity,
    significant: bool,
}

impl Change {
    fn of(change: compare::Change, unit: Unit) -> Self {
        Self {
            old: Quantity::new("old", change.old.value, unit),
            new: Quantity::new("new", change.new.value, unit),
            noise: Quantity::new("noise", change.noise, unit),
            significant: change.is_significant(),
        }
    }
}

impl Diff<'_> {
    pub fn write_json(&self, limit: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let sources = [0, 1].map(|side| Sources::new(self.profile(side)));
        let line = |place| if let Some(Place::Line(file, line)) = place { Some((file, line)) } else { None };
        let row = |row: &super::Row| {
            let (side, id, place) = row.latest();
            let profile = self.profile(side);
            let [old_line, new_line] = row.sides.map(|side| Some(line(side?.1)?.1));
            let file = line(place).map(|(file, _)| profile.files[file].path.as_str());
            Row {
                function: Function::of(profile, id),
                line: place.map(|place| Line {
                    file,
                    text: sources[side].text(place).map(String::from),
                    old_line,
                    new_line,
                }),
                own: Change::of(row.own, self.unit()),
                total: Change::of(row.total, self.unit()),
            }
        };
        let (by, rows, own_rows) = match &self.lines {
            Some(lines) => ("line", lines, &self.own_lines),
            None => ("function", &self.functions, &self.own_functions),
        };
        let [rows, own_rows] =
            [rows, own_rows].map(|rows| rows.iter().take(limit.unwrap_or(usize::MAX)).map(row).collect());
        let (old, new) = (Overview::of(&self.old), Overview::of(&self.new));
        let (notes, total) = (self.notes(), Change::of(self.whole, self.unit()));
        json::write("diff", Document { by, old, new, notes, total, rows, own_rows }, out)
    }
}
