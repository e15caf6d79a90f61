//! The cells that all tables share.

use profile::{Function, Layer, Spent, Split, Weight};

use super::{Paint, Text};
use crate::{figures, labels};

/// A percentage and its margin of error: `41.3% ±1.8`.
pub fn share(part: Weight, whole: Weight) -> Text {
    if part.ns == 0 {
        return Text::default();
    }
    let margin = if whole.samples == 0 { String::new() } else { figures::margin(part.margin_in(whole)) };
    Text::plain(format!("{:>5} ", figures::percent(part.share_of(whole)))).and(format!("{margin:<4}"), Paint::Faint)
}

pub fn time(weight: Weight) -> Text {
    if weight.ns == 0 { Text::default() } else { Text::plain(figures::duration(weight.ns)) }
}

pub fn name(function: &Function) -> Text {
    Text::new(labels::function(function), Paint::Layer(function.layer))
}

/// A function and the text of one of its lines. Without text, the name takes its place: narrow tables show only that.
pub fn name_and_text(function: &Function, text: Option<&str>) -> [Text; 2] {
    match text {
        Some(text) => [name(function), Text::plain(text.trim())],
        None => [Text::default(), name(function)],
    }
}

pub fn layer(layer: Layer) -> Text {
    Text::new(layer.name(), Paint::Layer(layer))
}

pub fn spent(spent: Spent) -> Text {
    Text::new(spent.name(), Paint::Layer(spent.layer()))
}

/// The `most` largest parts that have at least `least_share`: `native 80%, sleep 15%`, or just `native`.
pub fn parts(split: &Split, most: usize, least_share: f64) -> Text {
    let shares = split.shares().into_iter().take(most).filter(|&(_, share)| share >= least_share);
    let word = |(which, share): (Spent, f64)| match share {
        0.995.. => spent(which),
        _ => spent(which).and(format!(" {:.0}%", share * 100.0), Paint::Faint),
    };
    Text::join(shares.map(word), ", ")
}

/// A stacked bar, which needs colour to be read.
pub fn bar(split: &Split, width: usize) -> Text {
    let (mut bar, mut reached) = (Text::default(), 0.0);
    for (spent, share) in split.shares() {
        reached += share;
        let length = ((reached * width as f64).round() as usize).saturating_sub(bar.width());
        bar = bar.and("━".repeat(length), Paint::Layer(spent.layer()));
    }
    bar
}
