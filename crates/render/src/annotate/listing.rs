//! One source file, with the time of each line beside it.

use std::io::{self, Write};
use std::ops::Range;

use profile::{FileId, Weight};

use super::beside::Beside;
use super::heat::{FileHeat, LineHeat};
use super::{Annotator, surroundings};
use crate::captions;
use crate::figures::percent;
use crate::reasons::causes_text;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells, write_paragraph};

/// The columns left of the source, with their gaps.
const MARGIN_WIDTH: usize = 28;
const BESIDE_WIDTH: usize = 15;
/// From this share of the time on, a line stands out.
const STRONG_SHARE: f64 = 0.05;
const TELLING_SAMPLES: u64 = 5;

/// One line of the listing.
struct Row<'a> {
    number: u32,
    heat: Option<&'a LineHeat>,
    text: Text,
    follows_gap: bool,
}

impl Annotator<'_> {
    pub(super) fn write_source(&self, file: &FileHeat, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let share = |weight: Weight| percent(weight.share_of(self.tree.whole));
        let (own, total) = (file.cost.own, file.cost.total);
        let amount = captions::amount(total, self.profile.metric);
        let amounts = format!("  {} total ({amount}), {} self", share(total), share(own));
        Text::strong(self.labels.file(file.id)).and(amounts, Paint::Plain).write(style, out)?;

        let source = self.sources.lines(file.id);
        let lines = source.unwrap_or_default();
        let mut rows = self.rows_with_text(file, lines);
        let beyond = file
            .lines
            .iter()
            .filter(|&(&number, heat)| number as usize > lines.len() && self.is_hot_line(file, number, heat));
        let with_text = rows.len();
        rows.extend(beyond.map(|(&number, heat)| {
            let text = Text::faint("in ").then(cells::name(&self.profile.functions[heat.function]));
            Row { number, heat: Some(heat), text, follows_gap: false }
        }));
        let remark = match source {
            Err(reason) => Some(format!("No source: {reason}.")),
            Ok(_) if rows.len() > with_text => {
                Some("Some lines lie past its end: this is not the text that ran.".into())
            }
            Ok(_) if rows.is_empty() => {
                Some(format!("Its {} is spread thinly; --all shows every line.", self.profile.unit().quantity()))
            }
            Ok(_) => None,
        };
        if let Some(remark) = remark {
            write_paragraph(Text::default(), &remark, Paint::Warning, style, out)?;
        }
        if rows.is_empty() { Ok(()) } else { self.grid(file.id, rows, style).write(style, out) }
    }

    fn is_hot_line(&self, file: &FileHeat, number: u32, heat: &LineHeat) -> bool {
        self.is_worth_listing(file.is_users, heat.cost.total, heat.innermost) || self.is_hot_beside(file, number)
    }

    fn rows_with_text<'a>(&self, file: &'a FileHeat, lines: &[String]) -> Vec<Row<'a>> {
        let hot = || file.lines.iter().filter(|&(&number, heat)| self.is_hot_line(file, number, heat));
        let mut shown: Vec<usize> = match self.options.excerpts {
            None => (0..lines.len()).collect(),
            Some(excerpts) => {
                let near = surroundings(hot().map(|(&number, _)| number as usize - 1), excerpts.context, lines.len());
                // The first line of a hot function says where the reader is.
                let functions = hot().map(|(_, heat)| &self.profile.functions[heat.function]);
                let heads = functions.filter(|function| function.file == Some(file.id) && function.name != "<module>");
                let heads = heads.filter_map(|function| (function.line as usize).checked_sub(1));
                let near = near.into_iter().flat_map(|range| without_blank_ends(range, lines));
                // Python counts a function's decorators as its first lines.
                let is_head = |&index: &usize| !lines[index].trim_start().starts_with('@');
                near.chain(heads.filter_map(|first| (first..lines.len()).find(is_head))).collect()
            }
        };
        shown.sort_unstable();
        let mut rows: Vec<Row> = Vec::new();
        let ranges = surroundings(shown.into_iter(), 0, lines.len());
        for (index, follows_gap) in
            ranges.iter().flat_map(|range| range.clone().map(|index| (index, index == range.start)))
        {
            let number = index as u32 + 1;
            let heat = file.lines.get(&number);
            let paint = match heat.map(|heat| heat.cost.total.share_of(self.tree.whole)) {
                None => Paint::Faint,
                Some(..STRONG_SHARE) => Paint::Plain,
                Some(_) => Paint::Strong,
            };
            let follows_gap = follows_gap && !rows.is_empty();
            rows.push(Row { number, heat, text: Text::new(&lines[index], paint), follows_gap });
        }
        rows
    }

    fn grid(&self, file: FileId, rows: Vec<Row>, style: &Style) -> Grid {
        let whole = self.tree.whole;
        let layers = |row: &Row| row.heat.map(|heat| cells::parts(&heat.split, 4, 0.01)).unwrap_or_default();
        let why = |row: &Row| {
            // The causes of a few samples are chance.
            let heat =
                row.heat.filter(|heat| self.is_hot(heat.cost.total) && heat.cost.total.samples >= TELLING_SAMPLES);
            heat.map(|heat| causes_text(&heat.causes, heat.cost.total.value, 3, 0.1)).unwrap_or_default()
        };
        let widest = |width: &dyn Fn(&Row) -> usize| rows.iter().map(width).max().unwrap_or(0);
        let needed = MARGIN_WIDTH
            + BESIDE_WIDTH * self.beside.len()
            + widest(&|row| row.text.width()).min(72)
            + widest(&|row| layers(row).width())
            + widest(&|row| why(row).width());
        let has_layer_column = style.width.is_none_or(|width| width >= needed);
        let shares = [Column::share("Total"), Column::figure("Self")];
        let source = [Column::figure("Line"), Column::code("Source"), Column::text("Spent in"), Column::text("Why")];
        let mut grid = Grid::new(shares.into_iter().chain(self.beside.iter().map(Beside::column)).chain(source));
        let blank = Text::default;
        let no_figures = || std::iter::repeat_with(blank).take(2 + self.beside.len());
        for row in rows {
            if row.follows_gap {
                grid.row(no_figures().chain([Text::faint("⋮")]));
            }
            let (number, layers, why) = (Text::faint(row.number.to_string()), layers(&row), why(&row));
            let Some(LineHeat { cost, split, function, .. }) = row.heat else {
                grid.row(no_figures().chain([number, row.text]));
                continue;
            };
            let own = if cost.own.value == 0 { blank() } else { Text::plain(percent(cost.own.share_of(whole))) };
            let beside = self.beside.iter().map(|beside| beside.cell((file, row.number)));
            let cells = [cells::share(cost.total, &self.tree), own].into_iter().chain(beside).chain([number, row.text]);
            if has_layer_column {
                grid.row(cells.chain([layers, why]));
                continue;
            }
            grid.row(cells);
            // On a narrow terminal the layers go below the line, where they are not the line's own.
            let own_layer = self.profile.functions[*function].layer;
            let has_layers = self.is_hot(cost.total)
                && split.shares().iter().any(|&(category, share)| category.layer() != own_layer && share >= 0.01);
            let below = has_layers.then_some(layers).into_iter().chain(Some(why).filter(|why| why.width() > 0));
            for text in below {
                grid.row(no_figures().chain([blank(), Text::faint("  ↳ ").then(text)]));
            }
        }
        grid
    }
}

fn without_blank_ends(range: Range<usize>, lines: &[String]) -> Range<usize> {
    let has_text = |&index: &usize| !lines[index].trim().is_empty();
    range.clone().find(has_text).zip(range.clone().rfind(has_text)).map_or(range, |(first, last)| first..last + 1)
}
