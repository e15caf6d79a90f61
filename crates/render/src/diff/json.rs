//! `diff --json`. See [`crate::json`] before changing a name.

use std::io::{self, Write};

use profile::compare;
use serde::Serialize;

use super::Diff;
use crate::json::{self, Function, Overview};

#[derive(Serialize)]
struct Document<'a> {
    old: Overview<'a>,
    new: Overview<'a>,
    notes: Vec<String>,
    total: Change,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    function: Function<'a>,
    #[serde(rename = "self")]
    own: Change,
    total: Change,
}

#[derive(Serialize)]
struct Change {
    old_ns: u64,
    new_ns: u64,
    noise_ns: u64,
    significant: bool,
}

impl From<compare::Change> for Change {
    fn from(change: compare::Change) -> Self {
        let compare::Change { old, new, noise_ns } = change;
        Self { old_ns: old.ns, new_ns: new.ns, noise_ns, significant: change.is_significant() }
    }
}

impl Diff<'_> {
    pub fn write_json(&self, limit: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.functions.iter().take(limit.unwrap_or(usize::MAX)).map(|function| {
            let (profile, id) = self.latest(function);
            Row { function: Function::of(profile, id), own: function.own.into(), total: function.total.into() }
        });
        let (old, new) = (Overview::of(&self.old), Overview::of(&self.new));
        json::write(
            "diff",
            Document { old, new, notes: self.notes(), total: self.whole.into(), rows: rows.collect() },
            out,
        )
    }
}
