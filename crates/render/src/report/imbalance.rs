//! The least, mean and most time of each function over the ranks of a parallel job.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use profile::{FunctionId, Imbalance, Profile, Spread, Unit};

use super::{Options, Sort};
use crate::figures::counted;
use crate::labels::Labels;
use crate::source::Sources;
use crate::terminal::{Column, Grid, Paint, Style, Text, cells};

const BRIEF_ROWS: usize = 3;
/// Of the user's functions, and of their lines, above the table of all functions.
const OWN_ROWS: usize = 8;
/// In the summary, a function must keep the slowest rank for this share of a rank's time.
const BRIEF_SHARE: f64 = 0.02;

/// Self and total time of the functions to show, those first that keep the slowest rank longest; and how many are left.
pub(super) fn rows(imbalance: &Imbalance, options: &Options) -> (Vec<(FunctionId, [Spread; 2])>, usize) {
    let mut rows: Vec<_> = imbalance.functions.iter().map(|(&function, &spreads)| (function, spreads)).collect();
    rows.retain(|(_, spreads)| chosen(spreads, options.sort).most > 0);
    rows.sort_by_key(|(_, spreads)| Reverse(imbalance.excess(chosen(spreads, options.sort))));
    let (all, least) = (rows.len(), imbalance.mean(&imbalance.whole) as f64 * options.least_share);
    rows.retain(|(_, spreads)| imbalance.excess(chosen(spreads, options.sort)) as f64 >= least);
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    let left = all - rows.len();
    (rows, left)
}

fn chosen(spreads: &[Spread; 2], sort: Sort) -> &Spread {
    &spreads[usize::from(sort == Sort::Total)]
}

pub(super) fn write(profile: &Profile, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let imbalance = profile.imbalance();
    let most = options.limit.map_or(usize::MAX, |limit| limit.min(OWN_ROWS));
    let has_own = write_own(profile, &imbalance, most, style, out)?;
    let (rows, left) = rows(&imbalance, options);
    let title = match (options.sort, profile.unit()) {
        (Sort::Total, Unit::Nanoseconds) => "Total time per rank",
        (Sort::Own, Unit::Nanoseconds) => "Self time per rank",
        (Sort::Total, Unit::Bytes) => "Total memory per rank",
        (Sort::Own, Unit::Bytes) => "Self memory per rank",
    };
    let rows = rows.iter().map(|(function, spreads)| (function, chosen(spreads, options.sort)));
    let mut grid = table(profile, &imbalance, rows, title, !has_own);
    if left > 0 {
        grid.across(Text::faint(format!("{}; --all shows them", counted(left as u64, "more row"))));
    }
    grid.write(style, out)
}

/// The user's functions and then their lines, with a blank line below each table. Says whether there are any.
fn write_own(
    profile: &Profile,
    imbalance: &Imbalance,
    most: usize,
    style: &Style,
    out: &mut dyn Write,
) -> io::Result<bool> {
    let functions = most_uneven(imbalance, &imbalance.users, most);
    if functions.is_empty() {
        return Ok(false);
    }
    let heading = |title| Text::strong(title).and(", with the libraries that they call", Paint::Faint);
    heading("Your functions").write(style, out)?;
    table(profile, imbalance, functions.into_iter(), "Function", true).write(style, out)?;
    writeln!(out)?;

    let (labels, sources) = (Labels::new(profile), Sources::new(profile));
    let mut grid = Grid::new(figure_columns().into_iter().chain([Column::path("Line"), Column::code("Code")]));
    let lines = most_uneven(imbalance, &imbalance.users_lines, most);
    for &(&(function, line), spread) in &lines {
        let Some(file) = profile.functions[function].file else { continue };
        let [_, text] = cells::name_and_text(&profile.functions[function], sources.line(file, line));
        grid.row(figures(profile, imbalance, spread).into_iter().chain([Text::plain(labels.line(file, line)), text]));
    }
    if !lines.is_empty() {
        heading("Your lines").write(style, out)?;
        grid.write(style, out)?;
        writeln!(out)?;
    }
    Ok(true)
}

fn most_uneven<'a, K>(imbalance: &Imbalance, all: &'a BTreeMap<K, Spread>, most: usize) -> Vec<(&'a K, &'a Spread)> {
    let mut rows: Vec<_> = all.iter().filter(|(_, spread)| spread.most > 0).collect();
    rows.sort_by_key(|(_, spread)| Reverse(imbalance.excess(spread)));
    rows.truncate(most);
    rows
}

fn figure_columns() -> [Column; 4] {
    ["Minimum", "Mean", "Maximum", "On rank"].map(Column::figure)
}

fn figures(profile: &Profile, imbalance: &Imbalance, spread: &Spread) -> [Text; 4] {
    let [least, mean, most] =
        [imbalance.least(spread), imbalance.mean(spread), spread.most].map(|value| profile.unit().format(value));
    [least, mean, most, spread.slowest.to_string()].map(Text::plain)
}

/// The user's most uneven functions, with a blank line above, if there are several ranks.
pub fn write_brief(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let imbalance = profile.imbalance();
    if imbalance.ranks < 2 {
        return Ok(());
    }
    let least = imbalance.mean(&imbalance.whole) as f64 * BRIEF_SHARE;
    let mut rows = most_uneven(&imbalance, &imbalance.users, BRIEF_ROWS);
    rows.retain(|(_, spread)| imbalance.excess(spread) as f64 >= least);
    let title = if profile.unit() == Unit::Bytes { "Memory per rank" } else { "Time per rank" };
    writeln!(out)?;
    table(profile, &imbalance, rows.into_iter(), title, true).write(style, out)
}

fn table<'a>(
    profile: &Profile,
    imbalance: &Imbalance,
    rows: impl Iterator<Item = (&'a FunctionId, &'a Spread)>,
    title: &'static str,
    has_wholes: bool,
) -> Grid {
    let mut grid =
        Grid::new(figure_columns().into_iter().chain([Column::text(title), Column::path("Where").optional()]));
    let mut row = |spread: &Spread, name: Text, home: Text| {
        grid.row(figures(profile, imbalance, spread).into_iter().chain([name, home]));
    };
    for (spread, name) in [(&imbalance.whole, "all"), (&imbalance.mpi_wait, "waiting in MPI")] {
        if has_wholes && spread.most > 0 {
            row(spread, Text::strong(name), Text::default());
        }
    }
    let labels = Labels::new(profile);
    for (&function, spread) in rows {
        row(spread, cells::name(&profile.functions[function]), Text::faint(labels.home(function)));
    }
    grid
}
