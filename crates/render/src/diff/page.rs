//! A diff as one HTML page. `viewer/scripts/diff/comparison.js` reads its data.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::compare::Change;
use profile::{CallTree, FileId, FunctionId, filter};
use serde::Serialize;

use super::tree::{self, Node};
use super::{Diff, Row};
use crate::labels::{Labels, Place};
use crate::viewer::document::{Columns, Document, parts, text};
use crate::{captions, source};

const PAGE: Document = Document {
    body: include_str!("../viewer/diff.html"),
    styles: parts!("../viewer/styles/": "diff.css"),
    scripts: parts!("../viewer/scripts/diff/":
        "comparison.js", "changes.js", "alignment.js", "flame.js", "lines.js", "sources.js", "main.js"
    ),
};

#[derive(Serialize)]
struct Page {
    titles: [String; 2],
    measure: &'static str,
    unit: &'static str,
    whole: Amounts,
    notes: Vec<String>,
    /// With the libraries folded, and with all frames. Each is in preorder.
    trees: [Vec<Call>; 2],
    files: Vec<File>,
    /// The user's, with the clearest changes first.
    lines: Vec<Line>,
}

/// The old amount, the new one, and the noise of their difference.
#[derive(Serialize)]
struct Amounts(u64, u64, u64);

#[derive(Serialize)]
struct Call {
    name: String,
    home: String,
    depth: usize,
    total: Amounts,
    /// Where the function is defined, if it is the user's.
    place: Option<Spot>,
}

/// A file of the user's in either profile or both.
#[derive(Serialize)]
struct File {
    sides: [Option<Text>; 2],
}

#[derive(Serialize)]
struct Text {
    label: String,
    path: String,
    text: Option<String>,
    /// Why there is no text.
    reason: Option<String>,
}

#[derive(Serialize)]
struct Spot {
    file: usize,
    /// In the old file and in the new, or 0.
    lines: [u32; 2],
}

#[derive(Serialize)]
struct Line {
    name: String,
    place: Spot,
    /// With the libraries that it calls.
    own: Amounts,
    total: Amounts,
}

/// The files that are shown side by side.
struct FilePairs(Vec<[Option<FileId>; 2]>);

impl From<Change> for Amounts {
    fn from(change: Change) -> Self {
        Self(change.old.value, change.new.value, change.noise)
    }
}

impl Diff<'_> {
    pub fn write_page(&self, out: &mut dyn Write) -> io::Result<()> {
        let profiles = [self.old.profile, self.new.profile];
        let labels = profiles.map(Labels::new);
        let pairs = FilePairs::new(self, &labels);
        let call = |node: Node| {
            let (side, id) = node.latest();
            let definition = |side: usize| {
                let function = &profiles[side].functions[node.functions[side]?];
                Some((function.file?, function.line))
            };
            Call {
                name: text(&self.name_of(side, id)),
                home: text(&labels[side].home(id)),
                depth: node.depth,
                total: node.total.into(),
                place: pairs.spot([0, 1].map(definition)),
            }
        };
        let line = |row: &Row| {
            let place = pairs.spot(row.sides.map(line_of))?;
            Some(Line { name: text(&self.name(row)), place, own: row.own.into(), total: row.total.into() })
        };
        let side_text = |side: usize, id: FileId| {
            let file = &profiles[side].files[id];
            let lines = source::lines(file);
            Text {
                label: text(labels[side].file(id)),
                path: text(&file.path),
                text: lines.as_ref().ok().map(|lines| lines.join("\n")),
                reason: lines.err().map(text),
            }
        };
        let file = |ids: &[Option<FileId>; 2]| File { sides: [0, 1].map(|side| Some(side_text(side, ids[side]?))) };
        let folded = profiles.map(|profile| filter::fold_libraries(profile.clone()));
        let folded = folded.each_ref().map(CallTree::new);
        let page = Page {
            titles: profiles.map(|profile| text(&captions::title(profile))),
            measure: captions::measure(self.new.profile),
            unit: self.unit().symbol(),
            whole: self.whole.into(),
            notes: self.notes().into_iter().chain(self.doubts()).map(|note| text(&note)).collect(),
            trees: [folded.each_ref(), [&self.old, &self.new]]
                .map(|trees| tree::merged(trees).into_iter().map(call).collect()),
            files: pairs.0.iter().map(file).collect(),
            lines: self.own_lines.iter().filter_map(line).collect(),
        };
        PAGE.write(&format!("{} against {}", page.titles[1], page.titles[0]), &page, &Columns::default(), out)
    }
}

impl FilePairs {
    /// A file may have a new name, so those that have the most in common go together, and only then those of one name.
    fn new(diff: &Diff, labels: &[Labels; 2]) -> Self {
        let mut rows: Vec<_> = diff.own_lines.iter().chain(&diff.own_functions).collect();
        rows.sort_by_key(|row| Reverse(row.total.old.value.min(row.total.new.value)));
        let file_of = |row: &Row, side: usize| match row.sides[side]? {
            (_, Some(Place::Line(file, _))) => Some(file),
            (function, _) => diff.profile(side).functions[function].file,
        };
        let namesake = |side: usize, other: Option<FileId>| {
            let label = labels[1 - side].file(other?);
            diff.profile(side).files.iter().map(|(id, _)| id).find(|&id| labels[side].file(id) == label)
        };
        let found: Vec<_> = rows.iter().map(|row| [0, 1].map(|side| file_of(row, side))).collect();
        let mut pairs = Self(Vec::new());
        for &ids in found.iter().filter(|ids| !ids.contains(&None)) {
            pairs.add(ids);
        }
        for &[old, new] in &found {
            let candidates = [[old, namesake(1, old)], [namesake(0, new), new], [old, None], [None, new]];
            candidates.into_iter().filter(|ids| *ids != [None, None]).for_each(|ids| pairs.add(ids));
        }
        pairs
    }

    /// Unless one of the two has its place already.
    fn add(&mut self, ids: [Option<FileId>; 2]) {
        if (0..2).all(|side| ids[side].is_none_or(|id| self.find(side, id).is_none())) {
            self.0.push(ids);
        }
    }

    fn find(&self, side: usize, id: FileId) -> Option<usize> {
        self.0.iter().position(|ids| ids[side] == Some(id))
    }

    /// Code that has moved to another file is shown where it is now.
    fn spot(&self, places: [Option<(FileId, u32)>; 2]) -> Option<Spot> {
        let file = [1, 0].into_iter().find_map(|side| self.find(side, places[side]?.0))?;
        let line = |side: usize| places[side].filter(|&(id, _)| self.0[file][side] == Some(id)).map_or(0, |it| it.1);
        Some(Spot { file, lines: [0, 1].map(line) })
    }
}

fn line_of(side: Option<(FunctionId, Option<Place>)>) -> Option<(FileId, u32)> {
    match side?.1? {
        Place::Line(file, line) => Some((file, line)),
        Place::Function(_) => None,
    }
}
