//! The least, mean and most time of each function over the ranks of a parallel job.

use std::cmp::Reverse;
use std::io::{self, Write};

use profile::{FunctionId, Imbalance, Profile, Spread};

use super::{Options, Sort};
use crate::figures::{counted, duration};
use crate::labels::Labels;
use crate::terminal::{Column, Grid, Style, Text, cells};

const BRIEF_ROWS: usize = 3;
/// In the summary, a function must keep the slowest rank for this share of a rank's time.
const BRIEF_SHARE: f64 = 0.02;

/// Self and total time of the functions to show, those first that keep the slowest rank longest; and how many are left.
pub(super) fn rows(imbalance: &Imbalance, options: &Options) -> (Vec<(FunctionId, [Spread; 2])>, usize) {
    let mut rows: Vec<_> = imbalance.functions.iter().map(|(&function, &spreads)| (function, spreads)).collect();
    rows.retain(|(_, spreads)| chosen(spreads, options.sort).most_ns > 0);
    rows.sort_by_key(|(_, spreads)| Reverse(imbalance.excess_ns(chosen(spreads, options.sort))));
    let (all, least_ns) = (rows.len(), imbalance.mean_ns(&imbalance.whole) as f64 * options.least_share);
    rows.retain(|(_, spreads)| imbalance.excess_ns(chosen(spreads, options.sort)) as f64 >= least_ns);
    rows.truncate(options.limit.unwrap_or(usize::MAX));
    let left = all - rows.len();
    (rows, left)
}

fn chosen(spreads: &[Spread; 2], sort: Sort) -> &Spread {
    &spreads[usize::from(sort == Sort::Total)]
}

pub(super) fn write(profile: &Profile, options: &Options, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let imbalance = profile.imbalance();
    let (rows, left) = rows(&imbalance, options);
    let title = if options.sort == Sort::Total { "Total time per rank" } else { "Self time per rank" };
    let rows = rows.iter().map(|(function, spreads)| (function, chosen(spreads, options.sort)));
    let mut grid = table(profile, &imbalance, rows, title);
    if left > 0 {
        grid.across(Text::faint(format!("{}; --all shows them", counted(left as u64, "more row"))));
    }
    grid.write(style, out)
}

/// The user's most uneven functions, with a blank line above, if there are several ranks.
pub fn write_brief(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let imbalance = profile.imbalance();
    if imbalance.ranks < 2 {
        return Ok(());
    }
    let least_ns = imbalance.mean_ns(&imbalance.whole) as f64 * BRIEF_SHARE;
    let mut rows: Vec<_> = imbalance.users.iter().collect();
    rows.retain(|(_, spread)| imbalance.excess_ns(spread) as f64 >= least_ns);
    rows.sort_by_key(|(_, spread)| Reverse(imbalance.excess_ns(spread)));
    writeln!(out)?;
    table(profile, &imbalance, rows.into_iter().take(BRIEF_ROWS), "Time per rank").write(style, out)
}

fn table<'a>(
    profile: &Profile,
    imbalance: &Imbalance,
    rows: impl Iterator<Item = (&'a FunctionId, &'a Spread)>,
    title: &'static str,
) -> Grid {
    let (figures, time) = (["Minimum", "Mean", "Maximum", "On rank"].map(Column::figure), Column::text(title));
    let mut grid = Grid::new(figures.into_iter().chain([time, Column::path("Where").optional()]));
    let mut row = |spread: &Spread, name: Text, home: Text| {
        let times = [imbalance.least_ns(spread), imbalance.mean_ns(spread), spread.most_ns].map(duration);
        grid.row(times.into_iter().chain([spread.slowest.to_string()]).map(Text::plain).chain([name, home]));
    };
    for (spread, name) in [(&imbalance.whole, "all"), (&imbalance.mpi_wait, "waiting in MPI")] {
        if spread.most_ns > 0 {
            row(spread, Text::strong(name), Text::default());
        }
    }
    let labels = Labels::new(profile);
    for (&function, spread) in rows {
        row(spread, cells::name(&profile.functions[function]), Text::faint(labels.home(function)));
    }
    grid
}
