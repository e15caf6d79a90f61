//! The summary that follows a run: where the time went, on one screen.

mod advisor;
mod cures;
mod event_loop;
mod idle;
mod lines;
mod paths;
mod sites;
mod tasks;
mod waiting;

use std::io::{self, Write};

use profile::{CallTree, Metric, Profile, Weight};

use crate::headline::headline;
use crate::labels::Labels;
use crate::report::{imbalance, stalls, waits};
use crate::terminal::{Style, cells};
use crate::{memory, trust};
pub(crate) use advisor::Advisor;
pub(crate) use sites::Sites;

/// Less than this share of the time is not hot.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SAMPLES: u64 = 3;
/// The width that the summary takes where the terminal sets none, or is wider.
const WIDTH: usize = 120;

/// The metrics whose samples the summary uses beside those of the profile's own.
pub const METRICS: &[Metric] =
    &[Metric::Peak, Metric::Allocated, Metric::Retained, Metric::Resident, Metric::Live, Metric::Stall];

/// `all` should be the default view, with the interpreter's plumbing folded. It may have samples of [`METRICS`] too.
pub fn write(all: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let profile = &*all.of_metric(all.metric);
    let (active, left_out) = without_idle(profile).unzip();
    let profile = active.as_ref().unwrap_or(profile);
    let tree = CallTree::new(profile);
    let fitted = Style { width: Some(style.width.unwrap_or(WIDTH)), ..*style };
    headline(&tree, &fitted).write(&fitted, out)?;
    if tree.whole.samples > 0 {
        let labels = Labels::new(profile);
        let time = profile.overall();
        if style.colour {
            cells::bar(&time.split, fitted.width.unwrap_or(WIDTH).min(WIDTH)).write(&fitted, out)?;
        }
        waits::write_split(&time, &fitted, out)?;
        let sites = Sites::new(profile);
        lines::write(&tree, &sites, &labels, &fitted, out)?;
        stalls::write(all, &fitted, out)?;
        paths::write(&tree, &labels, &fitted, out)?;
        cures::write(&tree, &sites, &labels, &fitted, out)?;
        waits::write_gil_holders(&tree, &labels, &fitted, out)?;
        imbalance::write_brief(profile, &fitted, out)?;
    }
    memory::write_lines(all, &fitted, out)?;
    if tree.whole.samples > 0 || all.samples_of(Metric::Peak).next().is_some() {
        writeln!(out)?;
    }
    memory::write_peaks(all, &fitted, out)?;
    let on_memory = if all.metric == Metric::Time { memory::notes(all, Metric::Peak) } else { Vec::new() };
    let on_waiting = waiting::note(profile).or_else(|| event_loop::note(profile));
    let notes: Vec<_> = left_out.into_iter().chain(on_memory).chain(trust::warnings(&tree)).chain(on_waiting).collect();
    trust::write_notes(&tree, &notes, style, out)
}

/// The profile without its idle threads or tasks, and a note that says so; or nothing, if it has few.
pub(crate) fn without_idle(profile: &Profile) -> Option<(Profile, String)> {
    idle::without_helpers(profile).or_else(|| tasks::without_background(profile))
}

/// The `most` heaviest rows that are hot; the heaviest of all even if it is not.
fn hottest<K: Ord + Copy, V>(
    rows: impl IntoIterator<Item = (K, V)>,
    weight: impl Fn(&V) -> Weight,
    whole: Weight,
    most: usize,
) -> Vec<(K, V)> {
    let mut rows: Vec<_> = rows.into_iter().filter(|(_, row)| weight(row).value > 0).collect();
    rows.sort_unstable_by_key(|(key, row)| (std::cmp::Reverse(weight(row).value), *key));
    let mut is_first = true;
    rows.retain(|(_, row)| std::mem::take(&mut is_first) || is_hot(weight(row), whole));
    rows.truncate(most);
    rows
}

/// A sample or two say nothing, and would bury the traceback of a program that fails at once. Lost time has none,
/// and one large block of memory is certain.
fn is_hot(weight: Weight, whole: Weight) -> bool {
    let is_chance = (1..LEAST_SAMPLES).contains(&weight.samples) && weight.margin() > weight.value;
    weight.share_of(whole) >= LEAST_SHARE && !is_chance
}
