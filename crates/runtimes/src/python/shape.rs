//! What a code object tells of the text that it was compiled from.

use std::ops::RangeInclusive;

use crate::sources::{Outline, QualifiedNames, Span};

#[derive(Default)]
pub struct Shape<'a> {
    /// With or without its class. If it is empty, the shape fits every text.
    pub name: &'a str,
    pub first_line: u32,
    pub spans: &'a [Span],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    None,
    /// As after a tool has rewritten the syntax tree, renamed the code, or compiled a method without its indentation.
    Loose,
    Exact,
}

impl Shape<'_> {
    /// `names` are those of the same text. They are only asked for if the code has no columns.
    pub fn fit<'n>(&self, outline: &Outline, names: impl FnOnce() -> &'n QualifiedNames) -> Fit {
        let misfits = |shift| self.spans.iter().filter(|span| !outline.has(span, shift)).count();
        let are_few = |count: usize| 4 * count <= self.spans.len();
        let by_spans = match misfits(0) {
            0 => Fit::Exact,
            count if are_few(count) => Fit::Loose,
            _ if outline.indentation(self.first_line).is_some_and(|shift| are_few(misfits(shift))) => Fit::Loose,
            _ => Fit::None,
        };
        let name = self.name.rsplit('.').next().unwrap_or_default();
        if name.is_empty() || name.starts_with('<') || self.spans.iter().any(|span| span.columns.is_some()) {
            return by_spans;
        }
        let names = names();
        by_spans.min(match names.get(self.first_line, name) {
            Some(_) => Fit::Exact,
            None if names.has_code_at(self.first_line) => Fit::Loose,
            None => Fit::None,
        })
    }

    /// Nothing if it is not known where the code ends.
    pub fn lines(&self) -> Option<RangeInclusive<u32>> {
        Some(self.first_line.max(1)..=self.spans.iter().map(|span| span.end_line).max()?)
    }
}
