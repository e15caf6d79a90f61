//! The cells that all tables share.

use profile::{CallTree, Category, Function, Layer, Metric, Split, Weight};

use super::{Paint, Text};
use crate::{figures, labels};

/// A percentage and its margin of error: `41.3% ±1.8`.
pub fn share(part: Weight, tree: &CallTree) -> Text {
    let whole = tree.whole;
    if part.value == 0 {
        return Text::default();
    }
    let margin = if whole.samples == 0 { String::new() } else { figures::margin(tree.margin_of(part)) };
    Text::plain(format!("{:>5} ", figures::percent(part.share_of(whole)))).and(format!("{margin:<4}"), Paint::Faint)
}

/// `1.20 s`. The heap is only estimated, its total too, so its amounts have a margin of their own: `120 MB ±14`.
pub fn amount(weight: Weight, tree: &CallTree) -> Text {
    amount_of(weight, tree.profile.metric)
}

pub fn amount_of(weight: Weight, metric: Metric) -> Text {
    let figure = metric.unit().format(weight.value);
    match weight.value {
        0 => Text::default(),
        _ if !metric.is_heap() => Text::plain(figure),
        bytes => Text::plain(figure).and(format!(" {:<5}", figures::byte_margin(weight.margin(), bytes)), Paint::Faint),
    }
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

pub fn category(category: Category) -> Text {
    Text::new(category.name(), Paint::Layer(category.layer()))
}

/// The `most` largest parts that have at least `least_share`: `native 80%, sleep 15%`, or just `native`.
pub fn parts(split: &Split, most: usize, least_share: f64) -> Text {
    let shares = split.shares().into_iter().take(most).filter(|&(_, share)| share >= least_share);
    Text::join(shares.map(|(which, share)| with_share(category(which), share)), ", ")
}

/// `native 80%`, or just `native` for the whole.
pub fn with_share(name: Text, share: f64) -> Text {
    if share >= 0.995 { name } else { name.and(format!(" {:.0}%", share * 100.0), Paint::Faint) }
}

/// A stacked bar, which needs colour to be read.
pub fn bar(split: &Split, width: usize) -> Text {
    let (mut bar, mut reached) = (Text::default(), 0.0);
    for (category, share) in split.shares() {
        reached += share;
        let length = ((reached * width as f64).round() as usize).saturating_sub(bar.width());
        bar = bar.and("━".repeat(length), Paint::Layer(category.layer()));
    }
    bar
}
