//! Columns of text, fitted to the terminal's width.

use std::io::{self, Write};

use profile::{Metric, Unit};

use super::{Cut, Style, Text};

const GAP: usize = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    /// Columns that the title leaves free on its right.
    title_inset: usize,
    /// Figures are never cut, and are aligned to the right.
    cut: Option<Cut>,
    optional: bool,
    is_code: bool,
    /// Optional columns go before this one is cut to less.
    comfortable: usize,
    /// Where nothing is cut, a longer cell pushes the rest of its own row aside, and not that of all rows.
    widest_padding: usize,
}

impl Column {
    pub fn figure(title: &'static str) -> Self {
        Self {
            title,
            title_inset: 0,
            cut: None,
            optional: false,
            is_code: false,
            comfortable: usize::MAX,
            widest_padding: usize::MAX,
        }
    }

    /// For [`cells::share`](super::cells::share). The title stands over the percentages, not over their margins.
    pub fn share(title: &'static str) -> Self {
        Self { title_inset: " ±0.0".chars().count(), ..Self::figure(title) }
    }

    /// For [`cells::amount`](super::cells::amount).
    pub fn amount(metric: Metric) -> Self {
        let title = if metric.unit() == Unit::Bytes { "Memory" } else { "Time" };
        Self { title_inset: if metric.is_heap() { " ±0.00".chars().count() } else { 0 }, ..Self::figure(title) }
    }

    pub fn text(title: &'static str) -> Self {
        Self { cut: Some(Cut::End), comfortable: 28, widest_padding: 56, ..Self::figure(title) }
    }

    /// Text whose end matters most.
    pub fn path(title: &'static str) -> Self {
        Self { cut: Some(Cut::Start), ..Self::text(title) }
    }

    /// Whole lines of source.
    pub fn code(title: &'static str) -> Self {
        Self { is_code: true, comfortable: 40, widest_padding: 100, ..Self::text(title) }
    }

    pub fn titled(self, title: &'static str) -> Self {
        Self { title, ..self }
    }

    /// Left out where space is short, the leftmost first.
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

enum Row {
    Cells(Vec<Text>),
    Across(Text),
}

pub struct Grid {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Grid {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        Self { columns: columns.into_iter().collect(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Text>) {
        self.rows.push(Row::Cells(cells.into_iter().collect()));
    }

    /// A line that ignores the columns.
    pub fn across(&mut self, text: Text) {
        self.rows.push(Row::Across(text));
    }

    /// Columns that are empty in every row are left out.
    pub fn write(self, style: &Style, out: &mut dyn Write) -> io::Result<()> {
        let widths = self.widths(style);
        let has_titles = self.columns.iter().any(|column| !column.title.is_empty());
        let titles = Row::Cells(
            self.columns.iter().map(|column| Text::strong(column.title).spaces(column.title_inset)).collect(),
        );
        for row in has_titles.then_some(titles).into_iter().chain(self.rows) {
            let line = match row {
                Row::Across(text) => text,
                Row::Cells(cells) => {
                    let shown = cells.into_iter().zip(&self.columns).zip(&widths).filter(|&(_, &width)| width > 0);
                    let cells = shown.map(|((cell, column), &width)| align(cell, column, width, style));
                    cells.fold(Text::default(), |line, cell| line.then(cell).spaces(GAP))
                }
            };
            line.write(style, out)?;
        }
        Ok(())
    }

    fn widths(&self, style: &Style) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len()];
        for row in &self.rows {
            let Row::Cells(cells) = row else { continue };
            for ((width, cell), column) in widths.iter_mut().zip(cells).zip(&self.columns) {
                if cell.width() > 0 {
                    *width = cell.width().max(column.title.len() + column.title_inset).max(*width);
                }
            }
        }
        let capped = |widths: &[usize], cap: usize| -> Vec<usize> {
            let columns = widths.iter().zip(&self.columns);
            columns.map(|(&width, column)| if column.cut.is_some() { width.min(cap) } else { width }).collect()
        };
        let Some(room) = style.width else {
            // Code must start in one column, or a long label would read as a part of it.
            let before_code = self.columns.iter().rposition(|column| column.is_code).unwrap_or(0);
            let columns = widths.into_iter().zip(&self.columns).enumerate();
            return columns
                .map(
                    |(index, (width, column))| {
                        if index < before_code { width } else { width.min(column.widest_padding) }
                    },
                )
                .collect();
        };
        let fits = |widths: Vec<usize>| {
            widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>() <= room + GAP
        };
        for (index, column) in self.columns.iter().enumerate() {
            let comfortable = widths.iter().zip(&self.columns).map(|(&width, column)| width.min(column.comfortable));
            if column.optional && !fits(comfortable.collect()) {
                widths[index] = 0;
            }
        }
        capped(&widths, (1..=room).rev().find(|&cap| fits(capped(&widths, cap))).unwrap_or(1))
    }
}

fn align(cell: Text, column: &Column, width: usize, style: &Style) -> Text {
    let Some(cut) = column.cut else { return Text::default().spaces(width.saturating_sub(cell.width())).then(cell) };
    let cell = if style.width.is_some() { cell.fit(width, cut) } else { cell };
    let padding = width.saturating_sub(cell.width());
    cell.spaces(padding)
}
