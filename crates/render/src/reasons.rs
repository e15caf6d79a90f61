//! What a line's time went to: the cause of each sample that has one, and the layer or the wait of the others.

use profile::{Category, Cause, Causes, Sample, Split};

use crate::terminal::{Paint, Text, cells};

#[derive(Clone, Copy, Default)]
pub struct Reasons {
    pub causes: Causes,
    rest: Split,
    whole: u64,
}

impl Reasons {
    pub fn add(&mut self, sample: &Sample, category: Category) {
        self.whole += sample.value;
        match sample.cause {
            Some(_) => self.causes.add(sample),
            None => self.rest.add(category, sample.value),
        }
    }

    /// The `most` largest parts that have at least `least_share`: `native 60%, page faults 35%`, or just `bytecode`.
    pub fn text(&self, most: usize, least_share: f64) -> Text {
        let causes = self.causes.largest().into_iter().map(|(cause, value)| (name(cause), value));
        let rest = Category::all().map(|category| (cells::category(category), self.rest.get(category)));
        let mut parts: Vec<_> = causes.chain(rest).collect();
        parts.sort_by_key(|&(_, value)| std::cmp::Reverse(value));
        listed(parts.into_iter().take(most), self.whole, least_share)
    }
}

/// The same for the causes alone, as shares of `whole`.
pub fn causes_text(causes: &Causes, whole: u64, most: usize, least_share: f64) -> Text {
    listed(causes.largest().into_iter().take(most).map(|(cause, value)| (name(cause), value)), whole, least_share)
}

pub fn name(cause: Cause) -> Text {
    Text::new(cause.words(), Paint::Warning)
}

fn listed(parts: impl Iterator<Item = (Text, u64)>, whole: u64, least_share: f64) -> Text {
    let shares = parts.map(|(name, value)| (name, value as f64 / whole.max(1) as f64));
    let words = shares.filter(|&(_, share)| share >= least_share).map(|(name, share)| cells::with_share(name, share));
    Text::join(words, ", ")
}
