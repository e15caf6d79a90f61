//! The summary that follows a run: where the time went, on one screen.

mod lines;
mod paths;

use std::io::{self, Write};

use profile::{CallTree, Layer, Profile, Weight};

use crate::labels::Labels;
use crate::report::frame::{headline, write_notes};
use crate::terminal::cells::{self, Split};
use crate::terminal::{Paint, Style, Text};
use crate::{figures, trust};

/// Less than this share of the time is not hot.
const LEAST_SHARE: f64 = 0.01;
/// The width that the summary takes where the terminal sets none, or is wider.
const WIDTH: usize = 120;

/// `profile` should be the default view, with the interpreter's plumbing folded.
pub fn write(profile: &Profile, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let tree = CallTree::new(profile);
    let fitted = Style { width: Some(style.width.unwrap_or(WIDTH)), ..*style };
    headline(&tree, &fitted).write(&fitted, out)?;
    if tree.whole.samples > 0 {
        let labels = Labels::new(profile);
        write_layers(&tree, &fitted, out)?;
        lines::write(&tree, &labels, &fitted, out)?;
        paths::write(&tree, &labels, &fitted, out)?;
        writeln!(out)?;
    }
    write_notes(&tree, &trust::warnings(&tree), style, out)
}

fn write_layers(tree: &CallTree, style: &Style, out: &mut dyn Write) -> io::Result<()> {
    let mut split = Split::default();
    tree.leaves().for_each(|(stack, weight)| split.add(tree.profile.leaf_layer(stack), weight.ns));
    let width = style.width.unwrap_or(WIDTH);
    if style.colour {
        split.bar(width.min(WIDTH)).write(style, out)?;
    }
    let entry = |(layer, share): (Layer, f64)| {
        cells::layer(layer).and(format!(" {}", figures::percent(share)), Paint::Plain).spaces(3)
    };
    let mut line = Text::default();
    for entry in split.shares().into_iter().map(entry) {
        if line.width() + entry.width() > width + 3 {
            std::mem::take(&mut line).write(style, out)?;
        }
        line = line.then(entry);
    }
    line.write(style, out)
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
    let hot = rows.partition_point(|(_, row)| weight(row).share_of(whole) >= LEAST_SHARE);
    rows.truncate(hot.clamp(1, most));
    rows
}
