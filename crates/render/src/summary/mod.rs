//! The summary that follows a run: where the time went, on one screen.

mod idle;
mod lines;
mod paths;

use std::io::{self, Write};

use profile::{CallTree, Profile, Weight};

use crate::headline::headline;
use crate::labels::Labels;
use crate::report::{imbalance, waits};
use crate::terminal::{Style, cells};
use crate::trust;

/// Less than this share of the time is not hot.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SAMPLES: u64 = 3;
/// The width that the summary takes where the terminal sets none, or is wider.
const WIDTH: usize = 120;

/// `profile` should be the default view, with the interpreter's plumbing folded.
pub fn write(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let (active, left_out) = idle::without_helpers(profile).unzip();
    let profile = active.as_ref().unwrap_or(profile);
    let tree = CallTree::new(profile);
    let fitted = Style { width: Some(style.width.unwrap_or(WIDTH)), ..*style };
    headline(&tree, &fitted).write(&fitted, out)?;
    if tree.whole.samples > 0 {
        let labels = Labels::new(profile);
        let time = profile.whole_time();
        if style.colour {
            cells::bar(&time.split, fitted.width.unwrap_or(WIDTH).min(WIDTH)).write(&fitted, out)?;
        }
        waits::write_split(&time, &fitted, out)?;
        lines::write(&tree, &labels, &fitted, out)?;
        paths::write(&tree, &labels, &fitted, out)?;
        waits::write_gil_holders(&tree, &labels, &fitted, out)?;
        imbalance::write_brief(profile, &fitted, out)?;
        writeln!(out)?;
    }
    let notes: Vec<_> = left_out.into_iter().chain(trust::warnings(&tree)).collect();
    trust::write_notes(&tree, &notes, style, out)
}

/// The `most` heaviest rows that are hot; the heaviest of all even if it is not.
fn hottest<K: Ord + Copy, V>(
    rows: impl IntoIterator<Item = (K, V)>,
    weight: impl Fn(&V) -> Weight,
    whole: Weight,
    most: usize,
) -> Vec<(K, V)> {
    let mut rows: Vec<_> = rows.into_iter().filter(|(_, row)| weight(row).ns > 0).collect();
    rows.sort_unstable_by_key(|(key, row)| (std::cmp::Reverse(weight(row).ns), *key));
    let mut is_first = true;
    rows.retain(|(_, row)| std::mem::take(&mut is_first) || is_hot(weight(row), whole));
    rows.truncate(most);
    rows
}

/// A sample or two say nothing, and would bury the traceback of a program that fails at once. Lost time has none.
fn is_hot(weight: Weight, whole: Weight) -> bool {
    weight.share_of(whole) >= LEAST_SHARE && !(1..LEAST_SAMPLES).contains(&weight.samples)
}
